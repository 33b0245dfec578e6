"""`partial_fit` and summaries."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_fits, cloud
from small_table import NAMES, X, frame

from eigenlens import PCA, EigenlensError, Summary

BATCHED = {
    "offset": X + 1e9,
    "drifting": np.sort(X, axis=0) + np.arange(200)[:, None] * 1e4,
    "ill conditioned": cloud(200, np.logspace(0, -11, 6)),
    "wide": cloud(200, np.arange(1, 9), d=300),
    "tiny": X * 1e-120,
    "constant in stretches": np.c_[X, np.arange(200) // 50, np.full(200, 0.1)],
}


@pytest.mark.parametrize("kind", BATCHED)
@given(cuts=st.lists(st.integers(1, 199), max_size=8, unique=True), sparse=st.booleans())
def test_partial_fit_equals_the_batch_fit_for_any_split(kind, cuts, sparse):
    data, pca = BATCHED[kind], PCA(5)
    for batch in np.split(data, sorted(cuts)):
        pca.partial_fit(sp.csr_array(batch) if sparse else batch)
    assert_fits(pca, data)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
@pytest.mark.parametrize("k", [4, 0.9, "kaiser", None])
@pytest.mark.parametrize(
    ("n", "d", "smallest"), [(130, 400, 0.1), (230, 120, 1e-11), (900, 110, 0.1), (900, 110, 1e-8)]
)
def test_short_batches_of_many_columns(n, d, smallest, k, options):
    data = np.c_[cloud(n, np.geomspace(1, smallest, min(n, d)), d) + 2, np.zeros(n)]
    pca, whole = PCA(k, **options), PCA(k, **options).fit(data)
    for batch in np.array_split(data, n // 25):
        pca.partial_fit(batch)
    assert_fits(pca, data)
    assert pca.n_components_ == whole.n_components_
    assert pca.noise_variance_ == pytest.approx(whole.noise_variance_, rel=1e-6)
    assert len(pickle.dumps(pca.summary_)) < 8 * 3.6 * d * d


def test_a_weighted_batch_does_not_spoil_the_summary_before_it():
    data, pca = np.random.default_rng(0).normal(size=(190, 64)), PCA()
    data[:, -1] = data[:, 0] + 0.01 * data[:, -1]
    weights = np.r_[np.ones(189, int), 100]
    for top in range(0, 190, 20):
        pca.partial_fit(data[top : top + 20], sample_weight=weights[top : top + 20])
    assert_fits(pca, np.repeat(data, weights, axis=0))


def test_batches_of_mixed_precision():
    data = cloud(400, [1, 1, 1, 1e-4]).astype("f4")
    assert_fits(PCA().partial_fit(data[:200]).partial_fit(data[200:].astype(float)), data)


def test_a_far_row_without_weight_in_a_short_batch():
    rows = np.array([[1e300, 1, 3], [0, 2, 1], [0, 4, 2]])
    rows[1:] *= 1e-150
    pca = PCA(1).partial_fit(rows, sample_weight=[0, 1, 1])
    np.testing.assert_allclose(pca.singular_values_, [2.5**0.5 * 1e-150])


def test_partial_fit_solves_only_when_asked(monkeypatch):
    from eigenlens.estimators import pca as estimator

    calls, solve = [], estimator.fit_summary
    monkeypatch.setattr(estimator, "fit_summary", lambda *args: calls.append(1) or solve(*args))
    pca = PCA(2, standardize=True).fit(X[:20])
    for row in X[20:]:
        pca.partial_fit(row[None])
    assert not calls
    assert_fits(pca, X)
    assert len(calls) == 1


def test_summaries_merge_across_processes_and_column_orders():
    data = frame("pandas")
    parts = [Summary.of(data[:50]), PCA().partial_fit(data[50:][NAMES[::-1]]).summary_]
    pca = PCA(3).fit(sum(pickle.loads(pickle.dumps(part)) for part in parts))
    assert_fits(pca, X)
    assert pca.n_samples_seen_ == 200


def test_partial_fit_after_a_fit_that_kept_no_summary():
    with pytest.raises(EigenlensError, match="partial_fit for every batch"):
        PCA(2).fit(X.T).partial_fit(X.T)


def test_counting_rows_needs_no_solve_and_a_failed_fit_loses_nothing():
    pca = PCA(3).partial_fit(X[:2])
    assert (pca.n_samples_seen_, hasattr(pca, "components_")) == (2, False)
    with pytest.raises(EigenlensError):
        pca.fit(X).fit(Summary.of(X[:1]))
    assert_fits(pca, X)


def test_names_survive_a_summary_without_any():
    data = frame("pandas")
    assert_fits(PCA(3).fit(Summary.of(X[:20]) + Summary.of(data[20:40]) + Summary.of(data[40:][NAMES[::-1]])), X)
