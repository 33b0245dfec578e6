"""A seeded sample of a source's rows that does not depend on its blocks (priority sampling, Duffield et al., 2007)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...matrix.block import Block
from ...matrix.source import Source, row_uniforms
from .points import Rows, as_block, joined, rows_of


@dataclass(frozen=True)
class Sample:
    """In falling priority, so the first few rows are themselves a sample."""

    rows: Rows
    weights: Array
    priorities: Array
    places: Array  # in the source
    size: int

    def __add__(self, other: Sample) -> Sample:
        priorities = np.concatenate([self.priorities, other.priorities])
        best, weights = _best(priorities, self.size), np.concatenate([self.weights, other.weights])
        places = np.concatenate([self.places, other.places])
        return Sample(joined([self.rows, other.rows])[best], weights[best], priorities[best], places[best], self.size)

    @property
    def represented(self) -> Array:
        """The weight of the source's rows that each stands for."""
        return np.maximum(self.weights, self.priorities[-1] if len(self.weights) == self.size else 0)

    def after(self, count: int, weight: float) -> Block:
        """All but the first rows, weighted to stand for what those leave of the source's `weight`."""
        shares = self.represented[count:] / self.represented[count:].sum()
        return as_block(self.rows[count:], shares * (weight - self.weights[:count].sum()))

    def in_order(self) -> Block:
        """The rows as they follow one another in the source."""
        order = np.argsort(self.places)
        return as_block(self.rows[order], self.represented[order])


def draw(source: Source, size: int) -> Sample:
    def of(block: Block) -> Sample:
        weights = weights_of(block)
        priorities = weights / (1 - row_uniforms(block.first_row + np.arange(len(weights)), 0))
        best = _best(priorities, size)
        return Sample(rows_of(block[best]), weights[best], priorities[best], block.first_row + best, size)

    return source.reduce(of)


def weights_of(block: Block) -> Array:
    return np.ones(block.shape[0]) if block.weights is None else np.asarray(block.weights, float)


def _best(priorities: Array, size: int) -> Array:
    return np.argsort(-priorities, kind="stable")[: min(size, np.count_nonzero(priorities))]
