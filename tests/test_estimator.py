import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_fits, cloud, counts, prepared
from scipy.stats import multivariate_normal
from sklearn import datasets, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from eigenlens import PCA, EigenlensError, Summary
from eigenlens.data.inputs import as_rows

X = cloud(200, [3, 2, 1, 0.5, 0.25]) + np.arange(5) * 10
NAMES = ["a", "b", "depth", "d", "e"]
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def frame(kind, values=X, **more):
    return FRAMES[kind]({**dict(zip(NAMES, values.T, strict=True)), **more})


@estimator_checks.parametrize_with_checks([PCA(), PCA(1, whiten=True, standardize=True), PCA(1, missing="impute")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", [
    "check_set_output_transform", "check_set_output_transform_pandas", "check_set_output_transform_polars",
    "check_global_output_transform_pandas", "check_global_set_output_transform_polars",
    "check_transformer_get_feature_names_out", "check_transformer_get_feature_names_out_pandas",
    "check_get_feature_names_out_error",
])  # fmt: skip
def test_scikit_learn_output_checks(name):
    getattr(estimator_checks, name)("PCA", PCA())


@pytest.mark.parametrize("k", [None, 2, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_agrees_with_scikit_learn(k, whiten, any_size):
    ours, theirs = PCA(k, whiten=whiten).fit(X), decomposition.PCA(k, whiten=whiten, svd_solver="full").fit(X)
    for name in vars(theirs):
        if name.endswith("_"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    scores = theirs.transform(X)
    np.testing.assert_allclose(ours.transform(X), scores, atol=1e-10)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-10)
    theirs.set_params(whiten=False)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-9)
    np.testing.assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_the_likelihood_is_a_density_in_the_original_units(layout):
    pca = PCA(2, standardize=True).fit(X)
    expected = multivariate_normal(pca.mean_, pca.get_covariance()).logpdf(X)
    np.testing.assert_allclose(pca.score_samples(layout(X)), expected, rtol=1e-9)
    assert pca.score(layout(X)) == pytest.approx(expected.mean())


def test_in_a_tuned_pipeline():
    data, target = datasets.load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(PCA(standardize=True), LogisticRegression()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 0.8]}, cv=3).fit(data, target)
    assert search.best_params_ == {"pca__n_components": 0.8}
    assert pickle.loads(pickle.dumps(search)).score(data, target) > 0.95


@given(
    st.integers(2, 40), st.integers(1, 12), st.sampled_from(["f8", ">f8", "f4", "f2", "i8", "u2", "i1", "bool"]),
    st.sampled_from("CF"), st.booleans(), st.integers(0, 99),
)  # fmt: skip
def test_any_small_array(n, d, dtype, order, standardize, seed):
    values = np.random.default_rng(seed).random((n, d)) * 100 + 5
    values[:2] = [[0], [100]]
    data = np.array(values > 50 if dtype == "bool" else values, dtype, order=order)
    data.flags.writeable = False
    pca = PCA(standardize=standardize)
    scores = pca.fit_transform(data)
    assert_fits(pca, data)
    np.testing.assert_allclose(scores, prepared(data, standardize) @ pca.components_.T, atol=1e-3)
    assert all(row[np.abs(row) > 0.99997 * np.abs(row).max()].max() > 0 for row in pca.components_)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_beyond_float64(dtype, any_size):
    data = (X * 40 + 1000).astype(dtype) + np.array(1_700_000_000_000_000_000, dtype)
    pca = PCA().fit(data)
    assert_fits(pca, data)
    np.testing.assert_allclose(pca.transform(data), prepared(data) @ pca.components_.T, atol=1e-9)


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_of_mixed_types_keep_every_digit(kind, any_size):
    ticks = np.arange(200) ** 2 % 37
    data = frame(kind, time=ticks + 1_700_000_000_000_000_000, flag=ticks > 9)
    pca = PCA(3).fit(data)
    assert_fits(pca, np.c_[X, ticks, ticks > 9])
    assert list(pca.feature_names_in_) == [*NAMES, "time", "flag"]


@pytest.mark.parametrize("kind", FRAMES)
def test_columns_are_matched_by_name(kind):
    pca = PCA(2).fit(frame(kind))
    backwards = FRAMES[kind](dict(zip(NAMES[::-1], X.T[::-1], strict=True)))
    np.testing.assert_allclose(pca.transform(backwards), pca.transform(X), atol=1e-12)
    with pytest.raises(EigenlensError, match=r"unseen at fit time:\n- extra"):
        pca.transform(frame(kind, extra=X[:, 0]))
    with pytest.raises(EigenlensError, match=r"now missing:\n- e"):
        pca.transform(frame("pandas").iloc[:, :4])


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda data: pl.DataFrame(data, orient="row")])
@pytest.mark.parametrize("offset", [0, 1e3])
@pytest.mark.parametrize(("d", "k", "dtype"), [(45, 17, "f4"), (300, 1, "f8"), (300, 6, "f8"), (600, 70, "f8")])
def test_there_and_back_in_any_layout(d, k, dtype, offset, form, any_size):
    data = (cloud(1301, np.arange(1, d + 1) ** -0.5) + offset).astype(dtype)
    pca, error = PCA(k).fit(data), 1e-3 if dtype == "f4" else 1e-11
    scores = pca.transform(form(data))
    np.testing.assert_allclose(scores, prepared(data) @ pca.components_.T, atol=error)
    np.testing.assert_allclose(pca.inverse_transform(form(scores)), scores @ pca.components_ + pca.mean_, atol=error)
    scores[1200, 0] = np.inf
    with pytest.raises(EigenlensError, match="row 1,?200"):
        pca.inverse_transform(scores)


@pytest.mark.parametrize("spread", [1e-5, 1])
def test_scores_are_exact_whether_or_not_a_component_leans_on_a_far_column(spread, any_size):
    data = cloud(2000, np.arange(1, 21) ** -0.5)
    data[:, 0] = spread * (data[:, 0] + 1e4)
    pca = PCA(3).fit(data := data.astype("f4"))
    np.testing.assert_allclose(pca.transform(data), prepared(data) @ pca.components_.T, atol=3e-6)
    pca.components_[2] = np.eye(20)[0]
    np.testing.assert_allclose(pca.transform(data)[:, 2], prepared(data)[:, 0], atol=3e-6 * spread)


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


def test_without_centring_it_is_truncated_svd():
    data = counts(300, 80, 0.1)
    ours, theirs = PCA(5, center=False).fit(data), decomposition.TruncatedSVD(5, algorithm="arpack").fit(data)
    np.testing.assert_allclose(ours.singular_values_, theirs.singular_values_)
    np.testing.assert_allclose(ours.transform(data), theirs.transform(data), atol=1e-8)


def test_constant_columns_are_named_and_rare_changes_are_not_constant(any_size):
    rare = np.full(200, 1e16)
    rare[77] += 40
    data = frame("pandas", flat=np.where(np.arange(200) % 2, 0.3, 0.1 + 0.2), rare=rare)
    pca = PCA(6, standardize=True).fit(data)
    assert pca.constant_features_ == ["flat"]
    assert pca.explained_variance_.sum() == pytest.approx(6)
    assert not pca.components_[:, 5].any()


@pytest.mark.parametrize("ddof", [0, 1])
def test_ddof(ddof):
    assert PCA(ddof=ddof).fit(X).explained_variance_.sum() == pytest.approx(X.var(axis=0, ddof=ddof).sum())
    assert PCA(ddof=ddof, standardize=True).fit(X).explained_variance_.sum() == pytest.approx(5)


def test_past_the_rank_variances_and_whitened_scores_are_zero():
    data = cloud(100, [2, 1], d=4)
    pca = PCA(whiten=True).fit(data)
    assert not pca.explained_variance_[2:].any()
    assert not pca.transform(data + 1)[:, 2:].any()
    assert PCA(1.0).fit(data).n_components_ == 2


def test_edited_attributes_take_effect_or_are_refused():
    pca = PCA(2).fit(X)
    scores = pca.transform(X)
    pca.components_[0] *= -1
    pca.components_ = pca.components_[::-1]
    np.testing.assert_allclose(pca.transform(X), scores[:, ::-1] * [1, -1], atol=1e-12)
    with pytest.raises(ValueError, match="read-only"):
        pca.mean_[0] = 0


def with_cell(value):
    values = X.copy()
    values[117, 2] = value
    return values


@pytest.mark.parametrize(("data", "k", "message"), [
    (frame("pandas", with_cell(np.nan)), 1, r"'depth', row 117.*missing=.impute"),
    (frame("polars", with_cell(np.nan)).fill_nan(None), 1, "'depth', row 117"),
    (with_cell(-np.inf), 1, "Column 2, row 117.*infinite"),
    (sp.csc_array(with_cell(np.nan)), 1, "Column 2, row 117.*sparse"),
    (np.ma.masked_equal(with_cell(-99), -99), 1, "Column 2, row 117.*missing"),
    (frame("pandas", postcode=["02139"] * 200), 1, "'postcode'.*analyze"),
    ([[1, 2], [3, "4"]], 1, "string"),
    (np.array([[1, 2], [np.str_("3"), 4]], object), 1, "Column 0, row 1.*string"),
    (np.array([[1, 2], [3, pd.NA], [5, 7]], object), 1, "Column 1, row 1.*missing"),
    ([[1, 2], [3]], 1, "different lengths"),
    (X[:1], 1, "at least 2 rows"),
    (X[:, 0], 1, "Reshape"),
    (np.full((9, 3), 0.1), 1, "Every column is constant"),
    (X, 6, r"min\(n_samples, n_features\)=5"),
    (X, 1.5, "fraction"),
    (X, "elbow", "kaiser"),
])  # fmt: skip
def test_bad_input(data, k, message, any_size):
    with pytest.raises(EigenlensError, match=message):
        PCA(k).fit(data)


@pytest.mark.parametrize("method", ["transform", "score_samples", "inverse_transform"])
def test_bad_input_after_fitting(method, any_size):
    with pytest.raises(EigenlensError, match="Column 2, row 117"):
        getattr(PCA().fit(X), method)(with_cell(np.inf))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (-np.ones(200), "row 0"),
        (with_cell(np.nan)[:, 2], "row 117"),
        (np.zeros(200), "All weights"),
        (np.full(200, 1 / 400), "ddof"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(EigenlensError, match=message):
        PCA().fit(X, sample_weight=weights)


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


def test_a_tiny_constant_column_counts_without_centring():
    data = np.c_[X, np.full(200, 50)]
    expected = np.linalg.svd(data, compute_uv=False)[:2]
    np.testing.assert_allclose(PCA(2, center=False).fit(data * 1e-200).singular_values_ * 1e200, expected)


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


@pytest.mark.parametrize("order", "CF")
def test_scores_of_wide_rows_far_from_zero(order, as_if_large):
    data = np.asarray(cloud(150, np.arange(1, 21), d=900) + 1e7, order=order)
    pca = PCA(5).fit(data)
    np.testing.assert_allclose(pca.transform(data), prepared(data) @ pca.components_.T, atol=1e-11)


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


def test_partial_fit_solves_only_when_asked(monkeypatch):
    from eigenlens import estimator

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


def test_weights_that_add_up_to_one():
    weighted, plain = PCA(2, ddof=0).fit(X, sample_weight=np.full(200, 1 / 200)), PCA(2, ddof=0).fit(X)
    assert weighted.score(X) == pytest.approx(plain.score(X))
