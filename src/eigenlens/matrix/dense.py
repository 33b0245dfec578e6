"""Blocks of NumPy data: one array in any layout, or the separate columns of a data frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE, SINGLE, Precision, Rounding, blas_error, product_error
from . import memory, threads
from .arithmetic import column_sums, less_outer, mirrored, placed
from .block import Affine, Block, Cost, Sums, require_finite, spacing_of, to_numpy
from .device import Index
from .moments import Centre
from .native import calls
from .native.loader import is_usable, or_numpy
from .threads import spans

INTEGERS_FROM = 96  # columns; below this, rounding to integers takes longer than it saves
BLAS_FROM = 1200  # columns; above this, BLAS forms cross products in float64 as fast as the kernel
WIDEST_FUSED = 2**14  # columns; past this, a block of d-vectors no longer stays in the cache beside the rows
TINY = 2**12  # cells; for fewer, walking through tiles takes longer than the arithmetic
SUMMED_AT_ONCE = 2**16  # rows
HUGE_INTEGER = 2.0**50  # around a larger shift, float64 may not hold every value
THREADED_FROM = 500_000  # cells


class DenseBlock(Block):
    """A two-dimensional array of any real dtype, byte order and strides."""

    compiled_from = 1_000_000
    threaded_from = THREADED_FROM

    def __init__(self, values: Any, weights: Array | None = None, first_row: int = 0) -> None:
        super().__init__(values, values.dtype, weights, first_row)

    def cost(self) -> Cost:
        (n, d), dtype, compiled = self.shape, self.contract.dtype, self._has_kernels
        flop = dtype.itemsize / (500 if not compiled else 580 if calls.lanes(DOUBLE.dtype) >= 8 else 340)
        product = 0.8 if compiled else 0.8 + dtype.itemsize / 10
        if compiled and (d > WIDEST_FUSED or not self._has_contiguous_rows()):
            product *= 1.35  # two passes
        precisions = list(Precision) if self._takes_integers() else [Precision.FLOAT32, Precision.FLOAT64]
        if dtype == DOUBLE.dtype or not self.compiled or (self._takes_integers() and self.dtype.itemsize == 1):
            precisions = [Precision.FLOAT64]
        squaring = flop / 2 if self._takes_integers() and dtype == SINGLE.dtype else flop
        vectors = 64 // dtype.itemsize  # a cache line of them
        return Cost(n * d * (d * squaring + 2.5), n * d * (n * flop + 5), n * d * product, vectors, tuple(precisions))

    def shifted(self, shift: Array, dtype: np.dtype[Any]) -> Array:
        return self._shift_into(self._buffer(self.shape[0], dtype), self.values, shift)

    def extremes(self) -> Array:
        values, fold = self.values, 64
        if values.flags.c_contiguous and len(values) >= fold * fold and values.shape[1] < 256:
            # NumPy starts its loop afresh for each row, so short ones are laid end to end.
            folded = values[: len(values) // fold * fold].reshape(-1, fold * values.shape[1])
            parts = [values[-fold:], folded.min(axis=0).reshape(fold, -1), folded.max(axis=0).reshape(fold, -1)]
            values = np.concatenate(parts)
        return np.array([values.min(axis=0), values.max(axis=0)], float)

    @or_numpy
    def sums(self, shift: Array, unit: Array | None, precision: Precision, cross_products: bool) -> Sums:
        d, is_exact = len(shift), self.dtype.itemsize == 1
        integers = cross_products and (is_exact or precision is Precision.INT16) and self._takes_integers()
        is_plain = self.weights is None and unit is None
        if is_plain and cross_products and self.cells < TINY:
            rows = self.shifted(shift, DOUBLE.dtype)
            return Sums(
                column_sums(np.ones(len(rows)), rows), rows.T.dot(rows), Rounding(blas_error(DOUBLE.dtype, len(rows)))
            )
        suits_blas = cross_products and d > BLAS_FROM and precision is Precision.FLOAT64 and not integers
        if suits_blas or not (is_plain and self._has_kernels):
            return super().sums(shift, unit, precision, cross_products)
        dtype = SINGLE.dtype if integers else precision.dtype
        parts = ((part, rest) for _, part, rest in self._readable(shift, dtype, SUMMED_AT_ONCE))
        if not cross_products:
            return Sums(*sum(np.array(calls.column_squares(*part, dtype)) for part in parts))  # type: ignore[misc]
        scatter = calls.Scatter(d, dtype, integers)
        for part in parts:
            scatter.add(*part, whole_numbers=is_exact)
        if dtype == DOUBLE.dtype or (integers and is_exact):
            rounding = Rounding(product_error(DOUBLE.dtype))
        elif integers:
            rounding = Rounding(3 * (noise := scatter.rounding_error()) + 2e-7, noise)
        else:
            rounding = Rounding(product_error(dtype, scatter.depth))
        linear, lower = scatter.result()
        return Sums(linear, mirrored(lower), rounding)

    @or_numpy
    def product(self, mapping: Affine, out: Array | None = None) -> Array:
        shift, matrix, addend, dtype = mapping
        (n, d), k = self.shape, matrix.shape[1]
        out = np.empty((n, k), dtype) if out is None else out
        suits_kernel = d <= 256 or self._has_contiguous_rows()  # longer rows of a column-major table are not copied
        if not (self._has_kernels and k > 1 and suits_kernel and calls.fits_panels(n, d, k)):
            return super().product(mapping, out)
        for span, part, rest in self._readable(shift, dtype, n):
            if not calls.affine(part, rest, matrix, addend, out[span]):
                require_finite(self)
        return out

    @or_numpy
    def normal_product(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        operand = vectors.astype(dtype, copy=False)
        if not (self._has_kernels and calls.is_thin(operand) and self._has_contiguous_rows()):
            return super().normal_product(centre, vectors, dtype)
        shift, offset = centre.for_dtype(dtype)
        total, sums = calls.normal_product(self.values, shift, operand, offset @ vectors, self.weights)
        return less_outer(total, offset, sums)

    @property
    def _has_kernels(self) -> bool:
        return self.compiled and is_usable()

    def _takes_integers(self) -> bool:
        is_suited = self.contract == SINGLE and self.weights is None and self.shape[1] >= INTEGERS_FROM
        return is_suited and self._has_kernels and calls.integers_are_faster()

    def _has_contiguous_rows(self) -> bool:
        return calls.can_read(self.values) and self.values.strides[1] == self.values.itemsize

    def _is_column_major(self) -> bool:
        down, across = self.values.strides
        return abs(down) < abs(across)

    def _buffer(self, rows: int, dtype: np.dtype[Any]) -> Array:
        return np.empty((rows, self.shape[1]), dtype, "F" if self._is_column_major() else "C")

    def _shift_into(self, out: Array, values: Any, shift: Array) -> Array:
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and np.abs(shift).max(initial=0) > HUGE_INTEGER:
            # float64 holds neither such integers nor, otherwise, their differences. It holds both of these parts.
            low_bits = values & 2047
            np.subtract(values - low_bits, shift, out=out)
            return np.add(out, low_bits, out=out)
        if not np.count_nonzero(shift):
            out[:] = values
            return out
        is_wider = values.dtype.kind == "f" and values.dtype.itemsize > out.itemsize
        return np.subtract(values, shift if is_wider else shift.astype(out.dtype, copy=False), out=out)

    def _tile_height(self, width: int) -> int:
        least = 512 if self._is_column_major() or width > 32 else 32  # so as to read memory in long runs
        return max(least, self.tile_cells // max(self.shape[1], width, 1) // 16 * 16)

    def _tiles(
        self, shift: Array, dtype: np.dtype[Any], width: int = 0, height: int | None = None
    ) -> Iterator[tuple[slice, Array]]:
        values, n = self.values, self.shape[0]
        is_ready = calls.can_read(values) and values.dtype == dtype and values.itemsize in values.strides
        if is_ready and not np.count_nonzero(shift):
            return ((span, values[span]) for span in spans(n, height or max(2048, self._tile_height(width))))
        # The spare rows keep the columns of a column-major tile from lying a power of two apart.
        height = height or self._tile_height(width)
        buffer = self._buffer(min(height + 16, n), dtype)
        return (
            (span, self._shift_into(buffer[: span.stop - span.start], values[span, :], shift))
            for span in spans(n, height)
        )

    def _multiply(self, tile: Array, operand: Array, out: Array | None = None) -> Array:
        return _thin_product(tile, operand, out) if self.compiled else np.matmul(tile, operand, out=out)

    def _readable(self, shift: Array, dtype: np.dtype[Any], most: int) -> Iterator[tuple[slice, Array, Array]]:
        """Up to `most` rows at a time in a form that kernels read, and what is still to be subtracted from them."""
        if calls.can_read(self.values):
            return ((span, self.values[span], shift) for span in spans(self.shape[0], most))
        height = -(-self._tile_height(0) // calls.INTEGER_DEPTH) * calls.INTEGER_DEPTH
        return ((span, tile, np.zeros(len(shift))) for span, tile in self._tiles(shift, dtype, height=height))


@or_numpy
def _thin_product(a: Array, b: Array, out: Array | None = None) -> Array:
    return placed(calls.multiply(a, b), out) if is_usable() and calls.is_thin(b) else np.matmul(a, b, out=out)


def multiply(a: Array, b: Array) -> Array:
    """`a @ b` on our threads, in the precision of `a`, which is the larger."""
    (m, depth), b = a.shape, b.astype(a.dtype, copy=False)
    if a.size < THREADED_FROM and a.size * b.shape[1] < 64 * THREADED_FROM:
        return a @ b
    product = _thin_product if a.size >= THREADED_FROM else np.matmul
    workers = min(threads.count(), max(2, a.size * max(16, b.shape[1]) // (8 * THREADED_FROM)))
    if 4 * m < depth:  # a small result, so each thread takes a part of the sum
        return np.sum(threads.run(lambda span: product(a[:, span], b[span]), threads.split(depth, workers)), axis=0)
    out = np.empty((m, b.shape[1]), a.dtype)
    threads.run(lambda span: product(a[span], b, out[span]), threads.split(m, workers))
    return out


def stacked(blocks: Sequence[Block]) -> DenseBlock:
    """A copy of the rows of all blocks, in their contract's precision."""
    values = np.concatenate([as_array(block) for block in blocks], dtype=blocks[0].contract.dtype)
    whole = DenseBlock(values, None, blocks[0].first_row)
    if any(block.weights is not None for block in blocks):
        whole.weights = np.concatenate([np.ones(b.shape[0]) if b.weights is None else b.weights for b in blocks])
    whole.spacing = np.maximum(blocks[0].spacing, whole.spacing)
    return whole


def as_array(block: Block) -> Array:
    """The values, to be read only: without a copy if they are one array."""
    return block.values if type(block.values) is np.ndarray else to_numpy(block)


class Columns:
    """Equally long one-dimensional arrays, seen as the columns of one table."""

    def __init__(self, arrays: Sequence[Array], dtype: np.dtype[Any] | None = None) -> None:
        self.arrays = arrays
        self.shape = (len(arrays[0]), len(arrays))
        self.dtype = dtype or np.result_type(*{array.dtype for array in arrays})
        self.strides = (1, 2)  # column-major

    def __getitem__(self, key: tuple[Index, Index]) -> Columns:
        rows, columns = key
        chosen = self.arrays[columns] if isinstance(columns, slice) else [self.arrays[column] for column in columns]
        return Columns([array[rows] for array in chosen], self.dtype)


class ColumnBlock(DenseBlock):
    """A data frame's columns where they lie, each with its own dtype."""

    tile_cells = 2**20

    def __init__(self, arrays: Sequence[Array], weights: Array | None = None, first_row: int = 0) -> None:
        super().__init__(Columns(arrays), weights, first_row)
        self.spacing = np.array([spacing_of(array.dtype) for array in arrays])

    def extremes(self) -> Array:
        return np.array([(array.min(), array.max()) for array in self.values.arrays], float).T

    def gathered(self) -> DenseBlock:
        """One array, unless that would be far larger or lose digits. Gathering takes longer than a product."""
        dtype, arrays = self.contract.dtype, self.values.arrays
        size = self.cells * dtype.itemsize
        if size > 2 * sum(array.nbytes for array in arrays) or not memory.fits(4 * size):
            return self
        whole = DenseBlock(self.shifted(np.zeros(len(arrays)), dtype), self.weights, self.first_row)
        whole.compiled, whole.spacing = self.compiled, self.spacing
        return whole if max(whole.values.max(), -whole.values.min()) < HUGE_INTEGER else self

    def _tile_height(self, width: int) -> int:
        return max(4096, super()._tile_height(width))  # each column of each tile is a Python call

    def _shift_into(self, out: Array, values: Any, shift: Array) -> Array:
        if np.can_cast(values.dtype, out.dtype) and np.abs(shift).max() <= HUGE_INTEGER:  # then one call will do
            np.concatenate([array[None] for array in values.arrays], out=out.T)
            return super()._shift_into(out, out, shift) if shift.any() else out
        for column, array in enumerate(values.arrays):
            super()._shift_into(out[:, column, None], array[:, None], shift[column : column + 1])
        return out
