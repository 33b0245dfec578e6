"""The leading eigenpairs of a formed matrix of cross products, by the cheapest method that keeps the contract."""

from __future__ import annotations

import math
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np

from .. import threads
from ..blocks.base import block_size
from ..contract import DOUBLE, SINGLE, Contract
from ..settings import Count, Goal
from ..types import Array
from . import lanczos
from .linalg import LARGE_MATRIX, SMALL_MATRIX, Eigenpairs, eigenpairs, eigenpairs_cost, multiply, some_eigenpairs

STEPS_FROM = 96  # for a smaller matrix, the extra calls into LAPACK cost more than they save


def flatness(effective_rank: float, size: int) -> float:
    """From 0, for a spectrum that falls steadily, to 1 for that of pure noise, on which Lanczos is slow."""
    return min(1.0, 2.2 * effective_rank / size)


def cost(size: int, goal: Goal, contract: Contract, flatness: float) -> float:
    """Nanoseconds, on the scale of `blocks.base.Work`."""
    return min(_direct_cost(size, goal, contract), _lanczos_cost(size, goal, contract, flatness))


def solve(matrix: Array, goal: Goal, contract: Contract) -> Eigenpairs:
    """`matrix` has trace 1."""
    size = len(matrix)
    if budget := _lanczos_budget(matrix, goal, contract):
        stored = {matrix.dtype: matrix, contract.dtype: matrix.astype(contract.dtype, copy=False)}
        operator = lanczos.Operator(
            lambda vectors, dtype: multiply(stored[dtype], vectors).astype(float, copy=False),
            size, block_size(contract.dtype), _product_cost(size),
        )  # fmt: skip
        with suppress(lanczos.OverBudget):
            return lanczos.leading(operator, goal.count, contract, contract.dtype, budget)
    if not _takes_steps(size, goal):
        return eigenpairs(matrix, goal.count)
    # SciPy has its own BLAS, whose threads would go on spinning in the way of NumPy's.
    with threads.single_blas() if size < LARGE_MATRIX else nullcontext():
        if _takes_float32(size, goal, contract):
            pairs = some_eigenpairs(matrix, partial(_if_within_reach, goal.count), SINGLE.dtype)
            if pairs.vectors.size:
                return pairs
        return some_eigenpairs(matrix, goal.count, DOUBLE.dtype)


def _if_within_reach(count: Count, values: Array) -> int:
    """The count, or 0 if float32 does not resolve so many."""
    k = min(count(values), len(values))
    return k if k and values[k - 1] >= SINGLE.reach * values[0] else 0


def _takes_steps(size: int, goal: Goal) -> bool:
    if size >= LARGE_MATRIX:
        return (goal.expected or 0) < size
    return size >= STEPS_FROM and goal.has_scipy and not goal.wants_most(size)


def _takes_float32(size: int, goal: Goal, contract: Contract) -> bool:
    return contract == SINGLE and size >= LARGE_MATRIX and goal.expected is not None and not goal.needs_all


def _direct_cost(size: int, goal: Goal, contract: Contract) -> float:
    if not _takes_steps(size, goal):
        return eigenpairs_cost(size)
    itemsize = 4 if _takes_float32(size, goal, contract) else 8
    return 1e6 + size**2 * (34 + size * itemsize / 400 + 0.3 * min(goal.expected or size, size / 4, 200))


def _product_cost(size: int) -> float:
    return 0.35 * size**2 + 200_000


def _lanczos_cost(size: int, goal: Goal, contract: Contract, flatness: float) -> float:
    k, block = goal.expected, block_size(contract.dtype)
    if k is None or goal.needs_all or size < SMALL_MATRIX:
        return math.inf
    step = _product_cost(size) + lanczos.step_cost(size, k, block, contract)
    return step * (1 + lanczos.usual_passes(k, block, contract, flatness))


def _lanczos_budget(matrix: Array, goal: Goal, contract: Contract) -> float:
    """The products that Lanczos may take; 0 if it is not worth trying."""
    size, k = len(matrix), goal.expected
    direct, on_noise = _direct_cost(size, goal, contract), _lanczos_cost(size, goal, contract, 1)
    if k is None or _lanczos_cost(size, goal, contract, 0) > direct:
        return 0
    if _lanczos_cost(size, goal, contract, flatness(1 / np.einsum("ij,ij", matrix, matrix), size)) > direct:
        return 0
    return lanczos.budget(k, block_size(contract.dtype), contract, direct / on_noise)
