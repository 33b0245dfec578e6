"""Blocks of genotype calls, left at two bits each as PLINK stores them.

Each column has a table of the four numbers that its codes stand for. Whatever is done to each cell of a column
(centring, scaling, filling in, squaring, counting the other allele) is done to that table, and the calls are only read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array, is_finite
from ..contract import DOUBLE, SINGLE, Precision
from . import memory, threads
from .arithmetic import less_outer, placed
from .block import Affine, Block, Cost, Sums, require_finite
from .device import Index
from .moments import Centre
from .native import calls
from .native.loader import is_usable, kernel, or_numpy
from .threads import spans

WIDTH = 4  # vectors in a product; the sums of more do not fit in registers
DEPTH = 192  # variants in a kernel's panel, which are summed before they are added in float64; a multiple of 3
RUN_BYTES = 768  # of each variant in the panel; a multiple of 12, which is three registers of any width


@dataclass(frozen=True)
class Calls:
    """Samples by variants. Any part shares `packed`, which has a row of bytes for each variant of the whole."""

    packed: Array
    samples: Array
    variants: Array
    levels: Array  # d x 4
    legend: Sequence[str] = ()  # which variant each row of `packed` is

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), len(self.variants)

    def __getitem__(self, key: tuple[Index, Index]) -> Calls:
        rows, columns = key
        return replace(self, samples=self.samples[rows], variants=self.variants[columns], levels=self.levels[columns])

    @cached_property
    def window(self) -> slice:
        """The bytes of a variant that hold these samples."""
        return (
            slice(int(self.samples.min()) // 4, int(self.samples.max()) // 4 + 1) if len(self.samples) else slice(0, 0)
        )

    @property
    def size(self) -> int:
        return int(self.window.stop - self.window.start)

    @cached_property
    def positions(self) -> Array:
        """Of the samples, within the window."""
        return np.subtract(self.samples, 4 * self.window.start)

    def decoded(self, levels: Array) -> Array:
        codes = self.packed[self.variants[:, None], self.samples // 4] >> (2 * (self.samples % 4)).astype(np.uint8) & 3
        return np.take_along_axis(levels, codes, axis=1).T

    def to_csr(self) -> Any:
        """For the few methods that take rows only as SciPy holds them."""
        import scipy.sparse as sp

        n, d = self.shape
        memory.require(40 * n * d, f"Writing out {n:,} x {d:,} genotypes", "Use plain PCA, or fewer variants.")
        return sp.csr_array(self.decoded(self.levels))

    def combined(self, levels: Array, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """`decoded(levels) @ vectors`."""
        k, result = vectors.shape[1], np.empty((len(self.samples), vectors.shape[1]))
        operands, lanes, width = self.operands(levels, dtype), calls.lanes(dtype), 1 if k == 1 else WIDTH
        operand = calls.aligned_zeros((len(vectors), width), dtype)
        for span in spans(k, width):
            out, count = calls.aligned_zeros((4 * self.size // lanes + 3, width, lanes), float), span.stop - span.start
            operand[:, :count] = vectors[:, span]
            kernel("genotypes.combine", lanes, width, DEPTH, RUN_BYTES)(*operands, operand, out)
            result[:, span] = out.mT.reshape(-1, width)[self.positions, :count]
        return result

    def projected(self, levels: Array, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """`decoded(levels).T @ vectors`."""
        d, k = len(levels), vectors.shape[1]
        operands, lanes, width = self.operands(levels, dtype), calls.lanes(dtype), 1 if k == 1 else WIDTH
        length, parts = (4 * self.size // lanes + 1) * lanes, []
        for span in spans(k, width):
            # Other samples in the window get no weight, and one that is taken twice gets both of its own.
            operand, out = calls.aligned_zeros((length // lanes, width, lanes), dtype), np.zeros((d + 2, width))
            for column, vector in enumerate(vectors[:, span].T):
                operand[:, column] = np.bincount(self.positions, vector, length).reshape(-1, lanes)
            kernel("genotypes.project", lanes, width, DEPTH, RUN_BYTES)(*operands, operand, out)
            parts.append(out[:d, : span.stop - span.start])
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def operands(self, levels: Array, dtype: np.dtype[Any]) -> tuple[Any, ...]:
        """The leading arguments of the kernels."""
        table, panel = np.zeros((len(levels) + 2, 4), dtype), calls.aligned_zeros(DEPTH * (RUN_BYTES + 64), np.uint8)
        table[:-2] = levels
        starts = np.pad(self.variants, (0, DEPTH + 2)) * np.int64(self.packed.strides[0]) + self.window.start
        return self.packed, starts, table, len(levels), self.size, panel, panel.view(np.uint32)


class GenotypeBlock(Block):
    """Like a sparse block, it is too large to write out, and has no gaps to estimate: a step gives those a level."""

    is_dense = False
    compiled_from = 500_000
    threaded_from = 1_000_000

    def __init__(self, values: Calls, weights: Array | None = None, first_row: int = 0) -> None:
        super().__init__(values, SINGLE.dtype, weights, first_row)

    @property
    def cells(self) -> int:
        """Bytes, since those are what is stored."""
        return -(-self.shape[0] // 4) * self.shape[1]

    def with_levels(self, levels: Array) -> Self:
        changed = copy(self)
        changed.values = replace(self.values, levels=levels)
        return changed

    def cost(self) -> Cost:
        (n, d), cells = self.shape, 4 * self.cells
        product = 0.14 if self._has_kernels else 15
        precisions = (Precision.FLOAT32, Precision.FLOAT64)
        return Cost(cells * (d / 125 + 3), cells * (n / 125 + 3), cells * product, WIDTH, precisions, by_columns=True)

    @or_numpy
    def shifted(self, shift: Array, dtype: np.dtype[Any]) -> Array:
        values, (n, d) = self.values, self.shape
        levels = values.levels - shift[:, None]
        if not (self._has_kernels and n >= max(16, values.size)):
            return values.decoded(levels.astype(dtype))
        lanes, length = calls.lanes(dtype), 4 * values.size
        out = np.empty(d * length + lanes, dtype)
        kernel("genotypes.unpack", lanes, DEPTH, RUN_BYTES)(*values.operands(levels, dtype), out)
        lines, positions = out[: d * length].reshape(d, length), values.positions
        is_range = bool(np.all(np.diff(positions) == 1))
        return (lines[:, positions[0] : positions[0] + n] if is_range else lines.take(positions, axis=1)).T

    def extremes(self) -> Array:
        ones, levels = np.ones((self.shape[0], 1)), self.values.levels
        counts = [self._transposed_times(np.broadcast_to(code, levels.shape), ones, DOUBLE.dtype) for code in np.eye(4)]
        occurs = np.hstack(counts) > 0
        return np.array(
            [levels.min(axis=1, where=occurs, initial=np.inf), levels.max(axis=1, where=occurs, initial=-np.inf)]
        )

    def totals(self, levels: Array) -> Array:
        """The weighted sum of each column, if its codes stood for these levels."""
        weights = np.ones(self.shape[0]) if self.weights is None else self.weights
        return self._transposed_times(levels, weights[:, None], DOUBLE.dtype)[:, 0]

    def row_totals(self, levels: Array) -> Array:
        """The sum of each row, if the codes stood for these levels."""
        return self._times(levels, np.ones((len(levels), 1)), DOUBLE.dtype)[:, 0]

    def sums(self, shift: Array, unit: Array | None, precision: Precision, cross_products: bool) -> Sums:
        if cross_products:
            return super().sums(shift, unit, precision, cross_products)
        levels = (self.values.levels - shift[:, None]) / (1 if unit is None else unit[:, None])
        return Sums(self.totals(levels), self.totals(levels**2))

    def product(self, mapping: Affine, out: Array | None = None) -> Array:
        shift, matrix, addend, dtype = mapping
        result = self._times(self._less(shift), matrix, dtype) + addend
        if not is_finite(result):
            require_finite(self)
        return placed(result.astype(dtype, copy=False), out)

    def transposed_product(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        product = self._transposed_times(self._less(centre.shift), vectors, dtype)
        return less_outer(product, centre.offset, vectors.sum(axis=0))

    def normal_product(self, centre: Centre, vectors: Array, dtype: np.dtype[Any]) -> Array:
        levels = self.values.levels - centre.mean[:, None]
        scores = self._times(levels, vectors, dtype)
        return self._transposed_times(levels, scores if self.weights is None else scores * self.weights[:, None], dtype)

    def squared_lengths(self, centre: Centre, factors: Array) -> Array:
        """Of each row of `(X - mean) * factors`."""
        return self.row_totals(((self.values.levels - centre.mean[:, None]) * factors[:, None]) ** 2)

    @property
    def _has_kernels(self) -> bool:
        return self.compiled and is_usable()

    def _less(self, shift: Array) -> Array:
        return self.values.levels - shift[:, None] if shift.any() else self.values.levels

    def _column_tiles(self, levels: Array) -> Iterator[tuple[slice, Array]]:
        for span in spans(self.shape[1], max(1, self.tile_cells // max(1, self.shape[0]))):
            yield span, self.values[:, span].decoded(levels[span])

    @or_numpy
    def _times(self, levels: Array, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """Threads share out the variants, since a batch of rows may be too short to cut."""
        start = np.zeros((self.shape[0], vectors.shape[1]))
        if not self._has_kernels:
            return sum((tile @ vectors[span] for span, tile in self._column_tiles(levels)), start)
        parts = threads.run(
            lambda span: self.values[:, span].combined(levels[span], vectors[span], dtype), self._shares()
        )
        return sum(parts, start)

    @or_numpy
    def _transposed_times(self, levels: Array, vectors: Array, dtype: np.dtype[Any]) -> Array:
        if not self._has_kernels:
            return np.concatenate([tile.T @ vectors for _, tile in self._column_tiles(levels)])
        parts = threads.run(lambda span: self.values[:, span].projected(levels[span], vectors, dtype), self._shares())
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _shares(self) -> list[slice]:
        return threads.split(self.shape[1], min(threads.count(), self.cells // self.threaded_from))
