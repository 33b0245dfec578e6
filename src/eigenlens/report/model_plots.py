"""The plots of a model that holds no rows: a saved one, or a fitted `PCA`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from ..analysis.findings import Findings
from ..analysis.saved import SavedModel
from ..analysis.tables import Tables
from ..arrays import Array
from ..errors import EigenlensError, UndefinedError
from ..io.table import ReadingOptions, unique_names
from . import drawing
from .drawing import BLUE, GREY, RED, axis_title
from .plots import Plots, about_limits, distance_titles
from .variable_plots import VariablePlots


def _of_new_rows(name: str) -> Callable[..., Any]:
    def draw(self: ModelPlots, X: Any, *args: Any, **options: Any) -> Any:
        return getattr(self._of(X, options), name)(*args, **options)

    draw.__name__, draw.__doc__ = name, f"As `Plots.{name}`, for the rows `X`."
    return draw


class ModelPlots(VariablePlots):
    """Plots of rows take them as their first argument, with any keywords for reading a file."""

    def __init__(self, saved: SavedModel) -> None:
        model = saved.contents.model
        given, categories = model.schema.names or unique_names([""] * model.recipe.width), model.schema.categories
        names = [given[j] for j in model.recipe.kept]
        names += [name for category in categories for name in category.names]
        super().__init__(model.decomposition, names, categories, saved.limits.components)
        self._saved = saved

    def scores(
        self, X: Any = None, components: Sequence[int] | None = None, *, new: Any = None, ax: Any = None, **options: Any
    ) -> Any:
        """The region where the fitted rows lay and, as `Plots.scores`, any rows: `X`, or else `new`."""
        X, which = new if X is None else X, drawing.chosen(self._pca, components, 2, 3)
        if X is None and len(which) == 3:
            raise EigenlensError("The model holds no rows. Give some to draw, or choose two components.")
        ax = drawing.axes(ax, len(which) == 3)
        if len(which) < 3:
            key = f"Fitted region\n({100 * self._saved.limits.confidence:g}% if normal)"
            drawing.legend(ax, [self._region(ax, which)], [key])
        if X is not None:
            return self._of(X, options).scores(components, ax=ax, **options)
        drawing.crosshairs(ax)
        ax.set(xlabel=axis_title(self._pca, which[0]), ylabel=axis_title(self._pca, which[1]) if which[1:] else "")
        ax.margins(0.15)
        return drawing.finish(ax, "Scores")

    def distances(self, X: Any = None, *, new: Any = None, ax: Any = None, **options: Any) -> Any:
        """The limits for T² and Q of new rows and, as `Plots.distances`, any rows: `X`, or else `new`."""
        if (X := new if X is None else X) is not None:
            return self._of(X, options).distances(ax=ax, **options)
        limits = self._saved.limits.for_new_rows()
        if not (limits.t2 or limits.q):
            raise UndefinedError(f"The model has no limits ({limits.absent['t2_new']}). Fit it on more rows.")
        ax, (across, up) = drawing.axes(ax), distance_titles(limits.components)
        ax.set(xlim=(0, 2 * (limits.t2 or 1)), ylim=(0, 2 * (limits.q or 1)), xlabel=across, ylabel=up)
        inside = ax.fill_between([0, limits.t2 or 2], limits.q or 2, color=BLUE, alpha=0.1, linewidth=0)
        for limit, line, axis in ((limits.t2, ax.axvline, ax.xaxis), (limits.q, ax.axhline, ax.yaxis)):
            if limit:
                line(limit, color=RED, linestyle="--", linewidth=1)
            else:
                axis.set_visible(False)
        drawing.legend(ax, [inside], ["Within the limits"])
        return drawing.finish(ax, "Odd rows" + about_limits(limits, True))

    scores3d = _of_new_rows("scores3d")
    biplot = _of_new_rows("biplot")
    outlier_map = _of_new_rows("outlier_map")
    contributions = _of_new_rows("contributions")
    cloud = _of_new_rows("cloud")

    def _of(self, X: Any, options: dict[str, Any]) -> Plots:
        """It takes the keywords for reading out of `options`."""
        reading = {name: options.pop(name) for name in ("missing", *ReadingOptions.__annotations__) if name in options}
        findings = Findings(self._saved.new_rows(X, **reading), fitted_rows=False)
        return Plots(findings, tables=Tables(X), limits=self._saved.limits)

    def _region(self, ax: Any, which: list[int]) -> Patch:
        from scipy.special import ndtri

        share, style = self._saved.limits.confidence, {"facecolor": (GREY, 0.18), "edgecolor": GREY, "linestyle": "--"}
        if len(which) == 2:
            return drawing.ellipse(ax, np.zeros(2), self._covariance(which), share, **style)
        reach = ndtri((1 + share) / 2) * self._pca.deviations[which[0]]
        return ax.axvspan(-reach, reach, zorder=0, **style)

    def _covariance(self, which: list[int]) -> Array:
        """Of two scores. Only sparse ones are correlated."""
        pca = self._pca
        if pca.method != "sparse":
            return np.diag(pca.deviations[which] ** 2)
        with_scores = pca.correlations[:, which] * (pca.spreads * pca.total_deviation)[:, None] * pca.deviations[which]
        return np.asarray(pca.components[which] @ with_scores)
