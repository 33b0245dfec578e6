"""From a table and a request to a study."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..dataset.audit import MOST_SAMPLED
from ..dataset.dataset import Dataset, dataset_of
from ..dataset.prepared import Prepared
from ..dataset.request import Request
from ..dataset.roles import assign
from ..dataset.sheet import Sheet, open_sheet, shared_id
from ..errors import EigenlensError, EmptyColumnsError, NotFiniteError, Option, listed
from ..io.table import Misjudged, NewMarks, Table
from ..model.model import Schema
from ..model.pipeline import fit_by
from ..preprocess.steps import SPECTRAL, STANDARDIZING, name_of, step
from ..solvers import rank
from ..solvers.problem import Settings
from ..solvers.rank import RankRule, Shape
from .study import DEFAULT_SHARE, FEWEST, MOST, Study, above_noise

WHOLE_SPECTRUM = 1500  # up to this many components, all eigenvalues are found: they cost little and say much


def _to_be_read(ratios: Array, shape: Shape) -> int:
    """Sparse components are for reading, and those within the noise have nothing to say."""
    signal = above_noise(ratios, shape)
    return min(max(signal + (signal == len(ratios)), FEWEST), MOST, shape.rank)


def _by_default(shares: Array, shape: Shape) -> int:
    k = min(max(rank.reaching(DEFAULT_SHARE, shares, shape), FEWEST), MOST, shape.rank)
    return k if k > len(shares) else max(1, min(k, int(np.count_nonzero(shares > shape.least_ratio * shares[0]))))


def run(data: Any, request: Request) -> Study:
    if request.n_components is None and isinstance(counts := request.method.n_nonzero, list | tuple):
        request = replace(request, n_components=len(counts))
    default = _to_be_read if request.method.method == "sparse" else _by_default
    rule = RankRule(default, MOST) if request.n_components is None else rank.rule(request.n_components)
    if rule.expected == 0:
        raise EigenlensError("An analysis needs at least 1 component. Ask for 1 or more.")
    if not 0.5 <= request.confidence < 1:
        raise EigenlensError(f"The confidence {request.confidence} must be at least 0.5 and below 1, such as 0.99.")
    steps = {name_of(text) for text in request.preprocess if step(text)}
    return _settled(request.open(data), rule, request, is_spectral=not steps.isdisjoint(SPECTRAL))


def _settled(table: Table, rule: RankRule, request: Request, is_spectral: bool) -> Study:
    choice, sheet, vectors = request.choice, None, table.profile["vectors"] > 0
    if request.metadata is not None:
        sheet = open_sheet(request.metadata)
        choice = replace(choice, labels=(*choice.labels, *shared_id(table, sheet)))
    roles = (assigned := partial(assign, table, choice, is_spectral, sheet.columns if sheet else ()))()
    while True:  # roles are guessed from the first rows, and the fit stands if its pass over the rest bears them out
        joined = None if sheet is None else Sheet.of(sheet, table, roles, choice.exclude)
        dataset = dataset_of(table, roles, request, sheet=joined)
        try:
            study = _fitted(dataset, rule, request)
        except Misjudged as error:
            table.settle(error.columns)
            roles = assigned()
            if roles.numbers == dataset.roles.numbers and not isinstance(error, NewMarks):
                raise
            continue
        rows_changed = dataset.revises_rows()
        if table.profile["vectors"][~vectors].any() and (spelled_out := request.with_vectors(table)) is not table:
            return _settled(spelled_out, rule, request, is_spectral)  # the first rows had none
        roles = assigned()
        if not rows_changed and roles == dataset.roles:
            return study


def _fitted(dataset: Dataset, rule: RankRule, request: Request) -> Study:
    table = dataset.table
    steps = (*table.steps, *(text for text in request.preprocess if text not in table.steps))
    standardize = table.standardizes if request.standardize is None else bool(request.standardize)
    standardize = standardize and "pareto" not in steps
    if steps and not dataset.names:
        raise table.error("it has no columns of numbers for the steps. Leave out ", Option("preprocess"), ".")
    if dataset.categorical:  # indicators have a scale of their own
        steps, standardize = steps + (STANDARDIZING,) * bool(standardize and dataset.names), False
    try:
        prepared = Prepared.fitted(dataset, steps, request.ddof)
        source, levels = prepared.source, tuple(len(category.levels) for category in prepared.categories)
        side = min(source.n_columns, source.n_rows or source.n_columns)
        if side <= WHOLE_SPECTRUM and rule is not rank.CROSS_VALIDATED and request.method.method != "kernel":
            rule = rule._replace(needs_all=True)
        weights = cache(partial(_some_weights, prepared))  # asked only after the first pass, which draws the sample
        if request.method.method != "kernel":
            rule = rule.seeing(lambda shape: shape.with_categories(levels).with_weights(weights()))
        settings = Settings(rule, True, standardize, request.ddof)
        names = tuple(dataset.names) if table.has_names or levels else None
        schema = Schema(names, request.missing, request.reading.gap_markers, prepared.categories, request.reading.layer)
        model, moments, survey = fit_by(request.method, source, schema, settings)
    except NotFiniteError as error:
        raise dataset.bad_cell(error.is_gap) from None
    except EmptyColumnsError as error:
        empty = [prepared.names[column] for column in error.columns]
        raise table.error(
            f"there are no values in {listed(empty)}. Pass ", Option("exclude", ",".join(empty[:8])), "."
        ) from None
    except EigenlensError as error:
        raise error.about(table.name, table.aside) from None
    gaps, mostly_estimated = (None, 0) if survey is None else (survey.cells, survey.mostly_missing)
    found = replace(model.decomposition, levels=levels)
    shape = found.shape.with_weights(weights()).with_gaps(1 if survey is None else survey.share)
    model = replace(model, decomposition=replace(found, noise_stretch=shape.noise_stretch)).after(prepared.recipe)
    return Study(request, prepared, model.imputing(), moments, gaps, mostly_estimated)


def _some_weights(prepared: Prepared) -> Array:
    if prepared.dataset.roles.weights is None:
        return np.ones(1)
    weights = np.concatenate([batch.numbers.weights for batch in prepared.sample() or prepared.batches()])
    return weights[weights > 0][:: 1 + len(weights) // MOST_SAMPLED]
