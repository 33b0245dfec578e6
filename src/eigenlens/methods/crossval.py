"""Choosing the number of components by how well they predict held-out cells.

Rows are dealt into folds. A model fitted without a fold predicts each cell of that fold from the other cells of its
row. Under probabilistic PCA with precision matrix P, that prediction's error is (P x)_j / P_jj, so the errors for every
number of components follow from the fold's cross products times the components.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE
from ..errors import UndefinedError
from ..matrix.source import Source, row_uniforms
from ..solvers.problem import Settings
from ..solvers.rank import RankRule
from .pca import fit

FOLDS = 5
MOST = 100  # components tried
NEGLIGIBLE = 0.005  # a relative gain that does not justify more components


def prediction_errors(source: Source, settings: Settings) -> Array:
    """The squared error of held-out cells for k = 0, 1, 2, ..., as a ratio of that for k = 0."""
    source = source.cached()
    refusal = UndefinedError("Cross-validation needs at least 2 columns that vary and 10 rows. Use another rule.")
    if source.moments(cross_products=False).count < 2 * FOLDS:
        raise refusal
    errors = [_fold_errors(source, settings, fold) for fold in range(FOLDS)]
    total = np.sum([each[: min(map(len, errors))] for each in errors], axis=0)
    if len(total) < 2 or not total[0] > 0:
        raise refusal
    return total / total[0]


def best_count(errors: Array) -> int:
    return max(1, int(np.argmax(errors <= errors.min() * (1 + NEGLIGIBLE) + 1e-9)))


def _in_fold(first_row: int, rows: int, fold: int) -> Array:
    """Each run of five rows is dealt to the five folds from a random start, so folds are even but follow no period."""
    index = np.arange(first_row, first_row + rows)
    return np.equal((index + (row_uniforms(index // FOLDS, seed=0) * FOLDS).astype(int)) % FOLDS, fold)


def _fold_errors(source: Source, settings: Settings, fold: int) -> Array:
    most = RankRule(lambda _, shape: min(MOST, shape.rank - 1), min(MOST, source.n_columns))
    pca = fit(source.reweighted(lambda top, n: ~_in_fold(top, n, fold)), replace(settings, rule=most)).decomposition
    held, scaling = source.reweighted(lambda top, n: _in_fold(top, n, fold)), pca.scaling
    axes, factors = pca.components.T.astype(float), scaling.active / scaling.scale / pca.total_deviation

    moments = held.moments(cross_products=False)
    step = (moments.centre.shift - scaling.centre.shift) + (moments.centre.offset - scaling.centre.offset)
    squares = moments.squares * (factors * moments.units) ** 2 + moments.weight * (step * factors) ** 2
    centre, vectors = scaling.centre, axes * factors[:, None]
    products = held.reduce(lambda block: block.normal_product(centre, vectors, DOUBLE.dtype)) * factors[:, None]
    score_products, d = axes.T @ products, np.count_nonzero(scaling.active)

    errors = np.empty(pca.k + 1)
    for k in range(pca.k + 1):
        ratios = pca.variance_ratios[:k]
        noise = max((1 - ratios.sum()) / (d - k), 1e-12)
        shrunk = axes[:, :k] * (1 - noise / np.maximum(ratios, noise))
        left = squares + np.einsum("jk,jk->j", shrunk, shrunk @ score_products[:k, :k] - 2 * products[:, :k])
        errors[k] = np.sum(np.maximum(left, 0) / (1 - np.einsum("jk,jk->j", shrunk, axes[:, :k])) ** 2)
    return errors * pca.total_deviation**2 if 1e-100 < pca.total_deviation < 1e100 else errors
