"""What every route to the eigenpairs has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..contract import Precision
from ..linalg.eigen import Eigenpairs
from ..matrix.moments import Moments
from ..matrix.source import Source
from .problem import Problem

MOST_PASSES = 5000


class Attempt(NamedTuple):
    route: type[Covariance]
    precision: Precision = Precision.FLOAT64
    note: str = ""  # why it came to this one, if it is not the first
    budget: float = MOST_PASSES  # of an iteration


class Covariance(ABC):
    """The covariance matrix Z'Z, in whatever form a route holds it."""

    name: str

    def __init__(self, problem: Problem, attempt: Attempt) -> None:
        self.problem, self.attempt = problem, attempt
        self.moments: Moments | None = None  # if the route came by more exact ones than it was given

    @staticmethod
    def summarize(source: Source, precision: Precision, earlier: Moments | None) -> Moments:
        """The pass over the data that the route starts from, unless an `earlier` attempt's will do."""
        return earlier or source.moments(False, precision)

    @abstractmethod
    def eigenpairs(self) -> Eigenpairs | None:
        """The leading ones, with vectors of d entries. None if one that is wanted would miss the contract."""
