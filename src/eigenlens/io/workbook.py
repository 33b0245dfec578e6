"""Worksheets of xlsx, xls and ods workbooks."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Array
from ..errors import EigenlensError, Option, listed
from ..matrix.threads import spans
from . import footer
from .cells import Cells
from .grid import GridTable
from .layout import Row
from .table import Batch, Reading

PLENTY = 500  # numbers in a sheet's first rows
HEAD_ROWS = 250
BATCH_CELLS = 2**18


class SheetTable(GridTable):
    """Numbers stay as they are stored. Only the rows that may not be data are looked at as text."""

    in_memory = True

    def __init__(self, name: str, values: list[list[Any]], top: int, options: Reading, aside: Sequence[Any]) -> None:
        self.values, self.top, self.aside, self.options = values, top, aside, options
        rows = (index for index, row in enumerate(values) if top + index > (options.skip or 0) and not _is_blank(row))
        self.filled = list(rows)
        complete = len(self.filled) <= HEAD_ROWS
        super().__init__(name, list(map(self._row, self.filled[:HEAD_ROWS])), options, "row", complete)
        self.filled = [index for index in self.filled if top + index >= self.layout.start]
        self.rows = self.rows if complete else len(self.filled)

    def _row(self, index: int) -> Row:
        return Row(self.top + index, [_text(cell, self.options.decimal) for cell in self.values[index]])

    def _read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        body, tail = self.filled[: -footer.LONGEST], self.filled[-footer.LONGEST :]
        marked = [index for index in body if str(self.values[index][0]).lstrip().startswith(("#", "!"))]
        kept = self.data_in(list(map(self._row, marked)), False) + self.data_in(list(map(self._row, tail)), True)
        indices = np.union1d(np.setdiff1d(body, marked), [row.place - self.top for row in kept]).astype(int)
        for span in spans(len(indices), max(1, BATCH_CELLS // self.layout.width)):
            cells = list(chain.from_iterable(map(self.values.__getitem__, indices[span].tolist())))
            plain = np.array([cell if type(cell) is float or type(cell) is int else np.nan for cell in cells], float)
            rows = Cells(self.top + indices[span], plain.reshape(-1, self.layout.width), partial(self._texts, cells))
            yield self.batch(rows, numbers, labels)

    def _texts(self, cells: list[Any], which: Array) -> pl.Series:
        return pl.Series([_text(cells[index], self.options.decimal) for index in which.tolist()], dtype=pl.String)


def read_workbook(path: Path, name: str, options: Reading) -> SheetTable:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            titles = (shown or names or [""]) if options.sheet is None else [_chosen(names, options.sheet, name)]
            sheet = _with_the_data(book.get_sheet_by_name(title, load_merged_cells=True) for title in titles)
            values, (top, left) = sheet.to_python(preserve_errors=True), sheet.start or (0, 0)
            with suppress(CalamineError):  # it knows of no merged cells in ods
                _fill_merged(
                    values, np.array(sheet.merged_cell_ranges, int).reshape(-1, 2, 2) - (top, left), options.transpose
                )
    except (CalamineError, OSError) as error:
        raise EigenlensError(
            f"{name}: the workbook cannot be read ({error}). Save it again, with no password."
        ) from None
    others = [title for title in titles if title != sheet.name]
    aside = (
        [f" This is the sheet {sheet.name!r}. For another, pass ", Option("sheet", others[0]), "."] if others else []
    )
    table = SheetTable(name, values, top + 1, options, aside)
    table.notes = [f"sheet {sheet.name!r}" + (f" (not {listed(others, 4)})" if others else ""), *table.notes]
    return table


def _fill_merged(values: list[list[Any]], ranges: Array, across: bool) -> None:
    """A merged cell's value holds for each of its rows, unless that row has nothing else: a tall header is one row.

    If the columns are the observations, a class that is merged `across` them holds for each.
    """
    is_blank: dict[int, bool] = {}
    for (top, left), (bottom, right) in ranges.tolist():
        if 0 <= top < len(values) and 0 <= left < len(values[top]):
            if across and left:
                values[top][left : right + 1] = [values[top][left]] * len(values[top][left : right + 1])
            for row in range(top + 1, min(bottom + 1, len(values))):
                if not is_blank.setdefault(row, _is_blank(values[row])):
                    values[row][left] = values[top][left]


def _is_blank(row: list[Any]) -> bool:
    return type(row[-1]) is not float and all(type(cell) is str and not cell.strip() for cell in row)


def _with_the_data(sheets: Iterable[Any]) -> Any:
    """The first sheet with a table of numbers, past any cover page or code book that has far fewer than a later one."""
    best, most = None, -1
    for sheet in sheets:
        counts = (sum(isinstance(cell, float) for cell in row) for row in sheet.to_python(nrows=200))
        if (numbers := sum(count for count in counts if count > 1)) > 5 * most:
            best, most = sheet, numbers
        if most >= PLENTY:
            break
    return best


def _chosen(names: list[str], wanted: str | int, name: str) -> str:
    if wanted in names:
        return str(wanted)
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise EigenlensError(
        f"{name}: it has no sheet {wanted!r}. Choose from {listed(names)}, by name or by number from 1."
    )


def _text(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    cell = getattr(cell, "value", cell)  # an error such as #DIV/0!
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
