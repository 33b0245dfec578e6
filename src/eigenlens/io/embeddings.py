"""Tables with a column of vectors, such as embeddings. The vectors are the data, and the other columns are labels."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..arrays import Array
from ..data.frames import polars_numbers
from ..data.vectors import as_matrix
from ..errors import EigenlensError, Option, listed
from ..matrix import memory
from ..matrix.dense import DenseBlock, as_array
from ..matrix.threads import spans
from .arrow import is_spark_vector, is_vector, may_be_vectors
from .cells import GAP_MARKERS
from .frames import FrameTable
from .profile import Kind, Profile
from .table import BATCH_CELLS, MOST_COLUMNS, Batch, Table, matches, unique_names

ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)
LONG = 16  # numbers; shorter lists within a structure are points or boxes


class Vectors(NamedTuple):
    length: int
    dtype: np.dtype[Any]


def with_vectors(table: Table, chosen: Sequence[str] = (), set_aside: Sequence[str] = (), drops: bool = False) -> Table:
    """The table with its vectors spelled out as columns, if it has any to analyse.

    Those are the ones that are `chosen` or that a model expects, or else its only ones. A row without a vector is an
    error, unless the analysis `drops` rows with gaps.
    """
    if isinstance(table, VectorTable):
        return table
    schema, expected = table.schema, table.options.expected
    columns = [j for j, name in enumerate(table.columns) if may_be_vectors(schema.get(name))] if schema else []
    columns += np.flatnonzero(2 * table.profile["vectors"] > table.profile["words"]).tolist()  # written as text
    nested = (
        [j for j, name in enumerate(table.columns) if name in schema and schema[name].is_nested()] if schema else []
    )
    if not (columns or nested):
        return table
    unwanted = {column for name in set_aside for column in matches(table.columns, name)}
    found = {j: vectors for j in columns if j not in unwanted and (vectors := _vectors_in(table, j))}
    if expected:
        found = _expected(table, found)
    elif chosen:
        named = {column for name in chosen for column in matches(table.columns, name)}
        found = {j: v for j, v in found.items() if j in named or any(f"{table.columns[j]}[" in each for each in chosen)}
    elif not found:
        _refuse_buried(table, [column for column in nested if column not in unwanted and column not in columns])
    elif len(found) > 1:
        names = [table.columns[column] for column in found]
        raise table.error(
            f"it has {len(names)} columns of vectors: {listed(names)}. Say which to analyse, such as with ",
            Option("columns", names[0]), ".",
        )  # fmt: skip
    return VectorTable(table, found, drops) if found else table


def _refuse_buried(table: Table, columns: list[int]) -> None:
    """Or the fit would succeed on what only describes the vectors."""
    for column in next(table.glance(columns)).labels.head(1000) if columns else ():
        if _holds_long_vectors(column):
            raise table.error(
                f"column {column.name!r} has vectors nested inside it. Give them a column of their own or, to analyse "
                "the other columns, pass ", Option("exclude", column.name), ".",
            )  # fmt: skip


def _holds_long_vectors(column: pl.Series) -> bool:
    if column.dtype == pl.Struct:
        return any(map(_holds_long_vectors, column.struct.unnest()))
    if is_vector(column.dtype):
        return bool(column.explode().dtype.is_float() and _lengths(column).max(initial=0) >= LONG)
    return column.dtype.is_nested() and _holds_long_vectors(column.explode())


def _vectors_in(table: Table, column: int) -> Vectors | None:
    """Judged by the first rows that have any. Words, and whole numbers in lists of any length, are tags or tokens."""
    for batch in table.glance([column]):
        lists = _lists(batch.labels.to_series())
        if (lengths := _lengths(lists)).any():
            found, counts = np.unique(lengths[lengths > 0], return_counts=True)
            values, length = lists.filter(lengths > 0).head(100).explode().drop_nulls(), int(found[counts.argmax()])
            is_even = counts.max() >= 0.9 * counts.sum() - 1
            if values.dtype == pl.String:
                values = values.cast(pl.Float64, strict=False)
                has_fractions = 2 * (values % 1 > 0).sum() > len(values)
                is_even = is_even and batch.labels.dtypes[0] == pl.String and not values.has_nulls()
            else:
                has_fractions = values.dtype.is_float()
            numbers = polars_numbers(values.clear())
            assert numbers is not None
            return Vectors(length, numbers.dtype) if length > 1 and (has_fractions or is_even) else None
    return None


def _lists(column: pl.Series) -> pl.Series:
    """CSV files hold vectors as Python or NumPy prints them."""
    if is_spark_vector(column.dtype):
        return _from_spark(column)
    return column.str.extract_all(r"[^\[\],\s]+") if column.dtype == pl.String else column


def _from_spark(column: pl.Series) -> pl.Series:
    """Spark stores each vector dense or sparse, whichever is shorter."""
    sizes, indices, values = (column.struct.field(name) for name in ("size", "indices", "values"))
    is_sparse = column.struct.field("type") == 0
    if not len(rows := is_sparse.arg_true()):
        return values
    width = int(sizes.to_numpy()[rows].max())
    memory.require(8 * len(rows) * width, f"Column {column.name!r}, with its zeros,", "Save it as a SciPy .npz file.")
    dense, filled = np.zeros((len(rows), width)), rows.filter(_lengths(indices[rows]) > 0)
    owners = np.repeat(np.arange(len(rows)), _lengths(indices[rows]))
    dense[owners, indices[filled].explode().to_numpy().astype(int)] = values[filled].explode().to_numpy()
    spelled = pl.Series(dense).arr.to_list().list.head(pl.lit(sizes[rows]))
    positions = np.arange(len(column))
    positions[rows] = len(column) + np.arange(len(rows))
    return pl.concat([values, spelled]).gather(positions)


def _lengths(lists: pl.Series) -> Array:
    return (lists.arr if lists.dtype == pl.Array else lists.list).len().fill_null(0).to_numpy()


def _expected(table: Table, found: dict[int, Vectors]) -> dict[int, Vectors]:
    """The vectors that a model was fitted on."""
    needed: dict[str, int] = {}
    for name in set(table.options.expected).difference(table.columns):
        if element := ELEMENT.fullmatch(name):
            needed[element[1]] = max(needed.get(element[1], 0), int(name[len(element[1]) + 1 : -1]) + 1)
    own = {table.columns[column]: vectors for column, vectors in found.items()}
    for name, length in needed.items():
        if name not in own:
            others = f" It has vectors in {listed(list(own))}." * bool(own)
            raise table.error(f"it has no vectors in {name!r}, which the model needs.{others} Add or rename a column.")
        is_whole = f"{name}[0]" in table.options.expected and len(table.options.expected) >= length
        if own[name].length < length or (is_whole and own[name].length > length):
            raise table.error(
                f"the vectors in {name!r} have {own[name].length:,} numbers, and the model needs {length:,}. Make them "
                "in the same way as those that it was fitted on."
            )
    return {column: vectors for column, vectors in found.items() if table.columns[column] in needed}


class VectorTable(Table):
    """The columns of `whole`, and then one for each element of its `vectors`: emb[0], emb[1], ..."""

    standardizes = False

    def __init__(self, whole: Table, vectors: dict[int, Vectors], drops: bool) -> None:
        self.whole, self.vectors, self.drops = whole, vectors, drops
        self.name, self.options, self.rows, self.paths = whole.name, whole.options, whole.rows, whole.paths
        self.place, self.row_names, self.separator = whole.place, whole.row_names, whole.separator
        self.is_on_spark = whole.is_on_spark
        if sum(each.length for each in vectors.values()) > MOST_COLUMNS:
            raise self.error(f"its vectors have more than {MOST_COLUMNS:,} numbers, which is the limit. Keep fewer.")
        names, self.elements = list(whole.columns), {}
        for column, each in vectors.items():
            self.elements[column] = range(len(names), len(names) + each.length)
            names += [f"{whole.columns[column]}[{element}]" for element in range(each.length)]
        self.columns = unique_names(names)
        labels: dict[Kind, Kind] = {"number": "annotation", "empty": "text"}
        self.declared = {column: labels.get(kind, kind) for column, kind in enumerate(whole.kinds)}
        # Vectors that lie in many pieces could be joined only by copying them.
        self.in_memory = (
            isinstance(whole, FrameTable)
            and isinstance(whole.frame, pl.DataFrame)
            and all(whole.frame.to_series(column).n_chunks() == 1 for column in vectors)
        )

    @property
    def padding(self) -> set[int]:
        return set(self.vectors)

    @property
    def read_as(self) -> list[str]:
        found = [f"vectors of {each.length:,} numbers in {self.columns[j]!r}" for j, each in self.vectors.items()]
        return [*self.whole.read_as, *found]

    def locate(self, place: int) -> str:
        return self.whole.locate(place)

    def locate_all(self, places: Sequence[int]) -> str:
        return self.whole.locate_all(places)

    def dtype_of(self, numbers: Sequence[int]) -> np.dtype[Any]:
        if min(numbers) < len(self.whole.columns):
            return np.dtype(float)
        return np.result_type(*(each.dtype for each in self.vectors.values()))

    def _profile_of_head(self) -> Profile:
        profile = Profile.blank(len(self.columns), rows := int(self.whole.profile["rows"][0]))
        profile["numbers"][:] = profile["fractions"][:] = rows  # each element is a measurement
        return profile.updated(range(len(self.whole.columns)), self.whole.profile)

    def _read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        return self._spelled_out(partial(self.whole.read, *self._stored(numbers, labels)), numbers, labels)

    def parts(self, numbers: Sequence[int], labels: Sequence[int]) -> list[Callable[[], Iterator[Batch]]]:
        parts = self.whole.parts(*self._stored(numbers, labels))
        return [partial(self._spelled_out, part, numbers, labels) for part in parts]

    def _stored(self, numbers: Sequence[int], labels: Sequence[int]) -> tuple[list[int], list[int]]:
        """What to read of the whole, as numbers and as labels."""
        width = len(self.whole.columns)
        vectors = list(self.vectors) if max([*numbers, *labels], default=0) >= width else []
        return [j for j in numbers if j < width], list(dict.fromkeys([*(j for j in labels if j < width), *vectors]))

    def _spelled_out(
        self, read: Callable[[], Iterator[Batch]], numbers: Sequence[int], labels: Sequence[int]
    ) -> Iterator[Batch]:
        width, plain = len(self.whole.columns), self._stored(numbers, labels)[0]
        position = {column: index for index, column in enumerate([*range(width, len(self.columns)), *plain])}
        order, needs_vectors = [position[column] for column in numbers], max([*numbers, *labels], default=0) >= width
        is_in_order = order == list(range(len(position)))
        for stored in read():
            rows = len(stored.places)
            for span in spans(rows, rows if self.in_memory else max(256, 4 * BATCH_CELLS // len(self.columns))):
                batch = stored.taken(span)
                if not needs_vectors:
                    yield batch
                    continue
                matrices = [self._matrix(batch, column) for column in self.vectors]
                matrices += [as_array(batch.numbers).astype(float)] * bool(plain)
                values = matrices[0] if len(matrices) == 1 else np.hstack(matrices)
                named = {
                    self.columns[j]: batch.labels.get_column(self.columns[j]) if j < width else values[:, j - width]
                    for j in labels
                }
                block = DenseBlock(values if is_in_order else values.take(np.array(order, int), axis=1))
                yield Batch(block, pl.DataFrame(named), batch.places)

    def _parsed(self, words: pl.Series, places: Array, column: int) -> pl.Series:
        lists = words.cast(pl.List(pl.Float64), strict=False)
        for row in np.flatnonzero(_lengths(lists.list.drop_nulls()) < _lengths(words)).tolist():
            for word in words[row].filter(lists[row].is_null()).drop_nulls():
                if word.lower() not in GAP_MARKERS and word not in self.options.gap_markers:
                    raise self.error(
                        f"{self.where(places[row], column)} holds {word[:40]!r} in its vector. Write out every number."
                    )
        return lists

    def _matrix(self, batch: Batch, column: int) -> Array:
        name, (length, dtype) = self.columns[column], self.vectors[column]
        lists, places = _lists(batch.labels.get_column(name)), batch.places
        lists = lists if is_vector(lists.dtype) else self._parsed(lists, places, column)
        is_present = _lengths(lists) > 0
        if not is_present.all():
            if not self.drops:
                raise self.error(
                    f"{self.where(places[is_present.argmin()], column)} has no vector (it is null or empty). Fill it "
                    "in, or leave out such rows with ", Option("missing", "drop"), ".",
                )  # fmt: skip
            lists, places = lists.filter(is_present), places[is_present]
        try:
            matrix = as_matrix(lists, name, lambda row: self.locate(places[row]), length)
        except EigenlensError as error:
            raise error.about(self.name) from None
        if len(matrix) == len(is_present):
            return matrix
        with_gaps = np.full((len(is_present), length), np.nan, np.result_type(dtype, np.float32))
        with_gaps[is_present] = matrix
        return with_gaps
