"""Which rows of a batch are analysed, and the count of those that are not."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import EigenlensError, Option
from ..io.table import Batch, Table
from ..matrix.block import Block, first_bad_cell, has_missing, missing_per_row, to_numpy
from ..matrix.dense import DenseBlock
from ..model.model import Missing
from .roles import Roles

NAMED_ROWS = 20


@dataclass(frozen=True)
class Tally:
    """What a pass over the table found."""

    rows: int = 0  # analysed
    dropped: int = 0  # rows with a gap
    dropped_cells: int = 0  # those gaps
    empty: int = 0  # rows with no value at all
    empty_places: tuple[int, ...] = ()
    blank: int = 0  # new rows with no value at all, which are kept; `empty_places` names these too
    estimated: Array | int = 0  # gaps in each column of new rows
    ends: tuple[int, ...] = ()  # the places of the first and last row
    has_holes: bool = False  # between them

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.dropped_cells + other.dropped_cells,
            self.empty + other.empty,
            (self.empty_places + other.empty_places)[:NAMED_ROWS],
            self.blank + other.blank,
            self.estimated + other.estimated,
            (self.ends or other.ends)[:1] + (other.ends or self.ends)[1:],
            self.has_holes or other.has_holes or bool(self.ends and other.ends and other.ends[0] > self.ends[1] + 1),
        )


@dataclass(frozen=True)
class Cleaner:
    """Takes the weights off a batch, and the rows that are not to be analysed."""

    table: Table
    roles: Roles
    missing: Missing
    gap_values: tuple[float, ...] = ()  # such as -999
    keeps_empty: bool = False  # a new row without values still gets a result, so that results stay in line

    @property
    def numbers(self) -> list[int]:
        return self.roles.numbers + ([] if self.roles.weights is None else [self.roles.weights])

    def __call__(self, batch: Batch) -> tuple[Batch, Tally]:
        (block, labels, places), d = batch, len(self.roles.numbers)
        if self.gap_values:
            block = self._with_gaps(block)
            batch = Batch(block, labels, places)
        weights = None
        if self.roles.weights is not None:
            block, weights = block[:, :d], to_numpy(block[:, d:])[:, 0]
        tally = Tally()
        if has_missing(block):
            if self.missing == "raise":
                raise self.bad_cell(batch, gaps=True) or AssertionError
            left_out, tally = self._left_out(block, missing_per_row(block), places)
            if left_out.any():
                kept = np.flatnonzero(~left_out)
                block, labels, places = Batch(block, labels, places).taken(kept)
                weights = None if weights is None else weights[kept]
        if weights is not None and len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            assert self.roles.weights is not None
            found = "missing" if np.isnan(weights[bad[0]]) else f"{weights[bad[0]]:g}"
            raise self.table.error(
                f"the weight in {self.table.where(places[bad[0]], self.roles.weights)} is {found}. "
                "Weights count repeats of a row, so give each a finite weight of 0 or more."
            )
        block.weights = weights
        ends = (int(places[0]), int(places[-1])) if len(places) else ()
        has_holes = len(places) > 0 and places[-1] - places[0] >= len(places)
        return Batch(block, labels, places), replace(tally, rows=len(places), ends=ends, has_holes=bool(has_holes))

    def _left_out(self, block: Block, gaps: Array, places: Array) -> tuple[Array, Tally]:
        """Which rows are not analysed, given the number of gaps in each."""
        empty = gaps == block.shape[1]
        named = tuple(places[empty][:NAMED_ROWS].tolist())
        if self.keeps_empty and self.missing == "impute":
            estimated = np.isnan(to_numpy(block[np.flatnonzero((gaps > 0) & ~empty)])).sum(axis=0)
            return np.zeros_like(empty), Tally(empty_places=named, blank=int(empty.sum()), estimated=estimated)
        dropped = (gaps > 0) & ~empty & (self.missing == "drop")
        return dropped | empty, Tally(0, int(dropped.sum()), int(gaps[dropped].sum()), int(empty.sum()), named)

    def _with_gaps(self, block: Block) -> Block:
        if not block.is_dense:
            raise self.table.error("a sparse matrix cannot have gaps. Leave out ", Option("gap_markers"), ".")
        values, markers = to_numpy(block), np.array(self.gap_values)
        with np.errstate(over="ignore"):
            values[np.isin(values, [markers, markers.astype("f4")])] = np.nan
        return DenseBlock(values.astype(block.contract.dtype, copy=False))

    def bad_cell(self, batch: Batch, gaps: bool) -> EigenlensError | None:
        """The error for the batch's first infinity or, if those are refused, gap."""
        if (found := first_bad_cell(batch.numbers[:, : len(self.roles.numbers)], gaps)) is None:
            return None
        row, column, value = found
        where = self.table.where(batch.places[row], self.roles.numbers[column])
        if not np.isnan(value):
            return self.table.error(f"{where} is infinite. Correct the cell, or empty it to have it treated as a gap.")
        if self.missing == "raise":
            return self.table.error(
                f"{where} is missing. Fill it in, or pass ",
                Option("missing", "impute"),
                " or ",
                Option("missing", "drop"),
                ".",
            )
        return self.table.error(f"{where} is missing, and gaps in a sparse matrix cannot be estimated. Fill it in.")
