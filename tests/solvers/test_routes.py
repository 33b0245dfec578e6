"""Every route keeps the contract on every kind of hard data."""

import numpy as np
import pytest
import scipy.sparse as sp
from hard_data import DATA, FALLING, fit_by
from reference import assert_contract, cloud, counts


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("kind", DATA)
def test_dense(route, dtype, kind, as_if_large):
    X = DATA[kind]().astype(dtype)
    model = fit_by(route, X, 22)
    assert_contract(model.components, model.eigenvalues, X)


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("options", [{"standardize": True}, {"center": False}, {"standardize": True, "center": False}])
def test_options_and_weights(route, layout, options, any_size):
    X = counts(400, 260, 0.1).toarray()
    X[:, 0] += 0 if "center" in options else 1e7
    X[:, 1] = 0
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = fit_by(route, layout(X), 5, weights, **options)
    assert_contract(model.components, model.eigenvalues, np.repeat(X, weights, axis=0), **options)


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize(("unit", "dtype"), [(1e-200, "f8"), (1e200, "f8"), (1e-25, "f4"), (1e25, "f4")])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_extreme_units(route, unit, dtype, layout, as_if_large):
    X = cloud(350, FALLING[:300])
    plain, scaled = fit_by("covariance", X, 3), fit_by(route, layout((X * unit).astype(dtype)), 3)
    np.testing.assert_allclose(scaled.deviations / unit, plain.deviations, rtol=1e-5)
    np.testing.assert_allclose(scaled.components, plain.components, atol=1e-3)


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize(("value", "dtype"), [(1e10, "f4"), (9.97e36, "f4"), (9.97e36, "f8")])
def test_a_row_without_weight_has_no_effect(route, value, dtype):
    X = cloud(400, FALLING[:300]).astype(dtype)
    X[0] = value
    model = fit_by(route, X, 3, np.arange(400) > 0)
    assert_contract(model.components, model.eigenvalues, X[1:])
