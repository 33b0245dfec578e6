"""What every reader offers: named columns, a profile of their first rows, and batches of the ones asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from ..core.blocks.base import Block
from ..core.types import Array
from ..errors import EigenlensError, listed

Kind = Literal["number", "text", "date", "flag", "code", "category", "annotation", "empty"]
MOST_COLUMNS = 5_000_000
BATCH_CELLS = 2**21

# Told the share of a pass over a file that is done.
progress: ContextVar[Callable[[float], None]] = ContextVar("progress", default=lambda _: None)


@dataclass(frozen=True)
class Reading:
    """Overrides for how a file is read. None means that it is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | int | None = None
    gap_markers: tuple[str, ...] = ()
    transpose: bool = False
    expected: tuple[str, ...] = ()  # a row with all of these names is the header

    @staticmethod
    def of(gap_markers: Iterable[object] | str | float | None = None, **others: Any) -> Reading:
        markers = (
            [gap_markers] if isinstance(gap_markers, str | float | int) else () if gap_markers is None else gap_markers
        )
        if unknown := others.keys() - {field.name for field in fields(Reading)}:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        return Reading(gap_markers=tuple(map(str, markers)), **others)


class Batch(NamedTuple):
    numbers: Block  # NaN for gaps
    labels: pl.DataFrame
    places: Array  # each row's number, as `Table.place` shows it

    def taken(self, rows: Array | slice) -> Batch:
        numbers = self.numbers.rows(rows) if isinstance(rows, slice) else self.numbers.taken(rows)
        return Batch(numbers, self.labels[rows] if self.labels.width else self.labels, self.places[rows])


class Profile(NamedTuple):
    kinds: list[Kind]
    numbers: Array  # some first rows, with NaN for whatever is not a number


class Table(ABC):
    name: str  # for messages
    columns: list[str]
    options = Reading()
    has_names = True
    unnamed: frozenset[int] = frozenset()  # columns whose header cell is blank
    row_names: int | None = None  # the column that holds a data frame's index
    notes: Sequence[str] = ()  # how it was read
    paths: Sequence[Path] = ()
    aside = ""  # ends every message, to say which part of the file was read
    place = "row"
    cells: float  # about how many numbers it holds
    in_memory = False

    @abstractmethod
    def profile(self) -> Profile: ...

    @abstractmethod
    def read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        """One pass over the rows. A cell of `numbers` that is neither a number nor a gap is an error."""

    def expect_text(self, columns: Sequence[int]) -> None:  # noqa: B027
        """Say that these columns were set aside only because their first rows hold text."""

    def parts(self, numbers: Sequence[int]) -> list[Callable[[], Iterator[Batch]]]:
        """`read` in picklable pieces, for workers that see the same files."""
        raise self.error("a cluster can share out only Parquet, Arrow and plain UTF-8 text files. Read it without one.")

    @property
    def skipped(self) -> list[str]:
        """The notes about rows within the table that were not taken as data."""
        return [note for note in self.notes if note.startswith("skipped") and "above the table" not in note]

    def error(self, problem: str) -> EigenlensError:
        return EigenlensError(f"{self.name}: {problem}{self.aside}")

    def where(self, place: int, column: int) -> str:
        return f"column {self.columns[column]!r}, {self.place} {place}"

    def not_a_number(self, place: int, column: int, value: str, others: Sequence[str] = ()) -> EigenlensError:
        """`others` are the words in any further such cells."""
        if value.strip() == self.columns[column]:
            return self.error(f"{self.place} {place} repeats the header. Remove it, or give each table its own file.")
        shown, *more = (word if len(word) <= 40 else word[:40] + "…" for word in dict.fromkeys([value, *others]))
        return self.error(
            f"{self.where(place, column)} holds {shown!r}, which is not a number. "
            + (f"Other cells hold {listed(more)}. " if more else "")
            + "Correct the cell. If it marks a gap, say so with --na"
            + ("." if self.options.expected else "; if the column is not a measurement, set it aside with --label.")
            + ("" if self.has_names else " If the first row names the columns, pass --header.")
        )

    def ambiguous(self, place: int, column: int, value: str) -> EigenlensError:
        return self.error(
            f"{self.where(place, column)} holds {value!r}, and no cell shows whether that mark stands for decimals or "
            "for thousands. Pass --decimal , or --decimal . to say which one marks decimals."
        )


def unique_names(names: Sequence[str]) -> list[str]:
    """Names with blanks filled in and repeats numbered: a, a_2."""
    filled = [name or f"x{position + 1}" for position, name in enumerate(names)]
    taken, repeats, result = set(filled), dict[str, int](), []
    for name in filled:
        unique = name
        while name in repeats and unique in taken:
            repeats[name] += 1
            unique = f"{name}_{repeats[name]}"
        repeats.setdefault(name, 1)
        taken.add(unique)
        result.append(unique)
    return result


def numbered(start: int, rows: int) -> Array:
    return np.arange(start, start + rows)
