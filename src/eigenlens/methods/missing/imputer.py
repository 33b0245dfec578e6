"""Imputing the missing values (gaps) in a row from the rest of it, under probabilistic PCA.

In standardised units the model's precision matrix is (I - A A') / noise. For a row x with zeros at its gaps m, those
have the conditional covariance noise * S and mean S A_m A' x, where S is the inverse of I - A_m A_m'.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array
from ...matrix import threads
from ...matrix.arithmetic import mirrored
from ...matrix.block import Block, has_missing, pieces, to_numpy
from ...matrix.dense import DenseBlock
from ...matrix.device import HOST
from ...matrix.native.loader import is_usable, kernel, or_numpy
from ..decomposition import Decomposition

LEAST_NOISE = 1e-10  # of the largest eigenvalue; keeps S invertible when the data has an exact low rank
FEW_GAPS = 32  # in a row; up to here, the kernel's plain loops beat batched LAPACK
SHARED_FROM = 300_000  # cells; fewer are filled on one thread
WIDEST_SQUARE = 1000  # columns; past this, no d x d matrix is formed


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

    def fill(
        self, rows: Array, weights: Array | None = None, unseen: Array | None = None, compiled: bool = False
    ) -> Array:
        """Fill the NaN cells of the C-ordered float64 `rows`, in place.

        Their weighted conditional covariance is added to `unseen`, in standardised units.
        """
        n, d = rows.shape
        step = max(256, 2**16 // d, d * compiled) if d <= WIDEST_SQUARE else max(8, 2**18 // d)  # stays in the cache

        def fill_in(span: slice) -> None:
            self._fill(rows[span], None if weights is None else weights[span], unseen, compiled)

        if unseen is None and rows.size >= SHARED_FROM:
            threads.run(fill_in, threads.spans(n, step))
        else:
            for span in threads.spans(n, step):
                fill_in(span)
        return rows

    @or_numpy
    def _fill(self, rows: Array, weights: Array | None, unseen: Array | None, compiled: bool) -> None:
        (n, d), missing = rows.shape, np.isnan(rows)
        counts, weights = missing.sum(axis=1), np.ones(n) if weights is None else np.ascontiguousarray(weights)
        with np.errstate(invalid="ignore"):
            seen = (rows - self.mean) * np.divide(1, self.scale, out=np.zeros(d), where=self.scale > 0)
        seen[~np.isfinite(seen)] = 0  # an infinity is left in `rows`, for the caller to report
        latent = seen @ self.axes
        means = np.matmul(latent, self.axes.T, out=seen)
        if compiled and is_usable() and d <= WIDEST_SQUARE:
            few, lower = np.flatnonzero((counts > 0) & (counts <= FEW_GAPS)), np.zeros((d, d))
            scratch = (np.empty(d + 1, np.int64), np.empty(FEW_GAPS**2), np.empty(FEW_GAPS))
            kernel("missing.conditional")(
                few, len(few), d, missing.view("u1"), weights, self._precision, *scratch, means, lower
            )
            counts[few] = 0
            if unseen is not None:
                unseen += self.noise * mirrored(lower)
        for m in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == m)
            width = max(self.axes.shape[1], 1 if unseen is None else m)
            for span in threads.spans(len(alike), max(1, 2**20 // (m * width))):
                group = alike[span]
                where = np.nonzero(missing[group])[1].reshape(-1, m)
                means[group[:, None], where] = self._conditional(where, latent[group], weights[group], unseen)
        means *= self.scale
        means += self.mean
        np.copyto(rows, np.maximum(means, self.least, out=means), where=missing)

    def _conditional(self, where: Array, latent: Array, weights: Array, unseen: Array | None) -> Array:
        """The means for rows with equally many gaps, solving on whichever is smaller, the gaps or the rank."""
        axes, (d, rank), m = self.axes[where], self.axes.shape, where.shape[1]
        if m <= rank:
            gain = np.linalg.solve(np.eye(m) - axes @ axes.mT, axes)
        else:
            gain = axes @ np.linalg.inv(np.eye(rank) - axes.mT @ axes)
        if unseen is not None:
            cells, covariance = where[:, :, None] * d + where[:, None, :], np.eye(m) + gain @ axes.mT
            covariance *= self.noise * weights[:, None, None]
            np.add.at(unseen.reshape(-1), cells.ravel(), covariance.ravel())
        return (gain @ latent[:, :, None])[:, :, 0]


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
