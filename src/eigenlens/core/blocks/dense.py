"""Blocks of NumPy data: one array in any layout, or the separate columns of a data frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from .. import memory, narrow, threads
from ..contract import DOUBLE, SINGLE, blas_error, product_error
from ..kernels import calls
from ..moments import SHIFT_BEYOND, Centre
from ..threads import spans
from ..types import Array
from .base import WIDEST_FUSED, Affine, Block, Work, block_size, ones, spacing_of
from .summing import FAR_SHIFT, Sums

INTEGERS_FROM = 96  # columns; below this, rounding to integers takes longer than it saves
BLAS_FROM = 1200  # columns; above this, BLAS forms cross products as fast as the float kernel
TINY = 2**12  # cells; for fewer, walking through tiles takes longer than the arithmetic
COPIED_COLUMNS = 256  # of a column-major table; more are quicker read where they lie, unless they must be shifted
SUMMED_AT_ONCE = 2**16  # rows
HUGE_INTEGER = 2.0**50  # around a larger origin, float64 may not hold every value


class DenseBlock(Block):
    """A two-dimensional array of any real dtype, byte order and strides."""

    compiled_from = 1_000_000
    threaded_from = 500_000

    def __init__(self, values: Any, weights: Array | None = None, first_row: int = 0) -> None:
        super().__init__(values, values.dtype, weights, first_row)

    def work(self, dtype: np.dtype[Any], rough: bool) -> Work:
        n, d = self.shape
        flop = dtype.itemsize / (340 if self.compiled else 500)  # a small block has the threads of BLAS
        if self.compiled and calls.lanes(DOUBLE.dtype) >= 8:
            flop /= 1.7  # wider registers do little for a product, which waits for memory
        integers = (rough or self.dtype.itemsize == 1) and self._uses_integers(dtype)
        product = 0.8 if self.compiled else 0.8 + dtype.itemsize / 10
        if self.compiled and (d > WIDEST_FUSED or not self._has_contiguous_rows()):
            # Two passes, and maybe a third to shift.
            product *= 1.35 if self._is_ready(self._far_columns, dtype) else 2.4
        return Work(
            n * d * (d * flop * (0.5 if integers else 1) + 2.5),
            n * d * (n * flop + 5),
            n * d * product,
            block_size(dtype),
        )

    @cached_property
    def _far_columns(self) -> Array:
        """Which ones are likely to need a shift."""
        with np.errstate(all="ignore"):
            sample = np.asarray(self._sample((self.shape[0] // 24) | 1), float)
            return np.greater(np.abs(sample.mean(axis=0)), 2 * SHIFT_BEYOND * sample.std(axis=0))

    def guess_origin(self, dtype: np.dtype[Any]) -> Array:
        """Zero, if that is near enough: without a kernel, shifting takes a copy."""
        origin = super().guess_origin(dtype)
        if self.compiled or self.cells < 16 * TINY or self.dtype.kind != "f":
            return origin
        is_near = origin**2 <= 0.6 * FAR_SHIFT[dtype] * np.var(self._sample((self.shape[0] // 48) | 1), 0, float)
        return np.zeros_like(origin) if is_near.all() else origin

    def shifted(self, origin: Array, dtype: np.dtype[Any]) -> Array:
        return self._shift_into(self._buffer(self.shape[0], dtype), self.values, origin)

    def _buffer(self, rows: int, dtype: np.dtype[Any]) -> Array:
        down, across = self.values.strides
        return np.empty((rows, self.shape[1]), dtype, "F" if abs(down) < abs(across) else "C")

    def _shift_into(self, out: Array, values: Any, origin: Array) -> Array:
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and np.abs(origin).max() > HUGE_INTEGER:
            # float64 holds neither such integers nor, otherwise, their differences. It holds both of these parts.
            low_bits = values & 2047
            np.subtract(values - low_bits, origin, out=out)
            return np.add(out, low_bits, out=out)
        if not np.count_nonzero(origin):
            out[:] = values
            return out
        wide = values.dtype.kind == "f" and values.dtype.itemsize > out.itemsize
        return narrow.with_row(np.subtract, values, origin if wide else origin.astype(out.dtype, copy=False), out)

    def tiles(self, origin: Array, dtype: np.dtype[Any], width: int = 0) -> Iterator[tuple[slice, Array]]:
        rows = self._tile_rows(width)
        return self._tiles(origin, dtype, max(rows, 2048) if self._is_ready(origin, dtype) else rows)

    def _is_ready(self, origin: Array, dtype: np.dtype[Any]) -> bool:
        """Whether the values can be multiplied where they lie."""
        values = self.values
        return (
            not np.count_nonzero(origin)
            and calls.can_read(values)
            and values.dtype == dtype
            and values.itemsize in values.strides
        )

    def _tile_rows(self, width: int) -> int:
        down, across = self.values.strides
        by_columns = abs(down) < abs(across)  # then a tile must be tall, to read memory in long runs
        return max(512 if by_columns or width > 32 else 32, self.tile_cells // max(self.shape[1], width) // 16 * 16)

    def _tiles(self, origin: Array, dtype: np.dtype[Any], rows: int) -> Iterator[tuple[slice, Array]]:
        # The spare rows keep the columns of a column-major tile from lying a power of two apart.
        buffer = None if self._is_ready(origin, dtype) else self._buffer(min(rows + 16, self.shape[0]), dtype)
        for span in spans(self.shape[0], rows):
            part = self.values[span, :]
            yield span, part if buffer is None else self._shift_into(buffer[: part.shape[0]], part, origin)

    def _tiles_to_square(self, origin: Array, dtype: np.dtype[Any], products: bool) -> Iterator[tuple[slice, Array]]:
        # Adding up d x d results costs as much as a few hundred rows. Short float32 sums keep their error small.
        rows = max(2048 if products else 32, 2**17 // self.shape[1])
        if dtype == SINGLE.dtype:
            return self._tiles(origin, dtype, min(rows, 8192 if products else 256))
        return self._tiles(origin, dtype, SUMMED_AT_ONCE if products and self._is_ready(origin, dtype) else rows)

    def operand(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        vectors = vectors.astype(dtype, copy=False)
        return calls.in_registers(vectors, dtype) if self.compiled and calls.is_thin(vectors) else vectors

    def times(self, tile: Array, vectors: Array) -> Array:
        return calls.multiply(tile, vectors) if self.compiled and calls.is_thin(vectors) else tile @ vectors

    def transposed_times(self, tile: Array, vectors: Array) -> Array:
        return self.times(tile.T, vectors)

    def cross_products(self, rows: Array) -> Array:
        return narrow.cross_products(rows)

    def affine(self, mapping: Affine, out: Array | None = None) -> Array:
        origin, matrix, shift, dtype = mapping
        (n, d), k = self.shape, matrix.shape[1]
        out = np.empty((n, k), dtype) if out is None else out
        if self.compiled and k > 1 and self._suits_affine_kernel(origin, k, dtype):
            for span, part, left in self._readable(origin, dtype, n):
                if not calls.affine(part, left, matrix, shift, out[span]):
                    self.require_finite()
        elif n * k > 2 * d * (n + k) + 8 * TINY:
            self._expand(origin, np.vstack([matrix, shift], dtype=dtype), out)
        else:
            super().affine(mapping, out)
        return out

    def _suits_affine_kernel(self, origin: Array, k: int, dtype: np.dtype[Any]) -> bool:
        (n, d), can_read = self.shape, calls.can_read(self.values)
        if can_read and calls.is_few(self.values, origin, k, dtype):
            return True
        if not calls.fits_panels(n, d, k):
            return False
        if d <= COPIED_COLUMNS or self._has_contiguous_rows():
            return True
        return can_read and self.values.strides[0] == self.values.itemsize and bool(origin.any())

    def _expand(self, origin: Array, operand: Array, out: Array) -> None:
        """For a result far larger than its factors: a column of ones adds the shift, and saves a pass over it."""
        n, d = self.shape
        buffer = np.ones((min(n, 4096), d + 1), out.dtype, "F" if d <= narrow.SHORT_ROW else "C")
        with np.errstate(invalid="ignore", over="ignore"):
            for span in spans(n, len(buffer)):
                rows = buffer[: span.stop - span.start]
                self._shift_into(rows[:, :d], self.values[span, :], origin)
                if not self.is_finite(rows):
                    self.require_finite()
                np.matmul(rows, operand, out=out[span])

    def _readable(self, origin: Array, dtype: np.dtype[Any], most: int) -> Iterator[tuple[slice, Array, Array]]:
        """Up to `most` rows at a time in a form that kernels read, and what is still to be subtracted from them."""
        if calls.can_read(self.values):
            return ((span, self.values[span], origin) for span in spans(self.shape[0], most))
        rows = -(-self._tile_rows(0) // calls.INTEGER_DEPTH) * calls.INTEGER_DEPTH
        return ((span, tile, np.zeros(len(origin))) for span, tile in self._tiles(origin, dtype, rows))

    def _affine_tile(self, tile: Array, operand: Array, shift: Array, out: Array | None) -> Array:
        if self.compiled and calls.is_thin(operand):
            return super()._affine_tile(tile, operand, shift, out)
        if self.compiled and out is not None and _is_quicker_transposed(tile, len(shift)):
            return np.add((operand.T @ tile.T).T, shift, out=out)
        return self.add_row(np.matmul(tile, operand, out=out), shift)

    def _has_contiguous_rows(self) -> bool:
        return calls.can_read(self.values) and self.values.strides[1] == self.values.itemsize

    def _normal_sums(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        values, operand = self.values, self.operand(vectors, dtype)
        if not (self.compiled and calls.is_thin(operand) and self._has_contiguous_rows()):
            return super()._normal_sums(centre, vectors, dtype)
        shift, k = self.operand((centre.offset @ vectors)[None], dtype), vectors.shape[1]
        total, sums = calls.normal_product(values, centre.origin, operand, shift, self.weights)
        return total[:, :k], sums[:k]

    def _has_gaps(self) -> bool:
        return self.dtype.kind == "f" and bool(np.isnan(np.min(self.values, initial=0)))

    def ranges(self) -> tuple[Array, Array]:
        low, high = self.values.min(axis=0), self.values.max(axis=0)
        return (np.fmin.reduce(self.values), np.fmax.reduce(self.values)) if np.isnan(low).any() else (low, high)

    def gaps_per_row(self) -> Array | None:
        if not self._has_gaps():
            return None
        return np.concatenate([np.isnan(piece.values).sum(axis=1) for _, piece in self.pieces()])

    def filled(self, fill: Callable[[Array], Array]) -> Block:
        if not self._has_gaps():
            return self
        values = np.empty(self.shape, self.contract.dtype)
        for span, piece in self.pieces():
            values[span] = fill(np.ascontiguousarray(piece.to_numpy()))
        whole = DenseBlock(values, self.weights, self.first_row)
        whole.compiled = self.compiled
        return whole

    def _uses_integers(self, dtype: np.dtype[Any]) -> bool:
        wanted = self.compiled and dtype == SINGLE.dtype and self.weights is None and self.shape[1] >= INTEGERS_FROM
        return wanted and calls.integers_are_faster()

    def sums(self, origin: Array, unit: Array | None, products: bool, dtype: np.dtype[Any], rough: bool) -> Sums:
        if products and self.weights is None and unit is None and self.cells < TINY:
            rows = self.shifted(origin, DOUBLE.dtype)
            return Sums(ones(len(rows)).dot(rows), rows.T.dot(rows), blas_error(DOUBLE.dtype, len(rows)))
        d, exact = len(origin), self.dtype.itemsize == 1
        integers = (rough or exact) and self._uses_integers(dtype)
        blas_is_as_fast = products and d > BLAS_FROM and not integers
        if not self.compiled or self.weights is not None or unit is not None or blas_is_as_fast:
            return super().sums(origin, unit, products, dtype, rough)
        parts = ((part, left) for _, part, left in self._readable(origin, dtype, SUMMED_AT_ONCE))
        if not products:
            linear, squares = sum(np.array(calls.column_squares(*part, dtype)) for part in parts)  # type: ignore[misc]
            return Sums(linear, squares, 0.0)
        scatter = calls.Scatter(d, dtype, integers)
        for part in parts:
            scatter.add(*part, whole_numbers=exact)
        if dtype == DOUBLE.dtype or (integers and exact):
            return Sums(*scatter.result(), product_error(DOUBLE.dtype))
        if not integers:
            return Sums(*scatter.result(), product_error(dtype, scatter.depth))
        noise = scatter.rounding_error()
        return Sums(*scatter.result(), 3 * noise + 2e-7, noise)


def _is_quicker_transposed(tile: Array, k: int) -> bool:
    """Whether BLAS gains more from having the long side of the result in its registers than turning it costs."""
    n, d = tile.shape
    return tile.dtype == DOUBLE.dtype and n >= max(256, k) and d >= max(400, 4 * k) and threads.blas_is_wide()


def stacked(blocks: Sequence[Block]) -> DenseBlock:
    """A copy of the rows of all blocks, in their contract's precision."""
    values = np.concatenate([block.to_numpy() for block in blocks], dtype=blocks[0].contract.dtype)
    whole = DenseBlock(values, None, blocks[0].first_row)
    if any(block.weights is not None for block in blocks):
        whole.weights = np.concatenate([ones(b.shape[0]) if b.weights is None else b.weights for b in blocks])
    whole.spacing = np.maximum(blocks[0].spacing, whole.spacing)
    return whole


class Columns:
    """Equally long one-dimensional arrays, seen as the columns of one table."""

    def __init__(self, arrays: Sequence[Array], dtype: np.dtype[Any] | None = None) -> None:
        self.arrays = arrays
        self.shape = (len(arrays[0]), len(arrays))
        self.dtype = dtype or np.result_type(*{array.dtype for array in arrays})
        self.strides = (1, 2)  # column-major

    def __getitem__(self, spans: tuple[slice | Array, slice]) -> Columns:
        return Columns([array[spans[0]] for array in self.arrays[spans[1]]], self.dtype)


class ColumnBlock(DenseBlock):
    """A data frame's columns where they lie, each with its own dtype."""

    tile_cells = 2**20

    def __init__(self, arrays: Sequence[Array], weights: Array | None = None, first_row: int = 0) -> None:
        super().__init__(Columns(arrays), weights, first_row)
        self.spacing = np.array([spacing_of(array.dtype) for array in arrays])

    def for_many_passes(self) -> Block:
        """One array, unless that would be far larger or lose digits. Gathering takes longer than a product."""
        dtype, arrays = self.contract.dtype, self.values.arrays
        size = self.cells * dtype.itemsize
        if size > 2 * sum(array.nbytes for array in arrays) or not memory.fits(4 * size):
            return self
        whole = DenseBlock(self.shifted(np.zeros(len(arrays)), dtype), self.weights, self.first_row)
        whole.compiled, whole.spacing = self.compiled, self.spacing
        return whole if max(whole.values.max(), -whole.values.min()) < HUGE_INTEGER else self

    def _tile_rows(self, width: int) -> int:
        return max(4096, super()._tile_rows(width))  # each column of each tile is a Python call

    def _tiles_to_square(self, origin: Array, dtype: np.dtype[Any], products: bool) -> Iterator[tuple[slice, Array]]:
        return self.tiles(origin, dtype) if dtype == DOUBLE.dtype else super()._tiles_to_square(origin, dtype, products)

    def _shift_into(self, out: Array, values: Any, origin: Array) -> Array:
        if np.can_cast(values.dtype, out.dtype) and np.abs(origin).max() <= HUGE_INTEGER:  # then one call will do
            np.concatenate([array[None] for array in values.arrays], out=out.T)
            return super()._shift_into(out, out, origin) if origin.any() else out
        for column, array in enumerate(values.arrays):
            super()._shift_into(out[:, column, None], array[:, None], origin[column : column + 1])
        return out

    def _has_gaps(self) -> bool:
        return self.gaps_per_row() is not None

    def gaps_per_row(self) -> Array | None:
        with_gaps = [array for array in self.values.arrays if np.isnan(np.min(array, initial=0))]
        return np.add.reduce([np.isnan(array) for array in with_gaps], dtype=int) if with_gaps else None

    def ranges(self) -> tuple[Array, Array]:
        low, high = (
            np.array([each.reduce(array) for array in self.values.arrays], float) for each in (np.fmin, np.fmax)
        )
        return low, high

    def _sample(self, step: int) -> Array:
        return np.column_stack([array[::step].astype(float) for array in self.values.arrays])

    def columns(self, span: slice) -> Self:
        part = super().columns(span)
        part.spacing = np.asarray(self.spacing)[span]
        return part
