"""The commands and their options. The work is imported only once a command runs, so that help is instant."""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer
from typer import Argument, Option

from askwise.cli import campaign_app
from askwise.cli import options as o
from askwise.core.errors import AskwiseError
from askwise.core.options import BatchRequest, Compute, Modelling, Reading
from askwise.core.version import VERSION
from askwise.stream.options import Streaming, Teaching

app = typer.Typer(
    help="askwise tells you which examples to label next.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(campaign_app.app, name="campaign")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"askwise {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@o.command(app)
def pick(
    table: o.Table,
    inputs: o.Inputs,
    outputs: o.Outputs,
    request: BatchRequest,
    reading: Reading,
    modelling: Modelling,
    compute: Compute,
) -> None:
    """Choose the rows to measure next."""
    from askwise.cli import commands
    from askwise.cli.job import Job

    commands.pick(Job(table, inputs, outputs, reading, modelling, compute), request)


@o.command(app)
def fit(
    table: o.Table,
    inputs: o.Inputs,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The file to write, such as model.askwise.")
    ],
    outputs: Annotated[o.Outputs, o.Without("output report")],
    reading: Reading,
    modelling: Modelling,
    compute: Compute,
) -> None:
    """Fit a model, and save it for `askwise predict --state` and for Python."""
    from askwise.cli import commands
    from askwise.cli.job import Job

    commands.fit(Job(table, inputs, outputs, reading, modelling, compute), output)


@o.command(app)
def predict(
    table: o.Table,
    inputs: o.Inputs,
    outputs: Annotated[o.Outputs, o.Without("report")],
    reading: Reading,
    modelling: Modelling,
    compute: Compute,
    state: Annotated[Path | None, Option(metavar="FILE", help="Use a saved model, a campaign's or a stream's.")] = None,
    level: Annotated[float, Option(metavar="P", help="The share of measurements that intervals should hold.")] = 0.9,
) -> None:
    """Predict every row, with intervals or class probabilities."""
    from askwise.cli import predictions
    from askwise.cli.job import Job

    job = Job(table, inputs, outputs, reading, modelling, compute)
    if state is None:
        predictions.fit_and_predict(job, level)
    else:
        predictions.predict_from(state, job, level)


@o.command(app)
def stream(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table, or - for CSV on standard input.")],
    inputs: Annotated[o.Inputs, o.Without("results pool")],
    outputs: Annotated[o.Outputs, o.Without("report")],
    teaching: Teaching,
    streaming: Streaming,
    reading: Annotated[Reading, o.Without("group as_run")],
) -> None:
    """Learn row by row, and call a teacher only where it is needed."""
    from askwise.cli.stream import run_stream

    run_stream(table, inputs.target, outputs, teaching, streaming, reading)


@o.command(app)
def simulate(
    table: o.Table,
    inputs: Annotated[o.Inputs, o.Without("pool")],
    outputs: o.Outputs,
    reading: Reading,
    modelling: Modelling,
    compute: Compute,
    n: Annotated[int | None, Option("-n", metavar="N", min=1, help="The batch size.  [default: up to 64]")] = None,
    start: Annotated[int | None, Option(metavar="N", min=1, help="Random labels first.  [default: a batch]")] = None,
    rounds: Annotated[int, Option(metavar="N", min=1, help="How many batches to pick.")] = 7,
    seeds: Annotated[int, Option(metavar="N", min=1, help="How many replays of each method.")] = 5,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the curves in a .png, .svg or .pdf file.")] = None,
    method: Annotated[list[str] | None, Option(metavar="M", help="To compare with random picks; as for pick.")] = None,
) -> None:
    """Replay a labelled table, and count the labels saved."""
    from askwise.cli import commands
    from askwise.cli.job import Job

    methods = [name.strip() for names in method or [BatchRequest.method] for name in names.split(",")]
    commands.simulate(Job(table, inputs, outputs, reading, modelling, compute), methods, n, start, rounds, seeds, plot)


@o.command(app)
def audit(
    table: o.Table,
    inputs: o.Inputs,
    outputs: Annotated[o.Outputs, o.Without("report")],
    reading: Reading,
    modelling: Modelling,
    compute: Compute,
) -> None:
    """Rank the labels that are worth checking again."""
    from askwise.cli import commands
    from askwise.cli.job import Job

    commands.audit(Job(table, inputs, outputs, reading, modelling, compute))


@o.command(app)
def candidates(
    outputs: Annotated[o.Outputs, o.Without("report json")],
    modelling: Annotated[Modelling, o.Without("model")],
    parent: Annotated[str | None, Option(metavar="SEQUENCE", help="A sequence, or a FASTA file with one.")] = None,
    sites: Annotated[
        str | None, Option("--sites", metavar="SITES", help="From 1, such as 39-41,54.  [default: all]")
    ] = None,
    alphabet: Annotated[str | None, Option(metavar="LETTERS", help="What each site may become.")] = None,
    max_mutations: Annotated[int | None, Option(metavar="N", min=1, help="The most changes in one variant.")] = None,
    range: Annotated[
        list[str] | None, Option(metavar="NAME=LOW:HIGH[:STEP]", help="The step may be xFACTOR or log.")
    ] = None,
    choice: Annotated[list[str] | None, Option(metavar="NAME=A,B", help="One of these.")] = None,
    mixture: Annotated[
        list[str] | None, Option(metavar="A,B=TOTAL[:STEP]", help="Parts that add up. A:10:40 limits one.")
    ] = None,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="A space-filling sample, not the whole grid.")
    ] = None,
    target: Annotated[list[str] | None, Option("--target", "-t", metavar="COL", help="Add this blank column.")] = None,
    require: Annotated[list[str] | None, Option(metavar="RULE", help="A rule that every row must meet.")] = None,
    count: Annotated[bool, Option("--count", help="Only say how many there are.")] = False,
) -> None:
    """Make a table of variants, or of settings, to pick from."""
    options = SimpleNamespace(**locals(), output=outputs.output, seed=modelling.seed)
    from askwise.cli.candidates import make_candidates

    make_candidates(options, require or ())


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
    except MemoryError:
        print("Error: out of memory. Try fewer --workers, or name the candidates with --pool.", file=sys.stderr)
        sys.exit(2)
