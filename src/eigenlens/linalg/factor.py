"""Square roots of cross products, and orthonormal bases."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..contract import unit_diagonal


def square_root(products: Array) -> Array:
    """R with `R.T @ R == products`, each column accurate relative to its own size."""
    scaled, norms = unit_diagonal(products)
    try:
        return np.linalg.cholesky(scaled).T * norms
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        return (vectors * np.sqrt(np.maximum(values, 0))).T * norms


def refined_root(products: Array, products_in: Callable[[Array], Array]) -> Array:
    """A square root of A'A as accurate as the R of a QR of A, from one more pass over A.

    `products` is the rounded A'A, and `products_in(B)` forms (AB)'(AB). In the eigenvector basis of the first, the
    columns of AB are close to orthogonal, so squaring them loses nothing however much their sizes differ.
    """
    scaled, norms = unit_diagonal(products)
    basis = np.linalg.eigh(scaled)[1]
    inverse = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return square_root(products_in(basis * inverse[:, None])) @ basis.T * norms


def orthonormalized(vectors: Array, within: float = 1e-15) -> Array:
    """Gram-Schmidt, in order, of columns that are far from dependent. Their products may be off by `within`."""
    vectors = vectors.astype(float, copy=False)
    products = vectors.T @ vectors
    scaled, norms = unit_diagonal(products)
    if np.abs(scaled).sum(axis=0).max(initial=0) > 1.9 or not norms.all():
        return np.linalg.qr(vectors)[0]
    overlaps = np.triu(scaled, 1)
    if 4 * np.vdot(overlaps, overlaps) <= within:  # only their squares are left, and no inverse is needed
        return vectors @ ((np.eye(len(norms)) - overlaps) / norms[:, None])
    return vectors @ (np.linalg.inv(np.linalg.cholesky(scaled)) / norms).T


def completion(vectors: Array, count: int, active: Array) -> Array:
    """So many more orthonormal columns: within the `active` coordinates first, then along the others."""
    among_active = min(count, int(np.count_nonzero(active)) - vectors.shape[1])
    extra = np.zeros((len(active), count))
    if among_active:
        known = vectors if active.all() else vectors[active]
        fresh = np.random.default_rng(0).random((len(known), among_active)) - 0.5
        for _ in range(2):
            fresh -= known @ (known.T @ fresh)
            fresh = np.linalg.qr(fresh)[0] if among_active > 1 else fresh / np.vdot(fresh, fresh) ** 0.5
        extra[active, :among_active] = fresh
    if among_active < count:
        extra[np.flatnonzero(~active)[: count - among_active], np.arange(among_active, count)] = 1
    return extra
