"""A fitted model applied to a caller's data: columns matched, gaps handled, results in the caller's kind of array."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from ..core import threads
from ..core.blocks.base import Block
from ..core.model import Model
from ..core.sources.array import ArraySource
from ..core.types import Array, Native
from ..errors import EigenlensError, NotFiniteError, naming_columns
from .inputs import Rows, as_rows

FEW_CELLS = 2**14
_FLOATS = (np.dtype("float64"), np.dtype("float32"))


class Projection(NamedTuple):
    model: Model
    names: tuple[str, ...] | None
    whiten: bool = False
    imputes: bool = False

    def rows(self, data: Any, device: str | None = None) -> Rows:
        rows, d = as_rows(data, expected=self.names, device=device), self.model.components.shape[1]
        if rows.source.n_columns != d:
            raise EigenlensError(
                f"X has {rows.source.n_columns} features, but PCA is expecting {d} features as input. "
                "Pass the columns that it was fitted on."
            )
        return rows

    def on_blocks(self, function: Callable[..., Native]) -> Callable[..., Native]:
        """`function`, given blocks whose gaps are estimated if this projection accepts them."""
        model, imputes, names = self.model, self.imputes, self.names

        def apply(block: Block, *out: Array | None) -> Native:
            try:
                return function(block, *out)
            except NotFiniteError as error:
                if not (imputes and error.is_gap):
                    raise (error if names is None else error.named(names)) from None  # also when run lazily
            with naming_columns(names):
                return function(model.without_gaps(block), *out)

        return apply

    def scores(self, data: Any, device: str | None = None) -> Native:
        components = self.model.components
        few = type(data) is np.ndarray and data.ndim == 2 and 0 < data.size <= FEW_CELLS
        if (
            few
            and data.shape[1] == components.shape[1]
            and data.dtype in _FLOATS
            and math.isfinite(np.vdot(data, data))
        ):
            return self.model.transform_few(data, self.whiten)
        return self.scores_of(self.rows(data, device))

    def scores_of(self, rows: Rows) -> Native:
        source = rows.source
        # Threads of BLAS that woke for the shift alone would go on spinning in the way of ours.
        with threads.single_blas() if isinstance(source, ArraySource) and source.workers > 1 else nullcontext():
            scoring = self.model.scoring(source.contract.dtype, self.whiten)
        return rows.apply(self.on_blocks(scoring.apply), self.model.k)

    def reconstruct(self, scores: Any) -> Native:
        k, d = self.model.components.shape
        if not k:
            return np.tile(self.model.scaling.centre.mean, (np.shape(scores)[0], 1))
        rows = as_rows(scores)
        if rows.source.n_columns != k:
            raise EigenlensError(f"The scores have {rows.source.n_columns} columns. Pass one per component: {k}.")
        return rows.apply(self.model.reconstruction(rows.source.contract.dtype, self.whiten).apply, d)

    def log_likelihoods(self, data: Any, device: str | None = None) -> Native:
        return self.rows(data, device).apply(self.on_blocks(self.model.log_likelihood), 1)[:, 0]

    def mean_log_likelihood(self, data: Any, device: str | None = None) -> float:
        each = self.on_blocks(self.model.log_likelihood)
        source = self.rows(data, device).source
        total, count = source.reduce(lambda block: np.array([block.host(each(block)).sum(dtype=float), block.shape[0]]))
        return float(total / count)

    def impute(self, data: Any) -> Native:
        model, rows = self.model, self.rows(data)
        zeros = np.zeros(rows.source.n_columns)
        return rows.apply(lambda block, _: model.without_gaps(block).shifted(zeros, block.contract.dtype), len(zeros))
