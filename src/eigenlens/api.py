"""`analyze`, and the `Analysis` that it returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any, Generic, NamedTuple, Unpack, overload

import numpy as np
import polars as pl

from .analysis import annotation, rows, suggest, variables
from .analysis.bootstrap import bootstrap
from .analysis.findings import Findings
from .analysis.fitting import run
from .analysis.rotation import rotate
from .analysis.saved import SavedModel
from .analysis.study import component_names
from .analysis.supplementary import centroid_cos2
from .analysis.tables import Data, FilePath, Frame, NewFrame, Tables
from .arrays import Array, Floats
from .dataset.categories import by_variable, level_coordinates
from .dataset.request import Request
from .dataset.roles import Choice
from .errors import EigenlensError, UndefinedError
from .io.outputs import Outputs
from .io.table import Reading, ReadingOptions
from .methods import crossval
from .model.file import Limits
from .model.methods import Method
from .model.model import Missing
from .report import summary
from .report.text import Text

if TYPE_CHECKING:
    from .report.plots import Plots

Names = Iterable[str] | str


class Options(ReadingOptions, total=False):
    """The keywords of `analyze`."""

    standardize: bool | None
    columns: Names
    exclude: Names
    labels: Names
    categorical: Names
    weights: str | None
    preprocess: Names
    metadata: Data | None
    exclude_rows: Iterable[str | int] | str | int
    method: str
    n_nonzero: int | Sequence[int] | None
    kernel: str | None
    gamma: float | None
    degree: float | None
    n_landmarks: int | None
    missing: Missing
    rotate: str | None
    confidence: float
    ddof: float
    device: str | None
    scheduler: str | None


@overload
def analyze(data: Frame, n_components: float | str | None = None, **options: Unpack[Options]) -> Analysis[Frame]: ...
@overload
def analyze(
    data: Data, n_components: float | str | None = None, **options: Unpack[Options]
) -> Analysis[pl.DataFrame]: ...
def analyze(
    data: Data,
    n_components: float | str | None = None,
    *,
    standardize: bool | None = None,
    columns: Names = (),
    exclude: Names = (),
    labels: Names = (),
    categorical: Names = (),
    weights: str | None = None,
    preprocess: Names = (),
    metadata: Data | None = None,
    exclude_rows: Iterable[str | int] | str | int = (),
    method: str = "pca",
    n_nonzero: int | Sequence[int] | None = None,
    kernel: str | None = None,
    gamma: float | None = None,
    degree: float | None = None,
    n_landmarks: int | None = None,
    missing: Missing = "impute",
    rotate: str | None = None,
    confidence: float = 0.95,
    ddof: float = 1,
    device: str | None = None,
    scheduler: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Analysis[Any]:
    """Find the principal components of a table, as a textbook would.

    Parameters
    ----------
    data
        A path, URL or list of paths, a data frame, an array, a sparse matrix or batches of those, with one row per
        observation.
    n_components
        A count, a fraction of the variance, or one of "kaiser", "broken-stick", "parallel", "mle", "gavish-donoho" and
        "cv". By default, enough for 95%: at least 2 and at most 50.
    standardize
        Give every column the same weight, whatever its units. That is the default, but for embeddings and genotypes.
    columns, exclude, labels
        Names of columns to analyse (and no others), to leave out, and to carry along as labels. By default text, dates,
        ids and class labels are carried along, and all other columns are analysed. Wherever columns are named,
        "q*" is a pattern, and "g5..g9" a range.
    categorical
        Names of columns of categories that take part in the fit. A table of categories alone needs none.
    weights
        The name of a column that counts repeats of each row.
    preprocess
        Steps before centring and standardising, in order, such as ["log-cpm", "top:500"]. The model keeps them.
    metadata
        A sample sheet, as a path or a frame. It is joined by id, and its columns become labels.
    exclude_rows
        Rows that are scored but not fitted: ids, patterns such as "QC*", "batch=3", or places such as "line:12".
    method
        "pca"; "robust", which outliers cannot pull; "sparse", with few variables in each component; or "kernel".
    n_nonzero
        For "sparse": the variables in every component, or in each. By default it is chosen from the data.
    kernel, gamma, degree, n_landmarks
        For "kernel": as in `KernelPCA`, but the default is "rbf" with a width chosen from the data.
    missing
        Estimate gaps, drop the rows that have any, or refuse them.
    rotate
        "varimax", "promax" or "oblimin". The rotated scores are then added to `scores` and to the saved model.
    confidence
        Of the limits for T² and Q.
    ddof
        Variances divide by n - ddof. FactoMineR uses 0.
    device, scheduler
        A PyTorch device to stream the rows through, or the address of a Dask scheduler whose workers see the file.
    **reading
        Overrides for reading a file: `separator`, `decimal`, `encoding`, `header`, `skip`, `sheet`, `gap_markers`,
        `transpose`, `layer`.

    Examples
    --------
    >>> result = analyze("example:iris")
    >>> result.eigenvalues.round(4)
    array([2.9185, 0.914 ])
    >>> result.set_aside
    {'Species': 'text'}
    """
    tables = Tables(data)
    choice = Choice(_names(columns), _names(exclude), _names(labels), weights, _names(categorical))
    request = Request(
        n_components, standardize, ddof, missing, rotate, confidence, choice, Reading.of(**reading), device, scheduler,
        _names(preprocess), metadata, tuple(map(tables.handle_of, _names(exclude_rows))),
        Method(method, n_nonzero, kernel, gamma, degree, n_landmarks),
    )  # fmt: skip
    findings = Findings(run(data, request))
    _ = findings.rotation  # a wrong name fails here, not at first use
    return Analysis(findings, tables)


def _names(names: Any) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int) else () if names is None else tuple(names)


class Rotated(NamedTuple, Generic[Frame]):
    """Tables for rotated components RC1, RC2, ..."""

    loadings: Frame
    scores: Frame
    correlations: Frame


class Bootstrap(NamedTuple, Generic[Frame]):
    """Tables of estimates, each with the `low` and `high` end of its interval."""

    eigenvalues: Frame
    loadings: Frame


class Analysis(Generic[Frame]):
    """The result of `analyze`. Print it for a summary.

    Tables are computed when first asked for, and come in the frame library of the data (Polars for a path or an array).
    Those about rows read the data again, so it must not change in the meantime.
    """

    def __init__(self, findings: Findings, tables: Tables) -> None:
        self._findings, self._study, self._pca, self._tables = (
            findings,
            findings.study,
            findings.decomposition,
            tables,
        )

    # What was analysed

    @property
    def n_rows(self) -> int:
        """How many rows were analysed."""
        return self._pca.count

    @property
    def columns(self) -> list[str]:
        """The names of the analysed columns: those that the steps keep, and then each level, as in "region=north"."""
        return list(self._study.names)

    @property
    def set_aside(self) -> dict[str, str]:
        """Each other column, and why it was not analysed."""
        return dict(self._study.dataset.roles.set_aside)

    @property
    def excluded_rows(self) -> list[str]:
        """The ids or places of the rows that were scored but not fitted; the first 10,000 of more."""
        return list(self._study.dataset.clean.exclusion.names)

    @property
    def constant_columns(self) -> list[str]:
        """Analysed columns that do not vary, and so have no weight."""
        return self._study.constant

    @property
    def missing_cells(self) -> int:
        """How many gaps were estimated, or were in the rows dropped."""
        return self._study.missing_cells

    @cached_property
    def filled(self) -> Frame:
        """The labels and the analysed columns, in their original units, with each gap estimated."""
        return self._tables.by_row(self._study, partial(rows.filled, self._study))

    @cached_property
    def covariance_matrix(self) -> Frame:
        """Of the analysed columns, in their own units."""
        return self._by_variable(variables.covariance_matrix(self._study), self.columns)

    @cached_property
    def correlation_matrix(self) -> Frame:
        """Of the analysed columns."""
        return self._by_variable(variables.correlation_matrix(self._study), self.columns)

    @property
    def adequacy(self) -> variables.Adequacy | None:
        """KMO and Bartlett's test; None where they are undefined (see `absent`)."""
        return None if isinstance(self._findings.adequacy, str) else self._findings.adequacy

    @property
    def absent(self) -> dict[str, str]:
        """Each statistic that is undefined for this data, and why."""
        others = {f"supplementary.{name}": why for name, why in self._findings.supplementary.absent.items()}
        return self.to_dict()["absent"] | others

    # How many components

    @property
    def n_components(self) -> int:
        """How many components are kept."""
        return self._pca.k

    @property
    def signal_components(self) -> int:
        """How many components stand above noise, by parallel analysis. It may be 0."""
        return self._study.signal

    @property
    def eigenvalues(self) -> Array:
        """The variance along each kept component."""
        return self._pca.eigenvalues

    @property
    def explained_variance_ratio(self) -> Array:
        """Each kept component's share of the total variance."""
        return self._pca.variance_ratios[: self._pca.k].copy()

    @cached_property
    def variance(self) -> Frame:
        """Every known eigenvalue, its share, and the RMS error of a prepared cell rebuilt from that many components."""
        pca, shares = self._pca, self._pca.variance_ratios
        error = pca.total_deviation * np.sqrt(pca.residual_ratios * (1 - pca.ddof / pca.weight) / len(self.columns))
        return self._tables.of(
            {
                "component": component_names(len(shares)),
                "eigenvalue": shares * pca.total_deviation * pca.total_deviation,
                "share": shares,
                "cumulative": np.cumsum(shares),
            }
            | ({} if "reconstruction" in pca.undefined else {"reconstruction_error": error})
        )

    @property
    def suggested(self) -> dict[str, int]:
        """How many components each quick rule would keep."""
        return dict(self._findings.suggestions[0])

    def suggest(self, rule: str) -> int:
        """How many components one rule would keep, however long that takes to find."""
        return suggest.at_any_cost(self._study, rule)

    @cached_property
    def cross_validation(self) -> Frame:
        """The squared error in predicting held-out cells with k components, relative to predicting the mean."""
        self._pca.require("cross-validation")
        errors = crossval.prediction_errors(self._study.source, self._study.settings)
        return self._tables.of({"k": np.arange(len(errors)), "error": errors})

    # What the components mean

    @cached_property
    def components(self) -> Frame:
        """The weights that make each score from the prepared variables. Each column has unit length."""
        self._pca.require("weights")
        return self._by_variable(self._pca.components.T)

    @cached_property
    def loadings(self) -> Frame:
        """`components` times their standard deviations. For standardised data, these equal `correlations`."""
        return self._by_variable(self._pca.loadings)

    @cached_property
    def correlations(self) -> Frame:
        """Between each variable and each component."""
        return self._by_variable(self._pca.correlations)

    @cached_property
    def cos2(self) -> Frame:
        """The share of each variable's variance that each component shows."""
        return self._by_variable(self._pca.correlations**2)

    @cached_property
    def contributions(self) -> Frame:
        """Each variable's percentage of each component."""
        return self._by_variable(variables.contributions(self._pca))

    @cached_property
    def communalities(self) -> Frame:
        """The share of each variable's variance that the kept components show together."""
        return self._by_variable(self._pca.communalities[:, None], ["communality"])

    @property
    def formulas(self) -> list[str]:
        """Each component as a sum of its largest terms. z(x) is x standardised."""
        return [variables.formula(self._pca, self._study.names, component) for component in range(self._pca.k)]

    def rotated(self, method: str = "varimax") -> Rotated[Frame]:
        """The components turned by "varimax", "promax" or "oblimin": those asked for, or else those above noise."""
        rotation, study = rotate(self._study.focus, method), self._study
        names = component_names(rotation.loadings.shape[1], "RC")

        def scores() -> Iterable[rows.Results]:
            return (rows.Results(batch, values[names]) for batch, values in rows.scores(study, rotation.score_map))

        between = self._tables.matrix({"component": names}, rotation.correlations, names)
        return Rotated(self._by_variable(rotation.loadings, names), self._tables.by_row(study, scores), between)

    @cached_property
    def supplementary_variables(self) -> Frame:
        """The correlation of each numeric label with each component."""
        names, _, found, _, _ = self._findings.supplementary
        return self._tables.matrix({"variable": list(found)}, np.reshape(list(found.values()), (-1, len(names))), names)

    def categories(self, statistic: str = "centroids") -> Frame:
        """For each category of each grouping label: its "centroids", "cos2" or "v_tests" on the components.

        Categories that take part in the fit are among them. With `rotate`, all but "cos2" cover RC1, RC2, ... too.
        """
        if statistic not in ("centroids", "cos2", "v_tests"):
            raise EigenlensError(f"statistic={statistic!r} must be 'centroids', 'cos2' or 'v_tests'.")
        names, _, _, found, _ = self._findings.supplementary
        keys = {
            "label": [label for label, each in found.items() for _ in each.names],
            "category": [name for each in found.values() for name in each.names],
        }
        if statistic == "cos2":
            names, values = names[: self._pca.k], list(centroid_cos2(self._study, found).values())
        else:
            values = [getattr(each, statistic) for each in found.values()]
        return self._tables.matrix(keys, np.concatenate([np.empty((0, len(names))), *values]), names)

    @cached_property
    def eta_squared(self) -> Frame:
        """The share of each component's variance that lies between the categories of each grouping label."""
        names, _, _, found, _ = self._findings.supplementary
        values = np.reshape([each.eta_squared for each in found.values()], (-1, len(names)))
        return self._tables.matrix({"label": list(found)}, values, names)

    @cached_property
    def levels(self) -> Frame:
        """For each level of the categories in the fit: its share of the rows, and their mean scores."""
        found = self._study.prepared.categories
        keys = {
            "variable": [category.name for category in found for _ in category.levels],
            "level": [level for category in found for level in category.levels],
            "share": [share for category in found for share in category.shares.tolist()],
        }
        return self._tables.matrix(keys, level_coordinates(self._pca, found))

    @cached_property
    def variable_contributions(self) -> Frame:
        """`contributions`, with those of a category's levels added up."""
        values = by_variable(variables.contributions(self._pca), self._study.prepared.categories)
        return self._tables.matrix({"variable": self._study.variables}, values)

    # How sure

    @property
    def cautions(self) -> list[str]:
        """Reasons to doubt a component: near ties, and single rows or columns that decide one."""
        return self._findings.cautions()

    def bootstrap(self, draws: int = 500, level: float = 0.95, seed: int = 0) -> Bootstrap[Frame]:
        """Intervals for the population's eigenvalues and loadings, from resampled rows."""
        self._pca.require("bootstrap")
        (low, high), loadings = bootstrap(self._study, draws, level, seed)
        names, d = component_names(self._pca.k), len(self.columns)
        return Bootstrap(
            self._tables.of({"component": names, "eigenvalue": self.eigenvalues, "low": low, "high": high}),
            self._tables.of(
                {
                    "component": np.repeat(names, d),
                    "variable": self.columns * len(names),
                    "loading": self._pca.loadings.T.ravel(),
                    "low": loadings[0].T.ravel(),
                    "high": loadings[1].T.ravel(),
                }
            ),
        )

    # The rows

    @cached_property
    def scores(self) -> Frame:
        """Each row's labels and its coordinates PC1, PC2, ..."""
        return self._tables.by_row(self._study, partial(rows.scores, self._study, self._findings.score_map))

    @overload
    def row_cos2(self) -> Frame: ...
    @overload
    def row_cos2(self, data: NewFrame, **reading: Unpack[ReadingOptions]) -> NewFrame: ...
    @overload
    def row_cos2(self, data: Data, **reading: Unpack[ReadingOptions]) -> pl.DataFrame: ...
    def row_cos2(self, data: Data | None = None, **reading: Unpack[ReadingOptions]) -> Any:
        """The share of each row's squared distance from the centre that each component shows; of new rows, if given."""
        if data is None:
            return self._tables.by_row(self._study, partial(rows.cos2, self._study))
        study = self.model.new_rows(data, **reading)
        return Tables(data).by_row(study, partial(rows.cos2, study))

    @cached_property
    def row_contributions(self) -> Frame:
        """Each row's percentage of each component's variance."""
        return self._tables.by_row(self._study, partial(rows.contributions, self._study))

    @property
    def limits(self) -> Limits:
        """For T² and Q, of fitted and of new rows."""
        return self._findings.limits

    @cached_property
    def distances(self) -> Frame:
        """Each row's T² and Q, and whether they are over their limits."""
        study = self._findings.unscreened.study
        return self._tables.by_row(study, partial(rows.distances, study, self.limits))

    @cached_property
    def odd_rows(self) -> Frame:
        """The rows over a limit, with the variables responsible. If a group hides, they are judged without it."""
        limits = self._findings.whole.limits
        if limits.t2 is None and limits.q is None:
            raise UndefinedError(f"There are no limits: {limits.absent['t2']}. Keep fewer components.")
        return self._tables.by_row(self._study, partial(rows.odd, self._study, limits), with_places=True)

    def distance_contributions(
        self, row: int | str, data: Data | None = None, **reading: Unpack[ReadingOptions]
    ) -> Frame:
        """Each variable's part in one row's T² and Q. `row` is a label, or the place or index in `odd_rows`."""
        study = self._study if data is None else self.model.new_rows(data, **reading)
        place = (self._tables if data is None else Tables(data)).place_of(row)
        parts = rows.variable_contributions(study, rows.find(study, place).numbers)
        return self._by_variable(np.concatenate(parts).T, ["T2", "Q"])

    # New rows, and outputs

    @property
    def model(self) -> SavedModel:
        """The fit on its own, as `load` would return it."""
        return self._findings.saved

    @overload
    def transform(self, data: NewFrame, **reading: Unpack[ReadingOptions]) -> NewFrame: ...
    @overload
    def transform(self, data: Array, **reading: Unpack[ReadingOptions]) -> Floats: ...
    @overload
    def transform(self, data: Data, **reading: Unpack[ReadingOptions]) -> pl.DataFrame: ...
    def transform(self, data: Data, **reading: Unpack[ReadingOptions]) -> Any:
        """The scores of new (supplementary) rows."""
        return self.model.transform(data, **reading)

    @overload
    def monitor(self, data: NewFrame, **reading: Unpack[ReadingOptions]) -> NewFrame: ...
    @overload
    def monitor(self, data: Data, **reading: Unpack[ReadingOptions]) -> pl.DataFrame: ...
    def monitor(self, data: Data, **reading: Unpack[ReadingOptions]) -> Any:
        """The new rows that are over a limit, with the variables responsible."""
        return self.model.monitor(data, **reading)

    def monitor_report(self, data: Data, path: FilePath, **reading: Unpack[ReadingOptions]) -> None:
        """Write one HTML file, which works offline, with control charts of the new rows and their episodes."""
        self._outputs().check(path)
        self.model.monitor_report(data, path, **reading)

    def annotate(self, data: Any) -> None:
        """Put the results into an AnnData as scanpy does: `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`."""
        annotation.annotate(self._study, rows.scores(self._study), data)

    def save(self, path: FilePath | IO[bytes]) -> None:
        """Write the model as an .npz file for `load`. That of a kernel holds training rows; no other does."""
        with self._outputs() as outputs:
            self.model.write(path, outputs)

    def write_scores(self, path: FilePath, as_vector: str | None = None) -> None:
        """Stream the scores to a .csv, .tsv, .jsonl, .parquet, .arrow, .xlsx, .npy or .h5ad file.

        `as_vector` names one column of float32 vectors, which then takes the place of PC1, PC2, ...
        """
        with self._outputs() as outputs:
            self._findings.write_scores(path, outputs, as_vector)

    def write_loadings(self, path: FilePath) -> None:
        """Write the loadings and communalities; in an .xlsx file, sorted and shaded as a table for a paper."""
        with self._outputs() as outputs:
            self._findings.write_loadings(path, outputs)

    def to_dict(self) -> dict[str, Any]:
        """What `eigenlens fit --json` prints."""
        return self._findings.to_dict()

    @cached_property
    def plot(self) -> Plots:
        """Matplotlib plots, such as `plot.scree()` and `plot.biplot()`."""
        from .report.plots import Plots

        return Plots(self._findings, tables=self._tables)

    def report(self, path: FilePath) -> None:
        """Write one HTML file, which works offline, with the findings, plots and tables. It holds the data too."""
        from .report.page import write_report

        with self._outputs() as outputs:
            write_report(self.plot, path, outputs)

    def explain(self) -> Text:
        """The method step by step, with this table's own numbers."""
        from .report.steps import explain

        return explain(self._study)

    def summary(self) -> Text:
        """What `eigenlens fit` prints."""
        return summary.summarize(self._findings)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        from .report.page import notebook_view

        return notebook_view(self._findings)

    def _by_variable(self, values: Array, names: list[str] | None = None) -> Frame:
        return self._tables.matrix({"variable": self.columns}, values, names)

    def _outputs(self) -> Outputs:
        return Outputs(self._study.paths)
