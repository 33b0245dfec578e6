"""Tall data: the eigenvectors of the d x d cross products, and the route that does not square when those fall short."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from .. import threads
from ..contract import PRODUCT_ERROR, SINGLE
from ..moments import Moments
from ..scaling import Problem
from ..settings import Count, Goal
from ..sources.base import Source
from ..types import Array
from . import symmetric
from .linalg import LARGE_MATRIX, Eigenpairs, is_well_conditioned, refined_root, singular_pairs, square_root


def solve(problem: Problem, goal: Goal) -> Eigenpairs | None:
    """None if rounding in the cross products hides a kept component."""
    moments = problem.moments
    # Woken for this, NumPy's threads would spin in the way of those that SciPy uses for a large eigenproblem.
    with threads.single_blas() if len(problem.factors) >= LARGE_MATRIX else nullcontext():
        matrix = problem.matrix()
        # A factorisation foretells most failures, at a small part of the eigensolver's cost.
        may_fail = moments.error >= PRODUCT_ERROR[SINGLE.dtype] and (goal.expected or 0) >= len(matrix) >= 64
        if may_fail and not is_well_conditioned(matrix, moments.error, 4 * problem.contract.relative):
            return None
    values, vectors = symmetric.solve(matrix, goal, problem.contract)
    k = goal.count(values)
    if k > len(values) or not problem.contract.tolerates(
        matrix.diagonal(), values[:k], vectors, moments.error, moments.noise
    ):
        return None
    return Eigenpairs(values, _with_inactive(vectors, problem.scaling.active))


def is_exact(moments: Moments) -> bool:
    """Whether the summary resolves all of its components, however small."""
    if moments.scatter is None:
        return True
    return not moments.noise and is_well_conditioned(moments.scatter, moments.error, moments.contract.relative)


def unsquared(source: Source, moments: Moments) -> Moments:
    """The same summary held as a factor, from a second pass over the rows."""
    centre, units = moments.centre, np.broadcast_to(moments.units, moments.squares.shape)[:, None]

    def products_in(basis: Array) -> Array:
        vectors = basis / units
        return source.reduce(lambda block: block.score_products(centre, vectors))

    return replace(moments, scatter=None, factor=refined_root(moments.products(), products_in), error=0.0, noise=0.0)


def solve_unsquared(problem: Problem, count: Count) -> Eigenpairs:
    """The singular vectors of a square root of the cross products, for a summary that `is_exact`."""
    moments, active = problem.moments, problem.scaling.active
    parts = [None if moments.scatter is None else square_root(moments.scatter), moments.factor]
    root = np.concatenate([part for part in parts if part is not None]) * (problem.factors * moments.units)
    values, vectors = singular_pairs(root[:, active], count)
    return Eigenpairs(values, _with_inactive(vectors, active))


def _with_inactive(vectors: Array, active: Array) -> Array:
    if len(vectors) == len(active):
        return vectors
    full = np.zeros((len(active), vectors.shape[1]))
    full[active] = vectors
    return full
