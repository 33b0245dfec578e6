"""What the plots share: colours, safe text, labels that avoid each other, and points by the million."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from ..arrays import Array
from ..errors import EigenlensError
from ..methods.decomposition import Decomposition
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
    if three_d:
        ax.locator_params(nbins=5)
        ax.tick_params(labelsize=8.5)
    else:
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: Any, title: str) -> Any:
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold")
    _add_fonts(ax)
    return ax


def _add_fonts(ax: Any) -> None:
    """Fall back on any installed fonts that have the letters which the names need."""
    legend_texts = ax.get_legend().findobj(Text) if ax.get_legend() else []
    ticks = ax.get_yticklabels() if isinstance(ax.yaxis.get_major_locator(), FixedLocator) else []
    texts = [*(child for child in ax.get_children() if isinstance(child, Text)), *legend_texts, *ticks]
    texts += [
        each.label
        for other in ax.figure.axes
        for each in (other.xaxis, other.yaxis, getattr(other, "zaxis", other.xaxis))
    ]
    if extra := _fonts_for(frozenset(c for text in texts for c in text.get_text() if ord(c) > 0x52F)):
        for text in texts:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *extra])))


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


def axis_title(pca: Decomposition, component: int) -> str:
    return f"PC{component + 1} ({pca.variance_ratios[component]:.1%})"


def chosen(pca: Decomposition, components: Sequence[int] | None, default: int, most: int) -> list[int]:
    """Components counted from 1, as positions."""
    if components is None:
        return list(range(min(default, pca.k)))
    positions = {name: j for j in range(pca.k) for name in (str(j + 1), f"PC{j + 1}")}
    named = [str(each) for each in np.ravel(components)]
    if not 0 < len(named) <= most or not positions.keys() >= set(named):
        raise EigenlensError(
            f"components={components!r} must be 1 to {most} numbers from 1 to {pca.k}, the number kept."
        )
    return [positions[name] for name in named]


def crosshairs(ax: Any) -> None:
    for line in (ax.axhline, ax.axvline):
        line(0, color="#DDDDDD", linewidth=0.8, zorder=0)


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    ax.legend(
        handles,
        names,
        title=plain(title) or None,
        loc="upper left",
        bbox_to_anchor=(-0.18 if ax.name == "3d" else 1.01, 1),
        frameon=False,
        fontsize=9,
        alignment="left",
    )


class Labeller:
    """Writes names beside their points, in order of importance, leaving out those for which there is no room."""

    TURNS = (0, 0.5, -0.5, 1, -1, 1.57, -1.57, 2.3, -2.3, 3.14)  # radians from the preferred direction
    GAPS = (3, 9, 20, 32)  # points; the wider ones get a line to their point

    def __init__(self, ax: Any, avoid: Array | None = None) -> None:
        ax.autoscale_view()
        if engine := ax.figure.get_layout_engine():  # the layout must be settled before room is measured
            engine.execute(ax.get_figure(root=True))
        ax.apply_aspect()
        self.ax, self.per_point = ax, ax.figure.dpi / 72
        marks = ax.transData.transform(np.empty((0, 2)) if avoid is None else avoid)
        self.taken = np.hstack([marks - 2 * self.per_point, marks + 2 * self.per_point])

    def add(self, points: Array, names: Sequence[str], outward: bool = False, **style: Any) -> None:
        """Names go above their points or, if `outward`, away from the origin."""
        centre = self.ax.transData.transform((0, 0))
        for point, name in zip(points, names, strict=True):
            at = self.ax.transData.transform(point)
            letters = sum(1.0 if ord(c) > 0x2E7F else 0.7 if c.isupper() else 0.56 for c in shortened(name, 28))
            half = np.array([letters / 2 + 0.15, 0.6]) * LABEL_POINTS * self.per_point
            if room := self._room(at, half, np.arctan2(*(at - centre)[::-1]) if outward else np.pi / 2, outward):
                offset, gap = room
                line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0} if gap > 10 else None
                text = self.ax.annotate(
                    plain(name), point, offset / self.per_point, textcoords="offset points", ha="center", va="center",
                    zorder=6, arrowprops=line, **{"fontsize": LABEL_POINTS, "color": INK, **style},
                )  # fmt: skip
                text.set_in_layout(False)
        _add_fonts(self.ax)

    def _room(self, at: Array, half: Array, angle: float, outward: bool) -> tuple[Array, int] | None:
        frame = self.ax.bbox.padded(4).extents
        for gap, turn in product(self.GAPS if outward else self.GAPS[:3], self.TURNS[:7] if outward else self.TURNS):
            direction = np.array([np.cos(angle + turn), np.sin(angle + turn)])
            offset = direction / np.abs(direction).max() * (half + gap * self.per_point)
            low, high = at + offset - half, at + offset + half
            overlaps = (self.taken[:, :2] < high).all(axis=1) & (self.taken[:, 2:] > low).all(axis=1)
            if (low >= frame[:2]).all() and (high <= frame[2:]).all() and not overlaps.any():
                self.taken = np.vstack([self.taken, [*low, *high]])
                return offset, gap
        return None


def compressed(axis: Any, values: Array, limit: float) -> tuple[Array, float]:
    """Values and their limit on a scale that is linear near zero and logarithmic far out, with ticks to match."""
    unit = 10 ** np.floor(np.log10(limit))
    decades = int(np.log10(values.max() / unit)) + 1
    ticks = [
        0,
        *(
            unit * step * 10.0**power
            for power in range(0, decades, 1 + decades // 8)
            for step in (1, 3)[: 1 + (decades < 4)]
        ),
    ]
    axis.set_major_locator(FixedLocator(list(np.arcsinh(np.array(ticks) / unit))))
    axis.set_major_formatter(lambda position, _: f"{unit * np.sinh(position):g}")
    return np.arcsinh(values / unit), float(np.arcsinh(limit / unit))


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


def points(ax: Any, coordinates: Array, colouring: Colouring | None, hollow: Array, faint: bool = False) -> None:
    """Few rows as markers. Many as their density, with isolated ones as markers; in 3D, a sample and those."""
    n, colours = len(coordinates), colours_of(ax, colouring, len(coordinates))
    style = {
        "s": float(np.clip(900 / n**0.62, 5, 42)),
        "alpha": 0.55 if faint or n > 1000 else 0.85,
        "linewidths": 0,
        "rasterized": n > 1000,
    }
    shapes = np.zeros(n, int) if colouring is None or colouring.groups is None else colouring.values % len(MARKERS)
    solid, rings = np.flatnonzero(~hollow), np.flatnonzero(hollow)
    rings = rings[thinned(coordinates[rings], DENSE_FROM)]
    if len(solid) > DENSE_FROM:
        shapes[:] = 0
        if ax.name == "3d":
            solid, style = solid[thinned(coordinates[solid], DENSE_FROM)], style | {"depthshade": False}
        else:
            solid, style = solid[_density(ax, coordinates[solid], colours[solid])], style | {"alpha": 0.9, "s": 8}
    for shape in np.unique(shapes):
        shown = solid[shapes[solid] == shape]
        ax.scatter(*coordinates[shown].T, c=colours[shown], marker=MARKERS[shape], **style)
        if len(shown := rings[shapes[rings] == shape]):
            outline = {"facecolors": "none", "edgecolors": colours[shown], "linewidths": 0.9}
            ax.scatter(*coordinates[shown].T, marker=MARKERS[shape], **style | outline)


def thinned(coordinates: Array, most: int) -> Array:
    """At most so many rows: a random sample, and those farthest from the centre."""
    if len(coordinates) <= most:
        return np.arange(len(coordinates))
    spread = coordinates.std(axis=0)
    distances = (((coordinates - coordinates.mean(axis=0)) / np.where(spread > 0, spread, 1)) ** 2).sum(axis=1)
    sample = np.random.default_rng(0).choice(len(coordinates), most - most // 50, replace=False)
    return np.union1d(sample, np.argpartition(-distances, most // 50)[: most // 50])


def _density(ax: Any, coordinates: Array, colours: Array) -> Array:
    """Draw the cells of a grid in their rows' mean colour. Returns the rows that have almost no neighbours."""
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    high = np.where(high > low, high, low + 1)
    x, y = np.minimum(((coordinates - low) / (high - low) * BINS).astype(int), BINS - 1).T
    cells = y * BINS + x
    counts = np.bincount(cells, minlength=BINS * BINS)
    image = np.column_stack(
        [np.bincount(cells, colours[:, channel], BINS * BINS) / np.maximum(counts, 1) for channel in range(4)]
    )
    image[:, 3] = np.where(counts > 0, 0.25 + 0.75 * np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2)), 0)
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
    alone = np.flatnonzero((nearby[cells] <= counts[cells] + 2) & (counts[cells] < 100))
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
