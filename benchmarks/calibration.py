"""Whether the statistics mean what they say: rates over simulated tables that are short, wide, skewed or serial."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

from eigenlens import analyze

from .common import header, row


def table(rng, kind, n, weights):
    """Rows of three factors and unit noise."""
    shocks = rng.normal(size=(n + 400, 3 + weights.shape[1]))
    shocks = (lfilter([0.2], [1, -0.98], shocks, axis=0) if kind == "serial" else shocks)[400:]
    X = shocks[:, :3] @ weights + shocks[:, 3:]
    rates = np.exp(X / np.sqrt(1 + np.sum(weights**2, axis=0)))
    return rates if kind == "skewed" else rng.poisson(rates / 4) * 1.0 if kind == "counts" else X


def false_alarms(rng, kind, n, d, method="pca"):
    weights = rng.normal(size=(3, d))
    fitted = table(rng, kind, n, weights)
    if kind == "30% gaps":
        fitted[rng.random(fitted.shape) < 0.3] = np.nan
    result = analyze(fitted, 3, method=method, confidence=0.99)
    return len(result.monitor(table(rng, kind, 1000, weights))) / 1000


def signal_in_noise(rng, kind, n, d):
    X = rng.normal(size=(n, d))
    if kind == "survey weights":
        weights = rng.lognormal(0, 0.6, n)
        return analyze(pl.DataFrame(X).with_columns(w=weights / weights.mean()), weights="w").signal_components > 0
    return analyze(np.where(rng.random(X.shape) < 0.3 * (kind == "30% gaps"), np.nan, X)).signal_components > 0


def eigenvalues_with_gaps(rng, n, d, strength, share):
    X = table(rng, "normal", n, rng.normal(size=(3, d)) * np.c_[[3, 2, 1.2]] * strength)
    return analyze(np.where(rng.random(X.shape) < share, np.nan, X), 3).eigenvalues / analyze(X, 3).eigenvalues


def coverage(rng, kind, n, d, variances):
    """Of the two leading eigenvalues, and of their loadings."""
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0]
    shocks = rng.exponential(size=(n, d)) if kind == "skewed" else rng.normal(size=(n, d))
    result = analyze(shocks * np.sqrt([*variances, *[1] * (d - 2)]) @ axes, 2, standardize=False)
    signs = np.sign(np.sum(np.array(result.to_dict()["components"]) * axes[:2], axis=1))
    truths = np.array(variances), (axes[:2] * (signs * np.sqrt(variances))[:, None]).ravel()
    return [
        np.mean((np.array(found["low"]) <= true) & (true <= np.array(found["high"])))
        for found, true in zip(result.bootstrap(200), truths, strict=True)
    ]


def main(tables):
    def report(title, nominal, form, trial, *arguments, repeats=1):
        rng = np.random.default_rng(0)
        means = np.atleast_1d(np.mean([trial(rng, *arguments) for _ in range(tables * repeats)], axis=0))
        row(*title, nominal, ", ".join(format(mean, form) for mean in means))

    header("What", "Table", "Ideal", "Measured")
    for n, d, strength, share in ((500, 20, 0.5, 0.3), (60, 60, 0.1, 0.5), (30, 200, 0.1, 0.25), (30, 200, 0.5, 0.5)):
        title = "Three eigenvalues with gaps", f"{n} x {d}, {'weak' if strength < 0.3 else 'strong'}, {share:.0%} gaps"
        report(title, "1", ".2f", eigenvalues_with_gaps, n, d, strength, share)
    for case in (
        ("normal", 500, 20),
        ("skewed", 500, 20),
        ("skewed", 30, 200),
        ("counts", 40, 200),
        ("serial", 500, 12),
        ("30% gaps", 300, 12),
    ):
        report(("False alarms", "{1} x {2}, {0}".format(*case)), "2%", ".1%", false_alarms, *case)
    for method in ("robust", "kernel"):
        for case in (("normal", 300, 12), ("skewed", 40, 150), ("serial", 500, 12)):
            title = f"False alarms, {method}", "{1} x {2}, {0}".format(*case)
            report(title, "2%", ".1%", false_alarms, *case, method)
    for case in (("normal", 200, 10, (9, 3)), ("skewed", 150, 8, (9, 3)), ("normal", 30, 120, (40, 15))):
        report(("Coverage: eigenvalues, loadings", "{1} x {2}, {0}".format(*case)), "95%", ".0%", coverage, *case)
    for case in (("normal", 10, 30), ("normal", 2000, 150), ("30% gaps", 30, 200), ("survey weights", 300, 25)):
        report(
            ("Signal found in noise", "{1} x {2}, {0}".format(*case)), "5%", ".1%", signal_in_noise, *case, repeats=5
        )
