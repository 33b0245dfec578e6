"""The leading eigenpairs of a formed matrix of cross products, by the cheapest method that keeps the contract."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE, SINGLE, Contract
from ..linalg import lanczos
from ..linalg.eigen import Eigenpairs, all_eigenpairs, leading_eigenpairs
from ..linalg.factor import orthonormalized
from ..linalg.refine import ritz_errors
from ..matrix import threads
from ..matrix.dense import multiply
from . import costs
from .problem import Problem


def spare(k: int) -> int:
    """Further vectors to find, so that the first k can be refined."""
    return 8 + k // 10


def eigenpairs(matrix: Array, problem: Problem, contract: Contract) -> Eigenpairs:
    """`matrix` has trace 1. Vectors have the dtype that they are accurate in. Any that come free are included."""
    size, rule = len(matrix), problem.rule
    if size < costs.SMALL_MATRIX:
        return all_eigenpairs(matrix)
    flatness = costs.flatness(1 / np.vdot(matrix, matrix), size)
    if costs.formed_lanczos(size, rule, contract, flatness) < costs.lapack(size, rule, contract):
        with suppress(lanczos.OverBudget):
            return _by_lanczos(matrix, problem, contract)
    if costs.takes_leading(size, rule):
        import scipy.linalg  # noqa: F401  # so that its BLAS is given the threads

        k = rule.expected or size
        k = min(size, int(1.3 * k) if rule.fraction else k)
        for dtype in dict.fromkeys([contract.dtype, DOUBLE.dtype]):
            with threads.lapack(size):
                pairs = leading_eigenpairs(matrix.astype(dtype, copy=False), k + spare(k) if 3 * k < size else size)
            if problem.count(pairs.values) > len(pairs.values):
                break
            with threads.lapack(k):
                if checked := pairs if dtype == DOUBLE.dtype else _checked(matrix, pairs, problem):
                    return checked
    with threads.lapack(size):
        return all_eigenpairs(matrix)


def _by_lanczos(matrix: Array, problem: Problem, contract: Contract) -> Eigenpairs:
    size, block, rule = len(matrix), costs.formed_block(contract), problem.rule
    stored = {matrix.dtype: matrix, contract.dtype: matrix.astype(contract.dtype, copy=False)}

    def times(vectors: Array, dtype: np.dtype[Any]) -> Array:
        return multiply(stored[dtype], vectors).astype(float, copy=False)

    alternative = costs.lapack(size, rule, contract) / costs.formed_lanczos(size, rule, contract, 1)
    budget = costs.budget(rule.expected or size, block, contract, alternative)
    pace = partial(costs.steps_per_test, costs.formed_step(size, rule.expected or size, contract))
    operator = lanczos.Operator(times, size, block, pace, multiply, is_formed=True)
    values, vectors = lanczos.leading(operator, problem.count, contract, contract.dtype, budget)
    return Eigenpairs(values, vectors.astype(contract.dtype, copy=False))


def _checked(matrix: Array, pairs: Eigenpairs, problem: Problem) -> Eigenpairs | None:
    """Pairs from float32, refined in float64 if any is small. None if their residuals show that this was not enough."""
    k = problem.count(pairs.values)
    basis = orthonormalized(pairs.vectors[:, : k + spare(k)], SINGLE.floor / 10)
    if not k or pairs.values[k - 1] >= SINGLE.reach * pairs.values[0]:
        return Eigenpairs(pairs.values, basis.astype(SINGLE.dtype))
    # Those that float32 just resolves are included, so that the others have no close neighbours outside the basis.
    first = int(np.count_nonzero(pairs.values >= 2 * SINGLE.reach * pairs.values[0]))
    tail = basis[:, first:]
    product = matrix @ tail
    small, rotation = all_eigenpairs(tail.T @ product)
    tail[:] = tail @ rotation
    values = np.concatenate([pairs.values[:first], small])
    if (k := problem.count(values)) > len(values):
        return None
    residuals = np.zeros(len(values))
    residuals[first:] = np.linalg.norm(product @ rotation - tail * small, axis=0)
    errors = ritz_errors(values, residuals[:k], len(matrix))
    is_accurate = (residuals[:k] <= SINGLE.residual_tolerance(values[:k]) / 2) & (
        errors <= SINGLE.eigenvalue_tolerance(values[:k]) / 4
    )
    order = np.argsort(-values, kind="stable")
    return Eigenpairs(values[order], basis[:, order].astype(SINGLE.dtype)) if is_accurate.all() else None
