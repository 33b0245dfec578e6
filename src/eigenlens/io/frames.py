"""Tables with typed columns: data frames in memory, and Parquet and Arrow files."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Array
from ..data import frames
from ..data.vectors import as_matrix, holds_vectors
from ..errors import EigenlensError, Option
from ..progress import progress
from . import arrow, cells
from .cells import Cells
from .profile import Kind, Profile
from .table import BATCH_CELLS, Batch, Reading, Table, numbered, unique_names

HEAD_ROWS = 2_000
PART_CELLS = 2**24  # for one task on a cluster


class FrameTable(Table):
    """`pandas` is the description that pandas stores with a frame, of its index and categories."""

    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, name: str, options: Reading, first_place: int,
        pandas: Mapping[str, Any] | None = None, rows: int | None = None,
    ) -> None:  # fmt: skip
        self.name, self.options, self.first_place = name, options, first_place
        self.in_memory = isinstance(frame, pl.DataFrame)
        with readable(name):
            self.frame, index = arrow.as_in_pandas(frame, pandas or {})
            schema = self.frame.collect_schema()
            if rows is None:
                rows = frame.height if isinstance(frame, pl.DataFrame) else frame.select(pl.len()).collect().item()
        self.rows = rows
        self.columns, self.row_names = schema.names(), None if index is None else schema.names().index(index)
        if not self.rows or not self.columns:
            raise self.no_rows("it has no rows. Check that this is the right table.")
        self.declared = {j: kind for j, dtype in enumerate(schema.dtypes()) if (kind := _declared_kind(dtype))}

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return self.frame.collect_schema()

    def _profile_of_head(self) -> Profile:
        with readable(self.name):
            head = self._head(max(50, min(HEAD_ROWS, BATCH_CELLS // 4 // len(self.columns))))
        return Profile.of_frame(head, self.options.gap_markers)

    def _head(self, rows: int) -> pl.DataFrame:
        head = self.frame.head(rows)
        return head if isinstance(head, pl.DataFrame) else head.collect()

    def _frames(self, wanted: list[str], start: int, rows: int | None) -> Iterator[pl.DataFrame]:
        query = self.frame.lazy().select(pl.selectors.by_name(wanted)).slice(start, rows)
        return query.collect_batches(chunk_size=max(1024, BATCH_CELLS // max(1, len(wanted))))

    def _read(
        self, numbers: Sequence[int], labels: Sequence[int], start: int = 0, rows: int | None = None
    ) -> Iterator[Batch]:
        if isinstance(self.frame, pl.DataFrame):
            yield self._batch(self.frame, 0, numbers, labels)
            return
        wanted = list(dict.fromkeys(self.columns[column] for column in (*numbers, *labels)))
        with readable(self.name):
            for frame in self._frames(wanted, start, rows):
                if frame.height:
                    yield self._batch(frame, start, numbers, labels)
                start += frame.height
                progress.get()(start / self.rows)

    def _places(self, start: int, rows: int) -> Array:
        return numbered(self.first_place + start, rows)

    def _batch(self, frame: pl.DataFrame, start: int, numbers: Sequence[int], labels: Sequence[int]) -> Batch:
        places = self._places(start, frame.height)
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
        step = max(1024, PART_CELLS // max(1, len(numbers)))
        return [partial(self._read, numbers, labels, start, step) for start in range(0, int(self.rows), step)]


def _declared_kind(dtype: pl.DataType) -> Kind | None:
    if dtype.is_numeric() or dtype in (pl.String, pl.Null):
        return None
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    return "date" if dtype.is_temporal() else "flag" if dtype == pl.Boolean else "text"


@contextmanager
def readable(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, _arrow_error()) as error:
        cause = str(error).partition("\n")[0]
        raise EigenlensError(f"{name}: it cannot be read ({cause}). Check that it is whole.") from None


def _arrow_error() -> type[Exception]:
    return sys.modules["pyarrow"].ArrowException if "pyarrow" in sys.modules else OSError


def from_native(frame: Any, options: Reading) -> FrameTable:
    """A frame of any library. A pandas index that says more than the row number becomes a column of labels."""
    name, has_index = "The data frame", has_own_index(frame)
    with readable(name):
        table = FrameTable(as_polars(frame, has_index), name, options, 0, pandas_notes_of(frame))
    table.row_names, table.has_names = len(table.columns) - 1 if has_index else table.row_names, has_names(frame)
    return table


def as_frame(data: Any) -> Any:
    """A frame of a dict of columns, or of one column of vectors. Anything else as it is."""
    if isinstance(data, dict):
        columns = {
            str(name): each.numpy(force=True) if hasattr(each, "detach") else each for name, each in data.items()
        }
        try:
            return pl.DataFrame(columns, strict=False)
        except pl.exceptions.PolarsError as error:
            raise EigenlensError(f"A dict must map names to columns of equal length ({error}).") from None
    if not holds_vectors(data):
        return data
    if hasattr(data, "to_frame"):
        return data.to_frame(str(data.name or "vector"))
    return (_vectors(data) if isinstance(data, np.ndarray) else pl.Series(data)).to_frame("vector")


def has_own_index(frame: Any) -> bool:
    return frames.library_of(frame) == "pandas" and not isinstance(frame.index, sys.modules["pandas"].RangeIndex)


def has_names(frame: Any) -> bool:
    return frames.library_of(frame) != "pandas" or not isinstance(frame.columns, sys.modules["pandas"].RangeIndex)


def pandas_notes_of(frame: Any) -> Mapping[str, Any] | None:
    return frame.schema.pandas_metadata if frames.library_of(frame) == "pyarrow" else None


def as_polars(frame: Any, with_index: bool) -> pl.DataFrame:
    """`with_index` puts a pandas index in a last column."""
    if (library := frames.library_of(frame)) == "polars":
        return frame
    if library == "pyarrow":
        return pl.from_arrow(frame.rename_columns(unique_names(frame.column_names)), rechunk=False)  # type: ignore[return-value]
    if library != "pandas":
        import narwhals as nw

        return nw.from_native(frame, eager_only=True).to_polars()
    import pandas as pd

    names, columns = [str(name) for name in frame.columns], [column for _, column in frame.items()]
    if with_index:
        names.append(str(frame.index.name or "index"))
        columns.append(pd.Series(frame.index.to_flat_index()).astype(str).astype("category"))
    return pl.DataFrame([from_pandas(c).alias(name) for name, c in zip(unique_names(names), columns, strict=True)])


def from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind in "mM":
        is_arrow = "pyarrow" in str(column.dtype)
        has_zone = getattr(column.dtype.pyarrow_dtype if is_arrow else column.dtype, "tz", None)
        local = column.dt.tz_localize(None) if has_zone else column
        return pl.Series(local.array.__arrow_array__() if is_arrow else local.to_numpy(f"{column.dtype.kind}8[us]"))
    if (numbers := frames.pandas_numbers(column)) is not None:
        return pl.Series(numbers.astype("f4") if numbers.dtype == np.float16 else numbers)
    if holds_vectors(column):
        return _vectors(column)
    first = next(iter(column.values), None) if column.dtype == object else None
    if (
        isinstance(first, list | np.ndarray)
        and (column.str.len().dropna() == 1).all()
        and holds_vectors(inner := column.str[0])
    ):
        return _vectors(inner)  # each is a batch of one, as an encoder gives it
    if isinstance(first, str):
        with suppress(TypeError):  # unless it holds other things too
            return pl.Series(column.to_numpy(), dtype=pl.String)
    is_category = str(column.dtype).startswith(("category", "period", "interval"))
    codes, values = _factorized(column)
    distinct = pl.Series([*map(str, values), None], dtype=pl.String)
    return (distinct.cast(pl.Categorical) if is_category else distinct).gather(np.where(codes < 0, len(values), codes))


def _factorized(column: Any) -> tuple[Array, Any]:
    """Objects are told apart by their text, since lists cannot be hashed, and 1, 1.0 and True are equal."""
    if column.dtype == "category":
        return column.cat.codes.to_numpy(int), column.cat.categories
    with suppress(TypeError):
        codes, values = column.factorize()
        if column.dtype != object or sys.modules["pandas"].api.types.infer_dtype(values) == "string":
            return codes, values
    return column.astype(object).map(str, na_action="ignore").factorize()


def _vectors(column: Any) -> pl.Series:
    """Ragged and null vectors are kept, since they are faults only if the column is analysed."""
    if column.dtype != object:
        return pl.Series(column.array.__arrow_array__())
    with suppress(EigenlensError):
        matrix = as_matrix(column)
        return pl.Series(matrix.astype("f4") if matrix.dtype == np.float16 else matrix)
    rows = []
    for cell in column:
        try:
            rows.append(pl.Series(np.asarray(cell, float)) if np.ndim(cell) == 1 else None)
        except (TypeError, ValueError):
            rows.append(None)
    return pl.Series(rows, dtype=pl.List(pl.Float64))
