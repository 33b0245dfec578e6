"""Every error that eigenlens raises on purpose. Each message names the cause and the remedy."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

_KEYWORDS = {
    **{f"--missing {how}": f'missing="{how}"' for how in ("impute", "drop")},
    **{f"--decimal {mark}": f'decimal="{mark}"' for mark in ",."},
    **{f"--{name}": f"{name}=" for name in ("decimal", "encoding", "exclude", "separator", "sheet", "skip")},
    "--column": "columns=", "--label": "labels=", "--na": "gap_markers=", "--transpose": "transpose=True",
    "--header": "header=True", "--no-header": "header=False",
}  # fmt: skip
_OPTION = re.compile(rf"(?<=[ (])(?:{'|'.join(map(re.escape, _KEYWORDS))})(?![\w'])")


class EigenlensError(ValueError):
    """Bad input, or a job that cannot be done."""

    @property
    def for_command(self) -> str:
        """The message as written, with remedies that name the command's options."""
        return str(self.args[0])

    def __str__(self) -> str:
        return _OPTION.sub(lambda option: _KEYWORDS[option[0]], self.for_command)


class InputTypeError(EigenlensError, TypeError):
    """Input that does not hold real numbers."""


class ConvergenceError(EigenlensError):
    """An iteration did not reach the accuracy that it promises."""


class TooLargeError(EigenlensError, MemoryError):
    """The job does not fit in memory."""


class UndefinedError(EigenlensError):
    """A statistic that does not exist for this data; the message says why."""


class NotFiniteError(EigenlensError):
    """A gap or an infinity, at a row and column counted from 0."""

    def __init__(
        self, row: int, column: int, value: float, can_impute: bool = True, name: str | None = None, part: str = ""
    ) -> None:
        self.row, self.column, self.value, self.can_impute, self.name = row, column, value, can_impute, name
        self.part = part
        self.is_gap = value != value
        if not self.is_gap:
            problem = f"is infinite ({value}). Correct that value or drop the row."
        elif can_impute:
            problem = 'is missing (NaN). Drop or fill that row, or pass missing="impute" to fit and estimate the gaps.'
        else:
            problem = "is missing (NaN), and gaps in a sparse matrix cannot be estimated. Fill it, or pass dense data."
        self.place = (
            f"Column {column if name is None else repr(name)}, row {row}{part and ' of '}{part} (counting from 0)"
        )
        super().__init__(f"{self.place} {problem}")

    def named(self, names: Sequence[str]) -> NotFiniteError:
        return NotFiniteError(self.row, self.column, self.value, self.can_impute, names[self.column], self.part)

    def within(self, part: str, row: int) -> NotFiniteError:
        return NotFiniteError(row, self.column, self.value, self.can_impute, self.name, part)

    def __reduce__(self) -> tuple[Any, ...]:
        return NotFiniteError, (self.row, self.column, self.value, self.can_impute, self.name, self.part)


class EmptyColumnsError(EigenlensError):
    """Columns with no value at all, by position or by name."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self.columns = columns
        super().__init__(
            f"These columns have no values to estimate their gaps from: {listed(columns)}. Leave them out."
        )

    def named(self, names: Sequence[str]) -> EmptyColumnsError:
        return EmptyColumnsError([names[column] for column in self.columns])

    def __reduce__(self) -> tuple[Any, ...]:
        return EmptyColumnsError, (self.columns,)


class naming_columns:
    """A context that puts names into the core's errors, which know columns only by position."""

    def __init__(self, names: Sequence[str] | None) -> None:
        self.names = names

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.names is not None and isinstance(error, NotFiniteError | EmptyColumnsError):
            raise error.named(self.names) from None


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
