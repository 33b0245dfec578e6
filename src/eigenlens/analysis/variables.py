"""How the variables relate to the components and to each other. Matrices have a row for each variable."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import UndefinedError
from ..matrix import memory
from ..methods.decomposition import Decomposition
from .study import Study

WIDEST_ADEQUACY = 1500  # columns


def contributions(pca: Decomposition) -> Array:
    """Each variable's percentage of each component."""
    pca.require("weights")
    return 100 * pca.components.T.astype(float) ** 2


def strongest(weights: Array, most: int) -> Array:
    """The positions of the largest weights, by falling size, leaving out those far below the largest."""
    sizes = np.abs(weights)
    shares = (sizes / (sizes.max() or 1)).round(10)
    large = np.flatnonzero(sizes >= 0.25 * sizes.max())
    return large[np.argsort(-shares[large], kind="stable")[:most]]


def formula(pca: Decomposition, names: list[str], component: int, most: int = 8) -> str:
    pca.require("weights")
    weights = pca.components[component]
    shown = np.argsort(-np.abs(weights).round(10), kind="stable")[:most]
    shown = shown[np.abs(weights[shown]) >= 0.005]
    wrap = "z({})" if pca.scaling.standardize else "({} - mean)"
    terms = " ".join(f"{'-' if weights[j] < 0 else '+'} {abs(weights[j]):.2f} {wrap.format(names[j])}" for j in shown)
    others = int(np.count_nonzero(weights)) - len(shown)
    return f"PC{component + 1} = {terms.removeprefix('+ ')}" + (
        f" + {others:,} smaller term{'s' * (others > 1)}" if others else ""
    )


def correlation_matrix(study: Study) -> Array:
    """A constant column has no correlation with any other, and 1 with itself."""
    d, moments = len(study.names), study.moments
    if moments is None or not moments.has_products:
        memory.require(32 * d * d, f"The {d:,} x {d:,} matrix", "Choose fewer columns.")
        products = study.source.moments(cross_products=True)
        moments = (
            products if moments is None or moments.unit is not None else replace(products, squares=moments.squares)
        )
    norms = np.sqrt(moments.squares)
    inverse = np.divide(1, norms, out=np.zeros(d), where=study.decomposition.scaling.deviations > 0)
    matrix = np.clip(moments.products() * inverse * inverse[:, None], -1, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


def covariance_matrix(study: Study) -> Array:
    deviations = study.decomposition.scaling.deviations
    return correlation_matrix(study) * deviations * deviations[:, None]


class Adequacy(NamedTuple):
    """Whether the variables share enough for components to mean much."""

    kmo: float | None  # None if no two variables are correlated at all
    kmo_by_variable: dict[str, float]
    bartlett_chi2: float
    bartlett_df: int
    bartlett_p: float


def adequacy(study: Study) -> Adequacy:
    from scipy.special import chdtrc

    active = np.flatnonzero(study.decomposition.scaling.active)
    d, n = len(active), study.decomposition.weight
    if d < 2:
        raise UndefinedError("fewer than 2 columns vary")
    if study.decomposition.count <= d:
        raise UndefinedError("there are no more rows than columns, so the correlation matrix is singular")
    if d > WIDEST_ADEQUACY:
        raise UndefinedError(f"it is not computed for more than {WIDEST_ADEQUACY:,} columns")
    matrix = correlation_matrix(study)[np.ix_(active, active)]
    values, vectors = np.linalg.eigh(matrix)
    error = 0.0 if study.moments is None else study.moments.rounding.bias
    if values[0] <= max(1e-12 * values[-1], 10 * error):
        raise UndefinedError("the correlation matrix is singular: some column is a combination of others")
    inverse = (vectors / values) @ vectors.T
    partial = inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
    plain, partial = (((each - np.diag(each.diagonal())) ** 2).sum(axis=0) for each in (matrix, partial))
    related = plain > 1e-24
    chi2, freedom = max(0.0, -(n - 1 - (2 * d + 5) / 6) * float(np.log(values).sum())), d * (d - 1) // 2
    return Adequacy(
        float(plain.sum() / (plain + partial).sum()) if related.any() else None,
        {study.names[active[j]]: float(plain[j] / (plain[j] + partial[j])) for j in np.flatnonzero(related)},
        chi2,
        freedom,
        float(chdtrc(freedom, chi2)),
    )
