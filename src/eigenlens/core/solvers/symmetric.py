"""The leading eigenpairs of a formed matrix of cross products, by the cheapest method that keeps the contract."""

from __future__ import annotations

from contextlib import nullcontext, suppress

from .. import threads
from ..blocks.base import block_size
from ..contract import DOUBLE, SINGLE, Contract
from ..settings import Goal
from ..types import Array
from . import lanczos
from .linalg import LARGE_MATRIX, SMALL_MATRIX, Eigenpairs, eigenpairs, eigenpairs_cost, multiply, some_eigenpairs

STEPS_FROM = 64  # for a smaller matrix, the extra calls into LAPACK cost more than they save


def cost(size: int, goal: Goal, contract: Contract, flat: bool) -> float:
    """Nanoseconds, on the scale of `blocks.base.Work`."""
    direct = _direct_cost(size, goal, contract)
    if not (budget := _lanczos_budget(size, goal, contract)):
        return direct
    assert goal.expected is not None
    passes = lanczos.usual_passes(goal.expected, block_size(contract.dtype), contract, flat)
    return direct * (passes / budget if passes < budget else 2)


def solve(matrix: Array, goal: Goal, contract: Contract) -> Eigenpairs:
    """`matrix` has trace 1."""
    size = len(matrix)
    if budget := _lanczos_budget(size, goal, contract):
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
            pairs = some_eigenpairs(matrix, goal.count, SINGLE.dtype)
            if pairs.values[max(0, pairs.vectors.shape[1] - 1)] >= SINGLE.reach * pairs.values[0]:
                return pairs
        return some_eigenpairs(matrix, goal.count, DOUBLE.dtype)


def _takes_steps(size: int, goal: Goal) -> bool:
    return size >= (STEPS_FROM if goal.has_scipy else LARGE_MATRIX) and not goal.wants_most(size)


def _takes_float32(size: int, goal: Goal, contract: Contract) -> bool:
    return contract == SINGLE and size >= LARGE_MATRIX and goal.expected is not None and not goal.needs_all


def _direct_cost(size: int, goal: Goal, contract: Contract) -> float:
    if not _takes_steps(size, goal):
        return eigenpairs_cost(size)
    reduction = 0.3 if _takes_float32(size, goal, contract) else 0.45
    return eigenpairs_cost(size) * (reduction + min(0.4, 1.3 * (goal.expected or size) / size))


def _product_cost(size: int) -> float:
    return 0.45 * size**2


def _lanczos_budget(size: int, goal: Goal, contract: Contract) -> float:
    """The products after which a direct solve would have been cheaper; 0 if Lanczos is not worth trying."""
    k, block = goal.expected, block_size(contract.dtype)
    if k is None or goal.needs_all or size < SMALL_MATRIX:
        return 0
    budget = _direct_cost(size, goal, contract) / (_product_cost(size) + lanczos.step_cost(size, k, block, contract))
    return budget if budget > 1.5 * lanczos.usual_passes(k, block, contract) else 0
