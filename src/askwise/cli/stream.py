"""``askwise stream`` and ``askwise predict --state``."""

import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askwise.cli.console import Terminal, print_data, say
from askwise.cli.job import Job, deliver
from askwise.cli.options import Outputs
from askwise.core.errors import InputError
from askwise.core.options import Reading
from askwise.core.progress import listening
from askwise.core.results import Passage
from askwise.io.writing import as_text, check_destination, require_no_results
from askwise.report import sentences, tables
from askwise.stream.layout import Layout
from askwise.stream.opening import OpenedTable, forecast_tables
from askwise.stream.options import Streaming, Teaching
from askwise.stream.recipe import recipe_of
from askwise.stream.rows import UNREADABLE
from askwise.stream.state import State
from askwise.stream.table_run import TableRun
from askwise.surrogates.catalogue import DEFAULT_MODEL
from askwise.teacher.runner import Runner


def run_stream(
    table: Path, targets: Sequence[str], outputs: Outputs, teaching: Teaching, streaming: Streaming, reading: Reading
) -> None:
    recipe = recipe_of(streaming, reading)
    _check_destinations(outputs.output, teaching.state, [path for path in (table, teaching.labelled) if path])
    teacher = None if teaching.teacher is None else Runner(teaching.teacher, timeout=teaching.timeout)
    with ExitStack() as stack:
        stack.enter_context(listening(Terminal()))
        # A scheduler's signal then ends the run as Ctrl-C does, with the rows so far written out.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        state = stack.enter_context(closing(State(teaching.state)))
        if teacher:
            stack.callback(teacher.close)
        opened = OpenedTable.of(table, targets, reading, recipe, state, teacher)
        say(*sentences.column_lines(opened.run.layout.columns))
        if outputs.output and teacher and not opened.stored:
            require_no_results(outputs.output, pl.DataFrame(), opened.run.layout.targets)
        _write(opened.run, opened.results(teaching.labelled), outputs)


def predict_from_state(path: Path, job: Job, level: float) -> None:
    if job.modelling.model != DEFAULT_MODEL:
        raise InputError("With --state the model is already fitted, so --model cannot apply.")
    _check_destinations(job.outputs.output, None, [*job.files.paths, path])
    with listening(Terminal()):
        run, typed, passage = forecast_tables(path, job.files.paths, job.inputs.target, job.reading, level)
    layout = run.layout
    table = tables.passage_table(typed, 0, passage, layout.targets, layout.task == "classification", "prediction")
    _deliver(table.drop("askwise_source"), layout, {}, job.outputs)
    unreadable, outside = int(np.sum(passage.source == UNREADABLE)), passage.out_of_domain.sum()
    say(f"Predicted {table.height - unreadable:,} rows, of which {outside:,} are out of the domain.")
    say(*sentences.stream_remarks(unreadable, run.logarithmic_targets))


def _check_destinations(output: Path | None, state: Path | None, inputs: list[Path]) -> None:
    if output:
        check_destination(output, [*inputs, *filter(None, [state])])
    if state:
        check_destination(state, inputs, table=False)
        if output and output.resolve() == state.resolve():
            raise InputError("-o and --state name the same file. Choose another name for one.")


def _write(run: TableRun, parts: Iterator[tuple[pl.DataFrame, Passage]], outputs: Outputs) -> None:
    """Print rows as they come, or gather them for a file. Whatever stops the run, the rows so far come out."""
    printer, state = _Printer(run, gathers=bool(outputs.output or outputs.json)), run.state.path
    try:
        for typed, passage in parts:
            printer.add(typed, passage)
    except BaseException:
        printer.flush()
        if printer.tables and run.calls and not state:
            _deliver(pl.concat(printer.tables), run.layout, {}, outputs)
        elif state:
            say(f"Every answer so far is in {state}. The same command goes on from there.")
        raise
    printer.flush()
    counts = printer.counts + Counter(resumed=run.resumed_rows)
    efficiency = run.stream.efficiency if run.stream else np.nan
    if printer.tables:
        facts = {"counts": counts, "calls": run.calls, "efficiency": efficiency if efficiency >= 0 else None}
        try:
            _deliver(pl.concat(printer.tables), run.layout, facts, outputs)
        except InputError:
            if run.calls and not state:
                print_data(as_text(pl.concat(printer.tables)))
            raise
    say(
        *sentences.stream_lines(counts, efficiency),
        *sentences.stream_remarks(counts[UNREADABLE], run.logarithmic_targets),
    )


class _Printer:
    def __init__(self, run: TableRun, gathers: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.tables: list[pl.DataFrame] = []
        self._run, self._gathers, self._done, self._due = run, gathers, 0, 0.0
        self._parts: list[tuple[pl.DataFrame, Passage]] = []

    def add(self, typed: pl.DataFrame, passage: Passage) -> None:
        """An empty passage says that the input has run dry for now."""
        self._parts += [(typed, passage)] * bool(len(passage))
        if self._run.layout.task and (not len(passage) or time.monotonic() > self._due):
            self.flush()

    def flush(self) -> None:
        if not self._parts:
            return
        layout, (typed, passages), self._parts = self._run.layout, zip(*self._parts, strict=True), []
        passage, classify = Passage.join(passages), layout.task == "classification"
        table = tables.passage_table(pl.concat(typed, rechunk=True), self._done, passage, layout.targets, classify)
        table = tables.with_answers(table, layout.targets) if self._run.teacher else table
        if self._gathers:
            self.tables.append(table)
        else:
            print_data(as_text(table, header=self._done == 0))
        self.counts.update(passage.source.tolist(), out_of_domain=int(passage.out_of_domain.sum()))
        self._done, self._due = self._done + len(passage), time.monotonic() + 0.25


def _deliver(table: pl.DataFrame, layout: Layout, facts: dict[str, Any], outputs: Outputs) -> None:
    if outputs.output:
        require_no_results(outputs.output, table, layout.targets)
    about = {"targets": dict.fromkeys(layout.targets, layout.task), "columns": {c.name: c.role for c in layout.columns}}
    say(*deliver(iter([table]), layout.columns, outputs, about | facts, sys.stdout))
