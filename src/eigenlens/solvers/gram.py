"""Wide data: the n x n Gram matrix ZZ' has the same eigenvalues as Z'Z, and Z' carries its eigenvectors over."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..contract import DOUBLE, Precision, Rounding, product_error
from ..linalg.eigen import Eigenpairs
from ..linalg.factor import orthonormalized
from ..linalg.refine import refine_smallest
from ..matrix import threads
from . import symmetric
from .problem import Problem
from .route import Attempt, Covariance


class Gram(Covariance):
    name = "gram"

    def __init__(self, problem: Problem, attempt: Attempt) -> None:
        super().__init__(problem, attempt)
        self.dtype = dtype = problem.dtype(attempt.precision)
        self.matrix, error = problem.over_columns(
            lambda part: part.block.row_products(part.centre, part.factors, dtype), 8 * problem.moments.count**2, True
        )
        self.rounding = Rounding(error / self.matrix.trace())

    def eigenpairs(self) -> Eigenpairs | None:
        problem, matrix = self.problem, self.matrix
        values, vectors = pairs = symmetric.eigenpairs(matrix, problem, problem.contract)
        k = problem.count(values)
        if k == problem.contract.count_accurate(values[:k], vectors, matrix.diagonal(), self.rounding):
            return to_components(problem, Eigenpairs(values, vectors[:, :k]), self.dtype, self.rounding.bias)
        if self.attempt.precision is not Precision.FLOAT64:
            return None
        self.name = "gram+qr"
        values, vectors = refine_smallest(
            matrix, self.rounding, pairs, lambda basis: problem.gram_times(basis, DOUBLE.dtype), problem.gram_within
        )
        return to_components(problem, Eigenpairs(values, vectors[:, : problem.count(values)]), DOUBLE.dtype)


def to_components(problem: Problem, pairs: Eigenpairs, dtype: np.dtype[Any], error: float = 0) -> Eigenpairs:
    """v = Z'u / √λ for the eigenpairs of ZZ', which had this `error` if it was formed."""
    values, contract = pairs.values, problem.contract
    k = min(pairs.vectors.shape[1], int(np.count_nonzero(values > (contract.floor / 4) ** 2 * values[:1])))
    if not k:
        return Eigenpairs(values, np.zeros((len(problem.factors), 0)))
    vectors = problem.transposed_times(pairs.vectors[:, :k] / np.sqrt(values[:k]), dtype)
    # Dividing by a small singular value magnifies what a vector holds of the larger components.
    least = (1e-4 if contract == DOUBLE else 1e-8) * max(1, error / product_error(DOUBLE.dtype))
    if dtype == pairs.vectors.dtype == DOUBLE.dtype and np.all(values[:k] > least * values[:1]):
        return Eigenpairs(values, vectors)
    with threads.lapack(2 * k):
        return Eigenpairs(values, orthonormalized(vectors, contract.floor / 10))
