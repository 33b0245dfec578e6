"""Choosing a route by its estimated cost, and saying why."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from ...errors import TooLargeError
from .. import memory, threads
from ..contract import DOUBLE
from ..keep import Keep
from ..sources.array import ArraySource
from ..sources.base import Source
from . import krylov, lanczos, symmetric
from .linalg import SMALL_MATRIX

Route = Literal["covariance", "gram", "krylov"]
GUESSED_COUNT = 100  # components, when a rule will decide
MOST_PASSES = 5000


class Plan(NamedTuple):
    route: Route
    reason: str
    fallback: Route | None = None  # takes over when Krylov has used its budget
    budget: float = MOST_PASSES


def choose(source: Source, keep: Keep, may_square_columns: bool = True) -> Plan:
    d, k = source.n_columns, keep.expected or GUESSED_COUNT
    if not isinstance(source, ArraySource):
        if may_square_columns and _square_fits(d, 1) and (d <= source.widest_scatter or keep.needs_all):
            return Plan("covariance", f"the {d:,} x {d:,} cross products fit in memory, so one pass is enough")
        _require_krylov(keep, d, d, k)
        return Plan("krylov", f"the {d:,} x {d:,} cross products are too large to hold")

    n, contract = source.n_rows, source.contract
    if may_square_columns and d <= max(64, min(n, 200)):
        return Plan("covariance", f"{d} columns make small cross products")
    work, known = source.block.work(contract.dtype), None if keep.needs_all else keep.expected
    direct: dict[Route, float] = {}
    if may_square_columns and _square_fits(d, source.workers) and (d <= 4 * n or not keep.needs_all):
        direct["covariance"] = work.scatter + symmetric.cost(d, known, contract)
    if _square_fits(n, source.workers) and n < 2 * d:
        carry = work.product * (1 + min(n, k if known else n) / 32)
        direct["gram"] = work.gram + symmetric.cost(n, known, contract) + carry
    size = n if krylov.works_on_rows(source) else d
    if not direct:
        _require_krylov(keep, min(n, d), size, k)
        return Plan("krylov", f"neither side of {n:,} x {d:,} is small enough to square")

    best = min(direct, key=direct.__getitem__)
    memory.require(24 * d * min(n, d, k if known else n), f"Keeping every component of {n:,} x {d:,}", "Ask for fewer.")
    block, costs = work.vectors, dict(direct)
    # A small matrix is solved directly, to full precision, for little more than iterating would cost.
    if not keep.needs_all and max(SMALL_MATRIX, lanczos.basis_size(k, block) + 2 * block) < min(n, d):
        step = work.product + symmetric.step_cost(size, k, block, contract)
        budget, passes = direct[best] / step, 1 + symmetric.lanczos_passes(k, block, contract)
        if (
            source.block.cells == n * d
            and passes < budget < symmetric.lanczos_passes(k, block, contract, flat=True)
            and _looks_flat(source)
        ):
            passes = symmetric.lanczos_passes(k, block, contract, flat=True)
        costs["krylov"] = passes * step
    route = min(costs, key=costs.__getitem__)
    others = ", ".join(f"{name} {cost / costs[route]:.2g}x" for name, cost in costs.items() if name != route)
    reason = f"the cheapest for {n:,} x {d:,}" + (f" (estimated cost of {others})" if others else "")
    return Plan(route, reason, best, 1.25 * budget) if route == "krylov" else Plan(route, reason)


def may_round(source: Source, keep: Keep) -> bool:
    """Whether products of values rounded to 16 bits are likely to do: their noise falls as the root of n / d."""
    if not isinstance(source, ArraySource):
        return False
    d, k = source.n_columns, keep.expected
    return source.n_rows >= d * (16 if k is not None and k <= d / 4 else 300 if not keep.needs_all else 2000)


def _square_fits(size: int, workers: int) -> bool:
    return memory.fits(8 * size * size * (4 + workers))


def _require_krylov(keep: Keep, side: int, size: int, k: int) -> None:
    if keep.needs_all:
        raise TooLargeError(
            f"Finding all {side:,} components needs about {40 * side * side / 1e9:,.1f} GB of memory, which is more "
            "than "
            "can be had. Ask for a number of them, such as 50."
        )
    memory.require(8 * size * (lanczos.basis_size(k, 16) + 3 * k), f"Finding {k:,} components", "Ask for fewer.")


def _looks_flat(source: ArraySource) -> bool:
    """Whether sampled rows are about as uncorrelated as pure noise, on which Lanczos is slow."""
    n, d = source.block.shape
    picks = np.linspace(0, n - 8, 12).astype(int)
    with np.errstate(all="ignore"), threads.single_blas(), source.working():
        rows = np.concatenate([source.block.rows(slice(at, at + 8)).to_numpy() for at in picks], dtype=DOUBLE.dtype)
        rows -= rows.mean(axis=0)
        products = rows @ rows.T
        between = products[np.triu_indices(len(rows), 1)]
        effective_rank = float(products.diagonal().mean() ** 2 / between.var())
    return not math.isnan(effective_rank) and effective_rank > 0.5 * min(n, d)
