"""Choosing a route by its estimated cost, and saying why."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ...errors import TooLargeError
from .. import memory
from ..keep import Keep
from ..settings import Goal, Settings
from ..sources.array import ArraySource
from ..sources.base import Source
from . import krylov, lanczos, symmetric
from .linalg import SMALL_MATRIX
from .sample import Sample

Route = Literal["covariance", "gram", "krylov"]
GUESSED_COUNT = 100  # components, when a rule will decide
MOST_PASSES = 5000


class Plan(NamedTuple):
    route: Route
    reason: str
    fallback: Route | None = None  # takes over when Krylov has used its budget
    budget: float = MOST_PASSES
    guess: int | None = None  # of the number of components, when a rule will decide it


def choose(source: Source, settings: Settings, may_square_columns: bool = True) -> Plan:
    keep, d = settings.keep, source.n_columns
    if not isinstance(source, ArraySource):
        if may_square_columns and _square_fits(d, 1) and (d <= source.widest_scatter or keep.needs_all):
            return Plan("covariance", f"the {d:,} x {d:,} cross products fit in memory, so one pass is enough")
        _require_krylov(keep, d, d)
        return Plan("krylov", f"the {d:,} x {d:,} cross products are too large to hold")

    n, contract = source.n_rows, source.contract
    if may_square_columns and d <= max(64, min(n, 200)):
        return Plan("covariance", f"{d} columns make small cross products")
    may_iterate = not keep.needs_all and min(n, d) > SMALL_MATRIX
    sample = Sample(source, settings.standardize)
    guess = sample.components_for(keep.fraction) if may_iterate and keep.fraction else None
    goal = Goal(len, guess or keep.expected, keep.needs_all, settings.has_scipy)
    work, size = source.block.work(contract.dtype), n if krylov.works_on_rows(source) else d
    squares: dict[Route, tuple[int, float]] = {}  # the size of the matrix, and the work apart from decomposing it
    if may_square_columns and _square_fits(d, source.workers) and (d <= 4 * n or not keep.needs_all):
        squares["covariance"] = d, work.scatter
    if _square_fits(n, source.workers) and n < 2 * d:
        squares["gram"] = n, work.gram + work.product * (1 + min(n, goal.expected or n) / 32)
    if not squares:
        _require_krylov(keep, min(n, d), size)
        return Plan("krylov", f"neither side of {n:,} x {d:,} is small enough to square")
    kept = min(n, d, goal.expected or n)
    memory.require(24 * d * kept, f"Keeping {kept:,} components of {n:,} x {d:,}", "Ask for fewer.")

    k = goal.expected or GUESSED_COUNT
    may_iterate = may_iterate and lanczos.basis_size(k, work.vectors) + 2 * work.vectors < min(n, d)
    step = work.product + lanczos.step_cost(size, k, work.vectors, contract)

    def estimates(flat: bool) -> dict[Route, float]:
        costs = {route: rest + symmetric.cost(side, goal, contract, flat) for route, (side, rest) in squares.items()}
        if may_iterate:
            costs["krylov"] = step * (1 + lanczos.usual_passes(k, work.vectors, contract, flat))
        return costs

    costs = estimates(False)
    if _cheapest(costs) != _cheapest(if_flat := estimates(True)) and sample.looks_flat():
        costs = if_flat
    route = _cheapest(costs)
    least = costs.pop(route)
    others = ", ".join(f"{name} {cost / least:.2g}x" for name, cost in costs.items())
    reason = f"the cheapest for {n:,} x {d:,}" + (f" (estimated cost of {others})" if others else "")
    if route != "krylov":
        return Plan(route, reason, guess=guess)
    return Plan(route, reason, _cheapest(costs), 1.25 * min(costs.values()) / step, guess)


def _cheapest(costs: dict[Route, float]) -> Route:
    return min(costs, key=costs.__getitem__)


def may_round(source: Source, keep: Keep) -> bool:
    """Whether products of values rounded to 16 bits are likely to do: their noise falls as the root of n / d."""
    if not isinstance(source, ArraySource):
        return False
    d, k = source.n_columns, keep.expected
    return source.n_rows >= d * (16 if k is not None and k <= d / 4 else 300 if not keep.needs_all else 2000)


def _square_fits(size: int, workers: int) -> bool:
    return memory.fits(8 * size * size * (4 + workers))


def _require_krylov(keep: Keep, side: int, size: int) -> None:
    k = keep.expected or GUESSED_COUNT
    if keep.needs_all:
        raise TooLargeError(
            f"Finding all {side:,} components needs about {40 * side * side / 1e9:,.1f} GB of memory, which is more "
            "than can be had. Ask for a number of them, such as 50."
        )
    memory.require(8 * size * (lanczos.basis_size(k, 16) + 3 * k), f"Finding {k:,} components", "Ask for fewer.")
