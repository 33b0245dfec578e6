"""The rounds of filling and fitting: on cross products for tall data, and by whole fits for wide data."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import EmptyColumnsError
from .. import memory, threads
from ..batches import fit_summary
from ..blocks.base import Block
from ..blocks.dense import DenseBlock, stacked
from ..contract import DOUBLE
from ..filling import WIDEST_SQUARE, GapModel
from ..fit import Fit, fit
from ..keep import fixed
from ..moments import Moments
from ..settings import Settings
from ..solvers import covariance
from ..solvers.linalg import eigenpairs, square_root
from ..sources.array import ArraySource
from ..sources.base import Source
from ..types import Array
from .progress import Progress
from .survey import Survey, incomplete_rows, like, survey_of, without_empty

COMPILED_FROM = 100_000  # gaps
WIDE_RANK = 50


class Expectation(NamedTuple):
    moments: Moments
    unseen: Array

    def __add__(self, other: Expectation) -> Expectation:  # type: ignore[override]
        return Expectation(self.moments + other.moments, self.unseen + other.unseen)


def fit_with_gaps(source: Source, settings: Settings) -> tuple[Fit, Survey]:
    with threads.exclusive():
        survey = source.reduce(survey_of)
        if not survey.seen.all():
            raise EmptyColumnsError(np.flatnonzero(survey.seen == 0).tolist())
        is_tall = source.n_columns <= min(WIDEST_SQUARE, survey.count)
        gap_model, (model, moments) = (_fit_tall if is_tall else _fit_wide)(source, survey, settings)
    gap_model = replace(gap_model, least=np.where(survey.low >= 0, 0, -np.inf))
    reason = f"gaps were estimated with {gap_model.axes.shape[1]} components"
    components = model.components.astype(source.contract.dtype)
    return Fit(
        replace(model, gaps=gap_model, reason=reason, components=components, contract=source.contract), moments
    ), survey


def filled(source: Source, model: GapModel) -> Source:
    """The rows with their gaps filled, and with no weight on rows that were empty."""
    return source.mapped(lambda block: _filled(block, model, compiled=block.compiled))


def _filled(block: Block, model: GapModel, unseen: Array | None = None, compiled: bool = False) -> DenseBlock:
    rows = np.ascontiguousarray(block.to_numpy())
    weights = without_empty(block, np.isnan(rows).all(axis=1))
    model.fill(rows, weights, unseen, compiled)
    return like(block, rows, weights)


def _start(survey: Survey) -> GapModel:
    """Fills each gap with its column's mean, which is exactly the value of a constant column."""
    mean = np.clip(survey.sums / survey.seen, survey.low, survey.high)
    return GapModel(mean, np.zeros_like(mean), np.zeros((len(mean), 0)), 1.0)


def _estimate_tall(source: Source, survey: Survey) -> tuple[GapModel, Moments, Array]:
    """Complete rows are summarised once; only the others are read in each round."""
    d, compiled, held = source.n_columns, survey.cells.sum() >= COMPILED_FROM, survey.incomplete
    incomplete = ArraySource(stacked(held)) if held else source.mapped(incomplete_rows).cached()

    def expect(model: GapModel) -> Expectation:
        def over(block: Block) -> Expectation:
            unseen = np.zeros((d, d))
            parts = [
                _filled(piece, model, unseen, compiled).summarize(True, DOUBLE.dtype) for _, piece in block.pieces()
            ]
            return Expectation(sum(parts, block.rows(slice(0, 0)).summarize(True, DOUBLE.dtype)), unseen)

        moments, unseen = incomplete.reduce(over)
        return Expectation(survey.complete + moments, unseen)

    model, progress, seen = _start(survey), Progress(survey, is_tall=True), survey.seen / survey.weight
    with threads.single_blas():
        while True:
            moments, unseen = expect(model)
            if progress.has_settled:
                return model, moments, unseen
            scale = model.scale / moments.units
            products = moments.products() + unseen * scale * scale[:, None]
            if not progress.rounds:  # undo the shrinkage of filling with means
                products /= np.where(np.eye(d, dtype=bool), seen, np.outer(seen, seen))
            norms = np.sqrt(np.maximum(products.diagonal(), 0)) * ~moments.constant
            inverse = np.divide(1, norms, out=np.zeros(d), where=norms > 0)
            values, vectors = eigenpairs(products * inverse * inverse[:, None], len)
            model = progress.next_model(moments, norms * moments.units / survey.weight**0.5, values, vectors)


def _fit_tall(source: Source, survey: Survey, settings: Settings) -> tuple[GapModel, Fit]:
    gap_model, moments, unseen = _estimate_tall(source, survey)
    if not covariance.is_exact(moments):
        moments = covariance.unsquared(filled(source, gap_model), moments)
    moments = moments.with_rows(square_root(unseen) * (gap_model.scale / moments.units))
    return gap_model, Fit(fit_summary(moments, settings), moments)


def _fit_wide(source: Source, survey: Survey, settings: Settings) -> tuple[GapModel, Fit]:
    """With too many columns for cross products, each round is a fit in which they keep their observed variance."""
    model, progress = _start(survey), Progress(survey, is_tall=False)
    if not isinstance(source, ArraySource):
        fits = memory.fits(48 * survey.count * source.n_columns)
        source = ArraySource(stacked(list(source.blocks()))) if fits else source.cached()
    first = filled(source, model).reduce(lambda block: block.summarize(False, DOUBLE.dtype))
    norms = np.sqrt(first.squares * (survey.weight / survey.seen)) * first.units
    most = min(WIDE_RANK, max(1, min(survey.count, source.n_columns) // 4))
    while not progress.has_settled:
        trial = Settings(fixed(min(most, progress.next_rank)), standardize=True, ddof=0)
        fitted, moments = fit(filled(source, model), trial, norms=norms)
        model = progress.next_model(moments, fitted.scaling.deviations, fitted.variances, fitted.components.T)
    return model, fit(filled(source, model), settings, norms=norms)
