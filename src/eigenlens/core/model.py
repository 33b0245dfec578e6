"""The result of a fit: a few arrays, from which everything else is derived. It never holds training rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .blocks.base import Affine, Block
from .contract import DOUBLE, Contract
from .filling import GapModel
from .keep import Shape
from .moments import SHIFT_BEYOND, Centre
from .scaling import Scaling
from .types import Array, Native


@dataclass(frozen=True)
class Model:
    scaling: Scaling
    components: Array  # k x d, in the contract's dtype
    shares: Array  # of the total variance, falling: those of the k components, then any others that are known
    total: float  # the square root of the total variance, which unlike the variance cannot overflow
    count: int  # rows of positive weight
    weight: float
    ddof: float
    contract: Contract
    solver: str
    reason: str
    gaps: GapModel | None = None  # how gaps were estimated, if the fitted rows had any

    @property
    def k(self) -> int:
        return len(self.components)

    @cached_property
    def deviations(self) -> Array:
        """The standard deviation along each component."""
        return np.sqrt(self.shares[: self.k]) * self.total

    @property
    def variances(self) -> Array:
        with np.errstate(over="ignore"):
            return np.square(self.deviations)

    @property
    def spreads(self) -> Array:
        """The standard deviations of the prepared columns, in units of `total`."""
        scaling = self.scaling
        about_mean = scaling.deviations / scaling.scale / self.total
        if scaling.center:
            return about_mean
        mean = scaling.active * scaling.mean / scaling.scale / self.total
        return np.sqrt(about_mean**2 + mean**2 * self.weight / (self.weight - self.ddof))

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(
            self.count, self.weight, self.scaling.center, self.contract, self.spreads, self.scaling.standardize
        )

    @property
    def knows_all_shares(self) -> bool:
        return len(self.shares) >= self.shape.rank

    @property
    def left_over(self) -> float:
        """The share of variance that the kept components leave."""
        return float(
            self.shares[self.k :].sum() if self.knows_all_shares else max(0.0, 1 - self.shares[: self.k].sum())
        )

    @property
    def noise_share(self) -> float:
        """The average share of a component that was not kept."""
        others = self.shape.most - self.k
        return self.left_over / others if others > 0 else 0.0

    @cached_property
    def whitening(self) -> Array:
        return np.divide(1, self.deviations, out=np.zeros(self.k), where=self.deviations > 0)

    @cached_property
    def gap_model(self) -> GapModel:
        """What estimates the gaps of new rows: the components themselves, if the fitted rows had none."""
        if self.gaps is not None:
            return self.gaps
        d = max(1, int(np.count_nonzero(self.scaling.active)))
        rank = min(self.k, d - 1, int(np.count_nonzero(self.shares)))
        noise = (self.shares[rank : self.k].sum() + self.left_over) / (d - rank)
        scale = self.scaling.active * self.scaling.scale * (self.total / d**0.5)
        axes = self.components[:rank].T.astype(float)
        return GapModel.of(self.scaling.centre.mean, scale, axes, d * self.shares[:rank], d * float(noise))

    def without_gaps(self, block: Block) -> Block:
        """The block with its gaps estimated from the rest of their rows."""
        return block.filled(lambda rows: self.gap_model.fill(rows, compiled=block.compiled))

    @cached_property
    def _far_columns(self) -> tuple[Array, Array]:
        """The columns with an origin, and the cost of each unit of squared loading on them if they are not shifted.

        A total cost of 1 is the rounding error of a mean `SHIFT_BEYOND` deviations out in the narrowest other column.
        """
        scaling, is_far = self.scaling, self.scaling.centre.origin != 0
        narrowest = self.spreads[scaling.active & ~is_far].min(initial=1)
        with np.errstate(all="ignore"):
            means = scaling.centre.mean / scaling.scale / self.total / SHIFT_BEYOND
            return np.flatnonzero(is_far), np.minimum(1 + (means[is_far] / narrowest) ** 2, 1e300)

    def _score_centre(self) -> Centre:
        """Shifting takes a copy of the rows, which is spared if no component leans much on a far-off column."""
        centre = self.scaling.centre
        if not 0 < 4 * np.count_nonzero(centre.origin) <= len(centre.origin):
            return centre
        columns, costs = self._far_columns
        is_near = np.square(self.components[:, columns], dtype=float) @ costs <= 1
        return Centre(np.zeros_like(centre.origin), centre.mean) if is_near.all() else centre

    def scoring(self, dtype: np.dtype[Any], whiten: bool = False) -> Affine:
        """From rows to their scores."""
        vectors = self.components.T / self.scaling.scale[:, None] if self.scaling.standardize else self.components.T
        vectors = vectors * self.whitening if whiten else vectors
        return Affine.projecting(self._score_centre(), vectors, dtype)

    def transform(self, block: Block) -> Native:
        return block.affine(self.scoring(block.contract.dtype))

    def transform_few(self, rows: Array, whiten: bool) -> Array:
        """`transform` for a few float rows, where each call into NumPy counts. Bad input gives non-finite scores."""
        scaling = self.scaling
        prepared = rows - scaling.centre.origin
        prepared -= scaling.centre.offset
        if scaling.standardize:
            prepared /= scaling.scale
        scores: Array = np.dot(prepared, self.components.T)
        if whiten:
            scores *= self.whitening
        return scores.astype(rows.dtype, copy=False)

    def reconstruction(self, dtype: np.dtype[Any] = DOUBLE.dtype, whiten: bool = False) -> Affine:
        """From scores to rows."""
        matrix = self.components * self.scaling.scale if self.scaling.standardize else self.components
        matrix = matrix * self.deviations[:, None] if whiten else matrix
        return Affine(np.zeros(self.k), matrix, self.scaling.centre.mean, dtype)

    @cached_property
    def distance_factors(self) -> Array:
        """What prepares centred rows for T² and Q. A constant column has no scale to be standardised by."""
        scaling = self.scaling
        return (scaling.active if scaling.standardize else 1) / scaling.scale

    def distances(self, block: Block) -> Native:
        """Scores and, in a last column, the squared residual, all in units of `total`."""
        factors = self.distance_factors / self.total
        return block.scores_and_residuals(self.scaling.centre, factors, self.components, DOUBLE.dtype)

    def log_likelihood(self, block: Block, out: Array | None = None) -> Native:
        """Each row's log density under probabilistic PCA, as one column.

        A direction with no variance is given that of the contract's floor, so rows that stray into it score very low.
        """
        d, dtype = self.components.shape[1], block.contract.dtype
        least = self.contract.floor**2 * self.shares[:1].max(initial=0) or self.contract.floor**2
        shares = np.maximum(np.append(self.shares[: self.k], self.noise_share), least)
        log_volume = np.log(shares[:-1]).sum() + (d - self.k) * math.log(shares[-1])
        constant = (
            log_volume + d * (2 * math.log(self.total) + math.log(2 * math.pi)) + 2 * np.log(self.scaling.scale).sum()
        )
        # One product with the root of the precision matrix is the least work, unless forming it would lose digits.
        if d <= 2 * self.k + 32 and shares[:d].min() > self.contract.reach**2 * shares.max():
            root, distances = self._power(shares**-0.5, 1 / (self.scaling.scale * self.total)), []
            for _, piece in block.pieces():
                distances.append(block.row_squares(piece.project(self.scaling.centre, root, dtype)))
            return -0.5 * (block.joined(distances) + float(constant))
        parts = block.scores_and_residuals(
            self.scaling.centre, 1 / self.scaling.scale / self.total, self.components, dtype
        )
        return -0.5 * (
            block.row_squares(parts[:, :-1] * block.native(shares[:-1] ** -0.5, dtype))
            + parts[:, -1:] / float(shares[-1])
            + float(constant)
        )

    def _power(self, values: Array, left: Array, right: Array | float = 1.0) -> Array:
        """The matrix with these eigenvalues along the components, and the last of them in every other direction.

        Its rows are multiplied by `left`, and its columns by `right`.
        """
        axes, d = self.components.astype(float), self.components.shape[1]
        others = values[-1] if self.k < d else 0.0
        matrix: Array = ((axes * left).T * (values[:-1] - others)) @ (axes * right)
        matrix.ravel()[:: d + 1] += others * left * right
        return matrix

    def covariance(self, inverse: bool = False) -> Array:
        """The covariance of probabilistic PCA in the data's units, or its (pseudo-)inverse."""
        scale, shares = self.scaling.scale * self.total, np.append(self.shares[: self.k], self.noise_share)
        if inverse:
            shares, scale = np.divide(1, shares, out=np.zeros_like(shares), where=shares > 0), 1 / scale
        with np.errstate(over="ignore", invalid="ignore"):
            return self._power(shares, scale, scale).astype(self.contract.dtype, copy=False)
