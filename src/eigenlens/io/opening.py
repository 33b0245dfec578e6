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
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from ..data import frames as native_frames
from ..data.inputs import is_dask, is_sparse
from ..errors import EigenlensError, InputTypeError
from . import matrices
from .frames import FrameTable, from_native
from .matrices import MatrixTable
from .table import Reading, Table
from .text import TextTable
from .transposing import transposed
from .workbook import read_workbook

EXAMPLES = Path(__file__).parent.parent / "examples"
OTHER_ARCHIVES = (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")


def open_table(data: Any, options: Reading) -> Table:
    if isinstance(data, Table):
        return data
    _check(options)
    if isinstance(data, str | os.PathLike):
        try:
            table = _open_path(os.fspath(data), options)
        except OSError as error:
            raise EigenlensError(
                f"{os.fspath(data)}: {error.strerror or error}. Check the path and its permissions."
            ) from None
    elif is_dask(data):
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
    return transposed(table) if options.transpose else table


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
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    found = sorted(Path(each).resolve() for each in glob.glob(pattern, recursive=True))
    files = [each for each in found if each.is_file() and not each.name.startswith("_")]
    if not files:
        raise EigenlensError(f"{name}: it matches no files. Check the name and the folder.")
    if len(files) == 1 and _start(files[0])[:4] != b"PAR1":
        table = _open_file(files[0], name, options)
    elif others := [each.name for each in files if _start(each)[:4] != b"PAR1"]:
        raise EigenlensError(
            f"{name}: only Parquet files can be read together, and {others[0]} is not one. Name one file, or use "
            "*.parquet."
        )
    else:
        keys = dict.fromkeys((part.partition("=")[0] for part in files[0].parent.parts if "=" in part), pl.String)
        scan = pl.scan_parquet(files, glob=False, hive_partitioning=bool(keys), hive_schema=keys or None)
        scan = scan.cast(dict.fromkeys(keys, pl.Categorical))  # year=2020 is a label, though it looks like a number
        table = FrameTable(scan, name, options, 1)
        table.notes = [f"{len(files)} Parquet file{'s' * (len(files) > 1)}"]
    table.paths = files
    return table


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(16)
    if start[:2] == b"\x1f\x8b":
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
            return file.read(16) if file.peek(2)[:2] == b"%%" else start
    return start


def _open_file(path: Path, name: str, options: Reading) -> Table:
    start = _start(path)
    table: Table
    if not start:
        raise EigenlensError(f"{name}: it is empty. Check that this is the right file, and that it was saved.")
    if start.startswith(b"PAR1"):
        table, kind = (
            FrameTable(pl.scan_parquet(path, glob=False, hive_partitioning=False), name, options, 1),
            "Parquet",
        )
    elif start.startswith(b"ARROW1"):
        table, kind = FrameTable(pl.scan_ipc(path, glob=False, hive_partitioning=False), name, options, 1), "Arrow"
    elif start.startswith(b"\xff\xff\xff\xff"):
        with matrices.decoding(name, "an Arrow stream"):
            table, kind = FrameTable(pl.read_ipc_stream(path), name, options, 1), "Arrow stream"
    elif start.startswith(b"\x93NUMPY"):
        table, kind = matrices.read_npy(path, name), "NumPy array"
    elif start.startswith(b"%%MatrixMarket"):
        table, kind = matrices.read_matrix_market(path, name), "Matrix Market"
    elif start.startswith(b"\x89HDF"):
        table, kind = matrices.read_h5ad(path, name), "AnnData"
    elif start.startswith(b"PK\x03\x04") and _holds_arrays(path):
        table, kind = matrices.read_npz(path, name), ".npz matrix"
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(path, name, options)
    elif start.startswith(OTHER_ARCHIVES):
        raise EigenlensError(f"{name}: it is compressed, and not with gzip. Unpack it first.")
    else:
        table, kind = TextTable(path, name, options), ""
    if options.sheet is not None:
        raise table.error("it is not a workbook, so it has no sheets. Leave out --sheet.")
    table.notes = [kind] if kind else table.notes
    return table


def _holds_arrays(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        return all(member.endswith(".npy") for member in archive.namelist())
    return path.suffix == ".npz"
