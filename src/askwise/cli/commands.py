"""Runs a command on a table: read, call the library, write the result and say what happened."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np
import polars as pl

from askwise.cli.console import Terminal, print_data, say
from askwise.cli.requests import read_order, read_request
from askwise.core.executor import using_workers
from askwise.core.progress import listening
from askwise.data.study import Study, load_study
from askwise.io.headers import ROW_COLUMN
from askwise.io.rows import join_rows
from askwise.io.writing import as_text, check_destination, require_no_results, write_parts
from askwise.learner.choosing import candidates_of, pick_own_rows
from askwise.learner.goals import read_goals
from askwise.learner.learner import Learner
from askwise.report import sentences, tables
from askwise.report.page import Page, check_page
from askwise.surrogates.loading import load_model
from askwise.surrogates.own.fit import task_of


@dataclass(frozen=True)
class Outcome:
    table: pl.DataFrame | Iterator[pl.DataFrame]  # a large one comes in parts
    notes: tuple[str, ...]
    lines: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    page: Callable[[Any], Page] | None = None  # takes the module of pages, which is slow to import


def run(command: str, arguments: dict[str, Any]) -> None:
    options = SimpleNamespace(**{"pool": None, "plot": None, "report": None, **arguments})
    out = sys.stdout
    # Standard output is for data alone, whatever a user's model prints.
    with (
        listening(Terminal()),
        using_workers(options.workers, options.scheduler),
        redirect_stdout(sys.stderr),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("once")
        model = load_model(options.model)
        request = read_request(options, options.task or task_of(getattr(model, "model", None)))
        if options.output:
            check_destination(options.output, request.files)
        if options.report:
            check_page(options.report)
        study = load_study(request)
        say(*sentences.study_lines(study), *study.notes)
        outcome = _COMMANDS[command](study, model, options)
        written = _deliver(study, outcome, options, out)
    say(*outcome.notes, *outcome.lines)
    if options.output:
        say(f"Wrote {written:,} rows to {options.output}.")
    if options.report and outcome.page:
        from askwise.report import pages

        page = outcome.page(pages)
        page.details += [*sentences.study_lines(study), *study.notes]
        page.write(options.report)
        say(f"Wrote {options.report}.")


def _deliver(study: Study, outcome: Outcome, options: SimpleNamespace, out: TextIO) -> int:
    """Write the table where it is wanted, and return how many rows went to a file."""
    table, written = outcome.table, 0
    parts = iter([table]) if isinstance(table, pl.DataFrame) else table
    if options.output:
        numbered = study.as_typed.with_columns(pl.Series(ROW_COLUMN, study.examples.positions + 1))
        require_no_results(
            options.output,
            table if isinstance(table, pl.DataFrame) else numbered,
            [t.name for t in study.examples.targets],
        )
        written = write_parts(parts, options.output)
    if options.json:
        data = (
            {"output": str(options.output)}
            if options.output
            else {"table": json.loads(join_rows(list(parts)).write_json())}
        )
        print_data(json.dumps(_as_json(study, outcome) | data, allow_nan=False) + "\n", out)
    elif not options.output:
        for place, part in enumerate(parts):
            print_data(as_text(part, header=place == 0), out)
    return written


def _pick(study: Study, model: Any, options: SimpleNamespace) -> Outcome:
    order, excluded = read_order(options, study)
    read_goals(order.goal, study.examples.targets)  # a misspelt goal should not wait for the fit
    offered = candidates_of(study.examples, study.pending, study.excluded | excluded)
    learner = Learner(study.examples, model, options.seed, columns=study.columns)
    batch = pick_own_rows(learner, study.examples, offered, study.pending, order, study.values)
    lines = []
    if len(learner.labelled.positions):
        lines = [
            sentences.model_line(options.model, learner.members),
            *sentences.similarity_lines(learner.similarities),
        ]
    outlooks = [
        {**asdict(outlook), "expected_error": outlook.expected_error(len(batch)), "stop": outlook.stop}
        for outlook in batch.outlooks
    ]
    facts = {"rows": batch.rows.tolist(), "method": batch.method, "outlooks": outlooks, "spent": batch.spent}
    table, lines = tables.batch_table(study, batch), lines + sentences.batch_lines(batch)
    return Outcome(table, batch.notes, lines, facts, lambda pages: pages.batch_page(batch, table, study, study.columns))


def _predict(study: Study, model: Any, options: SimpleNamespace) -> Outcome:
    learner = Learner(study.examples, model, options.seed, columns=study.columns)
    table: pl.DataFrame | Iterator[pl.DataFrame]
    if origin := study.examples.origin:
        table = (
            tables.forecast_table(study, study.completed(piece.stored, piece.positions), piece.positions, forecasts)
            for piece, forecasts in learner.forecast_pieces(origin.store, options.level)
        )
    else:
        table = tables.forecast_table(
            study, study.as_typed, study.examples.positions, learner.forecast(level=options.level)
        )
    errors = learner.errors()
    lines = [sentences.model_line(options.model, learner.members), *map(sentences.error_line, errors)]
    return Outcome(table, tuple(learner.notes), lines, {"errors": list(map(asdict, errors))})


def _simulate(study: Study, model: Any, options: SimpleNamespace) -> Outcome:
    from askwise.report.curves import picture_format, save_figure
    from askwise.simulation.simulate import simulate_examples

    if options.plot:
        picture_format(options.plot)
        check_destination(options.plot, [], table=False)
    methods = [name.strip() for names in options.method or ["localised"] for name in names.split(",")]
    schedule = options.n, options.start, options.rounds, options.seeds
    simulation = simulate_examples(study.examples, model, methods, *schedule, options.seed, study.columns)
    lines = sentences.simulation_lines(simulation)
    if options.plot:
        save_figure(simulation.figure(), options.plot)
        lines.append(f"Drew the learning curves in {options.plot}.")
    savings = {
        method: {name: value if np.isfinite(value) else None for name, value in asdict(saving).items()}
        for method, saving in simulation.savings.items()
    }
    facts = {"savings": savings, "learned": simulation.learned, "baseline": simulation.baseline}
    return Outcome(
        tables.simulation_table(simulation),
        simulation.notes,
        lines,
        facts,
        lambda pages: pages.simulation_page(simulation),
    )


def _audit(study: Study, model: Any, options: SimpleNamespace) -> Outcome:
    from askwise.auditing.audit import audit_examples

    audit = audit_examples(study.examples, model, options.seed, study.columns)
    facts = {"rows": audit.rows.tolist(), "suspects": audit.suspects}
    return Outcome(tables.audit_table(study, audit), audit.notes, sentences.audit_lines(audit), facts)


_COMMANDS: dict[str, Callable[[Study, Any, SimpleNamespace], Outcome]] = {
    "pick": _pick,
    "predict": _predict,
    "simulate": _simulate,
    "audit": _audit,
}


def _as_json(study: Study, outcome: Outcome) -> dict[str, Any]:
    return {
        "version": 1,
        "labelled": int(study.examples.labelled.sum()),
        "targets": {target.name: target.task for target in study.examples.targets},
        "columns": {column.name: column.role for column in study.columns},
        "notes": [*study.notes, *outcome.notes],
        **outcome.facts,
    }
