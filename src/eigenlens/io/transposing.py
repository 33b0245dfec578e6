"""Tables that have a row for each variable."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Array
from ..errors import Option, listed
from ..matrix import memory
from ..matrix.dense import as_array
from . import cells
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
    r"(?i)chr(om(osome)?)?|strand|(gene.|effective.)?length|(row.|average.)?m[/.]?z|.*retention.time"
)
POSITIONS = re.compile(r"(?i)start|end|stop|pos(ition)?|rt")  # these may also name samples
SPECTRAL = re.compile(r"(?i)wave.?(length|number)|lambda|raman|\bm/?z\b|\bppm\b|\bnm\b|cm.?-1|freq")
CLASSES = re.compile(r"(?i)(class|label|group)(e?s)?")


def transposed(table: Table, set_aside: Sequence[str] = ()) -> Table:
    """Rows become variables, and rows of words become labels. `set_aside` may name columns of the file."""
    unwanted = {column for name in set_aside for column in matches(table.columns, name)}
    if isinstance(table, MatrixTable) and table.in_memory and not unwanted:
        samples = list(range(table.matrix.shape[1]))
        turned = _turned(table, table.matrix, table.labels[:, 0] if table.labels.width else None, samples, None)
    else:
        memory.require(16 * table.cells, f"Transposing {table.name}", "Save it with one row for each observation.")
        turned = _read_turned(table, unwanted, set_aside)
    turned.paths, turned.former_columns = table.paths, table.columns
    return turned


def _read_turned(table: Table, unwanted: set[int], set_aside: Sequence[str]) -> MatrixTable:
    """Reads again if the whole table shows that its first rows misled."""
    table.settle(table.padding)
    namers, samples = _sides(table, unwanted)
    words = table.rows_with_words = {}
    try:
        batches = list(table.read(samples, namers or samples[:1]))
        labels, places = pl.concat(b.labels for b in batches), np.concatenate([b.places for b in batches])
        texts = [as_text(column).fill_null("") for column in labels.iter_columns()]
        best = int(
            np.argmax([int(text.is_in(table.options.expected).sum()) for text in texts])
        )  # for a model's new rows
        has_words = np.isin(places, list(words))
        titles = texts[best].filter(has_words).to_list()
        for title, (place, row) in zip(titles, words.items(), strict=True):
            _require_classes(table, place, row, samples, any(matches([title], name) for name in set_aside), title)
    except Misjudged as error:
        if isinstance(error, NewMarks) or (table.settle(error.columns) and _sides(table, unwanted)[1] != samples):
            return _read_turned(table, unwanted, set_aside)
        raise
    values = np.concatenate([as_array(b.numbers) for b in batches], dtype=float)
    values = values[~has_words] if words else values
    if len(values) and table.revise_footer(np.nansum(values, axis=0), values[-1], len(values)):
        return _read_turned(table, unwanted, set_aside)
    naming = namers[best] if namers else None
    if naming is None and not isinstance(table, MatrixTable) and _is_axis(values[:, 0]):
        naming, samples, values = samples[0], samples[1:], values[:, 1:]
    classes = [
        tidied(row)[-len(samples) :].alias(title or "class") for title, row in zip(titles, words.values(), strict=True)
    ]
    return _turned(table, values, None if naming is None else texts[best].filter(~has_words), samples, naming, classes)


def _require_classes(table: Table, place: int, row: pl.Series, columns: list[int], is_named: bool, title: str) -> None:
    """A row with words is a label if it is named as one, or has nothing else. Otherwise it is a variable with typos."""
    values, is_word = cells.parse(row, table.decimal, table.options.gap_markers)
    is_faulty = np.isfinite(values).any() or row.str.contains(r"^\s*[#<>≤≥]").any()
    if is_faulty and not (is_named or CLASSES.fullmatch(title)):
        raise table.not_numbers(np.full(is_word.sum(), place), np.array(columns)[is_word], row.filter(is_word), 0)


def _is_axis(values: Array) -> bool:
    """Whether a first column is wavelengths or ids. A sample by which the rows are sorted has uneven steps."""
    steps = np.diff(values)
    if len(values) < 8 or not (np.all(steps > 0) or np.all(steps < 0)):
        return False
    return bool(np.abs(steps).max() <= 3 * np.abs(steps).min() or (steps[0] > 0 and not np.any(values % 1)))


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


def _sides(table: Table, unwanted: set[int]) -> tuple[list[int], list[int]]:
    """The columns that could name the variables, the best first, and the columns that are observations."""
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
    left_out = {*words, *unwanted}
    samples = [j for j, is_one in enumerate(is_sample) if is_one and j not in left_out]
    kinds = [VARIABLE_NAMES, ANNOTATIONS, *[POSITIONS] * any(map(ANNOTATIONS.fullmatch, table.columns[:20]))]
    while samples and any(kind.fullmatch(table.columns[samples[0]]) for kind in kinds):
        samples.pop(0)
    while samples and (re.fullmatch(TOTALS, name := table.columns[samples[-1]]) or _is_statistic(name, table)):
        samples.pop()
    if len(samples) < (1 if table.options.expected else 2):
        raise table.error(
            "it has fewer than 2 columns of numbers to take as observations. Leave out ", Option("transpose", True), "."
        )
    namers = sorted(dict.fromkeys(words), key=unwanted.__contains__)
    return namers[: 10 if table.options.expected else 1], samples


def _is_statistic(name: str, table: Table) -> bool:
    """SD and N may also name samples, so they count only beside a total or a mean."""
    return bool(STATISTICS.fullmatch(name)) and any(re.fullmatch(TOTALS, other) for other in table.columns[-8:])


def _names_rows(table: Table, column: int) -> bool:
    """Whether the name of a first column of numbers says that they are ids, or an axis such as wavelengths."""
    name = table.columns[column]
    is_named = any(kind.fullmatch(name) for kind in (CORNERS, VARIABLE_NAMES, ANNOTATIONS)) or SPECTRAL.search(name)
    return bool(column in table.unnamed or is_named)
