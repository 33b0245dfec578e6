"""What a few rows suggest about the spectrum. It steers the choice of route, never the result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import threads
from ..sources.array import ArraySource
from ..types import Array

RUNS, RUN = 12, 8  # so many runs of so many rows, spread evenly


@dataclass
class Sample:
    source: ArraySource
    standardize: bool

    @cached_property
    def _products(self) -> Array:
        """Between the centred rows; zeros if they are not finite."""
        block = self.source.block
        starts = np.linspace(0, block.shape[0] - RUN, RUNS).astype(int)
        with np.errstate(all="ignore"), threads.single_blas(), self.source.working():
            rows = np.concatenate([block.rows(slice(at, at + RUN)).to_numpy() for at in starts])
            rows -= rows.mean(axis=0)
            if self.standardize:
                rows /= np.maximum(rows.std(axis=0), 1e-300)
            products = rows @ rows.T
            products /= products.trace()
        return products if np.isfinite(products).all() else np.zeros_like(products)

    def looks_flat(self) -> bool:
        """Whether the rows are about as uncorrelated as pure noise, on which Lanczos is slow."""
        if not self.source.block.is_dense:
            return False
        between = self._products[np.triu_indices(RUNS * RUN, 1)]
        return bool(self._products.diagonal().mean() ** 2 > 0.5 * min(self.source.block.shape) * between.var())

    def components_for(self, fraction: float) -> int | None:
        """About how many components reach this share of the variance; None if too many for the sample to tell."""
        if not self.source.block.is_dense:
            return None
        reached = np.cumsum(np.linalg.eigvalsh(self._products)[::-1])
        count = int(np.searchsorted(reached, fraction)) + 1
        return round(count * (1 + count / 16)) if count <= RUNS * RUN // 4 else None
