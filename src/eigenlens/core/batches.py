"""Summaries that lose nothing, and fits from them once the rows are gone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import EigenlensError
from . import threads
from .blocks.dense import DenseBlock
from .contract import DOUBLE
from .fit import fit, from_products, model_of, summarize
from .model import Model
from .moments import Moments
from .scaling import Problem
from .settings import Settings
from .solvers import covariance, gram
from .solvers.covariance import Shortfall
from .solvers.linalg import Eigenpairs
from .sources.array import ArraySource
from .sources.base import Source

SOLVED_AS_ROWS = 100  # on the shorter side of a factor; the SVD of a smaller one is quick
ONLY_SUMMARY = "only a summary of the rows was given"


def summarize_exactly(source: Source) -> Moments:
    """A summary from which any fit can later be made without the rows, on its own or merged with others."""
    if isinstance(source, ArraySource) and source.n_rows <= source.n_columns:
        # So few rows are their own square root, and smaller than their cross products.
        block = source.block
        if block.weights is not None and block.weights.any():  # a row without weight may be so far off as to overflow
            block.require_finite()
            source = ArraySource(block := block.taken(np.flatnonzero(block.weights)))
        if not (moments := summarize(source, False, DOUBLE.dtype)).weight:
            return moments
        factors = np.broadcast_to(1 / moments.units, moments.squares.shape)
        with source.working():
            rows = block.host(block.prepared(moments.centre, factors, DOUBLE.dtype)) * gram.root_weights(source)
        return moments.held_as(rows)
    moments = summarize(source, True, DOUBLE.dtype)
    return replace(moments, is_checked=True) if covariance.is_exact(moments) else covariance.unsquared(source, moments)


def fit_summary(moments: Moments, settings: Settings) -> Model:
    """Fit from a summary with cross products, when the rows are gone."""
    if moments.scatter is None and min(sum(map(len, moments.factor)), len(moments.squares)) >= SOLVED_AS_ROWS:
        return _from_factor(settings.problem(moments), settings)
    with threads.exclusive():
        fitted = from_products(moments, settings, ONLY_SUMMARY)
    if isinstance(fitted, Shortfall):
        raise EigenlensError(
            "The smallest components asked for are below what the summary kept by `fit` resolves. "
            "Use partial_fit for every batch, the first included, or ask for fewer components."
        )
    return fitted.model


def _from_factor(problem: Problem, settings: Settings) -> Model:
    """A factor stands for the prepared rows, so any route can take it. All of them are quicker than its SVD."""
    count = settings.goal(problem).count
    keep = settings.keep._replace(decide=lambda shares, shape: min(count(shares), shape.most))
    source = ArraySource(DenseBlock(covariance.root(problem)))
    found = fit(source, Settings(keep, center=False, ddof=0, has_scipy=settings.has_scipy)).model
    return model_of(problem, Eigenpairs(found.shares, found.components.T), settings, found.solver, ONLY_SUMMARY)
