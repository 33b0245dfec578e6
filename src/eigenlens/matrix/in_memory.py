"""One block in memory, shared out among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..arrays import Array, Native
from . import threads
from .arithmetic import placed
from .block import Block, Cost, expect_rows, pieces, to_numpy
from .dense import ColumnBlock
from .device import HOST
from .source import Merged, RowFunction, Source


class InMemory(Source):
    n_rows: int
    is_in_memory = has_column_blocks = True

    def __init__(self, block: Block) -> None:
        self.block, self.contract, self.device = block, block.contract, block.device
        self.n_rows, self.n_columns = block.shape
        self._most_parts = block.cells // block.threaded_from if block.device is HOST else 1
        self._parts: dict[tuple[int, int], list[Block]] = {}  # kept, since cutting a sparse block takes a search

    def _cut(self, axis: int, size: int = 0, is_square: bool = False) -> list[Block]:
        """A part for each thread, as far as their results fit in memory, and are much smaller than the parts."""
        block, length, side = self.block, self.block.shape[axis], self.block.shape[1 - axis]
        if self._most_parts <= 1:
            return [block]
        most = min(self._most_parts, max(2, length // side)) if is_square else self._most_parts
        # A result, its sum with another, and a tile.
        buffer = (2 * size + 2**14 * side if is_square else 5 * size) + 8 * block.tile_cells
        count = threads.affordable(most, buffer, block.cells * block.dtype.itemsize, is_square)
        if (axis, count) not in self._parts:
            spans = threads.split(length, count)
            self._parts[axis, count] = (
                [block[:, span] if axis else block[span] for span in spans] if count > 1 else [block]
            )
        return self._parts[axis, count]

    def reduce(self, function: Callable[[Block], Merged], size: int = 0, is_square: bool = False) -> Merged:
        return self._merged(function, self._cut(0, size, is_square), size)

    def reduce_columns(self, function: Callable[[Block], Merged], size: int = 0, is_square: bool = False) -> Merged:
        return self._merged(function, self._cut(1, size, is_square), size)

    def _merged(self, function: Callable[[Block], Merged], parts: list[Block], size: int) -> Merged:
        with self.device.working():
            return function(parts[0]) if len(parts) == 1 else threads.merged(threads.run(function, parts), size)

    def blocks(self) -> Iterator[Block]:
        return iter(self._cut(0))

    def mapped(self, change: Callable[[Block], Block], n_columns: int | None = None) -> Source:
        with self.device.working():
            return InMemory(change(self.block))

    def apply(self, function: RowFunction, width: int, dtype: np.dtype[Any]) -> Native:
        block, device, n = self.block, self.device, self.n_rows
        if device is not HOST:
            with device.working():
                parts = [function(piece, None) for _, piece in pieces(block, width)]
                return device.xp.astype(device.joined(parts), getattr(device.xp, dtype.name), copy=False)
        if width > self.n_columns and block.is_dense:  # the result is the larger part of the work
            expect_rows(block, n * width // self.n_columns)
        workers = max(block.cells, n * width) // block.threaded_from
        # Where rows or entries are few, every thread would spend its time preparing the same operand.
        if workers < 2 or n < 512 or (not block.is_dense and self.n_columns * width > 4 * block.cells):
            return function(block, None)
        out = np.empty((n, width), dtype)

        def fill(span: slice) -> None:
            placed(function(block[span], part := out[span]), part)

        threads.run(fill, threads.split(n, min(threads.count(), workers)))
        return out

    def cost(self) -> Cost:
        cost, workers = self.block.cost(), min(self._most_parts, threads.count()) if self._most_parts > 1 else 1
        return Cost(
            cost.cross_products / workers, cost.row_products / workers, cost.normal_product / workers, *cost[3:]
        )

    def sample(self, runs: int, length: int) -> Array | None:
        block, (n, d) = self.block, self.block.shape
        if not block.is_dense and d >= 100_000:
            return None
        if block.is_dense and (step := d // max(4096, 8 * n)) > 1:
            block = block[:, ::step]
        starts = np.linspace(0, n - length, runs).astype(int)
        with self.device.working():
            if block.is_dense:
                return to_numpy(block[(starts[:, None] + np.arange(length)).ravel()])
            return np.concatenate([to_numpy(block[start : start + length]) for start in starts])

    def cached(self) -> Source:
        return InMemory(self.block.gathered()) if isinstance(self.block, ColumnBlock) else self

    def without_empty_columns(self, at_least: int) -> tuple[Array, Source] | None:
        if self.block.is_dense:
            return None
        from .sparse import without_empty_columns

        packed, weights = without_empty_columns(self.block), self.block.weights
        if not packed or len(packed[0]) < min(at_least, max(self.n_rows, 0 if weights is None else weights.sum())):
            return None
        return packed[0], InMemory(packed[1])
