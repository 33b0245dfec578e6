"""Block Lanczos with full reorthogonalisation and thick restarts, iterated to the contract's residual."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE, SINGLE, Contract
from .eigen import Count, Eigenpairs
from .factor import orthonormalized

Product = Callable[[Array, np.dtype[Any]], Array]  # of some matrix with vectors, in a given precision

# Of a vector's squared length. Normalising magnifies what rounding left of the basis, by as much as the vector shrank.
LEAST_LEFT = 0.02


class Operator(NamedTuple):
    """A symmetric matrix of trace 1."""

    times: Product
    size: int
    block: int  # vectors in a product, unless repeated eigenvalues call for more
    steps_per_test: Callable[[int], int] = lambda _: 1  # of convergence, given the size of the basis
    multiply: Callable[[Array, Array], Array] = np.matmul  # for products with the basis
    is_formed: bool = False  # then float32 rounds the squares, not the data, and hides all but the first stage


class OverBudget(Exception):
    """Going on would cost more than the caller's other way of solving."""


def basis_size(k: int, block: int) -> int:
    return 2 * k + 12 * max(block, 6)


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
    while len(values) < count(values):
        if values.sum() > (0 if operator.is_formed else 1 - 1e-4):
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
    contract, precision = search.contract, SINGLE if dtype == SINGLE.dtype else DOUBLE
    reach = precision.reach / 2 if precision == SINGLE else precision.reach
    tolerance = contract.residual * (0.7 if contract == SINGLE else 0.2)
    basis = _Basis(search, known.vectors, dtype, block)
    wait = 0.0  # steps before convergence is likely
    while True:
        for _ in range(max(search.operator.steps_per_test(basis.end), round(wait))):
            basis.grow()
            if basis.is_full:
                break
        values, rotation, residuals = basis.ritz_pairs()
        largest = known.values[0] if len(known.values) else values[0]
        if values[0] + residuals[0] < (contract.floor / 4) ** 2 * largest:
            return Eigenpairs(values[:0], known.vectors[:, :0]), True  # past the rank
        k = max(1, count(np.concatenate([known.values, values])) - len(known.values))
        basis.limit = max(basis.limit, basis_size(k, block))
        if k >= len(values):
            wait = (2 * k - len(values)) / block
            continue

        finished = len(values) < 2 * k + block or values[k - 1] + residuals[k - 1] >= reach * values[0]
        if finished:
            excess = np.max(residuals[:k] / (tolerance * values[:k])) if values[k - 1] >= reach * values[0] else 30.0
        else:
            k = int(np.count_nonzero(values >= 30 * reach * values[0]))
            excess = np.max(residuals[:k]) / (0.1 * precision.floor * values[0])
        if excess <= 1:
            # Eigenvalues are not told apart within some multiple of the rounding error, nor yet of their residuals.
            least, most = 1e-6 * values[:k], max(10 * tolerance, 1e-6) * values[:k]
            rounding = np.clip(10 * precision.floor * values[0], least, most)
            if _may_hide_repeats(values[:k], block, rounding, finished):
                return _stage(search, known, count, dtype, 2 * block)
            if not _may_hide_repeats(values[:k], block, np.clip(100 * residuals[:k], rounding, most), finished):
                return Eigenpairs(values[:k], basis.vectors(rotation[:, :k]).astype(float)), finished
        wait = np.log(max(excess, 1)) / 3  # a step rarely gains more than a factor of 20
        if basis.is_full:
            kept = (len(values) + k) // 2 - 2 * block
            basis.restart(values[:kept], rotation[:, :kept])


def _may_hide_repeats(values: Array, block: int, blur: Array, finished: bool) -> bool:
    """A block of b vectors sees at most b copies of an eigenvalue. More copies of the last one kept change nothing."""
    first, last = values[: max(0, len(values) - block + 1)], values[block - 1 :]
    blur = np.maximum(blur[: len(first)], blur[block - 1 :])
    filled = first - last <= blur
    return bool(np.any(filled & (first - values[-1] > blur) if finished else filled))


class _Basis:
    """Orthonormal rows Q that span a Krylov space orthogonal to `locked`, and the projection H = Q A Q'."""

    def __init__(self, search: _Search, locked: Array, dtype: np.dtype[Any], block: int) -> None:
        self.search, self.size, self.dtype, self.block = search, search.operator.size, dtype, block
        self.locked = locked
        self.first = self.end = self.recent = locked.shape[1]  # A times the newest rows involves rows from `recent` on
        self.limit = basis_size(1, block)
        self.rows = np.ascontiguousarray(locked.T, dtype)
        self.projection = np.zeros((self.first, self.first))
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
            self._make_room(start)
        self.rows[start : self.end] = self.next.T
        product = self.search.apply(self.next, self.dtype)
        if self.first:
            product -= self.locked @ (self.locked.T @ product)
        recent = self.rows[self.recent : self.end]
        column = self.projection[self.recent : self.end, start : self.end]
        self.recent = start
        column[:] = self._multiply(recent, product)
        product -= self._multiply(recent.T, column)
        self.next = self._orthonormal(product)
        self.coupling = self.next.T @ product

    def _make_room(self, used: int) -> None:
        room = self.first + self.limit + self.block
        rows, projection = np.empty((room, self.size), self.dtype), np.zeros((room, room))
        rows[:used], projection[:used, :used] = self.rows[:used], self.projection[:used, :used]
        self.rows, self.projection = rows, projection

    def _orthonormal(self, vectors: Array) -> Array:
        """Orthonormal columns that span `vectors` outside the basis; random ones where `vectors` runs out."""
        rows = self.rows[: self.end]
        for attempt in range(8):
            overlap = self._multiply(rows, vectors)
            vectors = vectors - self._multiply(rows.T, overlap)
            sizes, axes = np.linalg.eigh(vectors.T @ vectors)
            is_clean = sizes[0] > LEAST_LEFT * (sizes[-1] + np.vdot(overlap, overlap)) > 1e-280
            if not is_clean and (attempt > 2 or not sizes[-1] > 1e-280):
                vectors = vectors + 1e-12 * self.search.rng.standard_normal(vectors.shape)
                sizes, axes = np.linalg.eigh(vectors.T @ vectors)
            vectors = ((axes / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))).T @ vectors.T).T
            if is_clean:
                return vectors
        raise OverBudget

    def ritz_pairs(self) -> tuple[Array, Array, Array]:
        """Falling estimates of eigenvalues, their vectors in terms of the basis, and their residual norms."""
        values, rotation = np.linalg.eigh(self.projection[self.first : self.end, self.first : self.end], "U")
        values, rotation = np.maximum(values[::-1], 0), rotation[:, ::-1]
        return values, rotation, np.linalg.norm(self.coupling @ rotation[-self.block :], axis=0)

    def vectors(self, rotation: Array) -> Array:
        return self._multiply(self.rows[self.first : self.end].T, rotation)

    def restart(self, values: Array, rotation: Array) -> None:
        """Shrink the basis to these Ritz vectors, in place."""
        for start in range(0, self.size, 2**15):
            rows = self.rows[self.first : self.end, start : start + 2**15]
            rows[: len(values)] = self._multiply(rows.T, rotation).T
        self.end, self.recent = self.first + len(values), self.first
        self.projection[:] = 0
        np.fill_diagonal(self.projection[self.first : self.end, self.first : self.end], values)

    def _multiply(self, basis: Array, other: Array) -> Array:
        return self.search.operator.multiply(basis, other.astype(self.dtype, copy=False))
