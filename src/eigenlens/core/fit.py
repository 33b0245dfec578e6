"""Source -> plan -> solver -> Model. Rank, signs and truncation are settled here, once, for every route."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import ConvergenceError, NotFiniteError
from . import threads
from .contract import DOUBLE
from .keep import Keep
from .model import Model
from .moments import Moments
from .scaling import Problem
from .settings import Settings
from .solvers import covariance, gram, krylov, plan, symmetric
from .solvers.covariance import Shortfall
from .solvers.lanczos import OverBudget
from .solvers.linalg import LARGE_MATRIX, Eigenpairs
from .sources.array import ArraySource
from .sources.base import Source
from .types import Array, widened

SMALL_JOB = 40_000  # cells; BLAS does not use threads for these, and float32 would save nothing
READ_AGAIN = "; the rows were read again to resolve the smallest components"


class Fit(NamedTuple):
    model: Model
    moments: Moments  # about the mean; with cross products if the route formed them


def fit(source: Source, settings: Settings, chosen: plan.Plan | None = None, norms: Array | None = None) -> Fit:
    """`norms` are those of the centred columns as observed, with gaps. What filling lost of them counts as noise."""
    if chosen is None and norms is None and (fitted := _without_empty_columns(source, settings)):
        return fitted
    small = isinstance(source, ArraySource) and source.n_rows * source.n_columns < SMALL_JOB
    with nullcontext() if small else _thread_policy(source, settings.keep), source.working():
        chosen = chosen or plan.choose(source, settings, may_square_columns=norms is None)
        if chosen.guess is not None:
            settings = replace(settings, keep=settings.keep._replace(expected=chosen.guess))
        dtype = DOUBLE.dtype if small else source.contract.dtype
        if chosen.route == "covariance":
            if dtype != DOUBLE.dtype and plan.skips_float32(source, settings.keep):
                dtype = DOUBLE.dtype
            return _by_covariance(source, settings, chosen.reason, dtype, plan.may_round(source, settings.keep))
        moments = summarize(source, False, dtype)
        if norms is not None:
            unseen = np.maximum((norms / moments.units) ** 2 - moments.squares, 0)
            moments = replace(moments, squares=moments.squares + unseen)
        problem, route = settings.problem(moments), str(chosen.route)
        lift = 0.0 if norms is None else float(unseen @ (problem.factors * moments.units) ** 2) / problem.shape.rank
        goal = settings.goal(problem, lift)
        if isinstance(source, ArraySource) and route == "gram":
            pairs, unsquared = gram.solve(source, problem, goal)
            route = "gram+qr" if unsquared else route
        else:
            try:
                pairs = krylov.solve(source, problem, goal, chosen.budget)
            except OverBudget:
                if chosen.fallback:
                    return fit(
                        source, settings, plan.Plan(chosen.fallback, "Krylov iterations were converging slowly"), norms
                    )
                raise ConvergenceError(
                    f"The components did not converge within {chosen.budget:,.0f} passes over the data. "
                    "Ask for a different, smaller number of them."
                ) from None
        return Fit(
            model_of(problem, Eigenpairs(pairs.values + lift, pairs.vectors), settings, route, chosen.reason), moments
        )


def _without_empty_columns(source: Source, settings: Settings) -> Fit | None:
    """Hashed words leave most columns empty, and every vector of a solver would carry them along."""
    if not (isinstance(source, ArraySource) and (packed := source.block.packed())):
        return None
    (used, block), (n, d) = packed, source.block.shape
    kept = min(settings.keep.expected or 0, n if block.weights is None else max(n, block.weights.sum()))
    if kept > len(used):
        return None  # some components lie among the empty columns
    require_room = partial(plan.require_components, n=n, d=d, bytes_each=block.contract.dtype.itemsize)
    require_room(int(kept))
    try:
        model, moments = fit(ArraySource(block), settings)
    except NotFiniteError:
        source.block.require_finite()  # names the right column
        raise
    require_room(model.k)  # if a rule decided
    model = replace(
        model,
        scaling=model.scaling.among_zeros(used, d),
        components=widened(model.components, used, d),
        reason=f"{model.reason}; {d - len(used):,} empty columns were left out",
    )
    return Fit(model, moments.among_zeros(used, d))


def _thread_policy(source: Source, keep: Keep) -> AbstractContextManager[None]:
    """NumPy's BLAS, SciPy's and we each have threads, and idle ones of BLAS spin in the way of the others.

    So BLAS keeps its threads only for a large eigenproblem, or where they alone do the work. Without our threads, a
    middling problem would wake both NumPy's and SciPy's, unless it takes NumPy's eigensolver. A few components of
    sparse data need neither.
    """
    if not isinstance(source, ArraySource):
        return threads.exclusive()
    side = min(source.block.shape)
    if source.workers > 1:
        keeps_threads = side >= LARGE_MATRIX
    elif source.block.is_dense:
        keeps_threads = not LARGE_MATRIX <= side < 2 * LARGE_MATRIX or symmetric.wants_nearly_all(side, keep.expected)
    else:
        keeps_threads = side >= 2 * LARGE_MATRIX and 30 * (keep.expected or side) > side
    return threads.exclusive() if keeps_threads else threads.single_blas()


def summarize(source: Source, products: bool, dtype: np.dtype[Any], rough: bool = False) -> Moments:
    return source.reduce(lambda block: block.summarize(products, dtype, rough))


def _by_covariance(source: Source, settings: Settings, reason: str, dtype: np.dtype[Any], rough: bool) -> Fit:
    """Each step up in precision is taken only if the last left a kept component unresolved."""
    moments = summarize(source, True, dtype, rough)
    fitted = from_products(moments, settings, reason, source)
    if isinstance(fitted, Fit):
        return fitted
    if fitted.float32_may_do:
        return _by_covariance(source, settings, reason, dtype, rough=False)
    if dtype != DOUBLE.dtype:
        return _by_covariance(
            source, settings, f"{reason}; in float64, for the smallest components", DOUBLE.dtype, False
        )
    fitted = from_products(covariance.unsquared(source, moments), settings, reason + READ_AGAIN)
    assert isinstance(fitted, Fit)
    return fitted


def from_products(moments: Moments, settings: Settings, reason: str, source: Source | None = None) -> Fit | Shortfall:
    problem = settings.problem(moments)
    goal = settings.goal(problem)
    found = Shortfall() if moments.scatter is None else covariance.solve(problem, goal, source)
    if not isinstance(found, Shortfall):
        if found.factor is None:
            return Fit(model_of(problem, found.pairs, settings, "covariance", reason), moments)
        return Fit(model_of(problem, found.pairs, settings, "qr", reason + READ_AGAIN), moments.held_as(found.factor))
    # With the rows at hand, float32 products that fell short are formed again; their square root would cost more.
    if (source is None or not moments.is_rough) and covariance.is_exact(moments):
        return Fit(model_of(problem, covariance.solve_unsquared(problem, goal.count), settings, "qr", reason), moments)
    return found


def model_of(problem: Problem, pairs: Eigenpairs, settings: Settings, route: str, reason: str) -> Model:
    contract, moments = problem.contract, problem.moments
    shares = pairs.values[: problem.shape.rank]
    if len(shares) and shares[-1] <= (least := problem.shape.least_share * shares[0]):
        shares = shares * (shares > least)
    shape = problem.shape
    k = settings.keep.decide(shares, shape)
    if k > len(shares):  # the solver ran out of variance
        shares = np.concatenate([shares, np.zeros(max(k, shape.rank) - len(shares))])
        k = settings.keep.decide(shares, shape)
    found = pairs.vectors[:, : min(k, np.count_nonzero(shares))]
    components = np.empty((k, len(found)), contract.dtype)
    components[: found.shape[1]] = found.T
    if found.shape[1] < k:
        components[found.shape[1] :] = _completion(found, k - found.shape[1], problem.scaling.active).T
    for span in threads.spans(k, 1 + 2**16 // len(found)):  # in bands, which stay in the cache
        _fix_signs(components[span], 10 * contract.rounding)
    return Model(
        problem.scaling,
        components,
        shares,
        problem.total,
        moments.count,
        moments.weight,
        settings.ddof,
        contract,
        route,
        reason,
    )


def _completion(vectors: Array, count: int, active: Array) -> Array:
    """More orthonormal directions, without variance: among the active columns first, then the constant ones."""
    among_active = min(count, int(np.count_nonzero(active)) - vectors.shape[1])
    extra = np.zeros((len(active), count))
    if among_active:
        known = vectors if active.all() else vectors[active]
        fresh = np.random.default_rng(0).random((len(known), among_active)) - 0.5
        for _ in range(2):
            fresh -= known @ (known.T @ fresh)
            fresh = np.linalg.qr(fresh)[0] if among_active > 1 else fresh / np.vdot(fresh, fresh) ** 0.5
        extra[active, :among_active] = fresh
    if among_active < count:
        extra[np.flatnonzero(~active)[: count - among_active], np.arange(among_active, count)] = 1
    return extra


def _fix_signs(components: Array, rounding: float) -> None:
    """Make each row's entry of largest magnitude positive; among entries tied within rounding, the first."""
    sizes = np.abs(components)
    leaders = (sizes >= (1 - rounding) * np.maximum.reduce(sizes, axis=1, keepdims=True)).argmax(axis=1)
    components *= np.sign(components[np.arange(len(components)), leaders, None])
    components += 0.0  # leaves no negative zeros
