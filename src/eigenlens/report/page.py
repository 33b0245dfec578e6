"""The one-file HTML report, and the smaller view of an analysis in a notebook."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from ..analysis import rows, variables
from ..analysis.findings import Findings
from ..analysis.study import component_names
from ..core.types import Array
from ..io.outputs import Outputs
from . import prose, summary
from .text import number, printable, shortened

if TYPE_CHECKING:
    from .plots import Plots

TABLE_ROWS, TABLE_COMPONENTS, ODD_ROWS = 30, 8, 15
EXPLORED_ROWS, EXPLORED_COMPONENTS, EXPLORED_COLOURS = 10_000, 8, 8
LEFT_TO_OTHER_VIEWS = ("loadings", "contributions", "scores3d")


class Sheet(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    shades: Sequence[Sequence[float]] = ()  # for the cells after the first, from -1 to 1
    words: Sequence[int] = (0,)  # the columns that hold text


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, "templates")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def notebook_view(findings: Findings) -> str:
    return _templates().get_template("notebook.html").render(
        headline=f"{prose.title(findings.study)}: {summary.headline(findings.study)}",
        sentences=list(prose.main_findings(findings)),
        variance=summary.variance_rows(findings.study),
        kept=findings.model.k,
        provenance=summary.provenance(findings.study),
        cautions=findings.cautions(quick=True),
    )  # fmt: skip


def write_report(plots: Plots, path: str | os.PathLike[str], outputs: Outputs) -> None:
    from plotly.offline import get_plotlyjs

    outputs.check(path)
    findings, study = plots.findings, plots.findings.study
    count, oddest = _oddest(plots)
    figures = [
        (picture.caption, base64.b64encode(picture.rendered("svg", live_text=True)).decode())
        for picture in plots.pictures()
        if picture.name not in LEFT_TO_OTHER_VIEWS
    ]
    page = _templates().get_template("report.html").render(
        title=printable(prose.title(study)),
        headline=summary.headline(study),
        sentences=list(prose.main_findings(findings, (count, next(iter(plots.view.names(oddest[:1])), "")))),
        cautions=findings.cautions(),
        figures=figures,
        sheets=list(_sheets(plots, oddest)),
        provenance=summary.provenance(study),
        methods=prose.methods(findings),
        command=prose.reproduction(study),
        explored=_explored(plots, oddest),
        plotly=get_plotlyjs(),
    )  # fmt: skip
    with outputs.file(path) as staged:
        staged.write_text(page, "utf-8", "replace")


def _oddest(plots: Plots) -> tuple[int, Array]:
    """How many rows are over a limit, and the positions in the view of the farthest."""
    view, limits = plots.view, plots.findings.limits
    excess = np.maximum(view.t2 / (limits.t2 or np.inf), view.q / (limits.q or np.inf))
    count = int(np.count_nonzero(excess > 1))
    if len(view.index) < view.total:
        count = sum(
            int((each["over_T2"] | each["over_Q"]).sum()) for _, each in rows.distances(view.study, limits.t2, limits.q)
        )
    return count, np.argsort(-excess)[: min(ODD_ROWS, int(np.count_nonzero(excess > 1)))]


def _matrix(
    title: str, note: str, key: str, names: Sequence[str], values: Array, prefix: str = "PC", limit: float = 1
) -> Sheet:
    shown, values = np.arange(len(names)), values[:, :TABLE_COMPONENTS]
    if len(names) > TABLE_ROWS:
        shown = np.sort(np.argsort(-np.linalg.norm(values, axis=1))[:TABLE_ROWS])
        note += f" These are the {TABLE_ROWS} strongest of {len(names):,}."
    lines = [
        [shortened(names[j], 48), *(f"{value:.2f}" if 0.1 < limit < 1e4 else f"{value:.2e}" for value in values[j])]
        for j in shown.tolist()
    ]
    return Sheet(
        title,
        note,
        [key, *component_names(values.shape[1], prefix)],
        lines,
        np.clip(values[shown] / limit, -1, 1).tolist(),
    )


def _sheets(plots: Plots, oddest: Array) -> Iterator[Sheet]:
    findings, study, model, view = plots.findings, plots.findings.study, plots.findings.model, plots.view
    note = f"{summary.kept(study)} Rules of thumb would keep: {summary.suggestions(findings) or 'none applies'}."
    yield Sheet(
        "Variance",
        note,
        ["Component", "Eigenvalue", "Share", "Cumulative"],
        [row[:4] for row in summary.variance_rows(study)],
    )
    yield _matrix(
        "Variables",
        "The correlation of each variable with each component.",
        "Variable",
        study.names,
        variables.correlations(model),
    )
    if rotation := findings.rotation:
        limit = 1 if model.scaling.standardize else np.abs(rotation.loadings).max()
        yield _matrix(
            f"After {rotation.method} rotation",
            "Loadings on the rotated components.",
            "Variable",
            study.names,
            rotation.loadings,
            "RC",
            limit,
        )
    if found := findings.supplementary.correlations:
        yield _matrix(
            "Other numbers",
            "Correlations of columns that were not analysed.",
            "Column",
            list(found),
            np.array(list(found.values())),
        )
    for label, each in list(findings.supplementary.categories.items())[:3]:
        if len(each.names) <= model.count / 2:
            note = "The mean score of each group."
            yield _matrix(
                f"Groups of {shortened(label)}",
                note,
                "Group",
                each.names,
                each.centroids,
                limit=float(np.abs(each.centroids).max()) or 1,
            )
    limits = findings.limits
    if len(oddest):
        causes = rows.causes_at(study, view.places[oddest], limits.t2, limits.q)
        lines = [
            [shortened(name, 48), number(view.t2[at]), number(view.q[at]) if limits.q else "", causes[view.places[at]]]
            for name, at in zip(view.names(oddest), oddest, strict=True)
        ]
        bounds = "; ".join(f"{name} {number(value)}" for name, value in (("T²", limits.t2), ("Q", limits.q)) if value)
        yield Sheet(
            "The oddest rows", f"Limits: {bounds}.", ["Row", "T²", "Q", "Variables responsible"], lines, words=(0, 3)
        )
    adequacy = findings.adequacy
    if isinstance(adequacy, str):
        yield Sheet("Adequacy", f"KMO and Bartlett's test are not given: {adequacy}.", [], [])
    else:
        chance = "p < 0.001" if adequacy.bartlett_p < 0.001 else f"p = {adequacy.bartlett_p:.3f}"
        kmo = "undefined" if adequacy.kmo is None else f"{adequacy.kmo:.2f}"
        note = (
            f"The Kaiser-Meyer-Olkin measure is {kmo}; above about 0.6, the variables share enough for broad "
            "components. "
            f"Bartlett's test of no correlation gives χ² = {adequacy.bartlett_chi2:,.1f} on {adequacy.bartlett_df:,} "
            f"degrees of freedom, {chance}."
        )
        yield Sheet("Adequacy", note, [], [])


def _rounded(values: Array) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values]


def _explored(plots: Plots, oddest: Array) -> dict[str, Any]:
    """The data of the interactive view."""
    from .drawing import PALETTE, axis_title, thinned
    from .view import FEW_GROUPS

    view, model = plots.view, plots.findings.model
    k = min(model.k, EXPLORED_COMPONENTS)
    shown = np.union1d(thinned(view.scores[:, :k], EXPLORED_ROWS), oddest)
    first = plots.color or view.default_colour()
    colours: list[dict[str, Any]] = []
    for name in list(dict.fromkeys([*filter(None, [first]), *view.labels.columns]))[:EXPLORED_COLOURS]:
        if name != first and name in view.study.dataset.labels_for("name", "date"):
            continue
        title, values, groups = view.colouring(name) or ("", np.empty(0), None)
        if groups is None:
            colours.append({"title": shortened(title), "values": _rounded(values[shown]), "groups": None})
        elif len(groups) <= min(500, max(FEW_GROUPS, view.total / 2)) or name == first:
            used, codes = np.unique(values[shown], return_inverse=True)
            colours.append(
                {"title": shortened(title), "values": codes.tolist(), "groups": [shortened(groups[g]) for g in used]}
            )
    colours.append({"title": "T² (distance from the centre)", "values": _rounded(view.t2[shown]), "groups": None})
    return {
        "axes": [axis_title(model, j) for j in range(k)],
        "scores": [_rounded(view.scores[shown, j]) for j in range(k)],
        "names": [shortened(name, 48) for name in view.names(shown)],
        "colours": colours,
        "coloured": first is not None,
        "palette": PALETTE,
        "total": view.total,
    }
