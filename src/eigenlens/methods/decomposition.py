"""Principal components: a few arrays, from which everything else is derived. It never holds training rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np

from ..arrays import Array, Native
from ..contract import DOUBLE, Contract
from ..errors import UndefinedError
from ..matrix.block import Affine, Block, pieces, require_finite, standardized
from ..matrix.source import RowFunction
from ..solvers.rank import Shape
from ..solvers.scaling import Scaling
from ..stored import Fields

if TYPE_CHECKING:
    from ..matrix.sparse import SparseBlock

# What some methods leave undefined. "weights" make a score from the variables; rules of thumb need a "spectrum".
Statistic = Literal["weights", "rotation", "reconstruction", "spectrum", "bootstrap", "cross-validation"]


@dataclass(frozen=True)
class Decomposition:
    """That of plain PCA. Another method overrides what it does otherwise, and says what it leaves `undefined`."""

    method: ClassVar[str] = "pca"
    undefined: ClassVar[Mapping[Statistic, str]] = {}  # and why

    scaling: Scaling
    components: Array  # k x d, in the contract's dtype
    variance_ratios: Array  # of the total variance, falling: those of the k components, then any others that are known
    total_deviation: float  # the square root of the total variance, which unlike the variance cannot overflow
    count: int  # rows of positive weight
    weight: float
    ddof: float
    contract: Contract
    solver: str
    reason: str
    levels: tuple[int, ...] = field(default=(), kw_only=True)  # of each category; their indicators are the last columns
    noise_stretch: float = field(default=1.0, kw_only=True)  # as in `Shape`; it is not saved

    @property
    def k(self) -> int:
        return len(self.components)

    @property
    def d(self) -> int:
        return int(self.components.shape[1])

    def require(self, statistic: Statistic) -> None:
        if statistic in self.undefined:
            raise UndefinedError(self.undefined[statistic])

    def stored(self) -> dict[str, Any]:
        """What a model file must hold beyond the fields above."""
        return {}

    @classmethod
    def restored(cls, plain: Decomposition, stored: Fields) -> Decomposition:
        return plain

    def leading(self, k: int) -> Decomposition:
        """With only the first k components."""
        return self if k == self.k else replace(self, components=self.components[:k])

    @cached_property
    def deviations(self) -> Array:
        """The standard deviation along each component."""
        return np.sqrt(self.variance_ratios[: self.k]) * self.total_deviation

    @property
    def eigenvalues(self) -> Array:
        with np.errstate(over="ignore"):
            return np.square(self.deviations)

    @property
    def loadings(self) -> Array:
        """d x k: the covariances of the prepared columns with scores of unit variance."""
        return self.components.T * self.deviations

    @property
    def correlations(self) -> Array:
        """d x k, of the columns with the scores; 0 for a constant column."""
        spreads, shares = self.spreads[:, None], self.loadings / self.total_deviation
        return np.clip(np.divide(shares, spreads, out=np.zeros(shares.shape), where=spreads > 0), -1, 1)

    @property
    def communalities(self) -> Array:
        """The share of each column's variance that the components show together."""
        return (self.correlations**2).sum(axis=1)

    @property
    def plain(self) -> Decomposition:
        """The one whose spectrum says how many components there are."""
        return self

    @property
    def residual_spectrum(self) -> Array | None:
        """The variance ratios of what the components leave, if they are known."""
        return self.variance_ratios[self.k :] if self.knows_whole_spectrum else None

    def squared_lengths(self, scores: Array, beyond: int = 0) -> Array:
        """Of the parts of the rows that their scores stand for, `beyond` so many leading components."""
        return np.square(scores[:, beyond:], dtype=float).sum(axis=1)

    @property
    def spreads(self) -> Array:
        """The standard deviations of the standardised columns, over `total_deviation`."""
        scaling = self.scaling
        about_mean = scaling.deviations / scaling.scale / self.total_deviation
        if scaling.center:
            return about_mean
        mean = scaling.active * scaling.mean / scaling.scale / self.total_deviation
        return np.sqrt(about_mean**2 + mean**2 * self.weight / (self.weight - self.ddof))

    @cached_property
    def shape(self) -> Shape:
        return (
            Shape.of(
                self.count, self.weight, self.scaling.center, self.contract, self.spreads, self.scaling.standardize
            )
            .with_categories(self.levels)
            .stretched(self.noise_stretch)
        )

    @property
    def knows_whole_spectrum(self) -> bool:
        return len(self.variance_ratios) >= min(
            self.count - self.scaling.center, int(np.count_nonzero(self.scaling.active))
        )

    @property
    def residual_ratio(self) -> float:
        """The ratio of the variance that the kept components leave."""
        return float(
            self.variance_ratios[self.k :].sum()
            if self.knows_whole_spectrum
            else max(0.0, 1 - self.variance_ratios[: self.k].sum())
        )

    @property
    def residual_ratios(self) -> Array:
        """For each of `variance_ratios`, what is left after the components up to that one."""
        shares = self.variance_ratios
        unknown = 0 if self.knows_whole_spectrum else max(0, 1 - shares.sum())
        return np.append(np.cumsum(shares[:0:-1])[::-1], 0) + unknown

    @property
    def noise_ratio(self) -> float:
        """The average variance ratio of a component that was not kept."""
        others = min(max(self.count, int(self.weight)), self.d) - self.k
        return self.residual_ratio / others if others > 0 else 0.0

    @cached_property
    def whitening(self) -> Array:
        return np.divide(1, self.deviations, out=np.zeros(self.k), where=self.deviations > 0)

    def scoring(self, dtype: np.dtype[Any], whiten: bool = False) -> Affine:
        """From rows to their scores."""
        vectors = self.components.T / self.scaling.scale[:, None] if self.scaling.standardize else self.components.T
        vectors = vectors * self.whitening if whiten else vectors
        return Affine.projecting(self.scaling.centre, vectors, dtype)

    def projector(self, dtype: np.dtype[Any], whiten: bool = False) -> RowFunction:
        """From a block to the scores of its rows."""
        scoring = self.scoring(dtype, whiten)
        return lambda block, out: block.product(scoring, out)

    def project(self, block: Block) -> Native:
        return self.projector(block.contract.dtype)(block, None)

    def project_few(self, rows: Array, whiten: bool) -> Array:
        """`project` for a few float rows, where each call into NumPy counts. Bad input gives non-finite scores."""
        scaling = self.scaling
        prepared = rows - scaling.centre.shift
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
        """Scores and, in a last column, the squared residual, all over `total_deviation`."""
        factors = self.distance_factors / self.total_deviation
        return self._scores_and_residuals(block, factors, DOUBLE.dtype)

    def t2(self, scores: Array) -> Array:
        """Hotelling's T² of each row of scores."""
        with np.errstate(over="ignore"):
            return ((scores * self.whitening) ** 2).sum(axis=1)

    def distance_parts(self, rows: Array) -> tuple[Array, Array]:
        """Each variable's part in the T² and Q of centred, prepared rows. A row of either sums to that statistic."""
        scores = rows @ self.components.T
        for_t2, for_q = (scores * self.whitening * self.whitening) @ self.components, scores @ self.components
        for_t2 *= rows
        for_q -= rows
        with np.errstate(over="ignore"):
            return for_t2, np.square(for_q, out=for_q)

    @property
    def basis(self) -> Array | None:
        """d x k, orthonormal: the plane from which Q is measured, if that is flat."""
        return self.components.T.astype(float)

    def _scores_and_residuals(self, block: Block, factors: Array, dtype: np.dtype[Any]) -> Native:
        centre, device, axes = self.scaling.centre, block.device, self.components.astype(float)
        if not block.is_dense:  # its residuals are too large to form
            scores = block.product(Affine.projecting(centre, (axes * factors).T, DOUBLE.dtype))
            # float32 components are not quite orthonormal, which matters when nearly all of a row is explained.
            explained = np.einsum("ij,ij->i", scores, 2 * scores - scores @ (axes @ axes.T))
            residuals = np.maximum(cast("SparseBlock", block).squared_lengths(centre, factors) - explained, 0)
            return np.column_stack([scores, residuals]).astype(dtype, copy=False)
        parts, there = [], device.put(axes, dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            for _, piece in pieces(block):
                rows = standardized(piece, centre, factors, dtype)
                scores = rows @ there.T
                rows -= scores @ there
                parts.append(device.joined([scores, device.squares(rows, axis=1)[:, None]], axis=1))
        if not device.is_finite(result := device.joined(parts)):
            require_finite(block)
        return result

    def log_likelihood(self, block: Block, out: Array | None = None) -> Native:
        """Each row's log density under probabilistic PCA, as one column.

        A direction with no variance is given that of the contract's floor, so rows that stray into it score very low.
        """
        d, dtype = self.components.shape[1], block.contract.dtype
        least = self.contract.floor**2 * self.variance_ratios[:1].max(initial=0) or self.contract.floor**2
        ratios = np.maximum(np.append(self.variance_ratios[: self.k], self.noise_ratio), least)
        log_volume = np.log(ratios[:-1]).sum() + (d - self.k) * math.log(ratios[-1])
        constant = (
            log_volume
            + d * (2 * math.log(self.total_deviation) + math.log(2 * math.pi))
            + 2 * np.log(self.scaling.scale).sum()
        )
        device, factors = block.device, 1 / self.scaling.scale / self.total_deviation
        # One product with the root of the precision matrix is the least work, unless forming it would lose digits.
        if d <= 2 * self.k + 32 and ratios[:d].min() > self.contract.reach**2 * ratios.max():
            whitening = Affine.projecting(self.scaling.centre, self._power(ratios**-0.5, factors), dtype)
            distances = device.joined([device.squares(piece.product(whitening), axis=1) for _, piece in pieces(block)])
        else:
            parts = self._scores_and_residuals(block, factors, dtype)
            distances = device.squares(parts[:, :-1] * device.put(ratios[:-1] ** -0.5, dtype), axis=1)
            distances = distances + parts[:, -1] / float(ratios[-1])
        return -0.5 * (distances[:, None] + float(constant))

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
        scale, ratios = (
            self.scaling.scale * self.total_deviation,
            np.append(self.variance_ratios[: self.k], self.noise_ratio),
        )
        if inverse:
            ratios, scale = np.divide(1, ratios, out=np.zeros_like(ratios), where=ratios > 0), 1 / scale
        with np.errstate(over="ignore", invalid="ignore"):
            return self._power(ratios, scale, scale).astype(self.contract.dtype, copy=False)
