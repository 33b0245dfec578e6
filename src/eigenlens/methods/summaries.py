"""Summaries that lose nothing, and fits from them once the rows are gone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..contract import DOUBLE
from ..errors import ConvergenceError, EigenlensError
from ..linalg.eigen import Eigenpairs
from ..matrix import threads
from ..matrix.block import Block, require_finite, standardized
from ..matrix.dense import DenseBlock
from ..matrix.in_memory import InMemory
from ..matrix.moments import Moments
from ..matrix.source import Source
from ..matrix.summarizing import summarize
from ..solvers.plan import FROM_SUMMARY
from ..solvers.problem import Problem, Settings, centre_and_scale, root_weights
from ..solvers.square_root import resolving_all, root
from .decomposition import Decomposition
from .pca import fit, keep_leading, principal_components

SOLVED_AS_ROWS = 100  # on the shorter side of a factor; the SVD of a smaller one is quick


def summarize_exactly(source: Source) -> Moments:
    """A summary from which any fit can later be made without the rows, on its own or merged with others."""
    with threads.job((source.n_rows or np.inf) * source.n_columns):
        if source.n_rows is not None and source.n_rows <= source.n_columns:
            return source.reduce(_as_their_own_root)
        return resolving_all(source, source.moments(cross_products=True))


def _as_their_own_root(block: Block) -> Moments:
    """Few rows are smaller than their cross products."""
    if block.weights is not None and block.weights.any():  # a row without weight may be so far off as to overflow
        require_finite(block)
        block = block[np.flatnonzero(block.weights)]
    if not (moments := summarize(block, cross_products=False)).weight:
        return moments
    factors = np.broadcast_to(1 / moments.units, moments.squares.shape)
    return moments.held_as(
        block.device.get(standardized(block, moments.centre, factors, DOUBLE.dtype)) * root_weights(block)
    )


def fit_summary(moments: Moments, settings: Settings) -> Decomposition:
    """Fit from a summary with cross products."""
    d = len(moments.squares)
    if moments.scatter is None and min(sum(map(len, moments.factor)), d) >= SOLVED_AS_ROWS:
        return _from_factor(centre_and_scale(None, moments, settings), settings)
    plan = FROM_SUMMARY._replace(attempts=FROM_SUMMARY.attempts[moments.scatter is None :])
    try:
        with threads.job(d * d):
            return principal_components(None, settings, plan, moments).decomposition
    except ConvergenceError:
        raise EigenlensError(
            "The smallest components asked for are below what the summary kept by `fit` resolves. "
            "Use partial_fit for every batch, the first included, or ask for fewer components."
        ) from None


def _from_factor(problem: Problem, settings: Settings) -> Decomposition:
    """A factor stands for the standardised rows, so any route can take it. All of them are quicker than its SVD."""
    rule = settings.rule._replace(decide=lambda ratios, shape: min(problem.count(ratios), shape.most))
    found = fit(
        InMemory(DenseBlock(root(problem))), replace(settings, rule=rule, center=False, standardize=False, ddof=0)
    ).decomposition
    eigenpairs = Eigenpairs(found.variance_ratios, found.components.T)
    return keep_leading(eigenpairs, problem, settings, found.solver, FROM_SUMMARY.reason)
