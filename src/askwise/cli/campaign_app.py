"""The campaign commands and their options. The work is imported only once a command runs, so that help is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from askwise.campaign.options import RunRequest
from askwise.cli import options as o
from askwise.core.errors import InputError
from askwise.core.options import FIXED_AT_NEW, BatchRequest, Compute, Modelling, Options, Reading, declared

app = typer.Typer(
    help="Keep a record of asks and answers over many rounds.", no_args_is_help=True, rich_markup_mode=None
)


def _only(kind: type[Options], *names: str) -> o.Without:
    return o.Without(" ".join(own.name for own in declared([kind], without=names)))


File = Annotated[Path, Argument(metavar="FILE", help="The campaign file.")]
Task = Annotated[Reading, _only(Reading, "task")]
OwnModel = Annotated[str | None, Option(metavar="NAME", help="Another model than the campaign's, or module:object.")]


@o.command(app)
def new(
    file: File,
    table: o.Table,
    inputs: Annotated[o.Inputs, _only(o.Inputs, "target")],
    reading: Annotated[Reading, o.Without("as_run")],
    modelling: Modelling,
    request: Annotated[BatchRequest, _only(BatchRequest, "goal", "cost")],
    hit: Annotated[
        float | None, Option(metavar="VALUE", help="What makes a hit.  [default: among the ten best]")
    ] = None,
    control: Annotated[
        list[str] | None, Option(metavar="ROWS", help="Ids or row numbers to put in every batch.")
    ] = None,
) -> None:
    """Start a campaign from a table."""
    from askwise.cli import campaign

    campaign.new(file, table, inputs.target, reading, modelling, request, hit, control or ())


@o.command(app)
def ask(
    file: File,
    request: Annotated[BatchRequest, o.Without("goal cost")],
    reading: Task,
    compute: Compute,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="A table, or .json for Label Studio.")
    ] = None,
    plate: Annotated[int | None, Option(metavar="WELLS", help="Give each row a well on plates of this size.")] = None,
    again: Annotated[bool, Option("--again", help="Write an earlier batch again, and pick nothing.")] = False,
    round: Annotated[int | None, Option(metavar="N", min=1, help="Which, for --again.  [default: the latest]")] = None,
    model: OwnModel = None,
) -> None:
    """Pick and record the next batch."""
    from askwise.cli import campaign

    if again:
        campaign.ask_again(file, round, output)
    elif round:
        raise InputError("--round names the batch to write again. Add --again.")
    else:
        campaign.ask(file, model, request, reading, compute, plate, output)


@o.command(app)
def tell(
    file: File,
    reading: Annotated[Reading, o.Without(" ".join(FIXED_AT_NEW))],
    results: Annotated[
        list[Path] | None, Argument(metavar="[RESULTS]", help="Filled-in batches, or Label Studio exports.")
    ] = None,
    row: Annotated[str | None, Option(metavar="ID", help="In place of a file, one row's id or number.")] = None,
    value: Annotated[
        list[str] | None, Option(metavar="[COL=]VALUE", help="That row's result, or one for each target.")
    ] = None,
    round: Annotated[int | None, Option(metavar="N", min=1, help="Its round, if the row was in several.")] = None,
    correction: Annotated[bool, Option("--correction", help="These values replace the earlier ones.")] = False,
) -> None:
    """Record results."""
    from askwise.cli import campaign

    if results and row is None and not value and not round:
        campaign.tell(file, results, reading, correction)
    elif row is not None and value and not results:
        campaign.tell_row(file, row, value, round, reading, correction)
    else:
        raise InputError("Give either files of results, or one row's result with --row and --value.")


@o.command(app)
def withdraw(
    file: File,
    row: Annotated[str, Argument(metavar="ROW", help="The row's id or number.")],
    target: Annotated[str | None, Option(metavar="COL", help="Only this target's.")] = None,
    round: Annotated[int | None, Option(metavar="N", min=1, help="Only this round's.")] = None,
) -> None:
    """Take back a row's results."""
    from askwise.cli import campaign

    campaign.withdraw(file, row, target, round)


@o.command(app)
def status(file: File, outputs: Annotated[o.Outputs, _only(o.Outputs, "json")]) -> None:
    """Show the progress, and whether to go on."""
    from askwise.cli import campaign

    campaign.status(file, outputs.json)


@o.command(app)
def add(
    file: File, table: o.Table, reading: Annotated[Reading, o.Without(" ".join([*FIXED_AT_NEW, "as_run"]))]
) -> None:
    """Bring new candidates."""
    from askwise.cli import campaign

    campaign.add(file, table, reading)


@o.command(app)
def release(
    file: File,
    rows: Annotated[
        list[str] | None, Argument(metavar="[ROWS]", help="Ids or row numbers.  [default: all pending]")
    ] = None,
    skip: Annotated[bool, Option("--skip", help="Never offer them again.")] = False,
) -> None:
    """Free rows that will not be measured."""
    from askwise.cli import campaign

    campaign.release(file, rows or None, skip)


@o.command(app)
def export(file: File, outputs: Annotated[o.Outputs, _only(o.Outputs, "output")]) -> None:
    """Give the whole table back, with its results."""
    from askwise.cli import campaign

    campaign.export(file, outputs.output)


@o.command(app)
def report(
    file: File,
    output: Annotated[Path | None, Option("--output", "-o", metavar="PAGE", help="[default: beside the file]")] = None,
    model: OwnModel = None,
) -> None:
    """Write a web page about the campaign."""
    from askwise.cli import campaign

    campaign.report(file, model, output or file.with_name(file.name + ".html"))


@o.command(app)
def run(
    file: File,
    teacher: Annotated[str, Option(metavar="COMMAND", help="A program that speaks JSON lines, or module:function.")],
    request: RunRequest,
    reading: Task,
    timeout: o.Timeout = None,
    model: OwnModel = None,
) -> None:
    """Ask, call a teacher and tell, until a limit is reached."""
    from askwise.cli import campaign

    campaign.run(file, model, teacher, request, reading, timeout)
