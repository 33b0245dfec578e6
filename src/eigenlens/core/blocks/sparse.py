"""Blocks of SciPy sparse data, centred implicitly.

The origin is zero in every column but the nearly full ones whose mean dwarfs their spread. Those are shifted tile by
tile, which fills in almost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ...errors import NotFiniteError
from .. import memory, narrow
from ..contract import DOUBLE, SHORT_RUN, blas_error, product_error
from ..kernels import calls
from ..kernels.loader import kernel
from ..moments import Centre, Moments
from ..threads import spans
from ..types import Array
from .base import Affine, Block, Work, added, block_size, ones, placed
from .compressed import Compressed
from .held import Held
from .summing import Sums

TILE_ROWS = 2**16  # their scores stay in the cache
COPIED_AT_ONCE = 2**19  # stored entries
CACHED_COLUMNS = 4096  # with no more, a full register of vectors stays in the cache and costs no more than half of one
FEW_FAR = 32  # columns with an origin
PACKED_FROM = 2000  # columns; for fewer, dropping the empty ones takes as long as it saves
KERNEL_BYTES = 256  # of a row of the dense side, which must fit in registers


class SparseBlock(Block):
    is_dense = False
    compiled_from = 100_000

    def __init__(self, matrix: Any, weights: Array | None = None, first_row: int = 0) -> None:
        # SciPy notes on the object whether its indices are sorted, so ask a shallow copy.
        if not (matrix.format == "csr" or (matrix.format == "csc" and copy(matrix).has_sorted_indices)):
            matrix = matrix.tocsr()
        if matrix.dtype == np.longdouble or not matrix.dtype.isnative:
            matrix = matrix.astype(float)
        super().__init__(Compressed.of(matrix), matrix.dtype, weights, first_row)
        self._ranges: dict[Hashable, list[tuple[slice, Compressed]]] = {}
        self._keeps_copies = False
        if not self.values.by_rows:  # cutting CSC between rows takes a search in every column
            self.threaded_from *= 4 + self.shape[1] // 1000

    @property
    def cells(self) -> int:
        return int(self.values.entries)

    def work(self, dtype: np.dtype[Any], rough: bool) -> Work:
        n, d = self.shape
        product = self.cells * 2.5
        vectors = block_size(dtype) // 2 if self.compiled else narrow.FEW_VECTORS
        if self.compiled and d <= CACHED_COLUMNS:
            vectors = max(vectors, calls.lanes(dtype))
        return Work(min(self._square_work(n, d)), min(self._square_work(d, n, skew=3)), product, vectors)

    def _square_work(self, length: int, size: int, skew: float = 1.2) -> tuple[float, float]:
        """The cost of the products between `size` lines of this length: from the entries, and from dense tiles.

        `skew` allows for entries that crowd into some positions, as they do into the columns of common words.
        """
        pairs = skew * self.cells**2 / length
        from_entries = pairs * (0.25 if self.compiled else 7) + 35 * self.cells + 2 * size**2
        return from_entries, length * size * (size / 42 + 3)

    def rows(self, span: slice) -> Self:
        part = super().rows(span)
        part._ranges = {}
        return part

    def columns(self, span: slice) -> Self:
        part = super().columns(span)
        part._ranges = {}
        return part

    def for_many_passes(self) -> Self:
        """Keeps any tiles that it must shift. Starting a line costs several entries, so small, wide CSC is turned."""
        n, d = self.shape
        part = self.rows(slice(0, n))
        part._keeps_copies = memory.fits(48 * self.cells)
        if not self.values.by_rows and d > n and self.cells <= COPIED_AT_ONCE:
            part.values = Compressed.of(self.values.to_csr())
        return part

    def packed(self) -> tuple[Array, Block] | None:
        d = self.shape[1]
        if d < PACKED_FROM or not self.cells or (used := self.values.used_columns(3 * d // 5)) is None:
            return None
        narrower = SparseBlock(self.values.packed(used), self.weights, self.first_row)
        narrower.compiled = self.compiled
        return used, narrower

    def held(self, centre: Centre, factors: Array) -> Held | None:
        return None if self.compiled else Held(*self._prepared_parts(centre, factors))

    def _prepared_parts(self, centre: Centre, factors: Array) -> tuple[Any, Array, Array]:
        """The weighted, prepared rows, as a SciPy matrix less the outer product of two vectors."""
        values, roots = self.values, None if self.weights is None else np.sqrt(self.weights)
        if np.count_nonzero(centre.origin):
            values = Compressed.of(sp.vstack([tile for _, tile in self._copies(centre.origin)], "csr"))
        return values.scaled(roots, factors), ones(self.shape[0]) if roots is None else roots, centre.offset * factors

    def transposed(self, weights: Array) -> Block | None:
        return SparseBlock(self.values.transposed, weights) if self.cells <= COPIED_AT_ONCE else None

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

    def _copies(self, origin: Array, most_rows: int = TILE_ROWS) -> Iterator[tuple[slice, Any]]:
        """`values - origin` as float64 CSR copies of bounded size, sorted and free of duplicates."""
        n, d = self.shape
        step = min(most_rows, max(16, max(COPIED_AT_ONCE, 16 * d) * n // max(self.cells, 1)))
        for span in spans(n, step):
            tile = self.values[span, :].to_csr()
            tile = sp.csr_array((tile.data.astype(float), tile.indices.copy(), tile.indptr.copy()), tile.shape)
            tile.sum_duplicates()
            if np.count_nonzero(origin):
                tile = tile - sp.csr_array(np.ones((tile.shape[0], 1))) @ sp.csr_array(origin[None])
                tile.sum_duplicates()
            yield span, tile

    def shifted(self, origin: Array, dtype: np.dtype[Any]) -> Array:
        rows = self.values.to_csr().astype(float).toarray()
        rows -= origin
        return rows.astype(dtype, copy=False)

    def tiles(self, origin: Array, dtype: np.dtype[Any], width: int = 0) -> Iterator[tuple[slice, Compressed]]:
        # A tile costs a pass over the columns, and in CSC a search in each, so each column should have some entries.
        least = (30 if self.values.by_rows else 300) * math.prod(self.shape) // max(self.cells, 1)
        step = min(max(TILE_ROWS, least), 4 * TILE_ROWS, max(256, 2**23 // max(width, 1)))
        if not np.count_nonzero(origin):
            return iter(self._row_ranges(step))
        tiles = ((span, Compressed.of(tile.astype(dtype, copy=False))) for span, tile in self._copies(origin, step))
        if not self._keeps_copies:
            return tiles
        if (key := (step, dtype, origin.tobytes())) not in self._ranges:
            self._ranges = {key: list(tiles)}
        return iter(self._ranges[key])

    def operand(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        if self.compiled:
            return calls.in_registers(vectors, dtype)
        return vectors.astype(dtype, "K" if vectors.shape[1] <= narrow.FEW_VECTORS else "C", copy=False)

    def times(self, tile: Compressed, vectors: Array) -> Array:
        if not self.compiled:
            return narrow.product(tile.scipy, vectors).astype(vectors.dtype, copy=False)
        return _add_product(tile, False, vectors, calls.aligned_zeros((tile.shape[0], vectors.shape[1]), vectors.dtype))

    def transposed_times(self, tile: Compressed, vectors: Array) -> Array:
        if not self.compiled:
            return narrow.product(tile.transposed, vectors.astype(float, copy=False))  # SciPy sums in one long run
        return _add_product(tile, True, vectors, calls.aligned_zeros((tile.shape[1], vectors.shape[1]), vectors.dtype))

    def affine(self, mapping: Affine, out: Array | None = None) -> Array:
        origin, matrix, shift, dtype = mapping
        far = np.count_nonzero(origin)
        if 0 < far <= FEW_FAR and (far + len(shift)) ** 2 * self.shape[0] < 250 * self.cells:
            return self._affine_with_far_columns(mapping, out)
        if not far and matrix.size > 24 * self.cells + 2**17 and (packed := self.packed()):
            used, narrower = packed
            with suppress(NotFiniteError):  # found again below, with the right column
                return narrower.affine(Affine(origin[used], matrix.T.take(used, axis=1).T, shift, dtype), out)
        return super().affine(mapping, out)

    def _affine_with_far_columns(self, mapping: Affine, out: Array | None) -> Array:
        """Without copying tiles: the product also picks out the columns that have an origin, to be shifted as dense."""
        origin, matrix, shift, dtype = mapping
        far, k = np.flatnonzero(origin), len(shift)
        picking = np.hstack([matrix, np.zeros((len(matrix), len(far)))], dtype=dtype)
        picking[far] = np.eye(len(far), picking.shape[1], k)
        first = Affine(np.zeros_like(origin), picking, np.append(shift, -origin[far]), dtype)
        second, (n, d) = np.vstack([np.eye(k), matrix[far]], dtype=dtype), self.shape
        out = np.empty((n, k), dtype) if out is None else out
        for span in spans(n, max(8192, 4 * d) if self.values.by_rows else n):
            np.matmul(self.rows(span).affine(first), second, out=out[span])
        return out

    def _affine_tile(self, tile: Compressed, operand: Array, shift: Array, out: Array | None) -> Array:
        # Unpadded rows spare a copy. But they overlap in memory, which slows CSC if it comes back to them often.
        (n, d), k = tile.shape, len(shift)
        if not (self.compiled and k and (tile.by_rows or tile.entries < n * (d / 25 if k < 8 else 8))):
            return super()._affine_tile(tile, operand, shift, out)
        # The operand's spare columns add their zeros to the next rows, so some more rows follow the last.
        rows = narrow.repeated(shift, n + calls.lanes(shift.dtype))
        return placed(_add_product(tile, False, operand, rows)[:n], out)

    def _normal_sums(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        k = vectors.shape[1]
        row_bytes = k * dtype.itemsize  # fused, the vectors and their product must share the cache
        if not (self.compiled and self.values.by_rows and row_bytes <= min(KERNEL_BYTES // 2, 2**20 / self.shape[1])):
            return super()._normal_sums(centre, vectors, dtype)
        operand, shift = self.operand(vectors, dtype), self.operand(-(centre.offset @ vectors)[None], dtype)[0]
        total, sums = None, np.zeros(k)
        for span, tile in self.tiles(centre.origin, dtype):
            part, part_sums = _fused_product(tile, operand, shift, None if self.weights is None else self.weights[span])
            total, sums = added(total, part[:, :k]), sums + part_sums[:k]
        assert total is not None
        return total, sums

    def row_product_columns(self, dtype: np.dtype[Any]) -> int:
        n, d = self.shape
        return max(self.tile_columns, d * max(COPIED_AT_ONCE, n * n) // max(self.cells, 1))

    def row_products(self, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> Array:
        """The cross products of the transposed rows, centred afterwards."""
        rows, roots, offset = self._prepared_parts(centre, factors)
        columns = SparseBlock(rows.T.tocsr())
        columns.compiled = self.compiled
        products = columns.sums(np.zeros(len(roots)), None, True, DOUBLE.dtype, False).quadratic
        lean = np.stack([rows @ offset - roots * (offset @ offset / 2), roots])
        products -= lean.T @ lean[::-1]
        return products

    def row_product_error(self, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> float:
        """Always in float64, and larger for centring the rows last."""
        offset, weight = centre.offset * factors, self.shape[0] if self.weights is None else self.weights.sum()
        mean_share = float(weight * (offset @ offset))
        summing = product_error(DOUBLE.dtype, self.values.fullest_row())
        return (1 + mean_share) * summing + 8 * product_error(DOUBLE.dtype, SHORT_RUN)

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

    def summarize(self, products: bool, dtype: np.dtype[Any], rough: bool = False) -> Moments:
        return super().summarize(products, DOUBLE.dtype)

    def guess_origin(self, dtype: np.dtype[Any]) -> Array:
        return np.zeros(self.shape[1])

    def sums(self, origin: Array, unit: Array | None, products: bool, dtype: np.dtype[Any], rough: bool) -> Sums:
        n, d = self.shape
        weights = np.ones(n) if self.weights is None else np.ascontiguousarray(self.weights)
        linear, quadratic = np.zeros(d), np.zeros((d, d) if products else d)
        if not products and unit is None and not np.count_nonzero(origin):
            if self.compiled:
                run = kernel("sparse.column_squares", self.values.by_rows)
                run(*self.values.lines, weights, np.zeros(d if self.values.by_rows else n), linear, quadratic)
                return Sums(linear, quadratic, 0.0)
            if (columns := self.values.scaled(None, None).T).has_canonical_format:  # so no entries are to be added up
                linear = columns @ weights
                columns.data *= columns.data
                return Sums(linear, columns @ weights, 0.0)
        from_entries, from_tiles = self._square_work(n, d)
        by_blas = from_tiles < from_entries
        inexact = np.zeros(d, int)  # terms in each column's sums
        for span, tile in self._copies(origin):
            if unit is not None:
                tile.data /= unit[tile.indices]
            roots = np.sqrt(weights[span])
            if self.weights is not None:
                tile.data *= np.repeat(roots, np.diff(tile.indptr))
            if products and by_blas:
                for part in spans(tile.shape[0], max(1024, self.tile_cells // d)):
                    linear += self._column_sums(roots[part], rows := tile[part].toarray())
                    quadratic += self.cross_products(rows)
                continue
            linear += roots @ tile
            if not products:
                quadratic += np.bincount(tile.indices, tile.data**2, d)
                continue
            # Small whole numbers, such as counts, add up exactly.
            inexact += np.bincount(tile.indices[tile.data != np.rint(tile.data.clip(-4096, 4096))], minlength=d)
            if self.compiled:
                _add_cross_products(tile, quadratic)
            else:
                quadratic += (tile.T @ tile).toarray()
        if not products:
            return Sums(linear, quadratic, 0.0)
        error = blas_error(DOUBLE.dtype, n) if by_blas else product_error(DOUBLE.dtype, int(inexact.max()))
        return Sums(linear, calls.mirrored(quadratic.T).T, error)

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


def _add_cross_products(tile: Any, out: Array) -> None:
    """Add the upper triangle of `tile.T @ tile`. Each band visits every row, and should find a few entries there."""
    n, d = tile.shape
    band = max(16, 2**17 // d, min(d, 5 * d * n // max(tile.nnz, 1)))
    kernel("sparse.scatter")(tile.data, tile.indices, tile.indptr[:-1].copy(), tile.indptr[1:], n, d, band, out)


def _add_product(tile: Compressed, transposed: bool, vectors: Array, out: Array) -> Array:
    """Add the tile, or its transpose, times the padded `vectors` to `out`."""
    gathers, (n, d) = tile.by_rows != transposed, tile.shape
    spills = not gathers and out.dtype != DOUBLE.dtype and (transposed or d > n)  # a tall matrix has short rows
    spilt = calls.aligned_zeros(out.shape, out.dtype) if spills else out
    for span in spans(vectors.shape[1], KERNEL_BYTES // vectors.itemsize):
        operands = (*tile.lines, vectors[:, span], vectors.shape[1], out[:, span], out.shape[1])
        if gathers:
            kernel("sparse.gather", span.stop - span.start)(*operands)
        else:
            kernel("sparse.spread", span.stop - span.start, spills)(*operands, spilt[:, span])
    return np.add(out, spilt, out=out) if spills else out


def _fused_product(tile: Compressed, vectors: Array, shift: Array, weights: Array | None) -> tuple[Array, Array]:
    """`tile.T @ T` and T's column sums, for `T = weights * (tile @ vectors + shift)`, reading each CSR row once."""
    weights = ones(tile.shape[0]) if weights is None else np.ascontiguousarray(weights)
    (out, spilt), sums = calls.aligned_zeros((2, *vectors.shape), vectors.dtype), np.zeros(len(shift))
    kernel("sparse.normal_product", len(shift))(*tile.lines, vectors, shift, weights, sums, out, spilt)
    return np.add(out, spilt, out=out), sums
