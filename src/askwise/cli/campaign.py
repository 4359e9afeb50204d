"""Runs a campaign command, and says what happened."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from types import SimpleNamespace

import polars as pl

from askwise.campaign.campaign import Campaign
from askwise.cli.console import Terminal, print_data, say
from askwise.core.errors import InputError
from askwise.core.executor import using_workers
from askwise.core.progress import listening
from askwise.io.writing import as_text
from askwise.report import sentences
from askwise.report.batch import batch_lines
from askwise.report.status import status_text


def run(command: str, options: SimpleNamespace) -> None:
    with listening(Terminal()), redirect_stdout(sys.stderr):
        campaign = _new(options) if command == "new" else Campaign(options.file, getattr(options, "model", None))
        text = _COMMANDS[command](campaign, options)
    print_data(text or "")


def _new(options: SimpleNamespace) -> Campaign:
    request, modelling = options.request, options.modelling
    if not options.inputs.target:
        raise InputError("Name the column to predict with --target.")
    settings = {"goal": request.goal, "cost": request.cost, "model": modelling.model, "seed": modelling.seed}
    settings |= {"hit": options.hit, "controls": options.control or (), **vars(options.reading)}
    return Campaign.new(options.file, options.table, options.inputs.target, **settings)


def _started(campaign: Campaign, options: SimpleNamespace) -> None:
    say(*sentences.problem_lines(campaign.record().problem), f"Started {campaign.path}. The columns keep these roles.")


def _ask(campaign: Campaign, options: SimpleNamespace) -> str | None:
    if options.round and not options.again:
        raise InputError("--round names the batch to write again. Add --again.")
    if options.again:
        return _shown(campaign.batch(options.round, options.output), options)
    rules = {name: own for name, own in vars(options.request).items() if name not in ("goal", "cost", "pending")}
    with using_workers(options.compute.workers, options.compute.scheduler):
        table = campaign.ask(output=options.output, plate=options.plate, task=options.task, **rules)
    if batch := campaign.last_batch:
        say(*batch.notes, *batch_lines(batch), f"Recorded round {table['askwise_round'][0]}.")
    return _shown(table, options)


def _shown(table: pl.DataFrame, options: SimpleNamespace) -> str | None:
    if not options.output:
        return as_text(table)
    config = f", and the labelling config to {options.output.with_suffix('.xml')}" * (options.output.suffix == ".json")
    say(f"Wrote {table.height:,} rows to {options.output}{config}.")
    return None


def _tell(campaign: Campaign, options: SimpleNamespace) -> None:
    for path in options.results:
        say(*campaign.tell(path, correction=options.correction, non_numeric=options.non_numeric, task=options.task))


def _status(campaign: Campaign, options: SimpleNamespace) -> str:
    status = campaign.status()
    if options.json:
        tables = {name: json.loads(getattr(status, name).write_json()) for name in ("rounds", "best")}
        return json.dumps({"version": 1, **vars(status), **tables}) + "\n"
    return status_text(status)


def _release(campaign: Campaign, options: SimpleNamespace) -> None:
    count = campaign.release(options.rows or None, skip=options.skip)
    say(f"{count:,} rows will not be offered again." if options.skip else f"{count:,} rows are candidates again.")


def _report(campaign: Campaign, options: SimpleNamespace) -> None:
    campaign.report(path := options.output or campaign.path.with_name(campaign.path.name + ".html"))
    say(f"Wrote {path}.")


def _loop(campaign: Campaign, options: SimpleNamespace) -> str:
    limits = {name: getattr(options, name) for name in ("budget", "error", "hits", "n", "workers", "timeout", "task")}
    say(f"Stopped, since {campaign.run(options.teacher, **limits)}.")
    return status_text(campaign.status())


_COMMANDS: dict[str, Callable[[Campaign, SimpleNamespace], str | None]] = {
    "new": _started,
    "ask": _ask,
    "tell": _tell,
    "status": _status,
    "add": lambda campaign, options: say(*campaign.add(options.table)),
    "release": _release,
    "export": lambda campaign, options: _shown(campaign.export(options.output), options),
    "report": _report,
    "run": _loop,
}
