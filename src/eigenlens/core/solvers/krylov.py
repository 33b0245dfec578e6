"""Data that is large both ways: Lanczos on products with the rows, so that no large square matrix is formed."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..blocks.base import WIDEST_FUSED
from ..scaling import Problem
from ..sources.array import ArraySource
from ..sources.base import Source
from ..types import Array
from . import gram, lanczos
from .linalg import Count, Eigenpairs


def works_on_rows(source: Source) -> bool:
    """Whether Z Z' is so much smaller than Z'Z that it pays for reading the data twice in each product.

    That is when a product is cheap beside the work on a basis of d-vectors, or when those outgrow the cache.
    """
    if not isinstance(source, ArraySource):
        return False
    return source.n_columns > 2 * source.n_rows and (
        source.block.cells < 300 * source.n_columns or source.n_columns > WIDEST_FUSED
    )


def solve(source: Source, problem: Problem, count: Count, budget: float) -> Eigenpairs:
    centre, factors = problem.scaling.centre, problem.factors[:, None]
    block = source.block.work(problem.dtype).vectors if isinstance(source, ArraySource) else 16  # reading is the cost
    if isinstance(source, ArraySource) and works_on_rows(source):
        array, roots = source, gram.root_weights(source)

        def between_rows(vectors: Array, dtype: np.dtype[Any]) -> Array:
            columns = gram.back_project(array, problem, vectors, dtype) * factors
            return array.block.host(array.stack(lambda part: part.project(centre, columns, dtype))) * roots

        pairs = lanczos.leading(between_rows, source.n_rows, count, problem.contract, problem.dtype, block, budget)
        return gram.to_columns(source, problem, pairs, problem.dtype)

    def between_columns(vectors: Array, dtype: np.dtype[Any]) -> Array:
        scaled = vectors * factors
        total = source.reduce(lambda part: part.normal_product(centre, scaled, dtype))
        total *= factors
        return total

    values, vectors = lanczos.leading(
        between_columns, source.n_columns, count, problem.contract, problem.dtype, block, budget
    )
    vectors[~problem.scaling.active] = 0
    return Eigenpairs(values, vectors)
