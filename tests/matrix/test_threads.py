import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from joblib import Parallel, delayed
from reference import assert_fits, cloud
from threadpoolctl import threadpool_info, threadpool_limits

from eigenlens import PCA
from eigenlens.data.inputs import as_rows
from eigenlens.matrix import threads

X = cloud(3000, np.arange(1, 451) ** -0.5)


def components(k=5):
    return PCA(k).fit(X).components_


def test_concurrent_fits_give_the_same_bits_and_leave_the_blas_limit():
    alone, before = components(), [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, alone) for result in pool.map(components, [5] * 8))
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.parametrize("cores", [1, 2])
def test_a_thread_that_awaits_its_turn_is_freed_for_delegated_work(cores, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool, threads.job():
        waiting = pool.submit(components)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        with threads.delegated():
            assert pool.submit(threads.count).result(30) == 1


def test_joblib_workers():
    for result in Parallel(2)(delayed(lambda X: PCA(5).fit(X).components_)(X) for _ in range(2)):
        np.testing.assert_allclose(result, components(), atol=1e-6)


def test_the_users_limit_is_respected():
    with threadpool_limits(1):
        assert threads.count() == 1


@pytest.mark.parametrize("workers", [3, 7])
def test_any_number_of_threads(workers, monkeypatch, as_if_large):
    monkeypatch.setattr(threads, "count", lambda: threads._state.local.workers or workers)
    for data in (X, X.T, sp.csc_array(X * (X > 0.2))):
        assert_fits(PCA(3).fit(data), data)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork on this platform")
def test_after_a_fork(as_if_large):
    before = components()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(components).get(60), before)


@pytest.mark.parametrize("form", ["memmap", "F", "strided", "i2", "f2", "csr", "csc"])
def test_the_input_is_not_copied(form, tmp_path):
    base = np.random.default_rng(0).integers(0, 9, (300_000, 64)).astype("f4")
    if form == "memmap":
        np.save(tmp_path / "x.npy", base)
        data = np.load(tmp_path / "x.npy", mmap_mode="r")
    elif form in ("csr", "csc"):
        data = sp.csr_array(base * (base > 2)).asformat(form)
    else:
        data = np.asfortranarray(base) if form == "F" else base[:, ::-1] if form == "strided" else base.astype(form)
    with threadpool_limits(2):
        PCA(2).fit(data)
        tracemalloc.start()
        PCA(2).fit(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < (0.6 * (data.data.nbytes + data.indices.nbytes) if sp.issparse(data) else 0.4 * data.nbytes)


def test_many_items_share_the_allowed_threads_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: threads._state.local.workers or 2)
    names, items = zip(*threads.run(lambda item: (threading.get_ident(), item), range(50)), strict=True)
    assert items == tuple(range(50))
    assert len(set(names)) == 2


def test_many_workers_share_a_large_result_and_do_not_each_copy_it(monkeypatch):
    data = np.random.default_rng(0).standard_normal((20_000, 1500), "f4")
    monkeypatch.setattr(threads, "count", lambda: threads._state.local.workers or 64)
    source = as_rows(data).source
    tracemalloc.start()
    products = source.moments(True).products()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28 + 2 * products.nbytes
    np.testing.assert_allclose(products[::100], np.cov(data.T)[::100] * 19_999, atol=1e-8)
