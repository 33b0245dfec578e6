"""Tables that come in many files, in batches, or from a store give the result of the whole."""

import bz2
import gc
import gzip
import io
import json
import lzma
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from reference import cloud

from eigenlens import EigenlensError, analyze

X = (cloud(330, [9, 3, 2, 1]) + 15).round(3)
IDS = [f"s{i}" for i in range(330)]
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(site=IDS)
PARTS = [FRAME[start : start + 30] for start in range(0, 330, 30)]


def assert_right(result, ids="site", rows=X):
    """The scores show that the rows are in order, too."""
    values, axes = np.linalg.eigh(np.corrcoef(rows.T))
    np.testing.assert_allclose(result.eigenvalues[:2], values[:-3:-1], rtol=1e-9)
    scores = (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1) @ axes[:, -1]
    np.testing.assert_allclose(np.abs(result.scores["PC1"]), np.abs(scores), atol=1e-8)
    assert ids is None or np.asarray(result.scores[ids]).tolist() == IDS


@pytest.fixture(autouse=True)
def short_head(monkeypatch):
    """Most files are then read under guesses made from others."""
    monkeypatch.setattr("eigenlens.io.shards.HEAD_ROWS", 50)


def packed(pack):
    return lambda part, path: path.write_bytes(pack(part.to_csv(index=False).encode()))


WRITERS = {
    "csv": packed(bytes),
    "csv.gz": packed(gzip.compress),
    "csv.bz2": packed(bz2.compress),
    "csv.xz": packed(lzma.compress),
    "csv.zst": packed(lambda text: pa.compress(text, "zstd", asbytes=True)),
    "jsonl.gz": lambda part, path: part.to_json(path, orient="records", lines=True),
    "arrow": lambda part, path: part.reset_index(drop=True).to_feather(path),
    "parquet": lambda part, path: part.to_parquet(path),
    "npy": lambda part, path: np.save(path, part[list("abcd")].to_numpy()),
}


def write(folder, parts, suffix="csv"):
    for number, part in enumerate(parts):
        WRITERS[suffix](part, folder / f"part{number}.{suffix}")
    return folder / f"part*.{suffix}"


@pytest.mark.parametrize("suffix", WRITERS)
def test_folders_and_globs(suffix, tmp_path, any_length):
    pattern = write(tmp_path, [FRAME[:0], *PARTS[:5], PARTS[5].iloc[:, ::-1], FRAME[:0], *PARTS[6:]], suffix)
    (tmp_path / "_SUCCESS").touch()
    assert_right(analyze(tmp_path, 2), None if suffix == "npy" else "site")
    (tmp_path / "notes.md").write_text("About these files")
    assert analyze(pattern, 2).n_rows == 330
    with pytest.raises(EigenlensError, match=f"several kinds.*'\\*\\.{suffix.split('.')[0]}"):
        analyze(tmp_path)


def test_a_list_of_files(tmp_path):
    write(tmp_path, PARTS)
    assert_right(analyze(sorted(tmp_path.iterdir()), 2))  # as a shell lists them
    FRAME[:99].to_csv(first := tmp_path / "train.csv", index=False)
    FRAME[99:].to_parquet(second := tmp_path / "test.parquet")
    assert_right(analyze([first, second], 2))


def test_each_text_file_is_read_in_its_own_way(tmp_path, any_length):
    write(tmp_path, PARTS)
    PARTS[3].to_csv(tmp_path / "part3.csv", sep=";", decimal=",", index=False)
    PARTS[4].to_csv(tmp_path / "part4.csv", header=False, index=False)
    (tmp_path / "part5.csv").write_text(f"Export of May\n\n{PARTS[5].to_csv(index=False)}End of the export\n")
    assert_right(result := analyze(tmp_path, 2))
    assert "note in line 34 of" in str(result.to_dict()["read_as"])


def test_a_later_file_settles_its_own_decimal_mark(tmp_path, any_length):
    whole = FRAME.copy()
    whole.iloc[:300, :4] = X[:300].round()
    for number in range(11):
        whole[30 * number :][:30].to_csv(
            tmp_path / f"{number}.csv", sep=";", decimal=",", float_format="%g", index=False
        )
    assert_right(analyze(tmp_path, 2), rows=whole[list("abcd")].to_numpy())


def test_types_differ_between_files(tmp_path, any_length):
    first = PARTS[0].assign(a=PARTS[0]["a"].round().astype(int), note=None, code=1)
    write(tmp_path, parts := [first, *(part.assign(note="x", code="b") for part in PARTS[1:])], "parquet")
    assert_right(result := analyze(tmp_path, 2), rows=pd.concat(parts)[list("abcd")].to_numpy())
    assert result.scores.select("note", "code")[29:31].rows() == [(None, "1"), ("x", "b")]


@pytest.mark.parametrize(("suffix", "value", "options", "message"), [
    ("csv", "2o.5", {}, r"part10.csv: column 'b', line 9 holds '2o.5'"),
    ("csv", np.inf, {}, r"column 'b', line 9 of .*part10.csv is infinite"),
    ("csv", np.nan, {"missing": "raise"}, r"column 'b', line 9 of .*part10.csv is missing"),
    ("jsonl.gz", "2o.5", {}, r"part10.jsonl.gz: column 'b', line 8 holds '2o.5'"),
    ("npy", np.inf, {}, r"column 'x2', row 8 of .*part10.npy is infinite"),
])  # fmt: skip
def test_errors_name_the_file_and_its_line(suffix, value, options, message, tmp_path, any_length):
    last = PARTS[-1].assign(b=[*X[:7, 1], value, *X[:22, 1]])
    with pytest.raises(EigenlensError, match=message):
        analyze(write(tmp_path, [*PARTS[:-1], last], suffix), **options)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl.gz"])
def test_other_columns_are_named(suffix, tmp_path):
    with pytest.raises(EigenlensError, match=r"part2.*compared with .*part0.* lacks 'c' and also has 'z'"):
        analyze(write(tmp_path, [*PARTS[:2], PARTS[2].rename(columns={"c": "z"})], suffix))


def test_an_input_shard_is_not_overwritten(tmp_path):
    with pytest.raises(EigenlensError, match="is an input"):
        analyze(write(tmp_path, PARTS)).write_scores(tmp_path / "part3.csv")


def test_shards_on_a_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(**options) as cluster:
        address = cluster.scheduler_address
        for suffix in ("csv.gz", "jsonl.gz", "parquet", "npy"):
            result = analyze(write(tmp_path, PARTS, suffix), 2, scheduler=address)
            assert_right(result, None if suffix == "npy" else "site")
            assert not {"row", "line"} & set(result.scores.columns)
        pl.DataFrame({"emb": X}).write_parquet(tmp_path / "vectors.parquet")
        assert_right(analyze(tmp_path / "vectors.parquet", 2, scheduler=address, standardize=True), None)
        pattern = write(tmp_path, [*PARTS[:2], PARTS[2].assign(b=[1.5, np.nan] * 15)])
        with pytest.raises(EigenlensError, match=r"line 3 of .*part2.csv is missing"):
            analyze(pattern, scheduler=address, missing="raise")


LINES = [json.dumps(row) for row in FRAME.to_dict("records")]


@pytest.fixture
def json_lines(tmp_path, monkeypatch, any_length):
    monkeypatch.setattr("eigenlens.io.json_lines.CHUNK_BYTES", 2000)
    monkeypatch.setattr("eigenlens.io.spooling.SECTION_BYTES", 5000)

    def read(lines, end="\n", encoding="utf-8", **options):
        (tmp_path / "t").write_bytes(end.join(lines).encode(encoding))
        return analyze(tmp_path / "t", 2, **options)

    return read


def test_json_lines(json_lines):
    assert_right(json_lines(["", *LINES[:99], " ", *LINES[99:], ""], "\r\n", "utf-8-sig"))
    assert_right(json_lines(LINES, encoding="utf-16"))
    assert_right(json_lines(map(json.dumps, X.tolist()), standardize=True), None)
    nested = [
        json.dumps({"site": name, "x": dict(zip("abcd", row, strict=True))}) for name, row in zip(IDS, X, strict=True)
    ]
    assert_right(result := json_lines(nested))
    assert result.columns == ["x.a", "x.b", "x.c", "x.d"]


def test_json_lines_are_judged_by_all_rows(json_lines):
    rows = FRAME.to_dict("records")
    for row in rows[:200]:
        row["a"] = round(row["a"])
    rows[250]["b"], rows[300]["late"], rows[301]["late"], rows[302]["late"] = str(X[250, 1]), "word", True, [1]
    assert_right(result := json_lines(map(json.dumps, rows)), rows=np.c_[[row["a"] for row in rows], X[:, 1:]])
    assert result.scores["late"][299:302].to_list() == [None, "word", "true"]
    rows[5]["c"], rows[6]["c"], rows[7]["c"] = np.nan, None, "NA"
    del rows[8]["c"]
    assert json_lines(map(json.dumps, rows)).missing_cells == 4


@pytest.mark.parametrize(("line", "problem"), [
    (LINES[0][:-9], "is not a whole JSON object"), ("17", "is not a JSON object"), ('{"a": 1e999}', "holds 1e999"),
    ('{"a": "2o.5"}', "holds '2o.5'"),
])  # fmt: skip
def test_bad_json_lines(line, problem, json_lines):
    with pytest.raises(EigenlensError, match=f"line 203 {problem}"):
        json_lines([*LINES[:100], "", "", *LINES[100:200], line, *LINES[200:]])


def reusing_its_array():
    rows = np.empty((30, 4))
    for part in np.split(X, 11):
        rows[:] = part
        yield rows


def relation():
    return pytest.importorskip("duckdb").from_df(FRAME)


def loader():
    torch = pytest.importorskip("torch")
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X), torch.arange(330)), 32)


BATCHES = {
    "frames": (lambda: iter(PARTS), "site"),
    "a list of frames": (lambda: PARTS, "site"),
    "indexed frames": (lambda: (part.set_index("site") for part in PARTS), "site"),
    "chunks of a CSV file": (lambda: pd.read_csv(io.StringIO(FRAME.to_csv(index=False)), chunksize=50), "site"),
    "dicts": (lambda: (part.to_dict("list") for part in PARTS), "site"),
    "Arrow reader": (lambda: pa.table(FRAME).to_reader(40), "site"),
    "lazy frame": (lambda: pl.from_pandas(FRAME).lazy(), "site"),
    "DuckDB": (relation, "site"),
    "open file": (lambda: io.StringIO(FRAME.to_csv(index=False)), "site"),
    "arrays": (reusing_its_array, None),
    "sparse": (lambda: map(sp.csr_array, np.split(X, 11)), None),
    "data loader": (loader, None),
}


@pytest.mark.parametrize("kind", BATCHES)
def test_batches(kind, monkeypatch, streamed):
    monkeypatch.setattr("eigenlens.io.spooling.SECTION_BYTES", 5000)
    monkeypatch.setattr("eigenlens.data.batches.BATCH_CELLS", 100)
    make, ids = BATCHES[kind]
    assert_right(result := analyze(make(), 2), ids)
    assert len(result.scores.columns) == 2 + bool(ids)


def test_bad_batches_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for batches, problem in (
        ([], "there are none"),
        ([X, X[:, :3]], r"batch 1 has the shape \(330, 3\)"),
        ([FRAME, FRAME.drop(columns="b")], "batch 1 lacks 'b'"),
        ([FRAME, X], "batch 1 is another kind"),
    ):
        with pytest.raises(EigenlensError, match=problem):
            analyze(iter(batches))
    analyze(iter(PARTS))
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_hdf5(tmp_path, any_length):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        file.create_dataset("run/X", data=X, chunks=(50, 2), compression="gzip")
        file["run/site"] = IDS
        assert_right(analyze(file["run/X"], 2), None)
    assert_right(analyze(path, 2))
    with h5py.File(path := tmp_path / "two.h5", "w") as file:
        file["a"], file["b"], file["packed"] = X[::-1], X, X
        file["packed"].attrs["scale_factor"] = 0.1
    assert_right(analyze(path / "b", 2), None)
    for name, problem in (
        (path, "3 matrices: 'a', 'b'.*two.h5/a"),
        (path / "c", "no 'c'"),
        (path / "packed", "xarray"),
    ):
        with pytest.raises(EigenlensError, match=problem):
            analyze(name)


def test_zarr(tmp_path, any_length):
    zarr = pytest.importorskip("zarr")
    array = zarr.open_group(tmp_path / "t.zarr").create_array("X", data=X, chunks=(100, 4))
    for data in (array, tmp_path / "t.zarr", tmp_path / "t.zarr" / "X"):
        assert_right(analyze(data, 2), None)


def test_xarray(any_length):
    xarray = pytest.importorskip("xarray")
    array = xarray.DataArray(X, {"site": IDS, "band": [450, 550, 650, 750]})
    for data in (array, array.to_dataset(name="light")):
        assert_right(result := analyze(data, 2))
        assert result.columns == ["450", "550", "650", "750"]
    field = xarray.DataArray(X.reshape(-1, 2, 2), {"site": IDS, "lat": [10, 20], "lon": [0.5, 1.5]})
    pytest.importorskip("dask")
    for data in (field, field.chunk(site=100)):
        assert_right(result := analyze(data, 2))
        assert result.columns[1] == "lat=10 lon=1.5"


def test_long_ids_are_not_rounded_to_match_another_shard(tmp_path):
    values = {"a": [1.0, 2, 4], "b": [3.0, 1, 7]}
    pl.DataFrame({"id": [2**60, 2**60 + 1, 2**60 + 2], **values}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"id": [1.0, None, 3.0], **values}).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(EigenlensError, match="'id' has floats in some parts"):
        analyze(tmp_path, labels=["id"]).scores  # noqa: B018
