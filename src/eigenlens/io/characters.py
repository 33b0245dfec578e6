"""A text file's bytes as UTF-8, in chunks of whole lines, whatever its packing and encoding."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import EigenlensError

LONGEST_LINE = 2**27  # bytes
HEAD_BYTES = 2**18  # looked at to work out the format


class Text:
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
        total, can_seek = max(1, self.path.stat().st_size), self.is_plain and not self.is_packed
        with self._bytes() as (file, raw):
            if self.is_plain:
                file.seek(start or 3 * (file.read(3) == codecs.BOM_UTF8))
            else:
                file = io.TextIOWrapper(file, "utf-8-sig" if self.encoding == "utf-8" else self.encoding)

            def lines(length: int) -> bytes:
                length = int(min(length, end - file.tell())) if end < np.inf else length
                if length <= 0:
                    return b""
                if can_seek:  # find the end first: joining two reads would copy the chunk
                    position = file.seek(length - 1, io.SEEK_CUR) - (length - 1)
                else:
                    part = file.read(length - 1)
                last = file.readline(LONGEST_LINE)
                if len(last) >= LONGEST_LINE:
                    raise EigenlensError(
                        f"{self.name}: a line is longer than {LONGEST_LINE >> 20} MB, which is the limit. "
                        "Check that this is a table, with a line for each row."
                    )
                if can_seek:
                    file.seek(position)
                    return bytes(file.read(length - 1 + len(last)))
                return part + last if isinstance(part, bytes) else (part + last).encode()

            while chunk := lines(size):
                if b'"' in chunk and count_of(chunk, '"') % 2:  # the last line may end inside a quoted cell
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


def count_of(chunk: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))
