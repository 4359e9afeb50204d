"""The commands and their options. The work is imported only once a command runs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import askwise
from askwise.cli import options as o
from askwise.core.errors import AskwiseError

app = typer.Typer(
    help="askwise tells you which examples to label next.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"askwise {askwise.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _run(command: str, arguments: dict[str, object]) -> None:
    from askwise.cli import commands

    commands.run(command, arguments)


@app.command()
def pick(
    table: o.Table,
    target: o.Target,
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many rows to pick.")] = 96,
    output: o.Output = None,
    results: o.Results = None,
    pool: o.Pool = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Features = None,
    group: o.Group = None,
    task: o.Task = None,
    goal: Annotated[str, Option(metavar="G", help="learn: lower the model's error everywhere.")] = "learn",
    model: o.Model = "blend",
    method: Annotated[str, Option(metavar="M", help=o.METHOD_HELP)] = "localised",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Choose the rows to measure next."""
    _run("pick", locals())


@app.command()
def predict(
    table: o.Table,
    target: o.Target,
    output: o.Output = None,
    level: Annotated[float, Option(metavar="P", help="The share of measurements that intervals should hold.")] = 0.9,
    results: o.Results = None,
    pool: o.Pool = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Features = None,
    group: o.Group = None,
    task: o.Task = None,
    model: o.Model = "blend",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Predict every row, with intervals or class probabilities."""
    _run("predict", locals())


@app.command()
def simulate(
    table: o.Table,
    target: o.Target,
    n: Annotated[int | None, Option("-n", metavar="N", min=1, help="The batch size.  [default: up to 64]")] = None,
    start: Annotated[int | None, Option(metavar="N", min=1, help="Random labels first.  [default: a batch]")] = None,
    rounds: Annotated[int, Option(metavar="N", min=1, help="How many batches to pick.")] = 7,
    seeds: Annotated[int, Option(metavar="N", min=1, help="How many replays of each method.")] = 5,
    method: Annotated[list[str] | None, Option(metavar="M", help=f"To compare with random: {o.METHOD_HELP}")] = None,
    output: o.Output = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the curves in a .png, .svg or .pdf file.")] = None,
    results: o.Results = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Features = None,
    group: o.Group = None,
    task: o.Task = None,
    model: o.Model = "blend",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Replay a labelled table, and count the labels saved."""
    _run("simulate", locals())


@app.command()
def audit(
    table: o.Table,
    target: o.Target,
    output: o.Output = None,
    results: o.Results = None,
    pool: o.Pool = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Features = None,
    group: o.Group = None,
    task: o.Task = None,
    model: o.Model = "blend",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Rank the labels that are worth checking again."""
    _run("audit", locals())


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where to leave the files.")] = Path("askwise-demo"),
) -> None:
    """See it work on handwritten digits, and get a table to try."""
    from askwise.cli.demo import run_demo

    run_demo(folder)


def spread_files(arguments: list[str]) -> list[str]:
    """Let ``--results a.csv b.csv``, which is what a shell makes of ``--results *.csv``, name several files.

    >>> spread_files(["pick", "t.csv", "--results", "a.csv", "b.csv", "-n", "8"])
    ['pick', 't.csv', '--results', 'a.csv', '--results', 'b.csv', '-n', '8']
    """
    if len(arguments) < 2 or arguments[1].startswith("-"):
        return arguments  # the table comes later, and must not be taken for one of the files
    spread: list[str] = []
    for argument in arguments:
        if len(spread) > 1 and spread[-2] in ("--results", "--pool") and not argument.startswith("-"):
            spread.append(spread[-2])
        spread.append(argument)
    return spread


def main(arguments: list[str] | None = None) -> None:
    try:
        app(spread_files(sys.argv[1:] if arguments is None else arguments), prog_name="askwise")
    except AskwiseError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
