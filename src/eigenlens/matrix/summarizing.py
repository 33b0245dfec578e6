"""From a block's raw sums to its moments: choosing the shift, rescuing extreme units, and spotting constant columns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..arrays import Array, largest
from ..contract import DOUBLE, SINGLE, Precision, Rounding
from ..errors import EigenlensError
from . import threads
from .block import Block, Sums, require_finite, to_numpy
from .device import HOST
from .moments import CONSTANT_WITHIN, Centre, Moments, power_of_two

SHIFT_ROUNDS = 24  # each gains some digits; more than one is needed only if the guess came from rows without weight

# A squared distance from shift to mean, in variances, past which sums are taken again. float64 has digits to spare.
FAR_SHIFT = {DOUBLE.dtype: 64.0, SINGLE.dtype: 4.0}

# Sums of squares below the first figure have lost digits to underflow, as have those of values below the second.
UNDERFLOW = {DOUBLE.dtype: (1e-240, 1e-100), SINGLE.dtype: (1e-24, 1e-10)}


def summarize(block: Block, cross_products: bool, precision: Precision = Precision.FLOAT64) -> Moments:
    """The mean and the centred squares, with all cross products if asked."""
    n, weights = block.shape[0], block.weights
    count, weight = (n, float(n)) if weights is None else (int(np.count_nonzero(weights)), float(weights.sum()))
    if not weight:
        nothing = np.zeros(block.shape[1])
        return Moments(0, 0.0, Centre(nothing, nothing), nothing, None, None, 0.0, block.contract)
    precision = precision if block.is_dense and block.device is HOST else Precision.FLOAT64
    with np.errstate(all="ignore"):
        shift, unit = _representable(block, _guess_mean(block), precision.dtype), None
        sums = block.sums(shift, unit, precision, cross_products)
        if _out_of_range(block, shift, sums, weight, precision.dtype):
            shift, precision = np.where(np.isfinite(shift), shift, 0), Precision.FLOAT64
            unit = _units(block, shift)
            sums = block.sums(shift, unit, precision, cross_products)
            if not np.isfinite(sums.squares).all():
                raise EigenlensError("The values are too large to subtract in float64. Divide them by a constant.")
        far = FAR_SHIFT[precision.dtype]
        for _ in range(SHIFT_ROUNDS):
            mean = sums.linear / weight
            excess = sums.linear * mean
            squares = np.maximum(sums.squares - excess, 0)
            distances = excess / np.maximum(squares, 1e-300)
            if (farthest := largest(distances)) <= far:
                break
            better = _representable(block, shift + (mean if unit is None else mean * unit), precision.dtype)
            better = np.where(distances > far, better, shift)
            if np.array_equal(better, shift):
                break
            shift, unit = better, None if unit is None else _units(block, better)
            sums = block.sums(shift, unit, precision, cross_products)
        bounds = _bounds(block, shift, sums.squares, squares, weight, unit)
        scatter = _without_mean(sums, mean) if cross_products else None
    growth = 1 + min(farthest, far)  # the errors are those of the larger sums, before the mean came out
    centre = Centre(shift, mean if unit is None else mean * unit)
    rounding = Rounding(sums.rounding.bias * growth, sums.rounding.noise * growth)
    return Moments(count, weight, centre, squares, unit, bounds, block.spacing, block.contract, scatter, (), rounding)


def _without_mean(sums: Sums, mean: Array) -> Array:
    def subtract(band: slice) -> None:
        sums.quadratic[band] -= sums.linear[band, None] * mean

    threads.on_bands(subtract, len(mean))
    return sums.quadratic


def _guess_mean(block: Block) -> Array:
    """From rows spread over the block; exactly the value of a constant column. Sparse columns are not shifted."""
    if not block.is_dense:
        return np.zeros(block.shape[1])
    step = (block.shape[0] // (96 if block.compiled else 24)) | 1
    sample = np.asarray(block.values[::step], float) if type(block.values) is np.ndarray else to_numpy(block[::step])
    return sample[0] + np.add.reduce(sample - sample[0]) / len(sample)


def _extremes(block: Block, columns: Array | None = None) -> Array:
    """Over the rows that have any weight."""
    block = block if columns is None else block[:, columns]
    return (block if block.weights is None or block.weights.all() else block[np.flatnonzero(block.weights)]).extremes()


def _units(block: Block, shift: Array) -> Array:
    require_finite(block)
    return power_of_two(np.abs(_extremes(block) - shift).max(axis=0))


def _representable(block: Block, shift: Array, dtype: np.dtype[Any]) -> Array:
    if block.dtype.kind != "f":
        return np.rint(shift)
    return shift if dtype == DOUBLE.dtype else shift.astype(dtype).astype(float)


def _out_of_range(block: Block, shift: Array, sums: Sums, weight: float, dtype: np.dtype[Any]) -> bool:
    tiny_square, tiny_value = UNDERFLOW[dtype]
    squares = sums.squares
    if not (tiny_square < largest(squares) < 1e240 and math.isfinite(sums.linear.dot(sums.linear))):
        return block.dtype.kind == "f"
    if squares[squares.argmin()] > tiny_square or block.dtype.kind != "f":
        return False
    size = np.abs(shift) + np.abs(sums.linear) / weight
    if np.any((squares < tiny_square) & ((squares > 0) | ((size > 0) & (size < tiny_value)))):
        return True
    # A column that seems to hold only zeros may hold tiny values whose sum cancels, and whose squares underflow.
    unseen = np.flatnonzero((squares == 0) & (size == 0))
    return len(unseen) > 0 and block.dtype.itemsize >= dtype.itemsize and bool(_extremes(block, unseen).any())


def _bounds(block: Block, shift: Array, raw: Array, squares: Array, weight: float, unit: Array | None) -> Array | None:
    """Extremes where they decide whether a column is constant: one odd value in a million adds little spread."""
    deviation = np.sqrt(squares) if unit is None else np.sqrt(squares) * unit
    flat = deviation <= (CONSTANT_WITHIN * weight**0.5 * block.spacing) * np.abs(shift)
    if not np.count_nonzero(flat):
        return None
    bounds = np.where(flat, shift, [[-np.inf], [np.inf]])
    if len(unsure := np.flatnonzero(flat & (raw > 0))):
        bounds[:, unsure] = _extremes(block, unsure)
    return bounds
