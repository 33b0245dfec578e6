"""A column of vectors is the data, wherever it is kept, and the other columns are labels."""

import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reference import cloud

from eigenlens import EigenlensError, analyze, load

X = (cloud(700, np.linspace(4, 1, 9)) + 3).astype("f4")
IDS = [f"doc{i}" for i in range(700)]
FRAME = pl.DataFrame({"name": IDS, "emb": X, "stars": np.random.default_rng(0).random(700) * 1e3})
LISTS = FRAME.with_columns(pl.col("emb").arr.to_list())
PANDAS = pd.DataFrame({"name": IDS, "emb": list(X), "stars": FRAME["stars"].to_numpy()})


def assert_right(result, rows=X):
    centred = rows - rows.mean(axis=0, dtype=float)
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    np.testing.assert_allclose(result.eigenvalues, singular[:3] ** 2 / (len(rows) - 1), rtol=1e-4)
    np.testing.assert_allclose(np.abs(result.scores["PC1"]), np.abs(centred @ axes[0]), atol=1e-3)


def shards(path):
    path.mkdir()
    for number, part in enumerate(LISTS.iter_slices(65)):
        part.write_parquet(path / f"{number}.parquet")


def tensors():
    return FRAME.to_arrow().set_column(1, "emb", pa.FixedShapeTensorArray.from_numpy_ndarray(X))


WRITERS = {
    "arrays in Parquet": FRAME.write_parquet,
    "lists in row groups": lambda path: LISTS.write_parquet(path, row_group_size=90),
    "tensors": lambda path: pq.write_table(tensors(), path),
    "from pandas": lambda path: PANDAS.set_index("name").to_parquet(path),
    "Arrow": lambda path: FRAME.write_ipc(path, compression="zstd"),
    "Arrow stream": LISTS.write_ipc_stream,
    "JSON Lines": LISTS.write_ndjson,
    "CSV of lists": lambda path: PANDAS.assign(emb=X.tolist()).to_csv(path, index=False),
    "CSV of arrays": lambda path: PANDAS.to_csv(path, index=False),
    "numbers as text": FRAME.with_columns(pl.col("emb").cast(pl.List(pl.String))).write_ndjson,
    "shards": shards,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_files(kind, tmp_path, any_length, monkeypatch):
    monkeypatch.setattr("eigenlens.io.columnar.BATCH_CELLS", 100)
    monkeypatch.setattr("eigenlens.io.columnar.PART_CELLS", 2000)
    monkeypatch.setattr("eigenlens.io.columnar.PIECE_BYTES", 100)
    WRITERS[kind](tmp_path / "table")
    assert_right(result := analyze(tmp_path / "table", 3))
    assert set(result.set_aside) == {"name", "stars"} and result.scores["name"].to_list() == IDS


FRAMES = {
    "Polars arrays": lambda: FRAME,
    "Polars lists in pieces": lambda: pl.concat(LISTS.iter_slices(300), rechunk=False),
    "lazy": FRAME.lazy,
    "pandas arrays": lambda: PANDAS,
    "pandas lists": lambda: PANDAS.assign(emb=X.tolist()),
    "pandas on Arrow": lambda: LISTS.to_pandas(use_pyarrow_extension_array=True),
    "Arrow": LISTS.to_arrow,
    "Arrow tensors": tensors,
    "dict": lambda: {"name": IDS, "emb": X},
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    assert_right(result := analyze(FRAMES[kind](), 3))
    assert np.asarray(result.scores["name"]).tolist() == IDS


def test_vectors_as_spark_saves_them(tmp_path):
    values = np.where(X > 3, X, 0).astype(float)
    values[4] = 0
    rows = [
        {"type": 1, "size": None, "indices": None, "values": row.tolist()}
        if number % 2
        else {"type": 0, "size": 9, "indices": np.flatnonzero(row).tolist(), "values": row[row > 0].tolist()}
        for number, row in enumerate(values)
    ]
    pl.DataFrame({"features": rows}).write_parquet(tmp_path / "t.parquet")
    assert_right(analyze(tmp_path / "t.parquet", 3), values)


def test_a_column_alone_and_narrow_types():
    assert_right(analyze(PANDAS["emb"], 3))
    assert_right(analyze(pl.Series(X.astype("f2")), 3), X.astype("f2").astype(float))
    assert_right(analyze(pl.Series(X > 3), 3), X > 3)
    assert_right(analyze(pl.Series((8 * X).astype("i1")), 3), (8 * X).astype("i1"))


def test_vectors_are_not_copied():
    for data in (FRAME, FRAME.to_arrow(), FRAME.to_pandas(use_pyarrow_extension_array=True)):
        assert np.shares_memory(analyze(data, 2)._study.dataset.held.numbers.values, FRAME["emb"].to_numpy())


@pytest.mark.parametrize(("rows", "is_held"), [(30, True), (700, False)])
def test_long_vectors_are_loaded_only_if_they_are_few(rows, is_held, tmp_path, streamed, monkeypatch):
    monkeypatch.setattr("eigenlens.dataset.dataset.WIDE", 8)
    FRAME.head(rows).write_parquet(tmp_path / "long.parquet")
    assert_right(result := analyze(tmp_path / "long.parquet", 3), X[:rows])
    assert result._study.dataset.is_held == is_held


def test_nested_vectors_are_not_taken_for_text():
    long = pl.Series(np.tile(X, 2)).cast(pl.List(pl.Float32))
    frame = FRAME.select("stars", more=pl.col("stars") ** 2, doc=pl.struct(emb=long))
    with pytest.raises(EigenlensError, match="'doc' has vectors nested"):
        analyze(frame)
    assert analyze(frame, exclude=["doc"]).columns == ["stars", "more"]
    assert_right(analyze(PANDAS.assign(emb=list(X[:, None])), 3))


def test_vectors_that_start_late_in_a_text_file(tmp_path):
    path, blank = tmp_path / "late.csv", 12_000
    about = pd.DataFrame(np.random.default_rng(0).normal(size=(blank + len(X), 3)), columns=list("abc"))
    about.assign(emb=[None] * blank + X.tolist()).to_csv(path, index=False)
    assert_right(analyze(path, 3, missing="drop"))
    with pytest.raises(EigenlensError, match="line 2 has no vector"):
        analyze(path, 3)


def test_ids_that_are_bytes(cli):
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, each) for each in IDS]
    FRAME.with_columns(key=pl.Series([each.bytes for each in ids]), name=pl.col("name").cast(pl.Binary)).write_parquet(
        "e.parquet"
    )
    assert cli("fit", "e.parquet", "--scores", "s.csv")[0] == 0
    assert pl.read_csv("s.csv").select("name", "key").rows() == list(zip(IDS, map(str, ids), strict=True))


def test_choosing_columns():
    tokens = [list(range(1 + row % 7)) for row in range(700)]
    both = FRAME.with_columns(
        image=2 * X[:, :4], tokens=pl.Series(tokens), tags=pl.lit(["a", "1"]), id=np.arange(700)[::-1]
    )
    with pytest.raises(EigenlensError, match="2 columns of vectors: 'emb', 'image'.* columns='emb'"):
        analyze(both)
    assert_right(result := analyze(both, 3, columns="image"), 2 * X[:, :4])
    assert result.set_aside["id"] == "ids"
    assert_right(analyze(both, 3, exclude="image"))
    assert_right(analyze(both, 3, columns="emb[0]..emb[4]"), X[:, :5])
    assert_right(analyze(both, 3, columns=["stars", "image", "emb"]), np.c_[FRAME["stars"], 2 * X[:, :4], X])
    assert analyze(both, columns="stars,id").to_dict()["standardized"]
    assert analyze(FRAME, 9, standardize=True).eigenvalues.sum() == pytest.approx(9, rel=1e-5)
    twice = analyze(FRAME.with_columns(times=2), 3, weights="times")
    np.testing.assert_allclose(twice.eigenvalues, analyze(pl.concat([FRAME] * 2), 3).eigenvalues, rtol=1e-5)


def with_vector(vector):
    return PANDAS.assign(emb=[*X[:600].tolist(), vector, *X[601:].tolist()])


@pytest.mark.parametrize(("vector", "problem"), [
    ([1.0, 2.0], "has length 2, where others have 9"), (None, "has no vector"), ([], "has no vector"),
    ([np.inf] * 9, "infinite"),
])  # fmt: skip
def test_bad_vectors_are_named(vector, problem, tmp_path, any_length):
    frame = with_vector(vector)
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text("\n" + "".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    for data, place in ((frame, "row 600"), (tmp_path / "t.parquet", "row 601"), (tmp_path / "t.jsonl", "line 602")):
        with pytest.raises(EigenlensError, match=rf"{place}\b.*{problem}"):
            analyze(data)


def test_rows_without_vectors_can_be_dropped(any_length):
    assert_right(result := analyze(with_vector(None), 3, missing="drop"), np.delete(X, 600, axis=0))
    assert "doc600" not in set(result.scores["name"]) and "row 600" in str(result)


def test_a_vector_that_numpy_cut_short(tmp_path):
    PANDAS.assign(emb="[0.1 0.2 0.3 ... 0.4 0.5 0.6]").to_csv(tmp_path / "t.csv")
    with pytest.raises(EigenlensError, match=r"line 2 holds '\.\.\.'"):
        analyze(tmp_path / "t.csv")


READERS = {"parquet": pl.read_parquet, "arrow": pl.read_ipc, "jsonl": pl.read_ndjson}


@pytest.mark.parametrize("suffix", READERS)
def test_from_file_to_file(suffix, cli, streamed):
    LISTS.with_columns(pl.col("name").cast(pl.Categorical)).write_parquet("in.parquet")
    LISTS[:50].select("emb", "name").write_ndjson("new.jsonl")
    expected = analyze(X, 3, standardize=False).scores.to_numpy()
    assert cli("fit", "in.parquet", "-k", 3, "--scores", f"a.{suffix}", "--as-vector", "emb", "--model", "m")[0] == 0
    assert cli("transform", "m", "new.jsonl", "-o", f"b.{suffix}", "--as-vector", "emb")[0] == 0
    for name, rows in (("a", 700), ("b", 50)):
        found = READERS[suffix](f"{name}.{suffix}")
        assert found["name"].to_list() == IDS[:rows]
        assert suffix == "jsonl" or found["emb"].dtype == pl.Array(pl.Float32, 3)
        np.testing.assert_allclose(found["emb"].to_list(), expected[:rows], atol=1e-4)


def test_vectors_in_other_outputs(tmp_path):
    result = analyze(FRAME, 4)
    for name in ("s.npy", "s.csv"):
        result.write_scores(tmp_path / name, as_vector="v")
    expected = result.scores.drop("name", "stars").to_numpy()
    np.testing.assert_array_equal(np.load(tmp_path / "s.npy"), expected)
    np.testing.assert_allclose([json.loads(cell) for cell in pl.read_csv(tmp_path / "s.csv")["v"]], expected, 1e-6)


def test_a_saved_model_takes_vectors_and_arrays(tmp_path):
    (result := analyze(FRAME, 3)).save(tmp_path / "m")
    model, expected = load(tmp_path / "m"), result.scores["PC2"]
    np.testing.assert_allclose(model.transform(X)[:, 1], expected, atol=1e-5)
    np.testing.assert_allclose(model.transform(PANDAS.assign(other=list(X)))["PC2"], expected, atol=1e-5)
    np.testing.assert_allclose(analyze(X, 3, standardize=False).transform(FRAME)["PC2"], expected, atol=1e-5)
    np.save(tmp_path / "x.npy", X)
    np.testing.assert_allclose(model.transform(tmp_path / "x.npy")["PC2"], expected, atol=1e-5)
    for other, problem in (
        (FRAME.rename({"emb": "v"}), "no vectors in 'emb'.* has vectors in 'v'"),
        (FRAME.with_columns(emb=X[:, :5]), "have 5 numbers, and the model needs 9"),
        (FRAME.with_columns(emb=np.c_[X, X]), "have 18 numbers, and the model needs 9"),
    ):
        with pytest.raises(EigenlensError, match=problem):
            model.transform(other)
