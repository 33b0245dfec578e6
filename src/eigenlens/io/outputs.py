"""Output files, written whole or not at all, and never over an input."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from ..errors import EigenlensError

STANDARD_INPUT = Path("/dev/stdin")


class Outputs:
    """Files are written beside their targets, and all moved into place only if the `with` block ends well."""

    def __init__(self, inputs: Sequence[Path] = ()) -> None:
        self.inputs = inputs
        self._staged: dict[Path, Path] = {}
        self._made: list[Path] = []
        self.names: list[str] = []  # of the files written, as they were given

    def check(self, *paths: str | os.PathLike[str] | None) -> None:
        """Refuse, before any work is done, targets that could not or must not be written."""
        seen = set(self._staged)
        for path in filter(None, paths):
            name, target = os.fspath(path), _target(path)
            if target.is_file() and any(
                source.exists() and target.samefile(source) for source in [*self.inputs, STANDARD_INPUT]
            ):
                raise EigenlensError(f"{name}: this is an input, and would be overwritten. Choose another name.")
            if target in seen:
                raise EigenlensError(f"{name}: two outputs have this name. Give each its own.")
            if target.exists() and not target.is_file():
                raise EigenlensError(f"{name}: this is a folder or a device. Give the name of a file.")
            if not target.parent.is_dir():
                raise EigenlensError(f"{name}: there is no folder {target.parent}. Create it, or choose another.")
            seen.add(target)

    def folder(self, path: str | os.PathLike[str]) -> Path:
        """A folder for outputs, made if needed and removed again if they fail."""
        target = _target(path)
        with _explained(path):
            self._made += [each for each in (target, *target.parents) if not each.exists()]
            target.mkdir(parents=True, exist_ok=True)
        return target

    @contextmanager
    def file(self, path: str | os.PathLike[str]) -> Iterator[Path]:
        """Where to write what is to become `path`, in a private folder that may also hold scratch files."""
        self.check(path)
        target = _target(path)
        with _explained(path):
            staged = self._staged[target] = Path(tempfile.mkdtemp(prefix=".eigenlens-", dir=target.parent), "output")
            self.names.append(os.fspath(path))
            yield staged
            with staged.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, staged)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            for target, staged in () if failure else self._staged.items():
                with _explained(target):
                    staged.replace(target)
        finally:
            for staged in self._staged.values():
                shutil.rmtree(staged.parent, ignore_errors=True)
            for folder in self._made if failure else ():
                with suppress(OSError):
                    folder.rmdir()


def _target(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


@contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EigenlensError(
            f"{os.fspath(path)}: it could not be written ({error.strerror or error}), and is as it was. "
            "Check the free space and the permissions, and that no program has it open."
        ) from None
