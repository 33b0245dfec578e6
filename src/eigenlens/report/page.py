"""The one-file HTML report, and the smaller view of an analysis in a notebook."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2

from ..analysis.findings import Findings
from ..io.outputs import Outputs
from . import packing, prose, summary
from .sheets import Sheet
from .text import printable

if TYPE_CHECKING:
    from .layout import Picture
    from .plots import Plots

LEFT_TO_OTHER_VIEWS = ("loadings", "contributions", "scores3d")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, "templates")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def notebook_view(findings: Findings) -> str:
    return _templates().get_template("notebook.html").render(
        headline=f"{prose.title(findings.study)}: {summary.headline(findings.study)}",
        sentences=list(prose.main_findings(findings, findings.overview)),
        variance=summary.variance_rows(findings.study),
        kept=findings.decomposition.k,
        provenance=summary.provenance(findings.study),
        cautions=findings.cautions() + prose.advice(findings, for_command=False),
    )  # fmt: skip


class Page:
    """Figures and tables, for a template that extends base.html. `data` is what its scripts get."""

    def __init__(self, pictures: Iterable[Picture], sheets: Sequence[Sheet]) -> None:
        self.parcel, self.sheets = packing.Parcel(), sheets
        self.data: dict[str, Any] = {"sheets": [sheet.packed(self.parcel) for sheet in sheets]}
        self.figures = [(each, base64.b64encode(each.rendered("svg", live_text=True)).decode()) for each in pictures]
        self.parcel.room -= sum(len(image) for _, image in self.figures)

    def write(self, template: str, path: str | os.PathLike[str], outputs: Outputs, **values: Any) -> None:
        shared = {"figures": self.figures, "sheets": self.sheets, "data": self.data, "packed": self.parcel.parts}
        page = _templates().get_template(template).render(shared | values)
        with outputs.file(path) as staged:
            staged.write_text(page, "utf-8", "replace")


def write_report(plots: Plots, path: str | os.PathLike[str], outputs: Outputs) -> None:
    from .explorer import explorer  # these are slow to import, and a notebook needs none
    from .extract import Extract
    from .tables import tables

    outputs.check(path)
    findings, study = plots.findings, plots.findings.study
    extract = Extract.of(plots.view, findings.whole.limits, plots.color)
    pictures = (each for each in plots.pictures() if each.name not in LEFT_TO_OTHER_VIEWS)
    page = Page(pictures, list(tables(findings, extract)))
    page.data["explorer"], holds, sample = explorer(findings, extract, plots.color, page.parcel)
    name = printable(prose.title(study))
    page.write(
        "report.html", path, outputs,
        title=f"Principal components of {name if study.paths else name.replace('The ', 'the ', 1)}",
        headline=summary.headline(study),
        holds=holds,
        sample=sample,
        sentences=list(prose.main_findings(findings, findings.whole)),
        cautions=findings.cautions(for_command=bool(study.paths)) + prose.advice(findings, for_command=True),
        provenance=summary.provenance(study),
        methods=prose.methods(findings),
        command=prose.reproduction(study, plots.color),
        plotly=packing.deflated((resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()),
    )  # fmt: skip
