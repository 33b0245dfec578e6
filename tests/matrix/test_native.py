"""Compiled kernels against plain NumPy, and the ways that they are loaded."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eigenlens.contract import Precision
from eigenlens.matrix.arithmetic import mirrored
from eigenlens.matrix.dense import DenseBlock
from eigenlens.matrix.native import calls
from eigenlens.matrix.summarizing import summarize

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
    mirrored(products)
    assert np.abs(products - shifted.T @ shifted).max() <= error * products.max()
    np.testing.assert_allclose(sums, shifted.sum(axis=0), atol=0.05)
    np.testing.assert_allclose(calls.column_squares(x, origin, np.dtype(dtype))[1], (shifted**2).sum(axis=0), rtol=1e-5)


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="uses mprotect")
def test_scatter_reads_nothing_past_the_end_of_the_array(tmp_path):
    script = """
import ctypes, mmap, numpy as np
from eigenlens.matrix.native import calls
size = 2**20
memory = np.frombuffer(mmap.mmap(-1, 2 * size), "f4")
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), size, 0) == 0
for n, d, order in [(n, d, order) for n in (64, 129, 320) for d in (1, 3, 21, 70) for order in "CF"]:
    x = memory[size // 4 - n * d : size // 4].reshape((n, d), order=order)
    scatter = calls.Scatter(d, x.dtype, False)
    scatter.add(x, np.ones(d), False)
    assert (scatter.result()[1][np.tril_indices(d)] == n).all()
    assert (calls.column_squares(x, np.ones(d), x.dtype)[1] == n).all()
print("done")
"""
    assert run(script, tmp_path) == ["done"]


def test_the_estimate_of_rounding_error_is_honest():
    x, scatter = np.sign(RNG.normal(size=(4096, 64))).astype("f4") * 0.3, calls.Scatter(64, np.dtype("f4"), True)
    scatter.add(x, np.zeros(64), whole_numbers=False)
    estimate, products = scatter.rounding_error(), mirrored(scatter.result()[1])
    errors = (products - x.astype(float).T @ x) / products[0, 0]
    assert estimate / 3 < errors.std() < estimate


@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize(("n", "d", "k"), [(3, 2, 2), (50, 301, 3), (4100, 9, 6)])
def test_dense_products(n, d, k, shift):
    x, b, weights = RNG.normal(size=(n, d)), RNG.normal(size=(d, k)), RNG.random(n)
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


def run(script, cache, **more):
    environment = {**os.environ, "EIGENLENS_CACHE_DIR": str(cache), **more}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


MULTIPLY = """
import sys, numpy as np
from eigenlens.matrix.native import calls
print(calls.multiply(np.ones((5, 7)), np.ones((7, 2)))[4, 1], "numba" in sys.modules)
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


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_no_code_is_run_that_others_could_have_written_or_that_is_another_kernels(tmp_path):
    wider = MULTIPLY.replace("(7, 2)", "(7, 4)")
    run(MULTIPLY, tmp_path)
    (first,) = tmp_path.iterdir()
    run(wider, tmp_path)
    (second,) = set(tmp_path.iterdir()) - {first}
    first.write_bytes(second.read_bytes())
    assert run(MULTIPLY, tmp_path) == ["7.0", "True"]
    for path in (first, tmp_path):
        path.chmod(0o777)
        assert run(MULTIPLY, tmp_path) == ["7.0", "True"]


@pytest.mark.parametrize("broken", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_OPT": "0"}, {"ABSENT": "llvmlite"}])
def test_without_a_compiler_numpy_does_the_work(broken, tmp_path):
    script = """
import os, sys, numpy as np, scipy.sparse as sp
sys.modules[os.environ.get("ABSENT", "nothing")] = None
from eigenlens import analyze
X = np.random.default_rng(0).normal(size=(100_000, 12)).clip(0)
for data in (sp.csr_array(X), X):
    variances = analyze(data, 2).scores.to_numpy().var(axis=0, ddof=1)
    print(np.allclose(variances, np.linalg.eigvalsh(np.corrcoef(X.T))[:-3:-1]))
"""
    assert run(script, tmp_path, **broken) == ["True", "True"]


@pytest.mark.parametrize("width", [16, 32, 64])
def test_every_kernel_is_right_at_every_register_width(width, tmp_path):
    script = f"""
import sys, numpy as np, scipy.sparse as sp
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from eigenlens.matrix.native import loader
loader.vector_bytes = lambda: {width}
from block_contract import check_block
from eigenlens.contract import Precision
from eigenlens.matrix.dense import DenseBlock
from eigenlens.matrix.native import calls
from eigenlens.matrix.sparse import SparseBlock, pointers_of_columns, take_columns
from eigenlens.methods.missing.imputer import Imputer
used, load = set(), loader._load
loader._load = lambda name, *rest: used.add(name) or load(name, *rest)
calls.integers_are_faster = lambda: True
DenseBlock.compiled_from = SparseBlock.compiled_from = 0
rng = np.random.default_rng(0)
x = rng.normal(size=(300, 101)).astype("f4")
few = x * (x > 1.8)
for block, values in [(DenseBlock(x), x), (DenseBlock(x.astype("f8", "F")), x), (SparseBlock(sp.csr_array(few)), few)]:
    check_block(block, values)
assert np.allclose(DenseBlock(x).sums(np.zeros(101), None, Precision.INT16, True).quadratic, x.T @ x, atol=0.03)
some = take_columns(sp.csr_array(few), np.arange(0, 101, 3))
assert np.array_equal(some.toarray(), few[:, ::3])
assert np.array_equal(pointers_of_columns(sp.csr_array(few), np.arange(0, 101, 3)), some.indptr)
imputer, gappy = Imputer(np.zeros(101), np.ones(101), x[:2].T / 20.0, 1.0), np.where(x > 2, np.nan, x.astype(float))
assert np.allclose(imputer.fill(gappy.copy(), compiled=True), imputer.fill(gappy), atol=1e-5)
print(*sorted(used), loader.is_usable())
"""
    sources = [Path(calls.__file__).with_stem(name) for name in ("dense", "missing", "sparse")]
    every = [
        f"{path.stem}.{name}" for path in sources for name in re.findall(r"def (\w+)\(.*-> Kernel", path.read_text())
    ]
    assert run(script, tmp_path) == [*sorted(every), "True"]


def test_small_jobs_load_no_compiler(tmp_path):
    script = """
import sys, numpy as np, scipy.sparse as sp
from eigenlens import PCA
X = np.random.default_rng(0).normal(size=(5000, 100))
PCA(5).fit_transform(X), PCA(5).fit_transform(sp.csr_array(X * (X > 2)))
print("numba" in sys.modules, "llvmlite" in sys.modules)
"""
    assert run(script, tmp_path) == ["False", "False"]


def test_a_short_last_batch_does_not_cost_a_second_pass():
    X = (np.random.default_rng(0).normal(size=(20_010, 128)) * np.arange(1, 129) ** -0.5).astype("f4")
    blocks = DenseBlock(X[:-10]), DenseBlock(X[-10:])
    blocks[1].compiled = True
    long, short = (summarize(block, True, Precision.INT16) for block in blocks)
    merged, centred = long + short, X - X.mean(axis=0, dtype=float)
    norms = np.linalg.norm(centred, axis=0)
    error = np.abs(merged.products() - centred.T @ centred) / norms / norms[:, None]
    assert error.max() < 2 * merged.rounding.bias < 2.1 * long.rounding.bias
