"""The leading eigenpairs of a formed matrix of cross products, by the cheapest method that keeps the contract."""

from __future__ import annotations

from contextlib import suppress

from ..blocks.base import block_size
from ..contract import SINGLE, Contract
from ..types import Array
from . import lanczos
from .linalg import LAPACK_STEPS_FROM, SMALL_MATRIX, Count, Eigenpairs, eigenpairs, multiply


def dense_cost(size: int, itemsize: int) -> float:
    """Nanoseconds, on the scale of `blocks.base.Work`."""
    return size**2 * (60.0 + size * itemsize / 130)


def lanczos_passes(k: int, block: int, contract: Contract, flat: bool = False) -> float:
    """Block products that Lanczos usually takes."""
    return (1.0 if contract == SINGLE else 1.35) * ((26 + 5 * k / block) if flat else (6 + 3 * k / block))


def step_cost(size: int, k: int, block: int, contract: Contract) -> float:
    """One Lanczos step, apart from its product."""
    basis, width = 0.7 * lanczos.basis_size(k, block), block / block_size(contract.dtype)
    return size * width * (1.2 * basis + 600) + width * dense_cost(int(basis), 8) / 2 + 400_000


def _lanczos_budget(size: int, k: int | None, contract: Contract) -> float:
    """The products after which a dense solve would have been cheaper; 0 if Lanczos is not worth trying."""
    block = block_size(contract.dtype)
    if k is None or size < SMALL_MATRIX:
        return 0
    budget = dense_cost(size, contract.dtype.itemsize) / (0.4 * size**2 + step_cost(size, k, block, contract))
    return budget if budget > 1.5 * lanczos_passes(k, block, contract) else 0


def cost(size: int, k: int | None, contract: Contract) -> float:
    dense = dense_cost(size, contract.dtype.itemsize)
    budget = _lanczos_budget(size, k, contract)
    return dense * lanczos_passes(k, block_size(contract.dtype), contract) / budget if budget and k else dense


def solve(matrix: Array, count: Count, expected: int | None, contract: Contract) -> Eigenpairs:
    """`matrix` has trace 1. With `expected` None, all eigenvalues are found."""
    size = len(matrix)
    if budget := _lanczos_budget(size, expected, contract):
        stored = {matrix.dtype: matrix, contract.dtype: matrix.astype(contract.dtype, copy=False)}
        with suppress(lanczos.OverBudget):
            return lanczos.leading(
                lambda vectors, dtype: multiply(stored[dtype], vectors).astype(float),
                size, count, contract, contract.dtype, block_size(contract.dtype), budget,
            )  # fmt: skip
    if contract == SINGLE and size >= LAPACK_STEPS_FROM and expected is not None and expected < size / 2:
        pairs = eigenpairs(matrix, count, SINGLE.dtype)
        if pairs.values[max(0, pairs.vectors.shape[1] - 1)] >= SINGLE.reach * pairs.values[0]:
            return pairs
    return eigenpairs(matrix, count)
