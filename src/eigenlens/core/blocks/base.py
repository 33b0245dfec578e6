"""What every kind of block does, written once on top of `tiles` and two products."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ...errors import NotFiniteError
from .. import narrow
from ..contract import BLAS_RUN, DOUBLE, SINGLE, Contract, blas_error, contract_for
from ..moments import Centre, Moments
from ..threads import spans
from ..types import Array, Native, is_finite
from . import summing
from .held import Held
from .summing import Sums

WIDEST_FUSED = 2**14  # columns; past this, a block of d-vectors no longer stays in the cache beside the rows


def block_size(dtype: np.dtype[Any]) -> int:
    """How many vectors a dense product takes at little more cost than one: a cache line of them."""
    return 64 // int(dtype.itemsize)


class Work(NamedTuple):
    """Rough costs in nanoseconds on one core. Only their ratios matter."""

    scatter: float  # forming the d x d cross products
    gram: float  # forming the n x n cross products
    product: float  # one `normal_product`
    vectors: int  # in that product


class Affine(NamedTuple):
    """`(rows - origin) @ matrix + shift`, multiplied in `dtype`. It is worked out once, for all blocks of a job."""

    origin: Array
    matrix: Array
    shift: Array
    dtype: np.dtype[Any]

    @staticmethod
    def projecting(centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Affine:
        origin, offset = centre.for_dtype(dtype)
        return Affine(origin, vectors, -(offset.astype(vectors.dtype, copy=False) @ vectors), dtype)

    def apply(self, block: Block, out: Array | None = None) -> Native:
        return block.affine(self, out)


class Block(ABC):
    """Rows of numbers, with optional weights. Never changes `values`, and copies no more than a tile of it."""

    on_host = True
    is_dense = True  # only dense blocks can have gaps
    compiled_from = math.inf  # stored numbers in a job; below this, loading a kernel takes longer than it saves
    threaded_from = 150_000  # stored numbers for each thread; less work than this is done before a thread wakes
    tile_cells = 2**19  # fits a core's share of the last-level cache

    def __init__(self, values: Any, dtype: np.dtype[Any], weights: Array | None, first_row: int) -> None:
        self.values, self.dtype, self.weights, self.first_row = values, dtype, weights, first_row
        self.contract: Contract = contract_for(dtype)
        self.spacing: Array | float = spacing_of(dtype)
        self.compiled = self.cells >= self.compiled_from  # parts inherit this from the whole

    def expect_rows(self, rows: int) -> None:
        """Say that this block is part of a job of so many rows."""
        self.compiled = self.cells * rows >= self.compiled_from * max(1, self.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def cells(self) -> int:
        """How many numbers are stored."""
        return self.shape[0] * self.shape[1]

    @property
    def tile_columns(self) -> int:
        """How many whole columns make a tile."""
        return max(2048, self.tile_cells // self.shape[0])

    @abstractmethod
    def work(self, dtype: np.dtype[Any], rough: bool) -> Work: ...

    @abstractmethod
    def shifted(self, origin: Array, dtype: np.dtype[Any]) -> Native:
        """All of `values - origin`, as a new dense array."""

    def rows(self, span: slice) -> Self:
        part = copy(self)
        part.values, part.first_row = self.values[span, :], self.first_row + span.start
        part.weights = None if self.weights is None else self.weights[span]
        return part

    def for_many_passes(self) -> Block:
        """The same rows, in the form in which products with them are quickest."""
        return self

    def packed(self) -> tuple[Array, Block] | None:
        """The columns that hold anything, and the block of those alone, if that is much narrower."""
        return None

    def held(self, centre: Centre, factors: Array) -> Held | None:
        """The weighted, `prepared` rows as a copy, if that is quicker to multiply by."""
        return None

    def transposed(self, weights: Array) -> Block | None:
        """The columns as rows with these weights, if `normal_product` is quick on them."""
        return None

    def reweighted(self, multipliers: Array) -> Self:
        part = copy(self)
        part.weights = multipliers.astype(float) if self.weights is None else self.weights * multipliers
        return part

    def columns(self, span: slice) -> Self:
        part = copy(self)
        part.values = self.values[:, span]
        return part

    def pieces(self, width: int = 0) -> Iterator[tuple[slice, Self]]:
        """Row ranges that make a cache-sized array when they are `width` (at least d) columns wide."""
        n, d = self.shape
        step = max(16, self.tile_cells // max(d, width) // 16 * 16)
        for span in spans(n, step):
            yield span, self if n <= step else self.rows(span)

    def tiles(self, origin: Array, dtype: np.dtype[Any], width: int = 0) -> Iterator[tuple[slice, Any]]:
        """`values - origin` in row ranges, for `times` and `transposed_times`. Each lasts until the next."""
        for span, piece in self.pieces(width):
            yield span, piece.shifted(origin, dtype)

    def times(self, tile: Any, vectors: Native) -> Native:
        return tile @ vectors

    def transposed_times(self, tile: Any, vectors: Native) -> Native:
        return tile.T @ vectors

    def native(self, array: Array, dtype: np.dtype[Any]) -> Native:
        """A host array in this block's library and on its device."""
        return array.astype(dtype, copy=False)

    def operand(self, vectors: Array, dtype: np.dtype[Any]) -> Native:
        """`native`, in the form that the products like best. It may gain columns of zeros."""
        return self.native(vectors, dtype)

    def host(self, array: Native) -> Array:
        return array

    def joined(self, parts: list[Native], axis: int = 0) -> Native:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=axis)

    def add_row(self, rows: Native, row: Native) -> Native:
        """`rows + row`, in place where the library can."""
        return narrow.with_row(np.add, rows, row, rows)

    def row_squares(self, array: Native) -> Native:
        return np.einsum("ij,ij->i", array, array)[:, None]

    def is_finite(self, array: Native) -> bool:
        return is_finite(array)

    # Products with the centred rows

    def _score_tiles(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Iterator[tuple[slice, Any, Native]]:
        """Each tile, and its centred rows times `vectors` (with the spare columns of `operand`)."""
        centre = centre.for_dtype(dtype)
        operand, shift = self.operand(vectors, dtype), self.operand(-(centre.offset @ vectors)[None], dtype)
        for span, tile in self.tiles(centre.origin, dtype, vectors.shape[1]):
            yield span, tile, self.add_row(self.times(tile, operand), shift)

    def _weighted(self, span: slice, rows: Native, dtype: np.dtype[Any], power: float = 1.0) -> Native:
        return rows if self.weights is None else rows * self.native(self.weights[span, None] ** power, dtype)

    def affine(self, mapping: Affine, out: Array | None = None) -> Native:
        """The mapped rows, in this block's library, and in `out` if that is given."""
        origin, matrix, shift, dtype = mapping
        operand, addend, k = self.operand(matrix, dtype), self.native(shift, dtype), matrix.shape[1]
        parts, is_sound = [], True
        with np.errstate(invalid="ignore", over="ignore"):
            for span, tile in self.tiles(origin, dtype, k):
                parts.append(part := self._affine_tile(tile, operand, addend, None if out is None else out[span]))
                is_sound = is_sound and self.is_finite(part if k <= 16 else part[:, :1])  # one bad cell spoils a row
        if not is_sound:
            self.require_finite()
        return self.joined(parts) if out is None else out

    def _affine_tile(self, tile: Any, operand: Native, shift: Native, out: Array | None) -> Native:
        return placed(self.add_row(self.times(tile, operand)[:, : shift.shape[0]], shift), out)

    def project(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Native:
        """`(values - mean) @ vectors`."""
        return self.affine(Affine.projecting(centre, vectors, dtype))

    def back_project(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """`(values - mean).T @ vectors`."""
        centre, k, total = centre.for_dtype(dtype), vectors.shape[1], None
        for span, tile in self.tiles(centre.origin, dtype, k):
            total = added(total, self.host(self.transposed_times(tile, self.operand(vectors[span], dtype)))[:, :k])
        assert total is not None
        return _less_outer(total, centre.offset, ones(len(vectors)) @ vectors)

    def normal_product(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """The weighted, centred cross products times `vectors`, reading the rows once."""
        centre = centre.for_dtype(dtype)
        total, sums = self._normal_sums(centre, vectors, dtype)
        return _less_outer(total, centre.offset, sums)

    def _normal_sums(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """The rows less the origin, transposed, times the weighted scores; and the sums of those scores."""
        k = vectors.shape[1]
        total, sums = None, np.zeros(k)
        for span, tile, scores in self._score_tiles(centre, vectors, dtype):
            scores = self._weighted(span, scores, dtype)
            total = added(total, self.host(self.transposed_times(tile, scores))[:, :k])
            sums += self._column_sums(self.native(ones(scores.shape[0]), dtype), scores)[:k]
        assert total is not None
        return total, sums

    def score_products(self, centre: Centre, vectors: Array) -> Array:
        """The weighted cross products of `project`, in float64."""
        k = vectors.shape[1]
        total = np.zeros((k, k))
        for span, _, scores in self._score_tiles(centre, vectors, DOUBLE.dtype):
            scores = self._weighted(span, scores, DOUBLE.dtype, 0.5)
            total += self.host(scores.T @ scores)[:k, :k]
        return total

    def prepared(self, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> Native:
        """All of `(values - mean) * factors`, as a new dense array."""
        origin, offset = centre.for_dtype(dtype)
        rows = self.shifted(origin, dtype)
        rows -= self.native(offset, dtype)
        rows *= self.native(factors, dtype)
        return rows

    def row_product_columns(self, dtype: np.dtype[Any]) -> int:
        """How many columns `row_products` should be given at once. Longer float32 sums lose too much."""
        return 2048 if dtype == SINGLE.dtype and self.on_host else self.tile_columns

    def row_products(self, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> Array:
        """The n x n products between the weighted, `prepared` rows."""
        rows = self._weighted(slice(None), self.prepared(centre, factors, dtype), dtype, 0.5)
        return self.host(self.cross_products(rows.T))

    def row_product_error(self, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> float:
        """That of `row_products`, with `factors` that give them a trace of 1."""
        return blas_error(dtype, self.shape[1])

    def scores_and_residuals(self, centre: Centre, factors: Array, components: Array, dtype: np.dtype[Any]) -> Native:
        """The scores of each prepared row and, in a last column, its squared distance from the components' span."""
        parts, axes = [], self.native(components, dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            for _, piece in self.pieces():
                rows = piece.prepared(centre, factors, dtype)
                scores = rows @ axes.T
                rows -= scores @ axes
                parts.append(self.joined([scores, self.row_squares(rows)], axis=1))
        result = self.joined(parts)
        if not self.is_finite(result):
            self.require_finite()
        return result

    # The summary, and what `summing` builds it from

    def summarize(self, products: bool, dtype: np.dtype[Any], rough: bool = False) -> Moments:
        """Mean and squares, with all cross products if asked, multiplying in `dtype` or, if `rough`, maybe in less."""
        return summing.summarize(self, products, dtype, rough)

    def guess_origin(self, dtype: np.dtype[Any]) -> Array:
        """Near the mean, from rows spread over the block; exactly the value of a constant column."""
        sample = np.asarray(self._sample((self.shape[0] // 24) | 1), float)
        return sample[0] + np.add.reduce(sample - sample[0]) / len(sample)

    def _sample(self, step: int) -> Array:
        return self.values[::step, :]

    def sums(self, origin: Array, unit: Array | None, products: bool, dtype: np.dtype[Any], rough: bool) -> Sums:
        linear = quadratic = None
        square = self.cross_products if products else self._column_squares
        for span, tile in self._tiles_to_square(origin, dtype, products):
            rows = self._weighted(span, tile, dtype, 0.5)
            rows = rows if unit is None else rows / self.native(unit, dtype)
            roots = self.native(ones(rows.shape[0]) if self.weights is None else np.sqrt(self.weights[span]), dtype)
            linear = added(linear, self._column_sums(roots, rows))
            quadratic = added(quadratic, self.host(square(rows)))
        assert linear is not None and quadratic is not None
        return Sums(linear, quadratic, blas_error(dtype, self.shape[0]))

    def _tiles_to_square(self, origin: Array, dtype: np.dtype[Any], products: bool) -> Iterator[tuple[slice, Native]]:
        return self.tiles(origin, dtype)

    def cross_products(self, rows: Native) -> Native:
        return rows.T @ rows

    def _column_sums(self, weights: Native, rows: Native) -> Array:
        """In runs, into which BLAS does not cut a product with one vector."""
        (n, d), run = rows.shape, BLAS_RUN // 2
        if not self.on_host or n <= 2 * run:
            return self.host(weights @ rows)
        cut = n - n % run
        runs = weights[:cut].reshape(-1, 1, run) @ rows[:cut].reshape(-1, run, d)
        return np.add(runs.sum(axis=(0, 1), dtype=float), weights[cut:] @ rows[cut:])

    def _column_squares(self, rows: Native) -> Native:
        return np.einsum("ij,ij->j", rows, rows)

    def extremes(self, columns: Array) -> tuple[Array, Array]:
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        for piece, rows in self._host_pieces():
            rows = rows[:, columns] if piece.weights is None else rows[piece.weights > 0][:, columns]
            low, high = np.fmin(low, rows.min(axis=0, initial=np.inf)), np.fmax(high, rows.max(axis=0, initial=-np.inf))
        return low, high

    def ranges(self) -> tuple[Array, Array]:
        """Each column's least and greatest value."""
        return self.extremes(np.arange(self.shape[1]))

    def to_numpy(self) -> Array:
        """All values as a new float64 array."""
        return self.host(self.shifted(np.zeros(self.shape[1]), DOUBLE.dtype))

    def filled(self, fill: Callable[[Array], Array]) -> Block:
        """This block, or a copy on which `fill` has replaced the NaN cells."""
        return self

    def _host_pieces(self) -> Iterator[tuple[Self, Array]]:
        return ((piece, piece.to_numpy()) for _, piece in self.pieces())

    def first_bad_cell(self, gaps: bool = True) -> tuple[int, int, float] | None:
        """The row, column and value of the first infinity or, if asked, gap."""
        for piece, rows in self._host_pieces():
            if len(bad := np.argwhere(~np.isfinite(rows) if gaps else np.isinf(rows))):
                row, column = map(int, bad[0])
                return piece.first_row - self.first_row + row, column, float(rows[row, column])
        return None

    def require_finite(self, gaps: bool = True) -> None:
        """Slow, so called only once a result has shown that something may be wrong."""
        if found := self.first_bad_cell(gaps):
            row, column, value = found
            raise NotFiniteError(self.first_row + row, column, value, self.is_dense)

    def gaps_per_row(self) -> Array | None:
        """None if there are no gaps."""
        return None

    def taken(self, rows: Array) -> Self:
        part = copy(self)
        part.values, part.weights = self.values[rows, :], None if self.weights is None else self.weights[rows]
        return part


def placed(result: Native, out: Array | None) -> Native:
    """`result`, in `out` if there is one."""
    if out is None or out is result:
        return result
    out[:] = result
    return out


def added(total: Array | None, part: Array) -> Array:
    return part.astype(float, copy=False) if total is None else np.add(total, part, out=total)


def _less_outer(matrix: Array, column: Array, row: Array) -> Array:
    """`matrix - outer(column, row)`, in columns: a long inner loop is what makes NumPy quick."""
    outer = np.multiply.outer(row, column).T
    return np.subtract(matrix, outer, out=outer, order="F")


@lru_cache(maxsize=8)
def ones(length: int) -> Array:
    return np.ones(length)


_EPSILON = {2: 2.0**-10, 4: 2.0**-23}


def spacing_of(dtype: np.dtype[Any]) -> float:
    return _EPSILON.get(dtype.itemsize, 2.0**-52) if dtype.kind == "f" else 0.0
