"""Rows that can be read only once, or only slowly, copied to private temporary files for the passes to come."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..data.frames import library_of
from ..data.inputs import is_sparse
from ..errors import EigenlensError, InputTypeError
from . import frames
from .matrices import MatrixTable, as_array
from .sections import Section, SectionTable, common_types, conformed
from .table import Reading, Table, other_columns

SECTION_BYTES = 2**23  # smaller batches are joined
NAME = "The batches"


class Scratch:
    """A private folder, which goes when this does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="eigenlens-"))
        self._removal = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def remove(self) -> None:
        self._removal()

    def full(self, name: str, error: Exception) -> EigenlensError:
        return EigenlensError(
            f"{name}: a temporary copy cannot be written in {self.path.parent} ({error}). Set TMPDIR to a folder with "
            "room for one."
        )


def spooled(batches: Iterable[pl.DataFrame], name: str) -> tuple[pl.Schema, list[Section]]:
    """The makings of a `SectionTable`. A column that some batches lack is null in those."""
    scratch, types, sections = Scratch(), pl.Schema(), list[Section]()
    for group in _groups(batches, pl.DataFrame.estimated_size):
        own = pl.Schema()
        for frame in group:
            # A column of nulls says nothing about its type, and pandas calls it one of floats.
            known = {c.name: c.dtype if c.null_count() < len(c) else pl.Null() for c in frame.iter_columns()}
            own = common_types(own, known)
        path, frame = scratch.path / str(len(sections)), pl.concat(conformed(frame, own) for frame in group)
        try:
            frame.write_ipc(path)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise scratch.full(name, error) from None
        types = common_types(types, own)
        sections.append(Section(frame.height, partial(_read_section, scratch, path)))
    return types, sections


def _groups(batches: Iterable[Any], size_of: Any) -> Iterator[list[Any]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        if (size := size + size_of(batch) + 2**10) >= SECTION_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _read_section(scratch: Scratch, path: Path, names: list[str]) -> Iterator[pl.DataFrame]:
    stored = pl.read_ipc_schema(path)
    yield pl.read_ipc(path.read_bytes(), columns=[name for name in names if name in stored] or None)


def from_batches(batches: Iterator[Any], options: Reading) -> Table:
    """Frames or arrays, one below the other."""
    batches = map(frames.as_frame, batches)
    if (first := next(batches, None)) is None:
        raise EigenlensError(f"{NAME}: there are none. If they come from an iterator that was used up, make a new one.")
    if library_of(first):
        return _from_frames(first, batches, options)
    return MatrixTable(_Stacked(chain([first], batches)), NAME, 0, in_memory=False)


def _from_frames(first: Any, others: Iterator[Any], options: Reading) -> Table:
    is_pandas, has_index, names = library_of(first) == "pandas", False, list[str]()

    def checked() -> Iterator[pl.DataFrame]:
        nonlocal has_index, names
        for number, batch in enumerate(chain([first], others)):
            if library_of(batch) != library_of(first):
                raise InputTypeError(
                    f"{NAME}: batch {number} is another kind of object than the first. Make them alike."
                )
            # A producer may fill the same array again.
            with frames.readable(NAME):
                frame = frames.as_polars(batch.copy() if is_pandas else batch, with_index=is_pandas)
            names, has_index = names or frame.columns, has_index or frames.has_own_index(batch)
            if difference := other_columns(frame.columns, names):
                raise EigenlensError(f"{NAME}: compared with the first, batch {number} {difference}")
            yield frame

    types, sections = spooled(checked(), NAME)
    if is_pandas and not has_index:
        del types[names[-1]]
    table = SectionTable(types, sections, NAME, options, 0, frames.pandas_notes_of(first))
    table.row_names, table.has_names = len(types) - 1 if has_index else table.row_names, frames.has_names(first)
    return table


class _Stacked:
    """Batches of dense or sparse rows, as one matrix that gives slices of its rows."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self.scratch, self.ends, self.dtype, self.is_sparse = Scratch(), [0], np.dtype(bool), False
        self.shape = (0, 0)
        for group in _groups(self._checked(batches), lambda rows: (rows.data if self.is_sparse else rows).nbytes):
            rows = self._joined(group)
            try:
                with (self.scratch.path / str(len(self.ends) - 1)).open("wb") as file:
                    self._sparse.save_npz(file, rows, compressed=False) if self.is_sparse else np.save(file, rows)
            except OSError as error:
                raise self.scratch.full(NAME, error) from None
            self.ends.append(self.ends[-1] + rows.shape[0])
            self.dtype, self.shape = np.result_type(self.dtype, rows.dtype), (self.ends[-1], rows.shape[1])

    def _checked(self, batches: Iterator[Any]) -> Iterator[Any]:
        width = None
        for number, batch in enumerate(batches):
            self.is_sparse = self.is_sparse if number else is_sparse(batch)
            rows = batch.tocsr() if is_sparse(batch) else as_array(batch)
            if rows.ndim != 2 or rows.shape[1] != (width := width or rows.shape[1]):
                wanted = f"{width:,} columns, as the first has" if width else "rows and columns"
                raise EigenlensError(f"{NAME}: batch {number} has the shape {rows.shape}. Give each {wanted}.")
            if rows.dtype.kind not in "fiub" or is_sparse(rows) != self.is_sparse:
                raise InputTypeError(f"{NAME}: batch {number} must hold real numbers, stored as those of the first.")
            # A producer may fill the same array again.
            yield np.ma.filled(rows.astype(float), np.nan) if np.ma.isMaskedArray(rows) else rows.copy()

    @property
    def _sparse(self) -> Any:
        import scipy.sparse

        return scipy.sparse

    def _joined(self, parts: list[Any]) -> Any:
        return self._sparse.vstack(parts, "csr") if self.is_sparse else np.concatenate(parts)

    def __getitem__(self, span: slice) -> Any:
        parts = []
        for index in range(int(np.searchsorted(self.ends, span.start, "right")) - 1, len(self.ends) - 1):
            if (first := self.ends[index]) >= span.stop:
                break
            path = self.scratch.path / str(index)
            rows = self._sparse.load_npz(path) if self.is_sparse else np.load(path, mmap_mode="r")
            parts.append(rows[max(0, span.start - first) : span.stop - first].astype(self.dtype, copy=False))
        return self._joined(parts)
