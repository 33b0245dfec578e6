"""Mending the small eigenpairs that rounding has spoilt, while the large ones stand."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..contract import DOUBLE
from ..types import Array
from .linalg import Eigenpairs, eigenpairs, singular_pairs, square_root

Pass = Callable[[Array], Array]


def mended(pairs: Eigenpairs, sound: int, times: Pass, pairs_in: Callable[[Array], Eigenpairs]) -> Eigenpairs:
    """All eigenpairs of A'A, from a full set of which only the first `sound` are accurate.

    `times(B)` is A'AB and `pairs_in(B)` solves B'A'AB, both more precisely than what gave the pairs. One Newton step
    rids the spoilt vectors of what they hold of the sound ones. They then span a smaller problem.
    """
    values, vectors = pairs.values[:sound], pairs.vectors.astype(float, copy=False)
    head, tail = vectors[:, :sound], vectors[:, sound:]
    strays = (head.T @ times(tail) if tail.size < head.size else times(head).T @ tail) / values[:, None]
    head, tail = head + tail @ strays.T, tail - head @ strays
    small, turn = pairs_in(tail)
    values = np.concatenate([values, small])
    order = np.argsort(-values, kind="stable")
    return Eigenpairs(values[order], np.hstack([head, tail @ turn])[:, order])


def unsquared(matrix: Array, error: float, pairs: Eigenpairs, times: Pass, products_in: Pass) -> Eigenpairs:
    """`mended`, for float64 cross products with this `error` and whatever `pairs` were found of them.

    `products_in(B)` is (AB)'(AB), from the rows. The columns of AB are close to orthogonal, so squaring loses nothing.
    """
    pairs = pairs if pairs.vectors.shape == matrix.shape else eigenpairs(matrix, len)
    sound = DOUBLE.resolved(matrix.diagonal(), *pairs, error)
    return mended(pairs, sound, times, lambda basis: singular_pairs(square_root(products_in(basis)), len))
