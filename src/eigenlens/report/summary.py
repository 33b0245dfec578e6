"""The summary that `eigenlens fit` prints, and the sentences that the report shares with it."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice

import numpy as np

from ..analysis import variables
from ..analysis.findings import Findings
from ..analysis.rows import mostly_estimated
from ..analysis.study import Study
from ..arrays import Array
from .text import Text, bar, counted, names, number, paragraph, shortened, table

SHOWN_COMPONENTS, DESCRIBED_COMPONENTS, NAMED_VARIABLES = 12, 6, 5
RULES = {
    "95%": "95% of variance", "kaiser": "Kaiser", "broken-stick": "broken stick", "parallel": "parallel analysis",
    "mle": "Minka's MLE", "gavish-donoho": "Gavish-Donoho",
}  # fmt: skip


def headline(study: Study) -> str:
    pca = study.decomposition
    prepared = "standardised" if pca.scaling.standardize else "centred but not standardised"
    weighted = "" if study.dataset.roles.weights is None else f" (total weight {pca.weight:,.6g})"
    return f"{counted(pca.count, 'row')}{weighted} and {counted(len(study.names), 'column')}, {prepared}"


def provenance(study: Study) -> list[tuple[str, str]]:
    """What was read, analysed, set aside and estimated."""
    dataset, lines = study.dataset, []
    if dataset.table.read_as:
        lines.append(("Read as", "; ".join(dataset.table.read_as)))
    lines.append(("Analysed", names(study.names, 12)))
    by_reason = defaultdict(list)
    for name, reason in dataset.roles.set_aside.items():
        by_reason[reason].append(name)
    if by_reason:
        lines.append(("Set aside", "; ".join(f"{names(group)} ({reason})" for reason, group in by_reason.items())))
    if study.constant:
        lines.append(("Constant", f"{names(study.constant)} (no weight in any component)"))
    if study.gaps_by_column is not None:
        lines.append(("Gaps", _gaps(study, study.gaps_by_column, study.decomposition.count)))
    if count := study.mostly_estimated:
        some = ", ".join(shortened(name, 48) for name in islice(mostly_estimated(study), min(count, 8)))
        lines.append(("Doubtful", f"{counted(count, 'row')} mostly estimated: {some}{', …' * (count > 8)}"))
    return lines + left_out(study)


def about_new_rows(study: Study) -> list[tuple[str, str]]:
    """What a saved model's results leave unsaid, once they have all been computed."""
    tally, lines = study.dataset.tally, left_out(study)
    if np.any(gaps := np.asarray(tally.estimated)):
        lines.append(("Gaps", _gaps(study, gaps, tally.rows)))
    return lines + [("Take care", caution) for caution in study.unchecked()]


def _gaps(study: Study, gaps: Array, rows: int) -> str:
    worst = [f"{shortened(study.names[j])} {gaps[j]:,}" for j in np.argsort(-gaps, kind="stable")[:4] if gaps[j]]
    share, more = gaps.mean() / rows, ", …" * bool(np.count_nonzero(gaps) > 4)
    estimated = f"{counted(gaps.sum(), 'missing cell')} ({'under 0.1%' if share < 0.001 else f'{share:.1%}'})"
    return f"{estimated} estimated from the rest of each row: {', '.join(worst)}{more}"


def left_out(study: Study) -> list[tuple[str, str]]:
    tally, lines = study.dataset.tally, []
    if tally.dropped:
        lines.append(
            ("Dropped", f"{counted(tally.dropped, 'row')} with {counted(tally.dropped_cells, 'missing cell')}")
        )
    if tally.empty:
        places = ", ".join(map(str, tally.empty_places[:8])) + ", …" * (tally.empty > 8)
        lines.append(
            ("Left out", f"{counted(tally.empty, 'row')} with no values ({study.dataset.table.place} {places})")
        )
    return lines


def kept(study: Study) -> str:
    pca = study.decomposition
    share = pca.variance_ratios[: pca.k].sum()
    return f"{counted(pca.k, 'component')} kept, with {share:.2%} of the variance ({study.why_this_many})."


def above_noise(study: Study) -> str:
    signal, used = study.signal, study.focus.k
    found = (
        f"{counted(signal, 'component')} stand{'s' * (signal == 1)} above noise"
        if signal
        else "No component stands above noise"
    )
    meaning = "" if signal else ", so the components may mean nothing"
    uses = f" Odd rows are judged, and any rotation is made, with the first {used}." * (used < study.decomposition.k)
    return f"{found} (by parallel analysis){meaning}.{uses}"


def interpreted(study: Study) -> int:
    """How many components are worth describing."""
    is_noise = study.request.n_components is None and not study.signal
    return 0 if is_noise else int(np.count_nonzero(study.focus.deviations))


def suggestions(findings: Findings) -> str:
    return ", ".join(f"{RULES[rule]} {k}" for rule, k in findings.suggestions[0].items())


def strongest(study: Study, weights: Array) -> str:
    return ", ".join(
        f"{shortened(study.names[j])} {weights[j]:+.2f}" for j in variables.strongest(weights, NAMED_VARIABLES)
    )


def variance_rows(study: Study) -> list[tuple[str, str, str, str, float]]:
    """The kept components and a few more: name, eigenvalue, share, cumulative share, and the share as a number."""
    pca = study.decomposition
    shown = min(len(pca.variance_ratios), pca.k + 3, SHOWN_COMPONENTS)
    cumulative = np.cumsum(pca.variance_ratios)
    return [
        (
            f"PC{j + 1}",
            number(float(pca.variance_ratios[j]) * pca.total_deviation * pca.total_deviation),
            f"{pca.variance_ratios[j]:.2%}",
            f"{cumulative[j]:.2%}",
            pca.variance_ratios[j],
        )
        for j in [*range(shown), *([pca.k - 1] if pca.k > shown else [])]
    ]


def _listing(title: str, prefix: str, columns: Array, study: Study) -> str:
    lines = [
        paragraph(strongest(study, weights), f"  {prefix}{j + 1}  ", " " * 7)
        for j, weights in enumerate(columns.T[:DESCRIBED_COMPONENTS])
    ]
    more = columns.shape[1] - len(lines)
    return "\n".join([title, *lines, *([f"  and {more} more, in --json and --report"] if more else [])])


def summarize(findings: Findings, with_limits: bool = False, for_command: bool = False) -> Text:
    study, pca = findings.study, findings.decomposition
    opening = [paragraph(f"{study.dataset.table.name}: {headline(study)}")]
    opening += [paragraph(text, f"  {title:<10} ", " " * 13) for title, text in provenance(study)]

    rows, previous = [("", "Eigenvalue", "Share", "Cumulative", "")], 0
    for name, value, share, cumulative, size in variance_rows(study):
        position = int(name[2:])
        rows += [("…", "", "", "", "")] * (position > previous + 1)
        rows.append((name, value, share, cumulative, bar(size) + ("" if position <= pca.k else " (not kept)")))
        previous = position
    variance = [paragraph(f"{kept(study)} {above_noise(study)}"), table(rows, "<>>><")]
    if answers := suggestions(findings):
        variance.append(paragraph(f"Rules of thumb would keep: {answers}.", "  ", "  "))

    title = "Strongest variables (a weight's size is its importance; opposite signs pull opposite ways)"
    sections = [
        "\n".join(opening),
        "\n".join(variance),
    ]
    if count := interpreted(study):
        sections.append(_listing(title, "PC", pca.components.T[:, :count], study))
    if rotation := findings.rotation:
        sections.append(_listing(f"Largest loadings after {rotation.method} rotation", "RC", rotation.loadings, study))
    if cautions := findings.cautions(with_limits, for_command):
        sections.append("\n".join(["Take care", *(paragraph(caution, "  - ", "    ") for caution in cautions)]))
    return Text("\n\n".join(sections))
