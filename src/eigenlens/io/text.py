"""Delimited text files of any size.

Chunks of whole lines go to Polars' typed reader when they are clean. Any other chunk is split into text cells and read
as the first rows were, so the two agree, and an error can name its line.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ..core.blocks.dense import DenseBlock
from ..core.threads import ahead
from . import cells, layout
from .characters import HEAD_BYTES, LONGEST_LINE, Text, count_of
from .fields import SEPARATORS, guess_separator, split
from .grid import GridTable, tidy_labels
from .layout import Row
from .table import Batch, Reading, numbered, progress

HEAD_LINES = 30  # at least so many are looked at to work out the format
CHUNK_BYTES = 2**22
PART_BYTES = 2**27  # for one task on a cluster
WIDEST_TYPED = 2000  # columns; past this, Polars spends more time on columns than on cells
COMMON_GAPS = ["NA", "N/A", "n/a", "?", "null", "NULL", "#N/A"]


class Piece(NamedTuple):
    """Whole lines of a file."""

    text: bytes
    line: int  # the number of the first
    lines: int
    done: float  # the share of the file up to about here
    is_last: bool
    is_plain: bool  # with no comment or footer to look for


class TextTable(GridTable):
    def __init__(self, path: Path, name: str, options: Reading) -> None:
        self.name, self.text = name, Text(path, name, options.encoding)
        head, done, complete = b"", 0.0, True
        for chunk, share in self.text.chunks(HEAD_BYTES):
            lines = head.count(b"\n") - head.count(b"\n#") - (options.skip or 0)
            if lines >= (HEAD_LINES if len(head) < CHUNK_BYTES else HEAD_LINES // 4) or len(head) > 4 * LONGEST_LINE:
                complete = False
                break
            head, done = head + chunk, share
        start = self._decoded(head, 1)
        if "\0" in start or start.lstrip()[:2] in ('{"', "[{", "{\n", "[\n", "<?", "<!"):
            raise self.error("it is not a table in a format that eigenlens reads. Save it as CSV, xlsx or Parquet.")
        declared = re.match(r'"?sep=(.)"?[^\w\n]*\n', start)
        body = start[declared.end() :] if declared else start
        self.separator = options.separator or (declared[1] if declared else guess_separator(body))
        super().__init__(name, self._rows(body, 2 if declared else 1), options, "line", self.separator, complete)
        self.cells /= 1 if complete else done
        self._head_bytes = len(head)
        described = [f"text separated by {SEPARATORS.get(self.separator, repr(self.separator))}"]
        described += ["gzipped"] * self.text.is_packed + [self.text.encoding] * (
            self.text.encoding not in ("utf-8", "ascii")
        )
        self.notes = [*described, *self.notes]
        self._has_gap_markers = False
        self._first_words: dict[int, dict[str, int]] = {}  # by column that starts with few words, their first lines

    def _decoded(self, chunk: bytes, line: int) -> str:
        try:
            return chunk.decode()
        except UnicodeDecodeError as error:
            number = line + chunk.count(b"\n", 0, error.start)
            raise self.text.undecodable(f"line {number}") from None

    def _rows(self, text: str, line: int) -> list[Row]:
        try:
            return list(split(text, self.separator, line))
        except csv.Error as error:
            with suppress(csv.Error):
                if "expected after" in error.args[0]:  # spaces after a closing quote
                    return list(split(re.sub(r'"[ ]+(?=[,;|\t\r\n])', '"', text), self.separator, line))
            raise self.error(
                f"line {error.args[-1]} cannot be split into fields ({error.args[0]}). "
                "Check that each quoted cell is closed, and that quotes inside one are doubled."
            ) from None

    def read(self, numbers: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        if self.in_memory:
            return super().read(numbers, labels)
        return self._read(numbers, labels, 0, np.inf)

    def _read(self, numbers: Sequence[int], labels: Sequence[int], start: int, end: float) -> Iterator[Batch]:
        """Reading, parsing and checking each run on their own thread, one piece apart."""
        parsed = (
            (piece, self.decimal, self._parsed(piece, numbers, labels)) for piece in ahead(self._pieces(start, end))
        )
        for piece, decimal, frame in ahead(parsed):
            if self._first_words:
                self._require_text(piece)
            batch = None if frame is None or decimal != self.decimal else self._checked(frame, piece, numbers, labels)
            batch = batch or self._from_cells(piece, numbers, labels)
            if len(batch.places):
                yield batch
            progress.get()(piece.done)

    def expect_text(self, columns: Sequence[int]) -> None:
        for column in () if self.in_memory else columns:
            field = self.layout.used[column]
            words = {row.fields[field]: row.place for row in reversed(self.first_rows) if row.fields[field].strip()}
            if len(words) <= 2:
                self._first_words[column] = words

    def _require_text(self, piece: Piece) -> None:
        """A sensor that is "off" in all of the first rows is refused, as it would be in a short file."""
        width, rows = self.layout.width, []
        with suppress(csv.Error):
            sample = piece.text[-8000 - 100 * width :].decode(errors="ignore")
            rows = [row.fields for row in split(sample, self.separator, 0, strict=False) if len(row.fields) == width]
        for column, words in self._first_words.items():
            found = [fields[self.layout.used[column]] for fields in rows[1:]]
            if not words.keys() >= set(found):
                values = pl.Series(found)
                if cells.kinds(values, cells.EitherMark.of(values, 1, self.options.gap_markers)) == ["number"]:
                    raise self.not_a_number(words[word := min(words, key=words.__getitem__)], column, word)

    def _pieces(self, start: int, end: float) -> Iterator[Piece]:
        # A wide table needs a few thousand rows at a time, to be worth a d x d summary.
        line, chunks = 1, self.text.chunks(CHUNK_BYTES * min(8, 1 + self.layout.width // 256), start, end)
        current = next(chunks, None)
        while current is not None:
            (chunk, done), current = current, next(chunks, None)
            texts, is_last = [chunk], current is None and end == np.inf
            if not start and line < self.layout.start:
                *above, rest = chunk.split(b"\n", self.layout.start - line)
                texts, line = [rest], line + len(above)
            if is_last:  # the last lines are looked at for totals and notes
                cut = len(texts[0].rsplit(b"\n", 20)[0]) + 1
                whole_cells = cut > 1 and texts[0].count(b'"', cut) % 2 == 0 and texts[0].count(b"\n", cut) == 19
                texts = [texts[0][:cut], texts[0][cut:]] if whole_cells else texts
            for text in filter(None, texts):
                lines = count_of(text, "\n") + (not text.endswith(b"\n"))
                has_comment = b"#" in text and (text.startswith(b"#") or b"\n#" in text)
                ends = is_last and text is texts[-1]
                yield Piece(text, line, lines, done, ends, is_plain=not (ends or has_comment))
                line += lines

    def _parsed(self, piece: Piece, numbers: Sequence[int], labels: Sequence[int]) -> pl.DataFrame | None:
        """The piece by Polars' typed reader, if that can read it."""
        width, commas = self.layout.width, self.decimal == ","
        if not piece.is_plain or width > WIDEST_TYPED or self.separator == " " or not numbers or {*numbers} & {*labels}:
            return None
        if commas and (self.separator == "," or re.search(rb"\.[0-9]", piece.text)):
            return None  # Polars would take a point for a decimal mark too
        numeric = {self.layout.used[column] for column in numbers}
        schema = {str(field): pl.Float64 if field in numeric else pl.String for field in range(width)}
        read = partial(
            pl.read_csv, piece.text, has_header=False, schema=schema, separator=self.separator, decimal_comma=commas,
            quote_char='"' if b'"' in piece.text else None,
        )  # fmt: skip
        try:
            frame = read(null_values=COMMON_GAPS if self._has_gap_markers else None)  # looking takes a tenth longer
            fields = sorted(self.layout.used[column] for column in labels)
            if self._has_gap_markers and any(frame[:, field].null_count() for field in fields):
                frame = frame.with_columns(read(columns=fields).get_columns())  # a label such as "NA" is no gap
            return frame
        except pl.exceptions.PolarsError:
            if self._has_gap_markers:
                return None
            self._has_gap_markers = True
            return self._parsed(piece, numbers, labels)

    def _checked(
        self, frame: pl.DataFrame, piece: Piece, numbers: Sequence[int], labels: Sequence[int]
    ) -> Batch | None:
        """None unless `frame` surely holds what the piece's text cells would."""
        width, used, lines = self.layout.width, self.layout.used, piece.lines
        if frame.height != lines or any(frame[:, field].null_count() < lines for field in {*range(width)} - {*used}):
            return None
        # Polars fills up a short or blank line with nulls.
        if frame[:, -1].null_count() and (
            _separators(piece.text, self.separator) != lines * (width - 1) or _has_blank_rows(frame)
        ):
            return None
        values = frame[:, [used[column] for column in numbers]].to_numpy()
        if self.decimal is None and b"." in piece.text and np.any(np.floor(values) < values):
            return None  # the first decimals: the text decides what they mean
        named = pl.DataFrame({self.columns[column]: frame[:, used[column]] for column in labels})
        return Batch(DenseBlock(values), tidy_labels(named), numbered(piece.line, lines))

    def _from_cells(self, piece: Piece, numbers: Sequence[int], labels: Sequence[int]) -> Batch:
        if piece.is_plain and (flat := self._unquoted_cells(piece.text, piece.line)) is not None:
            return self.batch(flat, numbered(piece.line, piece.lines), numbers, labels)
        rows = self._rows(self._decoded(piece.text, piece.line), piece.line)
        rows = self.checked(self.without_footer(rows) if piece.is_last else rows)
        return self.batch(
            layout.flat(rows, self.layout.width), np.array([row.place for row in rows], int), numbers, labels
        )

    def _unquoted_cells(self, chunk: bytes, line: int) -> pl.Series | None:
        if b'"' in chunk:
            return None
        lines = pl.Series([self._decoded(chunk, line).removesuffix("\n")]).str.split("\n").explode()
        fields = lines.str.extract_all(r"[^ \t\r]+") if self.separator == " " else lines.str.split(self.separator)
        regular = (fields.list.len() == self.layout.width) & (lines.str.strip_chars(f" \t\r{self.separator}") != "")
        return fields.explode() if regular.all() else None

    def parts(self, numbers: Sequence[int]) -> list[Callable[[], Iterator[Batch]]]:
        if not self.text.is_plain or self.text.is_packed or not self.paths:
            return super().parts(numbers)
        size, starts = self.text.path.stat().st_size, [0]
        with self.text.path.open("rb") as file:
            while (position := max(starts[-1] + PART_BYTES, self._head_bytes + 3)) < size - HEAD_BYTES:
                file.seek(position)
                if (start := position + len(file.readline(LONGEST_LINE))) >= size:
                    break
                starts.append(start)
        parts: list[Callable[[], Iterator[Batch]]] = []
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
            part = copy(self)
            part.first_rows, part._first_cells = [], pl.Series()
            part.name = f"{self.name} (counting lines from byte {start:,})" if start else self.name
            parts.append(partial(part._read, numbers, [], start, end))
        return parts


def _separators(chunk: bytes, separator: str) -> int:
    """How many stand outside quotes."""
    codes = np.frombuffer(chunk, np.uint8)
    found = codes == ord(separator)
    return int(np.count_nonzero(found & ~np.logical_xor.accumulate(codes == ord('"')) if b'"' in chunk else found))


def _has_blank_rows(frame: pl.DataFrame) -> bool:
    return bool(frame.select(pl.all_horizontal(pl.all().is_null()).any()).item())
