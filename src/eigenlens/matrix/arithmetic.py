"""Array operations that blocks share, arranged for accuracy or for the cache."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, Native
from ..contract import BLAS_RUN
from . import threads


def placed(result: Native, out: Array | None) -> Native:
    """`result`, in `out` if there is one."""
    if out is None or out is result:
        return result
    out[:] = result
    return out


def column_sums(weights: Array, rows: Array) -> Array:
    """`weights @ rows` in runs, into which BLAS does not cut a product with one vector."""
    (n, d), run = rows.shape, BLAS_RUN // 2
    if n <= 2 * run:
        return weights @ rows
    cut = n - n % run
    runs = weights[:cut].reshape(-1, 1, run) @ rows[:cut].reshape(-1, run, d)
    return np.add(runs.sum(axis=(0, 1), dtype=float), weights[cut:] @ rows[cut:])


_ABOVE = ~np.tri(128, dtype=bool)


def mirrored(lower: Array) -> Array:
    """The symmetric matrix with this lower triangle, in place."""

    def mirror(band: slice) -> None:
        corner = lower[band, band]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        lower[band, band.stop :] = lower[band.stop :, band].T

    threads.on_bands(mirror, len(lower), len(_ABOVE))
    return lower


def less_outer(matrix: Array | float, column: Array, row: Array) -> Array:
    """`matrix - outer(column, row)`, in columns: a long inner loop is what makes NumPy quick."""
    outer = np.multiply.outer(row, column).T
    return np.subtract(matrix, outer, out=outer, order="F")
