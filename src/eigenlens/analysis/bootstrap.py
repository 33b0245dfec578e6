"""Intervals for the population's eigenvalues and loadings.

Rows are dealt into groups, each summarised once, and a draw repeats every group a Poisson number of times. That needs
no shuffling, and works on any source. In a short table each row is a group.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE
from ..errors import EigenlensError, UndefinedError
from ..matrix import threads
from ..matrix.block import Block, pieces, standardized
from ..matrix.source import row_uniforms
from ..methods.decomposition import Decomposition
from ..methods.pca import fit
from .study import Study

GROUPS, EIGENVALUE_GROUPS = 256, 2048
WIDEST_GROUPED = 400  # columns; a wider table is fitted again in each draw
_POISSON = np.cumsum([math.exp(-1) / math.factorial(count) for count in range(16)])


class Intervals(NamedTuple):
    """The lower ends, then the upper ends."""

    eigenvalues: Array  # 2 x k
    loadings: Array  # 2 x d x k


def bootstrap(study: Study, draws: int, level: float, seed: int) -> Intervals:
    from scipy.special import ndtr, stdtrit

    if not (draws >= 20 and 0.5 <= level < 1 and 0 <= seed < 2**16):
        raise EigenlensError("The bootstrap needs at least 20 draws, a level in [0.5, 1) and a seed in [0, 65536).")
    pca, d = study.decomposition, len(study.names)
    # Estimated cells vary less than the real ones would have.
    seen = np.ones((d, 1)) if study.gaps_by_column is None else 1 - study.gaps_by_column[:, None] / pca.count
    with threads.job():
        errors = _log_errors(study, draws, level, seed)
        base, *resampled = (_by_groups if d <= min(WIDEST_GROUPED, pca.count) else _by_refitting)(study, draws, seed)
    if len(resampled) < 0.9 * draws:
        raise UndefinedError("Too many resamples have fewer distinct rows than components. Keep fewer components.")
    changes = np.array([each * np.where(np.sum(each * base, axis=0) < 0, -1, 1) - base for each in resampled], "f4")
    # Percentiles of few rows are too narrow, as the normal distribution is beside Student's.
    tail = float(ndtr(math.sqrt(pca.count / (pca.count - 1)) * stdtrit(pca.count - 1, (1 - level) / 2)))
    spread = np.quantile(changes, [tail, 1 - tail], axis=0).astype(float) * pca.total_deviation
    return Intervals(
        _unbiased(pca) * np.exp(-errors / np.sqrt(seen.T @ pca.components.T**2)), pca.loadings + spread / seen
    )


def _unbiased(pca: Decomposition) -> Array:
    """Sample eigenvalues repel each other, and in wide data the many small ones push the leading ones far up.

    This undoes Lawley's (1956) bias, λ/n times the sum of λᵢ / (λ - λᵢ), with near ties damped.
    """
    n, known = pca.weight - pca.scaling.center, pca.variance_ratios
    unknown = pca.shape.rank - len(known)
    ratios, counts = (
        np.append(known, max(0, 1 - known.sum()) / max(unknown, 1)),
        np.append(np.ones(len(known)), max(unknown, 0)),
    )
    gaps = known[: pca.k, None] - ratios
    repulsion = gaps / np.maximum(gaps**2 + 2 / n * known[: pca.k, None] * ratios, 1e-300) @ (ratios * counts) / n
    return pca.eigenvalues / np.maximum(1 + repulsion, 0.5)


def _log_errors(study: Study, draws: int, level: float, seed: int) -> Array:
    """The upper and lower quantiles of each log eigenvalue's error, by the studentised bootstrap.

    To first order an eigenvalue is the mean of each row's influence on it, so only those need be resampled.
    """
    pca, groups = study.decomposition, min(EIGENVALUE_GROUPS, study.decomposition.count)
    axes, kept = pca.components.T.astype(float), np.maximum(pca.variance_ratios[: pca.k], 1e-300)

    def sums(block: Block) -> Array:
        total = np.zeros((2, groups, pca.k))
        for rows, weights, members in _dealt(pca, block, groups, seed):
            influences = (rows @ axes) ** 2 / kept
            if pca.scaling.standardize:  # a row also stretches the scales
                influences -= rows**2 @ axes**2 * pca.shape.columns - 1
            np.add.at(total[0], members, weights[:, None])
            np.add.at(total[1], members, weights[:, None] * influences)
        return total

    weights, totals = study.source.reduce(sums)
    repeats = np.vstack([np.ones(groups), np.random.default_rng(seed).poisson(1, (max(draws, 2000), groups))])
    with np.errstate(all="ignore"):
        means = (repeats @ totals) / (repeats @ weights)
        squares = repeats @ totals**2 - 2 * means * (repeats @ (totals * weights)) + means**2 * (repeats @ weights**2)
        relative_errors = np.sqrt(np.maximum(squares, 0)) / (repeats @ totals)
        pivots = np.nan_to_num(np.log(means[1:] / means[0]) / relative_errors[1:], posinf=0, neginf=0)
        return np.nan_to_num(np.quantile(pivots, [(1 + level) / 2, (1 - level) / 2], axis=0) * relative_errors[0])


def _dealt(pca: Decomposition, block: Block, groups: int, seed: int) -> Iterator[tuple[Array, Array, Array]]:
    """Standardised rows over the total deviation, their weights, and their groups."""
    for _, piece in pieces(block):
        rows = standardized(piece, pca.scaling.centre, pca.distance_factors / pca.total_deviation, DOUBLE.dtype)
        index = np.arange(piece.first_row, piece.first_row + piece.shape[0])
        members = index % groups if groups == pca.count else (row_uniforms(index, seed) * groups).astype(int)
        yield piece.device.get(rows), np.ones(len(index)) if piece.weights is None else piece.weights, members


def _by_groups(study: Study, draws: int, seed: int) -> Iterator[Array]:
    """Loadings over the total deviation: of all the rows, and then of each draw."""
    pca, d, groups = study.decomposition, len(study.names), min(GROUPS, study.decomposition.count)

    def products(block: Block) -> Array:
        total = np.zeros((groups, d + 1, d + 1))  # a column of ones gives the weights and the sums
        for rows, weights, members in _dealt(pca, block, groups, seed):
            rows = np.column_stack([rows, np.ones(len(rows))]) * np.sqrt(weights)[:, None]
            order = np.argsort(members, kind="stable")
            for group, part in enumerate(np.split(rows[order], np.cumsum(np.bincount(members))[:-1])):
                total[group] += part.T @ part
        return total

    summaries = study.source.reduce(products, 8 * groups * d * d).reshape(groups, -1)
    repeats = np.vstack([np.ones(groups), np.random.default_rng(seed).poisson(1, (draws, groups))])
    repeats = repeats[np.count_nonzero(repeats, axis=1) > min(pca.k, groups // 2)]

    def solve(span: slice) -> Array:
        merged = (repeats[span] @ summaries).reshape(-1, d + 1, d + 1)
        weights, sums = merged[:, d:, d:], merged[:, :d, d:]
        covariances = (merged[:, :d, :d] - sums * sums.mT / weights) / (weights * (1 - pca.ddof / pca.weight))
        if pca.scaling.standardize:
            scales = np.sqrt(np.maximum(covariances.diagonal(0, 1, 2), 1e-12) * pca.shape.columns)[:, :, None]
            covariances /= scales * scales.mT
        values, vectors = np.linalg.eigh(covariances)
        return vectors[:, :, ::-1][:, :, : pca.k] * np.sqrt(np.maximum(values[:, None, ::-1][:, :, : pca.k], 0))

    found = np.concatenate(threads.run(solve, threads.spans(len(repeats), 32)))
    found[0] *= np.where(np.sum(found[0] * pca.components.T, axis=0) < 0, -1, 1)
    return iter(found)


def _by_refitting(study: Study, draws: int, seed: int) -> Iterator[Array]:
    source, unit = study.source.cached(), study.decomposition.total_deviation
    yield study.decomposition.loadings / unit
    for draw in range(draws):
        try:
            resampled = source.reweighted(partial(_repeats, 1 + seed + (draw << 16)))
            yield fit(resampled, study.settings).decomposition.loadings / unit
        except EigenlensError:
            continue  # too few rows were drawn


def _repeats(seed: int, first_row: int, count: int) -> Array:
    return np.searchsorted(_POISSON, row_uniforms(np.arange(first_row, first_row + count), seed))
