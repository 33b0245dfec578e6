"""Columns of vectors, batches that come once, and arrays on disk."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hard_data import DATA
from reference import assert_fits, cloud, counts
from sklearn.compose import make_column_transformer

from eigenlens import PCA, EigenlensError, IncrementalPCA, Summary, TruncatedSVD
from eigenlens.data.inputs import as_rows

X = cloud(900, np.linspace(3, 1, 8)) + 1e4
NAMES = list("abcdefgh")
TABLE = pa.table(dict(zip(NAMES, X.T, strict=True)))
SCORES = PCA(3).fit_transform(X)


@pytest.fixture
def long(monkeypatch):
    monkeypatch.setattr("eigenlens.data.streams.HELD_BYTES", 0)
    monkeypatch.setattr("eigenlens.data.batches.BATCH_CELLS", 2000)


@pytest.fixture(params=["held", "long"])
def held_or_long(request):
    if request.param == "long":
        request.getfixturevalue("long")


def lists(values):
    return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())


IN_PLACE = {
    "arrow list": lists,
    "arrow tensor": pa.FixedShapeTensorArray.from_numpy_ndarray,
    "arrow table": lambda X: pa.table({"id": np.arange(len(X)), "v": lists(X)}),
    "polars array": pl.Series,
    "polars frame": lambda X: pl.DataFrame({"text": ["a"] * len(X), "v": lists(X)}),
    "pandas on arrow": lambda X: pd.DataFrame({"v": pd.arrays.ArrowExtensionArray(lists(X))}),
}
COPIED = {
    "chunks": lambda X: pa.chunked_array([lists(X[:100]), lists(X[100:])]),
    "pandas arrays": lambda X: pd.Series(list(X)),
    "pandas frame": lambda X: pd.DataFrame({"text": "a", "stars": 5, "v": list(X)}),
    "objects": lambda X: pd.Series(list(X)).to_numpy(),
}


@pytest.mark.parametrize("kind", IN_PLACE | COPIED)
def test_a_column_of_vectors_is_the_data(kind):
    values = cloud(300, [3, 2, 1, 1]).astype("f4")
    data = (IN_PLACE | COPIED)[kind](values)
    pca = PCA(2).fit(data)
    assert_fits(pca, values)
    np.testing.assert_allclose(pca.transform(data), pca.transform(values), atol=1e-5)
    assert np.shares_memory(as_rows(data).source.block.values, values) == (kind in IN_PLACE)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
@pytest.mark.parametrize(("odd", "message"), [(None, "missing or empty"), ([], "missing"), ([1.0], "has length 1")])
@pytest.mark.parametrize("row", [0, 3])
def test_odd_vectors_are_named(series, odd, message, row):
    cells = X[:5].tolist()
    cells[row] = odd
    with pytest.raises(EigenlensError, match=f"'v', row {row} .*{message}"):
        PCA(2).fit(series(data=cells, name="v") if series is pd.Series else series("v", cells))


def test_several_vector_columns_need_a_choice_unless_one_was_fitted():
    frame = pl.DataFrame({"title": X[:, :4], "body": X})
    with pytest.raises(EigenlensError, match="'title', 'body'"):
        PCA(3).fit(frame)
    np.testing.assert_allclose(PCA(3).fit(frame["body"]).transform(frame), SCORES, atol=1e-9)


def test_a_vector_column_in_a_column_transformer():
    frame = pd.DataFrame({"v": list(X), "price": 1.0})
    steps = make_column_transformer((PCA(3), ["v"]), remainder="passthrough", verbose_feature_names_out=False)
    np.testing.assert_allclose(steps.fit_transform(frame)[:, :3], SCORES, atol=1e-9)
    assert list(steps.get_feature_names_out()) == ["pca0", "pca1", "pca2", "price"]


def one_buffer():
    buffer = np.empty((30, 8))
    for part in np.split(X, 30):
        buffer[:] = part
        yield buffer


def loader():
    torch = pytest.importorskip("torch")
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X), torch.zeros(900)), 32)


PRODUCERS = {
    "uneven": lambda: iter(np.split(X, [0, 1, 1, 700])),
    "rows": lambda: map(tuple, X),
    "pairs": lambda: ((part, None) for part in np.split(X, 9)),
    "one buffer": one_buffer,
    "loader": loader,
    "iterable": type("Parts", (), {"__iter__": lambda _: iter(np.split(X, 3))}),
    "reordered frames": lambda: (
        pd.DataFrame(X, columns=NAMES).iloc[i * 300 :][:300].iloc[:, :: (-1) ** i] for i in range(3)
    ),
    "reader": lambda: TABLE.to_reader(100),
    "vectors": lambda: pa.table({"v": lists(X)}).to_reader(100),
    "lazy": lambda: pl.from_arrow(TABLE).lazy(),
    "duckdb": lambda: pytest.importorskip("duckdb").from_arrow(TABLE),
    "sparse and dense": lambda: iter([X[:400], sp.csr_array(X[400:])]),
}


@pytest.mark.parametrize("kind", PRODUCERS)
def test_batches(kind, held_or_long):
    pca = PCA(3).fit(PRODUCERS[kind]())
    assert_fits(pca, X)
    for scores in (pca.transform(PRODUCERS[kind]()), PCA(3).fit_transform(PRODUCERS[kind]())):
        np.testing.assert_allclose(scores, SCORES, atol=1e-8)


@pytest.mark.parametrize("name", DATA)
def test_one_pass_keeps_the_contract_and_writes_nothing(name, long, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    values = DATA[name]()[:, :70]
    assert_fits(PCA().fit(iter(np.array_split(values, 13))), values)


def test_whatever_else_takes_rows_takes_batches(held_or_long):
    parts, weights = lambda X=X: iter(np.split(X, 9)), np.arange(900) % 3
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    for fitted, expected in [
        (PCA(3).fit(parts(), sample_weight=weights), PCA(3).fit(X.repeat(weights, axis=0))),
        (PCA("cv").fit(parts()), PCA("cv").fit(X)),
        (PCA(3).fit(Summary.of(parts())), PCA(3).fit(X)),
        (IncrementalPCA(3).fit(parts()).partial_fit(parts()), PCA(3).fit(np.vstack([X, X]))),
        (TruncatedSVD(3).fit(parts()), TruncatedSVD(3).fit(X)),
    ]:
        np.testing.assert_allclose(fitted.explained_variance_, expected.explained_variance_, rtol=1e-6)
    imputing = PCA(3, missing="impute")
    np.testing.assert_allclose(imputing.fit_transform(parts(gappy)), imputing.fit_transform(gappy), atol=0.05)


def test_wide_batches(held_or_long):
    for values in (cloud(40, [9, 5, 3, 1], 5000), counts(100, 5000, 0.01)):
        assert_fits(PCA(3).fit(values[start : start + 25] for start in range(0, values.shape[0], 25)), values)


@pytest.mark.parametrize(("parts", "weights", "message"), [
    ([], None, "only once"),
    ([X, X[:, :3]], None, "Batch 1 .* 3 columns, and the first had 8"),
    ([{"x": X}], None, "mapping of 'x'"),
    ([X, X[:5] * [1, 1, np.nan, 1, 1, 1, 1, 1]], None, "Column 2, row 900 .*impute"),
    ([pl.Series([[1.0, 2]] * 3), pl.Series([[1.0]])], None, "row 3 .* has length 1"),
    ([X], np.ones(899), "899 weights"),
    ([X], np.ones(901), "901 weights"),
])  # fmt: skip
def test_bad_batches(parts, weights, message, held_or_long):
    with pytest.raises(EigenlensError, match=message):
        PCA(1).fit(iter(parts), sample_weight=weights)


def stored(kind, values, folder):
    if kind == "hdf5":
        return pytest.importorskip("h5py").File(folder / "x.h5", "w").create_dataset("x", data=values)
    if kind == "zarr":
        return pytest.importorskip("zarr").create_array(folder / "x.zarr", data=values, chunks=(300, 300))
    if kind == "xarray":
        xarray = pytest.importorskip("xarray")
        chunks = {"x": {"chunks": (1000, 12)}}  # Zarr's own grow with the array, and several are unpacked at once
        xarray.DataArray(values, name="x").to_zarr(folder / "x.zarr", consolidated=False, encoding=chunks)
        return xarray.open_dataarray(folder / "x.zarr", engine="zarr", consolidated=False)
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(values if kind == "dense" else sp.csr_matrix(values).asformat(kind)).write_h5ad(folder / "x.h5ad")
    return anndata.read_h5ad(folder / "x.h5ad", backed="r")


@pytest.mark.parametrize("kind", ["hdf5", "zarr", "xarray", "dense", "csr", "csc"])
@pytest.mark.parametrize("shape", [(900, 8), (30, 700)])
def test_arrays_on_disk(kind, shape, held_or_long, tmp_path):
    values = counts(*shape, 0.5).toarray()
    data, pca, weights = stored(kind, values, tmp_path), PCA(3), np.arange(shape[0]) % 3
    scores = pca.fit_transform(data, sample_weight=weights)
    assert_fits(pca, values.repeat(weights, axis=0))
    np.testing.assert_allclose(scores, pca.transform(values), atol=1e-9)


@pytest.mark.parametrize("kind", ["hdf5", "xarray", "csr", "generator"])
def test_memory_is_flat(kind, long, monkeypatch, tmp_path):
    monkeypatch.setattr("eigenlens.data.batches.BATCH_CELLS", 20_000)
    values = np.tile(X, (200, 1))
    array = None if kind == "generator" else stored(kind, values, tmp_path)

    def data():
        return iter(np.split(values, 100)) if array is None else array

    PCA(3).fit(data())
    tracemalloc.start()
    PCA(3).fit(data())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3
