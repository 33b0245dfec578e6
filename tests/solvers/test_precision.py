"""Reduced precision is used only where it keeps the contract."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import assert_contract, assert_fits, cloud, prepared

from eigenlens import PCA
from eigenlens.contract import SINGLE, Precision
from eigenlens.data.inputs import as_rows
from eigenlens.matrix.moments import Centre
from eigenlens.matrix.source import Source
from eigenlens.methods.pca import principal_components
from eigenlens.solvers import plan, rank
from eigenlens.solvers.covariance import CrossProducts
from eigenlens.solvers.problem import Settings
from eigenlens.solvers.route import Attempt


@pytest.mark.parametrize("kind", ["discrete", "heavy tails", "rare", "twins", "offset"])
def test_rounding_to_integers_keeps_the_contract(kind):
    base = cloud(33_000, np.arange(1, 129) ** -0.5)
    X = {
        "discrete": lambda: np.sign(base) * 0.3,
        "heavy tails": lambda: base**7,
        "rare": lambda: (base > 0.6) * 0.7,
        "twins": lambda: np.c_[base[:, :64], base[:, :64] + 0.01 * base[:, 64:]],
        "offset": lambda: base + np.linspace(0, 300, len(base))[:, None],
    }[kind]().astype("f4")
    assert_fits(PCA(100).fit(X), X)


@pytest.mark.parametrize("k", [0.95, 0.99])
def test_rounding_is_undone_where_its_residuals_would_be_too_large(k):
    X = cloud(6000, np.linspace(1, 0.2, 768)).astype("f4")
    ladder = plan.Plan([Attempt(CrossProducts, precision) for precision in Precision], "")
    model = principal_components(as_rows(X).source, Settings(rank.rule(k)), ladder).decomposition
    assert_contract(model.components, model.eigenvalues, X)


@pytest.fixture
def precisions(monkeypatch):
    """Those in which the rows are summarised, pass by pass."""
    asked, moments = [], Source.moments
    monkeypatch.setattr(Source, "moments", lambda *given: asked.append(given[2].name) or moments(*given))
    return asked


def test_precision_climbs_only_as_far_as_it_must(precisions):
    X = cloud(17_000, 0.7 ** np.arange(128) + 1e-5).astype("f4")
    assert_fits(PCA(3).fit(X), X)
    assert len(precisions) == 1
    assert_fits(PCA().fit(X), X)
    assert precisions[1:] == ["FLOAT32", "FLOAT64"]


@pytest.mark.parametrize("seed", range(3))
def test_eigenvalues_past_a_cliff_are_measured_again_without_new_cross_products(seed, precisions):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(4000, 40)) @ rng.normal(size=(40, 900)) * 2.5 + rng.normal(size=(4000, 900))).astype("f4")
    assert_fits(PCA(200).fit(X), X)
    assert precisions == ["FLOAT32"]


def near_copies(n, d, differing, seed):
    """Two-valued columns that agree in all but a share of their rows. Their equal products all round the same way."""
    rng = np.random.default_rng(seed)
    rate = rng.uniform(0.05, 0.5)
    return ((rng.random((n, 1)) < rate) ^ (rng.random((n, d)) < rate * differing)) * rng.uniform(0.1, 3, d)


@pytest.mark.parametrize("order", "CF")
def test_float32_columns_of_two_values(order, any_size):
    for seed in range(24):
        X = near_copies(20_000, 8, 0.02, seed).astype("f4", order)
        assert_fits(PCA(7).fit(X), X)


@pytest.mark.parametrize("transposed", [False, True])
def test_long_sparse_sums_of_equal_terms(transposed, any_size):
    rare = sp.random_array((60_000, 40), density=0.002, rng=np.random.default_rng(0))
    for seed in range(3):
        X = sp.hstack([sp.csr_array(near_copies(60_000, 2, 5e-5, seed)), rare], "csr")
        pca = PCA(41 if transposed else 42).fit(X := X.T if transposed else X)
        lengths = np.linalg.norm(np.ascontiguousarray(pca.components_ @ prepared(X).T), axis=1)
        np.testing.assert_allclose(pca.singular_values_, lengths, rtol=1e-9, atol=1e-13 * lengths[0])


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("columns", [50, 50_000])  # the wider is too wide to fuse the two products
def test_float32_products_with_a_common_category(layout, columns):
    category = np.arange(120_000) % 7 // 5
    block = as_rows(layout(sp.eye_array(columns, dtype="f4", format="csr")[category])).source.block
    vectors, zero = np.random.default_rng(0).random((columns, 8)).astype("f4").astype(float), np.zeros(columns)
    product = block.normal_product(Centre(zero, zero), vectors, SINGLE.dtype)
    np.testing.assert_allclose(product[:2], np.bincount(category)[:, None] * vectors[:2], rtol=1e-5)


def test_float32_with_a_stuck_sensor():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(80_000, 12)) * np.r_[np.ones(9), np.full(3, 0.01)]
    X[:, 1] = X[:, 0] + 0.07 * rng.normal(size=len(X))
    X[30_000:33_000, :2] = 6.7, 6.72
    assert_fits(PCA(9).fit(X := X.astype("f4")), X)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
def test_float32_one_hot_rows_sorted_by_category(layout):
    n, shares = 600_000, np.array([0.5, 0.3, 0.15, 0.05])
    X = layout((np.ones(n, "f4"), (np.arange(n), np.repeat(np.arange(4), (shares * n).astype(int)))), (n, 5000))
    exact = np.linalg.eigvalsh(np.diag(shares) - np.outer(shares, shares))[:0:-1]
    np.testing.assert_allclose(PCA(3, ddof=0).fit(X).explained_variance_, exact, rtol=5e-5)
