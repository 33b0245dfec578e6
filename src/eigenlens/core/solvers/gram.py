"""Wide data: the eigenvectors of the n x n products between rows, carried over to the columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import threads
from ..contract import DOUBLE, PRODUCT_ERROR, SINGLE
from ..scaling import Problem
from ..sources.array import ArraySource
from ..types import Array
from . import symmetric
from .linalg import Count, Eigenpairs, orthonormalized, refined_root, singular_pairs


def solve(source: ArraySource, problem: Problem, count: Count, expected: int | None) -> tuple[Eigenpairs, bool]:
    """The eigenpairs, and whether they took the route that does not square."""
    for dtype in dict.fromkeys([problem.dtype, DOUBLE.dtype]):
        matrix = _row_products(source, problem, dtype)
        values, vectors = symmetric.solve(matrix, count, expected, problem.contract)
        k = count(values)
        if k <= len(values) and problem.contract.tolerates(
            matrix.diagonal(), values[:k], vectors, PRODUCT_ERROR[dtype]
        ):
            return to_columns(source, problem, Eigenpairs(values, vectors), dtype), False
    root = refined_root(matrix, lambda basis: _row_products(source, problem, DOUBLE.dtype, basis))
    return to_columns(source, problem, singular_pairs(root, count), DOUBLE.dtype), True


def root_weights(source: ArraySource) -> Array:
    weights = source.block.weights
    return np.ones((source.n_rows, 1)) if weights is None else np.sqrt(weights)[:, None]


def _row_products(source: ArraySource, problem: Problem, dtype: np.dtype[Any], basis: Array | None = None) -> Array:
    """Z Z', or B' Z Z' B, added up over blocks of columns."""
    block, centre, roots = source.block, problem.scaling.centre, root_weights(source)
    turn = None if basis is None else block.native(basis.T, dtype)
    step = 2048 if dtype == SINGLE.dtype and block.on_host else max(2048, block.tile_cells // source.n_rows)

    def over(part: slice) -> Array:
        total = np.zeros((source.n_rows,) * 2)
        for start in range(part.start, part.stop, step):
            span = slice(start, min(start + step, part.stop))
            tile = block.columns(span).prepared(centre.columns(span), problem.factors[span], dtype)
            if block.weights is not None:
                tile *= block.native(roots, dtype)
            total += block.host(block.cross_products((tile if turn is None else turn @ tile).T))
        return total

    total, *others = threads.run(over, threads.split(source.n_columns, source.workers))
    for other in others:
        total += other
    return total


def back_project(source: ArraySource, problem: Problem, vectors: Array, dtype: np.dtype[Any]) -> Array:
    """Z' times `vectors`."""
    vectors, centre, top = vectors * root_weights(source), problem.scaling.centre, source.block.first_row
    total = source.reduce(
        lambda part: part.back_project(centre, vectors[part.first_row - top :][: part.shape[0]], dtype)
    )
    total *= problem.factors[:, None]
    return total


def to_columns(source: ArraySource, problem: Problem, pairs: Eigenpairs, dtype: np.dtype[Any]) -> Eigenpairs:
    """Components from the eigenvectors of Z Z'."""
    values = pairs.values
    k = min(pairs.vectors.shape[1], int(np.count_nonzero(values > (problem.contract.floor / 4) ** 2 * values[:1])))
    vectors = back_project(source, problem, pairs.vectors[:, :k] / np.sqrt(values[:k]), dtype)
    # Dividing by a small singular value magnifies what a vector holds of the larger components.
    exact_enough = k == 0 or (dtype == DOUBLE.dtype and values[k - 1] > 1e-4 * values[0])
    return Eigenpairs(values, vectors if exact_enough else orthonormalized(vectors))
