"""A block of a matrix, and the few operations that every solver is written in.

With X the values and W the diagonal matrix of the rows' weights:

    block[rows, columns]    a part of it
    shifted                 X - shift, dense
    extremes                each column's least and greatest value
    sums                    1'W(X - shift), and (X - shift)'W(X - shift) or its diagonal
    row_products            ZZ' for Z = √W (X - mean) diag(factors)
    product                 (X - shift) M + b
    transposed_product      (X - mean)' U
    normal_product          (X - mean)' W (X - mean) V
    cost                    of those, for the planner

A new kind of block need only say how it is `shifted`, and its `cost`. The rest follow, and may be replaced for speed.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Array, Native
from ..contract import DOUBLE, Contract, Precision, Rounding, blas_error, contract_for
from ..errors import NotFiniteError
from .arithmetic import column_sums, less_outer, mirrored, placed
from .device import EVERY, HOST, Index
from .moments import Centre
from .threads import spans


class Cost(NamedTuple):
    """Rough nanoseconds on one core. Only their ratios matter, and infinity means that it cannot be done."""

    cross_products: float
    row_products: float
    normal_product: float
    vectors: int  # so many cost little more in a product than one
    precisions: tuple[Precision, ...] = (Precision.FLOAT64,)  # that make a difference, rising
    per_vector: float = 0.0  # what each vector past the fourth adds to a product, if that is not negligible
    by_columns: bool = False  # a product is no slower that way, so the shorter side is the one to iterate on


class Sums(NamedTuple):
    """Weighted sums of rows less a shift: first powers, and squares (a vector) or cross products (a matrix)."""

    linear: Array
    quadratic: Array
    rounding: Rounding = Rounding()

    @property
    def squares(self) -> Array:
        return self.quadratic if self.quadratic.ndim == 1 else self.quadratic.diagonal()


class RowProducts(NamedTuple):
    """ZZ' for some columns of Z. Those of all blocks of columns add up."""

    matrix: Array
    error: float  # of the entries, relative to the diagonal, times the trace

    def __add__(self, other: RowProducts) -> RowProducts:  # type: ignore[override]
        return RowProducts(np.add(self.matrix, other.matrix, out=self.matrix), self.error + other.error)


class Affine(NamedTuple):
    """`(rows - shift) @ matrix + addend`, multiplied in `dtype`."""

    shift: Array
    matrix: Array
    addend: Array
    dtype: np.dtype[Any]

    @staticmethod
    def projecting(centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Affine:
        """`(rows - mean) @ vectors`."""
        shift, offset = centre.for_dtype(dtype)
        return Affine(shift, vectors, -(offset.astype(vectors.dtype, copy=False) @ vectors), dtype)


class Block(ABC):
    """Never changes `values`, and copies no more than a tile of it."""

    device = HOST
    is_dense = True  # only dense blocks can have missing values
    compiled_from = math.inf  # stored numbers in a job; below this, loading a kernel takes longer than it saves
    threaded_from = 150_000  # stored numbers for each thread; less work than this is done before a thread wakes
    tile_cells = 2**19  # fits a core's share of the last-level cache

    def __init__(self, values: Any, dtype: np.dtype[Any], weights: Array | None = None, first_row: int = 0) -> None:
        self.values, self.dtype, self.weights = values, dtype, weights
        self.first_row, self.first_column = first_row, 0  # within the whole matrix
        self.contract: Contract = contract_for(dtype)
        self.spacing: Array | float = spacing_of(dtype)
        self.compiled = self.cells >= self.compiled_from  # parts inherit this from the whole

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def cells(self) -> int:
        """How many numbers are stored."""
        return self.shape[0] * self.shape[1]

    def __getitem__(self, key: Index | tuple[Index, Index]) -> Self:
        """Slices share the values. At most one of the two may be an array of positions."""
        rows, columns = key if isinstance(key, tuple) else (key, EVERY)
        part = copy(self)
        part.values, part.weights = (
            self.device.take(self.values, rows, columns),
            None if self.weights is None else self.weights[rows],
        )
        part.first_row += (rows.start or 0) if isinstance(rows, slice) else 0
        part.first_column += (columns.start or 0) if isinstance(columns, slice) else 0
        part.spacing = self.spacing[columns] if isinstance(self.spacing, np.ndarray) else self.spacing
        return part

    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def shifted(self, shift: Array, dtype: np.dtype[Any]) -> Native:
        """A new dense array."""

    def extremes(self) -> Array:
        """2 x d, over all rows whatever their weight. A column with a missing value gives NaN."""
        xp, found = self.device.xp, []
        for _, tile in self._tiles(np.zeros(self.shape[1]), DOUBLE.dtype):
            found += [self.device.get(each(tile, axis=0)) for each in (xp.min, xp.max)]
        return np.array([np.min(found, axis=0), np.max(found, axis=0)])

    def sums(self, shift: Array, unit: Array | None, precision: Precision, cross_products: bool) -> Sums:
        """Of `(X - shift) / unit`."""
        (n, d), device, dtype = self.shape, self.device, precision.dtype
        linear, quadratic = np.zeros(d), np.zeros((d, d) if cross_products else d)
        # Adding up d x d results costs as much as a few hundred rows. Short float32 sums keep their error small.
        height = min(max(2048, 2 * d), 8192) if cross_products else None if dtype == DOUBLE.dtype else 256
        for span, tile in self._tiles(shift, dtype, height=height):
            roots = np.ones(tile.shape[0]) if self.weights is None else np.sqrt(self.weights[span])
            roots = device.put(roots, dtype)
            rows = tile if self.weights is None else tile * roots[:, None]
            rows = rows if unit is None else rows / device.put(unit, dtype)
            linear += column_sums(roots, rows) if device is HOST else device.get(roots @ rows)
            if cross_products:
                device.add_cross_products(rows, quadratic)
            else:
                quadratic += device.get(device.squares(rows, axis=0))
        return Sums(linear, mirrored(quadratic) if cross_products else quadratic, Rounding(blas_error(dtype, n)))

    def row_products(self, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> RowProducts:
        d, lower = self.shape[1], np.zeros((self.shape[0],) * 2)
        for span in spans(d, column_tile_width(self, dtype)):
            rows = standardized(self[:, span], centre.columns(span), factors[span], dtype)
            if self.weights is not None:
                rows *= self.device.put(np.sqrt(self.weights)[:, None], dtype)
            self.device.add_cross_products(rows.T, lower)
        return RowProducts(mirrored(lower), blas_error(dtype, d) * float(lower.trace()))

    def product(self, mapping: Affine, out: Array | None = None) -> Native:
        """On the block's device, and in `out` if that is given. A cell that is not finite is an error."""
        shift, matrix, addend, dtype = mapping
        operand, last, k = self.device.put(matrix, dtype), self.device.put(addend, dtype), matrix.shape[1]
        parts, all_finite = [], True
        with np.errstate(invalid="ignore", over="ignore"):
            for span, tile in self._tiles(shift, dtype, width=k):
                part = self._multiply(tile, operand, None if out is None else out[span])
                part += last
                all_finite = all_finite and self.device.is_finite(part[:, :1])  # one bad cell spoils its whole row
                parts.append(part)
        if not all_finite:
            require_finite(self)
        return self.device.joined(parts) if out is None else out

    def transposed_product(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        (shift, offset), total = centre.for_dtype(dtype), 0.0
        for span, tile in self._tiles(shift, dtype, width=vectors.shape[1]):
            total = total + self.device.get(self._multiply(tile.T, self.device.put(vectors[span], dtype))).astype(float)
        return less_outer(total, offset, vectors.sum(axis=0))

    def normal_product(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """Reads the rows once."""
        (shift, offset), device, k = centre.for_dtype(dtype), self.device, vectors.shape[1]
        operand, addend = device.put(vectors, dtype), device.put(-(offset @ vectors), dtype)
        total, sums = np.zeros(vectors.shape), np.zeros(k)
        for span, tile in self._tiles(shift, dtype, width=k):
            scores = self._multiply(tile, operand) + addend
            scores = scores if self.weights is None else scores * device.put(self.weights[span, None], dtype)
            total += device.get(self._multiply(tile.T, scores))
            sums += device.get(device.xp.sum(scores, axis=0, dtype=device.xp.float64))
        return less_outer(total, offset, sums)

    def _tiles(
        self, shift: Array, dtype: np.dtype[Any], width: int = 0, height: int | None = None
    ) -> Iterator[tuple[slice, Native]]:
        """`X - shift` in ranges of rows, for a result of this `width`. Each tile lasts until the next."""
        return ((span, piece.shifted(shift, dtype)) for span, piece in pieces(self, width))

    def _multiply(self, tile: Native, operand: Native, out: Array | None = None) -> Native:
        return placed(tile @ operand, out)


def pieces(block: Block, width: int = 0) -> Iterator[tuple[slice, Block]]:
    """Ranges of rows that make a cache-sized array when they are `width` (at least d) columns wide."""
    n, d = block.shape
    step = max(16, block.tile_cells // max(d, width, 1) // 16 * 16)
    return ((span, block if n <= step else block[span]) for span in spans(n, step))


def column_tile_width(block: Block, dtype: np.dtype[Any]) -> int:
    """Longer float32 sums than over 2,048 columns lose too much."""
    return max(2048, block.tile_cells // block.shape[0]) if dtype == DOUBLE.dtype or block.device is not HOST else 2048


def column_span(block: Block) -> slice:
    return slice(block.first_column, block.first_column + block.shape[1])


def reweighted(block: Block, weights: Array | None) -> Block:
    part = copy(block)
    part.weights = weights
    return part


def expect_rows(block: Block, rows: int) -> None:
    """Say that the block is part of a job of so many rows."""
    block.compiled = block.cells * rows >= block.compiled_from * max(1, block.shape[0])


def to_numpy(block: Block) -> Array:
    """All values as a new float64 array."""
    return block.device.get(block.shifted(np.zeros(block.shape[1]), DOUBLE.dtype))


def standardized(block: Block, centre: Centre, factors: Array, dtype: np.dtype[Any]) -> Native:
    """`(X - mean) * factors`, as a new dense array."""
    shift, offset = centre.for_dtype(dtype)
    rows = block.shifted(shift, dtype)
    rows -= block.device.put(offset, dtype)
    rows *= block.device.put(factors, dtype)
    return rows


def has_missing(block: Block) -> bool:
    if not (block.is_dense and block.dtype.kind == "f" and block.cells):
        return False
    return bool(np.isnan(block.values.max() if type(block.values) is np.ndarray else block.extremes()).any())


def missing_per_row(block: Block) -> Array:
    return np.concatenate([np.isnan(to_numpy(piece)).sum(axis=1) for _, piece in pieces(block)])


def first_bad_cell(block: Block, missing: bool = True) -> tuple[int, int, float] | None:
    """The row, column and value of the first infinity or, if asked, missing value."""
    columns = np.flatnonzero(~np.isfinite(block.extremes()).all(axis=0)) if block.cells else np.empty(0, int)
    for span, piece in pieces(block[:, columns]) if len(columns) else ():
        rows = to_numpy(piece)
        if len(bad := np.argwhere(~np.isfinite(rows) if missing else np.isinf(rows))):
            row, column = map(int, bad[0])
            return span.start + row, int(columns[column]), float(rows[row, column])
    return None


def require_finite(block: Block, missing: bool = True) -> None:
    """Slow, so called only once a result has shown that something may be wrong."""
    if found := first_bad_cell(block, missing):
        row, column, value = found
        raise NotFiniteError(block.first_row + row, block.first_column + column, value, block.is_dense)


_EPSILON = {2: 2.0**-10, 4: 2.0**-23}


def spacing_of(dtype: np.dtype[Any]) -> float:
    """The relative rounding unit; 0 for integers."""
    return _EPSILON.get(dtype.itemsize, 2.0**-52) if dtype.kind == "f" else 0.0
