"""Tables with typed columns that lie on disk in sections, each of which is read a frame at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from . import arrow
from .frames import FrameTable
from .table import Batch, Reading, Table
from .writers import as_text


class Section(NamedTuple):
    rows: int
    read: Callable[[list[str]], Iterator[pl.DataFrame]]  # gives those of these columns that it has


class SectionTable(FrameTable):
    """`stored` has the columns of all sections, in types that hold them all."""

    is_private = False  # its sections are temporary files, which the workers of a cluster cannot see

    def __init__(
        self, stored: pl.Schema, sections: Sequence[Section], name: str, options: Reading, first_place: int,
        pandas: Mapping[str, Any] | None = None,
    ) -> None:  # fmt: skip
        self.stored, self.sections, self.pandas = stored, sections, pandas or {}
        *self.starts, rows = accumulate((section.rows for section in sections), initial=0)
        super().__init__(stored.to_frame().lazy(), name, options, first_place, pandas, rows)

    def _head(self, rows: int) -> pl.DataFrame:
        return next(frame for frame in self._frames(self.columns, 0, None) if frame.height).head(rows)

    def _frames(self, wanted: list[str], start: int, rows: int | None) -> Iterator[pl.DataFrame]:
        stored_names = dict(zip(self.columns, self.stored, strict=True))
        types = {stored_names[name]: self.stored[stored_names[name]] for name in wanted}
        for first, section in zip(self.starts, self.sections, strict=True):
            if first >= start and (rows is None or first < start + rows):
                for frame in section.read(list(types)):
                    frame = arrow.as_in_pandas(conformed(frame, types), self.pandas)[0]
                    frame.columns = wanted
                    yield frame

    def parts(self, numbers: Sequence[int], labels: Sequence[int]) -> list[Callable[[], Iterator[Batch]]]:
        if self.is_private or not self.paths:
            return Table.parts(self, numbers, labels)
        spans = zip(self.starts, self.sections, strict=True)
        return [partial(self._read, numbers, labels, start, each.rows) for start, each in spans if each.rows]


def conformed(frame: pl.DataFrame, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """With just these columns and types, and nulls for a column that it lacks."""
    own = {column.name: column for column in frame.iter_columns()}
    columns = [own[name] if name in own else pl.Series(name).extend_constant(None, frame.height) for name in types]
    return pl.DataFrame([_cast(column, dtype) for column, dtype in zip(columns, types.values(), strict=True)])


def _cast(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
    if column.dtype.is_integer() and dtype.is_float() and (column.abs() > 2**53).any():
        raise pl.exceptions.ComputeError(
            f"column {column.name!r} has floats in some parts, and in others whole numbers that are too long for "
            "floats; save it with one type in all"
        )
    return as_text(column) if dtype == pl.String else column.cast(dtype)


def common_types(first: Mapping[str, pl.DataType], second: Mapping[str, pl.DataType]) -> pl.Schema:
    """The columns of both, in types that hold the values of both."""
    return pl.Schema({**first, **{name: _common(first.get(name, dtype), dtype) for name, dtype in second.items()}})


def _common(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    if first == second or second == pl.Null:
        return first
    if first == pl.Null:
        return second
    if isinstance(first, pl.List | pl.Array) and isinstance(second, pl.List | pl.Array):
        return pl.List(_common(first.inner, second.inner))  # type: ignore[arg-type]
    if first.is_nested() != second.is_nested():
        return pl.String()
    try:
        frames = [pl.DataFrame(schema={"column": dtype}) for dtype in (first, second)]
        return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return pl.String()
