"""The leading eigenpairs of a formed matrix of cross products, by the cheapest method that keeps the contract."""

from __future__ import annotations

import math
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from .. import threads
from ..blocks.base import block_size
from ..contract import DOUBLE, SINGLE, Contract
from ..settings import Count, Goal
from ..types import Array
from . import lanczos, tail
from .linalg import LARGE_MATRIX, SMALL_MATRIX, Eigenpairs, eigenpairs, eigenpairs_cost, multiply, some_eigenpairs

STEPS_FROM = 66  # for a smaller matrix, the extra calls into LAPACK cost more than they save


def flatness_of(effective_rank: float, size: int) -> float:
    """From 0, for a spectrum that falls steadily, to 1 for that of pure noise, on which Lanczos is slow."""
    return min(1.0, 2.2 * effective_rank / size)


def cost(size: int, goal: Goal, contract: Contract, flatness: float) -> float:
    """Nanoseconds, on the scale of `blocks.base.Work`."""
    return min(_direct_cost(size, goal, contract, flatness), _lanczos_cost(size, goal, contract, flatness))


def solve(matrix: Array, goal: Goal, contract: Contract, is_rough: bool = False) -> Eigenpairs:
    """`matrix` has trace 1. The vectors have the dtype that they were found in; any that cost nothing are included."""
    size = len(matrix)
    if size < STEPS_FROM:
        return eigenpairs(matrix, len)
    flatness = flatness_of(1 / np.einsum("ij,ij", matrix, matrix), size)
    if _lanczos_cost(size, goal, contract, flatness) < _direct_cost(size, goal, contract, flatness):
        with suppress(lanczos.OverBudget):
            return _by_lanczos(matrix, goal, contract)
    in_float32, in_steps = _takes_float32(size, goal, contract, flatness, is_rough), _takes_steps(size, goal)
    few = _few(size, goal)
    # Threads slow a small problem down. SciPy has its own BLAS, whose threads would go on spinning in NumPy's way.
    with threads.single_blas() if size < (LARGE_MATRIX if in_float32 or in_steps else SMALL_MATRIX) else nullcontext():
        if in_float32 and (pairs := _in_float32(matrix, goal.count, few)).vectors.size:
            return pairs
        return some_eigenpairs(matrix, goal.count, DOUBLE.dtype, few) if in_steps else eigenpairs(matrix, len)


def _by_lanczos(matrix: Array, goal: Goal, contract: Contract) -> Eigenpairs:
    size, block = len(matrix), block_size(contract.dtype)
    stored = {matrix.dtype: matrix, contract.dtype: matrix.astype(contract.dtype, copy=False)}

    def times(vectors: Array, dtype: np.dtype[Any]) -> Array:
        return multiply(stored[dtype], vectors).astype(float, copy=False)

    alternative = _direct_cost(size, goal, contract, 1) / _lanczos_cost(size, goal, contract, 1)
    budget = lanczos.budget(goal.expected or size, block, contract, alternative)
    operator = lanczos.Operator(times, size, block, _product_cost(size), is_formed=True)
    values, vectors = lanczos.leading(operator, goal.count, contract, contract.dtype, budget)
    return Eigenpairs(values, vectors.astype(contract.dtype, copy=False))


def _in_float32(matrix: Array, count: Count, few: int) -> Eigenpairs:
    """Pairs that float32 does not resolve are mended in float64. If they are too many, there are no vectors."""

    def sound(values: Array) -> int:
        return int(np.count_nonzero(values >= SINGLE.reach * values[0]))

    def needed(values: Array) -> int:
        if min(k := count(values), len(values)) <= sound(values):
            return k
        return len(matrix) if 4 * sound(values) > 3 * len(matrix) else 0

    def pairs_in(basis: Array) -> Eigenpairs:
        return eigenpairs(basis.T @ (matrix @ basis), len)

    pairs = some_eigenpairs(matrix, needed, SINGLE.dtype, few)
    if pairs.vectors.shape[1] <= sound(pairs.values):
        return pairs
    values, vectors = tail.mended(pairs, sound(pairs.values), matrix.dot, pairs_in)
    return Eigenpairs(values, vectors.astype(SINGLE.dtype))


def _few(size: int, goal: Goal) -> int:
    """How many eigenvalues to find by bisection, or 0 if finding all is as quick."""
    return goal.expected if goal.expected and 24 * goal.expected < size and not goal.needs_all else 0


def wants_nearly_all(size: int, expected: int | None) -> bool:
    """Then LAPACK's separate steps save nothing."""
    return (expected or 0) >= 0.8 * size


def _takes_steps(size: int, goal: Goal) -> bool:
    if size >= LARGE_MATRIX:
        return not wants_nearly_all(size, goal.expected)
    return size >= STEPS_FROM and goal.has_scipy and not goal.wants_most(size)


def _takes_float32(size: int, goal: Goal, contract: Contract, flatness: float, is_rough: bool = False) -> bool:
    """Whether the wanted eigenvalues are likely to be within its reach. The others are then less exact.

    A rough matrix is of no use for eigenvalues far below the mean, so it is enough that the mean is well within reach.
    """
    if contract != SINGLE or (goal.needs_all and not goal.wants_most(size)):
        return False
    if size >= LARGE_MATRIX and goal.expected is not None and not goal.wants_most(size):
        return True
    if LARGE_MATRIX <= size < 2 * LARGE_MATRIX and not is_rough and wants_nearly_all(size, goal.expected):
        return False  # NumPy's threads formed the matrix, and would spin in the way of SciPy's
    least = 0.99 if goal.needs_all else 0.5
    if is_rough and goal.wants_most(size):
        least = min(least, flatness_of(max(8, (size / 100) ** 2), size))
    return (goal.has_scipy or size >= LARGE_MATRIX) and flatness > least


def _direct_cost(size: int, goal: Goal, contract: Contract, flatness: float) -> float:
    in_float32 = _takes_float32(size, goal, contract, flatness)
    if not (in_float32 or _takes_steps(size, goal)):
        return eigenpairs_cost(size)
    vectors = min(goal.expected or size, size / 4, 200)
    return 1e6 + size**2 * ((20 if _few(size, goal) else 34) + size / 50 + 0.3 * vectors) * (0.7 if in_float32 else 1)


def _product_cost(size: int) -> float:
    return 0.35 * size**2 + 200_000


def _lanczos_cost(size: int, goal: Goal, contract: Contract, flatness: float) -> float:
    k, block = goal.expected, block_size(contract.dtype)
    if k is None or goal.needs_all or size < SMALL_MATRIX:
        return math.inf
    step = _product_cost(size) + lanczos.step_cost(size, k, block, contract)
    return step * (1 + lanczos.usual_passes(k, block, contract, flatness))
