"""How columns are centred and scaled."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, widened
from ..matrix.moments import Centre


class Scaling(NamedTuple):
    """A standardised row is `(row - centre.mean) / scale`."""

    centre: Centre
    scale: Array
    mean: Array  # of the columns, whether or not they are centred
    deviations: Array  # standard deviations of the columns; 0 for constant ones
    active: Array  # the columns that have any weight
    center: bool
    standardize: bool

    @staticmethod
    def of(centre: Centre, mean: Array, deviations: Array, center: bool, standardize: bool) -> Scaling:
        varies = deviations > 0
        scale = np.where(varies, deviations, 1.0) if standardize else np.ones(len(mean))
        active = varies if center or standardize else varies | (mean != 0)
        return Scaling(centre, scale, mean, deviations, active, center, standardize)

    def among_zeros(self, columns: Array, width: int) -> Scaling:
        """For rows so wide that are zero outside these columns."""
        wide = partial(widened, columns=columns, width=width)
        return Scaling.of(
            Centre(*map(wide, self.centre)), wide(self.mean), wide(self.deviations), self.center, self.standardize
        )
