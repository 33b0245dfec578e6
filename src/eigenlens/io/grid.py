"""Tables whose cells arrive as text, in rows: what text files and worksheets have in common."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from ..core.blocks.dense import DenseBlock
from ..core.types import Array
from . import cells, layout
from .layout import Row
from .table import MOST_COLUMNS, Batch, Profile, Reading, Table, unique_names


class GridTable(Table):
    """`rows` are all of the rows or, for a subclass that reads the rest, the first of them."""

    def __init__(
        self, name: str, rows: list[Row], options: Reading, place: str, separator: str = "", complete: bool = True
    ) -> None:
        self.name, self.options, self.place, self.separator, self.in_memory = name, options, place, separator, complete
        rows = [row for row in rows if row.place > (options.skip or 0)]
        if all(row.is_blank or row.is_marked for row in rows):
            raise self.error("there is no table in it. Check that this is the right file, and that it was saved whole.")
        if max(len(row.fields) for row in rows) > MOST_COLUMNS:
            raise self.error(f"it has more than {MOST_COLUMNS:,} columns, which is the limit. Keep fewer.")
        try:
            self.layout = found = layout.find(rows, options, place)
        except layout.HeaderMismatch as error:
            raise self.error(
                f"the header in {place} {error.place} has {error.names} names, but the rows have {error.width} fields. "
                "Give each column a name, or pass --separator, --skip or --no-header if that is not the header."
            ) from None
        self.has_names = found.names is not None
        self.columns = unique_names([found.names[field] if found.names else "" for field in found.used])
        self.unnamed = frozenset(j for j, field in enumerate(found.used) if found.names and not found.names[field])
        self.notes = list(found.notes)
        data = [row for row in rows if row.place >= found.start]
        self.first_rows = self.checked(self.without_footer(data) if complete else data)
        if not self.first_rows:
            raise self.error("it has a header and no rows. Check that it was saved whole.")
        self._first_cells = layout.flat(self.first_rows, found.width)
        if complete and not options.expected:
            self._without_sums()
        self.cells = len(self.first_rows) * len(self.columns)
        self.decimal = options.decimal

    def without_footer(self, rows: list[Row]) -> list[Row]:
        data, footer = layout.without_footer(rows, self.layout.width)
        if len(data) < len(rows) and any(layout.is_total(row) for row in data[1:]):
            return rows  # "total" is an ordinary label here
        for row in footer:
            self._note(
                f"skipped the {'note' if row.filled == 1 or row.is_marked else 'summary'} in {self.place} {row.place}"
            )
        return data

    def _note(self, note: str) -> None:
        self.notes = self.notes if note in self.notes else [*self.notes, note]

    def _without_sums(self) -> None:
        """Drop a last row that has no label to say that it is the sum of the others."""
        width, tops = self.layout.width, np.arange(len(self.first_rows))[:, None] * self.layout.width
        last = cells.EitherMark.of(self._first_cells[-width:], width).values[0]
        known = np.flatnonzero(np.isfinite(last) & (last != 0))

        def add_up(fields: Array) -> bool:
            above = cells.EitherMark.of(self._first_cells.gather((tops[:-1] + fields).ravel()), len(fields)).values
            with np.errstate(all="ignore"):
                return bool(np.allclose(np.nansum(above, axis=0), last[fields], rtol=1e-6, atol=0))

        if len(known) > 1 and len(tops) > 5 and add_up(known[:1]) and add_up(known[1:]):  # one column mostly settles it
            self._note(f"skipped the sums in {self.place} {self.first_rows.pop().place}")
            self._first_cells = self._first_cells[:-width]

    def checked(self, rows: Sequence[Row]) -> list[Row]:
        """The rows that hold data, each with the right number of fields."""
        width, used = self.layout.width, self.layout.used
        kept = [row for row in rows if not row.is_blank and not layout.is_comment(row, width)]
        comments = (row.place for row in rows if layout.is_comment(row, width))
        if (place := next(comments, None)) and not any("start with #" in note for note in self.notes):
            self._note(f"skipped {self.place}s that start with #, from {self.place} {place}")
        for place, fields in kept:
            if len(fields) != width and (len(fields) <= used[-1] or any(field.strip() for field in fields[width:])):
                cause = (
                    "It may be cut off" if len(fields) < width else f"A cell may hold an unquoted {self.separator!r}"
                )
                raise self.error(
                    f"{self.place} {place} has {len(fields)} field{'s' * (len(fields) != 1)} where the others have "
                    f"{width}. {cause}. Correct or remove that {self.place}."
                )
        return kept

    def profile(self) -> Profile:
        width, used = self.layout.width, self.layout.used
        both = cells.EitherMark.of(self._first_cells, width, self.options.gap_markers)
        kinds = cells.kinds(self._first_cells, both)
        if self.decimal is None:
            with suppress(cells.AmbiguousNumber):  # an error only if such a column is analysed
                self._adopt(cells.decimal_mark(both, self.separator))
        values = both.comma.values if self.decimal == "," else both.values
        return Profile([kinds[field] for field in used], values[:, used])

    def _adopt(self, decimal: str | None) -> None:
        self.decimal = decimal
        if decimal == ",":
            self._note("decimal commas")

    def read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        yield self.batch(self._first_cells, np.array([row.place for row in self.first_rows]), numbers, labels)

    def batch(self, flat: pl.Series, places: Array, numbers: Sequence[int], labels: Sequence[int]) -> Batch:
        """From the row-major cells of whole rows."""
        width, used = self.layout.width, np.array(self.layout.used)
        for field in np.setdiff1d(np.arange(width), used):
            if len(extra := (flat.gather_every(width, field).str.strip_chars() != "").arg_true()):
                raise self.error(
                    f"{self.place} {places[extra[0]]} has a value in field {field + 1}, which has no name and is empty "
                    "in the first rows. Name that column in the header, or remove the value."
                )
        chosen = flat.gather((np.arange(len(places))[:, None] * width + used[list(numbers)]).ravel())
        if self.decimal is None and len(chosen):
            try:
                both = cells.EitherMark.of(chosen, len(numbers), self.options.gap_markers)
                self._adopt(cells.decimal_mark(both, self.separator))
            except cells.AmbiguousNumber as error:
                value = chosen[error.row * len(numbers) + error.column]
                raise self.ambiguous(places[error.row], numbers[error.column], value) from None
        values, is_text = cells.parse(chosen, self.decimal or ".", self.options.gap_markers)
        if is_text.any():
            row, column = divmod(index := int(is_text.argmax()), len(numbers))
            raise self.not_a_number(places[row], numbers[column], chosen[index], cells.words(chosen, is_text))
        named = pl.DataFrame({self.columns[j]: flat.gather_every(width, used[j]) for j in labels})
        return Batch(DenseBlock(values.reshape(len(places), len(numbers))), tidy_labels(named), places)

    def transposed(self, named: bool) -> GridTable:
        """For a table that is all in memory. Unlike a transposed matrix, it may have rows of text."""
        rows, used = self.first_rows, self.layout.used
        grid = [(row.fields + [""] * self.layout.width) for row in rows]
        lines = [self.layout.names, *grid] if self.layout.names else grid
        turned = [Row(field + 1, [line[field] for line in lines]) for field in used]
        table = GridTable(self.name, turned, replace(self.options, skip=0, header=named), "field", self.separator)
        table.notes = [*self.notes, "transposed"]
        return table


def tidy_labels(labels: pl.DataFrame) -> pl.DataFrame:
    return labels.select(pl.all().str.strip_chars().replace("", None)) if labels.width else labels
