"""Limits for Hotelling's T² (distance within the components) and Q (distance from them)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.contract import DOUBLE
from ..core.model import Model
from ..core.sources.base import Source
from ..core.types import Array

PROBES = 32


class Limits(NamedTuple):
    """A normal row exceeds each with probability 1 - `confidence`. `absent` says why any is None."""

    confidence: float
    t2: float | None  # for the fitted rows
    t2_new: float | None
    q: float | None
    q_new: float | None
    absent: dict[str, str]


def limits(model: Model, confidence: float, source: Source | None = None) -> Limits:
    """`source`, the fitted rows, is read only if the model does not know its smaller eigenvalues."""
    from scipy.special import betaincinv, fdtri

    n, k, absent = model.weight, int(np.count_nonzero(model.deviations)), {}
    t2 = t2_new = q = q_new = None
    divisor = n - model.ddof
    if k and n > k + 1:
        t2 = (n - 1) * divisor / n * float(betaincinv(k / 2, (n - k - 1) / 2, confidence))
    else:
        absent["t2"] = "with so many components, every fitted row has the same T²"
    if k and n > k:
        t2_new = k * divisor * (n + 1) / (n * (n - k)) * float(fdtri(k, n - k, confidence))
    else:
        absent["t2_new"] = "it needs more rows than components"

    left = model.shares[model.k :]
    if model.left_over <= 10 * model.shape.least_share or model.k >= model.shape.rank:
        absent["q"] = absent["q_new"] = "the kept components leave nothing over; keep fewer to have a Q"
    elif model.knows_all_shares:
        q = chi_square_sum_quantile(left[left > 0], 1.0, confidence)
    elif source is None:
        absent["q"] = absent["q_new"] = "the smaller eigenvalues were not computed; fit with analyze to have a Q"
    else:
        q = _from_moments(model.left_over, *_residual_moments(model, source), confidence)
    if q is not None:
        q *= model.total * model.total
        if not 0 < q < math.inf:
            q, absent["q"] = None, "the squares of these values are outside the range of float64"
            absent["q_new"] = absent["q"]
        elif n > k + 2:
            # As in regression, the fitted rows lie closer to the components than new rows will.
            q_new = q * divisor / (n - 1 - k) * (1 + 1 / n) * (n - 2) / (n - 2 - k)
        else:
            absent["q_new"] = "it needs at least 3 more rows than components"
    return Limits(confidence, t2, t2_new, q, q_new, absent)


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


def _residual_moments(model: Model, source: Source) -> tuple[float, float]:
    """The sums of squares and cubes of the shares left over, estimated from two products with random vectors."""
    scaling, axes = model.scaling, model.components.T.astype(float)
    factors = (scaling.active / scaling.scale / model.total / math.sqrt(model.weight - model.ddof))[:, None]

    def residual_product(vectors: Array) -> Array:
        scaled = (vectors - axes @ (axes.T @ vectors)) * factors
        product = source.reduce(lambda block: block.normal_product(scaling.centre, scaled, DOUBLE.dtype)) * factors
        return product - axes @ (axes.T @ product)

    once = residual_product(np.random.default_rng(0).choice([-1.0, 1.0], (len(axes), PROBES)))
    return float(np.sum(once * once)) / PROBES, float(np.sum(once * residual_product(once))) / PROBES
