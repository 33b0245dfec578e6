"""What a caller asks of a fit, and that request in the solvers' terms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .keep import Keep
from .moments import Moments
from .scaling import Problem
from .types import Array

Count = Callable[[Array], int]  # how many components are wanted, given the leading shares that are known


class Goal(NamedTuple):
    """What a solver is asked for."""

    count: Count
    expected: int | None  # about what `count` will answer
    needs_all: bool  # eigenvalues
    has_scipy: bool  # whether the caller imports it in any case

    def wants_most(self, size: int) -> bool:
        return self.expected is not None and 2 * self.expected > size


@dataclass(frozen=True)
class Settings:
    keep: Keep
    center: bool = True
    standardize: bool = False
    ddof: float = 1
    has_scipy: bool = False  # whether the caller imports it in any case; a small job is over before it would load

    def problem(self, moments: Moments) -> Problem:
        return Problem.of(moments, self.center, self.standardize, self.ddof)

    def goal(self, problem: Problem, lift: float = 0.0) -> Goal:
        """Components past the rank need no finding. `lift` is yet to be added to every share."""
        shape, keep = problem.shape, self.keep

        def count(shares: Array) -> int:
            return min(keep.decide(shares + lift if lift else shares, shape), shape.rank)

        return Goal(count, keep.expected, keep.needs_all, self.has_scipy)
