"""The commands. Their work is in `commands`, imported late so that --help is quick."""

import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from .. import __version__
from ..errors import EigenlensError
from ..report.text import printable
from . import options as o

ERROR_STATUS = 2  # 1 is kept for `monitor` finding odd rows

app = typer.Typer(
    help="Principal component analysis of a table. Try: eigenlens fit example:iris",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"eigenlens {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def fit(
    context: typer.Context,
    file: o.File,
    components: o.Count = None,
    standardize: o.Standardize = True,
    missing: o.Missing = None,
    rotate: o.Rotate = None,
    confidence: o.Confidence = 0.95,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    labels: o.Labels = None,
    weights: o.Weights = None,
    scores: o.Scores = None,
    filled: o.Filled = None,
    model: o.ModelOut = None,
    report: o.Report = None,
    plots: o.PlotFolder = None,
    plot_format: o.PlotFormat = o.Format.png,
    color: o.Colour = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    skip: o.Skip = None,
    sheet: o.Sheet = None,
    gap_markers: o.Markers = None,
    transpose: o.Transpose = False,
) -> None:
    """Find the principal components of a table, and summarise them."""
    from . import commands

    commands.fit(context.params)


@app.command()
def transform(
    context: typer.Context,
    model: o.ModelFile,
    file: o.File,
    output: o.ScoresOut = "-",
    missing: o.Missing = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    skip: o.Skip = None,
    sheet: o.Sheet = None,
    gap_markers: o.Markers = None,
    transpose: o.Transpose = False,
) -> None:
    """Score new rows with a saved model."""
    from . import commands

    commands.transform(context.params)


@app.command()
def monitor(
    context: typer.Context,
    model: o.ModelFile,
    file: o.File,
    output: o.OddRowsOut = None,
    as_json: o.Json = False,
    missing: o.Missing = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    skip: o.Skip = None,
    sheet: o.Sheet = None,
    gap_markers: o.Markers = None,
    transpose: o.Transpose = False,
) -> None:
    """List the rows over a saved model's limits. Exits with 0 if there are none, 1 if there are some, 2 on an error."""
    from . import commands

    raise typer.Exit(1 if commands.monitor(context.params) else 0)


@app.command()
def explain(
    context: typer.Context,
    file: o.File,
    components: o.Count = None,
    standardize: o.Standardize = True,
    missing: o.Missing = None,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    labels: o.Labels = None,
    weights: o.Weights = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    skip: o.Skip = None,
    sheet: o.Sheet = None,
    gap_markers: o.Markers = None,
    transpose: o.Transpose = False,
) -> None:
    """Walk through the method with a table's own numbers."""
    from . import commands

    commands.explain(context.params)


def _fail(message: str) -> NoReturn:
    print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(ERROR_STATUS)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that unfinished outputs are removed
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="eigenlens")
        finally:
            sys.stdout.flush()
    except EigenlensError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Keep fewer components or columns, or use a larger machine.")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would try to flush it again
        _fail(f"{error.filename or 'Reading or writing failed'}: {error.strerror or error}.")
