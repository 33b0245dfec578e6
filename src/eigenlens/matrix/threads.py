"""The thread policy: our own threads do the work, each with single-threaded BLAS, within the user's limit for BLAS.

NumPy's BLAS, SciPy's and we each have threads, and idle ones of BLAS spin in the way of the others. So a `job` holds
BLAS to one thread throughout, and lets it go only for a large factorisation, under `lapack`.
"""

from __future__ import annotations

import contextvars
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALL_JOB = 40_000  # cells; BLAS uses no threads for these
LARGE_MATRIX = 500  # rows; a smaller factorisation gains nothing from threads
NARROWEST_BAND = 192  # rows of a triangle, on average; each band has work to do that does not shrink with it
LEAST_ALLOWANCE = 2**28  # bytes, for all workers' buffers


class _Local(threading.local):
    workers = 0  # this thread's share, if it runs under our BLAS limit


class _State:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.local = _Local()
        self.pool: Any = None
        self.delegated: set[object] = set()  # a token for each job that waits for someone else's threads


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
def cores() -> int:
    """Those that a container or a batch system leaves to this process."""
    from joblib import cpu_count

    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return int(max(1, min(cpu_count(), int(granted) if granted.isdigit() else sys.maxsize)))


def count() -> int:
    """How many threads a job may use: the limit on BLAS, which threadpoolctl, joblib and OMP_NUM_THREADS all set."""
    if _state.local.workers:
        return _state.local.workers
    with _turn() as is_ours:  # never mistake another job's temporary limit for the user's
        if not is_ours:
            return 1
        limits = [library.num_threads for library in _blas().lib_controllers]
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(max(1, min(cores(), *(limits or [int(asked) if asked.isdigit() else cores()]))))


def job(cells: float = float("inf")) -> AbstractContextManager[None]:
    """Hold BLAS to one thread. The limit is process-wide, so jobs take turns; each uses every core."""
    return nullcontext() if cells < SMALL_JOB or _state.local.workers else _job()


@contextmanager
def _job() -> Iterator[None]:
    with ExitStack() as stack:
        if stack.enter_context(_turn()):
            workers = count()
            if workers > 1 or any(library.num_threads > 1 for library in _blas().lib_controllers):
                stack.enter_context(_blas().limit(limits=1))
            else:
                stack.close()  # with nothing to limit, jobs may overlap
            stack.enter_context(_sharing(workers))
        yield


@contextmanager
def _turn() -> Iterator[bool]:
    """Whether we got the lock. The wait ends as soon as work is `delegated`, since that work may need this thread."""
    lock, is_ours = _state.lock, False
    try:
        while not (is_ours or _state.delegated):
            is_ours = lock.acquire(timeout=0.01)
        yield is_ours
    finally:
        if is_ours:
            lock.release()


@contextmanager
def _sharing(workers: int) -> Iterator[None]:
    before, _state.local.workers = _state.local.workers, workers
    try:
        yield
    finally:
        _state.local.workers = before


def lapack(size: int) -> AbstractContextManager[Any]:
    """Within a job, give BLAS the job's threads for the factorisation of a matrix of this size."""
    workers = _state.local.workers
    return _blas().limit(limits=workers) if size >= LARGE_MATRIX and workers else nullcontext()


@contextmanager
def delegated() -> Iterator[None]:
    """Wait for work on other threads, which may itself call us. Those calls use one thread, and so need no turn."""
    with job():
        _state.delegated.add(token := object())
        try:
            yield
        finally:
            _state.delegated.discard(token)


def run(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. If there are more threads than items, each item may use its share of them."""
    if len(items) <= 1 or (workers := count()) == 1:
        return [function(item) for item in items]
    groups = split(len(items), workers)

    def task(span: slice) -> list[Result]:
        with _sharing(workers // len(groups)):
            return [function(item) for item in items[span]]

    with job():
        return [result for results in side_by_side([partial(task, span) for span in groups]) for result in results]


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    if _state.pool is None:
        from concurrent.futures import ThreadPoolExecutor

        _state.pool = ThreadPoolExecutor(1024, "eigenlens")  # threads start only as they are needed
    futures = [_state.pool.submit(contextvars.copy_context().run, task) for task in tasks[1:]]
    try:
        first = tasks[0]()
    finally:
        for future in futures:
            future.exception()  # let them finish before the BLAS limit is lifted
    return [first, *(future.result() for future in futures)]


def merged(parts: list[Item], size: float) -> Item:
    """The sum of results of `size` bytes each, in a fixed tree. Large ones are added side by side."""
    add: Callable[[list[Item]], Item] = lambda pair: operator.add(*pair) if len(pair) == 2 else pair[0]  # noqa: E731
    while len(parts) > 1:
        pairs = [parts[span] for span in spans(len(parts), 2)]
        parts = run(add, pairs) if size > 2**19 else list(map(add, pairs))
    return parts[0]


def affordable(most: int, buffer: float, input_bytes: float, in_bands: bool) -> int:
    """Into how many parts to cut the input, up to `most`, if each needs a `buffer` of so many bytes.

    A triangular result can also be shared out `in_bands` among the threads of one part, at some cost.
    """
    if most <= 1 or (workers := count()) == 1:
        return 1
    most = int(max(1, min(most, workers, max(LEAST_ALLOWANCE, input_bytes / 2) // buffer)))
    if not in_bands:
        return most
    return max(range(most, 0, -1), key=lambda parts: parts * (workers // parts) ** 0.85)


def on_bands(function: Callable[[slice], object], size: int, height: int = 64) -> None:
    """Work through a square matrix in bands of rows that stay in the cache, on threads if it is large."""
    bands = spans(size, height)
    if size < LARGE_MATRIX:
        for band in bands:
            function(band)
    else:
        workers = min(count(), size // 128)
        run(lambda first: [function(band) for band in bands[first::workers]], range(workers))


def triangle_bands(size: int, multiple: int = 1) -> list[slice]:
    """The rows of a lower triangle, in a band of about equal area for each thread."""
    bands = min(count(), size // NARROWEST_BAND) if size >= 2 * NARROWEST_BAND else 1
    edges = [round(size * (band / bands) ** 0.5 / multiple) * multiple for band in range(bands)]
    return [slice(a, b) for a, b in pairwise([*edges, size]) if a < b]


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    context, reader = contextvars.copy_context(), ThreadPoolExecutor(1, "eigenlens-reader")

    def make() -> list[Item]:
        with _sharing(1):  # the job that waits for this holds the turn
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
