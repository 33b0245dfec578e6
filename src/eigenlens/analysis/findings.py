"""A study's statistics, each computed when first asked for and then kept."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..dataset.categories import by_variable, level_coordinates
from ..dataset.roles import other_way_round
from ..errors import UndefinedError, Wording, worded
from ..io.outputs import Outputs
from ..model.file import Contents, Limits
from . import annotation, cautions, rows, suggest, variables
from .advice import Advice, advise
from .calibration import calibrated
from .limits import fitted_limits, with_new_rows
from .loadings import write_loadings
from .overview import Effect, Overview
from .particulars import particulars
from .rotation import Rotation, rotate
from .saved import SavedModel
from .study import Study
from .supplementary import Supplementary, supplementary

HELD_SCORES = 2**22


class Findings:
    def __init__(self, study: Study, fitted_rows: bool = True) -> None:
        self.study, self.decomposition, self.fitted_rows = study, study.decomposition, fitted_rows

    @cached_property
    def suggestions(self) -> tuple[dict[str, int], dict[str, str]]:
        return suggest.quick(self.decomposition)

    @cached_property
    def _textbook(self) -> Limits:
        """Those by which the fitted rows are judged."""
        study, pca = self.study, self.study.judge
        source = study.judging_source if self.fitted_rows and pca.residual_spectrum is None else None
        return fitted_limits(pca, study.request.confidence, source, None if study.group else study.moments)

    @cached_property
    def unscreened(self) -> Findings:
        """With T² and Q measured by the fit that is reported and saved, even if a group of rows hides in it."""
        return Findings(replace(self.study, screened=False)) if self.study.group else self

    @cached_property
    def limits(self) -> Limits:
        textbook = with_new_rows(self.unscreened._textbook, self.study.focus)
        return calibrated(textbook, self.study.focus, self.study.completed_sample()) if self.fitted_rows else textbook

    @cached_property
    def adequacy(self) -> variables.Adequacy | str:
        """The statistics, or why there are none."""
        try:
            return variables.adequacy(self.study)
        except UndefinedError as error:
            return str(error)

    @cached_property
    def rotation(self) -> Rotation | None:
        method = self.study.request.rotate
        return None if method is None else rotate(self.study.focus, method)

    @property
    def score_map(self) -> Array | None:
        return None if self.rotation is None else self.rotation.score_map

    @cached_property
    def whole(self) -> Overview:
        """Of every row."""
        study, pca = self.study, self.decomposition
        are_few = study.prepared.is_held and pca.count * pca.k <= HELD_SCORES
        limits = self.limits if study.dataset.tally.rows > pca.count and not study.group else self._textbook
        return Overview(study, limits, self.score_map, list(study.prepared.batches()) if are_few else None)

    @cached_property
    def overview(self) -> Overview:
        """For the summary, which does not read a large table again: of every row, or else of a sample."""
        if self.whole.batches is not None:
            return self.whole
        return Overview(self.study, self._textbook, self.score_map, self.study.sampled_batches)

    @cached_property
    def overlooked(self) -> list[Effect]:
        return self.overview.overlooked(self.study.sampled_batches)

    @cached_property
    def supplementary(self) -> Supplementary:
        """With the categories that take part in the fit."""
        read = partial(self.study.scored, residuals=False)
        return supplementary(self.study, read, self.score_map, ("group", "category"))

    @cached_property
    def advice(self) -> Advice | None:
        return advise(self.study, self.overview.batches or ())

    @cached_property
    def _dominant_rows(self) -> list[list[Wording]]:
        return cautions.dominant_rows(self.overview, self.whole)

    def cautions(self, for_command: bool = False) -> list[str]:
        study, dataset, odd = self.study, self.study.dataset, self.overview.odd
        minds_outliers = self.decomposition.method != "robust"
        dominant = self._dominant_rows if minds_outliers else []
        with_options = filter(
            None, [other_way_round(dataset.table, dataset.roles), cautions.hidden_group(self.overview), *dominant]
        )
        return (
            (dataset.clean.sheet.cautions if dataset.clean.sheet else [])
            + cautions.dominant_column(study)
            + [worded(parts, for_command) for parts in with_options]
            + cautions.close_eigenvalues(study.focus)
            + cautions.heavy_weights(self.decomposition)
            + cautions.tight_limits(odd.judged, odd.over, self._textbook) * (minds_outliers and not study.group)
        )

    @cached_property
    def saved(self) -> SavedModel:
        score_map = None
        if self.rotation is not None:  # with no weight on the components that were not rotated
            score_map = np.pad(self.rotation.score_map, ((0, self.decomposition.k - self.study.focus.k), (0, 0)))
        return SavedModel(Contents(self.study.model, self.limits, rotation=score_map))

    def write_loadings(self, path: str | os.PathLike[str], outputs: Outputs) -> None:
        write_loadings(self.decomposition, self.study.names, self.rotation, path, outputs)

    def write_scores(self, path: str | os.PathLike[str], outputs: Outputs, as_vector: str | None = None) -> None:
        annotation.write_scores(self.study, rows.scores(self.study, self.score_map, as_vector=as_vector), path, outputs)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers. What is undefined for this data is left out, and `absent` says why."""
        study, pca, tally = self.study, self.decomposition, self.study.dataset.tally
        correlations, (suggested, unanswered) = pca.correlations, self.suggestions
        absent = {f"suggested.{name}": reason for name, reason in unanswered.items()}
        absent |= {f"limits.{name}": reason for name, reason in self.limits.absent.items()}
        result: dict[str, Any] = {
            "rows": pca.count,
            "columns": study.names,
            "set_aside": study.dataset.roles.set_aside,
            "constant_columns": study.constant,
            "missing_cells": study.missing_cells,
            "mostly_estimated_rows": study.mostly_estimated,
            "dropped_rows": tally.dropped,
            "empty_rows": tally.empty,
            "read_as": study.dataset.table.read_as,
            "excluded_rows": list(study.dataset.clean.exclusion.names),
            "preprocess": list(study.steps),
            "method": pca.method,
            "standardized": study.standardized,
            "n_components": pca.k,
            "n_components_reason": study.why_this_many,
            "solver": pca.solver,
            "explained_variance_ratio": pca.variance_ratios[: pca.k].tolist(),
            "variables": {
                "correlations": correlations.tolist(),
                "cos2": (correlations**2).tolist(),
            },
            "suggested": suggested,
            "limits": {name: value for name, value in self.limits._asdict().items() if isinstance(value, float | int)},
            "cautions": self.cautions(for_command=True),
        }
        if why := pca.undefined.get("spectrum"):
            absent["signal_components"] = why
        else:
            result["signal_components"] = study.signal
        if why := pca.undefined.get("weights"):
            absent["components"] = absent["variables.contributions"] = why
        else:
            result["components"] = pca.components.tolist()
            result["variables"]["contributions"] = variables.contributions(pca).tolist()
        result |= particulars(pca)
        if pca.total_deviation < 1e150:
            result["eigenvalues"] = pca.eigenvalues.tolist()
        else:
            absent["eigenvalues"] = "they are too large for float64"
        if isinstance(self.adequacy, str):
            absent["adequacy"] = self.adequacy
        else:
            result["adequacy"] = {name: value for name, value in self.adequacy._asdict().items() if value is not None}
            if self.adequacy.kmo is None:
                absent["adequacy.kmo"] = "no two columns are correlated"
        if self.rotation:
            result["rotated_loadings"] = self.rotation.loadings.tolist()
            result["rotated_correlations"] = self.rotation.correlations.tolist()
            result["rotated_variance_ratio"] = self.rotation.variance_ratios.tolist()
        if categories := study.prepared.categories:
            levels, coordinates = study.names[len(study.prepared.numeric) :], level_coordinates(pca, categories)
            result["levels"] = dict(zip(levels, coordinates.tolist(), strict=True))
            if "components" in result:
                shares = by_variable(variables.contributions(pca), categories)
                result["variable_contributions"] = dict(zip(study.variables, shares.tolist(), strict=True))
        if group := study.group:
            result["hidden_group"] = {
                "component": group.component + 1, "variance_share": group.variance_share, "row_share": group.row_share,
                "t2_limit": self._textbook.t2, "q_limit": self._textbook.q,
            }  # fmt: skip
        if self.advice:
            result["advice"] = {
                "why": self.advice.why,
                "command": self.advice.followed(study.request).repeated(study.dataset.table, True),
            }
        return result | {"absent": absent}
