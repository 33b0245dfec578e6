"""The components of a table with gaps, allowing for what its estimates leave unknown."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import EmptyColumnsError
from ...linalg.eigen import all_eigenpairs
from ...linalg.factor import square_root
from ...matrix import threads
from ...matrix.block import Block, pieces, to_numpy
from ...matrix.dense import DenseBlock, stacked
from ...matrix.in_memory import InMemory
from ...matrix.moments import Moments
from ...matrix.source import Source, row_uniforms
from ...matrix.summarizing import summarize
from ...solvers.gram import Gram
from ...solvers.krylov import Krylov
from ...solvers.plan import choose
from ...solvers.problem import Settings
from ...solvers.rank import fixed
from ...solvers.square_root import resolves_all, resolving_all
from ..decomposition import Decomposition
from ..pca import Fit, fit, principal_components
from ..summaries import fit_summary
from .bayes import above_noise
from .imputer import WIDEST_SQUARE, Imputer
from .learning import LEARNT_FROM, Doubt, learn
from .survey import Survey, incomplete_rows, like, survey_of, without_empty

COMPILED_FROM = 100_000  # gaps
TOLERANCE, MOST_REFINEMENTS, MOST_REFINED_RANK = 1e-3, 30, 64
TALL = 20  # rows to a column, from which the expected spectrum is the mean of the drawn ones
NEGLIGIBLE = 0.005  # of an eigenvalue
MOST_DRAWS, DRAWN_CELLS = 16, 2**18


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
        imputer, doubt = learn(source, survey)
        if source.n_columns <= min(WIDEST_SQUARE, survey.count):
            imputer, moments = _expected_products(source, survey, imputer)
            fit_by = partial(_fit_products, moments)
        else:
            source = source.cached()
            spread = np.hypot.reduce(np.column_stack([doubt.loadings, doubt.noise]), axis=1)
            unseen = spread * np.sqrt(np.maximum(survey.weight - survey.seen, 0))
            fit_by = partial(_fit_with_unseen, filled(source, imputer), unseen)
        model, moments = fit_by(settings)
        if source.n_columns > min(WIDEST_SQUARE, survey.count / TALL) and _is_near_noise(model, settings):
            k, ratios = _drawn_spectrum(source, survey, imputer, doubt, settings)
            model = model if k == model.k else fit_by(replace(settings, rule=fixed(k))).decomposition
            model = replace(model, variance_ratios=ratios)
    gap_model = replace(imputer, least=np.where(survey.low >= 0, 0, -np.inf))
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


def _expected_products(source: Source, survey: Survey, model: Imputer) -> tuple[Imputer, Moments]:
    """The filled rows' cross products, plus the gaps' conditional covariance, without which they look too regular.

    A model learnt from a sample is first refined on all the rows, by expectation-maximisation. Complete rows are
    summarised once; only the others are read in each round.
    """
    d, compiled, held = source.n_columns, survey.cells.sum() >= COMPILED_FROM, survey.incomplete
    incomplete = InMemory(stacked(held)) if held else source.mapped(incomplete_rows).cached()

    def over(block: Block) -> Expectation:
        unseen = np.zeros((d, d))
        parts = [summarize(_filled(piece, model, unseen, compiled), True) for _, piece in pieces(block)]
        return Expectation(sum(parts, summarize(block[:0], True)), unseen)

    shares, previous = survey.seen / survey.weight, np.full(d, np.inf)
    for rounds_left in range(MOST_REFINEMENTS, -1, -1):
        moments, unseen = incomplete.reduce(over)
        moments = survey.complete + moments
        if survey.count <= max(LEARNT_FROM, TALL * d) or moments.constant.all() or not rounds_left:
            break
        spread = model.scale / moments.units
        products = (moments.products() + unseen * spread * spread[:, None]) / survey.weight
        if not spread.any():  # undo the shrinkage of filling with means
            products /= np.where(np.eye(d, dtype=bool), shares, np.outer(shares, shares))
        spread = np.where(spread > 0, spread, np.sqrt(np.maximum(products.diagonal(), 0)) * ~moments.constant)
        inverse = np.divide(1, spread, out=np.zeros(d), where=spread > 0)
        values, vectors = all_eigenpairs(products * inverse * inverse[:, None])
        values = np.maximum(values[: np.count_nonzero(spread)], 1e-10 * values[0])
        if len(previous) == len(values) and np.abs(values / previous - 1).mean() < TOLERANCE:
            break
        supported = above_noise(values / values.sum(), max(survey.count * shares.mean() ** 2, 2 * d), len(values))
        rank, previous = min(supported, MOST_REFINED_RANK, len(values) - 1), values
        scale = spread * moments.units
        model = Imputer.of(moments.centre.mean, scale, vectors[:, :rank], values[:rank], float(values[rank:].mean()))
    moments = replace(moments, is_checked=resolves_all(moments))
    if not moments.is_checked:  # asked first, as filling rows in memory is a pass of its own
        moments = resolving_all(filled(source, model), moments)
    return model, moments.with_rows(square_root(unseen) * (model.scale / moments.units))


def _fit_products(moments: Moments, settings: Settings) -> Fit:
    return Fit(fit_summary(moments, settings), moments)


def _fit_with_unseen(source: Source, unseen: Array, settings: Settings) -> Fit:
    """With too many columns for cross products, only each column's own conditional variance is added."""
    moments = source.moments(cross_products=False)
    moments = replace(moments, squares=moments.squares + (unseen / moments.units) ** 2)
    plan = choose(source, settings, routes=(Gram, Krylov))  # cross products would not have these norms
    return Fit(principal_components(source, settings, plan, moments).decomposition, moments)


def _is_near_noise(found: Decomposition, settings: Settings) -> bool:
    """Whether noise moves any eigenvalue that is wanted. It adds about its total variance over the number of rows."""
    if settings.rule.needs_all or not found.k:
        return True
    return bool(found.residual_ratio / found.count > NEGLIGIBLE * found.variance_ratios[found.k - 1])


def _drawn_spectrum(
    source: Source, survey: Survey, model: Imputer, doubt: Doubt, settings: Settings
) -> tuple[int, Array]:
    """The number to keep, and the variance ratios, averaged over completions drawn at random.

    Where rows are few, noise itself spreads a table's eigenvalues, and only gaps with noise in them show how far.
    """

    def drawn(draw: int, block: Block) -> DenseBlock:
        gaps, completed = np.isnan(to_numpy(block)), _filled(block, model)
        rows, columns = np.nonzero(gaps)
        scores = np.column_stack([(completed.values - model.mean) @ doubt.scoring, np.ones(len(gaps))])
        errors = doubt.loadings * np.random.default_rng(draw // 2).normal(size=doubt.loadings.shape)
        uniforms = row_uniforms((block.first_row + rows) * gaps.shape[1] + columns, 1 + draw // 2)
        noise = (scores @ errors.T)[gaps] + doubt.noise[columns] * (uniforms - 0.5) * 12**0.5
        completed.values[gaps] += noise * (-1) ** draw  # in opposite pairs, whose first-order effects cancel
        return like(block, completed.values.astype(source.contract.dtype, copy=False), completed.weights)

    def fitted(draw: int, settings: Settings) -> Decomposition:
        return fit(source.mapped(partial(drawn, draw)).cached(), settings).decomposition

    first, draws = fitted(0, settings), min(MOST_DRAWS, DRAWN_CELLS // (survey.count * source.n_columns))
    others = replace(settings, rule=fixed(first.k))
    spectra = [first.variance_ratios, *(fitted(draw, others).variance_ratios for draw in range(1, draws))]
    ratios = np.mean([spectrum[: min(map(len, spectra))] for spectrum in spectra], axis=0)
    return settings.rule.decide(ratios, first.shape) if len(ratios) >= first.shape.rank else first.k, ratios
