"""Fitting rows with gaps, by expectation-maximisation under probabilistic PCA.

Each round fills the gaps with their conditional means, and adds their conditional covariance to the cross products.
That addition keeps filled cells from looking more regular than real ones, which would inflate the leading eigenvalues.
The model that fills chooses its own rank, so the result does not depend on how many components are kept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import ConvergenceError, EmptyColumnsError
from . import memory, threads
from .blocks.base import Block
from .blocks.dense import DenseBlock
from .contract import DOUBLE
from .filling import WIDEST_SQUARE, GapModel
from .fit import Fit, fit, fit_summary
from .keep import fixed
from .moments import Moments
from .settings import Settings
from .solvers import covariance
from .solvers.linalg import eigenpairs, square_root
from .sources.array import ArraySource
from .sources.base import Source
from .types import Array

TOLERANCE = 1e-3  # relative change of any of the model's eigenvalues in a round
MOST_ROUNDS = 2000
RANK_ROUNDS = 30  # after these the rank is fixed, so that it cannot cycle
HELD_CELLS = 2**23  # rows with gaps stay in memory up to this size
COMPILED_FROM = 100_000  # gaps
WIDE_RANK = 50
RIDGE = 2.0


@dataclass(frozen=True)
class Survey:
    """One pass's account of the gaps."""

    cells: Array  # gaps per column
    empty_rows: list[int]  # which say nothing, and are left out
    count: int  # other rows of positive weight
    weight: float
    seen: Array  # weight per column
    sums: Array
    low: Array
    high: Array
    complete: Moments  # of the rows without gaps
    incomplete: list[DenseBlock] | None  # the other rows, while they are few

    def __add__(self, other: Survey) -> Survey:
        held = None if self.incomplete is None or other.incomplete is None else self.incomplete + other.incomplete
        return Survey(
            self.cells + other.cells, self.empty_rows + other.empty_rows, self.count + other.count,
            self.weight + other.weight, self.seen + other.seen, self.sums + other.sums,
            np.fmin(self.low, other.low), np.fmax(self.high, other.high), self.complete + other.complete,
            held if held is not None and sum(block.cells for block in held) <= HELD_CELLS else None,
        )  # fmt: skip


class Expectation(NamedTuple):
    moments: Moments
    unseen: Array

    def __add__(self, other: Expectation) -> Expectation:  # type: ignore[override]
        return Expectation(self.moments + other.moments, self.unseen + other.unseen)


def fit_with_gaps(source: Source, settings: Settings) -> tuple[Fit, Survey]:
    with threads.exclusive():
        survey = source.reduce(_survey)
        if not survey.seen.all():
            raise EmptyColumnsError(np.flatnonzero(survey.seen == 0).tolist())
        is_tall = source.n_columns <= min(WIDEST_SQUARE, survey.count)
        gap_model, (model, moments) = (_fit_tall if is_tall else _fit_wide)(source, survey, settings)
    gap_model = replace(gap_model, least=np.where(survey.low >= 0, 0, -np.inf))
    reason = f"gaps were estimated with {gap_model.axes.shape[1]} components"
    components = model.components.astype(source.contract.dtype)
    return Fit(
        replace(model, gaps=gap_model, reason=reason, components=components, contract=source.contract), moments
    ), survey


def filled(source: Source, model: GapModel) -> Source:
    """The rows with their gaps filled, and with no weight on rows that were empty."""
    return source.mapped(lambda block: _filled(block, model, compiled=block.compiled))


def _filled(block: Block, model: GapModel, unseen: Array | None = None, compiled: bool = False) -> DenseBlock:
    rows = np.ascontiguousarray(block.to_numpy())
    weights = _weights(block, np.isnan(rows).all(axis=1))
    for span in threads.spans(len(rows), max(256, 2**16 // rows.shape[1], rows.shape[1] if compiled else 0)):
        model.fill(rows[span], None if weights is None else weights[span], unseen, compiled)
    return _like(block, rows, weights)


def _like(block: Block, rows: Array, weights: Array | None) -> DenseBlock:
    result = DenseBlock(rows, weights, block.first_row)
    result.spacing = block.spacing
    return result


def _weights(block: Block, empty: Array) -> Array | None:
    if not empty.any():
        return block.weights
    return np.where(empty, 0.0, 1.0 if block.weights is None else block.weights)


def _chosen(block: Block, rows: Array, weights: Array | None, which: Array) -> DenseBlock:
    return _like(block, rows if which.all() else rows[which], None if weights is None else weights[which])


def _survey(block: Block) -> Survey:
    rows = block.to_numpy()
    if np.isinf(rows).any():
        block.require_finite(gaps=False)
    missing = np.isnan(rows)
    gaps = np.count_nonzero(missing, axis=1)
    empty, whole = gaps == rows.shape[1], gaps == 0
    weights = _weights(block, empty)
    each = np.ones(len(rows)) if weights is None else weights
    complete = _chosen(block, rows, weights, whole).summarize(rows.shape[1] <= WIDEST_SQUARE, DOUBLE.dtype)
    rest = _chosen(block, rows, weights, ~whole & (each > 0))
    counted = rows if weights is None else rows[each > 0]
    low, high = np.fmin.reduce(counted, initial=np.inf), np.fmax.reduce(counted, initial=-np.inf)
    absent, amounts = np.isnan(rest.values), each[~whole & (each > 0)]
    seen = complete.weight + amounts @ ~absent
    sums = complete.weight * complete.centre.mean + amounts @ np.where(absent, 0, rest.values)
    return Survey(
        missing[~empty].sum(axis=0), (block.first_row + np.flatnonzero(empty)).tolist(), int(np.count_nonzero(each)),
        float(each.sum()), seen, sums, low, high, complete, [rest] if rest.cells else [],
    )  # fmt: skip


def _incomplete_rows(block: Block) -> DenseBlock:
    rows = block.to_numpy()
    return _chosen(block, rows, block.weights, np.count_nonzero(np.isnan(rows), axis=1) > 0)


def _gathered(blocks: list[DenseBlock]) -> Source:
    weights = None
    if any(block.weights is not None for block in blocks):
        weights = np.concatenate(
            [np.ones(block.shape[0]) if block.weights is None else block.weights for block in blocks]
        )
    return ArraySource(_like(blocks[0], np.concatenate([block.values for block in blocks]), weights))


def _start(survey: Survey) -> GapModel:
    """Fills each gap with its column's mean, which is exactly the value of a constant column."""
    mean = np.clip(survey.sums / survey.seen, survey.low, survey.high)
    return GapModel(mean, np.zeros_like(mean), np.zeros((len(mean), 0)), 1.0)


def _estimate_tall(source: Source, survey: Survey) -> tuple[GapModel, Moments, Array]:
    """Complete rows are summarised once; only the others are read in each round."""
    d, compiled, held = source.n_columns, survey.cells.sum() >= COMPILED_FROM, survey.incomplete
    incomplete = _gathered(held) if held else source.mapped(_incomplete_rows).cached()

    def expect(model: GapModel) -> Expectation:
        def over(block: Block) -> Expectation:
            unseen = np.zeros((d, d))
            parts = [
                _filled(piece, model, unseen, compiled).summarize(True, DOUBLE.dtype) for _, piece in block.pieces()
            ]
            return Expectation(sum(parts, block.rows(slice(0, 0)).summarize(True, DOUBLE.dtype)), unseen)

        moments, unseen = incomplete.reduce(over)
        return Expectation(survey.complete + moments, unseen)

    model, progress, seen = _start(survey), _Progress(survey, is_tall=True), survey.seen / survey.weight
    with threads.single_blas():
        while True:
            moments, unseen = expect(model)
            if progress.has_settled:
                return model, moments, unseen
            scale = model.scale / moments.units
            products = moments.products() + unseen * scale * scale[:, None]
            if not progress.rounds:  # undo the shrinkage of filling with means
                products /= np.where(np.eye(d, dtype=bool), seen, np.outer(seen, seen))
            norms = np.sqrt(np.maximum(products.diagonal(), 0)) * ~moments.constant
            inverse = np.divide(1, norms, out=np.zeros(d), where=norms > 0)
            values, vectors = eigenpairs(products * inverse * inverse[:, None], len)
            model = progress.next_model(moments, norms * moments.units / survey.weight**0.5, values, vectors)


def _fit_tall(source: Source, survey: Survey, settings: Settings) -> tuple[GapModel, Fit]:
    gap_model, moments, unseen = _estimate_tall(source, survey)
    if not covariance.is_exact(moments):
        moments = covariance.unsquared(filled(source, gap_model), moments)
    moments = moments.with_rows(square_root(unseen) * (gap_model.scale / moments.units))
    return gap_model, Fit(fit_summary(moments, settings), moments)


def _fit_wide(source: Source, survey: Survey, settings: Settings) -> tuple[GapModel, Fit]:
    """With too many columns for cross products, each round is a fit in which they keep their observed variance."""
    model, progress = _start(survey), _Progress(survey, is_tall=False)
    if not isinstance(source, ArraySource):
        fits = memory.fits(48 * survey.count * source.n_columns)
        source = (
            _gathered([_like(block, block.to_numpy(), block.weights) for block in source.blocks()])
            if fits
            else source.cached()
        )
    first = filled(source, model).reduce(lambda block: block.summarize(False, DOUBLE.dtype))
    norms = np.sqrt(first.squares * (survey.weight / survey.seen)) * first.units
    most = min(WIDE_RANK, max(1, min(survey.count, source.n_columns) // 4))
    while not progress.has_settled:
        trial = Settings(fixed(min(most, progress.next_rank)), standardize=True, ddof=0)
        fitted, moments = fit(filled(source, model), trial, norms=norms)
        model = progress.next_model(moments, fitted.scaling.deviations, fitted.variances, fitted.components.T)
    return model, fit(filled(source, model), settings, norms=norms)


class _Progress:
    """The maximisation step, with its choice of rank and its test of convergence."""

    def __init__(self, survey: Survey, is_tall: bool) -> None:
        self.is_tall = is_tall
        self.survey, self.rounds, self.rank, self.has_settled = survey, 0, 1, False
        self.change = np.inf
        self.spectrum: Array | None = None

    @property
    def next_rank(self) -> int:
        return self.rank + 1 + self.rank // 3

    def next_model(self, moments: Moments, scale: Array, values: Array, vectors: Array) -> GapModel:
        """`values` and `vectors` lead the spectrum of the expected correlation matrix."""
        self.rounds += 1
        if self.rounds > MOST_ROUNDS:
            raise ConvergenceError(
                f"The estimates of the gaps did not settle in {MOST_ROUNDS:,} rounds: too little of the table is "
                "there. "
                "Leave out the emptiest columns or rows."
            )
        d = max(1, int(np.count_nonzero(scale)))
        ranks = np.arange(min(len(values) + 1, d))
        kept = np.maximum(values[: len(ranks) - 1], 1e-300)
        noises = np.maximum((d - np.append(0, np.cumsum(kept))) / (d - ranks), 1e-10 * max(values[0], 1))
        shared = self.survey.weight * float(np.mean(self.survey.seen / self.survey.weight)) ** 2  # rows, by two columns
        if self.is_tall and self.rounds <= RANK_ROUNDS:
            # An information criterion with half of Akaike's penalty: the ridge below does the rest.
            misfit = np.append(0, np.cumsum(np.log(np.maximum(kept, noises[1:])))) + (d - ranks) * np.log(noises)
            self.rank = max(1, int(np.argmin(shared * misfit + d * ranks - ranks * (ranks - 1) / 2)))
        elif not self.is_tall and self.change < 30 * TOLERANCE:
            # With few rows, one row's wrongly filled cells can pass for a component. So the rank grows only once they
            # have settled, and up to Gavish and Donoho's threshold for known noise (2014, equation 11).
            side = max(2, min(self.survey.count - 1, d))
            ratio = side / max(self.survey.count, d)
            threshold = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + (ratio**2 + 14 * ratio + 1) ** 0.5)
            above = kept > threshold * (noises * (d - ranks) / np.maximum(side - ranks, 1))[1:]
            self.rank = max(self.rank, min(int(np.cumprod(above).sum()), self.next_rank))
        rank = min(self.rank, len(ranks) - 1)
        spectrum = np.full(len(ranks) if self.is_tall else rank + 1, noises[rank])
        spectrum[:rank] = np.maximum(values[:rank], noises[rank])
        if self.is_tall:
            # A ridge against overfitting, in proportion to what regression on the other columns leaves unexplained.
            unexplained = d / (np.sum(1 / spectrum[:rank]) + (d - rank) / spectrum[-1])
            ridge = RIDGE * unexplained * rank / shared
            spectrum = (spectrum + ridge) / (1 + ridge)
        previous, self.change = self.change, np.inf
        if self.spectrum is not None and len(self.spectrum) == len(spectrum):
            self.change = float(np.abs(np.log(spectrum / self.spectrum)).max())
        self.has_settled = self.change < TOLERANCE and (self.is_tall or previous < 30 * TOLERANCE)
        self.spectrum = spectrum
        noise = float(spectrum[-1])
        if not self.is_tall:  # by chance, noise gives eigenvalues d / n times its variance
            noise *= RIDGE * (d - rank) / max(min(self.survey.count - 1, d) - rank, 1)
        return GapModel.of(moments.centre.mean, scale, vectors[:, :rank], spectrum[:rank], noise)
