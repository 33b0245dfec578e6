"""Imputing the missing values (gaps) in a row from the rest of it, under probabilistic PCA.

In standardised units the model's precision matrix is (I - A A') / noise. For a row x with zeros at its gaps m, those
have the conditional covariance noise * S and mean S A_m A' x, where S is the inverse of I - A_m A_m'.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Array
from ...matrix import threads
from ...matrix.arithmetic import mirrored
from ...matrix.block import Block, has_missing, pieces, to_numpy
from ...matrix.dense import DenseBlock
from ...matrix.device import HOST
from ...matrix.native.calls import aligned_zeros
from ...matrix.native.loader import Unavailable, is_usable, kernel
from ..decomposition import Decomposition
from .normals import LANES
from .survey import WIDEST_SQUARE, like, without_empty

LEAST_NOISE = 1e-10  # of the largest eigenvalue; keeps S invertible when the data has an exact low rank
LARGEST_SYSTEM = 160  # unknowns for a row; up to here, the kernels beat batched LAPACK
SHARED_FROM = 300_000  # cells; fewer are filled on one thread


@dataclass(frozen=True)
class Imputer:
    mean: Array
    scale: Array  # 0 for a constant column
    axes: Array  # A, d x rank
    noise: float
    least: Array | float = -np.inf  # 0 for a column that was never negative, whose estimates must not be either

    @staticmethod
    def of(mean: Array, scale: Array, vectors: Array, variances: Array, noise: float) -> Imputer:
        """From the leading eigenpairs of the standardised covariance, and the mean of its other eigenvalues."""
        noise = max(noise, LEAST_NOISE * variances.max(initial=1.0))
        return Imputer(mean, scale, vectors * np.sqrt(1 - noise / np.maximum(variances, noise)), noise)

    @cached_property
    def _precision(self) -> Array:
        return np.eye(len(self.axes)) - self.axes @ self.axes.T

    @cached_property
    def _padded_axes(self) -> Array:
        d, rank = self.axes.shape
        padded = aligned_zeros((d, rank + -rank % LANES), float)
        padded[:, :rank] = self.axes
        return padded

    @cached_property
    def _spread(self) -> tuple[Array, Array]:
        """The model's orthonormal axes, and the standard deviation along each over that of the noise."""
        vectors, sizes, _ = np.linalg.svd(self.axes, full_matrices=False)
        return vectors, np.maximum(1 - sizes**2, LEAST_NOISE) ** -0.5

    @cached_property
    def _unbounded(self) -> Imputer:
        return replace(self, least=-np.inf)

    def apply(self, block: Block) -> Block:
        """The block, or a copy of it with its gaps filled."""
        if not has_missing(block):
            return block
        values = np.empty(block.shape, block.contract.dtype)
        for span, piece in pieces(block):
            values[span] = self.fill(np.ascontiguousarray(to_numpy(piece)), compiled=block.compiled)
        if block.device is not HOST:
            return type(block)(block.device.put(values), block.weights, block.first_row)  # type: ignore[arg-type]
        filled = DenseBlock(values, block.weights, block.first_row)
        filled.compiled = block.compiled
        return filled

    def drawn(self, block: Block, rng: np.random.Generator) -> Block:
        """With each gap at its estimate plus the error that the estimate makes in a row simulated from the model."""
        if not has_missing(block):
            return block
        rows, (vectors, stretches) = to_numpy(block), self._spread
        normal = rng.standard_normal(rows.shape)
        simulated = (normal + (normal @ vectors * (stretches - 1)) @ vectors.T) * (self.scale * self.noise**0.5)
        # Estimates are linear in the values, so one filling serves both rows.
        estimates = self._unbounded.fill(np.ascontiguousarray(rows - simulated), compiled=block.compiled)
        return like(block, np.where(np.isnan(rows), np.maximum(estimates + simulated, self.least), rows), block.weights)

    def fill(
        self, rows: Array, weights: Array | None = None, unseen: Array | None = None, compiled: bool = False
    ) -> Array:
        """Fill the NaN cells of the C-ordered float64 `rows`, in place.

        Their weighted conditional covariance is added to `unseen`, in standardised units.
        """
        n, d = rows.shape
        step = max(256, 2**16 // d) if d <= WIDEST_SQUARE else max(8, 2**18 // d)  # stays in the cache

        def fill_in(span: slice) -> None:
            self._fill(rows[span], None if weights is None else weights[span], unseen, compiled)

        if unseen is None and rows.size >= SHARED_FROM:
            threads.run(fill_in, threads.spans(n, step))
        else:
            for span in threads.spans(n, step):
                fill_in(span)
        if unseen is not None:
            mirrored(unseen)  # the kernels add to the lower triangle only
        return rows

    def _fill(self, rows: Array, weights: Array | None, unseen: Array | None, compiled: bool) -> None:
        (n, d), rank, missing = rows.shape, self.axes.shape[1], np.isnan(rows)
        cells = np.flatnonzero(missing)  # positions are several times quicker than a mask with no pattern
        counts = np.diff(np.searchsorted(cells, d * np.arange(n + 1)))
        weights = np.ones(n) if weights is None else weights
        with np.errstate(invalid="ignore"):
            seen = rows - self.mean
            seen *= np.divide(1, self.scale, out=np.zeros(d), where=self.scale > 0)
        seen.ravel()[cells] = 0
        if not (is_finite := np.isfinite(seen)).all():
            seen[~is_finite] = 0  # an infinity is left in `rows`, for the caller to report
        latent = seen @ self.axes
        means = np.matmul(latent, self.axes.T, out=seen)
        if compiled and is_usable():
            with suppress(Unavailable):  # the rows that are left still have their counts
                self._by_kernels(missing, counts, weights, latent, means, unseen)
        for m in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == m)
            size = m * (m if self._is_by_gaps(m) else rank + 1 + m * (unseen is not None))
            for span in threads.spans(len(alike), max(1, 2**20 // size)):
                group = alike[span]
                gaps = group[:, None], np.nonzero(missing[group])[1].reshape(-1, m)
                means[gaps] = self._conditional(gaps[1], means[gaps], latent[group], weights[group], unseen)
        means *= self.scale
        means += self.mean
        rows.ravel()[cells] = np.maximum(means, self.least, out=means).ravel()[cells]

    def _is_by_gaps(self, counts: Array) -> Array:
        """Whether to solve for the gaps themselves, or for the scores: whichever are fewer."""
        return np.less_equal(counts, self.axes.shape[1] if len(self.axes) <= WIDEST_SQUARE else 0)

    def _by_kernels(
        self, missing: Array, counts: Array, weights: Array, latent: Array, means: Array, unseen: Array | None
    ) -> None:
        """Put the conditional means in `means` for the rows whose systems are small, and clear their `counts`."""
        (d, rank), by_gaps = self.axes.shape, self._is_by_gaps(counts)
        is_small = (counts > 0) & (np.where(by_gaps, counts, rank) <= LARGEST_SYSTEM)
        size, longest = min(rank, LARGEST_SYSTEM) + LANES, int(counts.max(initial=0)) + LANES
        space = [aligned_zeros(each, float) for each in (size**2, size + longest, size * longest)]
        shared = (
            d, missing.view("u1"), self.noise * weights, int(unseen is not None), means if unseen is None else unseen,
            np.empty(d + 1, np.int64), *space,
        )  # fmt: skip
        if len(rows := np.flatnonzero(is_small & by_gaps)):
            kernel("missing.by_gaps")(rows, len(rows), *shared, self._precision, means)
            counts[rows] = 0
        if len(rows := np.flatnonzero(is_small & ~by_gaps)):
            kernel("missing.by_rank")(rows, len(rows), *shared, rank, self._padded_axes, latent, np.zeros(size), means)
            counts[rows] = 0

    def _conditional(self, where: Array, pulls: Array, latent: Array, weights: Array, unseen: Array | None) -> Array:
        """The means for rows with equally many gaps. `latent` is A' x, and `pulls` is A_m times that."""
        (d, rank), m = self.axes.shape, where.shape[1]
        if self._is_by_gaps(m):
            covariance = np.linalg.inv(self._precision[where[:, :, None], where[:, None, :]])
            means = covariance @ pulls[:, :, None]
        else:
            axes = self.axes[where]
            inverse = np.linalg.inv(np.eye(rank) - axes.mT @ axes)
            means = axes @ (inverse @ latent[:, :, None])
            if unseen is not None:
                covariance = np.eye(m) + axes @ inverse @ axes.mT
        if unseen is not None:
            covariance *= self.noise * weights[:, None, None]
            np.add.at(unseen.reshape(-1), (where[:, :, None] * d + where[:, None, :]).ravel(), covariance.ravel())
        return means[:, :, 0]


@dataclass(frozen=True)
class ComponentImputer:
    """For new rows, if the fitted ones were complete: the components themselves are the model."""

    decomposition: Decomposition

    def apply(self, block: Block) -> Block:
        return self._imputer.apply(block) if has_missing(block) else block

    @cached_property
    def _imputer(self) -> Imputer:
        found, ratios = self.decomposition, self.decomposition.variance_ratios
        d = max(1, int(np.count_nonzero(found.scaling.active)))
        rank = min(found.k, d - 1, int(np.count_nonzero(ratios)))
        noise = (ratios[rank : found.k].sum() + found.residual_ratio) / (d - rank)
        scale = found.scaling.active * found.scaling.scale * (found.total_deviation / d**0.5)
        axes = found.components[:rank].T.astype(float)
        return Imputer.of(found.scaling.centre.mean, scale, axes, d * ratios[:rank], d * float(noise))


def filled_block(block: Block, model: Imputer, unseen: Array | None = None, compiled: bool = False) -> DenseBlock:
    rows = np.ascontiguousarray(to_numpy(block))
    weights = without_empty(block, np.isnan(rows).all(axis=1))
    model.fill(rows, weights, unseen, compiled)
    return like(block, rows, weights)
