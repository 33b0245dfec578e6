"""Refining approximate eigenpairs with products that are more precise than those which gave them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE, Rounding
from .eigen import Eigenpairs, all_eigenpairs, singular_pairs
from .factor import square_root

Pass = Callable[[Array], Array]


def rayleigh_ritz(basis: Array, projected: Array) -> Eigenpairs:
    """The best eigenpairs of A in the span of an orthonormal basis B, given B'AB."""
    values, rotation = all_eigenpairs(projected)
    return Eigenpairs(values, basis @ rotation)


def ritz_errors(values: Array, couplings: Array, size: int) -> Array:
    """Bounds on the errors of the leading Ritz values, whose vectors A couples so strongly to the rest of the space.

    The error is of second order, over the gap to the last Ritz value: that is what spare vectors are for.
    """
    if len(values) == size:
        return np.zeros(len(couplings))
    return couplings**2 / np.maximum(values[: len(couplings)] - values[-1], np.maximum(couplings, 1e-300))


def refine_smallest(matrix: Array, rounding: Rounding, pairs: Eigenpairs, times: Pass, products_in: Pass) -> Eigenpairs:
    """All eigenpairs of A'A, from its rounded float64 `matrix` and whatever `pairs` were found of that.

    `times(B)` is A'AB and `products_in(B)` is (AB)'(AB), both from A itself. The large pairs stand. One Newton step
    rids the inaccurate vectors of what they hold of those, and they then span a smaller problem. Its columns AB are
    close to orthogonal, so squaring them loses nothing.
    """
    values, vectors = pairs if pairs.vectors.shape == matrix.shape else all_eigenpairs(matrix)
    accurate = DOUBLE.count_accurate(values, vectors, matrix.diagonal(), rounding)
    values, head, tail = values[:accurate], vectors[:, :accurate], vectors[:, accurate:]
    leaks = (head.T @ times(tail) if tail.size < head.size else times(head).T @ tail) / values[:, None]
    head, tail = head + tail @ leaks.T, tail - head @ leaks
    small, rotation = singular_pairs(square_root(products_in(tail)))
    values = np.concatenate([values, small])
    order = np.argsort(-values, kind="stable")
    return Eigenpairs(values[order], np.hstack([head, tail @ rotation])[:, order])
