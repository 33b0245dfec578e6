"""Polars' threads do not survive a fork, and it then waits for them for ever."""

from __future__ import annotations

import os
import sys
import threading
from functools import cache

import polars as pl

from ..errors import EigenlensError

PATIENCE = 3.0  # seconds, for a job of a millisecond
_IMPORTED_IN = os.getpid()


def require_working_threads() -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = os.getpid() != _IMPORTED_IN or (multiprocessing and multiprocessing.parent_process())
    if is_child and not _answers(os.getpid()):
        raise EigenlensError(
            "This process was forked from one that had used Polars, which cannot then read tables. Start workers with "
            'the "spawn" method: multiprocessing.get_context("spawn").'
        )


@cache
def _answers(process: int) -> bool:
    def trial() -> None:
        pl.read_csv(b"a\n1\n").lazy().select(pl.col("a") + 1).collect(engine="streaming")["a"].cast(pl.String)

    thread = threading.Thread(target=trial, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return not thread.is_alive()
