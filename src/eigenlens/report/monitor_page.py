"""The page that `eigenlens monitor --report` writes."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from ..analysis.episodes import SHOWN_EPISODES, Episode, Episodes
from ..analysis.study import Study
from ..analysis.trace import Trace
from ..io.outputs import Outputs
from ..model.file import Limits
from . import monitoring, prose, summary
from .charts import Charts
from .page import Page
from .sheets import Sheet
from .text import printable


def write_monitor_page(
    study: Study, limits: Limits, episodes: Episodes, trace: Trace, path: str | os.PathLike[str], outputs: Outputs
) -> None:
    """After the pass over the rows that filled `episodes` and `trace`."""
    listed, name = episodes.notable(SHOWN_EPISODES), printable(prose.title(study))
    notes = summary.about_new_rows(study)
    pictures = Charts(trace, limits, listed, study.dataset.table.place).pictures()
    Page(pictures, [_sheet(study, limits, listed, episodes.count)] if listed else []).write(
        "monitor.html", path, outputs,
        title=f"Control charts of {name}",
        sentences=monitoring.verdict(study, limits, episodes),
        cautions=[what for title, what in notes if title == "Take care"],
        facts=[(title, what) for title, what in notes if title != "Take care"],
    )  # fmt: skip


def _sheet(study: Study, limits: Limits, listed: Sequence[Episode], count: int) -> Sheet:
    some = f" Of {count:,} episodes, these {len(listed)} are the longest and the highest." * (count > len(listed))
    ends = [monitoring.ends(study, each) for each in listed]
    words = {
        "Episode": [f"{number}. {start}{f' to {end}' * bool(end)}" for number, (start, end) in enumerate(ends, 1)],
        "Variables responsible": [each.cause for each in listed],
    }
    columns = ["Alarms", "Largest T²", "Largest Q"][: 2 + bool(limits.q_new)]
    values = np.array([(each.rows, each.t2, each.q) for each in listed])[:, : len(columns)]
    note = f"A run of alarms is one episode. They are numbered as on the charts.{some}"
    return Sheet("Episodes", note, words, columns, values, [0, None, None][: len(columns)])
