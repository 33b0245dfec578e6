"""Test data, timing, and the error measure that stands beside every time."""

import os
import time
import warnings
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_info

SPECTRA = {
    "falling": lambda rank: np.arange(1, rank + 1) ** -0.5,
    "steep": lambda rank: 0.8 ** np.arange(rank) + 1e-2,
    "flat": np.ones,
    "tied": lambda rank: np.where(np.arange(rank) < 24, 1.0, 0.6 * np.arange(1, rank + 1) ** -0.3),
}


def dense(n, d, dtype="f8", spectrum="falling", seed=0):
    """Up to 500 directions with the given spreads, a little noise, and means about the size of the spreads."""
    rng, work = np.random.default_rng(seed), "f8" if dtype == "f8" else "f4"
    if spectrum == "flat":
        return rng.standard_normal((n, d), work)
    rank = min(n, d, 500)
    spreads = SPECTRA[spectrum](rank)
    mixing = (np.linalg.qr(rng.standard_normal((d, rank)))[0] * spreads).T.astype(work)
    X = np.empty((n, d), work)
    for part in np.array_split(X, max(1, n * d // 2**24)):
        part[:] = rng.standard_normal((len(part), rank), "f4") @ mixing
        if rank < d:
            part += rng.standard_normal(part.shape, "f4") * (0.4 * spreads[-1] * min(1, n / d) ** 0.5)
    spread = X[:500].std()
    X += (spread * rng.standard_normal(d)).astype(work)
    return np.clip(X * (35 / spread) + 128, 0, 255).astype("u1") if dtype == "u1" else X


def sparse(n, d, density, dtype="f4", topics=40, seed=0):
    """Log counts of words or genes: skewed column rates, and rows that mix a few topics."""
    rng, per_row = np.random.default_rng(seed), max(2, round(1.25 * density * d))
    rates = rng.lognormal(0, 1.3, d) * rng.lognormal(0, 1.0, (topics, d))
    popularity = 1 / np.arange(1, topics + 1) ** 0.7
    chosen = rng.choice(topics, (n, 2), p=popularity / popularity.sum()).repeat(-(-per_row // 2), axis=1).astype("u1")
    columns = np.empty(chosen.shape, "i4")
    for topic, rate in enumerate(rates):
        where = chosen == topic
        columns[where] = rng.choice(d, np.count_nonzero(where), p=rate / rate.sum())
    X = sp.csr_array(
        (np.ones(columns.size, dtype), columns.ravel(), np.arange(n + 1, dtype="i4") * columns.shape[1]), (n, d)
    )
    X.sum_duplicates()
    return sp.csr_array((np.log1p(X.data), X.indices.copy(), X.indptr), X.shape)


def hashed(n, words, density, d):
    """`sparse` counts of so many words, each in a random one of d columns."""
    X = sparse(n, words, density)
    X = sp.csr_array((X.data, np.random.default_rng(0).integers(0, d, words, "i4")[X.indices], X.indptr), (n, d))
    X.sum_duplicates()
    return X


def settle():
    """Wait for this process to fall idle. BLAS's threads spin for a tenth of a second, in the next contender's way."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def race(contenders, rounds=3):
    """Each one's best time and its result. Rounds are interleaved; one that is far behind runs only once."""
    times, results, first = {}, {}, next(iter(contenders))  # ours, whose first call may compile
    for round_ in range(rounds + 1):
        for name, run in contenders.items():
            if round_ and name != first and times[name] > 1 and times[name] > 3 * min(times.values()):
                continue
            calls = max(1, min(2000, int(0.05 / times[name]))) if round_ else 1
            settle()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                start = time.perf_counter()
                for _ in range(calls):
                    results[name] = run()
            times[name] = min(times.get(name, np.inf), (time.perf_counter() - start) / calls)
    return times, results


def error(X, components, variances):
    """The worst residual |Cv - Lv| of any component, as a multiple of what the accuracy contract allows."""
    V, L = np.asarray(components, float).T, np.asarray(variances, float)
    X = X.tocsr() if sp.issparse(X) else X
    step = 2**16 if sp.issparse(X) else max(16, 2**23 // X.shape[1])
    spans = [slice(start, start + step) for start in range(0, X.shape[0], step)]
    mean = sum(X[span].astype(float).sum(axis=0) for span in spans) / X.shape[0]
    product = np.zeros_like(V)
    for span in spans:
        rows = X[span].astype(float)
        product += rows.T @ (rows @ V - mean @ V)
    relative, floor = (1e-7, 1e-13) if X.dtype == np.float64 else (2e-4, 1e-6)
    return np.max(np.linalg.norm(product / (X.shape[0] - 1) - V * L, axis=0) / (relative * L + floor * L[0]))


def machine():
    """Which kernels BLAS runs decides many of the ratios, and OPENBLAS_CORETYPE can hold it to older ones."""
    found = {f"{each['internal_api']} ({each.get('architecture')})" for each in threadpool_info()}
    return f"{os.cpu_count()} cores, NumPy {np.__version__}, {', '.join(sorted(found))}"


def installed(module):
    return find_spec(module) is not None


def seconds(value):
    return f"{value * 1e6:.0f} µs" if value < 1e-3 else f"{value * 1e3:.0f} ms" if value < 0.1 else f"{value:.2f} s"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))
