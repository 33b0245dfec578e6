"""A smaller estimate of float32's error, for data whose rounding errors cancel."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..moments import Moments
from ..sources.array import ArraySource
from ..sources.base import Source

LOOKED_AT = 96  # rows
MOST_REPEATS = 6  # among them; more than an eighth of a column being alike would nearly always show as more
MOST_ROWS = 2**19  # among more, an outlier that swamps a running sum need not stand out in the variance
GOLDEN = (5**0.5 - 1) / 2  # its multiples keep step with no cycle in the rows


def with_error_of_continuous(source: Source, moments: Moments) -> Moments:
    """`product_error` allows for sums whose terms all round the same way. That takes repeated values or an outlier.

    Where a sample shows neither in any column, an eighth of it is still four standard deviations of the random error.
    """
    if not isinstance(source, ArraySource) or source.block.weights is not None or moments.unit is not None:
        return moments
    if not 8 * LOOKED_AT < source.n_rows < MOST_ROWS:
        return moments
    chosen = (np.arange(LOOKED_AT) * GOLDEN % 1 * source.n_rows).astype(int)
    columns = np.sort(source.block.taken(chosen).to_numpy().T.copy())
    deviations = np.sqrt(moments.squares / moments.weight)
    repeats = np.count_nonzero(np.diff(columns) < deviations[:, None] / 2048, axis=1)
    middle_half = columns[:, 3 * LOOKED_AT // 4] - columns[:, LOOKED_AT // 4]  # 1.35 deviations, if normal
    is_continuous = repeats.max() <= MOST_REPEATS and np.all(middle_half >= 0.6 * deviations)
    return replace(moments, error=moments.error / 8) if is_continuous else moments
