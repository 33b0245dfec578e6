"""The estimators in place of those of scikit-learn."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from reference import assert_fits, counts
from scipy.stats import multivariate_normal
from sklearn import datasets, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from small_table import X

from eigenlens import PCA, IncrementalPCA, TruncatedSVD


@estimator_checks.parametrize_with_checks(
    [PCA(), PCA(1, whiten=True, standardize=True), PCA(1, missing="impute"), IncrementalPCA(), TruncatedSVD(1)]
)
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


def test_without_centring_it_is_truncated_svd():
    data = counts(300, 80, 0.1)
    ours, theirs = PCA(5, center=False).fit(data), decomposition.TruncatedSVD(5, algorithm="arpack").fit(data)
    np.testing.assert_allclose(ours.singular_values_, theirs.singular_values_)
    np.testing.assert_allclose(ours.transform(data), theirs.transform(data), atol=1e-8)


def test_weights_routed_past_it_in_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(PCA(2), LogisticRegression().set_fit_request(sample_weight=True))
        pipeline.fit(X, X[:, 0] > 0, sample_weight=np.arange(200.0))
    assert_fits(pipeline[0], X)


@pytest.mark.parametrize("data", [counts(300, 80, 0.1), X + 1e6], ids=["sparse", "offset"])
def test_truncated_svd_agrees_with_scikit_learn(data):
    ours, theirs = TruncatedSVD(3).fit(data), decomposition.TruncatedSVD(3, algorithm="arpack").fit(data)
    for name in ("singular_values_", "explained_variance_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4)
    np.testing.assert_allclose(np.abs(ours.transform(data)), np.abs(theirs.transform(data)), atol=1e-2)
