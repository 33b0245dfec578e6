"""Which route is taken, and what happens when it fails."""

import numpy as np
import pytest
from hard_data import FALLING, D, N, fit_by
from reference import assert_contract, cloud

from eigenlens import PCA, ConvergenceError, TooLargeError
from eigenlens.data.inputs import as_rows
from eigenlens.matrix import memory
from eigenlens.methods.pca import principal_components
from eigenlens.solvers import plan, rank
from eigenlens.solvers.covariance import CrossProducts
from eigenlens.solvers.krylov import Krylov
from eigenlens.solvers.problem import Settings
from eigenlens.solvers.route import Attempt


@pytest.mark.parametrize(
    ("shape", "k", "route"), [((5000, 30), 3, "covariance"), ((50, 4000), 20, "gram"), ((3000, 2500), 2, "krylov")]
)
def test_the_planner_picks_by_shape_and_says_why(shape, k, route):
    pca = PCA(k).fit(cloud(shape[0], FALLING[:30], shape[1]))
    assert pca.solver_ == route
    assert f"{shape[1]:,}" in pca.solver_reason_


def test_slow_convergence_falls_back_or_is_an_error():
    X, settings = cloud(N, np.ones(D)), Settings(rank.fixed(5))
    source, iterating = as_rows(X).source, Attempt(Krylov, budget=3)
    model = principal_components(source, settings, plan.Plan([iterating, Attempt(CrossProducts)], "")).decomposition
    assert model.solver == "covariance"
    assert_contract(model.components, model.eigenvalues, X)
    with pytest.raises(ConvergenceError, match="did not converge"):
        principal_components(source, settings, plan.Plan([iterating], ""))


def test_a_job_too_large_for_memory_is_refused_unread(monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda: 2**33)
    with pytest.raises(TooLargeError, match=r"GB of memory.*Ask for"):
        PCA().fit(np.broadcast_to(np.nan, (200_000, 100_000)))


def test_a_guess_that_is_too_low_costs_no_components():
    X = cloud(1000, np.arange(1, 801) ** -0.5)
    model = fit_by("covariance", X, rank.rule(0.8)._replace(expected=2))
    assert model.variance_ratios[: model.k - 1].sum() < 0.8 <= model.variance_ratios[: model.k].sum()
    assert_contract(model.components, model.eigenvalues, X)


@pytest.mark.parametrize(("spreads", "route"), [(0.7 ** np.arange(60), "krylov"), (np.ones(900), "covariance")])
def test_the_planner_guesses_what_a_fraction_needs(spreads, route):
    assert PCA(0.9).fit(cloud(2500, spreads, 900)).solver_ == route
