"""How sure the result is: bootstrap intervals, and cautions in plain words."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import EigenlensError, UndefinedError
from ..matrix.block import Block
from ..matrix.moments import Moments
from ..matrix.source import row_uniforms
from ..matrix.summarizing import summarize
from ..methods.decomposition import Decomposition
from ..methods.pca import fit
from ..methods.summaries import fit_summary
from ..model.file import Limits
from . import rows
from .study import Study
from .variables import loadings

GROUPS = 256  # a long table is resampled as this many random groups of rows, each summarised once
GROUPED_FROM, WIDEST_GROUPED = 20_000, 400  # rows; columns
_POISSON = np.cumsum([math.exp(-1) / math.factorial(count) for count in range(16)])


class Intervals(NamedTuple):
    """The lower ends, then the upper ends."""

    eigenvalues: Array  # 2 x k
    loadings: Array  # 2 x d x k


def bootstrap(study: Study, draws: int, level: float, seed: int) -> Intervals:
    """Each draw repeats every row a Poisson number of times, which needs no shuffling and works on any source."""
    if not (draws >= 20 and 0.5 <= level < 1 and 0 <= seed < 2**16):
        raise EigenlensError("The bootstrap needs at least 20 draws, a level in [0.5, 1) and a seed in [0, 65536).")
    pca = study.decomposition
    grouped = pca.count >= GROUPED_FROM and len(study.names) <= WIDEST_GROUPED
    base, *resampled = (_by_groups if grouped else _by_rows)(study, draws, seed)
    if len(resampled) < 0.9 * draws:
        raise UndefinedError("Too many resamples have fewer distinct rows than components. Keep fewer components.")
    # Estimated cells vary less than the real ones would have.
    widen = 1 / math.sqrt(1 - (0 if study.gaps_by_column is None else study.gaps_by_column.mean() / pca.count))
    tails = [(1 - level) / 2, (1 + level) / 2]

    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.nan_to_num([2 * np.log(each.deviations / base.deviations) for each in resampled], nan=0, neginf=-50)
    # Reflecting the resamples about the estimate undoes the bias that spreads sample eigenvalues apart.
    eigenvalues = pca.eigenvalues * np.exp(-widen * np.quantile(ratios, tails[::-1], axis=0))
    signs = [np.where(np.sum(each.components * base.components, axis=1) < 0, -1, 1) for each in resampled]
    changes = [
        (loadings(each) * sign - loadings(base)).astype("f4" if 1e-20 < pca.total_deviation < 1e20 else float)
        for each, sign in zip(resampled, signs, strict=True)
    ]
    return Intervals(eigenvalues, loadings(pca) + widen * np.quantile(changes, tails, axis=0))


def _repeats(seed: int, first_row: int, count: int) -> Array:
    return np.searchsorted(_POISSON, row_uniforms(np.arange(first_row, first_row + count), seed))


def _by_rows(study: Study, draws: int, seed: int) -> Iterator[Decomposition]:
    source = study.source.cached()
    yield fit(source, study.settings).decomposition
    for draw in range(draws):
        try:
            yield fit(source.reweighted(partial(_repeats, 1 + seed + (draw << 16))), study.settings).decomposition
        except EigenlensError:
            continue  # too few rows were drawn


@dataclass
class _Grouped:
    summaries: list[Moments]

    def __add__(self, other: _Grouped) -> _Grouped:
        return _Grouped(list(map(operator.add, self.summaries, other.summaries)))


def _summarize_groups(seed: int, block: Block) -> _Grouped:
    groups = (row_uniforms(np.arange(block.first_row, block.first_row + block.shape[0]), seed) * GROUPS).astype("u2")
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=GROUPS))[:-1])
    return _Grouped([summarize(block[each], cross_products=True) for each in members])


def _by_groups(study: Study, draws: int, seed: int) -> Iterator[Decomposition]:
    summaries = [each.squared() for each in study.source.reduce(partial(_summarize_groups, seed)).summaries]
    rng = np.random.default_rng(seed)
    for repeats in [np.ones(GROUPS, int), *rng.poisson(1, (draws, GROUPS))]:
        parts = (each.repeated(int(times)) for each, times in zip(summaries, repeats, strict=True) if times)
        yield fit_summary(reduce(operator.add, parts).squared(), study.settings)


def close_eigenvalues(pca: Decomposition) -> list[str]:
    """North's rule: an eigenvalue's sampling error is about sqrt(2 / n) of it; a smaller gap mixes directions."""
    shares = pca.variance_ratios[: pca.k + 1]
    close = np.flatnonzero((-np.diff(shares) < shares[:-1] * math.sqrt(2 / pca.weight)) & (shares[1:] > 0))
    runs = [run for run in np.split(close, np.flatnonzero(np.diff(close) > 1) + 1) if len(run)]
    names = [f"PC{run[0] + 1} {'and' if len(run) == 1 else 'to'} PC{run[-1] + 2}" for run in runs]
    if not names:
        return []
    return [
        f"These components have nearly equal variances, so another sample would mix their directions: "
        f"{'; '.join(names[:4])}{'; and more' * (len(names) > 4)}. Read each set together, not one by one."
    ]


def heavy_weights(pca: Decomposition) -> list[str]:
    if 0.67 < pca.weight / pca.count < 1.5:
        return []
    return [
        f"Weights count as repeats, so tests, limits and rules of thumb treat these {pca.count:,} rows as "
        f"{pca.weight:,.0f}. If they are survey weights, scale them to a mean of 1."
    ]


def tight_limits(n: int, count: int, limits: Limits) -> list[str]:
    """`count` of the n fitted rows are over a limit."""
    chance = 1 - limits.confidence ** sum(limit is not None for limit in (limits.t2, limits.q))
    if count <= 2 * chance * n + 3 * math.sqrt(chance * n):
        return []
    return [
        f"{count / n:.1%} of the fitted rows are over a limit, where {chance:.1%} of normally distributed ones would "
        "be. Expect as many alarms on new rows like them, or raise the confidence."
    ]


def dominant_column(pca: Decomposition, names: list[str]) -> list[str]:
    shares = pca.spreads**2
    column = int(shares.argmax())
    if pca.scaling.standardize or not pca.k or shares[column] < 0.5 or pca.components[0, column] ** 2 < 0.9:
        return []
    return [
        f"{names[column]} alone has {shares[column]:.1%} of the variance, so PC1 is little more than that column. "
        "If that comes from its units, standardise."
    ]


def _may_have_dominant_rows(study: Study, k: int) -> bool:
    """No score is larger than that of the worst corner of the columns' ranges, which saves most files a pass."""
    pca, audit = study.decomposition, study.dataset.audit
    if audit is None or audit.glimpse is None or study.dataset.roles.weights is not None:
        return True
    mean = pca.scaling.centre.mean
    reach = np.maximum(audit.glimpse.high - mean, mean - audit.glimpse.low) / pca.scaling.scale
    return bool(np.any(np.abs(pca.components[:k]) @ reach * pca.whitening[:k] > math.sqrt((pca.weight - pca.ddof) / 2)))


def dominant_rows(study: Study) -> list[str]:
    """Rows with most of a component's variance. Among few rows, or late components of a short table, that is usual."""
    pca, found = study.decomposition, []
    judged = min(pca.k, pca.count // 10)
    for scored in study.scored(residuals=False) if judged and _may_have_dominant_rows(study, judged) else ():
        shares = rows.contribution_shares(pca, scored)[:, :judged]
        for row, component in np.argwhere(shares > 0.5):
            found.append((component, rows.describe(study, scored.batch, int(row)), shares[row, component]))
    return [
        f"One row, {name}, has {share:.0%} of the variance along PC{component + 1}. Check it, and compare a fit "
        "without it."
        for component, name, share in sorted(found)[:3]
    ]
