"""The interface between data and solvers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from ..blocks.base import Block
from ..contract import Contract
from ..types import Array, Native


class Mergeable(Protocol):
    def __add__(self, other: Self, /) -> Any: ...


Merged = TypeVar("Merged", bound=Mergeable)
RowFunction = Callable[[Block, Array | None], Native]  # may write its result into the array, if it is given one


class Source(ABC):
    """Rows that can be read any number of times."""

    n_columns: int
    contract: Contract
    widest_scatter = 2**31  # columns; past this, d x d summaries cost too much to pass around

    @abstractmethod
    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        """The sum of `function` over all blocks. It must be picklable, and leave its block alone."""

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The blocks, one at a time and in order."""

    def apply(self, function: RowFunction, width: int, dtype: np.dtype[Any]) -> Native:
        """The results of `function`, each with a row per row and `width` columns, one above the other."""
        return np.concatenate([block.host(function(block, None)) for block in self.blocks()], dtype=dtype)

    @abstractmethod
    def mapped(self, change: Callable[[Block], Block]) -> Source:
        """A source of `change(block)`, which keeps the columns and may drop rows."""

    def reweighted(self, multipliers: Callable[[int, int], Array]) -> Source:
        """The same rows, each block's weights multiplied by `multipliers(first row, number of rows)`."""
        return self.mapped(lambda block: block.reweighted(multipliers(block.first_row, block.shape[0])))

    def working(self) -> AbstractContextManager[None]:
        """The context in which this source's blocks must be used."""
        return nullcontext()

    def cached(self) -> Source:
        """The same rows, in a form that is cheap to read many times."""
        return self


def row_uniforms(rows: Array, seed: int) -> Array:
    """A random number in [0, 1) for each row number: the same however the rows are cut into blocks (SplitMix64)."""
    state = (rows.astype(np.uint64) + np.uint64((seed + 1) * 0xD1342543DE82EF95 % 2**64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (state >> np.uint64(11)) * 2.0**-53
