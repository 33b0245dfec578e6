"""Dense linear algebra that the solvers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import narrow, threads
from ..contract import DOUBLE, unit_diagonal
from ..kernels import calls
from ..settings import Count
from ..types import Array

THREADED_FROM = 500_000  # cells
SMALL_MATRIX = 400  # a smaller eigenproblem is over before iterations could help
LARGE_MATRIX = 700  # a smaller eigenproblem gains little from threads, and is over before SciPy is imported

Product = Callable[[Array, np.dtype[Any]], Array]  # of some matrix with vectors, in a given precision


class Eigenpairs(NamedTuple):
    values: Array  # falling; all that are known, which may be more than there are vectors
    vectors: Array  # in columns


def eigenpairs(matrix: Array, count: Count) -> Eigenpairs:
    """All eigenvalues of a symmetric matrix, and as many vectors as `count` then asks for."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values[::-1], 0.0)
    return Eigenpairs(values, vectors[:, ::-1][:, : count(values)])


def eigenpairs_cost(size: int) -> float:
    """Nanoseconds, on the scale of `blocks.base.Work`."""
    return 60_000 + size**2 * (70.0 + size / 16)


def some_eigenpairs(matrix: Array, count: Count, dtype: np.dtype[Any], few: int = 0) -> Eigenpairs:
    """`eigenpairs` in LAPACK's separate steps, so that only the wanted vectors are computed.

    If `count` is content with the `few` largest eigenvalues, the others are not computed either.
    """
    from scipy.linalg import lapack

    size = len(matrix)
    reduce, workspace, reflect = lapack.get_lapack_funcs(("sytrd", "sytrd_lwork", "ormqr"), dtype=dtype)
    packed, diagonal, beside, tau, _ = reduce(
        np.array(matrix.T, dtype, order="F"), lower=1, lwork=int(workspace(size)[0]), overwrite_a=1
    )
    rising, vectors = _tridiagonal_pairs(diagonal, beside, count, few)
    values = np.maximum(rising[::-1], 0, dtype=float)
    if not (k := count(values)):
        return Eigenpairs(values, np.zeros((size, 0)))
    vectors = np.asfortranarray(vectors[:, ::-1][:, :k], dtype)
    vectors[1:] = reflect("L", "N", packed[1:, :-1], tau, vectors[1:], 64 * k + 4160)[0]
    return Eigenpairs(values, vectors)


def _tridiagonal_pairs(diagonal: Array, beside: Array, count: Count, few: int) -> tuple[Array, Array]:
    """Eigenvalues, rising, and at least the wanted vectors: by inverse iteration, if those are few."""
    from scipy.linalg import lapack

    size = len(diagonal)
    k = count(np.sort(np.abs(diagonal, dtype=float))[::-1])  # the diagonal falls roughly as the eigenvalues do
    if k * (k + 100) < size * (65 if diagonal.dtype == DOUBLE.dtype else 12):
        if few:
            found, values, _, _, failed = lapack.dstebz(diagonal, beside, 2, 0, 0, size - few + 1, size, 0, "E")
            values = values[:found]
        if not few or failed or count(np.maximum(values[::-1], 0)) > found:
            values, failed = lapack.dsterf(diagonal, beside)
        if not failed:
            wanted = values[-max(1, count(np.maximum(values[::-1], 0))) :]
            blocks, ends = np.ones(size, np.int32), np.full(size, size, np.int32)
            vectors, failed = lapack.dstein(diagonal, beside, wanted, blocks, ends)
        if not failed:
            return values, vectors
    values, vectors, failed = lapack.get_lapack_funcs("stevd", dtype=diagonal.dtype)(diagonal, beside)
    if failed:
        raise np.linalg.LinAlgError("LAPACK's eigensolver did not converge")
    return values, vectors


def singular_pairs(root: Array, count: Count) -> Eigenpairs:
    """The eigenpairs of `root.T @ root`, without forming it."""
    _, singular, right = np.linalg.svd(root, full_matrices=False)
    values = singular**2
    return Eigenpairs(values, right[: count(values)].T)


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


def multiply(a: Array, b: Array) -> Array:
    """`a @ b` for a large `a` and a thin `b`, on our own threads, in the precision of `a`."""
    b, width = b.astype(a.dtype, copy=False), b.shape[1]
    if a.size < THREADED_FROM * (4 if width <= narrow.FEW_VECTORS else 1):
        return narrow.product(a, b)
    product: Callable[[Array, Array], Array] = narrow.product
    if width > narrow.FEW_VECTORS and calls.is_thin(b):
        product, b = calls.multiply, calls.in_registers(b, b.dtype)
    m, depth = a.shape
    if m >= depth:
        return np.concatenate(threads.run(lambda s: product(a[s], b)[:, :width], threads.split(m, threads.count())))
    return np.sum(
        threads.run(lambda s: product(a[:, s], b[s])[:, :width], threads.split(depth, threads.count())), axis=0
    )
