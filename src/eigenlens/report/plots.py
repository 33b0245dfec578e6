"""The plots of an analysis."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from ..analysis import rows
from ..analysis.findings import Findings
from ..analysis.tables import Data, Tables
from ..arrays import Array
from ..errors import EigenlensError, Option, UndefinedError
from ..io.outputs import Outputs
from ..io.table import Reading, ReadingOptions
from ..model.file import Limits
from . import drawing
from .captions import captions
from .drawing import INK, PALETTE, RED, axis_title, plain
from .layout import Picture
from .text import counted, full, short_names
from .variable_plots import LISTED, NAMED, NAMED_POINTS, VariablePlots
from .view import FEW_GROUPS, HOLLOW, NOT_FITTED, Colouring, View

if TYPE_CHECKING:
    from ..methods.robust.decomposition import RobustDecomposition

NAMED_NEW_ROWS = 20


class Plots(VariablePlots):
    """Each method draws on `ax`, or on a new figure, and returns the axes. Components are counted from 1.

    `color` is the name of a column, a value for each row, or False. By default it is the first label with a few groups.
    A pandas series is matched to the rows by its index.
    """

    def __init__(
        self, findings: Findings, color: str | None = None, tables: Tables | None = None, limits: Limits | None = None
    ) -> None:
        """`limits` are a saved model's, if the rows are new to it."""
        study = findings.study
        super().__init__(findings.decomposition, study.names, study.prepared.categories, study.focus.k)
        self.findings, self.color, self._tables, self._saved_limits = findings, color, tables or Tables(None), limits

    @cached_property
    def view(self) -> View:
        study = self.findings.study
        return View.of(study, self.findings.whole.scored() if self.findings.fitted_rows else study.scored())

    @property
    def limits(self) -> Limits:
        """Their `t2` and `q` are those by which these rows are judged."""
        return self.findings.whole.limits if self._saved_limits is None else self._saved_limits.for_new_rows()

    def scores(
        self,
        components: Sequence[int] | None = None,
        *,
        color: Any = None,
        ellipses: bool = True,
        names: bool | None = None,
        new: Data | None = None,
        ax: Any = None,
        **reading: Unpack[ReadingOptions],
    ) -> Any:
        """The rows on one, two or three components. `names` labels them; by default, only if they are few.

        `new` rows are drawn over them, and read as `transform` reads them.
        """
        which, fresh = drawing.chosen(self._pca, components, 2, 3), self._new(new, reading)
        ax, coordinates, colouring = self._rows(ax, which, color, faint=fresh is not None)
        if len(which) == 2 and ellipses and colouring and colouring.groups and len(colouring.groups) <= FEW_GROUPS:
            fitted = self.view.hollow != NOT_FITTED
            drawing.ellipses(ax, coordinates[fitted], colouring.values[fitted])
        if fresh is not None:
            drawing.new_points(ax, _coordinates(fresh, which), fresh.total)
        drawing.finish(ax, self._title("Scores"))
        if len(which) < 3 and fresh is None:
            self._name_rows(ax, coordinates, colouring, names)
        elif len(which) < 3 and fresh is not None and (names or (names is None and fresh.total <= NAMED_NEW_ROWS)):
            _name_oddest(ax, fresh, _coordinates(fresh, which))
        return ax

    def scores3d(self, components: Sequence[int] = (1, 2, 3), *, color: Any = None, ax: Any = None) -> Any:
        """`scores` on three components."""
        return self.scores(components, color=color, ax=ax)

    def biplot(
        self, components: Sequence[int] | None = None, *, color: Any = None, top: int = NAMED, ax: Any = None
    ) -> Any:
        """The rows, with an arrow for each of the `top` best shown variables. Arrows are loadings, scaled to fit."""
        which = drawing.chosen(self._pca, components, 2, 2)
        ax, coordinates, _ = self._rows(ax, which, color, faint=True)
        tips = self._pca.loadings[:, which]
        if len(which) == 1:  # rows are at their positions, so the arrows are spread out beside them
            named = self._strongest(tips, top)
            heights = np.linspace(0.9, 0.1, len(named)) * coordinates[:, 1].max()
            tips = np.column_stack(
                [tips[named, 0] * np.abs(coordinates[:, 0]).max() / np.abs(tips).max() * 0.7, heights]
            )
            ax.hlines(heights, 0, tips[:, 0], color=INK, linewidth=1.2)
        else:
            named = self._best_shown(tips, top)
            reach = np.quantile(np.linalg.norm(coordinates, axis=1), 0.98 if len(coordinates) < 1000 else 0.9995)
            tips = tips[named] * 0.85 * reach / np.linalg.norm(tips, axis=1).max()
            drawing.arrows(ax, tips, INK)
        drawing.finish(ax, self._title("Biplot"))
        backing = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
        labeller = drawing.Labeller(ax, avoid=coordinates if self._names_rows else None)
        labeller.add(tips, self._short(named), outward=True, bbox=backing)
        if self._names_rows:
            order = np.argsort(-self.view.t2)
            labeller.add(coordinates[order], self.view.short_names(order), color="#777777")
        return ax

    def distances(
        self, *, color: Any = None, new: Data | None = None, ax: Any = None, **reading: Unpack[ReadingOptions]
    ) -> Any:
        """Each row's T² against its Q, with their limits. The oddest rows are named.

        With `new` rows, the limits are those for new rows, and the oddest of them are named.
        """
        if new is not None and self.findings.study.group:  # they are measured by the fit that is saved
            return Plots(self.findings.unscreened, self.color, self._tables).distances(
                color=color, new=new, ax=ax, **reading
            )
        fresh = self._new(new, reading)
        limits = self.limits if fresh is None else self.findings.limits.for_new_rows()
        title = self._title("Odd rows", about_limits(limits, fresh is not None or not self.findings.fitted_rows))
        return self._against_limits(ax, color, fresh, 1, (limits.t2, limits.q), distance_titles(self._focus), title)

    def outlier_map(self, *, color: Any = None, ax: Any = None) -> Any:
        """For a robust fit: each row's score distance against its orthogonal distance, with their cut-offs."""
        if self._pca.method != "robust":
            raise UndefinedError("The outlier map needs a robust fit. Pass ", Option("method", "robust"), ".")
        pca = cast("RobustDecomposition", self.findings.study.focus)
        bounds = pca.score_cutoff or None, (pca.orthogonal_cutoff or None) if self._has_q else None
        titles = f"Score distance, within the first {counted(pca.k, 'component')}", "Orthogonal distance, from them"
        title = self._title("Outlier map", " (dashed: 97.5% cut-offs)")
        return self._against_limits(ax, color, None, 0.5, bounds, titles, title)

    @property
    def _has_q(self) -> bool:
        pca = self._pca
        return bool(self.findings.study.focus.k < pca.shape.rank and self.view.q.max() > 1e-20 * pca.total_deviation**2)

    def _against_limits(
        self, ax: Any, color: Any, fresh: View | None, power: float, limits: Sequence[float | None],
        titles: tuple[str, str], title: str,
    ) -> Any:  # fmt: skip
        """T² and Q, raised to a power. Where there are new rows, they are the ones that are judged."""
        ax, views, has_q = drawing.axes(ax), [self.view, *filter(None, [fresh])], self._has_q
        coordinates = np.vstack([np.column_stack([v.t2**power, v.q**power if has_q else v.places]) for v in views])
        for values, limit, line, axis in zip(
            coordinates.T, limits, (ax.axvline, ax.axhline), (ax.xaxis, ax.yaxis), strict=True
        ):
            if limit:
                if values.max() > 8 * limit:  # or the usual rows would be squeezed into a corner
                    values[:], limit = drawing.compressed(axis, values, limit)
                line(limit, color=RED, linestyle="--", linewidth=1)
        judged = views[-1]
        drawing.points(ax, coordinates[: len(self.view.index)], self._colouring(color), self.view.hollow, bool(fresh))
        coordinates = coordinates[-len(judged.index) :]
        if fresh is not None:
            drawing.new_points(ax, coordinates, fresh.total)
        place = self.findings.study.dataset.table.place.capitalize()
        ax.set(xlabel=titles[0], ylabel=titles[1] if has_q else f"{place} (nothing is left over for Q)")
        ax.margins(0.08)
        drawing.finish(ax, title)
        excess = rows.excess(judged.t2**power, judged.q**power, limits[0] or np.inf, limits[1] or np.inf)
        oddest = np.argsort(-excess)[: min(10, np.count_nonzero(excess > 1))]
        drawing.Labeller(ax, avoid=coordinates[oddest]).add(coordinates[oddest], judged.short_names(oddest))
        return ax

    def contributions(self, row: int | str | None = None, *, top: int = LISTED, ax: Any = None) -> Any:
        """Each variable's share of one row's T² and Q. `row` is a label or a place; by default, the oddest row."""
        ax, study = drawing.axes(ax), self.findings.study
        if row is None:
            view, limits = self.view, self.limits
            row = int(view.places[np.argmax(np.maximum(view.t2 / (limits.t2 or 1), view.q / (limits.q or np.inf)))])
        else:
            row = self._tables.place_of(row)
        batch = rows.find(study, row)
        parts = np.concatenate(rows.variable_contributions(self.findings.study, batch.numbers)).T
        parts = parts[:, : 1 + (study.focus.k < self._pca.shape.rank)]
        totals = parts.sum(axis=0)
        shares = 100 * np.divide(parts, totals, out=np.zeros_like(parts), where=totals > 0)
        shown = np.argsort(-np.abs(shares).max(axis=1), kind="stable")[:top]
        titles = [f"{name} = {total:.3g}" for name, total in zip(("T²", "Q"), totals, strict=False)]
        drawing.bars(ax, self._short(shown), shares[shown], titles)
        ax.set_xlabel("Share of the row's distance (%)")
        return drawing.finish(ax, f"What makes {full(rows.describe(study, batch, 0))} odd{self._of_strongest(shown)}")

    def cloud(self, *, color: Any = None, ax: Any = None) -> Any:
        """The rows of a table of two or three columns, with each principal axis drawn two standard deviations long."""
        pca, d = self._pca, len(self._names)
        if d > 3:
            raise EigenlensError(
                f"The cloud shows 2 or 3 columns, and {d:,} were analysed. Analyse fewer, or plot the scores."
            )
        ax, values = drawing.axes(ax, d == 3), self.view.values(slice(0, d))
        drawing.points(ax, values, self._colouring(color), self.view.hollow, faint=True)
        (_, matrix, mean, _), scale = pca.reconstruction(whiten=True), pca.scaling.scale
        for j, step in enumerate(2 * matrix):
            ax.plot(*np.array([mean - step, mean + step]).T, color=(RED, INK, PALETTE[2])[j], linewidth=2.2, zorder=5)
            ax.text(
                *(mean + step),
                f" {axis_title(pca, j)}",
                color=(RED, INK, PALETTE[2])[j],
                fontsize=9,
                fontweight="bold",
                zorder=6,
            )
        ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), map(plain, short_names(self._names, 32)), strict=False)))
        # On this scale the axes look as they are: at right angles.
        if d == 2:
            ax.set_aspect(scale[0] / scale[1], adjustable="datalim")
        else:
            ax.set_box_aspect(np.ptp([ax.get_xlim(), ax.get_ylim(), ax.get_zlim()], axis=1) / scale, zoom=0.85)
        return drawing.finish(ax, self._title("The rows and their principal axes"))

    def save(self, folder: str | os.PathLike[str], format: str = "png") -> None:
        """Write every plot that suits the data into a folder, as "png", "svg" or "pdf"."""
        with Outputs(self.findings.study.paths) as outputs:
            self.write(folder, format, outputs)

    def write(self, folder: str | os.PathLike[str], kind: str, outputs: Outputs) -> None:
        if kind not in ("png", "svg", "pdf"):
            raise EigenlensError(f"The format {kind!r} must be png, svg or pdf.")
        target = outputs.folder(folder)
        for picture in self.pictures():
            with outputs.file(target / f"{picture.name}.{kind}") as staged:
                staged.write_bytes(picture.rendered(kind))

    def pictures(self) -> Iterator[Picture]:
        """Every plot that suits the data."""
        pca, d, is_spectrum, rotation = self._pca, len(self._names), self._spectrum, self.findings.rotation
        suits = {
            "curves": bool(is_spectrum),
            "biplot": pca.k > 1 and not is_spectrum,
            "circle": pca.k > 1 and not is_spectrum,
            "levels": bool(pca.levels),
            "rotated": rotation is not None,
            "outlier_map": pca.method == "robust",
            "scores3d": pca.k > 2,
            "cloud": 1 < d <= 3 and "reconstruction" not in pca.undefined,
        }
        for name, caption in captions(pca).items():
            if suits.get(name, True):
                draw = partial(self.rotated, rotation.method) if rotation and name == "rotated" else getattr(self, name)
                yield Picture(name, caption, draw, three_d=name == "scores3d" or (name == "cloud" and d == 3))

    def _new(self, data: Data | None, reading: ReadingOptions) -> View | None:
        Reading.of(**reading)  # a misspelt keyword fails, with or without new rows
        if data is None:
            return None
        study = self.findings.saved.new_rows(data, **reading)
        return View.of(study, study.scored())

    @property
    def _names_rows(self) -> bool:
        return self.view.total <= NAMED_POINTS and self.view.study.dataset.naming_label is not None

    def _colouring(self, color: Any) -> Colouring | None:
        frame = None if self.findings.study.request.reading.transpose else self._tables.original
        return self.view.colouring(self.color if color is None else color, None if frame is None else frame.index)

    def _title(self, title: str, key: str = "") -> str:
        shown, total = len(self.view.index), self.view.total
        rows = f", {total:,} rows{' (sampled)' * (shown < total)}" * (total > drawing.DENSE_FROM)
        hollow = " or ".join(HOLLOW[why] for why in np.unique(self.view.hollow) if why)
        return title + rows + key + f"\nHollow marks are rows that are {hollow}" * bool(hollow)

    def _rows(self, ax: Any, which: list[int], color: Any, faint: bool) -> tuple[Any, Array, Colouring | None]:
        """Draw the scores. A single component is drawn against each row's place in the table."""
        ax, view, colouring = drawing.axes(ax, len(which) == 3), self.view, self._colouring(color)
        coordinates, titles = _coordinates(view, which), [axis_title(self._pca, j) for j in which]
        if len(which) == 1:
            titles.append(self.findings.study.dataset.table.place.capitalize())
        drawing.points(ax, coordinates, colouring, view.hollow, faint)
        ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), titles, strict=False)))
        if len(which) == 3:
            ax.set_box_aspect(None, zoom=0.92)
        else:
            ax.margins(0.08)
        if len(which) == 2:
            drawing.crosshairs(ax)
            sizes = self._pca.deviations[which]
            if sizes.max() < 2.2 * sizes.min():  # true distances, unless that would flatten the picture
                ax.set_aspect("equal", adjustable="datalim")
        return ax, coordinates, colouring

    def _name_rows(self, ax: Any, coordinates: Array, colouring: Colouring | None, names: bool | None) -> None:
        view = self.view
        if colouring and colouring.groups and len(colouring.groups) > drawing.LEGEND_GROUPS:
            sizes = np.bincount(colouring.values)
            centres = (
                np.column_stack([np.bincount(colouring.values, column) for column in coordinates.T]) / sizes[:, None]
            )
            order = np.argsort(-np.linalg.norm(centres, axis=1))[:40]
            backing = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0}
            shown = short_names([colouring.groups[g] for g in order], among=colouring.groups[:10_000])
            drawing.Labeller(ax).add(centres[order], shown, bbox=backing)
        elif names or (names is None and self._names_rows):
            _name_oddest(ax, view, coordinates)


def _coordinates(view: View, which: list[int]) -> Array:
    return view.scores[:, which] if len(which) > 1 else np.column_stack([view.scores[:, which], view.places])


def _name_oddest(ax: Any, view: View, coordinates: Array) -> None:
    order = np.argsort(-view.t2)[:200]
    drawing.Labeller(ax, avoid=coordinates[order]).add(coordinates[order], view.short_names(order))


def about_limits(limits: Limits, are_new: bool) -> str:
    return f" (dashed: {100 * limits.confidence:g}% limits{' for new rows' * are_new})" * bool(limits.t2 or limits.q)


def distance_titles(k: int) -> tuple[str, str]:
    return f"T²: distance within the first {counted(k, 'component')}", "Q: squared distance from them"
