"""The rows and cells that a report may hold, read from the table in one pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..analysis import rows
from ..analysis.study import Study
from ..arrays import Array
from ..matrix.block import Block, has_missing, to_numpy
from ..model.file import Limits
from .view import NOT_FITTED, View

MOST_ROWS, MOST_CELLS = 200_000, 6_000_000
EXTREME_SHARE = 0.01  # of a sample, given to the oddest rows, and again to those left out of the fit
MOST_LINES, EXPLAINED_CELLS = 25_000, 30_000_000  # odd rows or estimated cells that are listed; cells of those rows
KEEP_UNITS = ("top", "pareto")  # steps after which nobody would ask to see the values anew


class Estimates(NamedTuple):
    rows: Array
    columns: Array
    values: Array


class Extract(NamedTuple):
    view: View
    rows: Array  # positions in the view; other rows here are positions among these
    odd: Array  # the oddest first
    has_all_odd_rows: bool
    causes: list[str]  # of each of those
    variables: list[str]  # the most telling first, and last those that a step dropped
    values: Array  # of those variables, as they were read, with any gaps filled
    analysed: Array  # after the steps, for the variables that came through them; no columns if the steps change little
    is_estimated: Array  # like `analysed`, no columns if nothing was
    estimates: Estimates

    @staticmethod
    def of(view: View, limits: Limits, color: str | None) -> Extract:
        study, excess = view.study, rows.excess(view.t2, view.q, *limits.of_rows(view.hollow != NOT_FITTED))
        shown = _sample(excess, view.hollow)
        over = int(np.count_nonzero(excess[shown] > 1))
        odd = np.argsort(-excess[shown], kind="stable")[: min(over, MOST_LINES, EXPLAINED_CELLS // len(study.names))]
        is_odd, causes = np.isin(np.arange(len(shown)), odd), []
        has_steps = any(step.partition(":")[0] not in KEEP_UNITS for step in study.steps)
        columns, raw_columns = _by_importance(study, color, MOST_CELLS // len(shown) // (1 + has_steps))
        values = np.empty((len(shown), len(raw_columns)))
        analysed = np.empty((len(shown), len(columns) * has_steps))
        is_estimated, estimates = np.zeros((len(shown), len(columns)), bool), [(np.empty(0, int),) * 3]
        index, start = view.index[shown], 0
        for raw, batch in study.prepared.with_raw():
            span = slice(*np.searchsorted(index, [start, start + len(batch.places)]))
            mine, start = index[span] - start, start + len(batch.places)
            if not len(mine):
                continue
            raw, block = (each if len(mine) == each.shape[0] else each[mine] for each in (raw, batch.numbers))
            if len(which := np.flatnonzero(is_odd[span])):
                causes += rows.causes(study, block[which], limits.t2, limits.q)
            complete = study.model.imputed(block)
            values[span] = _taken(raw, raw_columns)
            analysed[span] = _taken(complete, columns[: analysed.shape[1]])
            if has_missing(raw):
                filled = study.model.recipe.filled(raw, to_numpy(complete[:, : len(study.prepared.numeric)]))
                gaps = np.isnan(to_numpy(raw))[:, study.model.recipe.kept]
                values[span, : len(columns)], is_estimated[span] = filled[:, columns], gaps[:, columns]
                room = MOST_LINES - sum(len(each[0]) for each in estimates)
                down, across = (each[:room] for each in np.nonzero(gaps))
                estimates.append((down + span.start, across, filled[down, across]))
        return Extract(
            view,
            shown,
            odd,
            len(odd) == over and len(shown) == view.total,
            [causes[rank] for rank in np.argsort(np.argsort(odd))],
            [study.dataset.names[j] for j in raw_columns],
            values,
            analysed,
            is_estimated if is_estimated.any() else is_estimated[:, :0],
            Estimates(*map(np.concatenate, zip(*estimates, strict=True))),
        )


def _sample(excess: Array, hollow: Array) -> Array:
    if len(excess) <= MOST_ROWS:
        return np.arange(len(excess))
    draws = np.random.default_rng(0).random(len(excess))
    for rows_to_keep in (np.argsort(-excess), np.flatnonzero(hollow == NOT_FITTED)):
        draws[rows_to_keep[: int(EXTREME_SHARE * MOST_ROWS)]] = -1
    return np.sort(np.argpartition(draws, MOST_ROWS)[:MOST_ROWS])


def _by_importance(study: Study, color: str | None, most: int) -> tuple[Array, Array]:
    """Columns of the fit; and the same as columns of the table, followed by those that a step dropped.

    Each leading component gets its strongest variable before any gets its second.
    """
    numeric, kept = study.prepared.numeric, study.model.recipe.kept
    sizes = np.abs(study.decomposition.loadings[: len(numeric), : min(study.focus.k, 5)])
    ranks = np.argsort(np.argsort(-sizes, axis=0), axis=0).min(axis=1)
    if color and color in numeric:
        ranks[numeric.index(color)] = -1
    columns = np.argsort(ranks, kind="stable")
    dropped = np.delete(np.arange(len(study.dataset.names)), kept)
    return columns[:most], np.concatenate([kept[columns], dropped])[:most]


def _taken(block: Block, columns: Array) -> Array:
    return to_numpy(block[:, columns]) if len(columns) else np.empty((block.shape[0], 0))
