"""Wide data: the eigenvectors of the n x n products between rows, carried over to the columns."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from .. import threads
from ..blocks.base import Block
from ..contract import DOUBLE, product_error
from ..moments import Centre
from ..scaling import Problem
from ..settings import Goal
from ..sources.array import ArraySource
from ..types import Array
from . import symmetric, tail
from .linalg import LARGE_MATRIX, Eigenpairs, Product, orthonormalized

Result = TypeVar("Result")
Tile = tuple[slice, Block, Centre, Array]  # some columns: where they are, their block, centre and factors


def solve(source: ArraySource, problem: Problem, goal: Goal) -> tuple[Eigenpairs, bool]:
    """The eigenpairs, and whether they took the route that does not square."""
    contract = problem.contract
    # Vectors from float32 must be made orthonormal afterwards. For many, that costs more than float32 saves.
    first, precision = (DOUBLE.dtype, DOUBLE) if goal.wants_most(source.n_rows) else (problem.dtype, contract)
    for dtype in dict.fromkeys([first, DOUBLE.dtype]):
        matrix = _row_products(source, problem, dtype)
        values, vectors = pairs = symmetric.solve(matrix, goal, precision)
        k = goal.count(values)
        error = source.block.row_product_error(problem.scaling.centre, problem.factors, dtype)
        if k == contract.resolved(matrix.diagonal(), values[:k], vectors, error):
            # After a large problem, SciPy's threads would spin in the way of NumPy's.
            with threads.single_blas() if len(matrix) >= max(LARGE_MATRIX, 2 * k) else nullcontext():
                return to_columns(source, problem, Eigenpairs(values, vectors[:, :k]), dtype, error), False
    times, products_in = product(source, problem), partial(_turned_row_products, source, problem)
    values, vectors = tail.unsquared(matrix, error, pairs, lambda basis: times(basis, DOUBLE.dtype), products_in)
    return to_columns(source, problem, Eigenpairs(values, vectors[:, : goal.count(values)]), DOUBLE.dtype), True


def root_weights(source: ArraySource) -> Array:
    weights = source.block.weights
    return np.ones((source.n_rows, 1)) if weights is None else np.sqrt(weights)[:, None]


def _on_tiles(
    source: ArraySource, problem: Problem, width: int, workers: int, function: Callable[[Iterator[Tile]], Result]
) -> list[Result]:
    """`function` of each thread's columns, which come `width` at a time."""

    def tiles(part: slice) -> Iterator[Tile]:
        for start in range(part.start, part.stop, width):
            span = slice(start, min(start + width, part.stop))
            yield span, source.block.columns(span), problem.scaling.centre.columns(span), problem.factors[span]

    return threads.run(lambda part: function(tiles(part)), threads.split(source.n_columns, workers))


def _summed(source: ArraySource, problem: Problem, width: int, function: Callable[..., Array]) -> Array:
    def over(tiles: Iterator[Tile]) -> Array:
        return reduce(operator.iadd, (function(*tile).astype(float, copy=False) for _, *tile in tiles))

    return reduce(operator.iadd, _on_tiles(source, problem, width, source.workers, over))


def _row_products(source: ArraySource, problem: Problem, dtype: np.dtype[Any]) -> Array:
    """Z Z'."""
    width = source.block.row_product_columns(dtype)
    return _summed(source, problem, width, lambda block, centre, factors: block.row_products(centre, factors, dtype))


def _turned_row_products(source: ArraySource, problem: Problem, basis: Array) -> Array:
    """B' Z Z' B, with no product formed before the turn."""
    turn = source.block.native(basis.T * root_weights(source).T, DOUBLE.dtype)

    def products(block: Block, centre: Centre, factors: Array) -> Array:
        return block.host(block.cross_products((turn @ block.prepared(centre, factors, DOUBLE.dtype)).T))

    return _summed(source, problem, source.block.tile_columns, products)


def product(source: ArraySource, problem: Problem) -> Product:
    """Z Z' times vectors, without forming it."""
    centre, factors, roots = problem.scaling.centre, problem.factors, root_weights(source)

    def in_two_passes(vectors: Array, dtype: np.dtype[Any]) -> Array:
        columns = back_project(source, problem, vectors, dtype) * factors[:, None]
        return source.block.host(source.stack(lambda part: part.project(centre, columns, dtype))) * roots

    if centre.origin.any() or not problem.fits_float32 or (transposed := source.block.transposed(factors**2)) is None:
        return in_two_passes
    # Centring the columns is a projection of the n-vectors, which leaves nothing to do on the long d-vectors.
    columns, zero = ArraySource(transposed).cached(), Centre(*np.zeros((2, source.n_rows)))
    level = roots / np.linalg.norm(roots) * problem.scaling.center

    def centred(vectors: Array) -> Array:
        return (vectors.T - vectors.T @ level * level.T).T

    def in_one_pass(vectors: Array, dtype: np.dtype[Any]) -> Array:
        inner = centred(vectors) * roots
        return centred(columns.reduce(lambda part: part.normal_product(zero, inner, dtype)) * roots)

    return in_one_pass


def back_project(source: ArraySource, problem: Problem, vectors: Array, dtype: np.dtype[Any]) -> Array:
    """Z' times `vectors`."""
    block, centre = source.block, problem.scaling.centre
    vectors = vectors if block.weights is None else vectors * root_weights(source)
    if vectors.shape[1] <= 32 or not block.is_dense:
        total = source.reduce(
            lambda part: part.back_project(centre, vectors[part.first_row - block.first_row :][: part.shape[0]], dtype)
        )
        return np.multiply(total, problem.factors[:, None], order="F")

    # The result is so large that threads should each fill a part of it, rather than add up copies.
    turn, out = block.native(vectors.T, dtype), np.empty((vectors.shape[1], source.n_columns))

    def fill(tiles: Iterator[Tile]) -> None:
        for span, columns, centre, factors in tiles:
            out[:, span] = block.host(turn @ columns.prepared(centre, factors, dtype))

    # After a large eigenproblem the threads of BLAS are still spinning, and share out so large a product well.
    _on_tiles(source, problem, block.tile_columns, 1 if len(out) >= LARGE_MATRIX else source.workers, fill)
    return out.T


def to_columns(
    source: ArraySource, problem: Problem, pairs: Eigenpairs, dtype: np.dtype[Any], error: float = 0
) -> Eigenpairs:
    """Components from the eigenvectors of Z Z', which had this `error` if it was formed."""
    values, contract = pairs.values, problem.contract
    k = min(pairs.vectors.shape[1], int(np.count_nonzero(values > (contract.floor / 4) ** 2 * values[:1])))
    vectors = back_project(source, problem, pairs.vectors[:, :k] / np.sqrt(values[:k]), dtype)
    # Dividing by a small singular value magnifies what a vector holds of the larger components.
    least = (1e-4 if contract == DOUBLE else 1e-8) * max(1, error / product_error(DOUBLE.dtype))
    is_exact = dtype == pairs.vectors.dtype == DOUBLE.dtype and np.all(values[:k] > least * values[:1])
    return Eigenpairs(values, vectors if is_exact or not k else orthonormalized(vectors, contract.floor / 10))
