"""The data of the report's explorer: as much of the table as there is room for, and sentences that say how much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import polars as pl

from ..analysis.findings import Findings
from ..analysis.study import component_names
from ..analysis.supplementary import label_text
from ..arrays import Array
from . import drawing, packing
from .extract import Extract
from .packing import COARSE, EXACT, FINE, ROUGH, Parcel, Part
from .text import counted, names
from .view import HOLLOW, NOT_FITTED

if TYPE_CHECKING:
    from ..methods.robust.decomposition import RobustDecomposition

FEW_ROWS = 20_000
MOST_GROUPS = 1000  # a label with more is stored as text
LABELS_SHARE = 0.6  # of the room, at most
SHARP = 3  # leading components, which get a further digit because they are zoomed into


class Explorer(NamedTuple):
    data: dict[str, Any]  # for templates/columns.js
    holds: str
    sample: str  # nothing if every row is there


class Plan(NamedTuple):
    steps: float
    components: int
    variables: int


def explorer(findings: Findings, extract: Extract, color: str | None, parcel: Parcel) -> Explorer:
    view, study, rows = extract.view, findings.study, extract.rows
    color, place = color or view.default_colour(), study.dataset.table.place
    measures = [
        {
            "name": name,
            "limit": limit,
            "newLimit": new or limit,
            "values": parcel.numbers(values[rows], EXACT if len(rows) <= FEW_ROWS else 10 * COARSE),
        }
        for name, values, limit, new in _distances(findings, extract)
    ]
    data: dict[str, Any] = {
        "measures": measures,
        "place": {"name": place.capitalize(), "values": parcel.numbers(view.places[rows])},
        "hollow": parcel.numbers(view.hollow[rows]),
        "whyHollow": HOLLOW,
        "notFitted": NOT_FITTED,
        "naming": study.dataset.naming_label,
        "colour": color,
        "palette": drawing.PALETTE,
        "labels": (labels := list(_labels(extract, color, parcel))),
    }
    titles, scores = _scores(findings, extract)
    steps, components, variables = plan = _plan(scores, extract, parcel.room)
    sharpness = np.where(np.arange(components) < SHARP, 10, 1)
    data |= {
        "components": titles[:components],
        "scores": parcel.numbers(scores[:, :components], max(steps, COARSE) * sharpness),
        "variables": parcel.add(packing.text(extract.variables[:variables])),
        "values": parcel.numbers(extract.values[:, :variables], steps),
        "analysed": parcel.numbers(extract.analysed[:, :variables], steps),
        "estimated": parcel.numbers(extract.is_estimated[:, :variables], 1),
        "steps": ", ".join(study.steps),
        # Where scores are uncorrelated, they can stand in for the variables that there is no room for.
        "inferred": variables < len(study.prepared.numeric) and study.decomposition.method != "sparse",
    }
    sample = f"This is a sample: {len(rows):,} of the {view.total:,} rows, drawn at random, with the oddest among them."
    holds = " ".join(_holdings(extract, plan, len(titles), [label["name"] for label in labels]))
    return Explorer(data, holds, sample * (len(rows) < view.total))


def _distances(findings: Findings, extract: Extract) -> Iterator[tuple[str, Array, float | None, float | None]]:
    """Each with its limit, and any other for the rows that were left out of the fit."""
    view, limits = extract.view, findings.whole.limits
    yield "T²", view.t2, limits.t2, limits.t2_new
    if limits.q:
        yield "Q", view.q, limits.q, limits.q_new
    if findings.decomposition.method == "robust":
        pca = cast("RobustDecomposition", findings.study.focus)
        yield "Score distance", view.t2**0.5, pca.score_cutoff, None
        if limits.q:
            yield "Orthogonal distance", view.q**0.5, pca.orthogonal_cutoff, None


def _scores(findings: Findings, extract: Extract) -> tuple[list[str], Array]:
    """Rotated components follow those that they were made from, so that both outlast the rest if room is short."""
    pca, scores = findings.decomposition, extract.view.scores[extract.rows]
    titles = [drawing.axis_title(pca, j) for j in range(pca.k)]
    if rotation := findings.rotation:
        k = len(rotation.score_map)
        scores = np.hstack([scores[:, :k], scores[:, :k] @ rotation.score_map, scores[:, k:]])
        shares = zip(component_names(k, "RC"), rotation.variance_ratios, strict=False)
        titles[k:k] = [f"{name} ({share:.1%})" for name, share in shares]
    return titles, scores


def _labels(extract: Extract, color: str | None, parcel: Parcel) -> Iterator[dict[str, Any]]:
    """Those that there is room for: the one that colours the rows, the one that names them, and then the others."""
    view, reserved = extract.view, (1 - LABELS_SHARE) * parcel.room
    first = [name for name in (color, view.study.dataset.naming_label) if name and name in view.labels.columns]
    for name in dict.fromkeys([*first, *view.labels.columns]):
        label, part = _label(extract, name)
        if packing.size(part) <= parcel.room - reserved:
            yield {"name": name, **label, "values": parcel.add(part)}


def _label(extract: Extract, name: str) -> tuple[dict[str, Any], Part]:
    view, rows, use = extract.view, extract.rows, extract.view.study.dataset.uses.get(name)
    if use != "number" and view.labels[name].n_unique() > MOST_GROUPS:
        return {"isText": True}, packing.text(_tidied(label_text(view.labels[name].gather(rows))))
    colouring = view.colouring(name)
    assert colouring is not None
    if colouring.groups is None:
        return {}, packing.numbers(colouring.values[rows])
    return {"groups": _tidied(pl.Series(colouring.groups))}, packing.numbers(colouring.values[rows])


def _tidied(text: pl.Series) -> list[str]:
    """Times without their empty ends."""
    return text.str.replace(r"^(\d{4}-\d\d-\d\d(?: [\d:]{8})??)(?: 00:00:00)?\.0+$", "$1").to_list()


def _plan(scores: Array, extract: Extract, room: int) -> Plan:
    """Digits go first. Then components and variables go from the end, with a third of the room kept for components."""
    k, d, share = scores.shape[1], len(extract.variables), 0.97 * max(room, 0)
    for steps in (EXACT, FINE, COARSE, ROUGH):
        component = packing.size_per_column(scores, max(steps, COARSE))
        variable = (
            sum(
                packing.size_per_column(each, steps)
                for each in (extract.values, extract.analysed, extract.is_estimated)
            )
            + 6
        )  # with its name
        # Digits beyond those that anybody reads are not worth a large file.
        if k * component + d * variable <= share / (4 if steps == EXACT else 1):
            return Plan(steps, k, d)
    share -= SHARP * component / 3
    components = min(k, max(SHARP, int(max(share / 3, share - d * variable) / component)))
    return Plan(ROUGH, components, min(d, max(1, int((share - components * component) / variable))))


def _holdings(extract: Extract, plan: Plan, components: int, labels: list[str]) -> Iterator[str]:
    view, numeric = extract.view, len(extract.view.study.dataset.names)
    rows = f"all {view.total:,} rows"
    if len(extract.rows) < view.total:
        rows = f"a sample of {len(extract.rows):,} of the {view.total:,} rows"
    held = [
        "their scores" + f" on the first {plan.components} of {components} components" * (plan.components < components)
    ]
    if plan.variables < numeric:
        held.append(f"their values of the {plan.variables:,} most telling of {numeric:,} variables")
    elif numeric:
        held.append(f"their values of {'all ' * (numeric > 1)}{counted(numeric, 'variable')}")
    held += [f"the column{'s' * (len(labels) > 1)} {names(labels, 12)}"] * bool(labels)
    yield f"For {rows} it has {', '.join(held[:-1])}{', and ' * (len(held) > 1)}{held[-1]}."
    if plan.steps < EXACT:
        yield f"Numbers are rounded to steps of at most 1/{plan.steps:,.0f} of their column's spread."
    if others := [name for name in view.labels.columns if name not in labels]:
        yield f"There was no room for {names(others, 12)}."
    if len(extract.estimates.rows) and plan.variables < numeric:
        yield "It also lists estimates of missing values."
    yield "Share it as you would the data."
