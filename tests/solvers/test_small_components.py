"""Components that squaring would lose."""

import numpy as np
import pytest
import scipy.sparse as sp
from hard_data import DATA, FALLING, fit_by
from reference import assert_contract, assert_fits, cloud

from eigenlens import PCA
from eigenlens.solvers import costs


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (450, 450)])
@pytest.mark.parametrize("rank", [3, 40])
def test_all_components(shape, rank, dtype, any_size):
    X = (cloud(shape[0], np.logspace(0, -8, rank), shape[1]) + 1).astype(dtype)
    assert_fits(PCA().fit(X), X)


@pytest.mark.parametrize("route", ["covariance", "gram"])
@pytest.mark.parametrize("shape", [(130, 120), (120, 120), (120, 130)])
@pytest.mark.parametrize("last", [1e-3, 1e-9, 1e-17])
@pytest.mark.parametrize("rank", [50, 120])
def test_the_small_components_of_square_data_are_refined(rank, last, shape, route):
    X, weights = cloud(shape[0], np.geomspace(1, last, rank), shape[1]), 1 + np.arange(shape[0]) % 2
    X[:, 3] = 5
    model = fit_by(route, X, None, weights)
    assert "qr" in model.solver
    assert_contract(model.components, model.eigenvalues, np.repeat(X, weights, axis=0))


@pytest.mark.parametrize("standardize", [False, True])
def test_partial_fit_continues_from_refined_components(standardize):
    X = cloud(150, np.geomspace(1, 1e-11, 100)) * np.linspace(1, 30, 100) + 1
    pca = PCA(standardize=standardize).fit(X[:120])
    assert pca.solver_ == "qr"
    assert_fits(pca.partial_fit(X[120:]), X)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5])
def test_a_few_small_components_of_tall_data_are_refined(noise, standardize, any_size):
    X = np.abs(cloud(5000, FALLING[:48]))
    X = X / X.sum(axis=1, keepdims=True) + noise * cloud(5000, np.ones(48), seed=1)
    pca = PCA(standardize=standardize).fit(X[:4000])
    assert_fits(pca, X[:4000])
    assert_fits(pca.partial_fit(X[4000:]), X)


@pytest.mark.parametrize("shape", [(200, 200), (200, 220), (220, 200)])
def test_float32_eigenpairs_of_square_noise_are_refined(shape):
    X = np.random.default_rng(0).standard_normal(shape, "f4")
    assert_fits(PCA().fit(X), X)


def test_components_past_the_rank_of_full_sparse_data():
    X = (np.random.default_rng(0).random((300, 340)) < 0.3) * 0.7
    X = sp.csr_array(X + 5 * X.std())
    assert_fits(PCA().fit(X), X)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("k", [3, 25, 200, 0.9])
@pytest.mark.parametrize("kind", DATA)
def test_only_the_wanted_eigenvectors(kind, k, dtype, monkeypatch):
    monkeypatch.setattr(costs, "formed_lanczos", lambda *_: np.inf)
    monkeypatch.setattr(costs, "LARGE_MATRIX", 0)  # only the leading pairs, in float32 where that may do
    X = DATA[kind]().astype(dtype)
    model = fit_by("covariance", X, k)
    assert_contract(model.components, model.eigenvalues, X)


def test_one_small_component_beside_those_past_the_rank():
    for seed in range(12):
        rows = np.linalg.qr(cloud(260, np.ones(150), seed=seed))[0] * np.r_[np.linspace(1, 0.7, 149), 0.04]
        X = (rows @ np.linalg.qr(cloud(180, np.ones(150), seed=seed))[0].T).astype("f4")
        assert_fits(PCA(center=False).fit(X), X)
