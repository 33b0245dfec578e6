"""A table with its roles settled, as a source of rows for the solvers and as labelled batches for results."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from ..data.inputs import in_memory
from ..errors import EigenlensError, Option, Wording
from ..io.table import BATCH_CELLS, Batch, Table
from ..io.writers import as_text
from ..matrix import memory
from ..matrix.block import expect_rows
from ..matrix.dense import stacked
from ..matrix.source import Source
from ..matrix.stream import Stream
from ..matrix.threads import ahead, spans
from .audit import Audit, Auditor
from .cleaning import Cleaner, Tally
from .request import Request
from .roles import Roles, Use, in_doubt

HELD_CELLS = 2**22  # a smaller file is read once and kept
WIDE = 2000  # columns; a wider file is kept if it fits, so that the Gram route is open to it


class Dataset:
    def __init__(self, table: Table, roles: Roles, request: Request, is_new: bool = False) -> None:
        if request.missing not in ("impute", "drop", "raise"):
            raise EigenlensError(f"missing={request.missing!r} must be 'impute', 'drop' or 'raise'.")
        self.table, self.roles, self.device, self.scheduler = table, roles, request.device, request.scheduler
        markers = (
            pl.Series(request.reading.gap_markers, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        )
        self.clean = Cleaner(table, roles, request.missing, tuple(markers.drop_nulls()), keeps_empty=is_new)
        self.names = [table.columns[column] for column in roles.numbers]
        self.tally = Tally()  # of the last whole pass
        wide = len(self.names) > WIDE and memory.fits(32 * table.cells)
        self.is_held = self.scheduler is None and (table.in_memory or table.cells <= HELD_CELLS or wide)
        self.audit: Audit | None = None  # of the first whole pass over the rows to be fitted
        self.auditor = None if is_new else Auditor(self.clean, in_doubt(table, roles), glimpses=not self.is_held)

    def _read(self, labels: list[int]) -> Iterator[Batch]:
        auditor, audit = self.auditor if self.audit is None else None, Audit()
        names = [self.table.columns[column] for column in labels]
        batches = self.table.read(
            self.clean.numbers, list(dict.fromkeys(labels + (auditor.in_doubt if auditor else [])))
        )
        for raw in batches if self.table.in_memory else ahead(batches):
            if auditor:
                batch, found = auditor(raw)
                batch = batch._replace(labels=batch.labels[:, names] if names else pl.DataFrame())
            else:
                batch, tally = self.clean(raw)
                found = Audit(tally)
            batch.numbers.first_row = audit.tally.rows
            if not self.is_held:
                expect_rows(batch.numbers, int(self.table.rows))
            audit += found
            if len(batch.places):
                yield batch
        self._record(audit)

    def _record(self, audit: Audit) -> None:
        self.audit, self.tally = self.audit or audit, (tally := audit.tally)
        if not tally.rows:
            otherwise: list[Wording] = [", or leave out the emptiest columns with ", Option("exclude")]
            raise self.table.error(
                "every row has a gap, so none is left. Pass ", Option("missing", "impute"),
                *otherwise * (not self.clean.keeps_empty), ".",
            )  # fmt: skip
        if tally.blank == tally.rows:
            raise self.table.error("none of its rows has a value in the model's columns. Check the file.")

    def revises_rows(self) -> bool:
        """Give the table what the first pass saw of its columns. Whether that changed which rows are data."""
        assert self.audit is not None and self.auditor is not None
        if self.audit.profile is not None:
            self.table.settle(self.auditor.in_doubt, self.audit.profile)
        return self.audit.sums is not None and self.table.revise_footer(*self.audit.sums)

    @cached_property
    def _held(self) -> Batch:
        first, *others = batches = list(self._read(list(self.roles.labels)))
        if not others:
            return first
        block = stacked([batch.numbers for batch in batches])
        return Batch(block, pl.concat(batch.labels for batch in batches), np.concatenate([b.places for b in batches]))

    @cached_property
    def source(self) -> Source:
        if self.is_held:
            return in_memory(self._held.numbers, self.device)
        if self.scheduler is not None:
            from .cluster import FileOnCluster

            assert self.auditor is not None
            return FileOnCluster(self.auditor, self.scheduler, self._record)
        stream = Stream(lambda: (batch.numbers for batch in self._read([])), len(self.names))
        if self.device is None:
            return stream
        from ..backends.gpu import on_device

        return on_device(stream, self.device)

    def batches(self) -> Iterator[Batch]:
        """The analysed rows with their labels, a bounded number at a time."""
        for batch in [self._held] if self.is_held else self._read(list(self.roles.labels)):
            block, n = batch.numbers, len(batch.places)
            for span in spans(n, max(256, min(2**17, 4 * BATCH_CELLS * n // max(1, block.cells)))):
                yield batch.taken(span)

    def labels_for(self, *uses: Use) -> list[str]:
        return [self.table.columns[column] for column, use in self.roles.labels.items() if use in uses]

    @cached_property
    def naming_label(self) -> str | None:
        """The label that best tells rows apart, if one nearly does."""
        candidates = [*self.labels_for("group"), *self.labels_for("name", "date")]
        head = next(self.batches()).labels.head(1000) if candidates else pl.DataFrame()
        return next((name for name in candidates if as_text(head[name]).n_unique() > head.height / 2), None)

    def bad_cell(self, gaps: bool) -> EigenlensError:
        """Solvers know rows only by position, so the place of a cell that they refused is looked up here."""
        errors = (self.clean.bad_cell(batch, gaps) for batch in self.table.read(self.clean.numbers, []))
        return next(filter(None, errors), self.table.error("it changed while it was being read. Try again."))
