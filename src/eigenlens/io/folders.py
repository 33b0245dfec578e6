"""The files of a folder or a glob, as Spark, Dask and Hive write them."""

from __future__ import annotations

import glob
import os
import re
from itertools import groupby, takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl


def files_in(path: Path) -> tuple[Path, list[Path]]:
    """The folder that was named, and the files in it in the order of their numbers. Links are not resolved."""
    if path.is_dir():
        root, pattern = path, f"{glob.escape(str(path))}/**"
    else:
        root, pattern = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts)), str(path)
    found = [Path(each) for each in glob.glob(pattern, recursive=True) if os.path.isfile(each)]
    # Writers keep unfinished and bookkeeping files under names such as _temporary.
    finished = [
        each for each in found if not any(part[0] == "_" and "=" not in part for part in each.relative_to(root).parts)
    ]
    return root, sorted(finished, key=_natural)


def _natural(path: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]


def scan_parquet(root: Path, files: list[Path]) -> pl.LazyFrame:
    """One frame, with a column of labels for each key such as year=2020 in the folders below `root`."""

    def keys(file: Path) -> dict[str, str | None]:
        pairs = (map(unquote, part.split("=", 1)) for part in file.relative_to(root).parent.parts if "=" in part)
        return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}

    scans = [
        pl.scan_parquet([file.absolute() for file in group], glob=False, hive_partitioning=False).with_columns(
            pl.lit(value, pl.String).cast(pl.Categorical).alias(key) for key, value in found.items()
        )
        for found, group in groupby(files, keys)
    ]
    return pl.concat(scans)
