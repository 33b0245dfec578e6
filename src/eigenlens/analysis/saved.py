"""A fitted model on its own: saving it, loading it, and applying it to new tables."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np
import polars as pl

from ..arrays import Array, Floats
from ..data.frames import column_names, library_of
from ..data.inputs import is_anndata, is_xarray
from ..data.projection import Projection
from ..dataset.dataset import dataset_of
from ..dataset.prepared import Prepared
from ..dataset.request import Request
from ..dataset.roles import Roles, guess
from ..errors import InputTypeError, Option, UndefinedError, Wording, listed
from ..io.genotypes import for_model
from ..io.outputs import Outputs
from ..io.table import Reading, ReadingOptions, Table
from ..model import file as modelfile
from ..model.file import Limits
from ..model.model import Missing
from . import rows
from .episodes import SHOWN_EPISODES, Episodes
from .limits import limits
from .study import Study, component_names
from .tables import Data, NewFrame, Tables, is_table
from .trace import Trace

if TYPE_CHECKING:
    from ..estimators.saved import SavedEstimator
    from ..report.model_plots import ModelPlots

MOST_CARRIED = 100  # columns of numbers that are not the model's; more than this are surely not labels


class NewRowOptions(ReadingOptions, total=False):
    missing: Missing | None


class SavedModel:
    """What `load` returns: a model with its column names and limits, and no rows unless it is a kernel model.

    Its methods take a path, a data frame or an array. Columns are matched by name where both sides have names, and
    other columns come back as labels. Keyword arguments are `missing` and those for reading a file, as in `analyze`.
    """

    def __init__(self, contents: modelfile.Contents) -> None:
        self.contents = contents

    @staticmethod
    def of(projection: Projection) -> SavedModel:
        model = projection.model
        return SavedModel(modelfile.Contents(model, limits(model.decomposition, 0.95), projection.whiten))

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns that it takes, if they had any: the numbers, and then any categories."""
        schema = self.contents.model.schema
        return None if schema.names is None else [*schema.names, *(category.name for category in schema.categories)]

    @property
    def preprocess(self) -> list[str]:
        """The steps that it applies to raw rows."""
        return list(self.contents.model.recipe.steps)

    @property
    def components(self) -> Array:
        """Of shape (k, d)."""
        return self.contents.model.decomposition.components

    @property
    def eigenvalues(self) -> Array:
        """The variance along each component."""
        return self.contents.model.decomposition.eigenvalues

    @property
    def explained_variance_ratio(self) -> Array:
        """Each component's share of the total variance."""
        return self.contents.model.decomposition.variance_ratios[: self.contents.model.decomposition.k]

    @property
    def limits(self) -> Limits:
        """The limits for T² and Q, as they were fixed by the fit."""
        return self.contents.limits

    def estimator(self, missing: Literal["raise", "impute"] | None = None) -> SavedEstimator:
        """The model as a fitted step of a scikit-learn pipeline. Neither `fit` nor `clone` changes it."""
        from ..estimators.saved import SavedEstimator

        return SavedEstimator(self, missing)

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model as an .npz file, to a path or an open binary file."""
        with Outputs() as outputs:
            self.write(path, outputs)

    def write(self, path: str | os.PathLike[str] | IO[bytes], outputs: Outputs) -> None:
        if not isinstance(path, str | os.PathLike):
            return modelfile.write(self.contents, _binary(path, "write"))
        with outputs.file(path) as staged, staged.open("wb") as file:
            return modelfile.write(self.contents, file)

    @overload
    def transform(self, data: NewFrame, **options: Unpack[NewRowOptions]) -> NewFrame: ...
    @overload
    def transform(self, data: Array, **options: Unpack[NewRowOptions]) -> Floats: ...
    @overload
    def transform(self, data: Data, **options: Unpack[NewRowOptions]) -> pl.DataFrame: ...
    def transform(self, data: Data, **options: Unpack[NewRowOptions]) -> Any:
        """The scores of new rows: a table with their labels for a path or a frame, and an array for an array."""
        model = self.contents.model
        is_plain = self.contents.rotation is None and not (model.schema.gap_markers or model.recipe.steps)
        if is_plain and not (is_table(data) or options or is_anndata(data) or is_xarray(data)):
            return self._projection.scores(data)
        study = self.new_rows(data, **options)
        if is_table(data):
            return _warning(
                study, Tables(data).by_row(study, partial(self.scores, study)), study.prepared.unknown_levels()
            )
        return np.concatenate([each.values.to_numpy() for each in self.scores(study)])

    def inverse_transform(self, scores: Any) -> Floats:
        """An array of the rows that have these scores, in the original units if every step can be undone."""
        names = component_names(self.contents.model.decomposition.k)
        if library_of(scores) and set(names) <= set(column_names(scores)):
            scores = scores[names] if library_of(scores) == "pandas" else scores.select(names)
        elif self.contents.rotation is not None and np.ndim(scores) == 2:
            scores = np.asarray(scores)[:, : len(names)]
        return self._projection.reconstruct(scores)

    @overload
    def distances(self, data: NewFrame, **options: Unpack[NewRowOptions]) -> NewFrame: ...
    @overload
    def distances(self, data: Data, **options: Unpack[NewRowOptions]) -> pl.DataFrame: ...
    def distances(self, data: Data, **options: Unpack[NewRowOptions]) -> Any:
        """Each new row's T² and Q, and whether they are over the limits for new rows."""
        study = self.new_rows(data, **options)
        results = partial(rows.distances, study, self.limits.for_new_rows())
        return _warning(study, Tables(data).by_row(study, results), study.unchecked())

    @overload
    def monitor(self, data: NewFrame, **options: Unpack[NewRowOptions]) -> NewFrame: ...
    @overload
    def monitor(self, data: Data, **options: Unpack[NewRowOptions]) -> pl.DataFrame: ...
    def monitor(self, data: Data, **options: Unpack[NewRowOptions]) -> Any:
        """The new rows that are over a limit, with the variables responsible."""
        study = self.new_rows(data, **options)
        table = Tables(data).by_row(study, partial(self.odd_rows, study), with_places=True)
        return _warning(study, table, study.unchecked())

    def monitor_report(self, data: Data, path: str | os.PathLike[str], **options: Unpack[NewRowOptions]) -> None:
        """Write one HTML file, which works offline, with control charts of the new rows and their episodes."""
        from ..report.monitor_page import write_monitor_page

        study = self.new_rows(data, **options)
        episodes, trace = Episodes(SHOWN_EPISODES), Trace(study)
        with Outputs(study.paths) as outputs:
            outputs.check(path)
            for results in self.odd_rows(study, trace):
                episodes.add(rows.labelled(study, results, with_places=True).joined())
            write_monitor_page(study, self.limits, episodes, trace, path, outputs)

    @property
    def plot(self) -> ModelPlots:
        """Matplotlib plots, such as `plot.heatmap()` and `plot.scores(new_rows)`."""
        from ..report.model_plots import ModelPlots

        return ModelPlots(self)

    def new_rows(self, data: Data, missing: Missing | None = None, **reading: Unpack[ReadingOptions]) -> Study:
        """`applied_to`, for callers who get no summary: a warning says which rows were skipped."""
        study = self.applied_to(data, Reading.of(**reading), missing)
        for note in study.dataset.table.skipped:
            warnings.warn(f"{study.dataset.table.name}: {note}.", stacklevel=3)
        return study

    def scores(self, study: Study, as_vector: str | None = None) -> Iterator[rows.Results]:
        return rows.scores(study, self.contents.rotation, self.contents.whiten, as_vector)

    def odd_rows(self, study: Study, trace: Trace | None = None) -> Iterator[rows.Results]:
        if self.limits.t2_new is None and self.limits.q_new is None:
            raise UndefinedError(f"The model has no limits ({self.limits.absent['t2_new']}). Fit it on more rows.")
        return rows.odd(study, self.limits.for_new_rows(), trace.add if trace else None)

    def applied_to(self, data: Data, reading: Reading, missing: Missing | None = None) -> Study:
        """New rows under this model. Gaps are treated as in the fit, unless `missing` says otherwise."""
        markers = tuple(dict.fromkeys((*self.contents.model.schema.gap_markers, *reading.gap_markers)))
        layer = reading.layer or self.contents.model.schema.layer
        reading = replace(reading, expected=tuple(self.columns or ()), gap_markers=markers, layer=layer)
        request = Request(missing=missing or self.contents.model.schema.missing, reading=reading)
        table = for_model(request.open(data), reading.expected, self.contents.model.recipe)
        dataset = dataset_of(table, self._roles(table), request, is_new=True)
        model = self.contents.model
        prepared = Prepared(dataset, model.recipe, model.schema.categories)
        return Study(request, prepared, model.imputing(), monitored=self.limits.components)

    def _roles(self, table: Table) -> Roles:
        names, d, categories = self.columns, self.contents.model.recipe.width, self.contents.model.schema.categories
        table.settle(column for column, kind in enumerate(table.kinds) if kind == "empty" and column in table.unnamed)
        guessed, padding = guess(table), table.padding
        if names is not None and table.has_names:
            index = {name: column for column, name in enumerate(table.columns)}
            if absent := [name for name in names if name not in index]:
                turning: list[Wording] = [" If it has a row for each variable, pass ", Option("transpose", True), "."]
                raise table.error(
                    f"it lacks {listed(absent)}, which the model needs. It has {listed(table.columns, 12)}. Add or "
                    "rename columns.",
                    *turning * (len(absent) == len(names) and not table.options.transpose),
                )
            numbers = [index[name] for name in names[:d]]
            guessed |= {index[name]: ("", "category") for name in names[d:]}
        elif categories:
            raise table.error(f"the model finds its categories by name. Give a table with {listed(names or ())}.")
        else:
            numbers = [
                column
                for column, kind in enumerate(table.kinds)
                if kind in ("number", "empty") and column not in padding
            ]
            numbers = (
                numbers
                if len(numbers) == d
                else [column for column in range(len(table.columns)) if column not in guessed]
            )
            if len(numbers) != d:
                raise table.error(
                    f"it has {len(numbers)} columns of numbers, and the model has {d}. Without names on both sides, "
                    "give exactly those columns in order."
                )
        others = sorted(set(range(len(table.columns))) - set(numbers) - padding)
        carried = (
            others if len(others) - len(guessed) <= MOST_CARRIED else [column for column in others if column in guessed]
        )
        labels = {column: guessed[column][1] if column in guessed else "number" for column in carried}
        return Roles(numbers, labels, None, {table.columns[column]: "not in the model" for column in others})

    @property
    def _projection(self) -> Projection:
        return Projection(self.contents.model, self.contents.whiten)

    def __repr__(self) -> str:
        return "SavedModel({} components of {:,} columns)".format(*self.components.shape)


def _warning(study: Study, table: Any, cautions: list[str]) -> Any:
    for caution in cautions if study.dataset.tally.rows else ():  # a lazy result has read no rows yet
        warnings.warn(f"{study.dataset.table.name}: {caution}", stacklevel=3)
    return table


def _binary(file: Any, method: str) -> Any:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise InputTypeError(
            f"A model file needs a path or a file opened in binary mode, and got a {type(file).__name__}. "
            "For bytes, use io.BytesIO."
        )
    return file


def load(path: str | os.PathLike[str] | IO[bytes]) -> SavedModel:
    """Open a model written by `PCA.save`, `Analysis.save` or `eigenlens fit --model`: a path or an open binary file."""
    if isinstance(path, str | os.PathLike):
        return SavedModel(modelfile.read(Path(path).expanduser()))
    return SavedModel(modelfile.read(io.BytesIO(_binary(path, "read").read())))  # a download cannot seek
