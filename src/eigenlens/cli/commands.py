"""What each command does with its options."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from ..analysis import rows
from ..analysis.findings import Findings
from ..analysis.request import Request
from ..analysis.roles import Choice
from ..analysis.saved import SavedModel, load
from ..analysis.study import Study, run
from ..errors import EigenlensError
from ..io import table
from ..io.opening import open_table
from ..io.outputs import Outputs
from ..io.writers import Labelled, as_text, suffix_of, write_rows
from ..report import summary, text

Options = Mapping[str, Any]
SHOWN_ODD_ROWS = 40


def _reading(options: Options) -> table.Reading:
    given = {
        name: options[name] for name in ("decimal", "encoding", "header", "skip", "sheet", "gap_markers", "transpose")
    }
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(options["separator"], options["separator"])
    return table.Reading.of(separator=separator, **given)


def _count(words: str | None) -> int | float | str | None:
    for kind in (int, float):
        try:
            return None if words is None else float(words[:-1]) / 100 if words.endswith("%") else kind(words)
        except ValueError:
            continue
    return words


def _request(options: Options) -> Request:
    columns, exclude, labels = (tuple(options[key] or ()) for key in ("columns", "exclude", "labels"))
    return Request(
        _count(options["components"]),
        options["standardize"],
        missing=options["missing"] or "impute",
        rotate=options.get("rotate"),
        confidence=options.get("confidence", 0.95),
        choice=Choice(columns, exclude, labels, options["weights"]),
        reading=_reading(options),
        device=options.get("device"),
        scheduler=options.get("scheduler"),
    )


@contextmanager
def _progress() -> Iterator[None]:
    """On a terminal, a bar for each pass over the file. Work that is done within a second shows none."""
    if not sys.stderr.isatty():
        yield
        return
    from threading import Timer

    from rich.console import Console
    from rich.progress import Progress

    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, passes = display.add_task("Working", total=None), [1]

    def advance(done: float) -> None:
        passes[0] += done < display.tasks[0].completed
        display.update(task, total=1.0, completed=min(done, 0.999), description=f"Reading (pass {passes[0]})")

    timer, token = Timer(1.0, display.start), table.progress.set(advance)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if display.live.is_started:
            display.stop()
        table.progress.reset(token)


def _say(words: str) -> None:
    try:
        "█…λ×".encode(sys.stdout.encoding)
    except UnicodeEncodeError:
        words = words.translate(
            {
                **dict.fromkeys(map(ord, "▏▎▍▌▋▊▉")),
                **str.maketrans({"█": "#", "…": "...", "λ": "L", "×": "*", "²": "2"}),
            }
        )
    print(words)


def fit(options: Options) -> None:
    request, targets = _request(options), [options[key] for key in ("scores", "filled", "model", "report")]
    for path in filter(None, targets[:2]):
        suffix_of(path)
    if "-" in targets[2:] or (targets.count("-") + options["as_json"] > 1):
        raise EigenlensError("Only one of --scores, --filled and --json can go to standard output. Name a file.")
    with _progress():
        source = open_table(options["file"], request.reading)
        with Outputs(source.paths) as outputs:
            outputs.check(*(target for target in targets if target != "-"))
            findings = Findings(run(source, request))
            result = json.dumps(findings.to_dict()) if options["as_json"] else summary.summarize(findings)
            _write_outputs(findings, options, outputs)
    if "-" not in targets:
        written = [name for name in outputs.names if not options["plots"] or not os.path.isabs(name) or name in targets]
        written += [options["plots"]] if options["plots"] else []
        _say(
            result
            + ("\n\n" + text.paragraph(f"Wrote {', '.join(written)}") if written and not options["as_json"] else "")
        )


def _write_outputs(findings: Findings, options: Options, outputs: Outputs) -> None:
    if options["scores"]:
        findings.write_scores(options["scores"], outputs)
    if options["filled"]:
        rows.write(findings.study, rows.filled(findings.study), options["filled"], outputs)
    if options["model"]:
        findings.saved.write(options["model"], outputs)
    if options["report"] or options["plots"]:
        from ..report.page import write_report
        from ..report.plots import Plots

        plots = Plots(findings, options["color"])
        if options["plots"]:
            plots.write(options["plots"], str(options["plot_format"]), outputs)
        if options["report"]:
            write_report(plots, options["report"], outputs)


@contextmanager
def _applied(options: Options) -> Iterator[tuple[SavedModel, Study, Outputs]]:
    model = load(options["model"])
    with _progress():
        study = model.applied_to(options["file"], _reading(options), options["missing"])
        with Outputs([Path(options["model"]).expanduser(), *study.dataset.table.paths]) as outputs:
            yield model, study, outputs
    for title, what in summary.left_out(study):
        print(f"{title} {what}", file=sys.stderr)
    for note in study.dataset.table.skipped:
        print(text.printable(f"{study.dataset.table.name}: {note}"), file=sys.stderr)


def transform(options: Options) -> None:
    with _applied(options) as (model, study, outputs):
        rows.write(study, model.scores(study), options["output"], outputs)


def monitor(options: Options) -> int:
    """The number of odd rows."""
    shown: list[pl.DataFrame] = []
    count = 0
    with _applied(options) as (model, study, outputs):

        def batches() -> Iterator[Labelled]:
            nonlocal count
            for results in model.odd_rows(study):
                labelled = rows.labelled(study, results, with_places=True)
                if options["as_json"] or count < SHOWN_ODD_ROWS:
                    shown.append(labelled.joined())
                count += labelled.values.height
                yield labelled

        if options["output"]:
            write_rows(batches(), options["output"], outputs)
        else:
            for _ in batches():
                pass
    odd, limits, total = pl.concat(shown), model.limits, study.dataset.tally.rows
    if options["as_json"]:
        bounds = {name: value for name in ("confidence", "t2_new", "q_new") if (value := getattr(limits, name))}
        print(
            json.dumps({"rows": total, "over_limit": count, "limits": bounds, "odd_rows": odd.to_dicts()}, default=str)
        )
    elif options["output"] != "-":
        _say(_monitor_text(study, model, odd, count))
    return count


def _monitor_text(study: Study, model: SavedModel, odd: pl.DataFrame, count: int) -> str:
    limits, total = model.limits, study.dataset.tally.rows
    bounds = [f"{name} {text.number(value)}" for name, value in (("T²", limits.t2_new), ("Q", limits.q_new)) if value]
    chance = total * (1 - limits.confidence ** len(bounds))
    opening = (
        f"{study.dataset.table.name}: {count:,} of {text.counted(total, 'row')} over a {100 * limits.confidence:g}% "
        "limit "
        f"({', '.join(bounds)}). About {chance:,.{1 if chance < 10 else 0}f} would be by chance."
    )
    parts = [
        text.paragraph(opening),
        *(text.paragraph(f"There is no Q limit: {limits.absent[key]}.") for key in ["q_new"] if key in limits.absent),
    ]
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


def explain(options: Options) -> None:
    from ..report.steps import explain as steps

    with _progress():
        words = steps(run(options["file"], _request(options)))
    _say(words)
