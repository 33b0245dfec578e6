"""The rounds of filling and fitting: on cross products for tall data, and by whole fits for wide data."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import EmptyColumnsError
from ...linalg.eigen import all_eigenpairs
from ...linalg.factor import square_root
from ...matrix import memory, threads
from ...matrix.block import Block, pieces, to_numpy
from ...matrix.dense import DenseBlock, stacked
from ...matrix.in_memory import InMemory
from ...matrix.moments import Moments
from ...matrix.source import Source
from ...matrix.summarizing import summarize
from ...solvers.gram import Gram
from ...solvers.krylov import Krylov
from ...solvers.plan import choose
from ...solvers.problem import Settings, centre_and_scale
from ...solvers.rank import fixed
from ...solvers.square_root import resolving_all
from ..pca import Fit, principal_components
from ..summaries import fit_summary
from .imputer import WIDEST_SQUARE, Imputer
from .progress import Progress
from .survey import Survey, incomplete_rows, like, survey_of, without_empty

COMPILED_FROM = 100_000  # gaps
WIDE_RANK = 50


class Expectation(NamedTuple):
    moments: Moments
    unseen: Array

    def __add__(self, other: Expectation) -> Expectation:  # type: ignore[override]
        return Expectation(self.moments + other.moments, self.unseen + other.unseen)


def fit_incomplete(source: Source, settings: Settings) -> tuple[Imputer, Fit, Survey]:
    with threads.job():
        survey = source.reduce(survey_of)
        if not survey.seen.all():
            raise EmptyColumnsError(np.flatnonzero(survey.seen == 0).tolist())
        is_tall = source.n_columns <= min(WIDEST_SQUARE, survey.count)
        gap_model, (model, moments) = (_fit_tall if is_tall else _fit_wide)(source, survey, settings)
    gap_model = replace(gap_model, least=np.where(survey.low >= 0, 0, -np.inf))
    reason = f"gaps were estimated with {gap_model.axes.shape[1]} components"
    components = model.components.astype(source.contract.dtype)
    return (
        gap_model,
        Fit(replace(model, reason=reason, components=components, contract=source.contract), moments),
        survey,
    )


def filled(source: Source, model: Imputer) -> Source:
    """The rows with their gaps filled, and with no weight on rows that were empty."""
    return source.mapped(lambda block: _filled(block, model, compiled=block.compiled))


def _filled(block: Block, model: Imputer, unseen: Array | None = None, compiled: bool = False) -> DenseBlock:
    rows = np.ascontiguousarray(to_numpy(block))
    weights = without_empty(block, np.isnan(rows).all(axis=1))
    model.fill(rows, weights, unseen, compiled)
    return like(block, rows, weights)


def _start(survey: Survey) -> Imputer:
    """Fills each gap with its column's mean, which is exactly the value of a constant column."""
    mean = np.clip(survey.sums / survey.seen, survey.low, survey.high)
    return Imputer(mean, np.zeros_like(mean), np.zeros((len(mean), 0)), 1.0)


def _estimate_tall(source: Source, survey: Survey) -> tuple[Imputer, Moments, Array]:
    """Complete rows are summarised once; only the others are read in each round."""
    d, compiled, held = source.n_columns, survey.cells.sum() >= COMPILED_FROM, survey.incomplete
    incomplete = InMemory(stacked(held)) if held else source.mapped(incomplete_rows).cached()

    def expect(model: Imputer) -> Expectation:
        def over(block: Block) -> Expectation:
            unseen = np.zeros((d, d))
            parts = [summarize(_filled(piece, model, unseen, compiled), True) for _, piece in pieces(block)]
            return Expectation(sum(parts, summarize(block[:0], True)), unseen)

        moments, unseen = incomplete.reduce(over)
        return Expectation(survey.complete + moments, unseen)

    model, progress, seen = _start(survey), Progress(survey, is_tall=True), survey.seen / survey.weight
    with threads.job():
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
            values, vectors = all_eigenpairs(products * inverse * inverse[:, None])
            model = progress.next_model(moments, norms * moments.units / survey.weight**0.5, values, vectors)


def _fit_tall(source: Source, survey: Survey, settings: Settings) -> tuple[Imputer, Fit]:
    gap_model, moments, unseen = _estimate_tall(source, survey)
    moments = resolving_all(filled(source, gap_model), moments)
    moments = moments.with_rows(square_root(unseen) * (gap_model.scale / moments.units))
    return gap_model, Fit(fit_summary(moments, settings), moments)


def _fit_wide(source: Source, survey: Survey, settings: Settings) -> tuple[Imputer, Fit]:
    """With too many columns for cross products, each round is a fit in which they keep their observed variance."""
    model, progress = _start(survey), Progress(survey, is_tall=False)
    if not source.is_in_memory:
        fits = memory.fits(48 * survey.count * source.n_columns)
        source = InMemory(stacked(list(source.blocks()))) if fits else source.cached()
    first = filled(source, model).moments(cross_products=False)
    norms = np.sqrt(first.squares * (survey.weight / survey.seen)) * first.units
    most = min(WIDE_RANK, max(1, min(survey.count, source.n_columns) // 4))
    while not progress.has_settled:
        trial = Settings(fixed(min(most, progress.next_rank)), standardize=True, ddof=0)
        fitted, moments = _fit_with_norms(filled(source, model), trial, norms)
        model = progress.next_model(moments, fitted.scaling.deviations, fitted.eigenvalues, fitted.components.T)
    return model, _fit_with_norms(filled(source, model), settings, norms)


def _fit_with_norms(source: Source, settings: Settings, norms: Array) -> Fit:
    """`norms` are those of the centred columns as observed. What filling lost of them counts as noise."""
    moments = source.moments(cross_products=False)
    unseen = np.maximum((norms / moments.units) ** 2 - moments.squares, 0)
    moments = replace(moments, squares=moments.squares + unseen)
    problem, rule = centre_and_scale(source, moments, settings), settings.rule
    lift = float(unseen @ (problem.factors * moments.units) ** 2) / problem.shape.rank
    lifted = rule._replace(decide=lambda ratios, shape: rule.decide(ratios + lift, shape))
    plan = choose(source, settings, routes=(Gram, Krylov))  # cross products would not have these norms
    found = principal_components(source, replace(settings, rule=lifted), plan, moments).decomposition
    ratios = found.variance_ratios + lift * (np.arange(len(found.variance_ratios)) < problem.shape.rank)
    return Fit(replace(found, variance_ratios=ratios), moments)
