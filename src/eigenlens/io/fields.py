"""Cutting lines into fields, and finding the separator that does so."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from . import layout
from .layout import Row

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NUMBER = re.compile(
    r"\s*[-+\u2212(]?[$€£]?\s?(?:\d{1,3}(?:[ \u00a0\u202f'.,]\d{3})+|\d*)[.,]?\d+(?:[eE][-+]?\d+)?\s?[%€)]?\s*"
)


def split(text: str, separator: str, first_line: int, strict: bool = True) -> Iterator[Row]:
    """Rows of fields, each with the line on which it starts. Raises csv.Error with that line as its last argument."""
    lines: Iterator[str] = io.StringIO(text, newline="\n")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # Quotes in a comment mean nothing.
    lines = (line.replace('"', "") if line.startswith("# ") else line for line in lines)
    reader, place = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), first_line
    try:
        for fields in reader:
            yield Row(place, fields)
            place = first_line + reader.line_num
    except csv.Error as error:
        raise csv.Error(str(error), place) from None


def guess_separator(text: str) -> str:
    """The one that cuts lines into equally many fields, numbers among them."""
    scores = {}
    for separator in SEPARATORS:
        rows: list[Row] = []
        with suppress(csv.Error):
            rows.extend(islice((r for r in split(text, separator, 1, False) if not (r.is_blank or r.is_marked)), 200))
        if rows and (width := layout.usual_width(rows)) > 1:
            lower = rows[len(rows) // 2 :]
            fields = [field for row in lower for field in row.fields[:200] if field.strip()]
            even = np.mean([len(row.fields) == width for row in lower])
            numeric = np.mean([len(field) < 60 and bool(_NUMBER.fullmatch(field)) for field in fields])
            # Commas and spaces also occur inside cells; the others hardly ever do.
            scores[separator] = even * (numeric + 0.01) + (separator not in ", " and even > 0.7 and numeric > 0)
    return max(scores, key=scores.__getitem__, default=",")
