"""The commands and their options. The work is in `commands`, imported late so that --help is quick."""

import os
import signal
import sys
from enum import StrEnum
from typing import Annotated, NoReturn

import typer

from .. import __version__
from ..errors import EigenlensError
from ..report.text import printable

ERROR_STATUS = 2  # 1 is kept for `monitor` finding odd rows

app = typer.Typer(
    help="Principal component analysis of a table. Try: eigenlens fit example:iris",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Gaps(StrEnum):
    impute = "impute"
    drop = "drop"
    raise_ = "raise"


class Method(StrEnum):
    varimax = "varimax"
    promax = "promax"


class Format(StrEnum):
    png = "png"
    svg = "svg"
    pdf = "pdf"


def _option(panel: str, help: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


COLUMNS, METHOD, OUTPUT, READING = "Columns", "Method", "Output", "Reading the file (worked out by default)"
File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, xlsx, Parquet (a file, folder or glob), Arrow, .npy, .npz, .mtx or .h5ad; - for standard input; "
        "or example:iris, example:wine, example:usarrests, example:airquality.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --model.")]
Count = Annotated[
    str | None,
    _option(
        METHOD,
        "Components to keep: a number, a fraction of the variance such as 0.9, or kaiser, broken-stick, parallel, mle, gavish-donoho, cv. Default: enough for 95%.",
        "-k",
        "--components",
        metavar="N|FRACTION|RULE",
    ),
]
Standardize = Annotated[
    bool,
    _option(
        METHOD, "Give each column the same weight, whatever its units (the default).", "--standardize/--no-standardize"
    ),
]
Missing = Annotated[
    Gaps | None,
    _option(
        METHOD,
        "Estimate gaps, drop their rows, or refuse them. Default: impute, or as the model was fitted.",
        "--missing",
    ),
]
Columns = Annotated[
    list[str] | None,
    _option(COLUMNS, "Analyse this column, and only those named so. Repeatable.", "--column", metavar="NAME"),
]
Exclude = Annotated[
    list[str] | None, _option(COLUMNS, "Leave this column out. Repeatable.", "--exclude", metavar="NAME")
]
Labels = Annotated[
    list[str] | None,
    _option(
        COLUMNS, "Carry this column into scores and plots without analysing it. Repeatable.", "--label", metavar="NAME"
    ),
]
Weights = Annotated[
    str | None, _option(COLUMNS, "A column that counts repeats of each row.", "--weights", metavar="NAME")
]
Json = Annotated[bool, _option(OUTPUT, "Print one JSON object instead of text.", "--json")]
Separator = Annotated[
    str | None, _option(READING, "One character, or tab or space.", "--separator", "--sep", metavar="CHAR")
]
Decimal = Annotated[str | None, _option(READING, "The decimal mark: . or ,", "--decimal", metavar="CHAR")]
Encoding = Annotated[str | None, _option(READING, "Such as cp1250 or shift_jis.", "--encoding", metavar="NAME")]
Header = Annotated[bool | None, _option(READING, "Whether the first row names the columns.", "--header/--no-header")]
Skip = Annotated[int | None, _option(READING, "Lines above the table.", "--skip", metavar="N")]
Sheet = Annotated[str | None, _option(READING, "A worksheet, by name or by number from 1.", "--sheet", metavar="NAME")]
Markers = Annotated[
    list[str] | None,
    _option(READING, "A further way that gaps are written, such as -999. Repeatable.", "--na", metavar="TEXT"),
]
Transpose = Annotated[bool, _option(READING, "The file has one row for each variable.", "--transpose")]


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
    context: typer.Context, file: File, components: Count = None, standardize: Standardize = True, missing: Missing = None,
    rotate: Annotated[Method | None, _option(METHOD, "Rotate the kept components.", "--rotate")] = None,
    confidence: Annotated[float, _option(METHOD, "Of the limits for odd rows. Default: 0.95.", "--confidence", metavar="P")] = 0.95,
    device: Annotated[str | None, _option(METHOD, "Stream the rows through a PyTorch device, such as cuda.", "--device", metavar="NAME")] = None,
    scheduler: Annotated[str | None, _option(METHOD, "Fit on a Dask cluster whose workers see the file.", "--scheduler", metavar="ADDRESS")] = None,
    columns: Columns = None, exclude: Exclude = None, labels: Labels = None, weights: Weights = None,
    scores: Annotated[str | None, _option(OUTPUT, "Write the scores: .csv, .tsv, .parquet, .xlsx or .npy.", "--scores", metavar="OUT")] = None,
    filled: Annotated[str | None, _option(OUTPUT, "Write the table with its gaps estimated.", "--filled", metavar="OUT")] = None,
    model: Annotated[str | None, _option(OUTPUT, "Save the model, for transform and monitor.", "--model", metavar="OUT.npz")] = None,
    report: Annotated[str | None, _option(OUTPUT, "Write a report that opens in any browser.", "--report", metavar="OUT.html")] = None,
    plots: Annotated[str | None, _option(OUTPUT, "Save the plots in a folder.", "--plots", metavar="FOLDER")] = None,
    plot_format: Annotated[Format, _option(OUTPUT, "Default: png.", "--plot-format")] = Format.png,
    color: Annotated[str | None, _option(OUTPUT, "The column that colours the rows in plots.", "--color", metavar="NAME")] = None,
    as_json: Json = False, separator: Separator = None, decimal: Decimal = None, encoding: Encoding = None,
    header: Header = None, skip: Skip = None, sheet: Sheet = None, gap_markers: Markers = None, transpose: Transpose = False,
) -> None:  # fmt: skip
    """Find the principal components of a table, and summarise them."""
    from . import commands

    commands.fit(context.params)


@app.command()
def transform(
    context: typer.Context, model: ModelFile, file: File,
    output: Annotated[str, _option(OUTPUT, "A .csv, .tsv, .parquet, .xlsx or .npy file. Default: CSV on standard output.", "-o", "--output", metavar="OUT")] = "-",
    missing: Missing = None, separator: Separator = None, decimal: Decimal = None, encoding: Encoding = None,
    header: Header = None, skip: Skip = None, sheet: Sheet = None, gap_markers: Markers = None, transpose: Transpose = False,
) -> None:  # fmt: skip
    """Score new rows with a saved model."""
    from . import commands

    commands.transform(context.params)


@app.command()
def monitor(
    context: typer.Context, model: ModelFile, file: File,
    output: Annotated[str | None, _option(OUTPUT, "Also write all the odd rows to a file.", "-o", "--output", metavar="OUT")] = None,
    as_json: Json = False, missing: Missing = None, separator: Separator = None, decimal: Decimal = None, encoding: Encoding = None,
    header: Header = None, skip: Skip = None, sheet: Sheet = None, gap_markers: Markers = None, transpose: Transpose = False,
) -> None:  # fmt: skip
    """List the rows over a saved model's limits. Exits with 0 if there are none, 1 if there are some, 2 on an error."""
    from . import commands

    raise typer.Exit(1 if commands.monitor(context.params) else 0)


@app.command()
def explain(
    context: typer.Context, file: File, components: Count = None, standardize: Standardize = True, missing: Missing = None,
    columns: Columns = None, exclude: Exclude = None, labels: Labels = None, weights: Weights = None,
    separator: Separator = None, decimal: Decimal = None, encoding: Encoding = None, header: Header = None,
    skip: Skip = None, sheet: Sheet = None, gap_markers: Markers = None, transpose: Transpose = False,
) -> None:  # fmt: skip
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
