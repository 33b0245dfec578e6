"""Weka's ARFF files, which are CSV under a header that declares each attribute."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import EigenlensError
from .characters import Text
from .profile import Kind
from .table import Reading
from .text import TextTable

START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s*%.*\n)*+\s*@relation\b")
_QUOTED = rb"""'((?:[^'\\\n]|\\.)*)'|"((?:[^"\\\n]|\\.)*)\""""
_ATTRIBUTE = re.compile(rb"(?im)^\s*@attribute\s+(?:" + _QUOTED + rb"|([^\s{]+))\s*(\{|\w+)")
_KINDS: dict[bytes, Kind] = {b"{": "category", b"string": "text", b"date": "date"}


class _AsCsv(Text):
    """The same lines, with the names in place of `@data`, and nothing in place of the rest of the header."""

    format = "ARFF"

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        super().__init__(path, name, encoding)
        self.is_plain = False
        self.kinds: dict[int, Kind] = {}
        self.separator = ","

    def chunks(self, size: int, start: int = 0, end: float = np.inf) -> Iterator[tuple[bytes, float]]:
        header: list[bytes] | None = []
        for chunk, done in super().chunks(size):
            chunk = re.sub(rb"(?m)^[ \t]*%.*", b"", chunk) if b"%" in chunk else chunk
            if header is None:
                yield self._rows(chunk), done
            elif data := re.search(rb"(?im)^[ \t]*@data\b.*", chunk):
                if (first := re.search(rb"\S.*", chunk[data.end() :])) and b"," not in re.sub(_QUOTED, b"", first[0]):
                    self.separator = " "
                yield self._names(b"".join(header) + chunk[: data.start()]) + self._rows(chunk[data.end() :]), done
                header = None
            else:
                header.append(chunk)

    def _names(self, header: bytes) -> bytes:
        found = _ATTRIBUTE.findall(header)
        self.kinds = {j: _KINDS[kind.lower()] for j, (*_, kind) in enumerate(found) if kind.lower() in _KINDS}
        return b"\n" * header.count(b"\n") + self.separator.encode().join(
            _requoted(b"".join(name)) for *name, _ in found
        )

    def _rows(self, chunk: bytes) -> bytes:
        if re.search(rb"(?m)^\s*\{", chunk[:1000]):
            raise EigenlensError(f"{self.name}: it is sparse ARFF. Save it with every cell, or as Matrix Market.")
        if b"'" not in chunk and b"\\" not in chunk:
            return chunk
        return re.sub(_QUOTED, lambda cell: _requoted(cell[1] or cell[2] or b""), chunk)


def _requoted(cell: bytes) -> bytes:
    return b'"' + re.sub(rb"\\(.)", rb"\1", cell).replace(b'"', b'""') + b'"'


def read_arff(path: Path, name: str, options: Reading) -> TextTable:
    text = _AsCsv(path, name, options.encoding)
    next(text.chunks(2**20), None)  # which finds the separator
    table = TextTable(text, replace(options, separator=text.separator, decimal=".", header=True, skip=0))
    table.declared = text.kinds
    return table
