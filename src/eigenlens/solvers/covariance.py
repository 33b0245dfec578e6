"""Tall data: the d x d cross products, from one pass."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, widened
from ..contract import DOUBLE, SINGLE, Precision, is_well_conditioned
from ..linalg.eigen import Eigenpairs
from ..linalg.factor import orthonormalized
from ..linalg.refine import rayleigh_ritz, refine_smallest, ritz_errors
from ..matrix import threads
from ..matrix.moments import Moments
from ..matrix.source import Source
from . import symmetric
from .problem import Problem
from .route import Attempt, Covariance


class CrossProducts(Covariance):
    name = "covariance"

    @staticmethod
    def summarize(source: Source, precision: Precision, earlier: Moments | None) -> Moments:
        return source.moments(True, precision)

    def __init__(self, problem: Problem, attempt: Attempt) -> None:
        """Forms Z'Z for the columns that have any weight."""
        super().__init__(problem, attempt)
        moments, self.active = problem.moments, problem.scaling.active
        factors, products = problem.factors * moments.units, moments.products()
        if np.count_nonzero(self.active) < len(factors):
            factors, products = factors[self.active], products[np.ix_(self.active, self.active)]
        self.matrix = matrix = np.empty(products.shape) if products is moments.scatter else products

        def scale(band: slice) -> None:
            np.multiply(products[band], factors, out=matrix[band])
            matrix[band] *= factors[band, None]

        threads.on_bands(scale, len(matrix))

    def eigenpairs(self) -> Eigenpairs | None:
        problem, rounding = self.problem, self.problem.moments.rounding
        if rounding.is_reduced and self._loses_smallest():
            return None
        values, vectors = pairs = symmetric.eigenpairs(self.matrix, problem, problem.contract)
        k = problem.count(values)
        accurate = problem.contract.count_accurate(values[:k], vectors, self.matrix.diagonal(), rounding)
        if accurate == k and not self._disturbs_null_space(k):
            return Eigenpairs(values, self._in_all_columns(vectors[:, :k]))
        if problem.source is None:
            return None
        if rounding.is_reduced:
            return self._measured_again(pairs, k)
        return self._with_smallest_refined(pairs) if self._is_worth_refining(len(self.matrix) - accurate) else None

    def _loses_smallest(self) -> bool:
        """If most components are wanted, a factorisation shows that at a small part of the eigensolver's cost."""
        problem, size = self.problem, len(self.matrix)
        if problem.source is None or size < threads.LARGE_MATRIX or not problem.rule.wants_most(size):
            return False
        with threads.lapack(size):
            return not is_well_conditioned(self.matrix, problem.moments.rounding.bias, 2 * problem.contract.relative)

    def _disturbs_null_space(self, k: int) -> bool:
        """A component past the rank has the whole matrix's error for its residual: too much after a poor shift."""
        problem = self.problem
        are_kept = k == problem.shape.rank < min(problem.rule.expected or 0, problem.shape.columns)
        is_disturbed = problem.contract == DOUBLE and problem.moments.rounding.bias > DOUBLE.floor / 3
        return are_kept and is_disturbed and problem.source is not None

    def _measured_again(self, pairs: Eigenpairs, k: int) -> Eigenpairs | None:
        """Reduced precision often leaves the vectors accurate, and only small eigenvalues in doubt.

        The variance of the scores then gives those, for less than cross products in float64 would cost.
        """
        problem, contract, size = self.problem, self.problem.contract, len(self.matrix)
        values, vectors = pairs.values, pairs.vectors[:, : k + symmetric.spare(k)]
        if problem.rule.needs_all or 2 * vectors.shape[1] > size:
            return None
        errors, residuals = problem.moments.rounding.effects(values[:k], self.matrix.diagonal() @ vectors[:, :k] ** 2)
        errors = ritz_errors(values[: vectors.shape[1]], errors, size)
        if np.any(residuals > contract.residual_tolerance(values[:k])) or np.any(
            errors > contract.eigenvalue_tolerance(values[:k]) / 2
        ):
            return None
        basis = self._in_all_columns(orthonormalized(vectors))
        dtype = problem.dtype(Precision.FLOAT32) if values[k - 1] > SINGLE.floor * values[0] else DOUBLE.dtype
        projected = problem.covariance_within(basis, dtype)
        with threads.lapack(k):
            refined = rayleigh_ritz(basis, projected)
        return Eigenpairs(refined.values[:k], refined.vectors) if problem.count(refined.values) <= k else None

    def _is_worth_refining(self, inaccurate: int) -> bool:
        """Nearly square data always has a few tiny components, on which a square root would spend three eigenproblems.
        For a few in tall data, as where columns add up to one, two thin passes in memory are quicker than its full one.

        Unlike a square root's factor, that of the eigenpairs is exact only beside the largest column.
        """
        problem = self.problem
        spreads = problem.shape.spreads[self.active]
        is_alike = problem.scaling.center and spreads.min() > 1e-3 * spreads.max()
        are_few = problem.source is not None and problem.source.is_in_memory and 8 * (inaccurate + 3) <= len(spreads)
        return problem.contract == DOUBLE and (problem.moments.count < 2 * len(spreads) or are_few) and is_alike

    def _with_smallest_refined(self, pairs: Eigenpairs) -> Eigenpairs:
        problem, moments = self.problem, self.problem.moments
        values, vectors = refine_smallest(
            self.matrix,
            moments.rounding,
            pairs,
            lambda basis: problem.covariance_times(self._in_all_columns(basis), DOUBLE.dtype)[self.active],
            lambda basis: problem.covariance_within(self._in_all_columns(basis)),
        )
        factor = vectors * np.sqrt(values) / (problem.factors * moments.units)[self.active, None]
        self.name, self.moments = "qr", moments.held_as(self._in_all_columns(factor).T)
        return Eigenpairs(values, self._in_all_columns(vectors))

    def _in_all_columns(self, vectors: Array) -> Array:
        return vectors if len(vectors) == len(self.active) else widened(vectors.T, self.active, len(self.active)).T
