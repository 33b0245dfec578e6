"""AnnData, in memory or in an .h5ad file: `X`, with `var` names as columns and `obs` as labels."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import EigenlensError
from ..matrix import memory
from .frames import from_pandas
from .matrices import MatrixTable, decoding
from .table import unique_names


def from_anndata(data: Any, name: str = "The AnnData", first_place: int = 0) -> MatrixTable:
    return _table(data.X, data.obs, data.var, name, first_place)


def read_h5ad(path: Path, name: str) -> MatrixTable:
    try:
        import anndata
        import h5py
    except ImportError:
        raise EigenlensError(
            f"{name}: reading .h5ad files needs anndata. Install eigenlens with its h5ad extra."
        ) from None
    with decoding(name, "AnnData"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about older layouts
        file = h5py.File(path, "r")  # stays open for as long as the table does
        if not {"obs", "var"} <= file.keys():
            raise EigenlensError(f"{name}: it is HDF5, but not AnnData. Save its table as .npy or Parquet.")
        if isinstance(file["obs"], h5py.Dataset):  # from before anndata 0.7, which only the whole-file reader knows
            return from_anndata(anndata.read_h5ad(path), name, 1)
        stored = file.get("X")
        matrix = anndata.io.sparse_dataset(stored) if isinstance(stored, h5py.Group) else stored
        return _table(matrix, anndata.io.read_elem(file["obs"]), anndata.io.read_elem(file["var"]), name, 1)


def _table(matrix: Any, obs: Any, var: Any, name: str, first_place: int) -> MatrixTable:
    if matrix is None:
        raise EigenlensError(f"{name}: it has no X. Copy the layer that you want to X.")
    in_memory = True
    if hasattr(matrix, "to_memory"):  # sparse, on disk
        size = matrix.group["data"].nbytes + matrix.group["indices"].nbytes
        if matrix.format == "csc":
            memory.require(size, f"{name}, stored by columns,", "Save its X as CSR, which can be streamed.")
        in_memory = matrix.format == "csc" or memory.fits(3 * size)
        matrix = matrix.to_memory() if in_memory else matrix
    elif type(matrix).__module__.startswith("h5py"):
        in_memory = memory.fits(3 * matrix.nbytes)
        matrix = matrix[:] if in_memory else matrix
    *titles, ids = unique_names([*map(str, obs.columns), str(obs.index.name or "cell")])
    labels = [pl.Series(ids, obs.index.astype(str).tolist(), pl.String)]
    for title, (_, column) in zip(titles, obs.items(), strict=True):
        series = from_pandas(column).alias(title)
        labels.append(series.cast(pl.String) if series.dtype == pl.Categorical else series)
    return MatrixTable(matrix, name, first_place, var.index.astype(str).tolist(), pl.DataFrame(labels), in_memory)
