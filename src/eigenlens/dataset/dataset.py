"""A table with its roles settled, as a source of rows for the solvers and as labelled batches for results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import polars as pl

from ..backends.partitions import LARGEST_SQUARE
from ..contract import contract_for
from ..errors import EigenlensError, Option, Wording
from ..io.genotypes import GenotypeTable
from ..io.table import BATCH_CELLS, Batch, Table
from ..io.writers import as_text
from ..matrix import memory
from ..matrix.block import Block, expect_rows
from ..matrix.dense import stacked
from ..matrix.genotypes import GenotypeBlock
from ..matrix.source import Source
from ..matrix.stream import Stream
from ..matrix.threads import ahead, spans
from .audit import Audit, Auditor
from .categories import Census, Coded, all_coded
from .cleaning import Cleaner, Tally
from .exclusion import Exclusion
from .request import Request
from .roles import Roles, Use, in_doubt
from .sheet import Sheet

if TYPE_CHECKING:
    from .cluster import FileOnCluster

Found = TypeVar("Found")
HELD_CELLS = 2**22  # a smaller file is read once and kept
WIDE, TALL = 2000, 4  # columns, and rows for each of them


class Results(NamedTuple):
    batch: Batch  # the rows that `values` describes
    values: pl.DataFrame


def in_batches(batch: Batch) -> Iterator[Batch]:
    n, least = len(batch.places), 4096 if isinstance(batch.numbers, GenotypeBlock) else 256  # they lie by variant
    step = max(least, min(2**17, 4 * BATCH_CELLS * n // max(1, batch.numbers.cells)))
    return (batch.taken(span) for span in spans(n, step))


def _is_wide(rows: float, columns: int) -> bool:
    """Such a file is best kept, for the Gram or Lanczos route. Any other is larger than its cross products."""
    return columns > LARGEST_SQUARE or (columns > WIDE and rows <= TALL * columns)


def dataset_of(
    table: Table, roles: Roles, request: Request, is_new: bool = False, sheet: Sheet | None = None
) -> Dataset:
    if table.is_on_spark:
        from .spark import SparkDataset

        return SparkDataset(table, roles, request, is_new, sheet)
    return Dataset(table, roles, request, is_new, sheet)


class Dataset:
    def __init__(
        self, table: Table, roles: Roles, request: Request, is_new: bool = False, sheet: Sheet | None = None
    ) -> None:
        if request.missing not in ("impute", "drop", "raise"):
            raise EigenlensError(f"missing={request.missing!r} must be 'impute', 'drop' or 'raise'.")
        if request.missing != "impute" and isinstance(table, GenotypeTable):
            raise table.error(
                "a missing call is always taken at its variant's mean. Leave out ", Option("missing"), "."
            )
        self.table, self.roles, self.device, self.scheduler = table, roles, request.device, request.scheduler
        markers = (
            pl.Series(request.reading.gap_markers, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        )
        exclusion = Exclusion.of(request.exclude_rows, table, roles, sheet)
        self.clean = Cleaner(table, roles, request.missing, tuple(markers.drop_nulls()), is_new, sheet, exclusion)
        self.names, self.is_new = [table.columns[column] for column in roles.numbers], is_new
        self.uses = {table.columns[column]: use for column, use in roles.labels.items()} | (sheet.uses if sheet else {})
        self.categorical = self.labels_for("category")
        self.tally = Tally()  # of the last whole pass
        wide = table.is_dense and not is_new and _is_wide(table.rows, len(self.names)) and memory.fits(32 * table.cells)
        self.is_on_cluster = self.scheduler is not None or table.is_on_spark
        self.is_held = not self.is_on_cluster and (table.in_memory or table.cells <= HELD_CELLS or wide)
        self.audit: Audit | None = None  # of the first whole pass over the rows to be fitted
        self.auditor = None if is_new else Auditor(self.clean, in_doubt(table, roles), glimpses=not self.is_held)

    def _read(self, with_labels: bool) -> Iterator[Batch]:
        auditor, audit = self.auditor if self.audit is None else None, Audit()
        labels = auditor.labels if auditor else list(self.roles.labels) * (with_labels or self.clean.needs_labels)
        batches = self.table.read(self.clean.numbers, labels)
        for raw in batches if self.table.in_memory else ahead(batches):
            if auditor:
                batch, found = auditor(raw)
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
        if tally.excluded > tally.rows - 2 >= 0:
            raise self.table.error(
                f"{tally.excluded:,} of its {tally.rows:,} rows are excluded. Leave at least 2 to fit."
            )
        if tally.blank == tally.rows:
            raise self.table.error("none of its rows has a value in the model's columns. Check the file.")

    def revises_rows(self) -> bool:
        """Give the table what the first pass saw of its columns. Whether that changed which rows are data."""
        assert self.audit is not None and self.auditor is not None
        if self.audit.profile is not None:
            self.table.settle(self.auditor.in_doubt, self.audit.profile)
        return self.audit.sums is not None and self.table.revise_footer(*self.audit.sums)

    @cached_property
    def held(self) -> Batch:
        first, *others = batches = list(self._read(with_labels=True))
        if not others:
            return first
        block = stacked([batch.numbers for batch in batches])
        return Batch(block, pl.concat(batch.labels for batch in batches), np.concatenate([b.places for b in batches]))

    @cached_property
    def held_codes(self) -> dict[str, Coded]:
        return all_coded(self.held, self.categorical, self.table)

    def fitted_rows(self, change: Callable[[Batch], Block], width: int) -> Source:
        """A source of what `change` makes of the rows to be fitted. It keeps none of that."""
        if self.is_on_cluster:
            return self._on_cluster.through(change, width)

        def blocks() -> Iterator[Block]:
            batches = map(self.clean.fitted, in_batches(self.held) if self.is_held else self._read(with_labels=False))
            return (change(batch) for batch in batches if len(batch.places))

        dtype = self.held.numbers.dtype if self.is_held else self.table.dtype_of(self.clean.numbers)
        stream = Stream(blocks, width, contract_for(dtype))
        stream.rough_rows = int(self.table.rows) if self.table.is_dense else 0
        return stream

    @cached_property
    def _on_cluster(self) -> FileOnCluster:
        from .cluster import FileOnCluster

        assert self.auditor is not None and self.scheduler is not None
        return FileOnCluster(self.auditor, self.scheduler, self._record)

    def census(self) -> Census:
        """From the first pass, which is made now if nothing has needed one."""
        if self.is_held:
            return Census.of(self.held_codes, self.held.numbers.weights)
        if self.audit is None:
            self.fitted_rows(attrgetter("numbers"), len(self.names)).reduce(lambda block: block.shape[0])
        assert self.audit is not None and self.audit.census is not None
        return self.audit.census

    def batches(self) -> Iterator[Batch]:
        """The raw rows with their labels, a bounded number at a time."""
        for batch in [self.held] if self.is_held else self._read(with_labels=True):
            yield from in_batches(batch)

    def gathered(self, search: Callable[[], Iterable[Found]]) -> Iterable[Found]:
        """The few things that `search` finds in a pass over `batches`. Spark runs it where the rows lie."""
        return search()

    def labels_for(self, *uses: Use) -> list[str]:
        return [name for name, use in self.uses.items() if use in uses]

    @cached_property
    def naming_label(self) -> str | None:
        """The label that best tells rows apart, if one nearly does."""
        candidates = [*self.labels_for("group"), *self.labels_for("name", "date")]
        if not candidates:
            return None
        sample = self.audit.glimpse.sample if self.audit and self.audit.glimpse else [next(self.batches())]
        head = pl.concat(batch.labels.head(1000) for batch in sample).head(1000)
        return next((name for name in candidates if as_text(head[name]).n_unique() > head.height / 2), None)

    def bad_cell(self, gaps: bool) -> EigenlensError:
        """Solvers know rows only by position, so the place of a cell that they refused is looked up here."""
        errors = (self.clean.bad_cell(batch, gaps) for batch in self.table.read(self.clean.numbers, []))
        return next(filter(None, errors), self.table.error("it changed while it was being read. Try again."))
