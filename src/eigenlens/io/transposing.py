"""Tables that have a row for each variable."""

from __future__ import annotations

import numpy as np
import polars as pl

from ..core import memory
from .grid import GridTable
from .layout import CORNERS
from .matrices import MatrixTable
from .table import Profile, Table
from .writers import as_text


def transposed(table: Table) -> Table:
    """Rows become variables, and the old column names label the new rows."""
    profile = table.profile()
    naming = _naming_column(table, profile)
    if isinstance(table, GridTable) and table.in_memory and naming in (None, 0):
        turned: Table = table.transposed(named=naming == 0)
    else:
        turned = _as_matrix(table, profile, naming)
    turned.paths = table.paths
    return turned


def _naming_column(table: Table, profile: Profile) -> int | None:
    """The column that names the variables: an index, or a first column that is not a measurement, or any text."""
    if table.row_names is not None:
        return table.row_names
    first = profile.numbers[:, 0]
    with np.errstate(invalid="ignore"):
        is_axis = len(first) > 7 and (np.all(np.diff(first) > 0) or np.all(np.diff(first) < 0))
    is_named = table.has_names and (0 in table.unnamed or CORNERS.fullmatch(table.columns[0]) or is_axis)
    if profile.kinds[0] != "number" or (is_named and not isinstance(table, MatrixTable)):
        return 0
    return next((column for column, kind in enumerate(profile.kinds) if kind in ("text", "category")), None)


def _as_matrix(table: Table, profile: Profile, naming: int | None) -> Table:
    numbers = [column for column, kind in enumerate(profile.kinds) if kind in ("number", "empty") and column != naming]
    if isinstance(table, MatrixTable) and table.in_memory:
        matrix, labels, numbers = table.matrix, table.labels, list(range(table.matrix.shape[1]))
    else:
        memory.require(16 * table.cells, f"Transposing {table.name}", "Save it with one row for each observation.")
        batches = list(table.read(numbers, [] if naming is None else [naming]))
        matrix, labels = np.concatenate([b.numbers.to_numpy() for b in batches]), pl.concat(b.labels for b in batches)
    names = as_text(labels[:, 0]).fill_null("").to_list() if labels.width else None
    old_names = pl.DataFrame({"name": [table.columns[column] for column in numbers]}) if table.has_names else None
    turned = MatrixTable(matrix.T, table.name, 1, names, old_names)
    unused = sorted(set(range(len(table.columns))) - {*numbers, naming})
    turned.notes = [*table.notes, "transposed", *(f"skipped the text column {table.columns[j]!r}" for j in unused)]
    return turned
