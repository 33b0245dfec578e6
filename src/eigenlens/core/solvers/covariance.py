"""Tall data: the eigenvectors of the d x d cross products, and the route that does not square when those fall short."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import threads
from ..contract import DOUBLE, SHORT_RUN, SINGLE, is_well_conditioned, product_error
from ..moments import Moments
from ..scaling import Problem
from ..settings import Count, Goal
from ..sources.array import ArraySource
from ..sources.base import Source
from ..types import Array, widened
from . import symmetric, tail
from .linalg import LARGE_MATRIX, Eigenpairs, Product, refined_root, singular_pairs, square_root
from .sample import SAMPLED_FROM


class Solution(NamedTuple):
    pairs: Eigenpairs
    factor: Array | None = None  # of the cross products, if the rows were read again


class Shortfall(NamedTuple):
    """Rounding in the cross products hides a kept component."""

    float32_may_do: bool = False  # in place of 16-bit integers


def solve(problem: Problem, goal: Goal, source: Source | None) -> Solution | Shortfall:
    """The rows of the `source` are read again, if that is the quickest way to the smallest components."""
    moments, contract = problem.moments, problem.contract
    # Woken for this, NumPy's threads would spin in the way of those that SciPy uses for a large eigenproblem.
    with threads.single_blas() if len(problem.factors) >= LARGE_MATRIX else nullcontext():
        matrix = problem.matrix()
        # A factorisation foretells most failures, at a small part of the eigensolver's cost.
        is_costly = goal.wants_most(len(matrix)) and len(matrix) >= max(64, moments.count / SAMPLED_FROM)
        if moments.is_rough and is_costly and not is_well_conditioned(matrix, moments.error, 2 * contract.relative):
            return Shortfall(bool(moments.noise))
    values, vectors = pairs = symmetric.solve(matrix, goal, contract, moments.is_rough)
    k = goal.count(values)
    resolved = partial(contract.resolved, matrix.diagonal(), values[:k], vectors)
    sound = resolved(moments.error, moments.noise)
    if sound == k and not (source and _spoils_spare_components(problem, goal, k)):
        return Solution(Eigenpairs(values, _with_inactive(vectors[:, :k], problem.scaling.active)))
    if source and _is_worth_mending(source, problem, len(matrix) - sound):
        return _mended(source, problem, matrix, pairs)
    float32_error = 1.3 * product_error(SINGLE.dtype, 2 * SHORT_RUN)  # with an origin as far from the mean as usual
    return Shortfall(bool(moments.noise) and k == resolved(float32_error))


def _spoils_spare_components(problem: Problem, goal: Goal, k: int) -> bool:
    """One past the rank has the whole matrix's error for its residual, which is too much if the origin was far off."""
    are_kept = k == problem.shape.rank < min(goal.expected or 0, problem.shape.columns)
    return are_kept and problem.contract == DOUBLE and problem.moments.error > DOUBLE.floor / 3


def _is_worth_mending(source: Source, problem: Problem, spoilt: int) -> bool:
    """Nearly square data always has a few tiny components, and `unsquared` would spend three eigenproblems on them.
    For a few in tall data, as where columns add up to one, two thin passes in memory are quicker than its full one.

    Unlike its factor, that of the eigenpairs is exact only beside the largest column, and only about their centre.
    """
    spreads = problem.shape.spreads[problem.scaling.active]
    is_alike = problem.scaling.center and spreads.min() > 1e-3 * spreads.max()
    are_few = isinstance(source, ArraySource) and source.block.is_dense and 8 * (spoilt + 3) <= len(spreads)
    return problem.contract == DOUBLE and (problem.moments.count < 2 * len(spreads) or are_few) and is_alike


def _mended(source: Source, problem: Problem, matrix: Array, pairs: Eigenpairs) -> Solution:
    centre, active, factors = problem.scaling.centre, problem.scaling.active, problem.factors[:, None]

    def times(basis: Array) -> Array:
        return product(source, problem)(_with_inactive(basis, active), DOUBLE.dtype)[active]

    def products_in(basis: Array) -> Array:
        vectors = _with_inactive(basis, active) * factors
        return source.reduce(lambda block: block.score_products(centre, vectors))

    values, vectors = tail.unsquared(matrix, problem.moments.error, pairs, times, products_in)
    factor = vectors * np.sqrt(values) / (problem.factors * problem.moments.units)[active, None]
    return Solution(Eigenpairs(values, _with_inactive(vectors, active)), _with_inactive(factor, active).T)


def product(source: Source, problem: Problem) -> Product:
    """Z'Z times vectors, without forming it."""
    centre, factors = problem.scaling.centre, problem.factors[:, None]

    def times(vectors: Array, dtype: np.dtype[Any]) -> Array:
        scaled = vectors * factors
        return np.multiply(source.reduce(lambda part: part.normal_product(centre, scaled, dtype)), factors, order="F")

    return times


def is_exact(moments: Moments) -> bool:
    """Whether the summary resolves all of its components, however small."""
    if moments.scatter is None or moments.is_checked:
        return True
    return not moments.noise and is_well_conditioned(moments.scatter, moments.error, moments.contract.relative)


def unsquared(source: Source, moments: Moments) -> Moments:
    """The same summary held as a factor, from a second pass over the rows."""
    centre, units = moments.centre, np.broadcast_to(moments.units, moments.squares.shape)[:, None]

    def products_in(basis: Array) -> Array:
        vectors = basis / units
        return source.reduce(lambda block: block.score_products(centre, vectors))

    rows = refined_root(moments.products(), products_in)
    return replace(moments.held_as(rows), squares=np.einsum("ij,ij->j", rows, rows))  # these too are now more exact


def root(problem: Problem) -> Array:
    """Rows with the cross products Z'Z, from the summary."""
    moments = problem.moments
    rows = np.concatenate([*([] if moments.scatter is None else [square_root(moments.scatter)]), *moments.factor])
    rows *= problem.factors * moments.units
    return rows


def solve_unsquared(problem: Problem, count: Count) -> Eigenpairs:
    """The singular vectors of a square root of the cross products, for a summary that `is_exact`."""
    active = problem.scaling.active
    values, vectors = singular_pairs(root(problem)[:, active], count)
    return Eigenpairs(values, _with_inactive(vectors, active))


def _with_inactive(vectors: Array, active: Array) -> Array:
    return vectors if len(vectors) == len(active) else widened(vectors.T, active, len(active)).T
