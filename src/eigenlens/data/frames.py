"""Data frames of any library that Narwhals knows, to and from NumPy columns."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.blocks.dense import ColumnBlock, DenseBlock
from ..core.types import Array
from ..errors import InputTypeError, listed

FRAME_LIBRARIES = frozenset({"pandas", "polars", "pyarrow", "modin", "cudf"})
COLUMNWISE_FROM = 20_000  # rows; a shorter table is quicker to copy than to walk column by column


def library_of(data: object) -> str | None:
    """The frame library that `data` comes from, without importing any."""
    if hasattr(type(data), "columns"):
        for kind in type(data).__mro__:
            if (library := kind.__module__.partition(".")[0]) in FRAME_LIBRARIES:
                return library
    return None


def column_names(frame: Any) -> list[Any]:
    if library_of(frame) == "pyarrow":
        return list(frame.column_names)
    return frame.collect_schema().names() if hasattr(frame, "collect_schema") else list(frame.columns)


def numeric_block(frame: Any, positions: Sequence[int] | None = None) -> DenseBlock:
    """The chosen columns as a block, with NaN for nulls. Tall frames are not copied."""
    is_pandas = library_of(frame) == "pandas"
    if is_pandas:
        frame = frame if positions is None else frame.iloc[:, list(positions)]
        dtypes = set(frame.dtypes)
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
        if (
            plain
            and len(dtypes) == 1
            and (len(frame) < COLUMNWISE_FROM or frame.shape[1] > 512 or _is_one_array(frame))
        ):
            return DenseBlock(frame.to_numpy())
        arrays = [pandas_numbers(column) for _, column in frame.items()]
        names = list(frame.columns)
    else:
        import narwhals as nw

        table = nw.from_native(frame).lazy().collect() if hasattr(frame, "collect") else nw.from_native(frame)
        table = table if positions is None else table[:, list(positions)]
        arrays, names = [_numbers(column) for column in table.iter_columns()], table.columns
    if refused := [name for name, array in zip(names, arrays, strict=True) if array is None]:
        raise InputTypeError(
            f"These columns hold text, dates or categories, not numbers: {listed(refused)}. "
            "Drop or encode them, or call eigenlens.analyze, which keeps them as labels."
        )
    return columns_block([array for array in arrays if array is not None], len(frame) if is_pandas else len(table))


def columns_block(arrays: Sequence[Array], rows: int) -> DenseBlock:
    if not arrays:
        return DenseBlock(np.empty((rows, 0)))
    alike = len({array.dtype for array in arrays}) == 1
    if alike and (rows < COLUMNWISE_FROM or len(arrays) > 512):
        return DenseBlock(np.array(arrays).T)
    return ColumnBlock(arrays)


def _is_one_array(frame: Any) -> bool:
    """Whether `to_numpy` returns a view."""
    return bool(np.may_share_memory(frame.iloc[:2].to_numpy(), frame.iloc[:2, 0].to_numpy()))


def pandas_numbers(column: Any) -> Array | None:
    pandas = sys.modules["pandas"]
    if column.dtype == object:
        kind = pandas.api.types.infer_dtype(column)
        if kind not in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
            return None
    elif column.dtype.kind not in "fiub":
        return None
    elif isinstance(column.dtype, np.dtype) or not column.hasnans:
        return np.asarray(column.to_numpy(getattr(column.dtype, "numpy_dtype", None)))
    return np.asarray(column.to_numpy("f4" if str(column.dtype) == "Float32" else float, na_value=np.nan))


def _numbers(column: Any) -> Array | None:
    import narwhals as nw

    dtype = column.dtype
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        return np.full(len(column), np.nan) if column.null_count() == len(column) else None
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128) or (column.null_count() and not dtype.is_float()):
        column = column.cast(nw.Float64)
    return np.asarray(column.to_numpy())
