"""Whatever a caller passes as `X`, checked and wrapped as a source."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Native
from ..errors import EigenlensError, InputTypeError
from ..matrix.block import Block
from ..matrix.dense import DenseBlock
from ..matrix.device import HOST, Device
from ..matrix.in_memory import InMemory
from ..matrix.source import RowFunction, Source
from . import frames
from .checks import check_shape, checked_weights, complex_error, match_columns, numeric_array, text_names

CPU_TENSORS_AS_NUMPY = True  # several times faster; tests turn it off to reach the device path without a GPU


class Rows(NamedTuple):
    source: Source
    names: tuple[str, ...] | None = None  # only if every column has a text name
    device: Device = HOST  # of the caller's array, on which results are given
    attributes_device: Device = HOST  # the same, unless that is a CPU

    def apply(self, function: RowFunction, width: int) -> Native:
        """`function` of every block, stacked in the input's kind of array."""
        result = self.source.apply(function, width, self.source.contract.dtype)
        return self.device.adopt(result) if isinstance(result, np.ndarray) else result


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_anndata(data: object) -> bool:
    return "anndata" in sys.modules and isinstance(data, sys.modules["anndata"].AnnData)


def unwrapped(data: Any) -> Any:
    """The array inside an AnnData or an xarray."""
    if is_anndata(data):
        return data.X.to_memory() if hasattr(data.X, "to_memory") else data.X
    if type(data).__module__.startswith("xarray."):
        if hasattr(type(data), "data_vars"):
            raise InputTypeError("An xarray Dataset may hold many arrays. Pass one of them, or its to_dataframe().")
        return data.data
    return data


def as_rows(
    data: Any, weights: Any = None, expected: Sequence[str] | None = None, device: str | None = None, whole: bool = True
) -> Rows:
    """`expected` names the columns of a fitted model: where `data` has names too, they are put in that order.

    Unless these are the `whole` of the rows, all of their weights may be zero.
    """
    data, names, positions = unwrapped(data), None, None
    if frames.library_of(data) or (is_dask(data) and hasattr(data, "columns") and data.ndim == 2):
        names = frames.column_names(data)
        if expected is None or names != list(expected):
            names = text_names(names)
            if names is not None and expected is not None:
                positions, names = match_columns(names, expected), list(expected)
    if is_dask(data):
        from .lazy import dask_source

        if device is not None:
            raise EigenlensError("A Dask collection is computed where its blocks lie. Leave device unset.")
        return Rows(dask_source(data, weights, positions, as_block), tuple(names) if names else None)
    own, attributes = HOST, HOST
    if is_device_array(data):
        data, own, attributes, device = *_on_its_device(data, weights, device), None
    if is_device_array(weights):
        from ..backends.device import ArrayDevice

        weights = ArrayDevice.of(weights).get(weights.detach().double() if hasattr(weights, "detach") else weights)
    block = as_block(data, positions)
    n, d = block.shape
    if not n or not d:
        what = "sample(s)" if not n else "feature(s)"
        raise EigenlensError(f"Found array with 0 {what} (shape=({n}, {d})) while a minimum of 1 is required.")
    if weights is not None:
        block.weights = checked_weights(weights, n, whole=whole)
    return Rows(in_memory(block, device), tuple(names) if names else None, own, attributes)


def _on_its_device(data: Any, weights: Any, device: str | None) -> tuple[Any, Device, Device]:
    """The data, its device, and that for fitted attributes. A tensor on the CPU is seen as a NumPy array."""
    from ..backends.device import ArrayDevice
    from ..backends.gpu import torch_device

    own = ArrayDevice.of(data)
    places = [ArrayDevice.of(weights).handle] if is_device_array(weights) else []
    for place in places + ([] if device is None else [torch_device(device)]):
        if place != own.handle:
            raise EigenlensError(f"The input is on two devices, {own.handle} and {place}. Move all of it to one.")
    if not (CPU_TENSORS_AS_NUMPY and own.is_cpu):
        return data, own, own
    with suppress(TypeError, AttributeError):  # NumPy has no bfloat16, and only PyTorch has this method
        data = data.numpy(force=True)
    return data, own, HOST


def in_memory(block: Block, device: str | None = None) -> Source:
    if device is None:
        return InMemory(block)
    from ..backends.gpu import on_device

    return on_device(InMemory(block), device)


def as_block(data: Any, positions: Sequence[int] | None = None) -> Block:
    if type(data) is np.ndarray:
        return DenseBlock(numeric_array(data))
    if frames.library_of(data):
        return frames.numeric_block(data, positions)
    if type(data).__module__.startswith("sparse."):  # the PyData kind, common in Dask arrays
        data = data.tocoo().tocsr() if hasattr(data, "tocoo") else data.tocsr()
    if is_sparse(data):
        from ..matrix.sparse import SparseBlock

        check_shape(data.shape)
        if data.dtype.kind == "c":
            raise complex_error()
        return SparseBlock(data)
    if is_device_array(data):
        from ..backends.device import DeviceBlock

        check_shape(tuple(data.shape))
        return DeviceBlock(data)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        data = np.ma.filled(data.astype(np.result_type(data.dtype, np.float32)), np.nan)
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise InputTypeError(
            f"Expected rows of numbers and got the text {data!r}. To read a file, call eigenlens.analyze."
        )
    try:
        return DenseBlock(numeric_array(np.asarray(data)))
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise EigenlensError("The rows have different lengths. Give each row one value per column.") from None


def is_device_array(data: object) -> bool:
    if data is None or isinstance(data, np.ndarray | np.generic):
        return False
    return hasattr(data, "__array_namespace__") or any(
        kind.__module__ in ("torch", "cupy") for kind in type(data).__mro__
    )
