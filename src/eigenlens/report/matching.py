"""Which value of a pandas series belongs to which row."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from ..arrays import Array
from ..errors import EigenlensError, listed
from ..io.writers import as_text


def by_index(given: Any, own: Any) -> Array | None:
    """For each entry of a frame's `own` index, its position in the `given` one. None if they go by position."""
    if given.equals(own):
        return None
    found = given.get_indexer(own) if given.is_unique else np.full(len(own), -1)
    if (found >= 0).all():
        return found
    if _only_counts(given) or (_only_counts(own) and len(given) == len(own)):
        return None
    raise _unmatched(given, [str(each) for each in own[found < 0][:100]])


def by_label(given: Any, labels: pl.DataFrame, ids: str | None) -> Array | None:
    """The same for rows that have no index, by the label whose values it holds. `ids` is the label that names rows."""
    if _only_counts(given):
        return None
    names = [str(each) for each in given]
    position = {name: index for index, name in enumerate(names)} if given.is_unique else {}
    for title in sorted(labels.columns, key=lambda title: title != ids):
        rows = as_text(labels[title]).fill_null("").to_list()
        if rows == names:
            return None
        if position.keys() >= set(rows):
            return np.array([position[name] for name in rows])
    if ids is None or given.dtype.kind in "iu":
        return None
    raise _unmatched(given, [name for name in as_text(labels[ids]) if name not in position])


def _only_counts(index: Any) -> bool:
    return bool(index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))))


def _unmatched(given: Any, absent: list[str]) -> EigenlensError:
    problem = f"lacks {listed(absent, 4)}" if given.is_unique else "has repeats"
    return EigenlensError(
        f"color is matched to the rows by its index, which {problem}. Give it one value for each row's id, or pass its "
        "to_numpy() to match by position."
    )
