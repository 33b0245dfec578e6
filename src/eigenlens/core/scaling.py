"""How columns are centred and scaled, and the prepared matrix that solvers decompose."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import EigenlensError
from .contract import DOUBLE, Contract
from .keep import Shape
from .moments import Centre, Moments
from .types import Array, largest, widened


class Scaling(NamedTuple):
    """A prepared row is `(row - centre.mean) / scale`."""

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


class Problem(NamedTuple):
    """The weighted, prepared rows Z, scaled so that the eigenvalues of Z'Z are the shares of variance."""

    moments: Moments  # about `scaling.centre`
    scaling: Scaling
    divisor: float  # total weight less ddof
    total: float  # the square root of the total variance
    factors: Array  # Z = (rows - centre.mean) * factors * sqrt(weights)
    shape: Shape

    @staticmethod
    def of(moments: Moments, center: bool, standardize: bool, ddof: float) -> Problem:
        divisor = moments.weight - ddof
        if moments.count < 2 and center:
            rows = f"{moments.count} sample{'' if moments.count == 1 else 's'} (n_samples={moments.count})"
            raise EigenlensError(f"PCA needs at least 2 rows to see any variance, and got {rows}. Add more rows.")
        if divisor <= 0:
            raise EigenlensError(
                f"The rows' weights add up to {moments.weight:g}, which is not more than ddof={ddof:g}. "
                "Weights count as repeats of a row: scale them to a mean of 1."
            )
        deviations = np.sqrt(moments.squares) * (moments.units / divisor**0.5)
        if moments.bounds is not None:
            deviations[moments.constant] = 0
        mean = moments.centre.mean
        if center:
            centre = moments.centre.with_least_shift(deviations)
        else:
            moments = moments.about_zero()
            centre = moments.centre
        scaling = Scaling.of(centre, mean, deviations, center, standardize)
        factors = scaling.active / scaling.scale
        spreads = (deviations if center else np.sqrt(moments.squares / divisor) * moments.units) * factors
        widest = largest(spreads)
        if not widest > 0:
            raise EigenlensError(
                "Every column is constant, so there is no variance to analyse. Check that these are the right columns."
            )
        spreads = spreads / widest
        total = widest * float(spreads.dot(spreads)) ** 0.5
        shape = Shape.of(moments.count, moments.weight, center, moments.contract, spreads, standardize)
        return Problem(moments, scaling, divisor, total, factors / (total * divisor**0.5), shape)

    @property
    def contract(self) -> Contract:
        return self.moments.contract

    @property
    def fits_float32(self) -> bool:
        """Whether the data's scale leaves float32 room for its products."""
        factors = self.factors
        return bool(factors.max() < 1e12 and not np.any(self.scaling.active & (factors <= 1e-15)))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision to multiply in."""
        return self.contract.dtype if self.fits_float32 else DOUBLE.dtype

    def matrix(self) -> Array:
        """Z'Z for the active columns, as a new array."""
        factors, products, active = self.factors * self.moments.units, self.moments.products(), self.scaling.active
        if np.count_nonzero(active) < len(active):
            factors, products = factors[active], products[np.ix_(active, active)]
        matrix: Array = np.multiply(products, factors, out=None if products is self.moments.scatter else products)
        matrix *= factors[:, None]
        return matrix
