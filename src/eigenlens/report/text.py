"""Plain text for a terminal: users' names made harmless, numbers, and aligned tables."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

WIDTH = 100
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u2028\u2029")


class Text(str):
    """Shows as itself, not in quotes, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot move the cursor or recolour the terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in _REORDERING else c for c in text)


def shortened(text: object, most: int = 32) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def names(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(shortened(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def number(value: float) -> str:
    return (
        f"{value:,.4f}"
        if 1e-3 <= abs(value) < 1e3 or value == 0
        else f"{value:,.1f}"
        if 1e3 <= abs(value) < 1e9
        else f"{value:.3e}"
    )


def paragraph(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table(rows: Iterable[Sequence[str]], align: str) -> str:
    """`align` has < or > for each column; its last sign serves for any further ones."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        space = " " * (widths[column] - _width(cell))
        return cell + space if align[min(column, len(align) - 1)] == "<" else space + cell

    return "\n".join(
        ("  " + "  ".join(padded(cell, column) for column, cell in enumerate(row))).rstrip() for row in cells
    )


def bar(share: float, full: int = 30) -> str:
    eighths = round(share * full * 8)
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()
