"""The commands and their options. The work is imported only once a command runs, so that help is instant."""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer
from typer import Argument, Option

import askwise
from askwise.cli import campaign_app
from askwise.cli import options as o
from askwise.core.errors import AskwiseError, InputError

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
    n: o.Batch = None,
    output: o.Output = None,
    results: o.Results = None,
    pool: o.Pool = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Featurizer = None,
    group: o.Group = None,
    kind: o.Kind = None,
    encoder: o.Encoder = None,
    task: o.Task = None,
    report: o.Report = None,
    goal: o.Goal = None,
    explore: o.Explore = None,
    cost: o.Cost = None,
    spend: o.Spend = None,
    max_per: o.MaxPer = None,
    require: o.Require = None,
    include: o.Include = None,
    exclude: o.Exclude = None,
    model: o.Model = "blend",
    method: o.Method = "localised",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
) -> None:
    """Choose the rows to measure next."""
    _run("pick", locals())


@app.command()
def predict(
    table: o.Table,
    target: o.StoredTarget = None,
    state: Annotated[Path | None, Option(metavar="FILE", help="Use the model that `askwise stream` saved.")] = None,
    output: o.Output = None,
    level: Annotated[float, Option(metavar="P", help="The share of measurements that intervals should hold.")] = 0.9,
    results: o.Results = None,
    pool: o.Pool = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Featurizer = None,
    group: o.Group = None,
    kind: o.Kind = None,
    encoder: o.Encoder = None,
    task: o.Task = None,
    model: o.Model = "blend",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
) -> None:
    """Predict every row, with intervals or class probabilities."""
    arguments = dict(locals())
    if state is not None:
        from askwise.cli.stream import predict_from_state

        return predict_from_state(SimpleNamespace(**arguments))
    if not target:
        raise InputError("Name the column to predict with --target, or a stream's model with --state.")
    return _run("predict", arguments)


@app.command()
def stream(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table, or - for CSV on standard input.")],
    target: o.StoredTarget = None,
    budget: Annotated[float | None, Option(metavar="P", help="The share of rows to ask about.  [default: 0.1]")] = None,
    teacher: Annotated[str | None, Option(metavar="COMMAND", help=o.TEACHER_HELP)] = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the answers and the model here, and resume.")
    ] = None,
    output: o.Output = None,
    tolerance: Annotated[float | None, Option(metavar="E", help="Ask wherever the error may exceed this.")] = None,
    max_calls: Annotated[int | None, Option(metavar="N", min=1, help="Never ask more often than this.")] = None,
    bounds: Annotated[str | None, Option(metavar="LOW,HIGH", help="Ask where the criterion lies between.")] = None,
    timeout: o.Timeout = None,
    labelled: Annotated[Path | None, Option(metavar="FILE", help="A labelled table to learn first.")] = None,
    warmup: Annotated[
        int | None, Option(metavar="N", min=0, help="Labels before the gate decides.  [default: 10]")
    ] = None,
    criterion: Annotated[str | None, Option(metavar="C", help="variance, margin, entropy and others.")] = None,
    committee: Annotated[int | None, Option(metavar="N", help="Add half-sample models on this many shards.")] = None,
    hidden: Annotated[str | None, Option(metavar="WIDTHS", help="Such as 32,16, or none for a linear model.")] = None,
    update: Annotated[str | None, Option(metavar="U", help="uncompressed, or the paper's compressed.")] = None,
    form: Annotated[str | None, Option(metavar="F", help="How P is held: exact, node, low-rank and others.")] = None,
    forgetting: Annotated[
        float | None, Option(metavar="F", help="Such as 0.995, to follow a target that drifts.")
    ] = None,
    level: Annotated[
        float | None, Option(metavar="P", help="The share that intervals should hold.  [default: 0.9]")
    ] = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Featurizer = None,
    task: o.Task = None,
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: Annotated[int | None, Option(metavar="S", min=0, help="The same seed gives the same result.")] = None,
    json: o.Json = False,
) -> None:
    """Learn row by row, and call a teacher only where it is needed."""
    options = SimpleNamespace(**locals())
    from askwise.cli.stream import run_stream

    run_stream(options)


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
    report: o.Report = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the curves in a .png, .svg or .pdf file.")] = None,
    results: o.Results = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    features: o.Featurizer = None,
    group: o.Group = None,
    kind: o.Kind = None,
    encoder: o.Encoder = None,
    task: o.Task = None,
    model: o.Model = "blend",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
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
    features: o.Featurizer = None,
    group: o.Group = None,
    kind: o.Kind = None,
    encoder: o.Encoder = None,
    task: o.Task = None,
    model: o.Model = "blend",
    non_numeric: o.NonNumeric = None,
    classes: o.Classes = None,
    decimal: o.Decimal = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
) -> None:
    """Rank the labels that are worth checking again."""
    _run("audit", locals())


@app.command()
def candidates(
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
    mixture: Annotated[list[str] | None, Option(metavar="A,B=TOTAL[:STEP]", help="Parts that add up.")] = None,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="A space-filling sample, not the whole grid.")
    ] = None,
    target: Annotated[list[str] | None, Option("--target", "-t", metavar="COL", help="Add this blank column.")] = None,
    count: Annotated[bool, Option("--count", help="Only say how many there are.")] = False,
    output: o.Output = None,
    seed: o.Seed = 0,
) -> None:
    """Make a table of variants, or of settings, to pick from."""
    options = SimpleNamespace(**locals())
    from askwise.cli.candidates import make_candidates

    make_candidates(options)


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
