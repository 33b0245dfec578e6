"""Tables that have a row for each variable."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..core import memory
from ..errors import Option, listed
from .footer import STATISTICS
from .grid import GridTable, tidied
from .layout import CORNERS
from .matrices import MatrixTable
from .profile import TOTALS
from .table import Misjudged, NewMarks, Table, matches, unique_names
from .writers import as_text

# What people write above a column that names variables, and above numbers that describe them.
VARIABLE_NAMES = re.compile(
    r"(?i)#?(genes?|probe(set)?s?|transcripts?|proteins?|peptides?|metabolites?|compounds?|analytes?|features?|variables?"
    r"|otus?|asvs?|tax(on|a)|snps?|ensembl(.gene)?|entrez(.gene)?|hugo)([ _.]?(ids?|names?|symbols?))?|id_ref"
)
ANNOTATIONS = re.compile(
    r"(?i)chr(om(osome)?)?|start|end|stop|pos(ition)?|strand|(gene.|effective.)?length|(row.|average.)?m[/.]?z"
    rf"|(row.)?retention.time|rt|{VARIABLE_NAMES.pattern.removeprefix('(?i)')}"
)


def transposed(table: Table, set_aside: Sequence[str] = ()) -> Table:
    """Rows become variables, and rows of words become labels. `set_aside` may name columns of the file."""
    unwanted = {column for name in set_aside for column in matches(table.columns, name)}
    if isinstance(table, MatrixTable) and table.in_memory and not unwanted:
        samples = list(range(table.matrix.shape[1]))
        turned = _turned(table, table.matrix, table.labels[:, 0] if table.labels.width else None, samples, None)
    else:
        memory.require(16 * table.cells, f"Transposing {table.name}", "Save it with one row for each observation.")
        turned = _read_turned(table, unwanted)
    turned.paths, turned.former_columns = table.paths, table.columns
    return turned


def _read_turned(table: Table, unwanted: set[int]) -> MatrixTable:
    """Reads again if the whole table shows that its first rows misled."""
    naming, samples = _sides(table, unwanted)
    table.rows_of_words = {}
    try:
        batches = list(table.read(samples, [] if naming is None else [naming]))
    except Misjudged as error:
        if isinstance(error, NewMarks) or (table.settle(error.columns) and _sides(table, unwanted)[1] != samples):
            return _read_turned(table, unwanted)
        raise
    values, places = (
        np.concatenate([b.numbers.to_numpy() for b in batches]),
        np.concatenate([b.places for b in batches]),
    )
    if table.revise_footer(np.nansum(values, axis=0), values[-1], len(values)):
        return _read_turned(table, unwanted)
    names = None if naming is None else as_text(pl.concat(b.labels for b in batches)[:, 0]).fill_null("")
    are_words = np.isin(places, list(table.rows_of_words))
    titles = [(names is not None and names[int(row)]) or "class" for row in np.flatnonzero(are_words)]
    classes = [tidied(words).alias(title) for title, words in zip(titles, table.rows_of_words.values(), strict=True)]
    if classes:
        values, names = values[~are_words], None if names is None else names.filter(~are_words)
    return _turned(table, values, names, samples, naming, classes)


def _turned(
    table: Table, matrix: Any, names: pl.Series | None, samples: list[int], naming: int | None,
    classes: Sequence[pl.Series] = (),
) -> MatrixTable:  # fmt: skip
    labels = list(classes)
    if table.has_names:
        header = (isinstance(table, GridTable) and table.layout.names) or table.columns
        corner = "" if naming is None else header[naming]
        is_about_samples = corner and CORNERS.fullmatch(corner) and re.search("(?i)sample|subject|patient|^id$", corner)
        labels.insert(0, pl.Series(corner if is_about_samples else "name", [header[column] for column in samples]))
    titles = unique_names([label.name for label in labels])
    frame = pl.DataFrame([label.alias(title) for label, title in zip(labels, titles, strict=True)])
    turned = MatrixTable(
        matrix.T, table.name, 1, None if names is None else as_text(names).fill_null("").to_list(), frame
    )
    unused = [table.columns[j] for j in sorted(set(range(len(table.columns))) - {*samples, naming} - table.padding)]
    turned.notes = [*table.read_as, "transposed"]
    if unused and not isinstance(table, MatrixTable):
        turned.notes.append(f"skipped the column{'s' * (len(unused) > 1)} {listed(unused)}")
    return turned


def _sides(table: Table, unwanted: set[int]) -> tuple[int | None, list[int]]:
    """The column that names the variables, and the columns that are observations. The others are annotations."""
    numbers, padding, first = table.profile["numbers"], table.padding, table.first_column
    fullest = max(1, numbers.max())  # rows of classes may outnumber the variables
    is_sample = [
        j not in padding and (kind in ("number", "empty") or (kind == "text" and numbers[j] == fullest))
        for j, kind in enumerate(table.kinds)
    ]
    words = [j for j, is_one in enumerate(is_sample) if not is_one and j not in padding]
    if table.row_names is not None:
        words.insert(0, table.row_names)
    elif first not in words and table.has_names and not isinstance(table, MatrixTable) and _names_rows(table, first):
        words.insert(0, first)
    # Numbers among the first columns of text, or under a name such as "start", describe the variables too.
    start = max((j + 1 for j in words if 2 * j < len(is_sample) and (j < 20 or not is_sample[j - 1])), default=0)
    samples = [j for j in range(start, len(is_sample)) if is_sample[j] and j not in unwanted]
    while samples and ANNOTATIONS.fullmatch(table.columns[samples[0]]):
        samples.pop(0)
    while samples and (re.fullmatch(TOTALS, name := table.columns[samples[-1]]) or _is_statistic(name, table)):
        samples.pop()
    if len(samples) < 2 and not table.options.expected:
        raise table.error(
            "it has fewer than 2 columns of numbers to take as observations. Leave out ", Option("transpose", True), "."
        )
    return next((j for j in words if j not in unwanted), words[0] if words else None), samples


def _is_statistic(name: str, table: Table) -> bool:
    """SD and N may also name samples, so they count only beside a total or a mean."""
    return bool(STATISTICS.fullmatch(name)) and any(re.fullmatch(TOTALS, other) for other in table.columns[-8:])


def _names_rows(table: Table, column: int) -> bool:
    """Whether a first column of numbers holds ids, or an axis such as wavelengths."""
    name, profile = table.columns[column], table.profile
    is_axis = profile["rows"][column] > 7 and (profile["least_step"][column] > 0 or profile["most_step"][column] < 0)
    return bool(column in table.unnamed or CORNERS.fullmatch(name) or ANNOTATIONS.fullmatch(name) or is_axis)
