"""Refusing a job that cannot fit in memory, before it starts."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path

from ..errors import TooLargeError

ALWAYS_FITS = 2**26


@cache
def capacity() -> int:
    """Bytes that this process can hope to use: the machine's memory, or a container's or shell's cap."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for cap in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(cap).read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def fits(size: float) -> bool:
    return size < ALWAYS_FITS or size < 0.8 * capacity()


def require(size: float, job: str, remedy: str) -> None:
    if not fits(size):
        raise TooLargeError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {capacity() / 1e9:,.1f} GB is all there is. "
            f"{remedy}"
        )
