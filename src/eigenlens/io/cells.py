"""Text cells to numbers, as people and spreadsheets write them. Works on one long series, however wide the table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ..core.types import Array
from .table import Kind

GAP_MARKERS = (
    "", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "?", "-", "--", "\u2013", "\u2014", ".",
    "#n/a", "#na", "#nv", "#null!", "<na>", "nd", "n.d.", "n.d", "n/d", "\\n",
)  # fmt: skip
_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = rf"[{_SPACES}]?[$€£¥₹][{_SPACES}]?"
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_DATE = r"^(?:\d{4}[-/]\d\d?(?:[-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d)(?:$|[ T:])"


def _grouped(decimal: str) -> str:
    """A pattern for numbers with this decimal mark, in groups of three digits (or two, as in India)."""
    marks = f"[{',' if decimal == '.' else '.'}'\u2019{_SPACES}]"
    groups = rf"[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+|[1-9][0-9]?(?:{marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    return rf"^[-+]?(?:{groups})(?:[{decimal}][0-9]*)?{_EXPONENT}$"


class Parsed(NamedTuple):
    values: Array  # NaN for gaps and for text
    is_text: Array


def parse(cells: pl.Series, decimal: str, gap_markers: Sequence[str] = ()) -> Parsed:
    cells = cells.fill_null("").str.strip_chars()
    if gap_markers:
        cells = cells.set(cells.is_in(list(gap_markers)), "")
    if decimal == ".":
        values = cells.cast(pl.Float64, strict=False)
    else:
        values = cells.str.replace_many([".", ","], ["x", "."]).cast(pl.Float64, strict=False)
    result, is_text = values.to_numpy(writable=True), np.zeros(len(cells), bool)
    if len(rest := (values.is_null() & (cells != "")).arg_true()):
        others, where = cells.gather(rest), rest.to_numpy()
        # Plain numbers with the other mark are by far the commonest of the rest: thousands, or not numbers.
        plain = others.str.contains(r"^-?[0-9]+[.,][0-9]+$")
        thousands = others.str.contains(r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$")
        result[where[thousands.to_numpy()]] = others.filter(thousands).str.replace("[.,]", "").cast(pl.Float64)
        result[where[~plain.to_numpy()]] = _formatted(others.filter(~plain), decimal)
        is_text[where] = np.isnan(result[where]) & ~others.str.to_lowercase().is_in(GAP_MARKERS).to_numpy()
    return Parsed(result, is_text)


def words(cells: pl.Series, is_text: Array) -> list[str]:
    return cells.filter(is_text).unique(maintain_order=True).head(100).to_list()


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with a plain leading minus."""
    cells = cells.str.normalize("NFKC").str.replace(_CURRENCY, "").str.replace(rf"[{_SPACES}]?%$", "")
    return (
        cells.str.replace("^[\u2212\u2013]", "-").str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([0-9.,]+)-$", "-$1")
    )


def _formatted(cells: pl.Series, decimal: str) -> Array:
    bare = _bare(cells)
    bare = bare.set(cells.str.contains(r"\p{No}"), "")  # 10² is not 102
    plain = rf"^[-+]?(?:[0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+){_EXPONENT}$"
    valid = (bare.str.contains(plain) | bare.str.contains(_grouped(decimal))).to_numpy()
    digits = bare.str.replace_all(f"[^-+0-9eE{decimal}]", "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False).to_numpy() / np.where(cells.str.ends_with("%").to_numpy(), 100, 1)
    return np.where(valid, values, np.nan)


class EitherMark(NamedTuple):
    """Cells read with each decimal mark."""

    point: Parsed
    comma: Parsed

    @staticmethod
    def of(cells: pl.Series, width: int, gap_markers: Sequence[str] = ()) -> EitherMark:
        each = (parse(cells, decimal, gap_markers) for decimal in ".,")
        return EitherMark(*(Parsed(*(part.reshape(-1, width) for part in parsed)) for parsed in each))

    @property
    def values(self) -> Array:
        return np.where(self.point.is_text, self.comma.values, self.point.values)

    @property
    def is_text(self) -> Array:
        return self.point.is_text & self.comma.is_text

    @property
    def mostly_numbers(self) -> Array:
        """Which columns hold more numbers than words."""
        return np.count_nonzero(~np.isnan(self.values), axis=0) > np.count_nonzero(self.is_text, axis=0)

    def rows(self, which: slice | Array) -> EitherMark:
        return EitherMark(*(Parsed(*(part[which] for part in parsed)) for parsed in self))


class AmbiguousNumber(Exception):
    def __init__(self, row: int, column: int) -> None:
        self.row, self.column = row, column


def decimal_mark(both: EitherMark, separator: str) -> str | None:
    """The mark under which the cells make sense; None if all are whole numbers."""
    point, comma, numeric = both.point, both.comma, both.mostly_numbers
    for_point, for_comma = (
        np.count_nonzero((b.is_text & ~a.is_text)[:, numeric]) for a, b in ((point, comma), (comma, point))
    )
    if for_point or for_comma:
        return "," if for_comma > for_point else "."
    # What is left reads both ways: 1,234 or 1.234.
    has_comma, has_point = (np.abs(a.values) > np.abs(b.values) for a, b in ((point, comma), (comma, point)))
    has_comma, has_point = has_comma & numeric, has_point & numeric
    doubtful = has_comma
    if separator in (";", "\t"):  # used where commas mark decimals, so 1.234 beside 987 may be a thousand
        doubtful = doubtful | (has_point & (~has_point & (np.abs(point.values) >= 100)).any(axis=0))
    if doubtful.any():
        raise AmbiguousNumber(*map(int, np.argwhere(doubtful)[0]))
    return "." if has_point.any() else None


def kinds(cells: pl.Series, both: EitherMark) -> list[Kind]:
    """What each column of the row-major `cells` mostly holds."""
    width, cells = both.is_text.shape[1], cells.fill_null("").str.strip_chars()

    def matches(pattern: str) -> Array:
        return cells.str.contains(pattern).to_numpy().reshape(-1, width).sum(axis=0)

    words, numbers = both.is_text.sum(axis=0), (~np.isnan(both.values)).sum(axis=0)
    found = np.full(width, "text", object)
    found[2 * matches(_DATE) > words] = "date"
    found[matches("(?i)^(true|false)$") == words] = "flag"
    found[numbers > words] = "number"
    for column in np.flatnonzero((numbers <= words) & (numbers > 0)):
        # Many cells such as <0.5, or one word among varied numbers, do not make a measurement a label.
        texts = cells.gather_every(width, int(column)).filter(both.is_text[:, column])
        varied = len(np.unique(both.values[:, column])) > 5 and 5 * numbers[column] > words[column]
        if texts.str.contains("^[<>≤≥]").all() or (varied and texts.n_unique() <= 2):
            found[column] = "number"
    # Postcodes and the like: 02139. Two digits are more often a padded month or hour.
    found[(numbers > words) & (matches("^0[0-9]{3,}$") > 0) & (matches("^[0-9]{4,}$") == numbers)] = "code"
    found[words + numbers == 0] = "empty"
    return list(found)
