"""What a few rows suggest about the spectrum. It steers the choice of route, never the result."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..matrix.source import Source
from . import costs

RUNS, RUN = 12, 8  # so many runs of so many rows


@dataclass
class Sample:
    source: Source
    standardize: bool

    @cached_property
    def _gram(self) -> Array | None:
        """Of the centred rows, with a trace of 1."""
        with np.errstate(all="ignore"):
            if (rows := self.source.sample(RUNS, RUN)) is None:
                return None
            rows -= rows.mean(axis=0)
            rows /= np.maximum(np.linalg.norm(rows, axis=0), 1e-300) if self.standardize else 1
            products = rows @ rows.T
            products /= products.trace()
        return products if np.isfinite(products).all() else None

    @property
    def _side(self) -> int:
        return min(self.source.n_rows or self.source.n_columns, self.source.n_columns)

    def flatness(self) -> float:
        """From the effective rank, which is 1 over the sum of the squared variance ratios."""
        if (gram := self._gram) is None:
            return costs.USUAL_FLATNESS
        m = RUNS * RUN
        between = (np.vdot(gram, gram) - gram.diagonal() @ gram.diagonal()) * m / (m - 1)
        # Centring gives each pair of rows a product of -1 / (m - 1) of their squared length.
        return costs.flatness(1 / (max(between - 1 / (m - 1) ** 2, 0) + 1 / (self.source.n_rows or m)), self._side)

    def largest_ratio(self) -> float:
        """About the first component's variance ratio. Few rows crowd the small ones into theirs, which is taken off."""
        if self._gram is None:
            return 0.0
        ratios = np.linalg.eigvalsh(self._gram)
        return float(ratios[-1] - 2.5 * np.median(ratios))

    def components_for(self, fraction: float) -> int | None:
        """About how many components reach this fraction of the variance."""
        if self._gram is None:
            return None
        reached = np.cumsum(np.linalg.eigvalsh(self._gram)[::-1])
        # A sample needs fewer than the whole, the more so the nearer it comes to needing all that it has.
        count, most = int(np.searchsorted(reached, fraction)) + 1, fraction * RUNS * RUN
        return math.ceil(min(count / max(1 - count / most, 1e-3) ** 1.25, fraction * self._side))
