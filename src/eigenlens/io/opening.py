"""From whatever the user names to a table. A file's format is told by its first bytes, not by its name."""

from __future__ import annotations

import glob
import gzip
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from ..data import frames as native_frames
from ..data.inputs import is_anndata, is_dask, is_sparse, unwrapped
from ..errors import EigenlensError, InputTypeError, Option
from . import annotated, arff, arrow, folders, formats, matrices
from .characters import Text
from .forks import require_working_threads
from .frames import FrameTable, from_native, readable
from .matrices import MatrixTable
from .table import Reading, Table
from .text import TextTable
from .transposing import transposed
from .workbook import read_workbook

EXAMPLES = Path(__file__).parent.parent / "examples"
START_BYTES = 2**16


def open_table(data: Any, options: Reading, set_aside: Sequence[str] = ()) -> Table:
    """`set_aside` names what is not to be analysed, which matters here only to a table that is transposed."""
    if isinstance(data, Table):
        return data
    _check(options)
    require_working_threads()
    if isinstance(data, str | os.PathLike):
        try:
            table = _open_path(os.fspath(data), options)
        except OSError as error:
            raise EigenlensError(
                f"{os.fspath(data)}: {error.strerror or error}. Check the path and its permissions."
            ) from None
    elif is_anndata(data):
        table = annotated.from_anndata(data)
    elif is_dask(data := unwrapped(data)):
        raise InputTypeError(
            "analyze does not take Dask collections. Use PCA, or give analyze the files and a scheduler."
        )
    elif native_frames.library_of(data):
        table = from_native(data, options)
    elif isinstance(data, dict):
        try:
            table = from_native(
                pl.DataFrame({str(name): values for name, values in data.items()}, strict=False), options
            )
        except pl.exceptions.PolarsError as error:
            raise EigenlensError(f"A dict must map names to columns of equal length ({error}).") from None
    else:
        table = MatrixTable(data if is_sparse(data) else _array(data), "The array", 0)
    return transposed(table, set_aside) if options.transpose else table


def _array(data: Any) -> Any:
    try:
        return np.asanyarray(data.detach().cpu() if hasattr(data, "detach") else data)
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"Expected a path, a data frame or an array with rows of equal length ({error})."
        ) from None


def _check(options: Reading) -> None:
    if options.separator is not None and (len(options.separator.encode()) != 1 or options.separator in '"\r\n'):
        raise EigenlensError(f"The separator {options.separator!r} must be one plain character, such as ; or a tab.")
    if options.decimal not in (None, ".", ","):
        raise EigenlensError(f"The decimal mark {options.decimal!r} must be . or ,")
    if (options.skip or 0) < 0:
        raise EigenlensError(f"Cannot skip {options.skip} lines. Give a number from 0.")


def _open_path(name: str, options: Reading) -> Table:
    if name == "-":
        return _open_stream(sys.stdin.buffer, "standard input", options)
    path = Path(name).expanduser()
    if name.startswith("example:"):
        examples = {file.stem: file for file in sorted(EXAMPLES.glob("*.csv"))}
        if name.removeprefix("example:") not in examples:
            raise EigenlensError(f"{name}: there is no such example. Choose from {', '.join(examples)}.")
        path = examples[name.removeprefix("example:")]
    if path.is_dir() or (not path.exists() and glob.has_magic(name)):
        return _open_many(path, name, options)
    if not path.exists():
        raise EigenlensError(f"{name}: there is no such file. Check the name and the folder.")
    if not path.is_file():
        with path.open("rb") as pipe:
            return _open_stream(pipe, name, options)
    table = _open_file(path.resolve(), name, options)
    table.paths = [path.resolve()]
    return table


def _open_stream(stream: IO[bytes], name: str, options: Reading) -> Table:
    """Some routes read the rows twice, so a pipe is first copied to a private temporary file."""
    folder = tempfile.TemporaryDirectory(prefix="eigenlens-")
    try:
        with (path := Path(folder.name, "input")).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        table = _open_file(path, name, options)
    except BaseException:
        folder.cleanup()
        raise
    weakref.finalize(table, folder.cleanup)
    return table


def _open_many(path: Path, name: str, options: Reading) -> Table:
    root, files = folders.files_in(path)
    if not files:
        raise EigenlensError(f"{name}: it matches no files. Check the name and the folder.")
    others = [each.name for each in files if _start(each, 4) != b"PAR1"]
    if others and len(files) == 1:
        table = _open_file(files[0], name, options)
    elif others:
        raise EigenlensError(
            f"{name}: only Parquet files can be read together, and {others[0]} is not one. Name one file, or use "
            "*.parquet."
        )
    else:
        with readable(name):
            scan, pandas = folders.scan_parquet(root, files), arrow.pandas_notes(files[0], is_parquet=True)
        table = FrameTable(scan, name, options, 1, pandas)
        table.notes = [f"{len(files)} Parquet file{'s' * (len(files) > 1)}"]
    table.paths = [each.resolve() for each in files]
    return table


def _start(path: Path, size: int = START_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _unpacked(path: Path, start: bytes) -> bytes:
    if start[:2] == b"\x1f\x8b":
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
            return file.read(START_BYTES)
    return start


def _open_file(path: Path, name: str, options: Reading) -> Table:
    start = _start(path)
    unpacked = _unpacked(path, start)
    table: Table
    if not start:
        raise EigenlensError(f"{name}: it is empty. Check that this is the right file, and that it was saved.")
    if problem := formats.why_unread(unpacked):
        raise EigenlensError(f"{name}: {problem}")
    if start.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        table, kind = _open_columnar(path, name, options, start)
    elif start.startswith(b"\x93NUMPY"):
        table, kind = matrices.read_npy(path, name), "NumPy array"
    elif unpacked.startswith(b"%%MatrixMarket"):
        table, kind = matrices.read_matrix_market(path, name), "Matrix Market"
    elif start.startswith(b"\x89HDF"):
        table, kind = annotated.read_h5ad(path, name), "AnnData"
    elif start.startswith(b"PK\x03\x04") and _holds_arrays(path, name):
        table, kind = matrices.read_npz(path, name), ".npz matrix"
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(path, name, options)
    elif arff.START.match(unpacked):
        table, kind = arff.read_arff(path, name, options), ""
    else:
        table, kind = TextTable(Text(path, name, options.encoding), options), ""
    if options.sheet is not None:
        raise table.error("it is not a workbook, so it has no sheets. Leave out ", Option("sheet"), ".")
    table.notes = [kind] if kind else table.notes
    return table


def _open_columnar(path: Path, name: str, options: Reading, start: bytes) -> tuple[Table, str]:
    frame: pl.DataFrame | pl.LazyFrame
    with readable(name):
        if start.startswith(b"PAR1"):
            frame, kind = pl.scan_parquet(path, glob=False, hive_partitioning=False), "Parquet"
        elif start.startswith(b"ARROW1"):
            frame, kind = pl.scan_ipc(path, glob=False, hive_partitioning=False), "Arrow"
        else:
            frame, kind = pl.read_ipc_stream(path), "Arrow stream"
        return FrameTable(frame, name, options, 1, arrow.pandas_notes(path, kind == "Parquet")), kind


def _holds_arrays(path: Path, name: str) -> bool:
    """Tells an .npz file from a workbook, which is a zip archive too."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return path.suffix == ".npz"
    if all(member.endswith(".npy") for member in members):
        return True
    if not any(member.lower().startswith(("xl/", "xl\\", "content.xml")) for member in members):
        raise EigenlensError(f"{name}: it is a zip archive, and not a workbook. Unpack it, and name the table in it.")
    return False
