"""Data that is large both ways: Lanczos on products with the rows, so that no large square matrix is formed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..blocks.base import WIDEST_FUSED, Work
from ..scaling import Problem
from ..settings import Count
from ..sources.array import ArraySource
from ..sources.base import Source
from ..types import Array
from . import gram, lanczos
from .linalg import Eigenpairs

READING = Work(math.inf, math.inf, math.inf, 16)  # for rows that are not in memory, a pass outweighs all else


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
    work = source.work(problem.dtype) if isinstance(source, ArraySource) else READING

    def leading(times: Callable[[Array, np.dtype[Any]], Array], size: int) -> Eigenpairs:
        operator = lanczos.Operator(times, size, work.vectors, work.product)
        return lanczos.leading(operator, count, problem.contract, problem.dtype, budget)

    if isinstance(source, ArraySource) and works_on_rows(source):
        array, roots = source, gram.root_weights(source)

        def between_rows(vectors: Array, dtype: np.dtype[Any]) -> Array:
            columns = gram.back_project(array, problem, vectors, dtype) * factors
            return array.block.host(array.stack(lambda part: part.project(centre, columns, dtype))) * roots

        return gram.to_columns(source, problem, leading(between_rows, source.n_rows), problem.dtype)

    def between_columns(vectors: Array, dtype: np.dtype[Any]) -> Array:
        scaled = vectors * factors
        return np.multiply(source.reduce(lambda part: part.normal_product(centre, scaled, dtype)), factors, order="F")

    values, vectors = leading(between_columns, source.n_columns)
    vectors[~problem.scaling.active] = 0
    return Eigenpairs(values, vectors)
