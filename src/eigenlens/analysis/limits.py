"""Limits for Hotelling's T² (distance within the components) and Q (distance from them), for normal data."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, cast

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE
from ..matrix import threads
from ..matrix.moments import Moments
from ..matrix.source import Source
from ..methods.decomposition import Decomposition
from ..methods.robust.decomposition import CONFIDENCE, RobustDecomposition
from ..model.file import Limits

if TYPE_CHECKING:
    from ..methods.kernel.decomposition import KernelDecomposition

FEW_PROBES, PROBES = 4, 32
PROBE_ERROR = 0.03  # of the variance of Q, at which the few will do
WIDEST_SIMULATED = 1500


def fitted_limits(
    pca: Decomposition, confidence: float, source: Source | None = None, moments: Moments | None = None
) -> Limits:
    """Those for the fitted rows alone. Unknown smaller eigenvalues take those rows, or their `moments`."""
    from scipy.special import betaincinv

    if pca.method == "kernel":  # its scores are far from normal, and all four limits come from its rows
        from ..methods.kernel import quantiles

        return Limits(confidence, *quantiles.fitted_limits(cast("KernelDecomposition", pca), confidence), pca.k)
    n, k, absent = _regular(pca).weight, int(np.count_nonzero(pca.deviations)), {}
    t2 = q = None
    if k and n > k + 1:
        t2 = (n - 1) * (n - pca.ddof) / n * float(betaincinv(k / 2, (n - k - 1) / 2, confidence))
    else:
        absent["t2"] = "with so many components, every fitted row has the same T²"

    if pca.residual_ratio <= 10 * pca.shape.least_ratio or pca.k >= pca.shape.rank:
        absent["q"] = "the kept components leave nothing over; keep fewer to have a Q"
    elif (left := pca.residual_spectrum) is not None:
        q = chi_square_sum_quantile(left[left > 0], 1.0, confidence)
    elif isinstance(pca, RobustDecomposition):  # its source holds the outliers too
        q = _from_cutoff(pca, confidence)
    elif source is None:
        absent["q"] = "the smaller eigenvalues were not computed; fit with analyze to have a Q"
    else:
        q = _from_moments(pca.residual_ratio, *_residual_moments(pca, source, moments), confidence)
    if q is not None and not 0 < (q := q * pca.total_deviation * pca.total_deviation) < math.inf:
        q, absent["q"] = None, "the squares of these values are outside the range of float64"
    return Limits(confidence, t2, None, q, None, absent, pca.k)


def limits(pca: Decomposition, confidence: float, source: Source | None = None) -> Limits:
    return with_new_rows(fitted_limits(pca, confidence, source), pca)


def with_new_rows(found: Limits, pca: Decomposition) -> Limits:
    """The limits for the fitted rows, and those that follow from them for new rows."""
    from scipy.special import fdtri

    if pca.method == "kernel":
        from ..methods.kernel import quantiles

        fitted, kernel = quantiles.Quantiles(*found[1:-1]), cast("KernelDecomposition", pca)
        return Limits(found.confidence, *quantiles.with_new_rows(fitted, kernel, found.confidence), pca.k)
    pca, confidence, absent = _regular(pca), found.confidence, dict(found.absent)
    n, k = pca.weight, int(np.count_nonzero(pca.deviations))
    t2_new = q_new = None
    if k and n > k:
        t2_new = k * (n - pca.ddof) * (n + 1) / (n * (n - k)) * float(fdtri(k, n - k, confidence))
    else:
        absent["t2_new"] = "it needs more rows than components"
    if found.q is None:
        absent["q_new"] = absent["q"]
    elif n > k + 2:
        q_new = _q_for_new_rows(pca, found.q, k, confidence)
    else:
        absent["q_new"] = "it needs at least 3 more rows than components"
    return found._replace(t2_new=t2_new, q_new=q_new, absent=absent)


def _regular(pca: Decomposition) -> Decomposition:
    return pca.regular if isinstance(pca, RobustDecomposition) else pca


def _from_cutoff(pca: RobustDecomposition, confidence: float) -> float:
    """The orthogonal cut-off at another confidence, given that the cube root of Q is about normal."""
    from scipy.special import ndtri

    centre, cutoff = np.cbrt([pca.residual_ratio, pca.orthogonal_cutoffs[pca.k] ** 2])
    return float(centre + max(0, cutoff - centre) * ndtri(confidence) / ndtri(CONFIDENCE)) ** 3


def _q_for_new_rows(pca: Decomposition, q: float, k: int, confidence: float) -> float:
    """The components are partly fitted to the noise in their own rows, so new rows lie further from them."""
    n, rank = pca.weight, int(np.count_nonzero(pca.variance_ratios))
    if not pca.knows_whole_spectrum or rank > WIDEST_SIMULATED or n > 300 * rank:
        return q * (n - pca.ddof) / (n - 1 - k) * (1 + 1 / n) * (n - 2) / (n - 2 - k)  # as in regression
    # A new row also had no part in the means, nor in the scales.
    with threads.job():
        sample = _left_out_q(pca, k) * (1 + 1 / n) * ((n - 1) / (n - 3) if pca.scaling.standardize else 1)
    mean = float(sample.mean())
    second, third = float(np.var(sample / mean)) / 2, float(np.mean((sample / mean - 1) ** 3)) / 8
    return max(
        q,
        mean * _from_moments(1, second, max(third, second**2), confidence) * pca.total_deviation * pca.total_deviation,
    )


def _left_out_q(pca: Decomposition, k: int) -> Array:
    """Q, as a share of the total variance, of rows that are left out of the fit, by seeded simulation.

    Given their eigenvalues, normal rows are a random orthonormal frame, so the real rows are not needed.
    """
    shares, rng = pca.variance_ratios[pca.variance_ratios > 0], np.random.default_rng(0)
    rank, rows = len(shares), max(round(pca.weight) - pca.scaling.center, len(shares))
    held = min(1 + rows // 40, 100)
    draws = min(max(1000 // held, 100), 3 + 10**8 // rank**3)
    frame = rng.standard_normal((draws, min(rows, rank + 400), held))
    if rows > rank + 400:  # the further rows count only through their cross products, which are close to this
        frame[:, rank:] = np.eye(400, held) * math.sqrt(rows - rank)
    left_out = np.linalg.qr(frame)[0][:, :rank] * np.sqrt(shares)[:, None]
    vectors = np.linalg.eigh(np.diag(shares) - left_out @ left_out.mT)[1]
    residuals: Array = vectors[:, :, : rank - k].mT @ left_out
    return np.ravel(rows * np.sum(residuals**2, axis=1))


def chi_square_sum_quantile(weights: Array, freedom: float, probability: float) -> float:
    """A quantile above the mean of the sum of `weights` times independent χ² variables with `freedom` degrees each.

    By the saddlepoint approximation (Barndorff-Nielsen's r*), which unlike a power transform holds for any weights.
    """
    from scipy.special import ndtri

    top, target = weights.max(), float(ndtri(probability))
    scaled, low, high = weights / top, -2.0, 0.5
    for _ in range(60):
        point = (low + high) / 2 or 1e-9
        tilted = scaled / (1 - 2 * point * scaled)
        value, cumulant = freedom * tilted.sum(), -freedom / 2 * np.log1p(-2 * point * scaled).sum()
        root = math.copysign(math.sqrt(max(2 * (point * value - cumulant), 1e-300)), point)
        score = root + math.log(point * math.sqrt(2 * freedom * (tilted @ tilted)) / root) / root
        low, high = (point, high) if score < target else (low, point)
    return float(value * top)


def _from_moments(first: float, second: float, third: float, probability: float) -> float:
    """The quantile of a shifted χ² with the same three cumulants."""
    weight, freedom = third / second, second**3 / third**2
    return first - weight * freedom + chi_square_sum_quantile(np.array([weight]), freedom, probability)


def _residual_moments(pca: Decomposition, source: Source, moments: Moments | None) -> tuple[float, float]:
    """The sums of squares and cubes of the shares left over, estimated from two products with random vectors."""
    scaling, axes = pca.scaling, pca.basis
    assert axes is not None
    factors = (scaling.active / scaling.scale / pca.total_deviation / math.sqrt(pca.weight - pca.ddof))[:, None]

    dtype = source.contract.dtype if pca.residual_ratio > 0.01 else DOUBLE.dtype

    def cross_products_times(vectors: Array) -> Array:
        if moments is not None and moments.has_products:
            units = np.reshape(moments.units, (-1, 1))
            return units * (moments.products() @ (units * vectors))
        return source.reduce(lambda block: block.normal_product(scaling.centre, vectors, dtype))

    def residual_product(vectors: Array) -> Array:
        product = cross_products_times((vectors - axes @ (axes.T @ vectors)) * factors) * factors
        return product - axes @ (axes.T @ product)

    for probes in (FEW_PROBES, PROBES) if source.is_in_memory else (PROBES,):
        once = residual_product(np.random.default_rng(0).choice([-1.0, 1.0], (len(axes), probes)))
        twice = residual_product(once)
        second, third, fourth = (
            float(np.vdot(a, b)) / probes for a, b in ((once, once), (once, twice), (twice, twice))
        )
        if 2 * fourth / probes <= (PROBE_ERROR * second) ** 2:  # many directions of like variance average out
            break
    return second, third
