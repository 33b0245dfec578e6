"""What `eigenlens monitor` prints."""

from __future__ import annotations

import polars as pl

from ..analysis.study import Study
from ..io.writers import as_text
from ..model.file import Limits
from . import text

SHOWN_ODD_ROWS = 40


def describe(study: Study, limits: Limits, odd: pl.DataFrame, count: int) -> str:
    """`odd` holds the first of the `count` rows that are over a limit."""
    total = study.dataset.tally.rows - study.dataset.tally.blank
    bounds = [f"{name} {text.number(value)}" for name, value in (("T²", limits.t2_new), ("Q", limits.q_new)) if value]
    chance = total * (1 - limits.confidence ** len(bounds))
    opening = (
        f"{study.dataset.table.name}: {count:,} of {text.counted(total, 'row')} over a {100 * limits.confidence:g}% "
        f"limit ({', '.join(bounds)}). About {chance:,.{1 if chance < 10 else 0}f} would be by chance."
    )
    parts = [
        text.paragraph(opening),
        *(text.paragraph(f"There is no Q limit: {limits.absent[key]}.") for key in ["q_new"] if key in limits.absent),
    ]
    if study.decomposition.scaling.standardize and study.constant:
        parts.append(text.paragraph(f"Not checked, being constant in the fit: {text.names(study.constant)}."))
    if count:
        labels = [
            as_text(column).fill_null("")
            for column in odd.head(SHOWN_ODD_ROWS)[:, : min(3, odd.width - 5)].iter_columns()
        ]
        lines = [[*(text.shortened(label.name, 20) for label in labels), "T² ", "Q ", "Variables responsible"]]
        for index, (t2, q, over_t2, over_q, causes) in enumerate(odd[:SHOWN_ODD_ROWS, -5:].iter_rows()):
            marked = (text.number(value) + " *"[over] for value, over in ((t2, over_t2), (q, over_q)))
            lines.append([*(text.shortened(label[index], 20) for label in labels), *marked, causes])
        legend = "* is over its limit. T²: far out along the usual patterns. Q: breaks them."
        more = f" The first {SHOWN_ODD_ROWS} are shown; -o FILE writes them all." if count > SHOWN_ODD_ROWS else ""
        parts += [text.table(lines, ">" + "<" * (len(labels) - 1) + ">><"), text.paragraph(legend + more)]
    return "\n\n".join(parts)
