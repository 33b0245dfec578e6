"""Writing batches of rows as CSV, JSON Lines, Parquet, Arrow, xlsx or .npy, with memory for only one batch."""

from __future__ import annotations

import gzip
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from ..errors import EigenlensError
from .arrow import is_vector
from .outputs import Outputs

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384
CELL_CHARACTERS = 32_767
SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".jsonl", ".parquet", ".arrow", ".xlsx", ".npy")


class Labelled(NamedTuple):
    labels: pl.DataFrame
    values: pl.DataFrame

    def joined(self) -> pl.DataFrame:
        """Labels first, renamed if one has the name of a result."""
        taken = set(self.values.columns)
        labels = []
        for column in self.labels.iter_columns():
            name = column.name
            while name in taken or (name != column.name and name in self.labels.columns):
                name += "_label"
            labels.append(column.alias(name))
        return pl.DataFrame([*labels, *self.values.iter_columns()])


def suffix_of(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path)
    for suffix in SUFFIXES:
        if name == "-" or name.lower().endswith(suffix):
            return suffix
    raise EigenlensError(
        f"{name}: the name does not say which format to write. End it in one of {', '.join(SUFFIXES)}."
    )


def write_rows(batches: Iterable[Labelled], path: str | os.PathLike[str], outputs: Outputs) -> None:
    """The path - means CSV on standard output."""
    suffix, frames = suffix_of(path), (batch.joined() for batch in batches)
    if os.fspath(path) == "-":
        for index, frame in enumerate(frames):
            _append_text(frame, sys.stdout.buffer, ",", index == 0)
        return
    with outputs.file(path) as staged:
        if suffix == ".npy":
            _write_npy(batches, staged, Path(path).with_suffix(".labels.csv"), outputs)
        elif suffix in (".parquet", ".arrow"):
            _write_columnar(frames, staged, suffix)
        elif suffix == ".jsonl":
            _write_json_lines(frames, staged)
        elif suffix == ".xlsx":
            _write_sheet(frames, staged, os.fspath(path))
        else:
            with gzip.open(staged, "wb", 4) if suffix.endswith(".gz") else staged.open("wb") as file:
                for index, frame in enumerate(frames):
                    _append_text(frame, file, "," if "csv" in suffix else "\t", index == 0)


def _inert(text: pl.Series) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    is_formula = text.str.contains(r"(?s)^\s*[-=+@].") & text.cast(pl.Float64, strict=False).is_null()
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name) if is_formula.any() else text


def as_text(column: pl.Series) -> pl.Series:
    if is_vector(column.dtype):
        numbers = column.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null"))
        return ("[" + numbers.list.join(", ") + "]").alias(column.name)
    if column.dtype == pl.Binary:
        return pl.Series(column.name, [None if value is None else _of_bytes(value) for value in column], pl.String)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        return pl.Series(column.name, [None if value is None else str(value) for value in column.to_list()], pl.String)
    return column.cast(pl.String)


def _of_bytes(value: bytes) -> str:
    """Bytes in a table are text, a UUID or a digest."""
    if (text := value.decode(errors="replace")).isprintable() and "\ufffd" not in text:
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def _append_text(frame: pl.DataFrame, file: IO[bytes] | gzip.GzipFile, separator: str, with_header: bool) -> None:
    safe = pl.DataFrame(
        [column if column.dtype.is_numeric() else _inert(as_text(column)) for column in frame.iter_columns()]
    )
    if with_header:
        header = pl.DataFrame([_inert(pl.Series(frame.columns)).to_list()], orient="row")
        file.write(header.write_csv(separator=separator, include_header=False).encode())
    file.write(safe.write_csv(separator=separator, include_header=False).encode())


def _write_json_lines(frames: Iterable[pl.DataFrame], staged: Path) -> None:
    with staged.open("wb") as file:
        for frame in frames:
            texts = [as_text(column) for column in frame.iter_columns() if column.dtype in (pl.Object, pl.Binary)]
            file.write(frame.with_columns(texts).write_ndjson().encode())


def _write_columnar(frames: Iterable[pl.DataFrame], staged: Path, suffix: str) -> None:
    """Each batch is written while the next is made."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack, ThreadPoolExecutor(1, "eigenlens-writer") as behind:
        writer = writing = None
        for frame in frames:
            plain = [as_text(column) for column in frame.iter_columns() if _must_be_text(column.dtype, suffix)]
            rows = frame.with_columns(plain).to_arrow(compat_level=pl.CompatLevel.oldest())
            if writer is None and suffix == ".arrow":
                writer = stack.enter_context(pa.ipc.new_file(str(staged), rows.schema))
            elif writer is None:  # scores are all different, and hardly compress
                others = [c.name for c in frame.iter_columns() if not (c.dtype.is_float() or is_vector(c.dtype))]
                packing = {"compression": dict.fromkeys(others, "zstd"), "use_dictionary": others}
                statistics = [column.name for column in frame.iter_columns() if not is_vector(column.dtype)]
                writer = stack.enter_context(
                    pq.ParquetWriter(staged, rows.schema, write_statistics=statistics, **packing)
                )
            if writing:
                writing.result()
            writing = behind.submit(writer.write_table, rows)
        if writing:
            writing.result()


def _must_be_text(dtype: pl.DataType, suffix: str) -> bool:
    """PyArrow lacks some types, and an Arrow file cannot gain categories from batch to batch."""
    return dtype in (pl.Object, pl.Int128, pl.UInt128) or (dtype == pl.Categorical and suffix == ".arrow")


def _write_npy(batches: Iterable[Labelled], staged: Path, beside: Path, outputs: Outputs) -> None:
    rows, labels = 0, None
    with ExitStack() as stack:
        file = stack.enter_context(staged.open("wb"))
        file.seek(128)  # the header has this length for any matrix, and is written once the rows are counted
        for batch in batches:
            columns = batch.values.get_columns()
            is_plain = not is_vector(columns[0].dtype)
            values = batch.values.to_numpy(order="c") if is_plain else np.column_stack([c.to_numpy() for c in columns])
            file.write(values.tobytes())
            if batch.labels.width or beside.exists():  # an earlier run's labels must not pass for this one's
                labels = labels or stack.enter_context(stack.enter_context(outputs.file(beside)).open("wb"))
                numbered = pl.DataFrame({"row": np.arange(rows + 1, rows + len(values) + 1)})
                _append_text(batch.labels if batch.labels.width else numbered, labels, ",", not rows)
            rows += len(values)
        file.seek(0)
        header = {"descr": values.dtype.str, "fortran_order": False, "shape": (rows, values.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)


@contextmanager
def workbook(staged: Path) -> Iterator[Any]:
    """An XlsxWriter workbook that holds one row at a time, so rows must be written in order."""
    import xlsxwriter

    book = xlsxwriter.Workbook(staged, {"constant_memory": True, "tmpdir": staged.parent, "nan_inf_to_errors": True})
    yield book
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def require_room(frame: pl.DataFrame, other_rows: int, name: str) -> None:
    """In a sheet, which would drop what does not fit."""
    if other_rows + frame.height > SHEET_ROWS or frame.width > SHEET_COLUMNS:
        raise EigenlensError(
            f"{name}: a sheet holds {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} cells, which is too few. Use .csv or "
            ".parquet."
        )
    for column in [pl.Series("header", frame.columns), *(c for c in frame.iter_columns() if c.dtype == pl.String)]:
        if (column.str.len_chars() > CELL_CHARACTERS).any():
            raise EigenlensError(
                f"{name}: a cell holds {CELL_CHARACTERS:,} characters, and a text in {column.name!r} has more. Use "
                ".csv or .parquet."
            )


def _write_sheet(frames: Iterable[pl.DataFrame], staged: Path, name: str) -> None:
    with workbook(staged) as book:
        sheet, row = book.add_worksheet("eigenlens"), 1
        for frame in frames:
            # A sheet's numbers have 15 digits, so longer ids stay text.
            numeric = [
                c.dtype.is_float() or (c.dtype.is_integer() and not (c.abs() >= 10**15).any())
                for c in frame.iter_columns()
            ]
            cells = pl.DataFrame(
                [c if is_number else as_text(c) for c, is_number in zip(frame.iter_columns(), numeric, strict=True)]
            )
            require_room(cells, row, name)
            for position, title in enumerate(frame.columns if row == 1 else ()):
                sheet.write_string(0, position, title)
            for values in cells.iter_rows():
                for position, value in enumerate(values):
                    if value is not None:
                        (sheet.write_number if numeric[position] else sheet.write_string)(row, position, value)
                row += 1
