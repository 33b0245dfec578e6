"""High quantiles of held-out distances, from few rows or from rows that follow one another."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..matrix.block import Block
from .decomposition import Decomposition

GROSS = 20  # times the next largest value
STRETCH = 4  # the most that a column's scale is taken to shrink when a block of rows is left out


class Tail(NamedTuple):
    log_quantile: float
    error: float  # its standard error
    is_independent: bool  # the values show no serial correlation


def t2_and_q(pca: Decomposition, block: Block) -> Array:
    parts, unit = pca.distances(block), pca.total_deviation
    with np.errstate(over="ignore"):
        return np.array([pca.t2(parts[:, :-1] * unit), parts[:, -1] * unit * unit])


def log_normal_tail(ratios: Array, weights: Array, confidence: float) -> Tail:
    """Fitted to the largest of these distances, which are in the order of their rows and over a typical one."""
    from scipy.special import ndtri, stdtrit

    logs, n = np.log(np.clip(ratios, 1e-12, 1e100)), len(ratios)
    order = np.argsort(logs, kind="stable")
    if n > 1 and logs[order[-1]] - logs[order[-2]] > math.log(GROSS):  # one typo must not lift the limit over faults
        logs[order[-1]] = logs[order[-2]]
    scores = np.empty(n)  # what each value would be if they were standard normal
    scores[order] = ndtri((np.cumsum(weights[order]) - weights[order] / 2) / weights.sum())
    correlation = float(np.clip(scores[1:] @ scores[:-1] / (scores @ scores), 0, 0.999))
    independent = max(4.0, n * (1 - correlation) / (1 + correlation))

    tail = order[-max(3, int(n * min(0.6, max(3 * (1 - confidence), 60 / independent)))) :]
    slope, intercept = np.polyfit(scores[tail], logs[tail], 1)
    # As in a prediction interval, the limit is wider for being estimated from few rows.
    estimate = intercept + slope * float(stdtrit(independent - 1, confidence)) * math.sqrt(1 + 1 / independent)
    error = slope * math.sqrt((1 + float(ndtri(confidence)) ** 2) / independent)
    return Tail(min(float(estimate), 200), float(error), correlation < 3 / math.sqrt(n))
