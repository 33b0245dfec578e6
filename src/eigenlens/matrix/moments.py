"""The mergeable summary of a set of rows, behind threads, files, `partial_fit` and Dask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, largest, widened
from ..contract import DOUBLE, Contract, Rounding, is_well_conditioned, product_error
from .threads import on_bands

CONSTANT_WITHIN = 4  # rounding units
SQUARED_FROM = 64  # columns; with fewer, QR takes no longer
SHIFT_BEYOND = 8  # standard deviations; a nearer mean can be taken out after multiplying, at no real loss


class Centre(NamedTuple):
    """A mean in two parts. `shift` is subtracted from the data, exactly; the small `offset` can wait until later."""

    shift: Array
    offset: Array

    @property
    def mean(self) -> Array:
        return np.add(self.shift, self.offset)

    def for_dtype(self, dtype: np.dtype[np.generic]) -> Centre:
        """The same mean, with a shift that `dtype` holds exactly."""
        if dtype == DOUBLE.dtype or not np.count_nonzero(self.shift):
            return self
        shift = self.shift.astype(dtype).astype(float)
        return Centre(shift, self.offset + (self.shift - shift))

    def with_least_shift(self, deviations: Array) -> Centre:
        """The same mean, with a shift only in the columns whose mean is large."""
        shift = self.shift * (np.abs(self.mean) > SHIFT_BEYOND * deviations)
        return Centre(shift, (self.shift - shift) + self.offset)

    def columns(self, which: slice | Array) -> Centre:
        return Centre(self.shift[which], self.offset[which])


@dataclass(frozen=True)
class Moments:
    """Weight, mean and spread of some rows. `a + b` summarises the rows of both.

    The centred cross products are `scatter + F.T @ F`, where either may be absent. `scatter` is quick, but carries
    some `rounding`. F was never squared, so it keeps small components.
    """

    count: int  # rows of positive weight
    weight: float
    centre: Centre
    squares: Array  # centred sums of squares
    unit: (
        Array | None
    )  # powers of two in which squares and products are measured, where they would leave float64's range
    bounds: Array | None  # rows of minima and maxima, if any column might be constant; infinite for the other columns
    spacing: Array | float  # the relative rounding unit of the stored values; 0 for integers
    contract: Contract
    scatter: Array | None = None
    factor: tuple[Array, ...] = ()  # the rows of F, in pieces so that a merge copies none
    rounding: Rounding = Rounding()  # noqa: RUF009
    is_checked: bool = False  # that `scatter` resolves all of its directions; a sum of such scatters does too

    @property
    def has_products(self) -> bool:
        return self.scatter is not None or bool(self.factor)

    @property
    def units(self) -> Array | float:
        return 1.0 if self.unit is None else self.unit

    @property
    def constant(self) -> Array:
        """Which columns vary by no more than a few rounding units."""
        if self.bounds is None:
            return self.squares <= 0
        limit = (CONSTANT_WITHIN * self.spacing) * np.abs(self.centre.shift)
        return np.logical_or(self.squares <= 0, self.bounds[1] - self.bounds[0] < limit)

    def products(self) -> Array:
        """The centred cross products, as one matrix."""
        if not self.factor:
            assert self.scatter is not None
            return self.scatter
        rows = np.concatenate(self.factor)
        products: Array = rows.T @ rows
        return products if self.scatter is None else np.add(products, self.scatter, out=products)

    def with_rows(self, rows: Array) -> Moments:
        """Add the cross products of `rows`, given in this summary's units."""
        squares = self.squares + np.einsum("ij,ij->j", rows, rows)
        return replace(self, squares=squares, factor=(*self.factor, rows) if self.has_products else ())._compacted()

    def _compacted(self) -> Moments:
        """A factor that has grown tall is squared if that loses nothing, and otherwise made triangular."""
        d = len(self.squares)
        if sum(map(len, self.factor)) <= 2 * d + 32:
            return self
        if d >= SQUARED_FROM and not self.rounding.is_reduced:
            products, error = self.products(), max(self.rounding.bias, product_error(DOUBLE.dtype))
            if is_well_conditioned(products, error, DOUBLE.relative):
                return replace(self, scatter=products, factor=(), rounding=Rounding(error), is_checked=True)
        return replace(self, factor=(np.asarray(np.linalg.qr(np.concatenate(self.factor), mode="r")),))

    def squared(self) -> Moments:
        """With all cross products in `scatter`, taken as exact. Quick to merge, and enough for approximate results."""
        if not self.weight:
            return self
        return replace(self, scatter=self.products(), factor=(), rounding=Rounding(), is_checked=False)

    def held_as(self, factor: Array) -> Moments:
        """With all cross products in this exact factor."""
        return replace(self, scatter=None, factor=(factor,), rounding=Rounding())

    def repeated(self, times: int) -> Moments:
        """The `squared` summary of these rows, each taken so many times."""
        scatter = None if self.scatter is None else self.scatter * times
        return replace(self, weight=self.weight * times, squares=self.squares * times, scatter=scatter)

    def columns(self, which: Array) -> Moments:
        """The summary of some columns, in the order given."""
        return replace(
            self,
            centre=self.centre.columns(which),
            squares=self.squares[which],
            unit=None if self.unit is None else self.unit[which],
            bounds=None if self.bounds is None else self.bounds[:, which],
            spacing=np.broadcast_to(self.spacing, self.squares.shape)[which],
            scatter=None if self.scatter is None else self.scatter[np.ix_(which, which)],
            factor=tuple(rows[:, which] for rows in self.factor),
        )

    def among_zeros(self, columns: Array, width: int) -> Moments:
        """The summary, without products, of rows so wide that are zero outside these columns."""
        wide = partial(widened, columns=columns, width=width)
        return replace(
            self,
            centre=Centre(*map(wide, self.centre)),
            squares=wide(self.squares),
            unit=None if self.unit is None else wide(self.unit, others=1),
            bounds=None if self.bounds is None else wide(self.bounds),
            scatter=None,
            factor=(),
        )

    @staticmethod
    def side_by_side(parts: Sequence[Moments]) -> Moments:
        """The summary, without products, of the same rows from those of their blocks of columns."""

        def joined(field: Callable[[Moments], Array | float | None], otherwise: Any, *rows: int) -> Array:
            values = (otherwise if (value := field(part)) is None else value for part in parts)
            return np.hstack([np.broadcast_to(v, (*rows, len(p.squares))) for v, p in zip(values, parts, strict=True)])

        return replace(
            parts[0],
            centre=Centre(*map(np.concatenate, zip(*(part.centre for part in parts), strict=True))),
            squares=np.concatenate([part.squares for part in parts]),
            unit=joined(lambda part: part.unit, 1.0) if any(part.unit is not None for part in parts) else None,
            bounds=joined(lambda part: part.bounds, [[-np.inf], [np.inf]], 2),
            spacing=joined(lambda part: part.spacing, 0.0),
        )

    def about_zero(self) -> Moments:
        """Squares and products about zero rather than about the mean."""
        mean = self.centre.mean
        extreme = self.unit is not None or np.abs(mean).max() > 1e100
        sizes = np.maximum(np.abs(mean), self.units * (self.squares > 0))  # a constant column's unit says nothing
        summary = self._in_units(power_of_two(sizes)) if extreme else self
        summary = summary.with_rows(np.sqrt(self.weight) * (mean / summary.units)[None])
        return replace(summary, centre=Centre(np.zeros_like(mean), np.zeros_like(mean)))

    def __add__(self, other: Moments) -> Moments:
        if not self.weight or not other.weight:
            return self if self.weight else other
        shift, offset = self.centre
        step = (other.centre.shift - shift) + (other.centre.offset - offset)
        a, b, size = self, other, largest(np.abs(step))
        if a.unit is not None or b.unit is not None or size > 1e100 or 0 < size < 1e-100:
            spreads = (np.sqrt(side.squares) * side.units for side in (a, b))
            unit = power_of_two(np.maximum.reduce([np.abs(step), *spreads]))
            a, b = a._in_units(unit), b._in_units(unit)
        weight = a.weight + b.weight
        # Move the shift with the mean: it may have started at a single, unusual row.
        moved = offset + step * (b.weight / weight)
        new_shift = shift + moved
        merged = Moments(
            count=a.count + b.count,
            weight=weight,
            centre=Centre(new_shift, moved - (new_shift - shift)),
            squares=a.squares + b.squares,
            unit=a.unit,
            bounds=None if a.bounds is None or b.bounds is None else np.sort([*a.bounds, *b.bounds], axis=0)[[0, 3]],
            spacing=np.maximum(a.spacing, b.spacing),
            contract=a.contract if a.contract == b.contract else DOUBLE,
            scatter=_added(a.scatter, b.scatter),
            factor=a.factor + b.factor,
            rounding=_merged_rounding(a, b),
            is_checked=all(side.is_checked or side.scatter is None for side in (a, b)),
        )
        # The step between the means can dwarf all else, so it stays in the factor.
        return merged.with_rows((step / a.units * np.sqrt(a.weight * (b.weight / weight)))[None])

    def _in_units(self, unit: Array) -> Moments:
        ratio = np.divide(self.units, unit, out=np.zeros_like(unit), where=self.squares > 0)
        return replace(
            self,
            unit=unit,
            squares=self.squares * ratio * ratio,
            scatter=None if self.scatter is None else self.scatter * ratio * ratio[:, None],
            factor=tuple(rows * ratio for rows in self.factor),
        )


def _added(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return b if a is None else a
    total = np.empty(a.shape)
    on_bands(lambda band: np.add(a[band], b[band], out=total[band]), len(total))
    return total


def _merged_rounding(a: Moments, b: Moments) -> Rounding:
    """Rounding to integers is coarse in a short batch, so each side's counts by its part of the diagonal."""
    (a_bias, a_noise), (b_bias, b_noise) = a.rounding, b.rounding
    if not (a_noise or b_noise):
        return Rounding(max(a_bias, b_bias))
    of_a, of_b = (side.squares / np.maximum(a.squares + b.squares, 1e-300) for side in (a, b))
    return Rounding(largest(a_bias * of_a + b_bias * of_b), largest(np.hypot(a_noise * of_a, b_noise * of_b)))


def power_of_two(sizes: Array) -> Array:
    """A power of two near each size (1 for 0), so that dividing by it is exact."""
    return np.where(sizes > 0, np.ldexp(0.5, np.frexp(sizes)[1]), 1.0)
