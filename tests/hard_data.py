"""Hard data, and fits of it by a chosen route."""

import numpy as np
from reference import cloud

from eigenlens.contract import SINGLE, Precision
from eigenlens.data.inputs import as_rows
from eigenlens.matrix import threads
from eigenlens.matrix.source import Source
from eigenlens.methods.pca import principal_components
from eigenlens.solvers import plan, rank
from eigenlens.solvers.covariance import CrossProducts
from eigenlens.solvers.gram import Gram
from eigenlens.solvers.krylov import Krylov
from eigenlens.solvers.problem import Settings
from eigenlens.solvers.route import Attempt
from eigenlens.solvers.sample import Sample

N, D = 700, 450


FALLING = np.arange(1, D + 1) ** -0.5


def exact_spectrum(spreads):
    rows = cloud(N, np.ones(len(spreads)))
    directions = np.linalg.qr(cloud(D, np.ones(len(spreads)), seed=1))[0]
    return np.linalg.qr(rows - rows.mean(axis=0))[0] * spreads @ directions.T


def with_outliers():
    X = cloud(N, FALLING)
    X[:3] += 1e3
    return X


DATA = {
    "falling": lambda: cloud(N, FALLING),
    "offset": lambda: cloud(N, FALLING) + 3e3,
    "flat": lambda: cloud(N, np.ones(D)),
    "steep": lambda: cloud(N, 10.0 ** -np.arange(0, 15, 0.5), D),
    "one dominant": lambda: cloud(N, np.r_[3e3, FALLING[1:]]),
    "low rank": lambda: cloud(N, [3, 2, 1], D),
    "repeated": lambda: exact_spectrum(np.r_[np.full(19, 2.0), FALLING[:300]]),
    "mixed units": lambda: cloud(N, FALLING) * np.logspace(-6, 3, D),
    "discrete": lambda: (cloud(N, FALLING) > 0.1) * 0.3,
    "heavy tails": lambda: cloud(N, FALLING) ** 5,
    "outliers": with_outliers,
    "constant columns": lambda: np.c_[cloud(N, FALLING), np.full((N, 2), 0.1), np.zeros(N)],
}


ROUTES = {"covariance": CrossProducts, "gram": Gram, "krylov": Krylov}


def fit_by(route, X, k, weights=None, **options):
    source = X if isinstance(X, Source) else as_rows(X, weights).source
    settings, precisions = Settings(rank.rule(k), **options), source.cost().precisions
    if route == "krylov":
        attempts = [Attempt(Krylov, Precision.FLOAT32 if source.contract == SINGLE else Precision.FLOAT64)]
    else:
        attempts = plan.attempts(ROUTES[route], Sample(source, False), settings.rule, precisions)
    with threads.job(), source.device.working():
        return principal_components(source, settings, plan.Plan(attempts, "forced")).decomposition
