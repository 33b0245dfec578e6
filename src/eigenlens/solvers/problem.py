"""The centred and scaled matrix Z whose covariance Z'Z is decomposed, and products with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, largest
from ..contract import DOUBLE, Contract, Precision
from ..errors import EigenlensError
from ..matrix.block import Affine, Block, column_span, column_tile_width
from ..matrix.moments import Centre, Moments
from ..matrix.source import Merged, Source
from ..matrix.threads import spans
from .rank import RankRule, Shape
from .scaling import Scaling


@dataclass(frozen=True)
class Settings:
    """What a caller asks of a fit."""

    rule: RankRule
    center: bool = True
    standardize: bool = False
    ddof: float = 1


class Columns(NamedTuple):
    """Some columns of Z."""

    block: Block
    centre: Centre
    factors: Array

    def transposed_times(self, vectors: Array, dtype: np.dtype[Any]) -> Iterator[tuple[Columns, Array]]:
        """Each tile of these columns, and its rows of Z'U."""
        block, weighted = self.block, vectors * root_weights(self.block)
        for span in spans(block.shape[1], column_tile_width(block, DOUBLE.dtype) if block.is_dense else block.shape[1]):
            tile = Columns(block[:, span], self.centre.columns(span), self.factors[span]) if block.is_dense else self
            yield tile, tile.block.transposed_product(tile.centre, weighted, dtype) * tile.factors[:, None]


@dataclass
class Problem:
    """Z = √W (X - mean) diag(factors), scaled so that the eigenvalues of Z'Z are the explained variance ratios."""

    source: Source | None  # of X; None if only its moments are left
    moments: Moments  # about `scaling.centre`
    scaling: Scaling
    factors: Array
    total_deviation: float  # the square root of the total variance
    shape: Shape
    rule: RankRule

    @property
    def contract(self) -> Contract:
        return self.moments.contract

    def count(self, eigenvalues: Array) -> int:
        """How many eigenpairs are wanted. Those past the rank need no finding."""
        return min(self.rule.decide(eigenvalues, self.shape), self.shape.rank)

    def dtype(self, precision: Precision) -> np.dtype[Any]:
        """To multiply in: float64 if the data's scale leaves float32 no room."""
        factors = self.factors
        fits_float32 = factors.max() < 1e12 and not np.any(self.scaling.active & (factors <= 1e-15))
        return precision.dtype if fits_float32 else DOUBLE.dtype

    # From blocks of rows

    def covariance_times(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """Z'Z V."""
        assert self.source is not None
        centre, factors = self.scaling.centre, self.factors[:, None]
        scaled = vectors * factors
        product = self.source.reduce(lambda block: block.normal_product(centre, scaled, dtype), scaled.nbytes)
        return np.multiply(product, factors, order="F")

    def covariance_within(self, vectors: Array, dtype: np.dtype[Any] = DOUBLE.dtype) -> Array:
        """(ZV)'(ZV), with nothing squared before the projection."""
        assert self.source is not None
        return score_products(self.source, self.scaling.centre, vectors * self.factors[:, None], dtype)

    # From blocks of columns

    def over_columns(self, function: Callable[[Columns], Merged], size: int = 0, is_square: bool = False) -> Merged:
        assert self.source is not None
        centre, factors = self.scaling.centre, self.factors

        def of(block: Block) -> Merged:
            span = column_span(block)
            return function(Columns(block, centre.columns(span), factors[span]))

        return self.source.reduce_columns(of, size, is_square)

    def gram_times(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """ZZ' U."""

        def of(columns: Columns) -> Array:
            total = np.zeros(vectors.shape)
            for (block, centre, factors), part in columns.transposed_times(vectors, dtype):
                total += block.device.get(block.product(Affine.projecting(centre, part * factors[:, None], dtype)))
            return total * root_weights(columns.block)

        return self.over_columns(of, vectors.nbytes)

    def gram_within(self, vectors: Array) -> Array:
        """(Z'U)'(Z'U), in float64."""

        def of(columns: Columns) -> Array:
            total = np.zeros((vectors.shape[1],) * 2)
            for _, part in columns.transposed_times(vectors, DOUBLE.dtype):
                total += part.T @ part
            return total

        return self.over_columns(of, 8 * vectors.shape[1] ** 2)

    def transposed_times(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        """Z' U."""
        parts = self.over_columns(lambda columns: [part.T for _, part in columns.transposed_times(vectors, dtype)])
        return np.concatenate(parts, axis=1).T


def centre_and_scale(source: Source | None, moments: Moments, settings: Settings) -> Problem:
    center, standardize, ddof = settings.center, settings.standardize, settings.ddof
    divisor = moments.weight - ddof
    if moments.count < 2 and center:
        rows = f"{moments.count} sample{'' if moments.count == 1 else 's'} (n_samples={moments.count})"
        raise EigenlensError(f"PCA needs at least 2 rows to see any variance, and got {rows}. Add more rows.")
    if divisor <= 0:
        raise EigenlensError(
            f"The rows' weights add up to {moments.weight:g}, which is not more than ddof={ddof:g}. "
            "Weights count as repeats of a row: scale them to a mean of 1."
        )
    deviations = np.sqrt(moments.squares) * (moments.units / divisor**0.5)
    if moments.bounds is not None:
        deviations[moments.constant] = 0
    mean = moments.centre.mean
    if center:
        centre = moments.centre.with_least_shift(deviations)
    else:
        moments = moments.about_zero()
        centre = moments.centre
    scaling = Scaling.of(centre, mean, deviations, center, standardize)
    factors = scaling.active / scaling.scale
    spreads = (deviations if center else np.sqrt(moments.squares / divisor) * moments.units) * factors
    widest = largest(spreads)
    if not widest > 0:
        raise EigenlensError(
            "Every column is constant, so there is no variance to analyse. Check that these are the right columns."
        )
    spreads = spreads / widest
    total = widest * float(spreads.dot(spreads)) ** 0.5
    shape = Shape.of(moments.count, moments.weight, center, moments.contract, spreads, standardize)
    return Problem(source, moments, scaling, factors / (total * divisor**0.5), total, shape, settings.rule)


def root_weights(block: Block) -> Array | float:
    return 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]


def score_products(source: Source, centre: Centre, vectors: Array, dtype: np.dtype[Any] = DOUBLE.dtype) -> Array:
    """S'WS for the scores S = (X - mean) V. Scores may be formed in float32, but are squared in float64."""
    k, mapping = vectors.shape[1], Affine.projecting(centre, vectors, dtype)
    mapping = mapping._replace(matrix=vectors.astype(dtype, copy=False))

    def of(block: Block) -> Array:
        device, total = block.device, np.zeros((k, k))
        for span in spans(block.shape[0], max(2048, block.tile_cells // max(k, 1))):
            scores = device.xp.astype((piece := block[span]).product(mapping), device.xp.float64, copy=False)
            if piece.weights is not None:
                scores = scores * device.put(np.sqrt(piece.weights)[:, None], DOUBLE.dtype)
            total += device.get(scores.T @ scores)
        return total

    return source.reduce(of, 8 * k * k)
