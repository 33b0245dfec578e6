"""From a source to a model. `PCA`, `analyze` and the command all fit here."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ..errors import NotFiniteError
from ..matrix.moments import Moments
from ..matrix.source import Source
from ..methods import crossval, pca
from ..methods.missing.fitting import filled, fit_incomplete
from ..methods.missing.survey import Survey
from ..solvers import rank
from ..solvers.problem import Settings
from .model import Model, Schema


class Fitted(NamedTuple):
    model: Model
    moments: Moments
    survey: Survey | None = None  # of the missing values, if there were any


def fit_model(source: Source, schema: Schema, settings: Settings) -> Fitted:
    if settings.rule is rank.CROSS_VALIDATED:
        imputer = _fit(source, schema, replace(settings, rule=rank.fixed(1))).model.imputer
        errors = crossval.prediction_errors(source if imputer is None else filled(source, imputer), settings)
        settings = replace(settings, rule=rank.fixed(crossval.best_count(errors)))
    return _fit(source, schema, settings)


def _fit(source: Source, schema: Schema, settings: Settings) -> Fitted:
    """Most data is complete, and the fit's first pass shows whether it is."""
    try:
        decomposition, moments = pca.fit(source, settings)
        return Fitted(Model(schema, (), decomposition), moments)
    except NotFiniteError as error:
        if not (schema.missing == "impute" and error.is_gap and error.can_impute):
            raise
    imputer, (decomposition, moments), survey = fit_incomplete(source, settings)
    return Fitted(Model(schema, (imputer,), decomposition), moments, survey)
