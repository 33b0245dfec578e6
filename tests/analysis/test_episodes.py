"""Runs of alarms, and how `monitor` prints them."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from eigenlens.analysis.episodes import Episodes


def alarms(lines, variables="a (90%)"):
    lines = pl.Series(lines, dtype=pl.Int64)
    return pl.DataFrame({"line": lines}).with_columns(
        T2=lines * 1.0, Q=1.0, over_T2=True, over_Q=False, variables=pl.Series(np.resize(variables, len(lines)))
    )


def spans(episodes):
    return [(each.start["line"], each.end["line"], each.rows) for each in episodes.kept]


@pytest.mark.parametrize("batch", [1, 2, 3, 100])
@pytest.mark.parametrize(("most", "expected"), [
    (None, [(1, 1, 1), (5, 9, 3), (13, 13, 1), (20, 23, 4), (30, 30, 1)]), (2, [(5, 9, 3), (20, 23, 4)]),
])  # fmt: skip
def test_two_quiet_rows_do_not_end_an_episode_and_nor_does_a_batch(batch, most, expected):
    episodes = Episodes(most)
    for part in alarms([1, 5, 6, 9, 13, 20, 21, 22, 23, 30]).iter_slices(batch):
        episodes.add(part)
        episodes.add(alarms([]))
    assert (spans(episodes), episodes.count, episodes.rows) == (expected, 5, 10)


@pytest.mark.parametrize(("variables", "cause"), [
    (["a (60%), b (30%)"], "a (60%), b (30%)"),
    (["a (60%), b (30%)", "b (90%)", "a (95%)"], "a (in 2 of 3), b (in 1 of 3)"),
    (["a (90%)"] * 9 + ["b (90%)"], "a (in 9 of 10)"),
    (["a or b (99%; they cannot be told apart)"] * 2, "a or b (in 2 of 2)"),
    (["Ethanol (70%) (90%)"] * 2, "Ethanol (70%) (in 2 of 2)"),
    (["Ethanol (70% v/v) (90%)", "Ethanol (70% v/v) (60%), b (30%)"], "Ethanol (70% v/v) (in 2 of 2)"),
])  # fmt: skip
def test_the_cause_is_what_most_rows_blame(variables, cause):
    episodes = Episodes()
    episodes.add(alarms(range(len(variables)), variables))
    assert [each.cause for each in episodes.kept] == [cause]


@pytest.fixture
def new_rows(cli):
    """Fits m.npz, and returns 300 further rows that are well within its limits."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 2))[:, np.arange(8) % 2], columns=list("abcdefgh"))
    data += 0.3 * rng.normal(size=data.shape)
    data[300:] *= 0.3
    data.insert(0, "time", pd.date_range("2026-01-01", periods=600, freq="min"))
    data[:300].to_csv("fit.csv", index=False)
    assert cli("fit", "fit.csv", "--confidence", 0.99, "--model", "m.npz")[0] == 0
    return data[300:].reset_index(drop=True)


def test_monitor_prints_each_episode_once(cli, new_rows, any_length):
    new_rows.loc[50:149, "c"] += 4
    new_rows.loc[280, "f"] -= 4
    new_rows.to_csv("new.csv", index=False)
    status, out, _ = cli("monitor", "m.npz", "new.csv", "-o", "odd.csv")
    long, short = (" ".join(line.split()) for line in out.splitlines() if "(line" in line)
    assert (status, "101 of 300 rows" in out, len(pd.read_csv("odd.csv"))) == (1, True, 101)
    assert "05:50:00 (line 52) 2026-01-01 07:29:00 (line 151) 100 " in long
    assert long.endswith("* c (in 100 of 100)")
    assert "(line 282) 1 " in short and "* f (" in short

    result = json.loads(cli("monitor", "m.npz", "new.csv", "--json")[1])
    first, second = result["episodes"]
    assert (first["start"]["line"], first["end"]["line"], first["rows"], second["rows"]) == (52, 151, 100, 1)
    assert first["Q"] == max(row["Q"] for row in result["odd_rows"][:100])
    assert list(first) == ["start", "end", "rows", "T2", "Q", "cause"]


def test_a_late_long_episode_is_not_crowded_out(cli, new_rows):
    new_rows.loc[[*range(0, 250, 5), *range(280, 300)], "c"] += 4
    new_rows.to_csv("new.csv", index=False)
    out = " ".join(cli("monitor", "m.npz", "new.csv")[1].split())
    assert "c (in 20 of 20)" in out
    assert "The 40 longest of 51 episodes" in out
    assert len(json.loads(cli("monitor", "m.npz", "new.csv", "--json")[1])["episodes"]) == 51
