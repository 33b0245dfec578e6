"""A file read in parts by the workers of a Dask cluster."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from ..core.blocks.base import Block
from ..core.contract import DOUBLE
from ..core.sources.base import Merged, Source
from ..errors import EigenlensError
from ..io.table import Batch
from .cleaning import Cleaner, Tally


class _Tallied(NamedTuple):
    result: Any
    tally: Tally

    def __add__(self, other: _Tallied) -> _Tallied:  # type: ignore[override]
        return _Tallied(self.result + other.result, self.tally + other.tally)


class FileOnCluster(Source):
    """Each reduction also brings back the tally of rows left out, and hands it to `report`."""

    def __init__(self, clean: Cleaner, scheduler: str, report: Callable[[Tally], None]) -> None:
        try:
            import dask
            from distributed import Client

            from ..core.sources.cluster import ClusterSource
        except ImportError:
            raise EigenlensError("Running on a cluster needs Dask. Install eigenlens with its dask extra.") from None
        parts = [dask.delayed(_Part(part), traverse=False) for part in clean.table.parts(clean.numbers)]
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise EigenlensError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from None
        weakref.finalize(self, client.close)
        self.n_columns, self.contract, self.report = len(clean.roles.numbers), DOUBLE, report
        self.with_tallies = ClusterSource(parts, partial(_cleaned, clean), None, self.n_columns, DOUBLE, client)
        self.inner = self.with_tallies.mapped(attrgetter("result"))
        self.widest_scatter = self.inner.widest_scatter

    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        def tallied(cleaned: Any) -> _Tallied:
            return _Tallied(function(cleaned.result), cleaned.tally)

        result, tally = self.with_tallies.reduce(tallied)
        self.report(tally)
        return result

    def blocks(self) -> Iterator[Block]:
        return self.inner.blocks()

    def mapped(self, change: Callable[[Block], Block]) -> Source:
        return self.inner.mapped(change)


class _Part:
    """Keeps Dask from taking the reader for a task."""

    def __init__(self, read: Callable[[], Iterator[Batch]]) -> None:
        self.read = read


def _cleaned(clean: Cleaner, part: _Part, start: int) -> Iterator[Any]:
    for raw in part.read():
        (block, _, places), tally = clean(raw)
        block.first_row = start
        start += len(places)
        yield _Tallied(block, tally)
