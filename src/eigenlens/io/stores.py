"""Arrays in HDF5 and Zarr stores, and xarray's labelled arrays. They are read a slice of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Array
from ..errors import EigenlensError, InputTypeError, listed
from ..extras import needs_extra
from .matrices import MatrixTable, decoding

HDF5 = b"\x89HDF"
PACKED = ("_FillValue", "missing_value", "scale_factor", "add_offset")  # attributes that change what numbers mean


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def opened(path: Path, name: str, inner: str = "") -> Any:
    """The group or array at `inner` in an HDF5 file, or that which a Zarr folder holds."""
    with needs_extra("arrays", f"{name}: reading it"):
        if path.is_dir():
            import zarr
        else:
            import h5py
    with decoding(name, "a Zarr store" if path.is_dir() else "HDF5"):
        store = zarr.open(path, mode="r") if path.is_dir() else h5py.File(path, "r")
        if inner and inner not in store:
            raise EigenlensError(f"{name}: the file has no {inner!r}. Choose from {listed(_names(store))}.")
        return store[inner] if inner else store


def is_annotated(store: Any) -> bool:
    return not hasattr(store, "shape") and "obs" in store and "var" in store


def from_store(store: Any, name: str) -> MatrixTable:
    """An array, or a group's only matrix. Lists beside it are labels of its rows, or the names of its columns."""
    with decoding(name, "an array"):
        if hasattr(store, "shape"):
            matrix, group = store, getattr(store, "parent", {})  # a Zarr array does not know its group
        elif len(found := _names(store)) == 1:
            matrix, group = store[found[0]], store[folder] if (folder := found[0].rpartition("/")[0]) else store
        else:
            advice = f"Name one, as in {name.rstrip('/')}/{found[0]}." if found else "Save one in it."
            raise EigenlensError(f"{name}: it holds {len(found)} matrices{': ' * bool(found)}{listed(found)}. {advice}")
        lists = {key: each for key, each in _arrays(group, 0) if len(each.shape or ()) == 1}
        labels = {key: _labels(each[:]) for key, each in lists.items() if each.shape == matrix.shape[:1]}
        across = [
            _labels(each[:]) for key, each in lists.items() if each.shape == matrix.shape[1:] and key not in labels
        ]
        names = next((each.to_list() for each in across if each.dtype == pl.String and each.is_unique().all()), None)
        return from_stored(matrix, name, 1, pl.DataFrame(labels), names)


def from_stored(
    array: Any, name: str, first_place: int, labels: pl.DataFrame | None = None, names: list[str] | None = None
) -> MatrixTable:
    attributes = getattr(array, "attrs", {})
    if packed := [key for key in PACKED if key in attributes and not _is_nan(attributes[key])]:
        raise EigenlensError(
            f"{name}: its attribute {packed[0]} changes what its numbers mean. Open it with xarray, and analyse that."
        )
    return MatrixTable(array, name, first_place, names, labels, in_memory=False)


def _is_nan(value: Any) -> bool:
    return value == "AAAAAAAA+H8=" if isinstance(value, str) else bool(np.all(value != value))  # Zarr's is in base64


def _arrays(group: Any, depth: int = 8) -> Iterator[tuple[str, Any]]:
    for key in sorted(group.keys()):
        if hasattr(member := group.get(key), "shape"):
            yield key, member
        elif hasattr(member, "keys") and depth:  # links may form a loop
            yield from ((f"{key}/{inner}", array) for inner, array in _arrays(member, depth - 1))


def _names(group: Any) -> list[str]:
    return [key for key, array in _arrays(group) if len(array.shape or ()) == 2 and array.dtype.kind in "fiub"]


def _labels(values: Array) -> pl.Series:
    if values.dtype.kind in "fiub":
        return pl.Series(values.astype(values.dtype.newbyteorder("=")))
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    return pl.Series(
        [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values], dtype=pl.String
    )


def from_xarray(data: Any) -> MatrixTable:
    """The first dimension gives the rows, and its coordinates their labels. The others, together, give the columns."""
    if hasattr(type(data), "data_vars"):
        if len(data.data_vars) != 1:
            raise InputTypeError(
                f"This xarray Dataset holds {len(data.data_vars)} arrays. Pass one of them, or its to_dataframe()."
            )
        (data,) = data.data_vars.values()
    if data.ndim < 2:
        return MatrixTable(data.values, "The array", 0)
    rows, *across = data.dims
    labels = {str(key): _labels(each.values) for key, each in data.coords.items() if each.dims == (rows,)}
    names = None
    if any(dimension in data.coords for dimension in across):
        ticks = [[f"{key}=" * (len(across) > 1) + _tick(each) for each in data[key].values] for key in across]
        names = [" ".join(each) for each in product(*ticks)]
    if isinstance(data.variable._data, np.ndarray):  # anything else would be loaded by asking for it
        return MatrixTable(
            data.values.reshape(len(data), prod(data.shape[1:])), "The array", 0, names, pl.DataFrame(labels)
        )
    return MatrixTable(_Flattened(data.variable), "The array", 0, names, pl.DataFrame(labels), in_memory=False)


def _tick(value: Any) -> str:
    return np.datetime_as_string(value, "auto") if isinstance(value, np.datetime64) else str(value)


class _Flattened:
    def __init__(self, variable: Any) -> None:
        self.variable, self.dtype, self.shape = variable, variable.dtype, (variable.shape[0], prod(variable.shape[1:]))
        self.chunks = variable.chunks and tuple(sizes[0] for sizes in variable.chunks)

    def __getitem__(self, span: slice) -> Array:
        return self.variable[span].values.reshape(-1, self.shape[1])
