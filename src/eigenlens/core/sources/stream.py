"""Blocks that arrive one after another, from a file or any other producer."""

from __future__ import annotations

import operator
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from functools import reduce

from .. import threads
from ..blocks.base import Block
from ..contract import DOUBLE, Contract
from .array import ArraySource
from .base import Merged, Source


class StreamSource(Source):
    """`read` starts a new pass over the rows each time it is called."""

    is_cached = False

    def __init__(self, read: Callable[[], Iterator[Block]], n_columns: int, contract: Contract = DOUBLE) -> None:
        self.read, self.n_columns, self.contract = read, n_columns, contract

    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        with threads.single_blas():  # idle BLAS threads would spin in the reader's way
            return reduce(operator.add, (ArraySource(block).reduce(function) for block in self.read()))

    def blocks(self) -> Iterator[Block]:
        return self.read()

    def mapped(self, change: Callable[[Block], Block]) -> Source:
        return StreamSource(lambda: map(change, self.read()), self.n_columns, self.contract)

    def cached(self) -> Source:
        return self if self.is_cached else _spooled(self)


def _spooled(source: StreamSource) -> StreamSource:
    """Read `source` once, into a temporary file that has no name and goes when the result does."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    ends = [0]
    for block in source.read():
        pickle.dump(block, spool, pickle.HIGHEST_PROTOCOL)
        ends.append(spool.tell())

    def read() -> Iterator[Block]:
        for start in ends[:-1]:
            spool.seek(start)
            yield pickle.load(spool)

    result = StreamSource(read, source.n_columns, source.contract)
    result.is_cached = True
    weakref.finalize(read, spool.close)
    return result
