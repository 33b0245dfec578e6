"""Worksheets of xlsx, xls and ods workbooks."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import EigenlensError, listed
from .grid import GridTable
from .layout import Row
from .table import Reading

PLENTY = 500  # numbers in a sheet's first rows


def read_workbook(path: Path, name: str, options: Reading) -> GridTable:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            titles = (shown or names or [""]) if options.sheet is None else [_chosen(names, options.sheet, name)]
            sheet = _with_the_data(book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
            title, values, top = sheet.name, sheet.to_python(preserve_errors=True), (sheet.start or (0, 0))[0] + 1
    except (CalamineError, OSError) as error:
        raise EigenlensError(
            f"{name}: the workbook cannot be read ({error}). Save it again, with no password."
        ) from None

    # Numbers join the cells that were typed as text, and are written so that any fraction settles the decimal mark.
    decimal = options.decimal or "."
    rows = [Row(top + index, [_text(cell, decimal) for cell in row]) for index, row in enumerate(values)]
    table = GridTable(name, rows, options, "row")
    if any(isinstance(cell, float) and cell % 1 for row in values for cell in row):
        table.decimal = decimal
    others = listed([each for each in titles if each != title], 4)
    table.notes = [f"sheet {title!r}" + (f" (not {others})" if others else ""), *table.notes]
    table.aside = f" This is the sheet {title!r}; to read {others} instead, pass --sheet." if others else ""
    return table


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


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    cell = getattr(cell, "value", cell)  # an error such as #DIV/0!
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
