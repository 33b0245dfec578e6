"""What a few rows suggest about the spectrum. It steers the choice of route, never the result."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import threads
from ..blocks.base import Block
from ..contract import BLAS_RUN, SHORT_RUN, SINGLE, is_well_conditioned, product_error
from ..sources.array import ArraySource
from ..types import Array

RUNS, RUN = 12, 8  # so many runs of so many rows, spread evenly
SAMPLED_FROM = 32  # rows for each column; then `has_dependent_columns` costs little beside the cross products


def has_dependent_columns(source: ArraySource) -> bool:
    """Whether some direction has too little variance for float32 products, going by four rows for each column."""
    apart = source.n_rows // RUNS
    chosen = apart * np.arange(RUNS)[:, None] + np.arange(min(source.n_columns // 3 + RUN, apart))
    with np.errstate(all="ignore"):
        rows = source.block.taken(chosen.ravel()).to_numpy()
        rows -= rows.mean(axis=0)
        # So few rows show about a quarter of the smallest variance. A small job errs towards float64.
        margin = 6 if source.block.compiled else 2.5
        return not is_well_conditioned(rows.T @ rows, _float32_error(source), margin * SINGLE.relative)


def reaches_faint_noise(source: ArraySource, k: int) -> bool:
    """Whether k components go on past the strong ones, into noise with too little variance for float32 products."""
    d = source.n_columns
    with np.errstate(all="ignore"), threads.single_blas():
        rows = _spread_rows(source.block, standardize=True)
        products = rows.T @ rows if d < len(rows) else rows @ rows.T
        if not (np.isfinite(products).all() and products.any()):
            return False
        shares = np.linalg.eigvalsh(products)[::-1] / products.trace()
    # Noise is taken to begin by the middle. A few rows crowd it into as few directions, where it adds to every share.
    middle = shares[len(shares) // 2]
    last = max(shares[min(k, len(shares)) - 1] - 2 * middle, middle * min(1, len(rows) / d))
    return bool(last * d * 1.5 * SINGLE.relative < _float32_error(source))


def _float32_error(source: ArraySource) -> float:
    return product_error(SINGLE.dtype, SHORT_RUN if source.block.compiled else BLAS_RUN)


def _spread_rows(block: Block, standardize: bool) -> Array:
    """`RUNS` runs of rows, centred."""
    n, d = block.shape
    if block.is_dense and (step := d // max(4096, 8 * n)) > 1:  # so many columns show as much as all
        block = block.columns(slice(None, None, step))
    starts = np.linspace(0, n - RUN, RUNS).astype(int)
    if block.is_dense and block.on_host:
        rows = block.taken((starts[:, None] + np.arange(RUN)).ravel()).to_numpy()
    else:
        rows = np.concatenate([block.rows(slice(at, at + RUN)).to_numpy() for at in starts])
    rows -= rows.mean(axis=0)
    return rows / np.maximum(np.linalg.norm(rows, axis=0), 1e-300) if standardize else rows


@dataclass
class Sample:
    source: ArraySource
    standardize: bool

    @cached_property
    def _products(self) -> Array:
        """Between the centred rows; zeros if they are not finite."""
        with np.errstate(all="ignore"), threads.single_blas(), self.source.working():
            rows = _spread_rows(self.source.block, self.standardize)
            products = rows @ rows.T
            products /= products.trace()
        return products if np.isfinite(products).all() else np.zeros_like(products)

    def effective_rank(self) -> float:
        """1 over the sum of the squared shares of variance."""
        products, m = self._products, RUNS * RUN
        between = (np.einsum("ij,ij", products, products) - products.diagonal() @ products.diagonal()) * m / (m - 1)
        # Centring gives each pair of rows a product of -1 / (m - 1) of their squared length.
        return float(1 / (max(between - 1 / (m - 1) ** 2, 0) + 1 / self.source.n_rows))

    def components_for(self, fraction: float) -> int:
        """About how many components reach this share of the variance."""
        with threads.single_blas():
            reached = np.cumsum(np.linalg.eigvalsh(self._products)[::-1])
        # A sample needs fewer than the whole, the more so the nearer it comes to needing all that it has.
        count, most = int(np.searchsorted(reached, fraction)) + 1, fraction * RUNS * RUN
        return math.ceil(min(count / max(1 - count / most, 1e-3) ** 1.25, fraction * min(self.source.block.shape)))
