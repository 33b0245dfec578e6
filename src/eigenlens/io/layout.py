"""Finding the table among a file's first rows: titles, the header, a row of units, and the columns that hold nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from ..core.types import Array
from . import cells
from .table import Reading

TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "summe", "gesamt", "totaal", "totale"})
LOOKED_AT = 200  # rows


class Row(NamedTuple):
    place: int  # its line in a file, or its row in a sheet
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for field in self.fields if field.strip())

    @property
    def is_blank(self) -> bool:
        return not any(field.strip() for field in self.fields)

    @property
    def is_marked(self) -> bool:
        return bool(self.fields) and self.fields[0].lstrip().startswith("#")


@dataclass(frozen=True)
class Layout:
    width: int  # fields in a row
    used: list[int]  # the others are padding: no name and no values
    names: list[str] | None  # one for each field
    start: int  # the place of the first row of data
    notes: list[str]


def flat(rows: Sequence[Row], width: int) -> pl.Series:
    fields = (row.fields if len(row.fields) == width else (row.fields + [""] * width)[:width] for row in rows)
    return pl.Series(list(chain.from_iterable(fields)), dtype=pl.String)


def is_comment(row: Row, width: int) -> bool:
    """Starts with #, and is not a full row with numbers whose first cell happens to (#N/A, #12)."""
    if not row.is_marked:
        return False
    first = row.fields[0].lstrip()
    if len(row.fields) != width or (first[1:2] in (" ", "#") or first == "#"):
        return True
    return first.lower() not in cells.GAP_MARKERS and not any(_has_digit(field) for field in row.fields[1:])


def _has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields, counting each row by its length so that short title lines do not outvote data."""
    votes: Counter[int] = Counter()
    for order, row in enumerate(rows):
        votes[len(row.fields)] += min(len(row.fields), 4) * len(rows) + order
    return votes.most_common(1)[0][0]


def find(rows: Sequence[Row], options: Reading, word: str) -> Layout:
    """`rows` holds some that are not blank. `word` is what the file calls a row."""
    rows = [row for row in rows if not row.is_blank]
    head = rows[: LOOKED_AT + sum(row.is_marked for row in rows)]
    width = usual_width([row for row in head if not row.is_marked] or head)
    lines = [row for row in head if not is_comment(row, width)] or head
    grid = cells.EitherMark.of(flat(lines, width), width, options.gap_markers)
    is_number = ~np.isnan(grid.values)
    numeric = grid.rows(slice(len(lines) // 2, None)).mostly_numbers
    top = 0 if options.skip is not None else _first_of_table(lines, width, is_number, numeric)

    header: Row | None = None
    first = top
    if options.header or (
        options.header is None and _is_header(lines[top], grid.rows(slice(top, None)), numeric, options)
    ):
        header, first = lines[top], top + 1
    elif options.header is None:
        while first and len(lines[first - 1].fields) == width and is_number[first - 1, numeric].any():
            first = top = first - 1  # a row of mostly gaps, not a title
        header = _commented_header([row for row in head if row.place < lines[top].place], width)

    notes = []
    if titles := [row for row in head if row.place < (header or lines[top]).place]:
        notes.append(f"skipped {len(titles)} {word}{'s' if len(titles) > 1 else ''} above the table")
    if header and first < len(lines) - 1 and _is_units(lines[first], grid.is_text[first], is_number[first], numeric):
        notes.append(f"skipped the units in {word} {lines[first].place}")
        first += 1
    start = lines[first].place if first < len(lines) else lines[-1].place + 1
    data = [row for row in rows if row.place >= start and not is_comment(row, width)]
    names = None if header is None else _names(header, width, data)
    if header is None:
        notes.append("no header")
    elif names and len(header.fields) < width and not names[0]:
        notes.append("the header is one name short, so the first column holds row names")
    used = _used(names, data, width)
    return Layout(width, used, names, start, notes)


def _used(names: list[str] | None, data: Sequence[Row], width: int) -> list[int]:
    def has_values(column: int) -> bool:
        return any(column < len(row.fields) and row.fields[column].strip() for row in data)

    return [column for column in range(width) if (names and names[column]) or has_values(column)]


def _first_of_table(lines: Sequence[Row], width: int, is_number: Array, numeric: Array) -> int:
    """The first row that spans the table, unless a fuller row of words follows it before any data."""
    filled = [row.filled for row in lines]
    usual = float(np.median(filled[len(lines) // 2 :]))
    numbers = is_number[:, numeric].sum(axis=1)
    is_data = [
        len(row.fields) == width and 2 * count > numeric.sum() for row, count in zip(lines, numbers, strict=True)
    ]
    end = is_data.index(True) if any(is_data) else len(lines) - 1
    best = None
    for index in range(end + 1):
        if filled[index] < max(min(2, usual), usual / 2):
            continue
        if best is None:
            best = index
        elif index < end and not numbers[index]:
            apart = lines[index].place > lines[best].place + 1 and filled[index] == filled[best]
            best = index if filled[index] > filled[best] or apart else best
        elif index == end and len(lines[best].fields) < width - 1 and lines[best].place + 1 < lines[index].place:
            best = index
    return end if best is None else best


def _is_header(row: Row, grid: cells.EitherMark, numeric: Array, options: Reading) -> bool:
    """Whether the first row of `grid` names the columns."""
    values, width = grid.values[:, numeric], len(numeric)
    if options.expected and set(options.expected) <= {field.strip() for field in row.fields}:
        return True
    words, numbers = np.count_nonzero(grid.is_text[0, numeric]), ~np.isnan(values[0])
    if not numeric.any() or (words and words >= numbers.sum()) or len(row.fields) == width - 1:
        return True
    first_column = grid.values[1:, 0]
    named_rows = not numeric[0] and grid.is_text[1:, 0].all()
    counted_rows = len(first_column) > 2 and bool(np.all(np.diff(first_column) == 1))
    if (
        not row.fields[0].strip()
        and len(first_column)
        and (named_rows or counted_rows)
        and numbers.sum() >= len(numbers) - 1
    ):
        return True  # the empty corner of a table with row names
    return _is_axis(values[0, numbers], values[1:, numbers])


def _is_axis(first: Array, others: Array) -> bool:
    """Whether a row of numbers is wavelengths, years or column numbers: in order, and unlike the rows below."""
    if len(first) < 2 or not len(others) or not np.isfinite(first).all():
        return False
    with np.errstate(all="ignore"):
        steps, below = np.diff(first), np.diff(others, axis=1)
        if not (np.all(steps > 0) or np.all(steps < 0)):
            return False
        low, high = np.fmin.reduce(others), np.fmax.reduce(others)
        outside = np.mean((first < low - (high - low)) | (first > high + (high - low))) > 0.9
        whole_above_fractions = np.all(first % 1 == 0) and np.mean(others % 1 > 0) > 0.5
        ordered_below = np.mean(np.all(below * steps > 0, axis=1))
        is_even = len(first) > 2 and np.ptp(steps) <= 0.01 * abs(steps[0])
        even_below = np.mean(np.ptp(below, axis=1) <= 0.01 * np.abs(below[:, 0]))
    numbering = (first[0] == 0 and steps[0] == 1 and len(first) > 3) or first[0] >= 1000 or len(first) > 7
    if is_even and even_below < 0.5 and (whole_above_fractions or numbering):
        return True
    return bool(
        outside
        and len(others) > 2
        and (whole_above_fractions or (len(first) > 2 and ordered_below < 0.5) or len(first) > 7)
    )


def _commented_header(above: Sequence[Row], width: int) -> Row | None:
    """The last comment above a table without a header, if it has a name for each column, as NumPy writes it."""
    if not above or not above[-1].is_marked:
        return None
    place, (first, *rest) = above[-1]
    fields = [first.strip().lstrip("#").strip(), *rest]
    fields = fields[1:] if len(fields) == width + 1 and not fields[0] else fields
    return Row(place, fields) if len(fields) == width and all(fields[1:-1]) else None


def _is_units(row: Row, is_text: Array, is_number: Array, numeric: Array) -> bool:
    if is_number[numeric].any() or 2 * is_text[numeric].sum() < max(numeric.sum(), 3):
        return False
    return all(len(field.strip()) <= 16 for field in row.fields)


def _names(header: Row, width: int, data: Sequence[Row]) -> list[str]:
    """A name for each field."""
    names = [" ".join(field.split()) for field in header.fields]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        trailing = not any(len(row.fields) >= width and row.fields[width - 1].strip() for row in data)
        names = [*names, ""] if trailing else ["", *names]
    if len(names) != width:
        raise HeaderMismatch(header.place, len(names), width)
    return names


class HeaderMismatch(Exception):
    def __init__(self, place: int, names: int, width: int) -> None:
        self.place, self.names, self.width = place, names, width


def is_total(row: Row) -> bool:
    first = next((field for field in row.fields if field.strip()), "")
    return first.strip().rstrip(":").lower() in TOTALS


def without_footer(rows: list[Row], width: int) -> tuple[list[Row], list[Row]]:
    """The last rows of a table, split into data and what follows it: totals, and notes in a single cell."""
    end = len(rows)
    while end:
        row = rows[end - 1]
        words = next((field.split() for field in row.fields if field.strip()), [])
        is_note = row.filled == 1 and width > 2 and len(words) > 1 and any(word.isalpha() for word in words[:2])
        is_note = is_note and (len(words) > 3 or words[0].endswith(":") or (end > 1 and rows[end - 2].filled <= 1))
        if not (row.is_blank or is_note or is_total(row) or is_comment(row, width)):
            break
        end -= 1
    return rows[:end], [row for row in rows[end:] if not row.is_blank and not row.is_marked]
