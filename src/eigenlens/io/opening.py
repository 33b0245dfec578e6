"""From whatever the user names to a table. A file's format is told by its first bytes, not by its name."""

from __future__ import annotations

import glob
import io
import os
import re
import sys
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..data.batches import batches_of, is_batched, is_stored
from ..data.frames import library_of
from ..data.inputs import is_anndata, is_dask, is_spark, is_sparse, is_xarray
from ..errors import EigenlensError, InputTypeError, Option, listed
from . import (
    annotated,
    arff,
    columnar,
    folders,
    formats,
    genotypes,
    json_lines,
    matrices,
    remote,
    stores,
    surveys,
    tenx,
)
from .characters import Text, unpacking
from .forks import require_working_threads
from .frames import as_frame, from_native
from .matrices import MatrixTable
from .shards import Shard, ShardedTable
from .spooling import Scratch, from_batches
from .table import NoRows, Reading, Table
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
    data = data[0] if are_paths(data) and len(data) == 1 else data
    if isinstance(data, str | os.PathLike):
        name = re.sub(r"^(https?|s3|gs|abfss?):/+", r"\1://", os.fspath(data))  # a Path loses the second slash
        table = _open_url(name, options) if remote.is_url(name) else _open_path(name, options)
    elif are_paths(data):
        table = _open_listed([os.fspath(each) for each in data], options)
    else:
        table = _open_object(data, options)
    if options.layer not in (None, "X") and not (options.expected or isinstance(table, annotated.CellTable)):
        raise table.error("it is not AnnData, so it has no layers. Leave out ", Option("layer"), ".")
    return transposed(table, set_aside) if options.transpose else table


def are_paths(data: object) -> bool:
    return (
        isinstance(data, list | tuple) and len(data) > 0 and all(isinstance(each, str | os.PathLike) for each in data)
    )


def _open_object(data: Any, options: Reading) -> Table:
    if is_anndata(data):
        return annotated.from_anndata(data, options.layer)
    if is_xarray(data):
        return stores.from_xarray(data)
    if is_stored(data):
        return stores.from_stored(data, "The array", 0)
    if is_spark(data):
        from .spark import SparkTable

        return SparkTable(data, options)
    if is_dask(data):
        raise InputTypeError(
            "analyze does not take Dask collections. Use PCA, or give analyze the files and a scheduler."
        )
    if isinstance(data, io.IOBase):
        return _open_stream(data, "The file", options)
    if is_batched(data) or _holds_batches(data):
        return from_batches(batches_of(data), options)
    if library_of(data := as_frame(data)):
        return from_native(data, options)
    return MatrixTable(data if is_sparse(data) else matrices.as_array(data), "The array", 0)


def _holds_batches(data: Any) -> bool:
    """A list of frames or matrices, or an object that can only be iterated over."""
    if isinstance(data, list | tuple):
        return len(data) > 0 and len(getattr(data[0], "shape", ())) == 2
    return isinstance(data, Iterable) and not any(hasattr(data, name) for name in ("shape", "__getitem__", "__array__"))


def _check(options: Reading) -> None:
    if options.separator is not None and (len(options.separator.encode()) != 1 or options.separator in '"\r\n'):
        raise EigenlensError(f"The separator {options.separator!r} must be one plain character, such as ; or a tab.")
    if options.decimal not in (None, ".", ","):
        raise EigenlensError(f"The decimal mark {options.decimal!r} must be . or ,")
    if (options.skip or 0) < 0:
        raise EigenlensError(f"Cannot skip {options.skip} lines. Give a number from 0.")


@contextmanager
def _accessible(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EigenlensError(f"{name}: {error.strerror or error}. Check the path and its permissions.") from None


def _open_path(name: str, options: Reading) -> Table:
    if name == "-":
        return _open_stream(sys.stdin.buffer, "standard input", options)
    path = Path(name).expanduser()
    if name.startswith("example:"):
        examples = {file.stem: file for file in sorted(EXAMPLES.glob("*.csv"))}
        if name.removeprefix("example:") not in examples:
            raise EigenlensError(f"{name}: there is no such example. Choose from {', '.join(examples)}.")
        path = examples[name.removeprefix("example:")]
    with _accessible(name):
        if bed := genotypes.fileset_of(path):
            return genotypes.read_fileset(bed, name, options)
        # Transposed, a matrix file on its own has the cells as its rows too.
        if (path.is_dir() or not options.transpose) and (counts := tenx.files_of(path, name)):
            return tenx.read_files(counts, name)
        if path.is_dir() or (not path.exists() and glob.has_magic(name)):
            return _open_many(path, name, options)
        if not path.exists():
            return _open_within(path, name)
        if not path.is_file():
            with path.open("rb") as pipe:
                return _open_stream(pipe, name, options)
        table = _open_file(path.resolve(), name, options)
    table.paths = [path.resolve(), *table.paths]
    return table


def _open_within(path: Path, name: str) -> Table:
    """An array or a group in an HDF5 file, named as if that were a folder."""
    file = next((parent for parent in path.parents if parent.is_file()), None)
    if file is None or not _start(file).startswith(stores.HDF5):
        raise EigenlensError(f"{name}: there is no such file. Check the name and the folder.")
    table = stores.from_store(stores.opened(file, name, path.relative_to(file).as_posix()), name)
    table.notes, table.paths = ["HDF5"], [file.resolve()]
    return table


def _open_stream(stream: Any, name: str, options: Reading) -> Table:
    """Some routes read the rows twice, so a pipe is first copied to a private temporary file."""

    def copied(folder: Path) -> Path:
        with _accessible(name), (folder / "input").open("wb") as copy:
            while piece := stream.read(2**20):
                copy.write(piece.encode() if isinstance(piece, str) else piece)
        return folder / "input"

    return _open_copy(copied, name, options)


def _open_url(url: str, options: Reading) -> Table:
    if url.startswith("file:"):
        from urllib.request import url2pathname

        return _open_path(url2pathname(urlsplit(url).path), options)
    return _open_copy(partial(remote.fetched, url), remote.without_secrets(url), options)


def _open_copy(copied: Callable[[Path], Path], name: str, options: Reading) -> Table:
    scratch = Scratch()
    try:
        path = copied(scratch.path)
        table = _open_many(path, name, options) if path.is_dir() else _open_file(path, name, options)
    except BaseException:
        scratch.remove()
        raise
    table.paths = []
    weakref.finalize(table, scratch.remove)
    return table


def _open_many(path: Path, name: str, options: Reading) -> Table:
    root, files = folders.files_in(path)
    table: Table
    if stores.is_zarr(path):
        table = _open_store(path, name, options, "Zarr")
    elif not files:
        raise EigenlensError(f"{name}: it matches no files. Check the name and the folder.")
    elif len(kinds := sorted(set(map(folders.extension, files)) - {""})) > 1:
        raise EigenlensError(
            f"{name}: it has files of several kinds ({listed(kinds)}). Name those of one kind with a pattern, such as "
            f"'*{max(kinds, key=[*map(folders.extension, files)].count)}'."
        )
    elif len(files) == 1 and not folders.keys_of(files[0], root):
        table = _open_file(files[0].absolute(), name, options)
    else:
        shards = [Shard(f.absolute(), folders.shown(f, root, name), folders.keys_of(f, root)) for f in files]
        table = ShardedTable(shards, _open_file, name, options)
    table.paths = [each.resolve() for each in files]
    return table


def _open_listed(names: list[str], options: Reading) -> Table:
    given = {Path(name).expanduser(): name for name in names}
    if odd := next((name for path, name in given.items() if not os.path.isfile(path)), None):
        shown = remote.without_secrets(odd) if remote.is_url(odd) else odd
        raise EigenlensError(f"{shown}: there is no such file. Several names must each be that of a local file.")
    shards = [Shard(path.absolute(), given[path], {}) for path in folders.in_order(list(given))]
    table = ShardedTable(shards, _open_file, f"{shards[0].name} and {len(shards) - 1:,} more", options)
    table.paths = [path.resolve() for path in given]
    return table


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


def _open_file(path: Path, name: str, options: Reading) -> Table:
    with _accessible(name), unpacking(path, name) as (file, _):
        start, unpacked = _start(path), file.read(START_BYTES)
    table: Table
    if not unpacked:
        raise NoRows(f"{name}: it is empty. Check that this is the right file, and that it was saved.")
    if problem := formats.why_unread(unpacked):
        raise EigenlensError(f"{name}: {problem}")
    if start.startswith((columnar.PARQUET, columnar.ARROW_FILE, columnar.ARROW_STREAM)):
        table, kind = columnar.read_columnar(path, name, options, start), ""
    elif start.startswith(b"\x93NUMPY"):
        table, kind = matrices.read_npy(path, name), "NumPy array"
    elif unpacked.startswith(b"%%MatrixMarket"):
        table, kind = matrices.read_matrix_market(path, name), "Matrix Market"
    elif start.startswith(stores.HDF5):
        table, kind = _open_store(path, name, options, "HDF5"), ""
    elif survey := surveys.format_of(start):
        table, kind = surveys.SurveyTable(path, name, options, *survey), ""
    elif start.startswith(b"PK\x03\x04") and _holds_arrays(path, name):
        table, kind = matrices.read_npz(path, name), ".npz matrix"
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(path, name, options)
    elif arff.START.match(unpacked):
        table, kind = arff.read_arff(path, name, options), ""
    else:
        text = Text(path, name, options.encoding)
        table, kind = (json_lines.JsonLinesTable if json_lines.is_json(text, options) else TextTable)(text, options), ""
    if options.sheet is not None:
        raise table.error("it is not a workbook, so it has no sheets. Leave out ", Option("sheet"), ".")
    table.notes = [kind] if kind else table.notes
    return table


def _open_store(path: Path, name: str, options: Reading, kind: str) -> Table:
    if path.suffix == ".h5ad" or stores.is_annotated(store := stores.opened(path, name)):
        return annotated.read_h5ad(path, name, options.layer)
    if (counts := tenx.group_of(store)) is not None:
        return tenx.read_group(counts, name)
    table = stores.from_store(store, name)
    table.notes = [kind]
    return table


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
