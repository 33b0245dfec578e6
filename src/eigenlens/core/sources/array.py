"""One block in memory, shared out among threads."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .. import threads
from ..blocks.base import Block, Work, placed
from ..types import Native
from .base import Merged, RowFunction, Source


class ArraySource(Source):
    """Unlike other sources it knows its number of rows, and can be read by columns."""

    def __init__(self, block: Block) -> None:
        self.block, self.contract = block, block.contract
        self.n_rows, self.n_columns = block.shape
        useful = block.cells // block.threaded_from if block.on_host else 1
        self.workers = min(useful, threads.count()) if useful > 1 else 1

    @cached_property
    def _parts(self) -> list[Block]:
        if self.workers == 1:
            return [self.block]
        return [self.block.rows(span) for span in threads.split(self.n_rows, self.workers)]

    def work(self, dtype: np.dtype[Any], rough: bool = False) -> Work:
        """The block's costs, shared among the threads."""
        scatter, gram, product, vectors = self.block.work(dtype, rough)
        return Work(scatter / self.workers, gram / self.workers, product / self.workers, vectors)

    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        if self.workers == 1:
            return function(self.block)
        return reduce(operator.add, threads.run(function, self._parts))

    def blocks(self) -> Iterator[Block]:
        return iter(self._parts)

    def mapped(self, change: Callable[[Block], Block]) -> Source:
        return ArraySource(change(self.block))

    def cached(self) -> ArraySource:
        block = self.block.for_many_passes()
        return self if block is self.block else ArraySource(block)

    def stack(self, function: Callable[[Block], Native]) -> Native:
        """`function` of each thread's rows, one above the other."""
        return self.block.joined(threads.run(function, self._parts))

    def apply(self, function: RowFunction, width: int, dtype: np.dtype[Any]) -> Native:
        block, n = self.block, self.n_rows
        if width > self.n_columns and block.is_dense:  # the result is the larger part of the work
            block.expect_rows(n * width // self.n_columns)
        cells = max(block.cells, n * width)
        is_small = cells < 2 * block.threaded_from or not (block.is_dense or block.compiled)
        # A large product is also left to BLAS, whose threads may still be spinning from the fit, in the way of ours.
        is_one_product = block.is_dense and min(width, self.n_columns) >= 512
        # Where rows or entries are few, every thread would spend its time preparing the same operand.
        has_large_operand = n < min(512, 12 * width) or (
            not block.is_dense and self.n_columns * width > 4 * block.cells
        )
        if is_small or is_one_product or has_large_operand:
            return function(block, None)
        out = np.empty((n, width), dtype)

        def fill(span: slice) -> None:
            placed(function(block.rows(span), part := out[span]), part)

        threads.run(fill, threads.split(n, min(threads.count(), cells // block.threaded_from)))
        return out
