"""Limits for T² and Q. Features are far from normal, so the limits are quantiles of what rows were seen to give.

For new rows, each of some contiguous blocks is judged by a fit of the others, so that serial correlation counts.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...matrix import threads
from ...matrix.block import Block
from ...matrix.in_memory import InMemory
from ...solvers import rank
from ..tails import STRETCH, log_normal_tail, t2_and_q
from . import exact
from .decomposition import KernelDecomposition
from .gram import Gram
from .points import rows_of
from .sample import draw, weights_of
from .spectrum import Wanted

FOLDS = 10
REFITTED = 2000  # rows, at most
FEWEST_ROWS = 10
ROUNDING = 1e-9  # of the total variance
MARGIN = 1e-6  # of a limit; rounding moves a row's distance by less


class Quantiles(NamedTuple):
    t2: float | None  # for the fitted rows
    t2_new: float | None
    q: float | None
    q_new: float | None
    absent: dict[str, str]  # why any is None


def limits(pca: KernelDecomposition, confidence: float) -> Quantiles:
    """Of a model as it was fitted."""
    return with_new_rows(fitted_limits(pca, confidence), pca, confidence)


def fitted_limits(pca: KernelDecomposition, confidence: float) -> Quantiles:
    """Those for the fitted rows alone, which take no further fit."""
    weights, names = weights_of(pca.sample), Quantiles._fields[:-1]
    if len(weights) < FEWEST_ROWS or not pca.deviations.any():
        why = f"a kernel model sets it from its own rows, and needs at least {FEWEST_ROWS} that vary"
        return Quantiles(None, None, None, None, dict.fromkeys(names, why))
    t2, q = (_quantile(values, weights, confidence) for values in t2_and_q(pca, pca.sample))
    if far := pca.far_q:  # a limit stays below it, or the worst faults would pass
        q = min(q, far * (1 - MARGIN))
    if pca.residual_ratio > ROUNDING:
        return Quantiles(t2, None, q, None, {})
    why = "the kept components leave nothing over; keep fewer to have a Q"
    return Quantiles(t2, None, None, None, dict.fromkeys(names[2:], why))


def with_new_rows(found: Quantiles, pca: KernelDecomposition, confidence: float) -> Quantiles:
    if found.t2 is None:
        return found
    with threads.job(), np.errstate(under="ignore"):
        rows = draw(InMemory(pca.sample if pca.drawn is None else pca.drawn), REFITTED).in_order()
        held_out = np.hstack([_held_out(pca, rows, block) for block in threads.split(rows.shape[0], FOLDS)])
    t2, q = (_tail(values, weights_of(rows), confidence) for values in held_out)
    if far := pca.far_q:
        q = far * min(-math.expm1(-q), 1 - MARGIN)
    # New rows score lower than fitted ones, whose noise the components follow. Yet they may well repeat fitted ones.
    return found._replace(t2_new=max(found.t2, t2), q_new=found.q and max(found.q, q))


def _held_out(pca: KernelDecomposition, rows: Block, block: slice) -> Array:
    """T² and Q of a block of the rows, under a fit of the others.

    A Q that levels off is given as -log(1 - Q / far Q). That grows like the squared distance, and so has a tail to fit.
    """
    t2, q = t2_and_q(others := _refitted(pca, rows[np.delete(np.arange(rows.shape[0]), block)]), rows[block])
    if far := pca.far_q:
        q = -np.log1p(-np.minimum(q / (others.far_q or far), 1 - MARGIN))
    return np.array([t2, q])


def _refitted(pca: KernelDecomposition, rows: Block) -> KernelDecomposition:
    """An exact fit of these rows, with their own scales but the same kernel."""
    weights, scaling = weights_of(rows), pca.scaling
    divisor = weights.sum() * (1 - pca.ddof / pca.weight)
    if scaling.standardize:
        moments = InMemory(rows).moments(cross_products=False)
        deviations = np.sqrt(moments.squares / divisor) * moments.units
        scaling = scaling._replace(scale=np.maximum(deviations, scaling.scale / STRETCH))
    gram, wanted = Gram(pca.kernel, scaling, rows_of(rows)), Wanted(rank.fixed(min(pca.k, len(weights) - 1)), pca.shape)
    values, _, expansion, *_ = exact.solve(gram, weights, wanted, pca.contract._replace(residual=1e-3))
    components, ratios = pca.components[: len(expansion.offsets)], values / divisor / pca.total_deviation**2
    return replace(pca, components=components, variance_ratios=ratios, gram=gram, expansion=expansion, recall=None)


def _tail(values: Array, weights: Array, confidence: float) -> float:
    typical = _quantile(values, weights, 0.9)
    return typical * math.exp(log_normal_tail(values / typical, weights, confidence).log_quantile) * (1 + MARGIN)


def _quantile(values: Array, weights: Array, confidence: float) -> float:
    """A new value falls in any of the n + 1 gaps between n others with the same chance, so that sets their levels."""
    order, n = np.argsort(values), len(values)
    levels = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return max(float(np.interp(confidence, (n * levels + 0.5) / (n + 1), values[order])) * (1 + MARGIN), 1e-300)
