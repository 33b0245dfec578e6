"""Tables with typed columns: data frames in memory, and Parquet and Arrow files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Array
from ..data import frames
from ..errors import EigenlensError, Option
from . import arrow, cells
from .cells import Cells
from .profile import Kind, Profile
from .table import BATCH_CELLS, Batch, Reading, Table, numbered, progress, unique_names

HEAD_ROWS = 10_000
PART_CELLS = 2**24  # for one task on a cluster


class FrameTable(Table):
    """`pandas` is the description that pandas stores with a frame, of its index and categories."""

    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, name: str, options: Reading, first_place: int,
        pandas: Mapping[str, Any] | None = None,
    ) -> None:  # fmt: skip
        self.name, self.options, self.first_place = name, options, first_place
        self.in_memory = isinstance(frame, pl.DataFrame)
        with readable(name):
            self.frame, index = arrow.as_in_pandas(frame, pandas or {})
            schema = self.frame.collect_schema()
            self.rows = frame.height if isinstance(frame, pl.DataFrame) else frame.select(pl.len()).collect().item()
        self.columns, self.row_names = schema.names(), None if index is None else schema.names().index(index)
        if not self.rows or not self.columns:
            raise self.error("it has no rows. Check that this is the right table.")
        self.declared = {j: kind for j, dtype in enumerate(schema.dtypes()) if (kind := _declared_kind(dtype))}

    def _profile_of_head(self) -> Profile:
        with readable(self.name):
            head = self.frame.head(max(50, min(HEAD_ROWS, BATCH_CELLS // 4 // len(self.columns))))
            head = head if isinstance(head, pl.DataFrame) else head.collect()
        return Profile.of_frame(head, self.options.gap_markers)

    def _read(
        self, numbers: Sequence[int], labels: Sequence[int], start: int = 0, rows: int | None = None
    ) -> Iterator[Batch]:
        if isinstance(self.frame, pl.DataFrame):
            yield self._batch(self.frame, 0, numbers, labels)
            return
        wanted = list(dict.fromkeys(self.columns[column] for column in (*numbers, *labels)))
        query = self.frame.select(pl.selectors.by_name(wanted)).slice(start, rows)
        with readable(self.name):
            for frame in query.collect_batches(chunk_size=max(1024, BATCH_CELLS // max(1, len(wanted)))):
                if frame.height:
                    yield self._batch(frame, start, numbers, labels)
                start += frame.height
                progress.get()(start / self.rows)

    def _batch(self, frame: pl.DataFrame, start: int, numbers: Sequence[int], labels: Sequence[int]) -> Batch:
        places = numbered(self.first_place + start, frame.height)
        series = {column: frame.get_column(self.columns[column]) for column in numbers}
        arrays = {column: frames.polars_numbers(each) for column, each in series.items()}
        found = {column: array for column, array in arrays.items() if array is not None}
        found |= self._from_text({j: each for j, each in series.items() if j not in found}, places)
        named = pl.DataFrame([frame.get_column(self.columns[column]) for column in labels])
        return Batch(frames.columns_block([found[column] for column in numbers], frame.height), named, places)

    def _from_text(self, series: Mapping[int, pl.Series], places: Array) -> dict[int, Array]:
        for each in series.values():
            if each.dtype not in (pl.String, pl.Categorical, pl.Enum):
                raise self.error(
                    f"column {each.name!r} holds {each.dtype}, not numbers. Pass ", Option("labels", each.name), "."
                )
        if not series:
            return {}
        rows = Cells.of(cells.by_rows([each.cast(pl.String) for each in series.values()]), places, self.decimal)
        return dict(zip(series, self.numbers_in(rows, range(len(series)), list(series)).T, strict=True))

    def parts(self, numbers: Sequence[int], labels: Sequence[int]) -> list[Callable[[], Iterator[Batch]]]:
        if not self.paths:
            return super().parts(numbers, labels)
        step = max(1024, PART_CELLS // len(numbers))
        return [partial(self._read, numbers, labels, start, step) for start in range(0, int(self.rows), step)]


def _declared_kind(dtype: pl.DataType) -> Kind | None:
    if dtype.is_numeric() or dtype == pl.String:
        return None
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    return "date" if dtype.is_temporal() else "flag" if dtype == pl.Boolean else "text"


@contextmanager
def readable(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise EigenlensError(
            f"{name}: it cannot be read ({cause}). Check that each file is whole and has the same columns."
        ) from None


def from_native(frame: Any, options: Reading) -> FrameTable:
    """A frame of any library. A pandas index that says more than the row number becomes a column of labels."""
    library, name = frames.library_of(frame), "The data frame"
    if library == "polars":
        return FrameTable(frame, name, options, 0)
    if library != "pandas":
        import narwhals as nw

        pandas = getattr(getattr(frame, "schema", None), "pandas_metadata", None)
        frame = frame.rename_columns(unique_names(frame.column_names)) if library == "pyarrow" else frame
        with readable(name):
            return FrameTable(nw.from_native(frame, eager_only=True).to_polars(), name, options, 0, pandas)
    import pandas as pd

    names, columns = [str(name) for name in frame.columns], [column for _, column in frame.items()]
    has_index = not isinstance(frame.index, pd.RangeIndex)
    if has_index:
        names.append(str(frame.index.name or "index"))
        columns.append(pd.Series(frame.index.to_flat_index()).astype(str).astype("category"))
    series = [from_pandas(column).alias(name) for name, column in zip(unique_names(names), columns, strict=True)]
    table = FrameTable(pl.DataFrame(series), name, options, 0)
    table.row_names = len(names) - 1 if has_index else None
    table.has_names = not isinstance(frame.columns, pd.RangeIndex)
    return table


def from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind in "mM":
        is_arrow = "pyarrow" in str(column.dtype)
        has_zone = getattr(column.dtype.pyarrow_dtype if is_arrow else column.dtype, "tz", None)
        local = column.dt.tz_localize(None) if has_zone else column
        return pl.Series(local.array.__arrow_array__() if is_arrow else local.to_numpy(f"{column.dtype.kind}8[us]"))
    if (numbers := frames.pandas_numbers(column)) is not None:
        return pl.Series(numbers.astype("f4") if numbers.dtype == np.float16 else numbers)
    codes, values = (column.map(str, na_action="ignore") if column.dtype == object else column).factorize()
    text = pl.Series([*map(str, values), None], dtype=pl.String).gather(np.where(codes < 0, len(values), codes))
    return text.cast(pl.Categorical) if str(column.dtype).startswith(("category", "period", "interval")) else text
