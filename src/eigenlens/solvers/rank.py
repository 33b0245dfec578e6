"""Rules for how many components to keep. Each works on falling explained variance ratios."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..contract import Contract
from ..errors import EigenlensError, InputTypeError


@dataclass
class Shape:
    """What a rule may know besides the spectrum."""

    rows: float  # total weight
    columns: int  # that vary
    rank: int  # at most
    most: int  # min(n, d): how many components there are, with those past the rank
    rounding: float
    least_ratio: float  # of the largest; a smaller one counts as zero
    spreads: Array  # of the prepared columns, in any unit
    standardized: bool
    noise_stretch: float = 1.0  # how much further noise reaches for gaps and uneven weights

    @staticmethod
    def of(count: int, weight: float, center: bool, contract: Contract, spreads: Array, standardized: bool) -> Shape:
        columns, most = int(np.count_nonzero(spreads)), min(max(count, int(weight)), len(spreads))
        rank, least = min(count - center, columns), (contract.floor / 2) ** 2
        return Shape(weight, columns, rank, most, contract.rounding, least, spreads, standardized)

    def with_categories(self, levels: Sequence[int]) -> Shape:
        """The last columns are indicators. Those of one category are not independent, but its contrasts are."""
        if not levels:
            return self
        numbers, *indicators = np.split(self.spreads, len(self.spreads) - np.cumsum(levels[::-1])[::-1])
        free = [(max(1, len(each) - 1), np.sum(each**2)) for each in indicators]
        spreads = np.concatenate([numbers, *(np.full(count, (total / count) ** 0.5) for count, total in free)])
        columns = int(np.count_nonzero(spreads))
        return replace(self, columns=columns, rank=min(self.rank, columns), spreads=spreads)

    def stretched(self, factor: float) -> Shape:
        return replace(self, noise_stretch=self.noise_stretch * factor)

    def with_gaps(self, seen: float) -> Shape:
        """With this share of the cells, a pair of columns is seen in its square of the rows.

        Noise then reaches as far as in so few rows. In a wide table, whose estimates are shrunk, it gains half as much.
        """
        root = (self.columns / self.rows) ** 0.5
        return self.stretched(((1 + root / seen) / (1 + root)) ** (2 if self.rows >= 3 * self.columns else 1))

    def with_weights(self, weights: Array) -> Shape:
        """Given a sample of them. Whole numbers count repeats; with others, the heaviest rows' noise stands out."""
        if np.all(weights == np.round(weights)):
            return self
        weights, aspect = weights / weights.mean(), self.columns / self.rows
        # The edge of the spectrum is the least value of this function (Silverstein and Choi, 1995).
        points = np.sin(np.linspace(0, np.pi / 2, 202)[1:-1]) ** 2 / weights.max()
        edge = min(aspect / point + np.mean(weights / (1 - weights * point)) for point in points)
        return self.stretched(max(1, edge / (1 + aspect**0.5) ** 2))

    @cached_property
    def noise_ratios(self) -> Array:
        """The 95th percentile of each ratio when the columns are independent and normal, by seeded simulation."""
        rng, d, freedom = np.random.default_rng(0), self.columns, max(1, round(self.rows) - 1)
        side = min(d, freedom)
        draws = []
        for _ in range(int(np.clip(4e6 / self.simulation_cost, np.clip(2e8 / self.simulation_cost, 3, 20), 200))):
            if self._has_triangular_noise:
                # Bartlett's decomposition: the triangular factor of normal rows, whatever their number.
                rows = np.triu(rng.standard_normal((side, side)), 1)
                rows[np.diag_indices(side)] = np.sqrt(rng.chisquare(max(d, freedom) - np.arange(side)))
            else:
                rows = rng.standard_normal((freedom, d))
            if rows.shape[1] == d:
                rows *= self.spreads[self.spreads > 0] / np.linalg.norm(rows, axis=0)
            values = np.linalg.eigvalsh(rows @ rows.T)[::-1]
            draws.append(values / values.sum())
        margin = 1.645 * (1 + 1.5 / (len(draws) - 1.57))  # Student's prediction bound within 2%: draws may be few
        return self.noise_stretch * (np.mean(draws, axis=0) + margin * np.std(draws, axis=0, ddof=1))

    @property
    def simulation_cost(self) -> int:
        """Multiplications in one draw of `noise_ratios`."""
        side = min(self.columns, max(1, round(self.rows) - 1))
        return side * side * (side if self._has_triangular_noise else self.columns)

    @property
    def _has_triangular_noise(self) -> bool:
        """Standardising the columns of wide noise hardly changes its spectrum, unless it has few rows or columns."""
        return self.columns <= max(1, round(self.rows) - 1) or (
            self.standardized and self.rows > 50 and self.columns > 20 * self.rows
        )

    @property
    def noise_edge(self) -> float:
        """About the largest ratio that such noise gives (Gordon's bound), for shapes too large to simulate."""
        squares = self.spreads**2 / np.sum(self.spreads**2)
        return self.noise_stretch * float((squares.max() ** 0.5 + max(1, self.rows - 1) ** -0.5) ** 2)


class RankRule(NamedTuple):
    """`decide` sees the leading ratios that are known so far, and answers more than their number if it needs more."""

    decide: Callable[[Array, Shape], int]
    expected: int | None = None  # for the planner
    needs_all: bool = False
    fraction: float | None = None  # of the variance, if that is the rule

    def seeing(self, amended: Callable[[Shape], Shape]) -> RankRule:
        """The same rule, told more of the data's shape than a solver knows."""
        if self is CROSS_VALIDATED:
            return self
        return self._replace(decide=lambda ratios, shape: self.decide(ratios, amended(shape)))

    def wants_most(self, size: int) -> bool:
        return self.expected is not None and 2 * self.expected > size


def fixed(k: int) -> RankRule:
    return RankRule(partial(_exactly, k), k)


def _exactly(k: int, ratios: Array, shape: Shape) -> int:
    if k > shape.most:
        raise EigenlensError(
            f"n_components={k} must be between 0 and min(n_samples, n_features)={shape.most}: "
            f"the data has no more components than that. Ask for {shape.most} or fewer."
        )
    return k


def _everything(ratios: Array, shape: Shape) -> int:
    return shape.most


def reaching(fraction: float, ratios: Array, shape: Shape) -> int:
    """The fewest components whose ratios add up to `fraction`, within rounding."""
    return min(int(np.searchsorted(np.cumsum(ratios), fraction - shape.rounding)) + 1, shape.rank)


def _leading(above: Array, shape: Shape) -> int:
    """How many components pass a test before the first that fails; at least one."""
    passed = len(above) + 1 if above.all() else int(np.argmin(above))
    return max(1, min(passed, shape.rank))


def kaiser(ratios: Array, shape: Shape) -> int:
    """Components with more than the average column's variance."""
    return _leading(ratios * shape.columns > 1 + shape.rounding, shape)


def broken_stick(ratios: Array, shape: Shape) -> int:
    """Components longer than the matching piece of a stick broken at random."""
    pieces = np.cumsum(1 / np.arange(shape.rank, 0, -1))[::-1] / shape.rank
    return _leading(ratios[: shape.rank] > pieces[: len(ratios)], shape)


def parallel(ratios: Array, shape: Shape) -> int:
    """Horn's parallel analysis: components larger than noise of the same shape gives by chance."""
    known = min(len(ratios), len(shape.noise_ratios))
    return _leading(ratios[:known] > shape.noise_ratios[:known], shape)


def _needs_rows(ratios: Array, shape: Shape) -> int:
    raise EigenlensError("n_components='cv' reads the rows again, so it needs fit, not partial_fit. Use another rule.")


def mle(ratios: Array, shape: Shape) -> int:
    """The rank with the greatest evidence under probabilistic PCA (Minka, 2000, equation 30)."""
    n, d = shape.rows, shape.columns
    if n < d:
        raise EigenlensError(
            "n_components='mle' is only supported if n_samples >= n_features. Use 'gavish-donoho' or 'parallel'."
        )
    values = np.pad(ratios[:d], (0, d - len(ratios[:d])))
    rank = int(np.count_nonzero(values > 1e-15 * values[0]))
    if rank < min(d, shape.rank) or rank == 1:
        return rank  # the evidence for an exact fit has no bound
    k = np.arange(1, rank)
    noise = np.cumsum(values[::-1])[::-1][k] / (d - k)
    prior = np.cumsum([math.lgamma((d - i + 1) / 2) - math.log(math.pi) * (d - i + 1) / 2 - math.log(2) for i in k])
    free = d * k - k * (k + 1) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.cumsum([np.log(values[i] - values[i + 1 :]).sum() for i in k - 1])
        among_kept = np.cumsum([np.log(1 / values[j] - 1 / values[:j]).sum() for j in k - 1])
        with_noise = (d - k) * np.array([np.log(1 / noise[j - 1] - 1 / values[:j]).sum() for j in k])
    likelihood = -n / 2 * (np.cumsum(np.log(values[k - 1])) + (d - k) * np.log(noise))
    curvature = gaps + among_kept + with_noise + free * math.log(n)
    evidence = prior + likelihood + (free + k) / 2 * math.log(2 * math.pi) - curvature / 2 - k / 2 * math.log(n)
    return int(k[np.argmax(np.where(np.isfinite(evidence), evidence, -np.inf))])  # exact ties leave it undefined


def gavish_donoho(ratios: Array, shape: Shape) -> int:
    """The optimal hard threshold for unknown noise, a multiple of the median singular value (2014, equation 5)."""
    ratio = shape.rank / max(shape.rows, shape.columns)
    multiple = 0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43
    singular = np.sqrt(np.pad(ratios[: shape.rank], (0, max(0, shape.rank - len(ratios)))))
    return _leading(singular > multiple * np.median(singular), shape)


CROSS_VALIDATED = RankRule(_needs_rows)
NAMED = {
    "kaiser": RankRule(kaiser),
    "broken-stick": RankRule(broken_stick),
    "parallel": RankRule(parallel),
    "mle": RankRule(mle, needs_all=True),
    "gavish-donoho": RankRule(gavish_donoho, needs_all=True),
    "cv": CROSS_VALIDATED,
}
EVERYTHING = RankRule(_everything, expected=sys.maxsize, needs_all=True)


def rule(wanted: object) -> RankRule:
    """The rule for an `n_components`."""
    if isinstance(wanted, RankRule):
        return wanted
    if wanted is None:
        return EVERYTHING
    if isinstance(wanted, str) and wanted in NAMED:
        return NAMED[wanted]
    if (type(wanted) is int or isinstance(wanted, np.integer)) and wanted >= 0:
        return fixed(int(wanted))
    if isinstance(wanted, float | np.floating) and 0 < wanted <= 1:
        return RankRule(partial(reaching, float(wanted)), fraction=float(wanted))
    error = EigenlensError if isinstance(wanted, str | numbers.Real) else InputTypeError
    raise error(
        f"n_components={wanted!r} is not a whole number from 0, a fraction of the variance in (0, 1], "
        f"or one of the rules {', '.join(NAMED)}."
    )
