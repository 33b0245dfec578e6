"""Fits of arrays in memory, against every peer that is installed."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, svds
from sklearn import decomposition

from eigenlens import PCA

from .common import dense, error, hashed, header, installed, race, row, seconds, sparse

WORKLOADS = {
    "5M x 16 float64, k=4": (partial(dense, 5_000_000, 16), 4),
    "1M x 100 float64, k=10": (partial(dense, 1_000_000, 100), 10),
    "200k x 768 float32, k=128": (partial(dense, 200_000, 768, "f4"), 128),
    "50k x 1536 float32, k=256": (partial(dense, 50_000, 1536, "f4"), 256),
    "70k x 784 uint8, k=50": (partial(dense, 70_000, 784, "u1"), 50),
    "8k x 1000 float64, 95%": (partial(dense, 8000, 1000), 0.95),
    "1k x 50k float64, k=20": (partial(dense, 1000, 50_000), 20),
    "20k x 5k float32, k=50": (partial(dense, 20_000, 5000, "f4"), 50),
    "20k x 5k float32, k=10": (partial(dense, 20_000, 5000, "f4"), 10),
    "sparse 100k x 2k, 8%, k=50": (partial(sparse, 100_000, 2000, 0.08), 50),
    "sparse 30k x 20k, 3%, k=50": (partial(sparse, 30_000, 20_000, 0.03), 50),
    "sparse 1M x 100k, 0.05%, k=30": (partial(sparse, 1_000_000, 100_000, 0.0005), 30),
    "sparse 50k x 262k hashed words, k=50": (partial(hashed, 50_000, 40_000, 0.002, 2**18), 50),
    "150 x 4 float64, k=2": (partial(dense, 150, 4), 2),
}


def _estimator(make, X):
    fitted = make().fit(X)
    return fitted.components_, fitted.explained_variance_


def _faiss(X, k):
    import faiss

    matrix = faiss.PCAMatrix(X.shape[1], k)
    matrix.max_points_per_d = len(X)  # by default it would fit a sample of the rows
    matrix.train(np.ascontiguousarray(X, "f4"))
    values = faiss.vector_to_array(matrix.eigenvalues)[:k]
    return faiss.vector_to_array(matrix.A).reshape(k, -1), values / (len(X) - 1)


def _propack(X, k):
    mean = np.asarray(X.T @ np.ones(X.shape[0], X.dtype) / X.shape[0])
    centred = LinearOperator(X.shape, lambda v: X @ v - mean @ v, lambda u: X.T @ u - mean * u.sum(), dtype=X.dtype)
    _, singular, right = svds(centred, k, solver="propack", rng=0)
    return right[::-1], singular[::-1] ** 2 / (X.shape[0] - 1)


def contenders(X, k):
    (n, d), is_sparse, counted = X.shape, sp.issparse(X), isinstance(k, int)
    large_both_ways = counted and (is_sparse or d >= 2000)
    solvers = ["arpack"] if is_sparse else ["arpack", "randomized"] if large_both_ways else ["covariance_eigh"]
    found = {"eigenlens": partial(_estimator, partial(PCA, k), X)}
    for solver in solvers:
        found[f"scikit-learn {solver}"] = partial(
            _estimator, partial(decomposition.PCA, k, svd_solver=solver, random_state=0), X
        )
    if installed("sklearnex") and not is_sparse:
        import sklearnex.decomposition

        found["intelex"] = partial(_estimator, partial(sklearnex.decomposition.PCA, k), X)
    if installed("faiss") and not is_sparse and counted and min(n, d) < 2000:
        found["faiss"] = partial(_faiss, X, k)
    if large_both_ways:
        found["PROPACK"] = partial(_propack, X, k)
    return found


def main(words, chart=None):
    header("Workload", "eigenlens (error)", "Peers (error)", "Over the fastest", "Over the fastest within the contract")
    speed_ups = {}
    for name, (make, k) in WORKLOADS.items():
        if words and not any(word in name for word in words):
            continue
        X = make()
        times, results = race(contenders(X, k))
        errors = {who: error(X, *result) for who, result in results.items()}
        shown = {who: f"{seconds(times[who])} ({errors[who]:.1g})" for who in sorted(times, key=times.get)}
        ours, mine = times.pop("eigenlens"), shown.pop("eigenlens")
        accurate = [time for who, time in times.items() if errors[who] <= 1]
        speed_ups[name] = (min(times.values()) / ours, min(accurate, default=np.nan) / ours)
        fair = f"{speed_ups[name][1]:.1f}x" if accurate else "none is"
        row(name, mine, "; ".join(f"{who} {text}" for who, text in shown.items()), f"{speed_ups[name][0]:.1f}x", fair)
    if chart:
        _draw(speed_ups, chart)


def _draw(speed_ups, path):
    from matplotlib.figure import Figure

    ax = Figure((7.5, 5), layout="constrained").add_subplot()
    bars = ax.barh(list(speed_ups), [fastest for fastest, _ in speed_ups.values()], color="#0072B2")
    ax.bar_label(bars, fmt="%.1fx", padding=3)
    for level, style in ((1, "-"), (2, "--")):
        ax.axvline(level, color="#555555", linestyle=style, linewidth=0.8, zorder=0)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("Speed-up over the fastest peer (dashed: the goal)")
    ax.figure.savefig(path, dpi=110)
