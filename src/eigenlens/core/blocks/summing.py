"""From a block's raw sums to its summary: choosing the shift, rescuing extreme units, and spotting constant columns."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import EigenlensError
from ..contract import DOUBLE, SINGLE
from ..moments import CONSTANT_WITHIN, Centre, Moments, power_of_two
from ..threads import spans
from ..types import Array, largest

if TYPE_CHECKING:
    from .base import Block

SHIFT_ROUNDS = 24  # each gains some digits; more than one is needed only if the guess came from rows without weight

# A squared distance from origin to mean, in variances, past which sums are taken again. float64 has digits to spare.
FAR_SHIFT = {DOUBLE.dtype: 64.0, SINGLE.dtype: 4.0}

# Sums of squares below the first figure have lost digits to underflow, as have those of values below the second.
UNDERFLOW = {DOUBLE.dtype: (1e-240, 1e-100), SINGLE.dtype: (1e-24, 1e-10)}


class Sums(NamedTuple):
    """Weighted sums of rows less an origin: first powers, and squares (a vector) or cross products (a matrix)."""

    linear: Array
    quadratic: Array
    error: float
    noise: float = 0.0

    @property
    def squares(self) -> Array:
        return self.quadratic if self.quadratic.ndim == 1 else self.quadratic.diagonal()


def summarize(block: Block, products: bool, dtype: np.dtype[Any], rough: bool) -> Moments:
    n, weights = block.shape[0], block.weights
    count, weight = (n, float(n)) if weights is None else (int(np.count_nonzero(weights)), float(weights.sum()))
    if not weight:
        nothing = np.zeros(block.shape[1])
        return Moments(0, 0.0, Centre(nothing, nothing), nothing, None, None, 0.0, block.contract)
    with np.errstate(all="ignore"):
        origin, unit = _representable(block, block.guess_origin(dtype), dtype), None
        sums = block.sums(origin, unit, products, dtype, rough)
        if _out_of_range(block, origin, sums, weight, dtype):
            origin, dtype = np.where(np.isfinite(origin), origin, 0), DOUBLE.dtype
            unit = _units(block, origin)
            sums = block.sums(origin, unit, products, dtype, rough)
            if not np.isfinite(sums.squares).all():
                raise EigenlensError("The values are too large to subtract in float64. Divide them by a constant.")
        for _ in range(SHIFT_ROUNDS):
            mean = sums.linear / weight
            excess = sums.linear * mean
            squares = np.maximum(sums.squares - excess, 0)
            distances = excess / np.maximum(squares, 1e-300)
            if (farthest := largest(distances)) <= FAR_SHIFT[dtype]:
                break
            better = _representable(block, origin + (mean if unit is None else mean * unit), dtype)
            better = np.where(distances > FAR_SHIFT[dtype], better, origin)
            if np.array_equal(better, origin):
                break
            origin, unit = better, None if unit is None else _units(block, better)
            sums = block.sums(origin, unit, products, dtype, rough)
        bounds = _bounds(block, origin, sums.squares, squares, weight, unit)
        scatter = sums.quadratic if products else None
        for span in spans(len(mean), 64) if products else ():  # in bands, which stay in the cache
            band = sums.quadratic[span]
            band -= sums.linear[span, None] * mean
    growth = 1 + min(farthest, FAR_SHIFT[dtype])  # the errors are those of the larger sums, before the mean came out
    centre = Centre(origin, mean if unit is None else mean * unit)
    errors = sums.error * growth, sums.noise * growth
    return Moments(count, weight, centre, squares, unit, bounds, block.spacing, block.contract, scatter, (), *errors)


def _units(block: Block, origin: Array) -> Array:
    block.require_finite()
    low, high = block.extremes(np.arange(len(origin)))
    return power_of_two(np.maximum(np.abs(low - origin), np.abs(high - origin)))


def _representable(block: Block, origin: Array, dtype: np.dtype[Any]) -> Array:
    if block.dtype.kind != "f":
        return np.rint(origin)
    return origin if dtype == DOUBLE.dtype else origin.astype(dtype).astype(float)


def _out_of_range(block: Block, origin: Array, sums: Sums, weight: float, dtype: np.dtype[Any]) -> bool:
    tiny_square, tiny_value = UNDERFLOW[dtype]
    squares = sums.squares
    if not (tiny_square < largest(squares) < 1e240 and math.isfinite(sums.linear.dot(sums.linear))):
        return block.dtype.kind == "f"
    if squares[squares.argmin()] > tiny_square:
        return False
    size = np.abs(origin) + np.abs(sums.linear) / weight
    return bool(np.any((squares < tiny_square) & ((squares > 0) | ((size > 0) & (size < tiny_value)))))


def _bounds(block: Block, origin: Array, raw: Array, squares: Array, weight: float, unit: Array | None) -> Array | None:
    """Extremes where they decide whether a column is constant: one odd value in a million adds little spread."""
    deviation = np.sqrt(squares) if unit is None else np.sqrt(squares) * unit
    flat = deviation <= (CONSTANT_WITHIN * weight**0.5 * block.spacing) * np.abs(origin)
    if not np.count_nonzero(flat):
        return None
    bounds = np.where(flat, origin, [[-np.inf], [np.inf]])
    if len(unsure := np.flatnonzero(flat & (raw > 0))):
        bounds[:, unsure] = block.extremes(unsure)
    return bounds
