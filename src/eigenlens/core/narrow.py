"""Operations on arrays of very few columns, which NumPy, SciPy and BLAS run at a fraction of their speed."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import threads
from .types import Array

FEW_VECTORS = 2
SHORT_ROW = 16  # numbers
LONG_LOOP = 256  # numbers
FOLD = 128  # rows


def product(matrix: Any, vectors: Array) -> Array:
    """`matrix @ vectors`, one at a time if they are few."""
    if not 0 < vectors.shape[1] <= FEW_VECTORS:
        return matrix @ vectors
    out = np.empty((vectors.shape[1], matrix.shape[0]), vectors.dtype)
    for column in range(len(out)):
        out[column] = matrix @ vectors[:, column]
    return out.T


def cross_products(rows: Array) -> Array:
    """`rows.T @ rows`. For few columns, general products of short runs are quicker than BLAS's symmetric one."""
    n, d = rows.shape
    if rows.size < 2**16 or not 1 < d <= (48 if threads.blas_is_wide() else 7):
        return rows.T @ rows
    cut, half = n - n % LONG_LOOP, 1 if d < 16 else d // 2
    runs, products = rows[:cut].reshape(-1, LONG_LOOP, d), (rows[cut:].T @ rows[cut:]).astype(float)
    products[half:] += (runs.mT[:, half:] @ runs).sum(axis=0, dtype=float)
    # The spare column keeps NumPy from seeing a symmetric product.
    products[:half, : half + 1] += (runs.mT[:, :half] @ runs[:, :, : half + 1]).sum(axis=0, dtype=float)
    products[:half, half:] = products[half:, :half].T
    return products


def assign(out: Array, values: Array) -> None:
    """`out[...] = values`, one column at a time if they are few and long."""
    if values.ndim == 2 and values.shape[1] <= 2 * FEW_VECTORS and len(values) > LONG_LOOP:
        for column in range(values.shape[1]):
            out[:, column] = values[:, column]
    else:
        out[...] = values


def repeated(row: Array, times: int) -> Array:
    """So many copies of a row, made `FOLD` at a time."""
    return np.tile(np.tile(row, FOLD), -(-times // FOLD)).reshape(-1, len(row))[:times]


def with_row(operation: np.ufunc, rows: Array, row: Array, out: Array) -> Array:
    """`operation(rows, row, out=out)`. NumPy starts its loop afresh for each row, so short ones are laid end to end."""
    n, d = rows.shape
    if out.size < (2**13 if d <= SHORT_ROW else 2**16) or (n < LONG_LOOP and not out.flags.c_contiguous):
        return operation(rows, row, out=out)
    with np.errstate():  # restores the size of the buffer
        if rows.dtype == row.dtype == out.dtype:
            np.setbufsize(LONG_LOOP)  # loops shorter than this are first copied into it
        if 1 < d < LONG_LOOP and n > 4 * FOLD and rows.flags.c_contiguous and out.flags.c_contiguous:
            folded = n - n % FOLD
            operation(rows[:folded].reshape(-1, FOLD * d), np.tile(row, FOLD), out=out[:folded].reshape(-1, FOLD * d))
            operation(rows[folded:], row, out=out[folded:])
        else:
            operation(rows, row, out=out)
    return out
