"""What the plots share: colours, safe text, labels that avoid each other, and points by the million."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.text import Text

from ..core.model import Model
from ..core.types import Array
from ..errors import EigenlensError
from .text import shortened
from .view import FEW_GROUPS, Colouring

# Okabe and Ito's palette for colour-blind readers, with a darker yellow. Markers differ as well.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#333333", "#B8A800")
BLUE, ORANGE, RED, GREY, INK = PALETTE[0], PALETTE[1], PALETTE[4], "#B5B5B5", "#222222"
MARKERS = "os^DvPX"
SIZE = (6.8, 5.0)  # inches
DENSE_FROM = 5000  # points
BINS = 200
LABEL_POINTS = 8.5


def plain(name: object, most: int = 28) -> str:
    """A name that Matplotlib will not read as mathematics."""
    return shortened(name, most).replace("$", r"\$")


def axes(ax: Any, three_d: bool = False) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=SIZE, layout="constrained").add_subplot(projection="3d" if three_d else None)
    if three_d != (ax.name == "3d"):
        raise EigenlensError(
            "This plot needs axes made with projection='3d'." if three_d else "This plot needs flat axes, not 3D ones."
        )
    if not three_d:
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: Any, title: str) -> Any:
    """Set the title, and add any installed fonts that the names need."""
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold")
    texts = ax.findobj(Text)
    if extra := _fonts_for(frozenset(c for text in texts for c in text.get_text() if ord(c) > 0x52F)):
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *extra])
    return ax


@cache
def _fonts_for(characters: frozenset[str]) -> list[str]:
    def lacking(path: str, codes: Iterable[int]) -> set[int]:
        font = font_manager.get_font(path)
        return {code for code in codes if not font.get_char_index(code)}

    missing, families = lacking(font_manager.findfont(font_manager.FontProperties()), map(ord, characters)), []
    for entry in font_manager.fontManager.ttflist if missing else ():
        with suppress(OSError, RuntimeError):
            if (
                "Last" not in entry.name
                and "Emoji" not in entry.name
                and (rest := lacking(entry.fname, missing)) != missing
            ):
                missing = rest
                families.append(entry.name)
    return families


def axis_title(model: Model, component: int) -> str:
    return f"PC{component + 1} ({model.shares[component]:.1%})"


def chosen(model: Model, components: Sequence[int] | None, default: int, most: int) -> list[int]:
    """Components counted from 1, as positions."""
    if components is None:
        return list(range(min(default, model.k)))
    if not 0 < len(components) <= most or not all(1 <= number <= model.k for number in components):
        raise EigenlensError(
            f"components={components!r} must be 1 to {most} numbers from 1 to {model.k}, the number kept."
        )
    return [number - 1 for number in components]


def crosshairs(ax: Any) -> None:
    for line in (ax.axhline, ax.axvline):
        line(0, color="#DDDDDD", linewidth=0.8, zorder=0)


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    ax.legend(
        handles,
        names,
        title=plain(title) or None,
        loc="upper left",
        bbox_to_anchor=(1.12 if ax.name == "3d" else 1.01, 1),
        frameon=False,
        fontsize=9,
        alignment="left",
    )


class Labeller:
    """Writes names beside their points, in order of importance, leaving out those for which there is no room."""

    def __init__(self, ax: Any) -> None:
        ax.autoscale_view()
        ax.figure.draw_without_rendering()  # the layout must be final before room is measured
        self.ax, self.taken = ax, np.empty((0, 4))

    def add(
        self,
        points: Array,
        names: Sequence[str],
        outward: bool = False,
        colours: Sequence[Any] | None = None,
        **style: Any,
    ) -> None:
        ax, per_point = self.ax, self.ax.figure.dpi / 72
        frame, centre = ax.bbox, ax.transData.transform((0, 0))
        for index, (point, name) in enumerate(zip(points, names, strict=True)):
            text = ax.annotate(
                plain(name),
                point,
                (0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=LABEL_POINTS,
                color=INK if colours is None else colours[index],
                zorder=6,
                **style,
            )
            text.set_in_layout(False)
            wide = sum(1.0 if ord(c) > 0x2E7F else 0.7 if c.isupper() else 0.58 for c in shortened(name, 28))
            half, at = (
                np.array([wide * LABEL_POINTS / 2 + 1, LABEL_POINTS * 0.62]) * per_point,
                ax.transData.transform(point),
            )
            start = np.arctan2(*(at - centre)[::-1]) if outward else np.pi / 2
            for turn, gap in (
                (turn, gap)
                for gap in (3, 11)
                for turn in (0, 0.5, -0.5, 1, -1, 1.57, -1.57, *([] if outward else [2.3, -2.3, 3.14]))
            ):
                direction = np.array([np.cos(start + turn), np.sin(start + turn)])
                offset = direction / np.abs(direction).max() * (half + gap * per_point)
                box = np.concatenate([at + offset - half, at + offset + half])
                inside = frame.x0 <= box[0] and box[2] <= frame.x1 + 4 and frame.y0 <= box[1] and box[3] <= frame.y1 + 4
                if inside and not np.any(
                    (self.taken[:, :2] < box[2:]).all(axis=1) & (self.taken[:, 2:] > box[:2]).all(axis=1)
                ):
                    text.set_position(offset / per_point)
                    self.taken = np.vstack([self.taken, box])
                    break
            else:
                text.remove()


def colours_of(ax: Any, colouring: Colouring | None, count: int) -> Array:
    """An RGBA colour for each row, and the legend or colour bar that explains them."""
    if colouring is None:
        return np.broadcast_to(to_rgba_array(BLUE), (count, 4))
    if colouring.groups is None:
        known = colouring.values[np.isfinite(colouring.values)]
        limits = np.quantile(known, [0.002, 0.998] if len(known) > 1000 else [0, 1]) if len(known) else (0, 1)
        scale = ScalarMappable(Normalize(*limits), colormaps["viridis"].with_extremes(bad=GREY))
        ax.figure.colorbar(
            scale, ax=ax, label=plain(colouring.title), shrink=0.8, pad=0.12 if ax.name == "3d" else 0.02
        ).outline.set_visible(False)
        return np.asarray(scale.to_rgba(colouring.values))
    if len(colouring.groups) <= FEW_GROUPS:
        handles = [
            Line2D(
                [],
                [],
                linestyle="",
                marker=MARKERS[g % len(MARKERS)] if count <= DENSE_FROM else "o",
                color=PALETTE[g % len(PALETTE)],
            )
            for g in range(len(colouring.groups))
        ]
        legend(ax, handles, [plain(group) for group in colouring.groups], colouring.title)
    return to_rgba_array(PALETTE)[colouring.values % len(PALETTE)]


def points(ax: Any, coordinates: Array, colouring: Colouring | None, faint: bool = False) -> None:
    """Few rows as markers. Many as their density, with the isolated ones still as markers; in 3D, a sample and those."""
    n, colours = len(coordinates), colours_of(ax, colouring, len(coordinates))
    style = {
        "s": float(np.clip(900 / n**0.62, 5, 42)),
        "alpha": 0.55 if faint or n > 1000 else 0.85,
        "linewidths": 0,
        "rasterized": n > 1000,
    }
    if n > DENSE_FROM:
        shown = thinned(coordinates, DENSE_FROM) if ax.name == "3d" else _density(ax, coordinates, colours)
        ax.scatter(*coordinates[shown].T, c=colours[shown], **style | {"alpha": 0.8})
        return
    shapes = np.zeros(n, int) if colouring is None or colouring.groups is None else colouring.values % len(MARKERS)
    for shape in np.unique(shapes):
        ax.scatter(*coordinates[shapes == shape].T, c=colours[shapes == shape], marker=MARKERS[shape], **style)


def thinned(coordinates: Array, most: int) -> Array:
    """At most so many rows: a random sample, and those farthest from the centre."""
    if len(coordinates) <= most:
        return np.arange(len(coordinates))
    spread = coordinates.std(axis=0)
    distances = (((coordinates - coordinates.mean(axis=0)) / np.where(spread > 0, spread, 1)) ** 2).sum(axis=1)
    sample = np.random.default_rng(0).choice(len(coordinates), most - most // 50, replace=False)
    return np.union1d(sample, np.argpartition(-distances, most // 50)[: most // 50])


def _density(ax: Any, coordinates: Array, colours: Array) -> Array:
    """Draw the crowded cells of a grid, in their rows' mean colour. Returns the rows that have a cell almost alone."""
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    high = np.where(high > low, high, low + 1)
    x, y = np.minimum(((coordinates - low) / (high - low) * BINS).astype(int), BINS - 1).T
    cells = y * BINS + x
    counts = np.bincount(cells, minlength=BINS * BINS)
    image = np.column_stack(
        [np.bincount(cells, colours[:, channel], BINS * BINS) / np.maximum(counts, 1) for channel in range(4)]
    )
    image[:, 3] = np.where(counts > 1, 0.25 + 0.75 * np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2)), 0)
    ax.imshow(
        image.clip(0, 1).reshape(BINS, BINS, 4),
        extent=(low[0], high[0], low[1], high[1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        zorder=1,
    )
    ax.use_sticky_edges = False
    around = np.pad(counts.reshape(BINS, BINS), 2)
    nearby = np.lib.stride_tricks.sliding_window_view(around, (5, 5)).sum(axis=(2, 3)).ravel()
    alone = np.flatnonzero((counts[cells] == 1) | (nearby[cells] == counts[cells]) & (counts[cells] < 1000))
    ax.update_datalim([low, high])
    return alone


def ellipses(ax: Any, coordinates: Array, colouring: Colouring) -> None:
    """Around each group, the ellipse that would hold 95% of a normal cloud with its spread."""
    for group in range(len(colouring.groups or ())):
        members = coordinates[colouring.values == group]
        if len(members) > 3:
            variances, directions = np.linalg.eigh(np.cov(members.T))
            width, height = 2 * np.sqrt(np.maximum(variances, 0) * -2 * np.log(0.05))
            colour, angle = PALETTE[group % len(PALETTE)], np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            fill = (colour, 0.07 * (len(coordinates) <= DENSE_FROM))
            ax.add_patch(
                Ellipse(
                    tuple(members.mean(axis=0)),
                    width,
                    height,
                    angle=angle,
                    edgecolor=colour,
                    facecolor=fill,
                    linewidth=1.1,
                    zorder=2,
                )
            )


def arrows(ax: Any, tips: Array, colour: str) -> None:
    ax.quiver(
        *np.zeros_like(tips).T,
        *tips.T,
        angles="xy",
        scale_units="xy",
        scale=1,
        color=colour,
        width=0.0035,
        headwidth=5,
        headlength=6,
        headaxislength=5.5,
        zorder=4,
    )
    ax.update_datalim(1.25 * tips)


def bars(ax: Any, names: Sequence[str], series: Array, titles: Sequence[str]) -> None:
    """Horizontal bars, the first name on top. `series` has a column for each title."""
    count = len(titles)
    handles = [
        ax.barh(
            np.arange(len(names)) + (index - (count - 1) / 2) * 0.8 / count,
            values,
            0.8 / count,
            color=PALETTE[index % len(PALETTE)],
        )
        for index, values in enumerate(series.T)
    ]
    ax.set_yticks(range(len(names)), [plain(name) for name in names], fontsize=9)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    legend(ax, handles, titles)
