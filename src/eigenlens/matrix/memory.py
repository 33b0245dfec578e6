"""Refusing a job that cannot fit in memory, before it starts."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..errors import TooLargeError

ALWAYS_FITS = 2**26
CONTROL_GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def capacity() -> int:
    """Bytes that this process can hope to use: the machine's memory, or the cap of a container, Slurm or a shell."""
    import psutil

    limits = [psutil.virtual_memory().total, *_control_group_limits()]
    slurm = {name: int(value) for name, value in os.environ.items() if name.startswith("SLURM_") and value.isdigit()}
    per_node = slurm.get("SLURM_MEM_PER_CPU", 0) * slurm.get("SLURM_CPUS_ON_NODE", 0)
    limits.append(2**20 * slurm.get("SLURM_MEM_PER_NODE", per_node))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def _control_group_limits() -> Iterator[int]:
    """A limit may be set on this process's group, or on any above it."""
    groups = {"/"}
    with suppress(OSError):
        groups |= {line.split(":", 2)[-1] for line in MEMBERSHIP.read_text().splitlines()}
    for group in {each.relative_to("/") for name in groups for each in (Path(name), *Path(name).parents)}:
        for cap in (CONTROL_GROUPS / group / "memory.max", CONTROL_GROUPS / "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int(cap.read_text())


def fits(size: float) -> bool:
    return size < ALWAYS_FITS or size < 0.8 * capacity()


def require(size: float, job: str, remedy: str) -> None:
    if not fits(size):
        raise TooLargeError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {capacity() / 1e9:,.1f} GB is all there is. "
            f"{remedy}"
        )
