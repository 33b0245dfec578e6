"""One block in memory, shared out among threads."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .. import threads
from ..blocks.base import Block
from ..types import Native
from .base import Merged, Source

CELLS_PER_THREAD = 150_000  # less work than this is done before a thread wakes
APPLIED_AT_ONCE = 2**20  # cells


class ArraySource(Source):
    """Unlike other sources it knows its number of rows, and can be read by columns."""

    def __init__(self, block: Block) -> None:
        self.block, self.contract = block, block.contract
        self.n_rows, self.n_columns = block.shape
        useful = block.cells // CELLS_PER_THREAD if block.on_host else 1
        self.workers = min(useful, threads.count()) if useful > 1 else 1

    @cached_property
    def _parts(self) -> list[Block]:
        if self.workers == 1:
            return [self.block]
        return [self.block.rows(span) for span in threads.split(self.n_rows, self.workers)]

    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        if self.workers == 1:
            return function(self.block)
        return reduce(operator.add, threads.run(function, self._parts))

    def blocks(self) -> Iterator[Block]:
        return iter(self._parts)

    def mapped(self, change: Callable[[Block], Block]) -> Source:
        return ArraySource(change(self.block))

    def stack(self, function: Callable[[Block], Native]) -> Native:
        """`function` of each thread's rows, one above the other."""
        return self.block.joined(threads.run(function, self._parts))

    def apply(self, function: Callable[[Block], Native], width: int, dtype: np.dtype[Any]) -> Native:
        n, cells = self.n_rows, max(self.block.cells, self.n_rows * width)
        if cells <= APPLIED_AT_ONCE // 4 or not self.block.on_host:
            return function(self.block)
        out = np.empty((self.n_rows, width), dtype)
        rows = max(256, APPLIED_AT_ONCE * n // cells, self.block.fewest_rows)

        def fill(part: slice) -> None:
            for start in range(part.start, part.stop, rows):
                span = slice(start, min(start + rows, part.stop))
                out[span] = function(self.block.rows(span))

        threads.run(fill, threads.split(n, threads.count()))
        return out
