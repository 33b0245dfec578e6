"""Results with a line for each row, a batch at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from ..arrays import Array
from ..contract import DOUBLE
from ..dataset.dataset import Results as Results
from ..io.outputs import Outputs
from ..io.table import BATCH_CELLS, Batch
from ..io.writers import Labelled, as_text, write_rows
from ..matrix import threads
from ..matrix.block import Block, has_missing, missing_per_row, pieces, standardized, to_numpy
from ..methods.decomposition import Decomposition
from ..model.file import Limits
from .study import Scored, Study, component_names

HUGE = 1e300  # stands for a distance that overflows
CAUSES = 3  # variables named for each odd row
ALONE = 0.7  # of Q; a variable that explains so much is named alone
ALIKE = 0.9  # the squared cosine between the residuals that faults in two variables leave


def _frame(values: Array, names: list[str]) -> pl.DataFrame:
    return pl.from_numpy(np.asfortranarray(values), schema=names, orient="row")


def _weights(block: Block) -> Array | float:
    return 1.0 if block.weights is None else block.weights[:, None]


def scores(
    study: Study, score_map: Array | None = None, whiten: bool = False, as_vector: str | None = None
) -> Iterator[Results]:
    """PC1, PC2, ..., or all in one column named `as_vector`; and, with the `score_map` of a rotation, RC1, RC2, ..."""
    for batch, values, _ in study.scored(residuals=False):
        shown = values * study.decomposition.whitening.astype(values.dtype) if whiten else values
        if as_vector is None:
            frame = _frame(shown, component_names(study.decomposition.k))
        else:
            frame = pl.Series(as_vector, np.ascontiguousarray(shown, np.float32)).to_frame()
        if score_map is not None:
            frame = frame.hstack(
                _frame(
                    (values[:, : len(score_map)] @ score_map).astype(values.dtype),
                    component_names(score_map.shape[1], "RC"),
                )
            )
        yield Results(batch, frame)


def cos2(study: Study) -> Iterator[Results]:
    """The share of each row's squared distance from the centre that each component shows; 0 at the centre."""
    for batch, values, q in study.scored():
        values = values / study.decomposition.total_deviation
        squares, lengths = values**2, (study.decomposition.squared_lengths(values) + q)[:, None]
        shares = np.divide(squares, lengths, out=np.zeros_like(squares), where=lengths > 0)
        yield Results(batch, _frame(shares, component_names(study.decomposition.k)))


def contribution_shares(pca: Decomposition, scored: Scored) -> Array:
    return (scored.scores * pca.whitening) ** 2 * _weights(scored.batch.numbers) / (pca.weight - pca.ddof)


def contributions(study: Study) -> Iterator[Results]:
    """Each row's percentage of each component's variance. The uncertainty of estimated gaps belongs to no row."""
    for scored in study.scored(residuals=False):
        yield Results(
            scored.batch,
            _frame(100 * contribution_shares(study.decomposition, scored), component_names(study.decomposition.k)),
        )


def filled(study: Study) -> Iterator[Results]:
    """The analysed numbers in their original units. Categories are among the labels."""
    prepared, recipe = study.prepared, study.model.recipe
    step = max(16, 4 * BATCH_CELLS // max(1, len(study.dataset.names)))  # sparse rows are written out
    for batch in (
        whole.taken(span) for whole in study.dataset.batches() for span in threads.spans(len(whole.places), step)
    ):
        values, raw = to_numpy(batch.numbers)[:, recipe.kept], prepared.prepare.scorable(batch)
        if len(raw.places):  # an excluded row that the steps cannot take stays as it is
            estimates = to_numpy(study.model.imputed(prepared.prepare(raw))[:, : len(recipe.kept)])
            values[np.isin(batch.places, raw.places)] = recipe.filled(raw.numbers, estimates)
        yield Results(batch, _frame(values, prepared.numeric))


def t2_and_q(study: Study, scored: Scored) -> tuple[Array, Array]:
    if (pca := study.judge) is not study.focus:
        scored = study.score(scored.batch, by=pca)
    with np.errstate(over="ignore"):
        t2 = pca.t2(scored.scores[:, : pca.k])
        further = study.decomposition.squared_lengths(scored.scores, beyond=pca.k)
        q = scored.q * pca.total_deviation * pca.total_deviation + further
    return np.minimum(t2, HUGE), np.minimum(q, HUGE)


def distances(study: Study, limits: Limits) -> Iterator[Results]:
    for scored in study.scored():
        (t2, q), (t2_limit, q_limit) = t2_and_q(study, scored), limits.of_rows(is_fitted(scored.batch))
        yield Results(scored.batch, pl.DataFrame({"T2": t2, "Q": q, "over_T2": t2 > t2_limit, "over_Q": q > q_limit}))


def excess(t2: Array, q: Array, t2_limit: Array | float, q_limit: Array | float) -> Array:
    """How many times over its nearer limit each row lies."""
    with np.errstate(over="ignore"):
        return np.maximum(t2 / t2_limit, q / q_limit)


def is_fitted(batch: Batch) -> Array:
    weights = batch.numbers.weights
    return np.ones(len(batch.places), bool) if weights is None else weights > 0


def variable_contributions(study: Study, block: Block, most: float = np.inf) -> tuple[Array, Array]:
    """Each variable's part in each row's T² and Q. A row of either sums to that statistic.

    Rows are scaled down, if need be, to at most `most` times the model's total spread.
    """
    pca = study.judge
    rows = standardized(study.model.imputed(block), pca.scaling.centre, pca.distance_factors, DOUBLE.dtype)
    if max(rows.max(initial=0), -rows.min(initial=0)) > most * pca.total_deviation:
        rows /= np.maximum(1, np.abs(rows).max(axis=1, keepdims=True) / (most * pca.total_deviation))
    for_t2, for_q = pca.distance_parts(rows)
    return for_t2, np.minimum(for_q, HUGE, out=for_q)


def _single_causes(study: Study, squared_residuals: Array) -> list[str]:
    """For each row, the variable whose correction alone would remove most of its Q, if one would; or else nothing.

    A wrong value smears into the residuals of other variables, which may be the larger. These reconstruction-based
    contributions (Alcala and Qin, 2009) are largest for the variable at fault.
    """
    if (axes := study.judge.basis) is None:
        return [""] * len(squared_residuals)
    leverages = np.einsum("jk,jk->j", axes, axes)
    room = np.where(leverages < 1 - 1e-9, 1 - leverages, np.inf)
    removed = squared_residuals / room / np.maximum(squared_residuals.sum(axis=1, keepdims=True), 1e-300)
    found = []
    for row, best in zip(removed, removed.argmax(axis=1).tolist(), strict=True):
        if row[best] < ALONE:
            found.append("")
            continue
        rivals = np.flatnonzero(row > 0.9 * row[best])
        alike = rivals[(axes[rivals] @ axes[best]) ** 2 > ALIKE * room[rivals] * room[best]]
        names = [study.names[j] for j in (best, *alike[alike != best][: CAUSES - 1])]
        found.append(f"{' or '.join(names)} ({row[best]:.0%}{'; they cannot be told apart' * (len(names) > 1)})")
    return found


def causes(study: Study, block: Block, t2_limit: float | None, q_limit: float | None, least: float = 0) -> list[str]:
    """For each row, the variables that contribute most to whichever statistic is further over its limit.

    Nothing, if none has the share `least`.
    """

    def of(piece: Block) -> list[str]:
        for_t2, parts = variable_contributions(study, piece, most=1e30)
        by_t2 = for_t2.sum(axis=1) / (t2_limit or np.inf) >= parts.sum(axis=1) / (q_limit or np.inf)
        single = _single_causes(study, parts) if q_limit else [""] * len(parts)
        parts[by_t2] = np.maximum(for_t2[by_t2], 0)
        totals, every, leaders = parts.sum(axis=1), np.arange(len(parts)), []
        for _ in range(CAUSES):  # quicker than sorting each row
            columns = parts.argmax(axis=1)
            leaders.append(zip(columns.tolist(), (parts[every, columns] / totals).tolist(), strict=True))
            parts[every, columns] = 0
        return [
            (not is_t2 and alone)
            or ", ".join(f"{study.names[j]} ({share:.0%})" for j, share in row if share >= max(least, row[0][1] / 5))
            for is_t2, alone, row in zip(by_t2, single, zip(*leaders, strict=True), strict=True)
        ]

    return list(chain.from_iterable(threads.run(of, [piece for _, piece in pieces(block)])))


def odd(study: Study, limits: Limits, seen: Callable[[Results], None] | None = None) -> Iterator[Results]:
    """The rows over a limit, with the variables responsible. `seen` is given the distances of all rows."""
    for batch, values in distances(study, limits):
        if seen:
            seen(Results(batch, values))
        which = np.flatnonzero((values["over_T2"] | values["over_Q"]).to_numpy())
        found = batch.taken(which)
        named = pl.Series(causes(study, found.numbers, limits.t2, limits.q), dtype=pl.String)
        yield Results(found, values[which].with_columns(variables=named))


def labelled(study: Study, results: Results, with_places: bool) -> Labelled:
    """Results beside their labels and, if asked, their line or row in the input."""
    labels, name = results.batch.labels, study.dataset.table.place
    if with_places:
        while name in labels.columns:
            name += "_number"
        labels = pl.DataFrame([pl.Series(name, results.batch.places), *labels.iter_columns()])
    return Labelled(labels, results.values)


def describe(study: Study, batch: Batch, row: int) -> str:
    place, label = f"{study.dataset.table.place} {batch.places[row]}", study.dataset.naming_label
    return place if label is None or batch.labels[row, label] is None else f"{batch.labels[row, label]} ({place})"


def is_mostly_estimated(batch: Batch) -> Array:
    block = batch.numbers
    return 2 * missing_per_row(block) > block.shape[1] if has_missing(block) else np.zeros(block.shape[0], bool)


def mostly_estimated(study: Study) -> Iterator[str]:
    """The names of the rows that have more gaps than values."""
    for batch in study.prepared.batches():
        yield from (describe(study, batch, int(row)) for row in np.flatnonzero(is_mostly_estimated(batch)))


def find(study: Study, row: int | str) -> Batch:
    """One row: by its place in the input, or the first with a label."""
    for batch in study.prepared.batches():
        matches = [batch.places == row]
        if isinstance(row, str):
            matches = [(as_text(column) == row).fill_null(False).to_numpy() for column in batch.labels.iter_columns()]
        if np.any(matches):
            return batch.taken(np.flatnonzero(np.any(matches, axis=0))[:1])
    table = study.dataset.table
    raise table.error(f"no analysed row is {row!r}. Give one of its labels as text, or its {table.place} as a number.")


def has_holes(study: Study, first: Results) -> bool:
    """Whether results will not line up with the rows of the input, so that they must say which row each is for."""
    tally = study.dataset.tally
    if not tally.rows:  # on a first pass it is not yet known
        return study.dataset.clean.missing == "drop" or bool(np.any(np.diff(first.batch.places) > 1))
    return bool(tally.dropped or tally.empty or tally.has_holes or study.prepared.unscored)


def write(study: Study, results: Iterator[Results], path: str | os.PathLike[str], outputs: Outputs) -> None:
    first = next(results)
    with_places = has_holes(study, first)
    write_rows((labelled(study, each, with_places) for each in chain([first], results)), path, outputs)
