"""Tables that are one matrix of numbers: arrays, .npy, SciPy .npz, Matrix Market and .h5ad."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..core import memory
from ..core.threads import spans
from ..data.inputs import as_block, is_sparse
from ..errors import EigenlensError
from .table import BATCH_CELLS, MOST_COLUMNS, Batch, Kind, Profile, Table, numbered, progress, unique_names


class MatrixTable(Table):
    """The columns of `labels` follow the matrix's. A matrix not `in_memory` need only give slices of rows."""

    def __init__(
        self, matrix: Any, name: str, first_place: int, names: Sequence[str] | None = None,
        labels: pl.DataFrame | None = None, in_memory: bool = True,
    ) -> None:  # fmt: skip
        self.name, self.first_place, self.in_memory = name, first_place, in_memory
        if len(matrix.shape) != 2 or not all(matrix.shape):
            raise self.error(
                f"it holds an array of shape {matrix.shape}. Give rows and columns, with at least one of each."
            )
        if matrix.shape[1] > MOST_COLUMNS:
            raise self.error(f"it has more than {MOST_COLUMNS:,} columns, which is the limit. Keep fewer.")
        self.matrix = matrix.tocsr() if is_sparse(matrix) and matrix.format not in ("csr", "csc") else matrix
        self.labels, self.has_names = pl.DataFrame() if labels is None else labels, names is not None
        self.columns = unique_names([*(names or [""] * matrix.shape[1]), *self.labels.columns])
        self.cells = matrix.shape[0] * matrix.shape[1]

    def profile(self) -> Profile:
        d = self.matrix.shape[1]
        head = self.matrix[: max(1, min(1000, BATCH_CELLS // d))]
        with self._named():
            numbers = np.empty((0, d)) if is_sparse(head) else as_block(head).to_numpy()
        empty = (np.count_nonzero(~np.isnan(numbers), axis=0) == 0) & (len(numbers) > 0)
        kinds: list[Kind] = ["empty" if flag else "number" for flag in empty]
        kinds += ["annotation" if dtype.is_numeric() else "text" for dtype in self.labels.dtypes]
        return Profile(kinds, np.pad(numbers, ((0, 0), (0, self.labels.width)), constant_values=np.nan))

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except EigenlensError as error:
            raise self.error(error.for_command) from None

    def read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        n, d = self.matrix.shape
        if words := [self.columns[column] for column in numbers if column >= d]:
            raise self.error(f"{words[0]!r} annotates the rows and is not in the matrix. Name it with --label.")
        for span in [slice(0, n)] if self.in_memory else spans(n, max(256, 4 * BATCH_CELLS // d)):
            rows = self.matrix if self.in_memory else self.matrix[span]
            named = {}
            for column in labels:
                values = self.labels[span, column - d] if column >= d else as_block(rows[:, [column]]).to_numpy()[:, 0]
                named[self.columns[column]] = values
            with self._named():
                block = as_block(rows if list(numbers) == list(range(d)) else rows[:, list(numbers)])
            yield Batch(block, pl.DataFrame(named), numbered(self.first_place + span.start, block.shape[0]))
            progress.get()(span.stop / n)


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """Libraries raise all manner of errors on a damaged file."""
    try:
        yield
    except EigenlensError:
        raise
    except Exception as error:
        raise EigenlensError(
            f"{name}: it cannot be read as {kind} ({error}). Save it again as one matrix of numbers."
        ) from None


def read_npy(path: Path, name: str) -> MatrixTable:
    with decoding(name, "a NumPy array"):
        return MatrixTable(np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)), name, 1)


def read_npz(path: Path, name: str) -> MatrixTable:
    import scipy.sparse as sp

    with decoding(name, "a SciPy sparse matrix"), np.load(path, allow_pickle=False) as archive:
        if "eigenlens_format" in archive.files:
            raise EigenlensError(
                f"{name}: it is a saved model, not a table. Give the table, after the model if both are needed."
            )
        if len(archive.files) == 1:
            return MatrixTable(archive[archive.files[0]], name, 1)
        return MatrixTable(_verified(sp.load_npz(path)), name, 1)


def _verified(matrix: Any) -> Any:
    """Indices from a file must lie within the matrix: kernels do not check them."""
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format(full_check=True)
    return matrix


def read_matrix_market(path: Path, name: str) -> MatrixTable:
    import gzip

    import scipy.io

    with decoding(name, "Matrix Market"), path.open("rb") as raw:
        packed = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        return MatrixTable(scipy.io.mmread(gzip.GzipFile(fileobj=raw) if packed else path, spmatrix=False), name, 1)


class _StoredRows:
    """Slices of a CSR matrix in an HDF5 group."""

    def __init__(self, group: Any) -> None:
        self.group, self.shape, self.pointers = group, tuple(map(int, group.attrs["shape"])), group["indptr"][:]

    def __getitem__(self, rows: slice) -> Any:
        import scipy.sparse as sp

        start, stop, _ = rows.indices(self.shape[0])
        pointers = self.pointers[start : stop + 1]
        data, indices = (self.group[key][pointers[0] : pointers[-1]] for key in ("data", "indices"))
        return _verified(sp.csr_array((data, indices, pointers - pointers[0]), (stop - start, self.shape[1])))


def read_h5ad(path: Path, name: str) -> MatrixTable:
    try:
        import h5py
    except ImportError:
        raise EigenlensError(
            f"{name}: reading .h5ad files needs h5py. Install eigenlens with its h5ad extra."
        ) from None
    import scipy.sparse as sp

    with decoding(name, "AnnData"):
        file = h5py.File(path, "r")  # stays open for as long as the table does
        stored, obs, var = file["X"], file["obs"], file["var"]
        layout = stored.attrs.get("encoding-type", "array")
        size = stored.nbytes if layout == "array" else stored["data"].nbytes + stored["indices"].nbytes
        in_memory = memory.fits(3 * size) or layout == "csc_matrix"
        if layout == "csc_matrix":
            memory.require(size, f"{name}, stored by columns,", "Save its X as CSR, which can be streamed.")
            matrix = _verified(
                sp.csc_array(
                    tuple(stored[key][:] for key in ("data", "indices", "indptr")), tuple(stored.attrs["shape"])
                )
            )
        else:
            matrix = stored if layout == "array" else _StoredRows(stored)
            matrix = matrix[:] if in_memory else matrix
        keys = [obs.attrs["_index"], *obs.attrs.get("column-order", [])]
        labels = pl.DataFrame({"cell" if key == "_index" else key: _annotation(obs[key]) for key in keys})
        return MatrixTable(
            matrix, name, 1, _annotation(var[var.attrs["_index"]]).cast(pl.String).to_list(), labels, in_memory
        )


def _annotation(node: Any) -> pl.Series:
    if hasattr(node, "dtype"):
        return pl.Series(node.asstr()[:].tolist(), dtype=pl.String) if node.dtype.kind in "OS" else pl.Series(node[:])
    if "categories" in node:
        codes = pl.Series(node["codes"][:])
        return _annotation(node["categories"]).cast(pl.String).gather(codes.set(codes < 0, None))
    return _annotation(node["values"]).set(pl.Series(node["mask"][:]), None)
