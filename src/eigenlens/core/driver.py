"""A whole fit as users ask for it: any rule for the number of components, with or without gaps."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ..errors import NotFiniteError
from . import crossval, keep
from .fit import fit
from .gaps.rounds import filled, fit_with_gaps
from .gaps.survey import Survey
from .model import Model
from .moments import Moments
from .settings import Settings
from .sources.base import Source


class Outcome(NamedTuple):
    model: Model
    moments: Moments
    survey: Survey | None = None  # if there were gaps


def fit_source(source: Source, settings: Settings, impute: bool) -> Outcome:
    if settings.keep is keep.CROSS_VALIDATED:
        gap_model = fit_source(source, replace(settings, keep=keep.fixed(1)), impute).model.gaps
        errors = crossval.prediction_errors(source if gap_model is None else filled(source, gap_model), settings)
        settings = replace(settings, keep=keep.fixed(crossval.best_count(errors)))
    try:
        return Outcome(*fit(source, settings))
    except NotFiniteError as error:
        if not (impute and error.is_gap and error.can_impute):
            raise
    fitted, survey = fit_with_gaps(source, settings)
    return Outcome(*fitted, survey)
