"""Tables with typed columns: data frames in memory, and Parquet and Arrow files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..core.types import Array
from ..data import frames
from . import cells
from .table import BATCH_CELLS, Batch, Kind, Profile, Reading, Table, numbered, progress, unique_names

PROFILED_ROWS = 10_000
PART_CELLS = 2**24  # for one task on a cluster


class FrameTable(Table):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, name: str, options: Reading, first_place: int) -> None:
        self.frame, self.name, self.options, self.first_place = frame, name, options, first_place
        self.in_memory, self.decimal = isinstance(frame, pl.DataFrame), options.decimal
        with self._readable():
            self.columns = frame.collect_schema().names()
            self.rows = (
                frame.height if isinstance(frame, pl.DataFrame) else int(frame.select(pl.len()).collect().item())
            )
        if not self.rows or not self.columns:
            raise self.error("it has no rows. Check that this is the right table.")
        self.cells = self.rows * len(self.columns)

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise self.error(
                f"it cannot be read ({cause}). Check that each file is whole and has the same columns."
            ) from None

    def profile(self) -> Profile:
        rows = max(50, min(PROFILED_ROWS, BATCH_CELLS // len(self.columns)))
        with self._readable():
            head = self.frame.head(rows)
            head = head if isinstance(head, pl.DataFrame) else head.collect()
        kinds: list[Kind] = []
        numbers = np.full(head.shape, np.nan, order="F")
        for position, column in enumerate(head.iter_columns()):
            kind: Kind = "date" if column.dtype.is_temporal() else "flag" if column.dtype == pl.Boolean else "text"
            if column.dtype.is_numeric():
                numbers[:, position] = _numbers(column)
                kind = "empty" if np.isnan(numbers[:, position]).all() else "number"
            elif column.dtype == pl.String:
                both = cells.EitherMark.of(column, 1, self.options.gap_markers)
                numbers[:, position], (kind,) = both.values[:, 0], cells.kinds(column, both)
            elif column.dtype in (pl.Categorical, pl.Enum) and column.cast(pl.String).cast(float, strict=False).count():
                kind = "category"
            kinds.append("empty" if column.null_count() == len(column) else kind)
        return Profile(kinds, numbers)

    def read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        return self._read(numbers, labels, 0, self.rows)

    def _read(self, numbers: Sequence[int], labels: Sequence[int], start: int, rows: int) -> Iterator[Batch]:
        if isinstance(self.frame, pl.DataFrame):
            yield self._batch(self.frame, 0, numbers, labels)
            return
        wanted = list(dict.fromkeys(self.columns[column] for column in (*numbers, *labels)))
        query = self.frame.select(pl.selectors.by_name(wanted)).slice(start, rows)
        with self._readable():
            for frame in query.collect_batches(chunk_size=max(1024, BATCH_CELLS // max(1, len(wanted)))):
                yield self._batch(frame, start, numbers, labels)
                start += frame.height
                progress.get()(start / self.rows)

    def _batch(self, frame: pl.DataFrame, start: int, numbers: Sequence[int], labels: Sequence[int]) -> Batch:
        places = numbered(self.first_place + start, frame.height)
        arrays = [self._column(frame.get_column(self.columns[column]), column, places) for column in numbers]
        named = pl.DataFrame([frame.get_column(self.columns[column]) for column in labels])
        return Batch(frames.columns_block(arrays, frame.height), named, places)

    def _column(self, series: pl.Series, column: int, places: Array) -> Array:
        markers = self.options.gap_markers
        if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
            return _numbers(series)
        if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
            raise self.error(f"column {series.name!r} holds {series.dtype}, not numbers. Set it aside with --label.")
        text = series.cast(pl.String)
        try:
            self.decimal = self.decimal or cells.decimal_mark(cells.EitherMark.of(text, 1, markers), "")
        except cells.AmbiguousNumber as error:
            raise self.ambiguous(places[error.row], column, text[error.row]) from None
        values, is_text = cells.parse(text, self.decimal or ".", markers)
        if is_text.any():
            raise self.not_a_number(places[row := int(is_text.argmax())], column, text[row], cells.words(text, is_text))
        return values

    def parts(self, numbers: Sequence[int]) -> list[Callable[[], Iterator[Batch]]]:
        if not self.paths:
            return super().parts(numbers)
        step = max(1024, PART_CELLS // len(numbers))
        return [partial(self._read, numbers, [], start, step) for start in range(0, self.rows, step)]


def _numbers(series: pl.Series) -> Array:
    values = frames.polars_numbers(series)
    assert values is not None
    return values


def from_native(frame: Any, options: Reading) -> FrameTable:
    """A frame of any library. A pandas index that says more than the row number becomes a column of labels."""
    library = frames.library_of(frame)
    if library == "polars":
        return FrameTable(frame, "The data frame", options, 0)
    if library != "pandas":
        import narwhals as nw

        frame = frame.rename_columns(unique_names(frame.column_names)) if library == "pyarrow" else frame
        return FrameTable(nw.from_native(frame, eager_only=True).to_polars(), "The data frame", options, 0)
    import pandas as pd

    names, columns = [str(name) for name in frame.columns], [column for _, column in frame.items()]
    has_index = not isinstance(frame.index, pd.RangeIndex)
    if has_index:
        names.append(str(frame.index.name or "index"))
        columns.append(pd.Series(frame.index.to_flat_index()).astype(str).astype("category"))
    series = [_from_pandas(column).alias(name) for name, column in zip(unique_names(names), columns, strict=True)]
    table = FrameTable(pl.DataFrame(series), "The data frame", options, 0)
    table.row_names = len(names) - 1 if has_index else None
    table.has_names = not isinstance(frame.columns, pd.RangeIndex)
    return table


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind in "mM" and "pyarrow" in str(column.dtype):
        return pl.Series(column.array.__arrow_array__())
    if column.dtype.kind in "mM":
        return pl.Series(
            (column.dt.tz_localize(None) if getattr(column.dtype, "tz", None) else column)
            .to_numpy()
            .astype(f"{column.dtype.kind}8[us]")
        )
    if (numbers := frames.pandas_numbers(column)) is not None:
        return pl.Series(numbers.astype("f4") if numbers.dtype == np.float16 else numbers)
    codes, values = (column.map(str, na_action="ignore") if column.dtype == object else column).factorize()
    text = pl.Series([*map(str, values), None], dtype=pl.String).gather(np.where(codes < 0, len(values), codes))
    return text.cast(pl.Categorical) if str(column.dtype) == "category" else text
