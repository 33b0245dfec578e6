"""Compiled kernels against plain NumPy, and the ways that they are loaded."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

from eigenlens.core.blocks.sparse import SparseBlock
from eigenlens.core.kernels import calls
from eigenlens.core.moments import Centre

RNG = np.random.default_rng(0)
LAYOUTS = {"C": lambda x: x, "F": np.asfortranarray, "strided": lambda x: np.repeat(x, 2, axis=1)[::-1, ::2][::-1]}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "d"), [(1, 1), (63, 5), (300, 37), (513, 48)])
@pytest.mark.parametrize(("stored", "dtype", "integers", "error"), [
    ("f8", "f8", False, 1e-14), ("f4", "f4", False, 1e-6), ("f4", "f4", True, 1e-4), ("u1", "f4", True, 0),
])  # fmt: skip
def test_scatter(layout, n, d, stored, dtype, integers, error):
    x, origin = LAYOUTS[layout]((RNG.random((n, d)) * 255).astype(stored)), RNG.integers(0, 255, d).astype(float)
    shifted, scatter = x.astype(float) - origin, calls.Scatter(d, np.dtype(dtype), integers)
    scatter.add(x, origin, whole_numbers=stored == "u1")
    sums, products = scatter.result()
    assert np.abs(products - shifted.T @ shifted).max() <= error * products.max()
    np.testing.assert_allclose(sums, shifted.sum(axis=0), atol=0.05)
    np.testing.assert_allclose(calls.column_squares(x, origin, np.dtype(dtype))[1], (shifted**2).sum(axis=0), rtol=1e-5)


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="uses mprotect")
def test_scatter_reads_nothing_past_the_end_of_the_array(tmp_path):
    script = """
import ctypes, mmap, numpy as np
from eigenlens.core.kernels import calls
size = 2**20
memory = np.frombuffer(mmap.mmap(-1, 2 * size), "f4")
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), size, 0) == 0
for n, d, order in [(n, d, order) for n in (64, 129, 320) for d in (1, 3, 21, 70) for order in "CF"]:
    x = memory[size // 4 - n * d : size // 4].reshape((n, d), order=order)
    scatter = calls.Scatter(d, x.dtype, False)
    scatter.add(x, np.ones(d), False)
    assert (scatter.result()[1] == n).all() and (calls.column_squares(x, np.ones(d), x.dtype)[1] == n).all()
print("done")
"""
    assert run(script, tmp_path) == ["done"]


def test_the_estimate_of_rounding_error_is_honest():
    x, scatter = np.sign(RNG.normal(size=(4096, 64))).astype("f4") * 0.3, calls.Scatter(64, np.dtype("f4"), True)
    scatter.add(x, np.zeros(64), whole_numbers=False)
    estimate, products = scatter.rounding_error(), scatter.result()[1]
    errors = (products - x.astype(float).T @ x) / products[0, 0]
    assert estimate / 3 < errors.std() < estimate


@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize(("n", "d", "k"), [(3, 2, 2), (50, 301, 3), (4100, 9, 6)])
def test_dense_products(n, d, k, shift):
    x, b, weights = RNG.normal(size=(n, d)), calls.in_registers(RNG.normal(size=(d, k)), "f8"), RNG.random(n)
    np.testing.assert_allclose(calls.multiply(x, b), x @ b, atol=1e-11)
    np.testing.assert_allclose(calls.multiply(np.asfortranarray(x), b), x @ b, atol=1e-11)
    scores = weights[:, None] * ((x - shift) @ b - b[:1])
    total, sums = calls.normal_product(x, np.full(d, float(shift)), b, b[:1], weights)
    np.testing.assert_allclose(total, (x - shift).T @ scores, atol=1e-7)
    np.testing.assert_allclose(sums, scores.sum(axis=0), atol=1e-8)


@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (9, 3, 2), (50, 7, 13), (23, 5, 40), (251, 37, 9)])
def test_affine(n, d, k, layout, shift):
    x, b, addend = LAYOUTS[layout](RNG.normal(size=(n, d))), RNG.normal(size=(d, k)), RNG.normal(size=k)
    out = np.full((n + 30, k), 7.0)
    assert calls.affine(x, np.full(d, float(shift)), b, addend, out[:n])
    np.testing.assert_allclose(out, np.vstack([(x - shift) @ b + addend, np.full((30, k), 7)]), atol=1e-12)
    x[-1, 0] = np.inf
    assert not calls.affine(x, np.zeros(d), b, addend, out[:n])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("stored", "dtype", "error"), [("f8", "f8", 1e-11), ("f4", "f4", 2e-3), ("u1", "f4", 2e-3)])
@pytest.mark.parametrize(("n", "d"), [(64, 64), (67, 203), (calls.FEW_GROUP + 3, 71)])
def test_few_scores(n, d, stored, dtype, error, order, monkeypatch):
    monkeypatch.setattr(calls, "is_few", lambda *_: True)
    whole = RNG.uniform(0, 255, (n + 2, d + 2)).astype(stored, order)
    x, origin, b = whole[1:-1, 1:-1], RNG.integers(100, 150, d).astype(float), RNG.normal(size=(d, 3))
    out = np.full((n + 30, 3), 7, dtype)
    assert calls.affine(x, origin, b, b[0], out[:n])
    np.testing.assert_allclose(out, np.vstack([(x - origin) @ b + b[0], np.full((30, 3), 7)]), atol=error, rtol=0)
    if stored != "u1":
        whole[[0, -1]] = whole[:, [0, -1]] = np.nan  # beside the rows, so never read
        assert calls.affine(x, origin, b, b[0], out[:n])
        x[-1, -1] = np.inf
        assert not calls.affine(x, origin, b, b[0], out[:n])


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("width", [4, 40])
def test_sparse_products(layout, width, as_if_large):
    x = RNG.normal(size=(90, 700)) * (RNG.random((90, 700)) < 0.02)
    part, zero, f8 = SparseBlock(layout(x)).rows(slice(7, 80)), Centre(np.zeros(700), np.zeros(700)), np.dtype("f8")
    x, b = x[7:80], RNG.normal(size=(700, width))
    np.testing.assert_allclose(part.project(zero, b, f8), x @ b, atol=1e-12)
    np.testing.assert_allclose(part.normal_product(zero, b, f8), x.T @ (x @ b), atol=1e-11)
    np.testing.assert_allclose(part.summarize(True, f8).scatter, np.cov(x.T) * 72, atol=1e-12)
    np.testing.assert_allclose(part.summarize(False, f8).squares, x.var(axis=0) * 73, atol=1e-12)


def run(script, cache):
    environment = {**os.environ, "EIGENLENS_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


MULTIPLY = """
import sys, numpy as np
from eigenlens.core.kernels import calls
print(calls.multiply(np.ones((5, 7)), calls.in_registers(np.ones((7, 2)), "f8"))[4, 1], "numba" in sys.modules)
"""


def test_machine_code_is_reused_without_numba_unless_it_is_damaged(tmp_path):
    assert run(MULTIPLY, tmp_path) == ["7.0", "True"]
    assert run(MULTIPLY, tmp_path) == ["7.0", "False"]
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert run(MULTIPLY, tmp_path) == ["7.0", "True"]


def test_kernels_work_with_no_writable_folder(tmp_path):
    (tmp_path / "file").touch()
    assert run(MULTIPLY, tmp_path / "file" / "cache")[0] == "7.0"


@pytest.mark.parametrize("width", [16, 64])
def test_kernels_are_right_at_other_register_widths(width, tmp_path):
    script = f"""
import numpy as np
from eigenlens.core.kernels import loader
loader.vector_bytes = lambda: {width}
from eigenlens.core.kernels import calls
calls.is_few = lambda x, *_: x.shape[1] > 8
for d, dtype, integers in [(7, "f8", False), (101, "f8", False), (70, "f4", False), (70, "f4", True)]:
    for order in "CF":
        x = np.random.default_rng(0).normal(size=(300, d)).astype(dtype, order)
        scatter = calls.Scatter(d, x.dtype, integers)
        scatter.add(x, np.zeros(d), False)
        print(np.allclose(scatter.result()[1], x.T @ x, atol=0.03))
        out, b = np.empty((300, 2), dtype), x[:2].T
        print(calls.affine(x, np.ones(d), b, b[0], out) and np.allclose(out, (x - 1) @ b + b[0], atol=1e-3))
"""
    assert run(script, tmp_path) == ["True"] * 16


def test_small_jobs_load_no_compiler(tmp_path):
    script = """
import sys, numpy as np, scipy.sparse as sp
from eigenlens import PCA
X = np.random.default_rng(0).normal(size=(5000, 100))
PCA(5).fit_transform(X), PCA(5).fit_transform(sp.csr_array(X * (X > 2)))
print("numba" in sys.modules, "llvmlite" in sys.modules)
"""
    assert run(script, tmp_path) == ["False", "False"]
