"""Data that is large both ways: Lanczos on products with Z, so that no large square matrix is formed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..linalg import lanczos
from ..linalg.eigen import Eigenpairs
from ..matrix.dense import multiply
from . import costs
from .gram import to_components
from .route import Covariance


class Krylov(Covariance):
    name = "krylov"

    def eigenpairs(self) -> Eigenpairs | None:
        assert self.problem.source is not None
        source = self.problem.source.cached()
        problem = replace(self.problem, source=source)
        step, dtype = costs.krylov_step(source, problem.rule.expected), problem.dtype(self.attempt.precision)
        times = problem.gram_times if step.on_rows else problem.covariance_times
        operator = lanczos.Operator(times, step.size, step.block, partial(costs.steps_per_test, step.cost), multiply)
        try:
            pairs = lanczos.leading(operator, problem.count, problem.contract, dtype, self.attempt.budget)
        except lanczos.OverBudget:
            return None
        if step.on_rows:
            return to_components(problem, pairs, dtype)
        pairs.vectors[~problem.scaling.active] = 0
        return pairs
