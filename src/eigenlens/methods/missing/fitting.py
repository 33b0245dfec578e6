"""The components of a table with gaps, allowing for what its estimates leave unknown."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Array, widened
from ...errors import EmptyColumnsError
from ...linalg.factor import square_root
from ...matrix import threads
from ...matrix.moments import Moments
from ...matrix.source import Source
from ...solvers.gram import Gram
from ...solvers.krylov import Krylov
from ...solvers.plan import choose
from ...solvers.problem import Settings
from ...solvers.rank import fixed
from ...solvers.square_root import resolves_all, resolving_all
from ..pca import Fit, principal_components
from ..summaries import fit_summary
from .drawing import drawn_spectrum, is_near_noise
from .imputer import Imputer, filled_block
from .learning import Doubt, learn
from .refining import MOST_ROUNDS, TALL, Refined, refined
from .survey import WIDEST_SQUARE, Survey, survey_of

COMPILED_FROM = 1_000_000  # pairs of gaps that share a row


def fit_incomplete(source: Source, settings: Settings) -> tuple[Imputer, Fit, Survey]:
    with threads.job():
        survey = source.reduce(survey_of)
        if not survey.seen.all():
            raise EmptyColumnsError(np.flatnonzero(survey.seen == 0).tolist())
        settings = replace(settings, rule=settings.rule.seeing(lambda shape: shape.with_gaps(survey.share)))
        imputer, doubt = learn(source, survey)
        if source.n_columns <= min(WIDEST_SQUARE, survey.count):
            pairs = survey.cells.sum() * max(10, source.n_columns * (1 - survey.share))
            found = refined(source, survey, imputer, compiled=pairs >= COMPILED_FROM)
            if found.model is not imputer:
                doubt = Doubt.of_noise(found.deviations(survey))
            imputer, is_settled = found.model, found.is_settled
            fit_by = partial(_fit_products, _expected_moments(source, found))
        else:
            source, is_settled = source.cached(), True
            spread = np.hypot.reduce(np.column_stack([doubt.loadings, doubt.noise]), axis=1)
            unseen = spread * np.sqrt(np.maximum(survey.weight - survey.seen, 0))
            fit_by = partial(_fit_with_unseen, filled(source, imputer), unseen)
        model, moments = fit_by(settings)
        if source.n_columns > min(WIDEST_SQUARE, survey.count / TALL) and is_near_noise(model, settings):
            k, ratios = drawn_spectrum(source, survey, imputer, doubt, settings)
            model = model if k == model.k else fit_by(replace(settings, rule=fixed(k))).decomposition
            model = replace(model, variance_ratios=ratios)
    gap_model = replace(imputer, least=np.where(survey.low >= 0, 0, -np.inf))
    reason = f"gaps were estimated with {gap_model.axes.shape[1]} components"
    reason += "" if is_settled else f", and the estimates were still changing after {MOST_ROUNDS} rounds"
    components = model.components.astype(source.contract.dtype)
    return (
        gap_model,
        Fit(replace(model, reason=reason, components=components, contract=source.contract), moments),
        survey,
    )


def filled(source: Source, model: Imputer) -> Source:
    """The rows with their gaps filled, and with no weight on rows that were empty."""
    return source.mapped(lambda block: filled_block(block, model, compiled=block.compiled) if block.is_dense else block)


def _expected_moments(source: Source, found: Refined) -> Moments:
    """The filled rows' cross products, plus the gaps' conditional covariance, without which they look too regular."""
    moments = replace(found.moments, is_checked=resolves_all(found.moments))
    if not moments.is_checked:  # asked first, as filling rows in memory is a pass of its own
        moments = resolving_all(filled(source, found.model), moments)
    gappy = np.flatnonzero(found.unseen.diagonal())
    root = widened(square_root(found.unseen[np.ix_(gappy, gappy)]), gappy, source.n_columns)
    return moments.with_rows(root * (found.model.scale / moments.units))


def _fit_products(moments: Moments, settings: Settings) -> Fit:
    return Fit(fit_summary(moments, settings), moments)


def _fit_with_unseen(source: Source, unseen: Array, settings: Settings) -> Fit:
    """With too many columns for cross products, only each column's own conditional variance is added."""
    moments = source.moments(cross_products=False)
    moments = replace(moments, squares=moments.squares + (unseen / moments.units) ** 2)
    plan = choose(source, settings, routes=(Gram, Krylov))  # cross products would not have these norms
    return Fit(principal_components(source, settings, plan, moments).decomposition, moments)
