"""Delimited text files of any size.

Chunks of whole lines go to Polars' typed reader when they are clean. Any other chunk is split into text cells and read
as the first rows were, so the two agree, and an error can name its line.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from ..core.blocks.dense import DenseBlock
from ..errors import EigenlensError
from . import layout
from .grid import GridTable, tidy_labels
from .layout import Row
from .table import Batch, Reading, numbered, progress

LONGEST_LINE = 2**27  # bytes
HEAD_BYTES, HEAD_LINES = 2**18, 30  # looked at to work out the format
CHUNK_BYTES = 2**22
PART_BYTES = 2**27  # for one task on a cluster
WIDEST_TYPED = 2000  # columns; past this, Polars spends more time on columns than on cells
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
COMMON_GAPS = ["NA", "N/A", "n/a", "?", "null", "NULL", "#N/A"]
_NUMBER = re.compile(
    r"\s*[-+\u2212(]?[$€£]?\s?(?:\d{1,3}(?:[ \u00a0\u202f'.,]\d{3})+|\d*)[.,]?\d+(?:[eE][-+]?\d+)?\s?[%€)]?\s*"
)


class Text:
    """A file's characters, as chunks of whole lines in UTF-8."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.path, self.name = path, name
        with path.open("rb") as file:
            self.is_packed = file.read(2) == b"\x1f\x8b"
        with self._bytes() as (file, _):
            start = file.read(HEAD_BYTES)
        # While a file is all ASCII, its encoding makes no difference and cannot be told.
        self.is_undecided = encoding is None and start.isascii() and b"\0" not in start
        try:
            self.encoding = codecs.lookup(encoding or ("utf-8" if self.is_undecided else self._encoding(start))).name
            "".encode(self.encoding)  # refuses codecs that are not for text
        except LookupError:
            raise EigenlensError(
                f"{encoding!r} is not an encoding. Name one such as utf-8, cp1250 or shift_jis."
            ) from None
        self.is_plain = self.encoding in ("utf-8", "ascii") and not re.search(rb"\r[^\n]", start)

    def _encoding(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        whole_characters = sample if len(sample) < HEAD_BYTES else sample.rstrip(bytes(range(128, 256)))
        match = from_bytes(whole_characters, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
        if match is None:
            raise EigenlensError(f"{self.name}: it is not text in UTF-8, UTF-16 or Windows-1252. Pass --encoding.")
        return codecs.lookup(match.encoding).name

    @contextmanager
    def _bytes(self) -> Iterator[tuple[Any, IO[bytes]]]:
        try:
            with self.path.open("rb") as raw:
                yield gzip.GzipFile(fileobj=raw) if self.is_packed else raw, raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise EigenlensError(
                f"{self.name}: the gzip file is damaged or cut off ({error}). Copy it again."
            ) from None
        except UnicodeError:
            raise self.undecodable("it") from None

    def undecodable(self, what: str) -> EigenlensError:
        return EigenlensError(f"{self.name}: {what} is not {self.encoding} text. Pass --encoding, such as cp1252.")

    def chunks(self, size: int, start: int = 0, end: float = np.inf) -> Iterator[tuple[bytes, float]]:
        """Each chunk, and the share of the file read so far. `start` and `end` are where lines begin."""
        total = max(1, self.path.stat().st_size)
        with self._bytes() as (file, raw):
            if self.is_plain:
                file.seek(start or 3 * (file.read(3) == codecs.BOM_UTF8))
            else:
                file = io.TextIOWrapper(file, "utf-8-sig" if self.encoding == "utf-8" else self.encoding)

            def lines(length: int) -> bytes:
                length = int(min(length, end - file.tell())) if end < np.inf else length
                part = file.read(length - 1) if length > 0 else b""
                last = file.readline(LONGEST_LINE) if length > 0 else b""
                if len(last) >= LONGEST_LINE:
                    raise EigenlensError(
                        f"{self.name}: a line is longer than {LONGEST_LINE >> 20} MB, which is the limit. "
                        "Check that this is a table, with a line for each row."
                    )
                return part + last if isinstance(part, bytes) else (part + last).encode()

            while chunk := lines(size):
                if b'"' in chunk and _count(chunk, '"') % 2:  # the last line may end inside a quoted cell
                    more: list[bytes] = []
                    while len(more) < 1000 and (line := lines(1)):
                        more.append(line)
                        if line.count(b'"') % 2:
                            break
                    chunk += b"".join(more)
                if self.is_plain and self.is_undecided and not chunk.isascii():
                    self.encoding, self.is_undecided = self._encoding(chunk), False
                recode = self.is_plain and self.encoding == "cp1252"
                yield chunk.decode(self.encoding).encode() if recode else chunk, raw.tell() / total


def _count(chunk: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))


def split(text: str, separator: str, first_line: int, strict: bool = True) -> Iterator[Row]:
    """Rows of fields, each with the line on which it starts. Raises csv.Error with that line as its last argument."""
    lines: Iterator[str] = io.StringIO(text, newline="\n")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # Quotes in a comment mean nothing.
    lines = (line.replace('"', "") if line.startswith("# ") else line for line in lines)
    reader, place = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), first_line
    try:
        for fields in reader:
            yield Row(place, fields)
            place = first_line + reader.line_num
    except csv.Error as error:
        raise csv.Error(str(error), place) from None


def guess_separator(text: str) -> str:
    """The one that cuts lines into equally many fields, numbers among them."""
    scores = {}
    for separator in SEPARATORS:
        rows: list[Row] = []
        with suppress(csv.Error):
            rows.extend(islice((r for r in split(text, separator, 1, False) if not (r.is_blank or r.is_marked)), 200))
        if rows and (width := layout.usual_width(rows)) > 1:
            lower = rows[len(rows) // 2 :]
            fields = [field for row in lower for field in row.fields[:200] if field.strip()]
            even = np.mean([len(row.fields) == width for row in lower])
            numeric = np.mean([len(field) < 60 and bool(_NUMBER.fullmatch(field)) for field in fields])
            # Commas and spaces also occur inside cells; the others hardly ever do.
            scores[separator] = even * (numeric + 0.01) + (separator not in ", " and even > 0.7 and numeric > 0)
    return max(scores, key=scores.__getitem__, default=",")


class TextTable(GridTable):
    def __init__(self, path: Path, name: str, options: Reading) -> None:
        self.name, self.text = name, Text(path, name, options.encoding)
        head, done, complete = b"", 0.0, True
        for chunk, share in self.text.chunks(HEAD_BYTES):
            if head.count(b"\n") >= HEAD_LINES + (options.skip or 0) + head.count(b"\n#") or len(head) > LONGEST_LINE:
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
        line, chunks = 1, self.text.chunks(CHUNK_BYTES, start, end)
        current = next(chunks, None)
        while current is not None:
            (chunk, done), current = current, next(chunks, None)
            pieces, is_last = [chunk], current is None and end == np.inf
            if not start and line < self.layout.start:
                *above, rest = chunk.split(b"\n", self.layout.start - line)
                pieces, line = [rest], line + len(above)
            if is_last:  # the last lines are looked at for totals and notes
                cut = len(pieces[0].rsplit(b"\n", 20)[0]) + 1
                whole_cells = cut > 1 and pieces[0].count(b'"', cut) % 2 == 0 and pieces[0].count(b"\n", cut) == 19
                pieces = [pieces[0][:cut], pieces[0][cut:]] if whole_cells else pieces
            for piece in filter(None, pieces):
                lines = _count(piece, "\n") + (not piece.endswith(b"\n"))
                batch = self._batch(piece, line, lines, numbers, labels, is_last and piece is pieces[-1])
                if len(batch.places):
                    yield batch
                line += lines
            progress.get()(done)

    def _batch(
        self, chunk: bytes, line: int, lines: int, numbers: Sequence[int], labels: Sequence[int], is_last: bool
    ) -> Batch:
        width = self.layout.width
        if not is_last and not (b"#" in chunk and (chunk.startswith(b"#") or b"\n#" in chunk)):
            if typed := self._typed(chunk, line, lines, numbers, labels):
                return typed
            if (flat := self._unquoted_cells(chunk, line)) is not None:
                return self.batch(flat, numbered(line, lines), numbers, labels)
        rows = self._rows(self._decoded(chunk, line), line)
        rows = self.checked(self.without_footer(rows) if is_last else rows)
        return self.batch(layout.flat(rows, width), np.array([row.place for row in rows], int), numbers, labels)

    def _typed(
        self, chunk: bytes, line: int, lines: int, numbers: Sequence[int], labels: Sequence[int]
    ) -> Batch | None:
        """The chunk by Polars alone; None unless that surely gives what its text cells would."""
        width, used, commas = self.layout.width, self.layout.used, self.decimal == ","
        if width > WIDEST_TYPED or self.separator == " " or not numbers:
            return None
        if (commas and (self.separator == "," or re.search(rb"\.[0-9]", chunk))) or set(numbers) & set(labels):
            return None
        numeric = {used[column] for column in numbers}
        schema = {str(field): pl.Float64 if field in numeric else pl.String for field in range(width)}
        read = partial(
            pl.read_csv, chunk, has_header=False, schema=schema, separator=self.separator, decimal_comma=commas,
            quote_char='"' if b'"' in chunk else None,
        )  # fmt: skip
        try:
            # Looking for gap markers takes a tenth longer, and would also blank a label such as "NA".
            frame = read(null_values=COMMON_GAPS if self._has_gap_markers and not labels else None)
        except pl.exceptions.PolarsError:
            if self._has_gap_markers or labels:
                return None
            self._has_gap_markers = True
            return self._typed(chunk, line, lines, numbers, labels)
        if frame.height != lines or any(
            frame[:, field].null_count() < lines for field in set(range(width)) - set(used)
        ):
            return None
        # Polars fills up a short or blank line with nulls.
        if frame[:, -1].null_count() and (
            _separators(chunk, self.separator) != lines * (width - 1) or _has_blank_rows(frame)
        ):
            return None
        values = frame[:, [used[column] for column in numbers]].to_numpy()
        if self.decimal is None and b"." in chunk and np.any(np.floor(values) < values):
            return None  # the first decimals: the text decides what they mean
        named = pl.DataFrame({self.columns[column]: frame[:, used[column]] for column in labels})
        return Batch(DenseBlock(values), tidy_labels(named), numbered(line, lines))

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
