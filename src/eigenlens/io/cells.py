"""Text cells to numbers, as people and spreadsheets write them. Works on one long series, however wide the table."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ..arrays import Array

GAP_MARKERS = (
    "", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "?", "-", "--", "\u2013", "\u2014", ".",
    "#n/a", "#na", "#nv", "#null!", "<na>", "nd", "n.d.", "n.d", "n/d", "\\n",
)  # fmt: skip
_GAPS = "|".join(map(re.escape, GAP_MARKERS))
_NUMERAL = r"\W*\d(?:\d|[^\w:/-])*(?:[eE][-+]?\d+)?\W*"  # whatever may be a number, so that words are told quickly
_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = rf"[{_SPACES}]?[$€£¥₹][{_SPACES}]?"
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_POWERS = {"[kK]": 3, "M": 6, "B": 9, "T": 12}
SUFFIXED = r"^\W*[0-9][0-9.,]* ?[kKMBT]\s*$"
EITHER_MARK = r"^\D*[1-9][0-9]{0,2}[.,][0-9]{3}\D*$"  # a little over one, or over a thousand
_DAY, _MONTH = r"\d\d?", r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    rf"(?i)^\s*(?:\d{{4}}[-/]\d\d?(?:[-/]{_DAY})?|{_DAY}[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?:\d\d|\d{{4}}[- :]?[qm]\d\d?"
    rf"|(?:{_DAY}[- ])?{_MONTH}[- ](?:{_DAY},? )?\d{{2,4}})(?:$|[ T:])"
)


def _grouped(decimal: str) -> str:
    """A pattern for numbers with this decimal mark, in groups of three digits (or two, as in India)."""
    marks = f"[{',' if decimal == '.' else '.'}'\u2019{_SPACES}]"
    groups = rf"[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+|[1-9][0-9]?(?:{marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    return rf"^[-+]?(?:{groups})(?:[{decimal}][0-9]*)?{_EXPONENT}$"


class Parsed(NamedTuple):
    values: Array  # NaN for gaps and for text
    is_text: Array

    def by_rows(self, width: int) -> Parsed:
        return Parsed(self.values.reshape(-1, width), self.is_text.reshape(-1, width))

    def rows(self, which: slice | Array) -> Parsed:
        return Parsed(self.values[which], self.is_text[which])

    @property
    def mostly_numbers(self) -> Array:
        """Which columns hold more numbers than words."""
        return np.count_nonzero(~np.isnan(self.values), axis=0) > np.count_nonzero(self.is_text, axis=0)


class Cells(NamedTuple):
    """Rows whose plain numbers are already read, so that only the other cells need be looked at as text."""

    places: Array
    plain: Array  # rows x columns, with NaN for every other cell
    text: Callable[[Array], pl.Series]  # of the cells at these row-major positions

    @staticmethod
    def of(flat: pl.Series, places: Array, decimal: str) -> Cells:
        return Cells(places, _plain(flat, decimal).to_numpy().reshape(len(places), -1), flat.gather)

    def column(self, column: int) -> pl.Series:
        return self.text(np.arange(column, self.plain.size, self.plain.shape[1]))


def matching(cells: pl.Series, pattern: str, among: Array | None = None) -> Array:
    """Which cells match. A mask of those that could saves searching the rest."""
    if among is None or among.all():
        return cells.str.contains(pattern).fill_null(False).to_numpy(writable=True)
    found = np.zeros(len(cells), bool)
    if among.any():
        found[among] = matching(cells.filter(among), pattern)
    return found


def _plain(cells: pl.Series, decimal: str) -> pl.Series:
    return (cells if decimal == "." else cells.str.replace_many([".", ","], ["x", "."])).cast(pl.Float64, strict=False)


def parse(cells: pl.Series, decimal: str, gap_markers: Sequence[str] = ()) -> Parsed:
    if gap_markers:
        cells = cells.set(cells.str.strip_chars().is_in(list(gap_markers)).fill_null(False), None)
    plain = _plain(cells, decimal)
    values, is_text = plain.to_numpy(writable=True), np.zeros(len(cells), bool)
    if plain.null_count() > cells.null_count():
        is_text = (plain.is_null() & cells.is_not_null()).to_numpy(writable=True)
        if len(rest := np.flatnonzero(matching(cells, rf"(?i)^\s*(?:{_GAPS}|{_NUMERAL}|[-+]?inf\w*)\s*$", is_text))):
            others = cells.gather(rest).str.strip_chars()
            values[rest] = _plain(others, decimal).to_numpy()
            is_gap = matching(others, f"(?i)^(?:{_GAPS})$")
            if (is_formatted := np.isnan(values[rest]) & ~is_gap).any():
                values[rest[is_formatted]] = _formatted(others.filter(is_formatted), decimal)
            is_text[rest] = np.isnan(values[rest]) & ~is_gap
    return Parsed(values, is_text)


def parse_either(cells: pl.Series, gap_markers: Sequence[str] = ()) -> tuple[Parsed, Array]:
    """Cells read with a decimal point or, failing that, a comma; and which of them needed the comma."""
    values, is_text = parse(cells, ".", gap_markers)
    if (by_comma := matching(cells, rf"^{_NUMERAL}$", is_text)).any():
        values[by_comma], is_text[by_comma] = parse(cells.filter(by_comma), ",")
    return Parsed(values, is_text), by_comma & ~is_text


def spelled_out(cells: pl.Series, which: Array) -> pl.Series:
    """With 239.35M as 239.35e6, in the cells that `which` marks."""
    if not which.any():
        return cells
    changed = cells.filter(which)
    for suffix, power in _POWERS.items():
        changed = changed.str.replace(rf" ?{suffix}\s*$", f"e{power}")
    return cells.clone().scatter(np.flatnonzero(which), changed)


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


def by_rows(columns: Sequence[pl.Series]) -> pl.Series:
    """Columns of text as one row-major series."""
    if len(columns) == 1:
        return columns[0]
    return pl.concat(columns, rechunk=True).gather(
        np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
    )
