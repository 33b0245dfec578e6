"""Which columns are measurements, and which only name or group the rows."""

from __future__ import annotations

import difflib
import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..core.types import Array
from ..errors import listed
from ..io import cells
from ..io.table import Kind, Profile, Table
from ..io.writers import as_text

Use = Literal["name", "group", "number", "date"]

THINGS = frozenset(
    "case customer item line obs observation participant patient record respondent row run sample serial subject user"
    " employee member roll s sl sr student subj".split()
)
NUMBERING = frozenset("code idx index key no nr num number".split())
IDENTIFIERS = frozenset("id ids identifier pid seqn uid uuid zip zipcode postcode".split()) | {
    f"{thing}id" for thing in THINGS
}
GROUPS = frozenset(
    "batch category class classes cluster cultivar diagnosis group label labels outcome species"
    " target type variety".split()
)
REASONS: dict[Kind, str] = {
    "text": "text",
    "date": "dates or times",
    "flag": "true or false",
    "code": "codes with leading zeros",
    "category": "categories",
    "annotation": "numbers about the rows",
    "empty": "no values",
}
USES: dict[Kind, Use] = {"date": "date", "annotation": "number"}
FEW_VALUES = 20
CLOCKS = re.compile(r"(?i)date|time|epoch|unix|^ts?$")


@dataclass(frozen=True)
class Choice:
    """What the user said about the columns."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    labels: Sequence[str] = ()
    weights: str | None = None


class Roles(NamedTuple):
    numbers: list[int]
    labels: dict[int, Use]  # carried along with the rows
    weights: int | None
    set_aside: dict[str, str]


def assign(table: Table, choice: Choice, gap_markers: Sequence[str]) -> Roles:
    chosen, excluded, labelled = (positions(table, names) for names in (choice.columns, choice.exclude, choice.labels))
    if not isinstance(choice.weights, str | int | None):
        raise table.error("weights must be the name of one of its columns. Add them to the table as a column.")
    weights = positions(table, [] if choice.weights is None else [choice.weights])
    if len(weights) > 1:
        raise table.error(f"{choice.weights!r} names {len(weights)} columns. Name the one that holds the weights.")
    aside = {*excluded, *labelled, *weights}
    if twice := [name for name in map(table.columns.__getitem__, aside) if name in choice.columns]:
        raise table.error(f"{listed(twice)} cannot be both analysed and set aside. Name it once.")
    chosen = [column for column in chosen if column not in aside]  # a pattern gives way to them
    profile = settled_profile(table, gap_markers)
    told = {
        **dict.fromkeys(labelled, "named as a label"),
        **dict.fromkeys(excluded, "excluded"),
        **dict.fromkeys(weights, "the row weights"),
    }
    guessed, analysed = guess(table, profile, told.keys()), set(chosen)

    roles = Roles(list(chosen), {}, weights[0] if weights else None, {})
    for column, name in enumerate(table.columns):
        reason, use = guessed.get(column, ("not chosen" if choice.columns else "", "number"))
        if column in analysed:
            continue
        if not reason and column not in told:
            roles.numbers.append(column)
            continue
        roles.set_aside[name] = told.get(column, reason)
        if column in labelled or (column in guessed and column not in told and profile.kinds[column] != "empty"):
            roles.labels[column] = use
    if not choice.columns:
        table.expect_text([column for column in guessed if profile.kinds[column] == "text" and column not in told])
    if len(roles.numbers) < 2:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(roles.set_aside.items())[:6])
        raise table.error(
            f"PCA needs at least 2 columns of numbers, and there {'is 1' if roles.numbers else 'are none'}"
            + (f" (set aside {reasons})" if reasons else "")
            + ". Check how the file is read (--separator, --decimal, --transpose), or name columns with --column."
        )
    return roles


def positions(table: Table, names: Iterable[str]) -> list[int]:
    """A name that no column has may be a pattern with * or ?, or several names with commas between them."""
    index = {name: column for column, name in enumerate(table.columns)}
    found = []
    for given in map(str, names):
        for name in [given] if given in index else [part.strip() for part in given.split(",")]:
            matches = [name] if name in index else fnmatch.filter(table.columns, name.replace("[", "[[]"))
            if not matches:
                close = difflib.get_close_matches(name, table.columns[:50_000], n=1)
                advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {listed(table.columns, 12)}."
                raise table.error(f"it has no column {name!r}. {advice}")
            found += [index[match] for match in matches]
    return list(dict.fromkeys(found))


def settled_profile(table: Table, gap_markers: Sequence[str]) -> Profile:
    """The table's profile, after reading on through any column that is empty in the first rows."""
    profile = table.profile()
    pending = [column for column, kind in enumerate(profile.kinds) if kind == "empty"]
    if not pending or len(profile.numbers) * len(table.columns) >= table.cells:
        return profile
    for batch in table.read([], pending):
        for column in pending:
            values = as_text(batch.labels.get_column(table.columns[column])).drop_nulls()
            if profile.kinds[column] == "empty" and len(values):
                (profile.kinds[column],) = cells.kinds(values, cells.EitherMark.of(values, 1, gap_markers))
        if all(profile.kinds[column] != "empty" for column in pending):
            break
    return profile


def guess(table: Table, profile: Profile, ignoring: Iterable[int] = ()) -> dict[int, tuple[str, Use]]:
    """The columns that are not measurements, each with the reason and what it is good for."""
    found: dict[int, tuple[str, Use]] = {
        column: (REASONS[kind], USES.get(kind, "group"))
        for column, kind in enumerate(profile.kinds)
        if kind != "number"
    }
    values = profile.numbers
    if not len(values):
        return found
    with np.errstate(invalid="ignore"):
        whole = ~np.any(values % 1 > 0, axis=0)
    for column, name in enumerate(table.columns if table.has_names else ()):
        if column not in found and CLOCKS.search(name) and _is_clock(values[:, column]):
            found[column] = REASONS["date"], "date"
    counters = []
    for column in map(int, np.flatnonzero(whole)):
        if column in found:
            continue
        if table.has_names and (
            verdict := _by_name(table.columns[column], values[:, column], column == 0 and 0 in table.unnamed)
        ):
            found[column] = verdict
        elif _counts_rows(values[:, column], is_first=column == 0):
            counters.append(column)
    # In a table of two columns, 1, 2, 3, ... is more likely x than a row counter.
    if len(table.columns) - len({*found, *ignoring, *counters}) >= 2:
        found |= dict.fromkeys(counters, ("a row counter", "name"))
    return found


def _is_clock(values: Array) -> bool:
    """A spreadsheet's serial dates, or the seconds since 1970: large, and only ever going up."""
    with np.errstate(invalid="ignore"):
        return len(values) > 5 and bool(values[0] > 2e4 and values[-1] > values[0] and np.all(np.diff(values) >= 0))


def _counts_rows(values: Array, is_first: bool) -> bool:
    """Whole numbers that go up by one or, in the first column of a longer table, that only ever go up."""
    with np.errstate(invalid="ignore"):
        steps, n = np.diff(values), len(values)
    if is_first and n >= 20:
        return bool(np.all(steps > 0))
    return bool(np.all(steps == 1)) and n >= (20 if values[0] not in (0, 1) else 3 if is_first else 8)


def _by_name(name: str, values: Array, is_unnamed: bool) -> tuple[str, Use] | None:
    """A verdict on a column of whole numbers."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    known = set(words) & (THINGS | NUMBERING | IDENTIFIERS | GROUPS | {"unnamed", "date", "timestamp"})
    if (not known and not is_unnamed and name != "#") or re.search(r"[(\[].+[)\]]$", name):  # ID (mm) has a unit
        return None
    present = values[~np.isnan(values)]
    distinct = len(np.unique(present))
    unique = distinct >= 0.9 * len(present)
    if is_unnamed or name == "#" or words in (["unnamed"], ["index", "level"]):
        return "row numbers or ids", "name"
    if words and (
        {words[0], words[-1]} & IDENTIFIERS
        or (set(words) <= THINGS | NUMBERING and (unique or set(words) & THINGS) and words != ["s"])
    ):
        return "ids", "name" if unique else "group"
    if words and words[-1] in ("date", "timestamp") and np.all(present > 1e4):
        return "dates or times", "date"
    is_group = words and (words[-1] in GROUPS or (words[0] in GROUPS and set(words[1:]) <= NUMBERING))
    if is_group and distinct <= (len(present) / 5 if words[-1] in ("class", "label") else 0) + min(
        FEW_VALUES, len(present) - 1
    ):
        return "class labels", "group"
    return None
