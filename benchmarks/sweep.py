"""Random shapes, types and methods against scikit-learn's default, to find where eigenlens is slow."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn import decomposition

from eigenlens import PCA, ConvergenceError, TooLargeError
from eigenlens.data.inputs import as_rows
from eigenlens.matrix import threads
from eigenlens.methods.pca import principal_components
from eigenlens.solvers import plan, rank
from eigenlens.solvers.covariance import CrossProducts
from eigenlens.solvers.gram import Gram
from eigenlens.solvers.krylov import Krylov
from eigenlens.solvers.problem import Settings

from .common import SPECTRA, dense, error, header, race, row, sparse

FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": partial(pl.DataFrame, orient="row"),
}
METHODS = ("fit", "fit_transform", "transform", "inverse_transform", "score")


def draw(rng, family):
    """A case of any kind, or of one of the two families in which scikit-learn comes closest."""

    def between(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    dtype = str(rng.choice(["f8", "f4"]))
    if family == "small-sparse" or (family == "any" and rng.random() < 0.2):
        n, d, form = between(500, 100_000), between(100, 30_000), str(rng.choice(["csr", "csc"]))
        density = min(0.2, (between(2e4, 4e6) if family == "any" else between(1e4, 1e5)) / (n * d))
        X, k = sparse(n, d, density, dtype), between(2, 60)
        return f"{n} x {d} {dtype} {form} {density:.2g}, k={k}", X, X.asformat(form), k
    d = between(3, 12_000) if family == "any" else between(50, 1500)
    n = between(20, max(40, min(2_000_000, 2.5e7 / d))) if family == "any" else between(0.8 * d, 1.25 * d)
    spectrum, form = str(rng.choice(list(SPECTRA))), str(rng.choice(list(FORMS)))
    k = [between(1, min(n, d, 300)), between(1, min(n, d, 30)), 0.9, None][rng.integers(4 if min(n, d) < 1500 else 2)]
    X, k = dense(n, d, dtype, spectrum), k if family == "any" else None
    return f"{n} x {d} {dtype} {form} {spectrum}, k={k}", X, FORMS[form](X), k


def contract_error(X, pca):
    """The worst residual or, where an SVD is quick, the worst standard deviation, over what the contract allows."""
    worst = error(X, pca.components_, pca.explained_variance_)
    if hasattr(X, "nnz") or min(X.shape) > 1500:
        return worst
    exact = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[: pca.n_components_]
    relative, floor = (1e-9, 1e-13) if X.dtype == np.float64 else (1e-4, 1e-6)
    return max(worst, np.max(np.abs(pca.singular_values_ - exact) / (relative * exact + floor * exact[0])))


def planner_loss(data, k):
    """The time of the planner's choice over that of the best route."""
    (n, d), settings = data.shape, Settings(rank.rule(k))
    routes = (
        [CrossProducts] * (d <= 4000)
        + [Gram] * (n <= min(4000, 2 * d))
        + [Krylov] * (k is not None and min(n, d) > 250)
    )

    def works(allowed):
        source = as_rows(data).source
        with (
            suppress(ConvergenceError, TooLargeError),
            threads.job(n * d),
        ):  # Krylov fails on a matrix smaller than its basis
            chosen = plan.choose(source, settings, allowed)
            rule = settings.rule._replace(expected=chosen.guess or settings.rule.expected)
            return principal_components(source, Settings(rule), chosen)

    runs = {"planned": partial(works, (CrossProducts, Gram, Krylov))} | {r.name: partial(works, [r]) for r in routes}
    times, _ = race({name: run for name, run in runs.items() if run()}, rounds=2)  # the trial compiles what is needed
    return times["planned"] / min(times.values())


def speed_up(ours, theirs):
    """A close race is run for longer, so that noise does not decide it."""
    times, _ = race({"ours": ours, "theirs": theirs}, rounds=2)
    if times["theirs"] < 1.15 * times["ours"]:
        more, _ = race({"ours": ours, "theirs": theirs}, rounds=6)
        times = {name: min(times[name], more[name]) for name in times}
    return times["theirs"] / times["ours"]


def main(cases, seed, family):
    header("Case", "Route", "Planned over best", *METHODS, "scikit-learn's error")
    ratios, planned = {method: [] for method in METHODS}, []
    for case in range(cases):
        name, X, data, k = draw(np.random.default_rng([seed, case]), family)
        ours, theirs = PCA(k).fit(data), decomposition.PCA(k).fit(data)
        their_error = contract_error(X, theirs)
        cells = []
        for method in METHODS:
            too_large = (method == "score" and X.shape[1] > 1500) or (
                method == "inverse_transform" and np.prod(X.shape) > 3e7
            )
            if too_large or (
                method == "score"
                and (hasattr(X, "nnz") or theirs.noise_variance_ < 1e-12 < X.shape[1] - theirs.n_components_)
            ):
                cells.append("")
                continue
            given = {who: who.transform(data) if method == "inverse_transform" else data for who in (ours, theirs)}
            ratio = speed_up(*(partial(getattr(who, method), given[who]) for who in given))
            counts = their_error <= 1 or not method.startswith("fit")
            ratios[method] += [ratio] * bool(counts)
            cells.append(f"**{ratio:.2f}**" if ratio < 1 and counts else f"{ratio:.2f}")
        planned.append(planner_loss(data, k))
        row(name, ours.solver_, f"{planned[-1]:.2f}", *cells, f"{their_error:.1g}")
    print(f"\nPlanned over best route: median {np.median(planned):.2f}, worst {max(planned):.2f}")
    for method, found in ratios.items():
        if not found:
            continue
        print(
            f"{method}: median {np.median(found):.1f}x, worst {min(found):.2f}x, {sum(r < 1 for r in found)} losses "
            f"in {len(found)}"
        )
