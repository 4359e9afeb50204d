"""The campaign commands and their options."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer
from typer import Argument, Option

from askwise.cli import options as o
from askwise.core.options import BatchRequest, Compute, Modelling, Reading

app = typer.Typer(
    help="Keep a record of asks and answers over many rounds.", no_args_is_help=True, rich_markup_mode=None
)

File = Annotated[Path, Argument(metavar="FILE", help="The campaign file.")]
Task = Annotated[str | None, Option("--task", metavar="T", help="regression or classification, where it is unclear.")]
OwnModel = Annotated[str | None, Option(metavar="NAME", help="Another model than the campaign's, or module:object.")]


def _run(command: str, arguments: dict[str, Any]) -> None:
    from askwise.cli import campaign

    campaign.run(command, SimpleNamespace(**arguments))


@o.command(app)
def new(
    file: File,
    table: o.Table,
    inputs: Annotated[o.Inputs, o.Without("results pool")],
    reading: Reading,
    modelling: Modelling,
    request: Annotated[BatchRequest, o.Without("n explore method spend max_per require include exclude")],
    hit: Annotated[
        float | None, Option(metavar="VALUE", help="What makes a hit.  [default: among the ten best]")
    ] = None,
    control: Annotated[
        list[str] | None, Option(metavar="ROWS", help="Ids or row numbers to put in every batch.")
    ] = None,
) -> None:
    """Start a campaign from a table."""
    _run("new", locals())


@o.command(app)
def ask(
    file: File,
    request: Annotated[BatchRequest, o.Without("goal cost")],
    compute: Compute,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="A table, or .json for Label Studio.")
    ] = None,
    plate: Annotated[int | None, Option(metavar="WELLS", help="Give each row a well on plates of this size.")] = None,
    again: Annotated[bool, Option("--again", help="Write an earlier batch again, and pick nothing.")] = False,
    round: Annotated[int | None, Option(metavar="N", min=1, help="Which, for --again.  [default: the latest]")] = None,
    model: OwnModel = None,
    task: Task = None,
) -> None:
    """Pick and record the next batch."""
    _run("ask", locals())


@app.command()
def tell(
    file: File,
    results: Annotated[list[Path], Argument(metavar="RESULTS", help="Filled-in batches, or Label Studio exports.")],
    correction: Annotated[bool, Option("--correction", help="These values replace the earlier ones.")] = False,
    non_numeric: Annotated[str | None, Option(metavar="HOW", help="As for new.")] = None,
    task: Task = None,
) -> None:
    """Record results."""
    _run("tell", locals())


@app.command()
def status(file: File, json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False) -> None:
    """Show the progress, and whether to go on."""
    _run("status", locals())


@app.command()
def add(file: File, table: o.Table) -> None:
    """Bring new candidates."""
    _run("add", locals())


@app.command()
def release(
    file: File,
    rows: Annotated[
        list[str] | None, Argument(metavar="[ROWS]", help="Ids or row numbers.  [default: all pending]")
    ] = None,
    skip: Annotated[bool, Option("--skip", help="Never offer them again.")] = False,
) -> None:
    """Free rows that will not be measured."""
    _run("release", locals())


@app.command()
def export(
    file: File, output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="A table file.")] = None
) -> None:
    """Give the whole table back, with its results."""
    _run("export", locals())


@app.command()
def report(
    file: File,
    output: Annotated[Path | None, Option("--output", "-o", metavar="PAGE", help="[default: beside the file]")] = None,
    model: OwnModel = None,
) -> None:
    """Write a web page about the campaign."""
    _run("report", locals())


@app.command()
def run(
    file: File,
    teacher: Annotated[str, Option(metavar="COMMAND", help="A program that speaks JSON lines, or module:function.")],
    budget: Annotated[int | None, Option(metavar="N", min=1, help="Stop after this many calls in all.")] = None,
    error: Annotated[float | None, Option(metavar="E", help="Stop once the error on new rows is this low.")] = None,
    hits: Annotated[int | None, Option(metavar="N", min=1, help="Stop at this many hits.")] = None,
    n: Annotated[int | None, Option("-n", metavar="N", min=1, help="The batch size.  [default: grows]")] = None,
    workers: Annotated[int, Option(metavar="N", min=1, help="How many teachers work at once.")] = 1,
    timeout: o.Timeout = None,
    model: OwnModel = None,
    task: Task = None,
) -> None:
    """Ask, call a teacher and tell, until a limit is reached."""
    _run("run", locals())
