"""The rows that follow a table's data: totals, statistics and notes."""

from __future__ import annotations

import re

import numpy as np

from ..arrays import Array
from .layout import Row, is_comment
from .profile import TOTALS

LONGEST = 50  # rows
STATISTICS = re.compile(
    r"(?i)sd|se|sem|std|st\.? ?dev\.?|std\.? ?dev\.?|median|min|max|minimum|maximum|n|count|cv|variance"
)


def _label(row: Row) -> str:
    return re.sub(r"\s*\(.*\)|:$", "", next((field.strip() for field in row.fields if field.strip()), ""))


def is_total(row: Row) -> bool:
    return bool(re.fullmatch(TOTALS, _label(row)))


def split(rows: list[Row], width: int, keeps_totals: bool) -> tuple[list[Row], list[Row]]:
    """The last rows of a table, split into data and what follows it: totals, and notes in a single cell."""
    end = len(rows)
    while end > max(0, len(rows) - LONGEST):
        row = rows[end - 1]
        words = next((field.split() for field in row.fields if field.strip()), [])
        is_note = row.filled == 1 and width > 2 and len(words) > 1 and any(word.isalpha() for word in words[:2])
        is_note = is_note and (len(words) > 3 or words[0].endswith(":") or (end > 1 and rows[end - 2].filled <= 1))
        # SD and Max may also be a state and a name, so they count only beside a total or each other.
        neighbours = rows[max(0, end - 2) : end - 1] + rows[end : end + 1]
        is_statistic = STATISTICS.fullmatch(_label(row)) and any(
            is_total(each) or STATISTICS.fullmatch(_label(each)) for each in neighbours
        )
        if not (is_note or is_comment(row, width) or ((is_total(row) or is_statistic) and not keeps_totals)):
            break
        end -= 1
    return rows[:end], rows[end:]


def is_sum(last: Array, total: Array, rows: int) -> bool:
    """Whether the `last` of so many rows, whose `total` includes it, is the sum of the others."""
    known = np.isfinite(last) & (last != 0)
    with np.errstate(all="ignore"):
        return rows > 5 and known.sum() > 1 and np.allclose(total[known] - last[known], last[known], rtol=1e-6, atol=0)
