"""Sparse input."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import assert_fits, cloud, counts, prepared
from small_table import NAMES, frame

from eigenlens import PCA, EigenlensError
from eigenlens.data.inputs import as_rows


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_sparse_format(form, kind):
    data = counts(80, 30, 0.1)
    pca = PCA(4)
    scores = pca.fit_transform(kind(data).asformat(form))
    assert_fits(pca, data)
    np.testing.assert_allclose(scores, prepared(data) @ pca.components_.T, atol=1e-12)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("shape", [(300, 60), (900, 800)])
def test_unsorted_duplicate_entries_are_added_and_left_as_they_are(layout, shape, any_size):
    clean = layout(counts(*shape, 0.02))
    halves = [np.tile(part[::-1], 2) for part in np.split(np.arange(clean.nnz), clean.indptr[1:-1])]
    order = np.concatenate(halves)
    messy = layout((clean.data[order] / 2, clean.indices[order].astype("i8"), clean.indptr.astype("i8") * 2), shape)
    assert_fits(PCA(3, standardize=True).fit(messy), clean)
    assert np.array_equal(messy.indices, clean.indices[order])


def with_index(matrix, name, position, value):
    getattr(matrix, name)[position] = value
    return matrix


def with_array(matrix, name, change):
    setattr(matrix, name, change(getattr(matrix, name)))
    return matrix


@pytest.mark.parametrize("damaged", [
    lambda data: with_index(data.tocsr(), "indices", 5, -70_000),
    lambda data: with_index(data.tocsc(), "indices", 5, 300),
    lambda data: with_index(data.tocsr(), "indptr", 7, 10**6),
    lambda data: with_index(data.tocsr(), "indptr", -1, 10**6),
    lambda data: with_index(data.tocsc(), "indptr", 0, -4),
    lambda data: with_index(data.tocoo(), "row", 5, 10**6),
    lambda data: with_index(data.tobsr(), "indices", 5, 10**6),
    lambda data: with_array(data.tocsc(), "indices", lambda indices: indices.astype("i1")),
    lambda data: with_array(sp.vstack([data] * 250).tocsc(), "indices", lambda indices: indices.astype("i2")),
    lambda data: with_array(sp.dia_array(sp.tril(sp.triu(data), 9)), "offsets", lambda offsets: offsets[:2]),
    lambda data: with_index(data.tolil(), "data", 5, [1.0] * 10**5),
    lambda data: with_index(data.tolil(), "rows", 5, list(range(80))),
    lambda data: with_array(data.tolil(), "rows", lambda rows: rows[:9]),
])  # fmt: skip
def test_a_damaged_sparse_matrix_is_refused(damaged, as_if_large):
    pca = PCA(2).fit(counts(300, 80, 0.1))
    for method in (pca.transform, pca.fit):
        with pytest.raises(EigenlensError, match="sparse matrix is damaged"):
            method(damaged(counts(300, 80, 0.1)))


def test_a_stale_flag_on_a_sparse_matrix_is_not_trusted(as_if_large):
    data = counts(300, 80, 0.1).tocsc()
    assert data.has_sorted_indices
    data.indices = np.random.default_rng(0).permutation(300).astype("i4")[data.indices]
    assert_fits(PCA(3).fit(data), data.tocsr())


def hashed(layout, n=60, d=3000):
    """Counts in 90 scattered columns."""
    values = np.zeros((n, d))
    values[:, np.random.default_rng(0).choice(d, 90, replace=False)] = counts(n, 90, 0.5).toarray()
    return layout(values), values


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
@pytest.mark.parametrize(("n", "k"), [(60, 5), (60, 0.8), (60, None), (200, 100)])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_matrix])
def test_empty_columns_change_nothing(layout, n, k, options, any_size):
    data, values = hashed(layout, n)
    pca, dense = PCA(k, **options).fit(data), PCA(k, **options).fit(values)
    assert_fits(pca, values)
    assert ("empty columns" in pca.solver_reason_) == (k != 100)
    for name in ("n_components_", "mean_", "scale_", "var_", "noise_variance_", "constant_features_"):
        np.testing.assert_allclose(getattr(pca, name), getattr(dense, name), atol=1e-12)
    scores = (values - pca.mean_) / pca.scale_ @ pca.components_.T
    np.testing.assert_allclose(pca.transform(data), scores, atol=1e-11)


@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
def test_sparse_data_with_far_columns(layout, dtype, k, any_size):
    far = cloud(900, [3, 2]) + ([2e3, -5e4] if dtype == "f4" else [1e9, -5e11])
    values = np.c_[counts(900, 700, 0.003).toarray(), far].astype(dtype)
    pca = PCA(k).fit(layout(values))
    assert_fits(pca, values)
    expected = prepared(values) @ pca.components_.T
    np.testing.assert_allclose(pca.transform(layout(values)), expected, atol=1e-10 if dtype == "f8" else 2e-5)


def test_a_sparse_frame_stays_sparse_unless_it_has_gaps():
    values = counts(200, 5, 0.3).toarray()
    data = frame("pandas", values).astype(pd.SparseDtype(float, 0))
    assert not as_rows(data).source.block.is_dense
    pca = PCA(3).fit(data)
    assert_fits(pca, values)
    np.testing.assert_allclose(pca.transform(data[NAMES[::-1]]), pca.transform(values), atol=1e-12)
    values[7, 1] = np.nan
    gappy = PCA(3, missing="impute").fit(frame("pandas", values).astype(pd.SparseDtype(float, 0)))
    np.testing.assert_allclose(gappy.components_, PCA(3, missing="impute").fit(values).components_, atol=1e-9)


def test_a_bad_cell_among_empty_columns_is_named():
    data, _ = hashed(sp.csr_array)
    pca = PCA().fit(data)
    data.data[-1] = np.inf
    for method in (pca.transform, pca.fit):
        with pytest.raises(EigenlensError, match=f"Column {data.indices[-1]}, row 59"):
            method(data)
