"""Limits for new rows, set from rows that were held out of the fit.

The textbook limits assume independent, normal rows. Here each of five contiguous blocks of rows is judged by a fit
of the others, so skew, few rows and serial correlation all show as they will in new rows.
"""

from __future__ import annotations

import math
import operator
from functools import reduce

import numpy as np

from ..arrays import Array
from ..errors import EigenlensError
from ..matrix import threads
from ..matrix.block import Block, reweighted, to_numpy
from ..matrix.dense import DenseBlock, stacked
from ..matrix.in_memory import InMemory
from ..methods.decomposition import Decomposition
from ..methods.pca import fit
from ..methods.robust.fitting import is_regular
from ..methods.robust.sample import weights_of
from ..methods.sparse.decomposition import SparseDecomposition
from ..methods.summaries import fit_summary, summarize_exactly
from ..methods.tails import STRETCH, log_normal_tail, t2_and_q
from ..model.file import Limits
from ..solvers.problem import Settings
from ..solvers.rank import RankRule

FOLDS, FEWEST_ROWS = 5, 10
ROWS_PER_COLUMN = 50  # a fit of a sample with so many is much like that of all rows
DENSE_CELLS = 2**25
AGREEMENT = 1.5  # standard errors
TAIL_ROUNDS = 2
ROUNDING = 1e-13  # of the total variance


def calibrated(textbook: Limits, pca: Decomposition, sample: list[Block]) -> Limits:
    """`textbook`, with each limit for new rows replaced unless the held-out rows agree with it."""
    rows = sum(block.shape[0] for block in sample)
    if rows < FEWEST_ROWS or not pca.k or pca.method == "kernel":
        return textbook
    weights = np.concatenate([weights_of(block) for block in sample])
    try:
        with threads.job():
            regular = is_regular(sample, pca.scaling.standardize) if pca.method == "robust" else weights > 0
            if (rows >= pca.count or rows >= ROWS_PER_COLUMN * pca.d) and rows * pca.d <= DENSE_CELLS:
                t2, q = _held_out(stacked(sample), regular, pca)
            else:  # large both ways: the fitted rows show the tails, and the textbook how far new rows lie beyond them
                t2, q = np.hstack([t2_and_q(pca, block) for block in sample])
                q *= (textbook.q_new or 1) / (textbook.q or 1)
    except EigenlensError:  # too few rows vary to leave any out
        return textbook
    counted = regular
    if pca.method == "robust":
        counted = (weights > 0) & _in_the_tail(t2, regular) & _in_the_tail(q, regular)
    t2_new, q_new = (
        usual and _limit(values[counted], weights[counted], usual, textbook.confidence)
        for values, usual in ((t2, textbook.t2_new), (q, textbook.q_new))
    )
    # Where Q is only rounding, its own tail would flag rows at random.
    return textbook._replace(t2_new=t2_new, q_new=q_new if pca.residual_ratio > ROUNDING else textbook.q_new)


def _in_the_tail(values: Array, regular: Array) -> Array:
    """Whether each is no more than the regular rows' log-normal tail would reach among so many.

    A robust fit also ignores the tail of skewed data, which new rows will have. Only outliers lie beyond that.
    """
    from scipy.special import ndtri

    logs, within = np.log(np.clip(np.nan_to_num(values, nan=np.inf), 1e-300, 1e300)), regular
    for _ in range(0 if regular.all() else TAIL_ROUNDS):
        rising, n = np.sort(logs[within]), np.count_nonzero(within)
        scores, top = ndtri((np.arange(n) + 0.5) / n), slice(min(n * 6 // 10, n - 2), None)
        slope, intercept = np.polyfit(scores[top], rising[top], 1)
        within = regular | (logs <= intercept + slope * (scores[-1] + 0.5))
    return within


def _held_out(rows: Block, regular: Array, pca: Decomposition) -> Array:
    """Each row's T² and Q under a fit of the regular rows without its block."""
    n, folds = len(regular), threads.split(len(regular), FOLDS)
    if not regular.all():
        rows = reweighted(rows, regular * weights_of(rows))
    rule = RankRule(lambda _, shape: min(pca.k, max(1, shape.rank - (pca.k < pca.shape.rank))), pca.k)
    settings = Settings(rule, pca.scaling.center, pca.scaling.standardize, pca.ddof)
    refit = pca.refit if isinstance(pca, SparseDecomposition) else None
    is_tall = n > FOLDS * pca.d and not refit
    summaries = [summarize_exactly(InMemory(rows[fold])) for fold in folds] if is_tall else None

    def without(index: int) -> Decomposition:
        if summaries:
            return fit_summary(reduce(operator.add, summaries[:index] + summaries[index + 1 :]), settings)
        others = InMemory(rows[np.delete(np.arange(n), folds[index])])
        return refit(others) if refit else fit(others, settings).decomposition

    def judged(block: Block, others: Decomposition) -> Array:
        # A column that wakes up in one block would be endless deviations out, though the whole fit knows its spread.
        damping, mean = np.minimum(1, STRETCH * others.scaling.scale / pca.scaling.scale), others.scaling.centre.mean
        return t2_and_q(others, DenseBlock(mean + (to_numpy(block) - mean) * damping) if damping.min() < 1 else block)

    return np.hstack([judged(rows[fold], without(index)) for index, fold in enumerate(folds)])


def _limit(values: Array, weights: Array, textbook: float, confidence: float) -> float:
    """The quantile of a log-normal tail that is fitted to the largest values, unless the textbook's is as likely."""
    estimate, error, is_independent = log_normal_tail(values / textbook, weights, confidence)
    return textbook if abs(estimate) <= AGREEMENT * error and is_independent else textbook * math.exp(estimate)
