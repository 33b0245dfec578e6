"""Data that is large both ways: Lanczos on products with the rows, so that no large square matrix is formed."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..blocks.base import WIDEST_FUSED
from ..narrow import FEW_VECTORS
from ..scaling import Problem
from ..settings import Goal
from ..sources.array import ArraySource
from ..sources.base import Source
from . import covariance, gram, lanczos
from .linalg import Eigenpairs, Product

GUESSED_COUNT = 100  # components, when a rule will decide and nothing hints at its answer
SPARSE_FLATNESS = 0.25  # counts of words or genes have a few strong components, and then a level floor


class Steps(NamedTuple):
    """The size of a Lanczos step, and its costs on the scale of `blocks.base.Work`."""

    block: int
    product: float
    whole: float


def steps(source: Source, k: int) -> Steps:
    """The cheapest way to step. More vectors take fewer products, but all other work grows with them."""
    if not isinstance(source, ArraySource):
        return Steps(16, math.inf, math.inf)  # reading the rows outweighs all else
    (n, d), contract = source.block.shape, source.contract
    work, size = source.work(contract.dtype), n if works_on_rows(source) else d
    is_sparse_kernel = source.block.compiled and not source.block.is_dense

    def of(block: int) -> Steps:
        widening = 0.75 + block * contract.dtype.itemsize / 120 if is_sparse_kernel else 1
        product = work.product * widening + (100_000 if block > FEW_VECTORS else 30_000) + block * (9 * d + n)
        return Steps(block, product, product + lanczos.step_cost(size, k, block, contract))

    def cost(each: Steps) -> float:
        return each.whole * (lanczos.usual_passes(k, each.block, contract, SPARSE_FLATNESS) + 16 / each.block)

    blocks = [work.vectors] if source.block.is_dense else [block for block in (2, 4, 8, 16) if block <= work.vectors]
    return min(map(of, blocks), key=cost)


def works_on_rows(source: Source) -> bool:
    """Whether Z Z' is so much smaller than Z'Z that it pays for reading the data twice in each product.

    That is when a product is cheap beside the work on a basis of d-vectors, or when those outgrow the cache.
    """
    if not isinstance(source, ArraySource):
        return False
    block, (n, d) = source.block, source.block.shape
    times_wider = 2 if block.compiled else 3 if block.is_dense else 1.25
    return d > times_wider * n and (block.cells < 300 * d or d > WIDEST_FUSED)


def solve(source: Source, problem: Problem, goal: Goal, budget: float) -> Eigenpairs:
    held = source.block.held(problem.scaling.centre, problem.factors) if isinstance(source, ArraySource) else None
    if isinstance(source, ArraySource) and not held:
        source = source.cached()
    step = steps(source, goal.expected or GUESSED_COUNT)

    def leading(times: Product, size: int) -> Eigenpairs:
        operator = lanczos.Operator(times, size, step.block, step.product)
        return lanczos.leading(operator, goal.count, problem.contract, problem.dtype, budget)

    if isinstance(source, ArraySource) and works_on_rows(source):
        pairs = leading(held.between_rows if held else gram.product(source, problem), source.n_rows)
        return gram.to_columns(source, problem, pairs, problem.dtype)

    values, vectors = leading(held.between_columns if held else covariance.product(source, problem), source.n_columns)
    vectors[~problem.scaling.active] = 0
    return Eigenpairs(values, vectors)
