"""Whatever a caller passes as `X`, checked and wrapped as a source."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import Native
from ..errors import EigenlensError, InputTypeError, listed
from ..matrix.block import Block
from ..matrix.dense import DenseBlock
from ..matrix.device import HOST, Device
from ..matrix.in_memory import InMemory
from ..matrix.source import RowFunction, Source
from . import batches, frames, streams, vectors
from .checks import check_shape, checked_weights, complex_error, match_columns, numeric_array, text_names

if TYPE_CHECKING:
    from .spark import SparkRows

CPU_TENSORS_AS_NUMPY = True  # several times faster; tests turn it off to reach the device path without a GPU


class Rows(NamedTuple):
    source: Source
    names: tuple[str, ...] | None = None  # only if every column has a text name
    device: Device = HOST  # of the caller's array, on which results are given
    attributes_device: Device = HOST  # the same, unless that is a CPU
    vector: str | None = None  # the name of the column of vectors that the rows came from
    spark: SparkRows | None = None

    def apply(self, function: RowFunction, width: int, names: Sequence[str] | str = "x") -> Native:
        """`function` of every block, stacked in the input's kind of array.

        Only Spark's results are a frame, whose columns need `names`, or a prefix for their numbers.
        """
        if self.spark is not None:
            return self.spark.apply(function, width, names)
        result = self.source.apply(function, width, self.source.contract.dtype)
        return self.device.adopt(result) if isinstance(result, np.ndarray) else result


class Expected(NamedTuple):
    """What a fitted model knows of its columns."""

    names: tuple[str, ...] | None = None  # where the data has names too, its columns are put in this order
    width: int | None = None
    vector: str | None = None  # settles which column is meant, if several hold vectors


ANY_COLUMNS = Expected()


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__") and not batches.is_stored(data)  # as any xarray has that method


def is_spark(data: object) -> bool:
    return hasattr(type(data), "mapInArrow")


def is_anndata(data: object) -> bool:
    return "anndata" in sys.modules and isinstance(data, sys.modules["anndata"].AnnData)


def is_xarray(data: object) -> bool:
    return type(data).__module__.startswith("xarray.")


def _unwrapped(data: Any, expected: Sequence[str] | None) -> tuple[Any, tuple[str, ...] | None]:
    """The array inside an AnnData or an xarray, and any names of its columns, which are put in the `expected` order.

    An xarray that has not been read from its file stands for itself.
    """
    if is_anndata(data):
        if data.X is None:
            raise EigenlensError("The AnnData has no X. Pass one of its layers.")
        own = data.var_names.tolist()
    elif is_xarray(data):
        if hasattr(type(data), "data_vars"):
            raise InputTypeError("An xarray Dataset may hold many arrays. Pass one of them, or its to_dataframe().")
        own = data[data.dims[1]].values.tolist() if data.ndim == 2 and hasattr(data, "coords") else []
    else:
        return data, None
    # AnnData numbers genes that have no names, and lets names repeat.
    are_names = len(set(own)) == len(own) and own != list(map(str, range(len(own))))
    names, positions = _matched(own, expected) if are_names else (None, None)
    data = data if positions is None else data[:, positions]
    return data.X if is_anndata(data) else data if batches.is_stored(data) else data.data, names


def as_rows(
    data: Any, weights: Any = None, expected: Expected = ANY_COLUMNS, device: str | None = None, whole: bool = True,
    once: bool = False,
) -> Rows:  # fmt: skip
    """Unless these are the `whole` of the rows, all of their weights may be zero.

    Batches are copied to a temporary file, unless the caller will read them only `once`.
    """
    labelled = None
    if type(data) is not np.ndarray:
        data, labelled = _unwrapped(data, expected.names)
        if batches.is_stored(data):
            data = streams.loaded_if_small(data)
        if is_dask(data) or is_spark(data):
            if device is not None:
                raise EigenlensError("Data on a cluster is computed where its blocks lie. Leave device unset.")
            rows = _on_cluster(data, weights, expected)
            return rows._replace(names=labelled or rows.names)
        if batches.is_stored(data):
            return Rows(_sent(streams.stored_source(data, weights, as_block), device), labelled)
        if batches.is_batched(data):
            rows = _in_batches(data, weights, expected)
            is_kept = device is not None or not once
            source = rows.source.cached() if is_kept and isinstance(rows.source, streams.ReadOnce) else rows.source
            return rows._replace(source=_sent(source, device))
    own, attributes = HOST, HOST
    if is_device_array(data):
        data, own, attributes, device = *_on_its_device(data, weights, device), None
    if is_device_array(weights):
        from ..backends.device import ArrayDevice

        weights = ArrayDevice.of(weights).get(weights.detach().double() if hasattr(weights, "detach") else weights)
    block, names, vector = _named_block(data, expected)
    n, d = block.shape
    if not n or not d:
        what = "sample(s)" if not n else "feature(s)"
        raise EigenlensError(f"Found array with 0 {what} (shape=({n}, {d})) while a minimum of 1 is required.")
    if weights is not None:
        block.weights = checked_weights(weights, n, whole=whole)
    return Rows(in_memory(block, device), labelled or names, own, attributes, vector)


def _matched(names: list[Any], expected: Sequence[str] | None) -> tuple[tuple[str, ...] | None, list[int] | None]:
    """The names of some columns, and their positions if they must be put in the `expected` order."""
    positions = None
    if expected is None or names != list(expected):
        if (texts := text_names(names)) is None:
            return None, None
        if expected is not None:
            positions, names = match_columns(texts, expected), list(expected)
    return tuple(names), positions


def _named_block(data: Any, expected: Expected, first_row: int = 0) -> tuple[Block, tuple[str, ...] | None, str | None]:
    """The block, the names of its columns, and that of the column of vectors which it was."""
    if frames.library_of(data):
        try:
            names, positions = _matched(frames.column_names(data), expected.names)
            return as_block(data, positions), names, None
        except EigenlensError:  # only now, since a look at each column's type takes as long as a small fit
            if (found := vectors.column_of(data, expected.vector)) is None:
                raise
        name, data = found
    elif vectors.holds_vectors(data):
        name = getattr(data, "name", None)
    else:
        return as_block(data), None, None
    width = expected.width if first_row else None  # a first batch of another width gets the usual message
    return as_block(vectors.as_matrix(data, name, vectors.counted_from(first_row), width)), None, name


def _on_cluster(data: Any, weights: Any, expected: Expected) -> Rows:
    if is_spark(data):
        from .spark import SparkRows

        rows = SparkRows(data, weights, expected.names, expected.vector, expected.width)
        return Rows(rows.source, rows.names, vector=rows.layout.vector, spark=rows)
    from .lazy import dask_source

    is_frame = hasattr(data, "columns") and data.ndim == 2
    names, positions = _matched(frames.column_names(data), expected.names) if is_frame else (None, None)
    return Rows(dask_source(data, weights, positions, as_block), names)


def _in_batches(data: Any, weights: Any, expected: Expected) -> Rows:
    def blocks() -> Iterator[Block]:
        nonlocal expected  # from the first batch on, what that one showed
        start = 0
        for index, batch in enumerate(batches.batches_of(data)):
            try:
                array, labelled = _unwrapped(batch, expected.names)
                block, names, vector = _named_block(_as_batch(array), expected, start)
                if not block.shape[0]:
                    continue
                expected = expected if start else Expected(labelled or names, block.shape[1], vector)
                if block.shape[1] != expected.width or not block.shape[1]:
                    raise EigenlensError(
                        f"It has {block.shape[1]} columns, and the first had {expected.width}. Every batch needs the "
                        "same columns, and at least one."
                    )
            except EigenlensError as error:
                raise error.about(f"Batch {index} (counting from 0)") from None
            start += block.shape[0]
            yield block

    source = streams.batched_source(blocks(), weights)
    return Rows(source, expected.names, vector=expected.vector)


def _as_batch(batch: Any) -> Any:
    """A flat list of numbers is one row."""
    if isinstance(batch, Mapping):
        raise InputTypeError(f"It is a mapping of {listed(list(batch))}. Yield only its array of numbers.")
    if is_device_array(batch):
        batch = _on_its_device(batch[None] if batch.ndim == 1 else batch, None, None)[0]  # a GPU's is fetched later
    if isinstance(batch, list | tuple):
        return [batch] if batch and np.isscalar(batch[0]) else batch or np.empty((0, 0))
    return batch[None] if isinstance(batch, np.ndarray) and batch.ndim == 1 and batch.dtype != object else batch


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
    return _sent(InMemory(block), device)


def _sent(source: Source, device: str | None) -> Source:
    if device is None:
        return source
    from ..backends.gpu import on_device

    return on_device(source, device)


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
