"""Components in a kernel's feature space. They are sums of the features of training rows, so those rows are kept."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...arrays import Array, Native
from ...errors import EigenlensError, UndefinedError
from ...matrix import threads
from ...matrix.arithmetic import placed
from ...matrix.block import Affine, Block
from ...matrix.dense import DenseBlock
from ...matrix.in_memory import InMemory
from ...matrix.source import RowFunction
from ...solvers.problem import Settings
from ...solvers.rank import RankRule, Shape, reaching
from ...stored import Fields, require
from .. import pca
from ..decomposition import Decomposition, Statistic
from .gram import Gram, finite
from .kernels import NAMES, Kernel
from .points import Rows, as_block, is_dense, rows_of
from .recall import Recall
from .spectrum import Expansion, feature_shape

PIECE_CELLS = 2**21
MOST_PLAIN = 20  # components


@dataclass(frozen=True)
class KernelDecomposition(Decomposition):
    """Variances, scores and residuals are in feature space. `scaling`, `loadings` and `components` are of the columns.

    A row of `components` is the direction in which the variables rise with that score, and may be zero.
    """

    method: ClassVar[str] = "kernel"
    undefined: ClassVar[Mapping[Statistic, str]] = {
        "weights": "A kernel component is not a weighted sum of the variables, so it has no weights. "
        "See how each variable correlates with its scores instead.",
        "rotation": "Rotation simplifies the weights of the variables, and kernel components have none.",
        "reconstruction": "Most points in a kernel's feature space belong to no row, so scores cannot be turned back "
        "into rows exactly. KernelPCA(fit_inverse_transform=True) learns an approximate way back.",
        "spectrum": "Rules of thumb compare eigenvalues with those of independent columns, and a kernel's features "
        "are not columns: its eigenvalues depend on its width as much as on the data.",
        "bootstrap": "The bootstrap's intervals are for the weights of the variables, which kernel components do not "
        "have, and repeated rows would inflate their eigenvalues.",
        "cross-validation": "Cross-validation predicts cells from the components, which a kernel model cannot do.",
    }

    gram: Gram  # of the training rows, or the landmarks
    expansion: Expansion
    loading_lengths: Array
    is_complete: bool = False  # `variance_ratios` has every one that is not zero
    recall: Recall | None = None
    landmark_error: float | None = None  # the largest relative error in an eigenvalue, as measured
    judges: Block | None = None  # with landmarks, a sample of the other fitted rows; it is not saved
    drawn: Block | None = None  # those and the landmarks, in their order; nor is this

    @property
    def kernel(self) -> Kernel:
        return self.gram.space.kernel

    @property
    def sample(self) -> Block:
        """The fitted rows, or some that stand for them."""
        return self._held if self.judges is None else self.judges

    @property
    def _held(self) -> Block:
        return as_block(self.gram.rows, self.expansion.mean * self.weight if self.landmark_error is None else None)

    @property
    def far_q(self) -> float | None:
        """The Q of a row that is like no fitted one, if the kernel levels off, so that going further adds nothing."""
        _, offsets, _, mean_square = self.expansion
        return float(1 + mean_square - offsets @ offsets) if self.gram.space.vanishes else None

    @cached_property
    def plain(self) -> Decomposition:
        """Plain PCA of the rows that are held, from which the gaps of new rows can be estimated."""
        rule = RankRule(lambda ratios, shape: min(reaching(0.95, ratios, shape), MOST_PLAIN), MOST_PLAIN)
        return pca.fit(InMemory(self._held), Settings(rule, True, self.scaling.standardize, self.ddof)).decomposition

    def leading(self, k: int) -> KernelDecomposition:
        return self if k == self.k else self._taken(np.arange(k), np.ones(k))

    def flipped(self, which: Array) -> KernelDecomposition:
        """With the signs of these components changed."""
        return self._taken(np.arange(self.k), np.where(which, -1.0, 1.0))

    def _taken(self, which: Array, signs: Array) -> KernelDecomposition:
        (coefficients, offsets, mean, mean_square), recall = self.expansion, self.recall
        return replace(
            self,
            components=(self.components[which] * signs[:, None] + 0.0).astype(self.components.dtype),
            expansion=Expansion(coefficients[:, which] * signs, offsets[which] * signs, mean, mean_square),
            loading_lengths=self.loading_lengths[which],
            recall=recall and recall._replace(results=recall.results[:, [*which, -1]] * [*signs, 1]),
        )

    @property
    def loadings(self) -> Array:
        return self.components.T * self.loading_lengths

    @property
    def correlations(self) -> Array:
        deviations = (self.scaling.deviations / self.scaling.scale)[:, None]
        return np.clip(
            np.divide(self.loadings, deviations, out=np.zeros((self.d, self.k)), where=deviations > 0), -1, 1
        )

    @cached_property
    def shape(self) -> Shape:
        scaling = self.scaling
        shape = Shape.of(self.count, self.weight, True, self.contract, self.spreads, scaling.standardize)
        rank = np.count_nonzero(self.variance_ratios) if self.is_complete else self.gram.space.dimensions
        return replace(feature_shape(shape, self.count), rank=int(min(self.count - 1, rank)))

    @property
    def knows_whole_spectrum(self) -> bool:
        return self.is_complete

    @property
    def noise_ratio(self) -> float:
        return self.residual_ratio / max(1, self.shape.rank - self.k)

    @property
    def basis(self) -> None:
        return None

    def scoring(self, dtype: np.dtype[Any], whiten: bool = False) -> Affine:
        raise UndefinedError(self.undefined["weights"])

    def reconstruction(self, dtype: Any = None, whiten: bool = False) -> Affine:
        raise UndefinedError(self.undefined["reconstruction"])

    def log_likelihood(self, block: Block, out: Array | None = None) -> Native:
        raise UndefinedError("A kernel model gives rows no density. Judge them by T² and Q.")

    def covariance(self, inverse: bool = False) -> Array:
        raise UndefinedError("A kernel model describes the covariance of features, not that of the variables.")

    def projector(self, dtype: np.dtype[Any], whiten: bool = False) -> RowFunction:
        def project(block: Block, out: Array | None) -> Native:
            scores = self._measured(block, False) * (self.whitening if whiten else 1)
            return placed(block.device.put(scores, dtype), out)

        return project

    def project_few(self, rows: Array, whiten: bool) -> Array:
        return self.projector(rows.dtype, whiten)(DenseBlock(rows), None)

    def distances(self, block: Block) -> Native:
        found = self._measured(block, True)
        with np.errstate(over="ignore", invalid="ignore"):
            found[:, :-1] /= self.total_deviation
            left = found[:, -1] / self.total_deviation**2 - np.einsum("ij,ij->i", found[:, :-1], found[:, :-1])
        found[:, -1] = np.maximum(np.nan_to_num(left, nan=np.inf), 0)
        return block.device.put(found, found.dtype)

    def _measured(self, block: Block, with_lengths: bool) -> Array:
        """Scores and, if asked, the squared distance from the mean."""
        gram, (n, d), found = self.gram, block.shape, np.empty((block.shape[0], self.k + with_lengths))
        width = d if is_dense(gram.rows) or block.is_dense else 1 + block.cells // max(n, 1)
        with threads.job(n * gram.n / 16):
            for span in threads.spans(n, int(np.clip(PIECE_CELLS // width, 64, 2**14))):
                rows, is_known = gram.alike(rows_of(block[span])), np.zeros(span.stop - span.start, bool)
                if self.recall is not None:
                    is_known, results = self.recall.find(rows, gram.rows)
                    found[span] = results[:, : found.shape[1]]
                if len(new := np.flatnonzero(~is_known)):
                    found[span][new] = self.computed(rows[new] if is_known.any() else rows, with_lengths)
        return found

    def computed(self, rows: Rows, with_lengths: bool) -> Array:
        """The same, from the kernel alone."""
        coefficients, offsets, mean, mean_square = self.expansion
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            points = self.gram.space.points(rows)
            if not with_lengths:
                return finite(self.gram.at(points, coefficients) - offsets)
            found = self.gram.at(points, np.column_stack([coefficients, -2 * mean])) - [*offsets, -mean_square]
            found[:, -1] += self.gram.space.diagonal(points)
        finite(found[:, :-1])
        return found

    def distance_parts(self, rows: Array) -> tuple[Array, Array]:
        """By the gradient g of each statistic: Q in proportion to g², and T² to |g x|, where x is the centred row.

        For a linear kernel, the first is what plain PCA gives, and the second is too but for its signs.
        """
        if self.kernel.name == "linear":
            return super().distance_parts(rows)
        (coefficients, _, mean, _), gram, scaling = self.expansion, self.gram, self.scaling
        for_t2, for_q = np.empty(rows.shape), np.empty(rows.shape)
        for span in threads.spans(len(rows), max(1, PIECE_CELLS // gram.n)):
            raw = rows[span] * scaling.scale + scaling.centre.offset + scaling.centre.shift
            found = self.distances(DenseBlock(raw))
            scores, q = found[:, :-1] * self.total_deviation, found[:, -1] * self.total_deviation**2
            with np.errstate(all="ignore"):
                points = gram.space.points(gram.alike(raw))
                slopes = gram.space.gradient(points, gram.points, (scores * self.whitening**2) @ coefficients.T, 0)
                for_t2[span] = _shared(self.t2(scores), np.abs(slopes * rows[span]), rows[span])
                slopes = gram.space.gradient(points, gram.points, -2 * (mean + scores @ coefficients.T), 1)
                slopes /= np.abs(slopes).max(axis=1, keepdims=True)
                for_q[span] = _shared(q, slopes**2, rows[span])
        return for_t2, for_q

    def stored(self) -> dict[str, Any]:
        kernel, rows, (coefficients, offsets, mean, mean_square) = self.kernel, self.gram.rows, self.expansion
        if callable(kernel.name) or kernel.name == "precomputed":
            raise EigenlensError(
                "A model file holds only numbers, so it cannot hold a kernel that is a function or was precomputed. "
                "Use pickle, or one of the named kernels."
            )
        held = (
            {"rows": rows} if is_dense(rows) else {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}
        )
        held |= {
            "kernel": kernel.name,
            "gamma": float(kernel.gamma or 0),
            "degree": float(kernel.degree),
            "coef0": float(kernel.coef0),
            "coefficients": coefficients,
            "offsets": offsets,
            "mean": mean,
            "mean_square": mean_square,
            "loading_lengths": self.loading_lengths,
            "is_complete": bool(self.is_complete),
        }
        if self.landmark_error is not None:
            held["landmark_error"] = self.landmark_error
        return held

    @classmethod
    def restored(cls, plain: Decomposition, stored: Fields) -> KernelDecomposition:
        get, k = stored.get, plain.k
        require(get("kernel", "U") in set(NAMES) - {"precomputed"}, "its kernel is unknown")
        kernel = Kernel(get("kernel", "U"), get("gamma", least=0), get("degree", least=0), get("coef0"))
        mean = get("mean", "f", None)
        require(n := len(mean), "it has no training rows")
        rows = get("rows", "f", n, plain.d) if "rows" in stored.arrays else _sparse_rows(stored, n, plain.d)
        expansion = Expansion(get("coefficients", "f", n, k), get("offsets", "f", k), mean, get("mean_square"))
        return cls(
            **{field.name: getattr(plain, field.name) for field in fields(Decomposition)},
            gram=Gram(kernel, plain.scaling, rows),
            expansion=expansion,
            loading_lengths=get("loading_lengths", "f", k, least=0),
            is_complete=get("is_complete", "b"),
            landmark_error=stored.optional("landmark_error", least=0),
        )


def _sparse_rows(stored: Fields, n: int, d: int) -> Rows:
    from scipy.sparse import csr_array

    values, starts = stored.get("values", "f", None), stored.get("starts", "i", n + 1)
    columns = stored.get("columns", "i", len(values), least=0)
    is_ordered = starts[0] == 0 and starts[-1] == len(values) and np.all(starts[1:] >= starts[:-1])
    require(is_ordered and np.all(columns < d), "its training rows are not a sparse matrix")
    return csr_array((values, columns, starts), (n, d))


def _shared(totals: Array, sizes: Array, rows: Array) -> Array:
    """Each total in proportion to its row of `sizes`. Where the statistic is flat, by the distance from the centre."""
    for fallback in (np.abs(rows), 1.0):
        sums = sizes.sum(axis=1, keepdims=True)
        sizes = np.where((sums > 0) & (sums < np.inf), sizes, fallback)
    return sizes / sizes.sum(axis=1, keepdims=True) * np.minimum(totals, 1e300)[:, None]
