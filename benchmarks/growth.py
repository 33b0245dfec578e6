"""Every feature through each interface, at a small size, the usual size and ten times that, under a memory cap."""

import multiprocessing
import os
import resource
import shlex
import sys
import tempfile
import time
from contextlib import redirect_stdout

import numpy as np
import polars as pl
import scipy.sparse as sp

from .common import dense, header, row, seconds, sparse

SCALES = (0.02, 1, 10)
CAP = 8 * 2**30  # bytes of address space that a job may write to


def write_tables(scale):
    """The usual sizes: 100,000 x 30, 100 x 10,000, and sparse 20,000 x 5,000."""
    rng, n = np.random.default_rng(0), int(100_000 * scale)
    labels = {"group": pl.Series(list("abc"))[np.arange(n) % 3], "weight": np.arange(n) % 3 + 1}
    tall, wide = dense(n, 30).round(4), dense(100, int(10_000 * scale)).round(3)
    for name, values in (("tall", tall), ("wide", wide)):
        gappy = np.where(rng.random(values.shape) < 0.03, np.nan, values)
        for stem, each in ((name, values), (f"{name}_gaps", gappy)):
            np.save(f"{stem}.npy", each)
            frame = pl.DataFrame(each, nan_to_null=True, orient="row").with_columns(**labels if name == "tall" else {})
            frame.write_csv(f"{stem}.csv")
            frame.write_parquet(f"{stem}.parquet")
    pl.read_csv("tall.csv", n_rows=n // 10).write_excel("tall.xlsx")
    sp.save_npz("sparse.npz", sparse(int(20_000 * scale), 5000, 0.02), compressed=False)


JOBS = [
    "PCA(5).fit_transform(tall)",
    "PCA(0.9, standardize=True, whiten=True).fit(tall).score(tall)",
    "(pca := PCA(5).fit(tall)).inverse_transform(pca.transform(tall))",
    "[pca.partial_fit(part) for pca in [PCA(5)] for part in np.array_split(tall, len(tall) // 1000)][0].components_",
    "PCA('cv').fit(tall)",
    "PCA('parallel').fit(wide)",
    "PCA().fit_transform(wide)",
    "PCA(5, missing='impute').fit(tall_gaps, sample_weight=np.arange(len(tall)) % 3).impute(tall_gaps)",
    "PCA(5, missing='impute').fit_transform(wide_gaps)",
    "PCA(20).fit_transform(counts)",
    "PCA(20).fit(counts).score(counts)",
    "PCA(5).fit(tall).plot.biplot(tall)",
    "analyze(tall, 5).odd_rows",
    "analyze(tall_gaps, 5).bootstrap(100)",
    "analyze('tall.parquet', 5).categories()",
    "analyze(wide, 8, rotate='varimax').to_dict()",
    "analyze(wide, 5).bootstrap(20)",
    "analyze(counts, 10).monitor(counts)",
    "fit tall.csv --scores scores.csv",
    "fit tall.parquet --json",
    "fit tall.xlsx --scores scores.xlsx",
    "fit tall_gaps.csv -k 5 --weights weight --rotate promax --model model.npz --filled filled.parquet",
    "transform model.npz tall_gaps.csv -o scores.parquet",
    "monitor model.npz tall_gaps.csv -o odd.csv",
    "fit tall_gaps.csv --report report.html",
    "fit tall.csv --plots plots",
    "explain tall.csv",
    "fit wide.csv --scores scores.csv",
    "fit wide.parquet -k 5 --report report.html",
    "fit wide_gaps.csv -k 5",
    "fit wide.csv --transpose -k 5",
    "fit sparse.npz -k 10 --model model.npz --report report.html",
    "monitor model.npz sparse.npz",
]


def measure(job):
    """Seconds and peak megabytes, in a process of its own. Commands count their imports; the others do not."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    if "(" in job:
        from eigenlens import PCA, analyze

        names = {name: np.load(f"{name}.npy", "r") for name in ("tall", "wide", "tall_gaps", "wide_gaps")}
        names |= {
            "PCA": PCA,
            "analyze": analyze,
            "np": np,
            "counts": sp.load_npz("sparse.npz") if "counts" in job else None,
        }
        start = time.perf_counter()
        eval(job, names)
    else:
        start = time.perf_counter()
        from eigenlens.cli.main import app

        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            app(shlex.split(job), standalone_mode=False)
    with open("/proc/self/status") as status:  # unlike getrusage, this forgets the parent process
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return time.perf_counter() - start, peak // 1000


def main(words):
    jobs = [job for job in JOBS if not words or any(word in job for word in words)]
    results, spawn = {job: [] for job in jobs}, multiprocessing.get_context("spawn")
    sys.path.insert(0, os.getcwd())
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            write_tables(scale)
            for job in jobs:
                with spawn.Pool(1) as pool:
                    results[job].append(pool.apply(measure, [job]))
    header("Job", "Small", "Usual", "Ten times", "Growth in time")
    for job, sizes in results.items():
        row(f"`{job}`", *(f"{seconds(took)}, {peak} MB" for took, peak in sizes), f"{sizes[2][0] / sizes[1][0]:.1f}x")
