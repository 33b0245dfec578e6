"""Independent references: PCA by a plain SVD in extended precision, and the accuracy contract as an assertion."""

import numpy as np
import scipy.sparse as sp


def cloud(n, spreads, d=None, seed=0):
    """Normal rows with the given spreads along random orthogonal directions."""
    rng = np.random.default_rng([seed, n])
    directions = np.linalg.qr(rng.normal(size=(d or len(spreads), len(spreads))))[0]
    return rng.normal(size=(n, len(spreads))) * spreads @ directions.T


def counts(n, d, density, seed=0):
    rng = np.random.default_rng([seed, n, d])
    return sp.csr_array(rng.poisson(density * rng.lognormal(0, 1, d), (n, d)).astype(float))


def prepared(X, standardize=False, center=True):
    wide = np.array(X.toarray() if sp.issparse(X) else X, np.longdouble)
    deviations = wide - wide[:1]
    deviations -= deviations.mean(axis=0)
    rows = deviations if center else wide
    if standardize:
        spread = np.sqrt((deviations**2).sum(axis=0) / (len(wide) - 1))
        rows = rows * (spread > 0) / np.where(spread > 0, spread, 1)
    return rows.astype(float)


def assert_contract(components, variances, X, standardize=False, center=True):
    narrow = X.dtype.itemsize == 1 or (X.dtype.kind == "f" and X.dtype.itemsize < 8)
    relative, floor, residual, orthonormal = (1e-4, 1e-6, 2e-4, 1e-5) if narrow else (1e-9, 1e-13, 1e-7, 1e-10)
    Z = prepared(X, standardize, center) / np.sqrt(X.shape[0] - 1)
    V, L = np.asarray(components, float), np.asarray(variances, float)
    s = np.pad(np.linalg.svd(Z, compute_uv=False), (0, len(V)))[: len(V)]
    assert np.max(np.abs(np.sqrt(L) - s) / (relative * s + floor * s[0])) <= 1, "standard deviations"
    residuals = np.linalg.norm((Z @ V.T).T @ Z - L[:, None] * V, axis=1)
    assert np.max(residuals / (residual * s**2 + floor * s[0] ** 2)) <= 1, "residuals"
    assert np.abs(V @ V.T - np.eye(len(V))).max() <= orthonormal, "orthonormality"


def assert_fits(pca, X):
    assert_contract(pca.components_, pca.explained_variance_, X, pca.standardize, pca.center)
