"""Everything that the user can say about an analysis."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Option
from ..io.embeddings import with_vectors
from ..io.opening import open_table
from ..io.table import Reading, Table
from ..model.methods import Method
from ..model.model import Missing
from .roles import Choice

UNREPEATED = ("choice", "reading", "expected", "scheduler", "device")


class _Variable(str):
    """Stands in a call for data in memory."""

    __repr__ = str.__str__


@dataclass(frozen=True)
class Request:
    n_components: int | float | str | None = None
    standardize: bool | None = None  # None leaves it to the table
    ddof: float = 1
    missing: Missing = "impute"
    rotate: str | None = None
    confidence: float = 0.95
    choice: Choice = field(default_factory=Choice)
    reading: Reading = field(default_factory=Reading)
    device: str | None = None
    scheduler: str | None = None
    preprocess: tuple[str, ...] = ()
    metadata: Any = None  # a sample sheet: a path or a frame
    exclude_rows: tuple[str, ...] = ()
    method: Method = field(default_factory=Method)

    @property
    def other_inputs(self) -> list[Path]:
        """Files beside the table's that must not be overwritten."""
        return [Path(self.metadata).expanduser()] if isinstance(self.metadata, str | os.PathLike) else []

    def repeated(self, table: Table, for_command: bool, with_folders: bool = True) -> str:
        """The command or the Python call that makes this request of the table."""
        defaults, shown = Request()._settings(), str if with_folders else lambda path: Path(path).name or path
        changed = {
            name: value for name, value in self._settings().items() if name != "metadata" and value != defaults[name]
        }
        if self.metadata is not None:
            changed["metadata"] = shown(os.fspath(self.metadata)) if self.other_inputs else _Variable("sheet")
        source = shown(table.name) if table.paths else "-" if table.name == "standard input" else _Variable("data")
        if (
            for_command
            and "ddof" not in changed
            and not any(isinstance(v, _Variable) for v in (source, *changed.values()))
        ):
            if isinstance(counts := changed.get("n_nonzero"), list | tuple):
                changed["n_nonzero"] = ",".join(map(str, counts))
            options = (
                Option(name, each) for name, v in changed.items() for each in (v if isinstance(v, tuple) else [v])
            )
            return shlex.join(["eigenlens", "fit", source, *(word for option in options for word in option.arguments)])
        keywords = (f"{name}={list(v) if isinstance(v, tuple) else v!r}" for name, v in changed.items())
        return f"eigenlens.analyze({', '.join([repr(source), *keywords])})"

    def _settings(self) -> dict[str, Any]:
        values = vars(self) | vars(self.method) | vars(self.choice) | vars(self.reading)
        return {name: value for name, value in values.items() if name not in UNREPEATED}

    def open(self, data: Any) -> Table:
        return self.with_vectors(open_table(data, self.reading, self._set_aside))

    def with_vectors(self, table: Table) -> Table:
        return with_vectors(table, list(map(str, self.choice.columns)), self._set_aside, drops=self.missing == "drop")

    @property
    def _set_aside(self) -> list[str]:
        return list(map(str, (*self.choice.exclude, *self.choice.labels)))
