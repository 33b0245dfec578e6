"""Blocks of SciPy sparse data, centred implicitly.

The origin is zero in every column but the nearly full ones whose mean dwarfs their spread. Those are shifted tile by
tile, which fills in almost nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ..contract import DOUBLE, PRODUCT_ERROR
from ..kernels import calls
from ..kernels.loader import kernel
from ..moments import Centre
from ..threads import spans
from ..types import Array
from .base import Block, Work, block_size
from .summing import Sums

SUMMED_AT_ONCE = 2**16  # rows; longer float32 sums lose too much
COPIED_AT_ONCE = 2**19  # stored entries
KERNEL_COLUMNS = 64  # of the dense side; a row of it must fit in registers


@dataclass(frozen=True)
class Compressed:
    """A range of rows of a CSR or CSC matrix, sharing its arrays. CSC needs sorted indices."""

    data: Array
    indices: Array
    starts: Array
    ends: Array
    by_rows: bool
    base: int  # the first row of a CSC range
    shape: tuple[int, int]

    @staticmethod
    def of(matrix: Any) -> Compressed:
        data, indices, pointers = (np.ascontiguousarray(a) for a in (matrix.data, matrix.indices, matrix.indptr))
        data = data.view(np.uint8) if data.dtype == bool else data
        return Compressed(data, indices, pointers[:-1], pointers[1:], matrix.format == "csr", 0, matrix.shape)

    @cached_property
    def entries(self) -> int:
        return int((self.ends - self.starts).sum())

    @property
    def lines(self) -> tuple[Any, ...]:
        """The leading arguments of the kernels."""
        return self.data, self.indices, self.starts, self.ends, len(self.starts), self.base

    def __getitem__(self, spans: tuple[slice, slice]) -> Compressed:
        rows, columns = spans
        if columns != slice(None):
            return Compressed.of(self.to_csr()[rows, columns])
        shape = (rows.stop - rows.start, self.shape[1])
        if self.by_rows:
            return replace(self, starts=self.starts[rows], ends=self.ends[rows], shape=shape)
        starts, ends = self._first_at(rows.start), self._first_at(rows.stop)
        return replace(self, starts=starts, ends=ends, base=self.base + rows.start, shape=shape)

    def _first_at(self, row: int) -> Array:
        """In every column at once, a binary search for the first entry at or below `row`."""
        if row in (0, self.shape[0]):
            return self.ends if row else self.starts
        low, high = self.starts, self.ends
        while (open_ := low < high).any():
            middle = low + (high - low) // 2
            above = self.indices.take(middle, mode="clip") < self.base + row
            low, high = np.where(open_ & above, middle + 1, low), np.where(open_ & ~above, middle, high)
        return low

    def to_csr(self) -> Any:
        """These rows for SciPy. The result may share the input's arrays, so it must not be changed."""
        lengths = self.ends - self.starts
        pointers = np.concatenate([[0], np.cumsum(lengths)]).astype(self.starts.dtype)
        if self.by_rows:
            where = slice(self.starts[0], self.ends[-1]) if self.shape[0] else slice(0)
            return sp.csr_array((self.data[where], self.indices[where], pointers), self.shape)
        if self.base == 0 and pointers[-1] == len(self.data):  # all of the rows
            return sp.csc_array((self.data, self.indices, pointers), self.shape).tocsr()
        places = np.repeat(self.starts - pointers[:-1], lengths) + np.arange(pointers[-1])
        return sp.csc_array((self.data[places], self.indices[places] - self.base, pointers), self.shape).tocsr()

    @cached_property
    def scipy(self) -> Any:
        if self.by_rows or self.base or self.entries < len(self.data):
            return self.to_csr()
        return sp.csc_array((self.data, self.indices, np.append(self.starts, self.ends[-1:])), self.shape)

    @cached_property
    def transposed(self) -> Any:
        return self.scipy.T


class SparseBlock(Block):
    compiled_from = 100_000
    far_shift = 64.0
    takes_gaps = False

    def __init__(self, matrix: Any, weights: Array | None = None, first_row: int = 0) -> None:
        # SciPy notes on the object whether its indices are sorted, so ask a shallow copy.
        if not (matrix.format == "csr" or (matrix.format == "csc" and sp.csc_array(matrix).has_sorted_indices)):
            matrix = matrix.tocsr()
        if matrix.dtype == np.longdouble or not matrix.dtype.isnative:
            matrix = matrix.astype(float)
        super().__init__(Compressed.of(matrix), matrix.dtype, weights, first_row)
        self._ranges: dict[int, list[tuple[slice, Compressed]]] = {}

    @property
    def cells(self) -> int:
        return int(self.values.entries)

    def work(self, dtype: np.dtype[Any]) -> Work:
        n, d = self.shape
        product = self.cells * (1.5 if self.compiled else 7) + 25 * (n + d)
        return Work(
            min(self._scatter_work()),
            n * d * (n * dtype.itemsize / 340 + 4),
            product,
            block_size(dtype) // 2 if self.compiled else 4,
        )

    def _scatter_work(self) -> tuple[float, float]:
        """The cost of cross products from the stored entries, and from dense tiles."""
        n, d = self.shape
        pairs = 1.2 * self.cells**2 / n
        return pairs * (0.4 if self.compiled else 6) + 20 * self.cells + 6 * d * d, n * d * (d / 42 + 3)

    def rows(self, span: slice) -> Self:
        part = super().rows(span)
        part._ranges = {}
        return part

    def columns(self, span: slice) -> Self:
        part = super().columns(span)
        part._ranges = {}
        return part

    def taken(self, rows: Array) -> Self:
        part = self.rows(slice(0, self.shape[0]))
        part.values, part.weights = (
            Compressed.of(self.values.to_csr()[rows]),
            None if self.weights is None else self.weights[rows],
        )
        return part

    def _row_ranges(self, step: int) -> list[tuple[slice, Compressed]]:
        if step not in self._ranges:
            self._ranges[step] = [(span, self.values[span, :]) for span in spans(self.shape[0], step)]
        return self._ranges[step]

    def _copies(self, origin: Array, most_rows: int = SUMMED_AT_ONCE) -> Iterator[tuple[slice, Any]]:
        """`values - origin` as float64 CSR copies of bounded size, sorted and free of duplicates."""
        n, d = self.shape
        step = min(most_rows, max(16, max(COPIED_AT_ONCE, 16 * d) * n // max(self.cells, 1)))
        for span in spans(n, step):
            tile = self.values[span, :].to_csr()
            tile = sp.csr_array((tile.data.astype(float), tile.indices.copy(), tile.indptr), tile.shape)
            tile.sum_duplicates()
            if origin.any():
                tile = tile - sp.csr_array(np.ones((tile.shape[0], 1))) @ sp.csr_array(origin[None])
                tile.sum_duplicates()
            yield span, tile

    def shifted(self, origin: Array, dtype: np.dtype[Any]) -> Array:
        return (self.values.to_csr().astype(float).toarray() - origin).astype(dtype, copy=False)

    def tiles(self, origin: Array, dtype: np.dtype[Any], width: int = 0) -> Iterator[tuple[slice, Compressed]]:
        step = min(SUMMED_AT_ONCE, max(256, 2**22 // max(width, 1)))
        if origin.any():
            return ((span, Compressed.of(tile)) for span, tile in self._copies(origin, step))
        return iter(self._row_ranges(step))

    def operand(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        vectors = np.ascontiguousarray(vectors, dtype)
        return calls.thin(vectors) if self.compiled else vectors

    def times(self, tile: Compressed, vectors: Array) -> Array:
        if not self.compiled:
            return (tile.scipy @ vectors).astype(vectors.dtype, copy=False)
        return self._product(tile, vectors, tile.shape[0], gather=tile.by_rows)

    def transposed_times(self, tile: Compressed, vectors: Array) -> Array:
        if not self.compiled:
            return tile.transposed @ vectors
        return self._product(tile, vectors, tile.shape[1], gather=not tile.by_rows)

    def _product(self, tile: Compressed, vectors: Array, length: int, gather: bool) -> Array:
        parts = []
        for span in spans(vectors.shape[1], KERNEL_COLUMNS * 4 // vectors.itemsize):
            part = vectors if span.stop - span.start == vectors.shape[1] else calls.thin(vectors[:, span])
            parts.append(calls.aligned_zeros((length, part.shape[1]), vectors.dtype))
            kernel("sparse.gather" if gather else "sparse.spread", part.shape[1])(*tile.lines, part, parts[-1])
        return self.joined(parts, axis=1) if parts else np.zeros((length, 0), vectors.dtype)

    def scores_and_residuals(self, centre: Centre, factors: Array, components: Array, dtype: np.dtype[Any]) -> Array:
        axes = components.astype(float)
        scores = self.project(centre, (axes * factors).T, DOUBLE.dtype)
        offset, lengths = centre.offset * factors, []
        for _, tile in self._copies(centre.origin):
            tile.data *= factors[tile.indices]
            cross = tile @ offset
            tile.data *= tile.data
            lengths.append(tile.sum(axis=1) - 2 * cross + offset @ offset)
        # float32 components are not quite orthonormal, which matters when nearly all of a row is explained.
        explained = np.einsum("ij,ij->i", scores, 2 * scores - scores @ (axes @ axes.T))
        return np.column_stack([scores, np.maximum(np.concatenate(lengths) - explained, 0)]).astype(dtype, copy=False)

    def guess_origin(self) -> Array:
        return np.zeros(self.shape[1])

    def sums(self, origin: Array, unit: Array | None, products: bool, dtype: np.dtype[Any], rough: bool) -> Sums:
        n, d = self.shape
        weights = np.ones(n) if self.weights is None else np.ascontiguousarray(self.weights)
        linear, quadratic = np.zeros(d), np.zeros((d, d) if products else d)
        if self.compiled and not products and unit is None and not origin.any():
            cells = np.zeros(d if self.values.by_rows else n)
            kernel("sparse.column_squares", self.values.by_rows)(*self.values.lines, weights, cells, linear, quadratic)
            return Sums(linear, quadratic, 0.0)
        from_entries, from_tiles = self._scatter_work()
        for span, tile in self._copies(origin):
            if unit is not None:
                tile.data /= unit[tile.indices]
            linear += weights[span] @ tile
            if self.weights is not None:
                tile.data *= np.repeat(np.sqrt(weights[span]), np.diff(tile.indptr))
            if not products:
                quadratic += np.bincount(tile.indices, tile.data**2, d)
            elif from_tiles < from_entries:
                for rows in spans(tile.shape[0], max(1024, self.tile_cells // d)):
                    quadratic += self.cross_products(tile[rows].toarray())
            elif self.compiled:
                lines = (tile.data, tile.indices, tile.indptr[:-1].copy(), tile.indptr[1:], tile.shape[0])
                kernel("sparse.scatter", 16)(*lines, d, quadratic)
            else:
                quadratic += (tile.T @ tile).toarray()
        return Sums(linear, calls.mirrored(quadratic.T).T if products else quadratic, PRODUCT_ERROR[DOUBLE.dtype])

    def extremes(self, columns: Array) -> tuple[Array, Array]:
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        for span, tile in self._copies(np.zeros(self.shape[1])):
            tile = tile[:, columns] if self.weights is None else tile[self.weights[span] > 0][:, columns]
            if tile.shape[0]:
                low = np.minimum(low, tile.min(axis=0).toarray().ravel())
                high = np.maximum(high, tile.max(axis=0).toarray().ravel())
        return low, high

    def first_bad_cell(self, gaps: bool = True) -> tuple[int, int, float] | None:
        for span, tile in self._copies(np.zeros(self.shape[1])):
            if len(bad := np.flatnonzero(~np.isfinite(tile.data))):
                row = int(np.searchsorted(tile.indptr, bad[0], side="right")) - 1
                return span.start + row, int(tile.indices[bad[0]]), float(tile.data[bad[0]])
        return None
