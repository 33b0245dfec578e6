"""Iterating to a residual."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hard_data import FALLING, N, exact_spectrum, fit_by
from reference import assert_contract, cloud, counts

from eigenlens.contract import SINGLE
from eigenlens.linalg import lanczos
from eigenlens.solvers import costs


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
@pytest.mark.parametrize("offset", [0, 5, 1e4])  # a far column must be shifted, which takes another path
def test_krylov_between_the_rows_of_wide_sparse_data(offset, options, layout, dtype, any_size):
    X = counts(300, 1000, 0.04).toarray().astype(dtype)
    X[:, 0] += offset * (X[:, 0].std() + 0.01)
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = fit_by("krylov", layout(X), 6, weights, **options)
    assert_contract(model.components, model.eigenvalues, np.repeat(X, weights, axis=0), **options)


@pytest.mark.parametrize("fraction", [0.1, 0.45])
def test_krylov_finds_a_fraction(fraction):
    X = cloud(1200, np.arange(1, 901) ** -0.5)
    assert fit_by("krylov", X, fraction).k == fit_by("covariance", X, fraction).k


@pytest.mark.parametrize("start", [0, 1_700_000_000_000_000_000])
def test_krylov_keeps_every_digit_of_a_mixed_frame(start):
    X, ticks = cloud(N, FALLING), np.arange(N) ** 2 % 7
    model = fit_by("krylov", pd.DataFrame(X).add_prefix("x").assign(time=ticks + start), 5)
    assert_contract(model.components, model.eigenvalues, np.c_[X, ticks])


def test_float32_krylov_invents_nothing_past_the_rank():
    X = counts(12, 900, 0.05).astype("f4")[np.random.default_rng(0).integers(0, 12, 6000)]
    model = fit_by("krylov", X, 20)
    assert_contract(model.components, model.eigenvalues, X)
    assert not model.eigenvalues[11:].any()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("gap", [0, 1e-8, 1e-6, 1e-4, 1e-3])
@pytest.mark.parametrize("copies", [2, 3, 5, 9])
def test_lanczos_finds_every_member_of_a_cluster(copies, gap, dtype):
    spreads = np.r_[3, 2 * (1 + gap * np.arange(copies)), FALLING[:200]]
    X = sp.csr_array(exact_spectrum(spreads).astype(dtype))
    model = fit_by("krylov", X, copies + 3)
    assert_contract(model.components, model.eigenvalues, X)


@pytest.mark.parametrize("seed", range(8))
def test_lanczos_waits_for_an_eigenvalue_that_it_barely_sees(seed):
    """The fourth and fifth are close, and the start holds a third as much of the fourth as of the others."""
    values = np.r_[1, 0.98, 0.96, 0.94, 0.9395, np.linspace(0.93, 0.1, 295)]
    axes = []

    def times(vectors, _):
        if not axes:
            spanning = np.random.default_rng(seed).standard_normal((300, 300))
            spanning[:, 0] -= 0.67 * vectors @ (vectors.T @ spanning[:, 0])
            axes.append(np.roll(np.linalg.qr(spanning)[0], 3, axis=1))
        return axes[0] * (values / values.sum()) @ (axes[0].T @ vectors)

    found = lanczos.leading(lanczos.Operator(times, 300, 4), lambda _: 4, SINGLE, SINGLE.dtype, 1000)
    np.testing.assert_allclose(found.values * values.sum(), values[:4], rtol=2e-4)


@pytest.mark.parametrize("route", ["covariance", "gram"])
@pytest.mark.parametrize(("ratio", "k"), [(0.425, 10), (0.6, 15), (0.8, 25), (0.85, 31)])
@pytest.mark.parametrize("seed", range(4))
def test_lanczos_on_formed_products_resolves_a_steep_float32_spectrum(route, ratio, k, seed, monkeypatch):
    monkeypatch.setattr(costs, "lapack", lambda *_: 1e9)
    X = cloud(620, ratio ** np.arange(60), 500, seed).astype("f4")
    model = fit_by(route, X, k)
    assert_contract(model.components, model.eigenvalues, X)
