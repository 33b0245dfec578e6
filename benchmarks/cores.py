"""How a fit would scale: its longest path with N workers, and its real time where there are that many cores."""

import time
from contextlib import contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from eigenlens import PCA
from eigenlens.matrix import threads

from .common import dense, header, race, row, seconds, sparse

WORKLOADS = {
    "1M x 100 float64, k=10": (partial(dense, 1_000_000, 100), 10),
    "200k x 768 float32, k=128": (partial(dense, 200_000, 768, "f4"), 128),
    "20k x 5k float32, k=50": (partial(dense, 20_000, 5000, "f4"), 50),
    "sparse 100k x 2k, k=50": (partial(sparse, 100_000, 2000, 0.08), 50),
    "8k x 1000 float64, 95%": (partial(dense, 8000, 1000), 0.95),
}


class Path:
    """Runs the tasks of each parallel step one after another, and keeps a clock on which only the longest counts."""

    def __init__(self):
        self.hidden = self.in_lapack = 0.0

    def now(self):
        return time.perf_counter() - self.hidden

    def side_by_side(self, tasks):
        results, times = [], []
        for task in tasks:
            start = self.now()
            results.append(task())
            times.append(self.now() - start)
        self.hidden += sum(times) - max(times)
        return results

    @contextmanager
    def lapack(self, size):
        start = self.now()
        yield
        self.in_lapack += (self.now() - start) * (size >= threads.LARGE_MATRIX)


def longest_path(fit, workers):
    """Seconds outside LAPACK's threaded calls, and within them on one thread."""
    path = Path()

    def count():
        return threads._state.local.workers or workers

    with threadpool_limits(1), patch.multiple(threads, count=count, side_by_side=path.side_by_side, lapack=path.lapack):
        start = path.now()
        fit()
        return path.now() - start - path.in_lapack, path.in_lapack


def real_time(fit, workers):
    with threadpool_limits(workers) if workers < threads.cores() else nullcontext():
        return race({"ours": fit}, rounds=2)[0]["ours"]


def main(workers):
    workers = [1, *workers]
    real = [count for count in workers if count <= threads.cores()]
    header("Workload", "Path, 1 worker", *map(str, workers[1:]), "LAPACK, 1 thread", *(f"Real, {n}" for n in real))
    for name, (make, k) in WORKLOADS.items():
        fit = partial(PCA(k).fit, make())
        fit()
        (alone, lapack), *others = (min(longest_path(fit, count) for _ in range(3)) for count in workers)
        gains = (f"{alone / path:.1f}x" for path, _ in others)
        row(
            name,
            seconds(alone),
            *gains,
            seconds(lapack) if lapack > 1e-3 else "",
            *(seconds(real_time(fit, n)) for n in real),
        )
