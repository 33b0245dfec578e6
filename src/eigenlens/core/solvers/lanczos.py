"""Block Lanczos with full reorthogonalisation and thick restarts, iterated to the contract's residual."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import threads
from ..blocks.base import block_size
from ..contract import DOUBLE, SINGLE, Contract
from ..settings import Count
from ..types import Array
from .linalg import Eigenpairs, eigenpairs_cost, multiply, orthonormalized


class Operator(NamedTuple):
    """A symmetric matrix of trace 1."""

    times: Callable[[Array, np.dtype[Any]], Array]  # its product with vectors, in a given precision
    size: int
    block: int  # vectors in a product, unless repeated eigenvalues call for more
    cost: float  # of such a product, on the scale of `blocks.base.Work`


class OverBudget(Exception):
    """Going on would cost more than the caller's other way of solving."""


def basis_size(k: int, block: int) -> int:
    return 2 * k + 12 * max(block, 6)


def usual_passes(k: int, block: int, contract: Contract, flat: bool = False) -> float:
    """The products that a search takes."""
    return (1.0 if contract == SINGLE else 1.35) * ((26 + 5 * k / block) if flat else (6 + 3 * k / block))


def step_cost(size: int, k: int, block: int, contract: Contract) -> float:
    """One step, apart from its product."""
    basis, width = 0.7 * basis_size(k, block), block / block_size(contract.dtype)
    return size * width * (1.2 * basis + 600) + width * eigenpairs_cost(int(basis)) / 2 + 400_000


@dataclass
class _Search:
    operator: Operator
    contract: Contract
    budget: float  # products left
    rng: np.random.Generator

    def apply(self, vectors: Array, dtype: np.dtype[Any]) -> Array:
        self.budget -= vectors.shape[1] / self.operator.block
        if self.budget < 0:
            raise OverBudget
        return self.operator.times(vectors, dtype)


def leading(operator: Operator, count: Count, contract: Contract, dtype: np.dtype[Any], budget: float) -> Eigenpairs:
    """The leading eigenpairs, as many as `count` asks for or as are not zero.

    Rounding hides eigenvalues far below the largest. So the work goes in stages: each finds those that it can resolve,
    and the next works in the space orthogonal to them.
    """
    search = _Search(operator, contract, budget, np.random.default_rng(0))
    values, vectors = np.zeros(0), np.zeros((operator.size, 0))
    with threads.single_blas():
        while len(values) < count(values):
            if values.sum() > 1 - 1e-4:
                dtype = DOUBLE.dtype
            found, finished = _stage(search, Eigenpairs(values, vectors), count, dtype, operator.block)
            values, vectors = np.concatenate([values, found.values]), np.hstack([vectors, found.vectors])
            if finished:
                break
            # One more product removes what the found vectors hold of much smaller components.
            fresh = search.apply(found.vectors, DOUBLE.dtype) / found.values
            vectors = orthonormalized(np.hstack([vectors[:, : -len(found.values)], fresh]))
    order = np.argsort(-values, kind="stable")
    return Eigenpairs(values[order], vectors[:, order])


def _stage(
    search: _Search, known: Eigenpairs, count: Count, dtype: np.dtype[Any], block: int
) -> tuple[Eigenpairs, bool]:
    """The next eigenpairs after the `known` ones, and whether those are all that is needed."""
    contract, reach = search.contract, (SINGLE.reach / 2 if dtype == SINGLE.dtype else DOUBLE.reach)
    tolerance = contract.residual * (0.7 if contract == SINGLE else 0.2)
    basis = _Basis(search, known.vectors, dtype, block)
    wait = 0
    while True:
        basis.grow()
        wait -= 1
        if wait > 0 and not basis.is_full:
            continue
        values, rotation, residuals = basis.ritz_pairs()
        largest = known.values[0] if len(known.values) else values[0]
        if values[0] + residuals[0] < (contract.floor / 4) ** 2 * largest:
            return Eigenpairs(values[:0], known.vectors[:, :0]), True  # past the rank
        k = max(1, count(np.concatenate([known.values, values])) - len(known.values))
        basis.limit = max(basis.limit, basis_size(k, block))
        if k >= len(values):
            wait = max(1, len(values) // (4 * block), (k - len(values)) // block)
            continue

        finished = len(values) < 2 * k + block or values[k - 1] + residuals[k - 1] >= reach * values[0]
        if finished:
            excess = np.max(residuals[:k] / (tolerance * values[:k])) if values[k - 1] >= reach * values[0] else 30.0
        else:
            k = int(np.count_nonzero(values >= 30 * reach * values[0]))
            excess = np.max(residuals[:k]) / (0.1 * (SINGLE if dtype == SINGLE.dtype else DOUBLE).floor * values[0])
        if excess <= 1:
            if _may_hide_repeats(values[:k], block, max(10 * tolerance, 1e-6), finished):
                return _stage(search, known, count, dtype, 2 * block)
            return Eigenpairs(values[:k], basis.vectors(rotation[:, :k]).astype(float)), finished
        wait = _steps_to_next_look(search.operator, len(values), k, excess)
        if basis.is_full:
            kept = (len(values) + k) // 2 - 2 * block
            basis.restart(values[:kept], rotation[:, :kept])


def _steps_to_next_look(operator: Operator, basis: int, k: int, excess: float) -> int:
    """Looking at the residuals has a cost, and so has going on past convergence. This interval balances the two."""
    step = operator.cost + 100_000 + operator.size * basis
    balanced = math.sqrt(eigenpairs_cost(basis) / step * (10 + 5 * k / operator.block))
    return int(
        min(max(math.log(excess, 20), balanced), 1 + math.log(excess, 1.5))
    )  # residuals fall between these rates


def _may_hide_repeats(values: Array, block: int, closeness: float, finished: bool) -> bool:
    """A block of b vectors sees at most b copies of an eigenvalue. More copies of the last one kept change nothing."""
    first, last = values[: max(0, len(values) - block + 1)], values[block - 1 :]
    filled = first - last <= closeness * first
    return bool(np.any(filled & (first - values[-1] > closeness * first) if finished else filled))


class _Basis:
    """Orthonormal rows Q that span a Krylov space orthogonal to `locked`, and the projection H = Q A Q'."""

    def __init__(self, search: _Search, locked: Array, dtype: np.dtype[Any], block: int) -> None:
        self.search, self.size, self.dtype, self.block = search, search.operator.size, dtype, block
        self.locked = locked
        self.first = self.end = self.recent = locked.shape[1]  # A times the newest rows involves rows from `recent` on
        self.limit = basis_size(1, block)
        self.rows = np.ascontiguousarray(locked.T, dtype)
        self.projection = np.zeros((0, 0))
        self.next = self._orthonormal(search.rng.random((block, self.size)).T - 0.5)
        self.coupling = np.zeros((block, block))

    @property
    def is_full(self) -> bool:
        return self.end - self.first >= self.limit

    def grow(self) -> None:
        start, block = self.end, self.block
        self.end += block
        if self.end + block > self.size:
            raise OverBudget
        if self.end > len(self.rows):
            rows = np.empty((self.first + self.limit + block, self.size), self.dtype)
            rows[:start] = self.rows[:start]
            self.rows = rows
        self.rows[start : self.end] = self.next.T
        product = self.search.apply(self.next, self.dtype)
        if self.first:
            product -= self.locked @ (self.locked.T @ product)
        recent = self.rows[self.recent : self.end]
        column = multiply(recent, product)
        product -= multiply(recent.T, column)
        earlier, self.projection = self.projection, np.zeros((self.end - self.first,) * 2)
        self.projection[:-block, :-block] = earlier
        self.projection[self.recent - self.first :, -block:] = column
        self.recent = start
        self.next = self._orthonormal(product)
        self.coupling = self.next.T @ product

    def _orthonormal(self, vectors: Array) -> Array:
        """Orthonormal columns that span `vectors` outside the basis; random ones where `vectors` runs out."""
        rows = self.rows[: self.end]
        for attempt in range(8):
            overlap = multiply(rows, vectors)
            vectors = vectors - multiply(rows.T, overlap)
            sizes, turn = np.linalg.eigh(vectors.T @ vectors)
            # Normalising magnifies what rounding left of the basis, by as much as the vectors have shrunk.
            is_clean = sizes[0] > 0.02 * (sizes[-1] + np.vdot(overlap, overlap)) > 1e-280
            if not is_clean and (attempt > 2 or not sizes[-1] > 1e-280):
                vectors = vectors + 1e-12 * self.search.rng.standard_normal(vectors.shape)
                sizes, turn = np.linalg.eigh(vectors.T @ vectors)
            vectors = ((turn / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))).T @ vectors.T).T
            if is_clean:
                return vectors
        raise OverBudget

    def ritz_pairs(self) -> tuple[Array, Array, Array]:
        """Falling estimates of eigenvalues, their vectors in terms of the basis, and their residual norms."""
        values, rotation = np.linalg.eigh(self.projection, "U")
        values, rotation = np.maximum(values[::-1], 0), rotation[:, ::-1]
        return values, rotation, np.linalg.norm(self.coupling @ rotation[-self.block :], axis=0)

    def vectors(self, rotation: Array) -> Array:
        return multiply(self.rows[self.first : self.end].T, rotation)

    def restart(self, values: Array, rotation: Array) -> None:
        """Shrink the basis to these Ritz vectors, in place."""
        turn = np.ascontiguousarray(rotation.T, self.dtype)

        def rotate(part: slice) -> None:
            for start in range(part.start, part.stop, 2048):
                rows = self.rows[self.first : self.end, start : min(start + 2048, part.stop)]
                rows[: len(values)] = turn @ rows

        threads.run(rotate, threads.split(self.size, threads.count()))
        self.end, self.recent, self.projection = self.first + len(values), self.first, np.diag(values)
