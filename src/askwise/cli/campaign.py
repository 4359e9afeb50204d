"""What each campaign command calls, and what it then says."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import polars as pl

from askwise.campaign.campaign import Campaign
from askwise.campaign.lines import ROUND_COLUMN
from askwise.campaign.options import RunRequest
from askwise.cli.console import Terminal, print_data, say
from askwise.core.errors import InputError
from askwise.core.options import FIXED_AT_NEW, BatchRequest, Compute, Modelling, Options, Reading, declared
from askwise.core.progress import listening
from askwise.io.stores.opening import find_files
from askwise.io.writing import as_text
from askwise.report.batch import batch_lines
from askwise.report.status import status_json, status_text


@contextmanager
def _working() -> Iterator[None]:
    """Standard output is for data alone, whatever a user's model or teacher prints."""
    with listening(Terminal()), redirect_stdout(sys.stderr):
        yield


def _keywords(*groups: Options, without: Sequence[str] = ()) -> dict[str, Any]:
    """Return the command line's options as the keyword arguments of the Python call."""
    return {
        own.name: getattr(group, own.name)
        for group in groups
        for own in declared([type(group)], without)
        if own.metadata["metavar"] is not None
    }


def new(
    file: Path,
    table: Path,
    targets: Sequence[str],
    reading: Reading,
    modelling: Modelling,
    request: BatchRequest,
    hit: float | None,
    controls: Sequence[str],
) -> None:
    with _working():
        options = _keywords(reading, modelling, without=["as_run"])
        campaign = Campaign.new(
            file, table, targets, goal=request.goal, cost=request.cost, hit=hit, controls=controls, **options
        )
        say(*campaign.describe(), f"Started {campaign.path}. The columns keep these roles.")


def ask(
    file: Path,
    model: str | None,
    request: BatchRequest,
    reading: Reading,
    compute: Compute,
    plate: int | None,
    output: Path | None,
) -> None:
    with _working():
        campaign, options = Campaign(file, model), _keywords(request, compute, without=["goal", "cost"])
        table = campaign.ask(output=output, plate=plate, task=reading.task, **options)
    if batch := campaign.last_batch:
        say(*batch.notes, *batch_lines(batch), f"Recorded round {table[ROUND_COLUMN][0]}.")
    _show(table, output)


def ask_again(file: Path, round: int | None, output: Path | None) -> None:
    with _working():
        table = Campaign(file).batch(round, output)
    _show(table, output)


def tell(file: Path, results: Sequence[Path], reading: Reading, correction: bool) -> None:
    with _working():
        campaign = Campaign(file)
        for path in find_files(results):
            say(*campaign.tell(path, correction=correction, **_keywords(reading, without=FIXED_AT_NEW)))


def tell_row(
    file: Path, row: str, values: Sequence[str], round: int | None, reading: Reading, correction: bool
) -> None:
    # A bound such as >=5 names no target.
    named = {match[1]: match[2] for text in values if (match := re.fullmatch(r"([^=]*[^<>=\s])\s*=(.*)", text))}
    if len(values) > max(len(named), 1):
        raise InputError("Write several values as --value TARGET=VALUE, once for each target.")
    options = _keywords(reading, without=FIXED_AT_NEW)
    say(*Campaign(file).tell(row, named or values[0], correction=correction, round=round, **options))


def withdraw(file: Path, row: str, target: str | None, round: int | None) -> None:
    say(*Campaign(file).withdraw(row, target, round=round))


def status(file: Path, as_json: bool) -> None:
    print_data((status_json if as_json else status_text)(Campaign(file).status()))


def add(file: Path, table: Path, reading: Reading) -> None:
    with _working():
        say(*Campaign(file).add(table, **_keywords(reading, without=[*FIXED_AT_NEW, "as_run"])))


def release(file: Path, rows: Sequence[str] | None, skip: bool) -> None:
    count = Campaign(file).release(rows, skip=skip)
    say(f"{count:,} rows will not be offered again." if skip else f"{count:,} rows are candidates again.")


def export(file: Path, output: Path | None) -> None:
    with _working():
        table = Campaign(file).export(output)
    _show(table, output)


def report(file: Path, model: str | None, page: Path) -> None:
    with _working():
        Campaign(file, model).report(page)
    say(f"Wrote {page}.")


def run(
    file: Path, model: str | None, teacher: str, request: RunRequest, reading: Reading, timeout: float | None
) -> None:
    with _working():
        campaign = Campaign(file, model)
        say(f"Stopped, since {campaign.run(teacher, timeout=timeout, task=reading.task, **_keywords(request))}.")
    print_data(status_text(campaign.status(), advises=False))


def _show(table: pl.DataFrame, output: Path | None) -> None:
    if output is None:
        print_data(as_text(table))
    else:
        config = f", and the labelling config to {output.with_suffix('.xml')}" * (output.suffix == ".json")
        say(f"Wrote {table.height:,} rows to {output}{config}.")
