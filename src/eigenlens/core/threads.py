"""Our own threads, each running single-threaded BLAS, within the limit that the user has set for BLAS."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice, pairwise
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Local(threading.local):
    workers = 0  # set in a thread that runs under our BLAS limit


class _State:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.local = _Local()
        self.pool: Any = None
        self.delegated = 0  # jobs that hold the lock while they wait for someone else's threads


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.__init__)  # type: ignore[misc]  # threads do not survive a fork


def _blas() -> Any:
    return _loaded_blas("scipy.linalg" in sys.modules)


@cache
def _loaded_blas(with_scipy: bool) -> Any:
    """Finding the libraries is slow, so it is done again only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def blas_is_wide() -> bool:
    """Whether BLAS is OpenBLAS with its AVX-512 kernels, which favour other shapes than the rest do."""
    kinds = {getattr(library, "architecture", None) for library in _blas().lib_controllers}
    return bool(kinds & {"SkylakeX", "Cooperlake", "SapphireRapids"})


@cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count() -> int:
    """How many threads a job may use: the limit on BLAS, which threadpoolctl, joblib and OMP_NUM_THREADS all set."""
    if _state.local.workers:
        return _state.local.workers
    if _state.delegated:
        return 1
    with _state.lock:  # never mistake another job's temporary limit for the user's
        limits = [library.num_threads for library in _blas().lib_controllers]
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(max(1, min(_cores(), *(limits or [int(asked) if asked.isdigit() else _cores()]))))


@contextmanager
def exclusive() -> Iterator[None]:
    """Keep other jobs from changing the process-wide BLAS limit, which would change this job's last bits.

    Jobs that take turns lose nothing, as each uses every core. Jobs limited to one thread need not take turns.
    """
    if count() == 1:
        yield
    else:
        with _state.lock:
            yield


@contextmanager
def single_blas() -> Iterator[None]:
    """Limit BLAS to one thread. Its idle threads spin, so a loop that calls `run` often stays inside this."""
    workers = count()
    if workers == 1 or _state.local.workers:
        yield
        return
    with _state.lock, _blas().limit(limits=1):
        _state.local.workers = workers
        try:
            yield
        finally:
            _state.local.workers = 0


@contextmanager
def delegated() -> Iterator[None]:
    """Wait for work on other threads, which may itself call us. Those calls use one thread, and so need no turn."""
    with single_blas():
        step = int(count() > 1)  # then this thread holds the lock
        _state.delegated += step
        try:
            yield
        finally:
            _state.delegated -= step


def run(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order."""
    if len(items) <= 1 or count() == 1:
        return [function(item) for item in items]
    if len(items) > count():
        shares = run(lambda span: [function(item) for item in items[span]], split(len(items), count()))
        return [result for share in shares for result in share]
    with single_blas():
        if _state.pool is None:
            from concurrent.futures import ThreadPoolExecutor

            _state.pool = ThreadPoolExecutor(_cores(), "eigenlens", initializer=_become_worker)
        futures = [_state.pool.submit(function, item) for item in items[1:]]
        try:
            first = function(items[0])
        except Exception:
            for future in futures:
                future.exception()  # let them finish before the BLAS limit is lifted
            raise
        return [first, *(future.result() for future in futures)]


def _become_worker() -> None:
    _state.local.workers = 1


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    context, reader = contextvars.copy_context(), ThreadPoolExecutor(1, "eigenlens-reader")

    def make() -> list[Item]:
        return context.run(list, islice(items, 1))

    try:
        coming = reader.submit(make)
        while made := coming.result():
            coming = reader.submit(make)
            yield made.pop()
    finally:
        reader.shutdown(wait=False)  # the garbage collector may run this on any thread, where waiting can deadlock


def split(length: int, parts: int) -> list[slice]:
    """`range(length)` in at most `parts` nearly equal, non-empty slices."""
    parts = max(1, min(parts, length))
    return [slice(a, b) for a, b in pairwise(length * part // parts for part in range(parts + 1))]


def spans(length: int, step: int) -> list[slice]:
    """`range(length)` in slices of `step`."""
    if 0 < length <= step:
        return [slice(0, length)]
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
