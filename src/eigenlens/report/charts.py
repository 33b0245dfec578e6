"""Control charts of T² and Q, with the episodes shaded."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib import dates
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ..analysis.episodes import Episode
from ..analysis.trace import Trace
from ..arrays import Array
from ..io.writers import as_text
from ..model.file import Limits
from . import drawing
from .drawing import BLUE, INK, RED, plain
from .layout import Compact, Picture
from .text import counted, short_names

NUMBERED = 8  # episodes, on each chart
ZONED = r":.*[Z+-]"
PALE, SHADE = "#7FB8D8", "#FAE6BF"


class Charts:
    """Against time, if the dates are unambiguous, in order and mostly different; otherwise against `place`."""

    def __init__(self, trace: Trace, limits: Limits, episodes: Sequence[Episode], place: str) -> None:
        self._trace, self._limits, self._place = trace, limits, place
        ends = [row for each in episodes for row in (each.start, each.end)]
        places = np.array([*trace.kept["place"], *(next(iter(row.values())) for row in ends)], float)
        written = as_text(pl.Series([row.get(trace.clock or "") for row in ends], strict=False))
        times = _days(pl.concat([trace.kept["time"], written]), places)
        self._is_timed, x = times is not None, places if times is None else times
        self._x, self._spans = x[: trace.kept.height], np.sort(x[trace.kept.height :].reshape(-1, 2))

    def pictures(self) -> list[Picture]:
        limits, stretch, within = self._limits, self._trace.stretch, counted(self._limits.components, "component")
        reduced = f" Of every {stretch:,} rows, the highest and the lowest are drawn." * (stretch > 1)
        charts = [
            ("T2", "T²", limits.t2_new, f"distance within {within}", "lie far out along the usual patterns"),
            ("Q", "Q", limits.q_new, f"squared distance from {within}", "break the usual patterns"),
        ]
        return [
            Picture(
                column.lower(), f"Rows above the line {high}.{reduced}", partial(self._draw, column, name, limit, what)
            )
            for column, name, limit, what, high in charts
            if limit
        ]

    def _draw(self, column: str, name: str, limit: float, what: str, ax: Any) -> Any:
        ax, x, y = drawing.axes(ax), self._x, self._trace.kept[column].to_numpy()
        if isinstance(ax.figure, Compact):
            ax.figure.plot_height = 1.7
        if y.max() > 8 * limit:  # or one spike would flatten all else
            y, limit = drawing.compressed(ax.yaxis, y, limit)
        are_many, over = len(x) > 300, y > limit
        ax.plot(
            x,
            y,
            color=PALE if self._trace.stretch > 1 else BLUE,
            linewidth=0.4 if are_many else 0.8,
            marker="" if are_many else ".",
            markersize=3,
        )
        ax.scatter(x[over], y[over], s=3 if are_many else 10, color=RED, linewidths=0, zorder=3, rasterized=are_many)
        handles = [ax.axhline(limit, color=INK, linestyle="--", linewidth=1, zorder=4), drawing.mark(".", RED)]
        names = [f"{100 * self._limits.confidence:g}% limit", "Over it"]
        if len(self._spans):  # the edge keeps an episode of one row in a million visible
            spans = [(start, end - start) for start, end in self._spans]
            shade: dict[str, Any] = {"facecolor": SHADE, "edgecolor": SHADE, "linewidth": 1.5, "zorder": 0}
            ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), **shade)
            handles, names = [*handles, Patch(**shade)], [*names, "Episode"]
        drawing.legend(ax, handles, names)
        ax.set(ylabel=name, ylim=(0, 1.2 * max(y.max(), limit)))
        ax.margins(x=0.015)
        self._label_time(ax)
        drawing.finish(ax, f"{name}: {what}")
        self._number(ax, y, limit)
        return ax

    def _label_time(self, ax: Any) -> None:
        kept, clock = self._trace.kept, self._trace.clock
        if self._is_timed:
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            ax.set_xlabel(plain(clock) + " (UTC)" * kept["time"].str.contains(ZONED).any())
        elif clock is not None:
            at = np.unique(np.searchsorted(self._x, np.linspace(self._x[0], self._x[-1], 9)[1::3]))
            words = (
                plain(each).replace(" ", "\n", 1)
                for each in short_names(kept["time"].gather(at).str.replace(r"\.0+$", "").fill_null(""), 20)
            )
            ax.set_xticks(self._x[at], list(words))
            ax.set_xlabel(f"{plain(clock)}, in the order of the {self._place}s")
        else:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            ax.set_xlabel(self._place.capitalize())

    def _number(self, ax: Any, y: Array, limit: float) -> None:
        """The highest episodes get their numbers in the table."""
        peaks = []
        for number, (start, end) in enumerate(self._spans, 1):
            inside = np.flatnonzero((self._x >= start) & (self._x <= end) & (y > limit))
            peaks += [(inside[np.argmax(y[inside])], str(number))] if len(inside) else []
        peaks = sorted(peaks, key=lambda peak: -y[peak[0]])[:NUMBERED]
        points = np.column_stack([self._x, y])[[row for row, _ in peaks]]
        drawing.Labeller(ax, avoid=points).add(points, [number for _, number in peaks])


def _days(written: pl.Series, places: Array) -> Array | None:
    """Matplotlib's numbers for these dates. Only with the year in front is it clear which is the month."""
    if not written.count() or not written.str.contains(r"^[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}").all():
        return None
    try:
        times = written.str.to_datetime(time_zone="UTC" if written.str.contains(ZONED).any() else None)
    except pl.exceptions.PolarsError:
        return None
    days, order = np.asarray(dates.date2num(times.to_numpy())), np.argsort(places, kind="stable")
    dated = order[np.isfinite(days[order])]
    days, steps = np.interp(places, places[dated], days[dated]), np.diff(days[dated])  # a row may lack its date
    return (
        days
        if 2 * np.count_nonzero(steps) > np.count_nonzero(np.diff(places[dated]))
        and ((steps >= 0).all() or (steps <= 0).all())
        else None
    )
