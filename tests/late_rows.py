"""Files whose first rows mislead."""

import numpy as np
import pandas as pd
from reference import cloud

from eigenlens import EigenlensError, analyze

ABC = list("abc")


def table(n):
    return pd.DataFrame((cloud(n, [3, 2, 1]) + 20).round(2), columns=ABC)


def late(n, early, then):
    return np.where(np.arange(n) < n - 25, early, then)


def with_column(name, early, then, first=False):
    def write(n):
        frame, row = table(n), np.arange(n)
        frame.insert(0 if first else 3, name, late(n, early(row), then(row)))
        return frame.to_csv(index=False)

    return write


def named(n):
    return table(n).rename(lambda row: f"s{row}").to_csv()


def joined(n):
    lines = table(n).to_csv(sep=";", index=False, float_format="%.3f").splitlines(keepends=True)
    return "".join(lines[:-25]) + "".join(lines[-25:]).replace(".", ",")


def thousands_then_decimal_commas(n):
    c = late(n, (np.arange(n) % 7).astype(str), "2,5")
    return (
        table(n).mul(100).round().map(lambda x: f"{x:,.0f}".replace(",", ".")).assign(c=c).to_csv(sep=";", index=False)
    )


# Each gives the analysed columns and how many more rows there are than n, or the words of a refusal.
FILES = {
    "unlabelled sums": (lambda n: table(n).to_csv(index=False) + ",".join(map(str, table(n).sum())), ABC, 0),
    "totals, then blank lines and a note": (
        lambda n: named(n) + "Total,1,2,3\n" + ",,,\n" * 400 + "Source: the spring field survey\n\n\n", ABC, 0,
    ),
    "total as an ordinary label": (lambda n: named(n).replace("s30,", "Total,") + "Total,1,2,3\n", ABC, 1),
    "a counter that stops counting": (with_column("x", lambda i: i, lambda i: i % 9, True), ["x", *ABC], 0),
    "an axis that stops rising": (with_column("x", lambda i: i / 8, lambda i: i % 9, True), ["x", *ABC], 0),
    "a clock that turns back": (with_column("time", lambda i: 30_000 + i * i, lambda i: i), [*ABC, "time"], 0),
    "groups that turn out to be counts": (with_column("batch", lambda i: i % 2, lambda i: i), [*ABC, "batch"], 0),
    "ids that turn out to be fractions": (with_column("id", lambda i: i % 50, lambda i: i + 0.5), [*ABC, "id"], 0),
    "late leading zeros": (with_column("area", lambda i: (12000 + i % 31).astype(str), lambda i: "02139"), ABC, 0),
    "numbers that start late": (with_column("x", lambda i: "", lambda i: (i % 9).astype(str)), [*ABC, "x"], 0),
    "a late note without a name": (with_column("", lambda i: "", lambda i: "redo"), ABC, 0),
    "ids that start as numbers": (
        lambda n: table(n).assign(x=[str(i * i % 97) if i < n // 3 else f"k{i}" for i in range(n)]).to_csv(index=False),
        ABC, 0,
    ),
    "line breaks and inch marks": (
        lambda n: table(n).assign(x=["one\ntwo\n\nthree" if i % 3 else "5in" for i in range(n)]).to_csv(index=False)
        .replace("5in", '5" pipe'), ABC, 0,
    ),
    "thousands, then decimal commas": (thousands_then_decimal_commas, ABC, 0),
    "points, then commas": (joined, "comma marks decimals or thousands", 0),
    "round thousands": (
        lambda n: pd.DataFrame({"a": np.arange(n) % 7, "b": late(n, "750", "2.000")}).to_csv(sep=";", index=False),
        "point marks decimals or thousands", 0,
    ),
    "ditto marks": (lambda n: named(n).replace(f"s{n - 9},", '",').replace(f"s{n - 5},", '",'), "ditto", 0),
}  # fmt: skip


def outcome(path, **options):
    try:
        result = analyze(path, 2, **options)
    except EigenlensError as error:
        return str(error)
    found = {key: result.to_dict()[key] for key in ("rows", "columns", "set_aside", "read_as")}
    found["read_as"] = [note.partition(" in line")[0].removesuffix(" at the end") for note in found["read_as"]]
    return found, result.filled
