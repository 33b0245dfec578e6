"""Whatever a caller passes as `X`, checked and wrapped as a source."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.blocks.base import Block
from ..core.blocks.dense import DenseBlock
from ..core.sources.array import ArraySource
from ..core.sources.base import Source
from ..core.types import Array, Native
from ..errors import EigenlensError, InputTypeError, listed
from . import frames


@dataclass(frozen=True)
class Rows:
    source: Source
    names: list[str] | None = None  # only if every column has a text name

    def apply(self, function: Callable[[Block], Native], width: int) -> Native:
        """`function` of every block, stacked in the input's kind of array."""
        return self.source.apply(function, width, self.source.contract.dtype)


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__")


def as_rows(data: Any, weights: Any = None, expected: Sequence[str] | None = None, device: str | None = None) -> Rows:
    """`expected` names the columns of a fitted model: where `data` has names too, they are put in that order."""
    names, positions = None, None
    if frames.library_of(data) or (is_dask(data) and hasattr(data, "columns")):
        names = _text_names(frames.column_names(data))
        if names is not None and expected is not None and names != list(expected):
            positions, names = match_columns(names, expected), list(expected)
    if is_dask(data):
        from .lazy import dask_source

        return Rows(dask_source(data, weights, positions), names)
    block = as_block(data, positions)
    n, d = block.shape
    if not n or not d:
        what = "sample(s)" if not n else "feature(s)"
        raise EigenlensError(f"Found array with 0 {what} (shape=({n}, {d})) while a minimum of 1 is required.")
    if weights is not None:
        block.weights = checked_weights(weights, n)
    return Rows(in_memory(block, device), names)


def in_memory(block: Block, device: str | None = None) -> Source:
    if device is not None:
        from ..core.sources.device import on_device

        return on_device(ArraySource(block), device)
    return ArraySource(block)


def as_block(data: Any, positions: Sequence[int] | None = None) -> Block:
    if type(data) is np.ndarray:
        return DenseBlock(_numeric_array(data))
    if frames.library_of(data):
        return frames.numeric_block(data, positions)
    if is_sparse(data):
        from ..core.blocks.sparse import SparseBlock

        _check_shape(data.shape)
        if data.dtype.kind == "c":
            raise _complex_error()
        return SparseBlock(data)
    if _is_device_array(data):
        from ..core.blocks.device import DeviceBlock

        _check_shape(tuple(data.shape))
        return DeviceBlock(data)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        data = data.astype(np.result_type(data.dtype, np.float32)).filled(np.nan)
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise InputTypeError(
            f"Expected rows of numbers and got the text {data!r}. To read a file, call eigenlens.analyze."
        )
    try:
        return DenseBlock(_numeric_array(np.asarray(data)))
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise EigenlensError("The rows have different lengths. Give each row one value per column.") from None


def _is_device_array(data: object) -> bool:
    if isinstance(data, np.ndarray | np.generic):
        return False
    return hasattr(data, "__array_namespace__") or any(
        kind.__module__ in ("torch", "cupy") for kind in type(data).__mro__
    )


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise EigenlensError(
            f"Expected a 2D array of rows and columns, got a {len(shape)}D array of shape {shape}. Reshape your data: "
            + (
                "X.reshape(len(X), -1) flattens each item."
                if len(shape) > 2
                else "X.reshape(1, -1) makes a single row."
            )
        )


def _complex_error() -> InputTypeError:
    return InputTypeError("Complex data not supported. Pass the real and imaginary parts as separate columns.")


def _numeric_array(array: Array) -> Array:
    _check_shape(array.shape)
    kind = array.dtype.kind
    if kind in "fiu":
        return array
    if kind == "b":
        return array.view(np.uint8)
    if kind == "c":
        raise _complex_error()
    if kind in "OUST" and array.size:
        # Text is refused even where it looks like a number: a postcode is not a measurement.
        for (row, column), value in np.ndenumerate(array):
            if isinstance(value, str | bytes):
                raise InputTypeError(
                    f"Column {column}, row {row} (counting from 0) holds the string {str(value)!r}, not a number. "
                    "Convert or drop it, or call eigenlens.analyze, which keeps text as labels."
                )
    if kind != "O":
        raise InputTypeError(f"Expected numbers and got an array of {array.dtype}. Convert it to a numeric dtype.")
    try:
        return array.astype(float)
    except TypeError as error:
        raise InputTypeError(f"Some cells are not numbers ({error}). Convert or drop them.") from None


def _text_names(names: list[Any]) -> list[str] | None:
    texts = [isinstance(name, str) for name in names]
    if any(texts) and not all(texts):
        raise InputTypeError(
            "Some column names are text and some are not. Convert them: X.columns = X.columns.astype(str)."
        )
    if not any(texts):
        return None
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise EigenlensError(
            f"These column names are repeated, so columns cannot be matched: {listed(repeated)}. Rename them."
        )
    return names


def match_columns(names: Sequence[str], expected: Sequence[str]) -> list[int]:
    """Where each expected column is. The wording is scikit-learn's, which its users search for."""
    position = {name: index for index, name in enumerate(names)}
    unseen, absent = sorted(position.keys() - set(expected)), sorted(set(expected) - position.keys())
    if not unseen and not absent:
        return [position[name] for name in expected]
    message = "The feature names should match those that were passed during fit.\n"
    for title, found in (("unseen at fit time", unseen), ("seen at fit time, yet now missing", absent)):
        if found:
            lines = [*found[:5], "..."] if len(found) > 5 else found
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in lines)
    raise EigenlensError(message + "Pass exactly the fitted columns, in any order.")


def checked_weights(weights: Any, rows: int, first_row: int = 0, whole: bool = True) -> Array:
    """Row weights as float64. `whole` says that these are all of the rows, so some weight must be positive."""
    try:
        values = np.asarray(weights.detach().cpu() if hasattr(weights, "detach") else weights, dtype=float)
    except (TypeError, ValueError):
        raise InputTypeError("sample_weight must hold numbers, one per row.") from None
    if values.ndim == 0:
        values = np.full(rows, values)
    if values.shape != (rows,):
        raise EigenlensError(f"sample_weight has shape {values.shape}; give one weight per row, shape ({rows},).")
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        raise EigenlensError(
            f"The weight of row {first_row + bad[0]} (counting from 0) is {values[bad[0]]}. "
            "Weights count repeats of a row, so give each a finite weight of 0 or more."
        )
    if whole and not values.any():
        raise EigenlensError("All weights are zero, which leaves no rows. Give at least two rows a non-zero weight.")
    return values
