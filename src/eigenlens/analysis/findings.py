"""A study's statistics, each computed when first asked for and then kept."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

import polars as pl

from ..errors import UndefinedError
from ..io.outputs import Outputs
from ..io.writers import Labelled
from . import modelfile, rows, suggest, uncertainty, variables
from .limits import Limits, limits
from .rotation import Rotation, rotate
from .saved import SavedModel
from .study import Study, component_names
from .supplementary import Supplementary, supplementary

QUICK_CELLS = 2**22  # a table up to this size may be read again for the plain summary


class Findings:
    def __init__(self, study: Study, fitted_rows: bool = True) -> None:
        self.study, self.model, self.fitted_rows = study, study.model, fitted_rows

    @cached_property
    def suggestions(self) -> tuple[dict[str, int], dict[str, str]]:
        return suggest.quick(self.model)

    @cached_property
    def limits(self) -> Limits:
        source = None if self.model.knows_all_shares or not self.fitted_rows else self.study.source
        return limits(self.model, self.study.request.confidence, source)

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
        return None if method is None else rotate(self.model, method)

    @cached_property
    def supplementary(self) -> Supplementary:
        return supplementary(self.study)

    @cached_property
    def _dominant_rows(self) -> list[str]:
        return uncertainty.dominant_rows(self.study)

    @cached_property
    def odd_count(self) -> int:
        return sum(rows.count_over(*rows.t2_and_q(self.model, each), self.limits) for each in self.study.scored())

    def cautions(self, quick: bool = False, with_limits: bool = True) -> list[str]:
        """With `quick`, those that would take another pass over a large table are not looked for."""
        may_read = not quick or self.study.dataset.table.cells <= QUICK_CELLS
        return (
            uncertainty.dominant_column(self.model, self.study.names)
            + (self._dominant_rows if may_read else [])
            + uncertainty.close_eigenvalues(self.model)
            + uncertainty.heavy_weights(self.model)
            + (
                uncertainty.tight_limits(self.model.count, self.odd_count, self.limits)
                if may_read and with_limits
                else []
            )
        )

    @cached_property
    def saved(self) -> SavedModel:
        study, rotation = self.study, self.rotation
        names = tuple(study.names) if study.dataset.table.has_names else None
        score_map = None if rotation is None else rotation.score_map
        missing, markers = study.request.missing, study.request.reading.gap_markers
        return SavedModel(modelfile.Contents(self.model, names, self.limits, False, missing, score_map, markers))

    def loadings_table(self) -> Labelled:
        parts = {"PC": variables.loadings(self.model)} | ({"RC": self.rotation.loadings} if self.rotation else {})
        columns = {
            name: column
            for prefix, values in parts.items()
            for name, column in zip(component_names(values.shape[1], prefix), values.T, strict=True)
        }
        return Labelled(pl.DataFrame({"variable": self.study.names}), pl.DataFrame(columns))

    def write_scores(self, path: str | os.PathLike[str], outputs: Outputs) -> None:
        rows.write(
            self.study, rows.scores(self.study, self.rotation.score_map if self.rotation else None), path, outputs
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers. What is undefined for this data is left out, and `absent` says why."""
        study, model, tally = self.study, self.model, self.study.dataset.tally
        correlations, (suggested, unanswered) = variables.correlations(model), self.suggestions
        absent = {f"suggested.{name}": reason for name, reason in unanswered.items()}
        absent |= {f"limits.{name}": reason for name, reason in self.limits.absent.items()}
        result: dict[str, Any] = {
            "rows": model.count,
            "columns": study.names,
            "set_aside": study.dataset.roles.set_aside,
            "constant_columns": study.constant,
            "missing_cells": study.missing_cells,
            "dropped_rows": tally.dropped,
            "empty_rows": tally.empty,
            "read_as": list(study.dataset.table.notes),
            "standardized": model.scaling.standardize,
            "n_components": model.k,
            "n_components_reason": study.why_this_many,
            "solver": model.solver,
            "explained_variance_ratio": model.shares[: model.k].tolist(),
            "components": model.components.tolist(),
            "variables": {
                "correlations": correlations.tolist(),
                "cos2": (correlations**2).tolist(),
                "contributions": variables.contributions(model).tolist(),
            },
            "suggested": suggested,
            "limits": {name: value for name, value in self.limits._asdict().items() if isinstance(value, float)},
            "cautions": self.cautions(quick=True),
        }
        if model.total < 1e150:
            result["eigenvalues"] = model.variances.tolist()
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
        return result | {"absent": absent}
