"""Very small components: the singular vectors of a square root R of the cross products, R'R = Z'Z."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array, widened
from ..contract import Precision, is_well_conditioned
from ..linalg.eigen import Eigenpairs, singular_pairs
from ..linalg.factor import refined_root, square_root
from ..matrix import threads
from ..matrix.moments import Moments
from ..matrix.source import Source
from .problem import Problem, score_products
from .route import Covariance


class SquareRoot(Covariance):
    name = "qr"

    @staticmethod
    def summarize(source: Source, precision: Precision, earlier: Moments | None) -> Moments:
        return resolving_all(source, earlier or source.moments(True))

    def eigenpairs(self) -> Eigenpairs | None:
        if not resolves_all(self.problem.moments):
            return None
        active = self.problem.scaling.active
        with threads.lapack(len(active)):
            values, vectors = singular_pairs(root(self.problem)[:, active])
        return Eigenpairs(values, widened(vectors.T[: self.problem.count(values)], active, len(active)).T)


def root(problem: Problem) -> Array:
    moments = problem.moments
    rows = np.concatenate([*([] if moments.scatter is None else [square_root(moments.scatter)]), *moments.factor])
    rows *= problem.factors * moments.units
    return rows


def resolves_all(moments: Moments) -> bool:
    """Whether the cross products show all of their components, however small."""
    if moments.scatter is None or moments.is_checked:
        return True
    bias, noise = moments.rounding
    with threads.lapack(len(moments.scatter)):
        return not noise and is_well_conditioned(moments.scatter, bias, moments.contract.relative)


def resolving_all(source: Source, moments: Moments) -> Moments:
    """The same moments, held as a square root from a second pass over the rows if they need it."""
    if resolves_all(moments):
        return replace(moments, is_checked=True)
    units = np.broadcast_to(moments.units, moments.squares.shape)[:, None]
    rows = refined_root(moments.products(), lambda basis: score_products(source, moments.centre, basis / units))
    return replace(moments.held_as(rows), squares=np.einsum("ij,ij->j", rows, rows))  # these too are now more exact
