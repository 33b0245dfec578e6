"""Dask arrays and data frames as sources."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..core.blocks.base import Block
from ..core.contract import contract_for
from ..core.sources.cluster import ROWS_APART, ClusterSource
from ..errors import EigenlensError, InputTypeError
from . import frames
from .checks import check_shape, checked_weights


def dask_source(
    data: Any, weights: Any, positions: Sequence[int] | None, as_block: Callable[[Any], Block]
) -> ClusterSource:
    check_shape((None,) * data.ndim)
    if hasattr(data, "columns"):
        data = data if positions is None else data[[data.columns[position] for position in positions]]
        dtype, d = frames.numeric_block(data._meta).dtype, len(data.columns)
        if weights is not None and not hasattr(weights, "npartitions"):
            raise InputTypeError("The weights of a Dask data frame must be a Dask series with the same partitions.")
        parts, lengths = data.to_delayed(), None
        weight_parts = None if weights is None else weights.to_delayed()
    else:
        if math.isnan(data.shape[1]):
            raise EigenlensError("The Dask array's number of columns is unknown. Call X.compute_chunk_sizes() first.")
        data = data.rechunk({1: -1}) if data.numblocks[1] > 1 else data
        dtype, d, parts = data.dtype, data.shape[1], list(data.to_delayed()[:, 0])
        lengths = None if math.isnan(data.shape[0]) else data.chunks[0]
        if weights is not None and lengths is not None:
            weights = np.broadcast_to(weights, data.shape[:1]) if np.isscalar(weights) else weights
            if np.shape(weights) != data.shape[:1]:
                raise EigenlensError(f"sample_weight has shape {np.shape(weights)}; give one weight per row.")
            weights = da.asarray(weights).rechunk((lengths,))
        weight_parts = None if weights is None else list(da.asarray(weights).to_delayed())
    if weight_parts is not None and len(weight_parts) != len(parts):
        raise EigenlensError("The weights are not partitioned like the rows. Give both the same partitions.")
    pairs = [dask.delayed(_pair)(*pair) for pair in zip(parts, weight_parts or [None] * len(parts), strict=True)]
    read = partial(_blocks, as_block, sum(lengths or ()))
    return ClusterSource(pairs, read, lengths, d, contract_for(dtype))


def _pair(values: Any, weights: Any) -> tuple[Any, Any]:
    return values, weights


def _blocks(as_block: Callable[[Any], Block], total_rows: int, part: tuple[Any, Any], start: int) -> Iterator[Block]:
    values, weights = part
    if rows := values.shape[0]:
        block = as_block(values)
        block.first_row = start
        block.expect_rows(max(rows, total_rows))
        if weights is not None:
            block.weights = checked_weights(weights, rows, start % ROWS_APART, whole=False)
        yield block
