"""Choosing a route by its estimated cost, and saying why."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ...errors import TooLargeError
from .. import memory
from ..contract import DOUBLE
from ..keep import Keep
from ..settings import Goal, Settings
from ..sources.array import ArraySource
from ..sources.base import Source
from . import krylov, lanczos, symmetric
from .linalg import SMALL_MATRIX
from .sample import SAMPLED_FROM, Sample, has_dependent_columns, reaches_faint_noise

Route = Literal["covariance", "gram", "krylov"]
MOST_PASSES = 5000
ROUNDED_FROM = 16_000  # rows; with fewer, 16-bit products save too little to risk a second eigenproblem
FORETOLD_FROM = 5e7  # multiplications; with fewer, a sample's spectrum costs as much as it could save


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

    if may_square_columns and d <= max(64, min(source.n_rows, 200)):
        return Plan("covariance", f"{d} columns make small cross products")
    if source.block.is_dense and source.n_rows <= min(_longest_direct(source), d / 1.5) and source.block.cells < 10**6:
        return Plan("gram", f"{source.n_rows} rows of {d:,} columns make small products with each other")
    return _by_cost(source, settings, may_square_columns)


def _by_cost(source: ArraySource, settings: Settings, may_square_columns: bool) -> Plan:
    (n, d), keep, contract = source.block.shape, settings.keep, source.contract
    may_iterate = not keep.needs_all and min(n, d) > _longest_direct(source)
    sample = Sample(source, settings.standardize) if may_iterate and (source.block.is_dense or d < 100_000) else None
    guess = sample.components_for(keep.fraction) if sample and keep.fraction else None
    goal = Goal(len, guess or keep.expected, keep.needs_all, settings.has_scipy)
    work = source.work(contract.dtype, may_round(source, keep._replace(expected=goal.expected)))
    size, kept = n if krylov.works_on_rows(source) else d, min(n, d, goal.expected or n)

    squares: dict[Route, tuple[int, float]] = {}  # the size of the matrix, and the work apart from decomposing it
    if may_square_columns and _square_fits(d, source.workers) and (d <= 4 * n or not keep.needs_all):
        squares["covariance"] = d, work.scatter + 11 * d * d
    if _square_fits(n, source.workers) and n < 2 * d:
        squares["gram"] = n, work.gram + 7 * n * n + work.product * (1 + kept / 48) + 16 * d * kept
    if not squares:
        _require_krylov(keep, min(n, d), size)
        return Plan("krylov", f"neither side of {n:,} x {d:,} is small enough to square")
    require_components(kept, n, d, 24)

    k = min(goal.expected or krylov.GUESSED_COUNT, n, d)
    block, _, step = krylov.steps(source, k)
    may_iterate = may_iterate and lanczos.basis_size(k, block) + 2 * block < min(n, d)

    def estimates(flatness: float) -> dict[Route, float]:
        costs = {
            route: rest + symmetric.cost(side, goal, contract, flatness) for route, (side, rest) in squares.items()
        }
        if may_iterate:
            costs["krylov"] = step * (1 + lanczos.usual_passes(k, block, contract, flatness))
        return costs

    costs = estimates(0 if source.block.is_dense else krylov.SPARSE_FLATNESS)
    if sample and source.block.is_dense and _cheapest(costs) != _cheapest(estimates(1)):
        costs = estimates(symmetric.flatness_of(sample.effective_rank(), min(n, d)))
    least = costs.pop(route := _cheapest(costs))
    others = ", ".join(f"{name} {cost / least:.2g}x" for name, cost in costs.items())
    reason = f"the cheapest for {n:,} x {d:,}" + (f" (estimated cost of {others})" if others else "")
    if route != "krylov":
        return Plan(route, reason, guess=guess)
    on_noise, fallback = estimates(1), _cheapest(costs)
    return Plan(
        route, reason, fallback, lanczos.budget(k, block, contract, on_noise[fallback] / on_noise[route]), guess
    )


def _longest_direct(source: ArraySource) -> int:
    """No matrix with so short a side is iterated on. A small float64 one may as well have all of its digits."""
    is_small = source.contract == DOUBLE and source.n_rows * source.n_columns < 4 * SMALL_MATRIX**2
    if not is_small:
        return SMALL_MATRIX // 2
    return SMALL_MATRIX if source.block.is_dense else 3 * SMALL_MATRIX // 4


def _cheapest(costs: dict[Route, float]) -> Route:
    return min(costs, key=costs.__getitem__)


def may_round(source: Source, keep: Keep) -> bool:
    """Whether products of values rounded to 16 bits are likely to do: their noise falls as the root of n / d."""
    if not isinstance(source, ArraySource):
        return False
    d, k = source.n_columns, keep.expected
    rows_per_column = 16 if k is not None and k <= d / 4 else 300 if not keep.needs_all else 2000
    return source.n_rows >= max(d * rows_per_column, ROUNDED_FROM)


def skips_float32(source: Source, keep: Keep) -> bool:
    """Whether float32 products are likely to lose the smallest components, or save too little to risk that.

    The last are tiny in nearly square data, even in pure noise.
    """
    if not isinstance(source, ArraySource):
        return False
    block, (n, d) = source.block, source.block.shape
    k = min(keep.expected or 0, d)
    if not (block.is_dense and block.on_host):
        return True  # these always multiply in float64
    if not block.compiled and (d <= 32 or n * d < 2**18) and k >= min(10, d - 1):
        return True
    if n < 2 * d and k > 0.75 * min(n, d):
        return True
    if k >= d - 1 and n > SAMPLED_FROM * d:
        return has_dependent_columns(source)
    return k > 10 and not keep.fraction and n * d * d > FORETOLD_FROM and reaches_faint_noise(source, k)


def _square_fits(size: int, workers: int) -> bool:
    return memory.fits(8 * size * size * (4 + workers))


def require_components(k: int, n: int, d: int, bytes_each: int) -> None:
    memory.require(bytes_each * d * k, f"Keeping {k:,} components of {n:,} x {d:,}", "Ask for fewer.")


def _require_krylov(keep: Keep, side: int, size: int) -> None:
    k = keep.expected or krylov.GUESSED_COUNT
    if keep.needs_all:
        raise TooLargeError(
            f"Finding all {side:,} components needs about {40 * side * side / 1e9:,.1f} GB of memory, which is more "
            "than can be had. Ask for a number of them, such as 50."
        )
    memory.require(8 * size * (lanczos.basis_size(k, 16) + 3 * k), f"Finding {k:,} components", "Ask for fewer.")
