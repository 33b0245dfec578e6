"""What each way to the eigenpairs costs, in nanoseconds fitted to timings on the benchmark machine.

The costs of passes over the data come from its source. `flatness` is 0 for a spectrum that falls as 1/i, and 1 for that
of pure noise, on which Lanczos is slow.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..contract import SINGLE, Contract
from ..linalg.lanczos import basis_size
from ..matrix.dense import WIDEST_FUSED
from ..matrix.source import Source
from .rank import RankRule

SMALL_MATRIX = 400  # rows; a smaller eigenproblem is over before iterations could help
LARGE_MATRIX = 700  # a smaller one is over before SciPy is imported
GUESSED_COUNT = 100  # components, when a rule will decide and nothing hints at its answer
USUAL_FLATNESS = 0.25  # counts of words or genes have a few strong components, and then a level floor


def flatness(effective_rank: float, size: int) -> float:
    return min(1.0, 2.2 * effective_rank / size)


# A formed matrix


def formed(size: int, rule: RankRule, contract: Contract, flatness: float) -> float:
    return min(lapack(size, rule, contract), formed_lanczos(size, rule, contract, flatness))


def takes_leading(size: int, rule: RankRule) -> bool:
    """Whether LAPACK is asked for only some pairs, or in float32."""
    return size >= LARGE_MATRIX and not rule.needs_all and not rule.wants_most(size)


def lapack(size: int, rule: RankRule, contract: Contract) -> float:
    if not takes_leading(size, rule):
        return _all_eigenpairs(size)
    vectors = min(rule.expected or size, size / 4, 200)
    return 1e6 + size**2 * (24 + size / 50 + 0.3 * vectors) * (0.7 if contract == SINGLE else 1)


def _all_eigenpairs(size: int) -> float:
    return 60_000 + size**2 * (70.0 + size / 16)


def formed_block(contract: Contract) -> int:
    return 64 // contract.dtype.itemsize


def formed_step(size: int, k: int, contract: Contract) -> float:
    return 0.35 * size**2 + 200_000 + _orthogonalising(size, k, formed_block(contract), contract)


def formed_lanczos(size: int, rule: RankRule, contract: Contract, flatness: float) -> float:
    if rule.expected is None or rule.needs_all or size < SMALL_MATRIX:
        return math.inf
    return formed_step(size, rule.expected, contract) * (
        1 + passes(rule.expected, formed_block(contract), contract, flatness)
    )


# Lanczos


class Step(NamedTuple):
    on_rows: bool  # with ZZ' in place of Z'Z
    size: int  # of that matrix
    block: int  # vectors
    cost: float


def krylov_step(source: Source, k: int | None) -> Step:
    """The cheapest way to step. More vectors take fewer products, but all other work grows with them."""
    cost, contract, k = source.cost(), source.contract, k or GUESSED_COUNT
    n, d = source.n_rows or source.n_columns, source.n_columns
    # ZZ' pays when a product is cheap beside the work on a basis of d-vectors, or when those outgrow the cache.
    is_wide = d > n if cost.by_columns else d > 2 * n and (cost.normal_product < 200 * d or d > WIDEST_FUSED)
    on_rows = source.has_column_blocks and (is_wide or source.prefers_column_blocks)

    def of(block: int) -> Step:
        product = cost.normal_product * (1 + cost.per_vector * (block - 4)) + 100_000 + block * (9 * d + n)
        size = n if on_rows else d
        return Step(on_rows, size, block, product + _orthogonalising(size, k, block, contract))

    blocks = [block for block in (4, 8, 16) if block <= cost.vectors] if cost.per_vector else [cost.vectors]
    return min(
        map(of, blocks),
        key=lambda step: step.cost * (passes(k, step.block, contract, USUAL_FLATNESS) + 16 / step.block),
    )


def passes(k: int, block: int, contract: Contract, flatness: float = 0.0) -> float:
    """The products that a search takes."""
    return (1.0 if contract == SINGLE else 1.45) * (4.2 + 19 * flatness + (2.8 + 0.5 * flatness) * k / block)


def budget(k: int, block: int, contract: Contract, alternative: float) -> float:
    """The products to allow, when another way costs `alternative` times as much as a search of pure noise.

    Give up on having spent as much as the other way costs, unless even the slowest search would end sooner than it.
    """
    return passes(k, block, contract, 1) * (1.25 * alternative if alternative < 0.5 else max(1.5, alternative))


def steps_per_test(step: float, basis: int) -> int:
    """A test of convergence solves the projected problem, which should take a small part of the time."""
    return 1 + int(min(5 * _all_eigenpairs(basis) / step, 8))


def _orthogonalising(size: int, k: int, block: int, contract: Contract) -> float:
    """One step, apart from its product."""
    basis = min(basis_size(k, block), 1.2 * block * passes(k, block, contract))
    return block * (size * (16 + basis * contract.dtype.itemsize / 80) + basis**2 / 2) + 160_000
