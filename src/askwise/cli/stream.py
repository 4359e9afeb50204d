"""``askwise stream`` and ``askwise predict --state``."""

import json
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl

from askwise.cli.console import Terminal, print_data, say
from askwise.cli.job import Job
from askwise.core.errors import InputError
from askwise.core.progress import listening
from askwise.core.results import Passage
from askwise.io.headers import loose, without_own
from askwise.io.piped import piped_frames
from askwise.io.reading import read_examples
from askwise.io.writing import as_text, check_destination, require_no_results, write_table
from askwise.problem.opening import Files
from askwise.report import sentences, tables
from askwise.stream import recipe as recipes
from askwise.stream.layout import Layout
from askwise.stream.state import State
from askwise.stream.stream import Stream
from askwise.stream.table_run import BLOCK_ROWS, TableRun
from askwise.surrogates.catalogue import DEFAULT_MODEL
from askwise.teacher.runner import Runner


def run_stream(options: SimpleNamespace) -> None:
    request, recipe = Files(options.table, options.target), _recipe(options)
    inputs = [path for path in (options.table, options.labelled) if path]
    if options.output:
        check_destination(options.output, [*inputs, *filter(None, [options.state])])
    if options.state:
        check_destination(options.state, inputs, table=False)
        if options.output and options.output.resolve() == options.state.resolve():
            raise InputError("-o and --state name the same file. Choose another name for one.")
    teacher = None if options.teacher is None else Runner(options.teacher, timeout=options.timeout)
    with ExitStack() as stack:
        stack.enter_context(listening(Terminal()))
        # A scheduler's signal then ends the run as Ctrl-C does, with the rows so far written out.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        state = stack.enter_context(closing(State(options.state)))
        if teacher:
            stack.callback(teacher.close)
        stored, layout, stream = state.load()
        recipe = recipes.resumed(stored, recipe, stream)
        frames, total = _frames(request, layout)
        head = next(frames)
        if stream is None and not state.unlearned() and request.targets:
            layout = Layout(without_own(head), request.targets, options.reading, bool(teacher))
        _require_targets(request, layout)
        say(*sentences.column_lines(layout.columns))
        if options.output and teacher and not (options.state and stored):
            require_no_results(options.output, pl.DataFrame(), layout.targets)
        if any(recipe.get(name) != stored.get(name) for name in recipes.LIMITS):
            state.forget_results()
        run = TableRun(layout, stream, recipe, state, teacher)
        if options.labelled:
            run.warm_up(without_own(read_examples(options.labelled, layout.targets, [])))
        _write(run, run.run(chain([head], frames), total), options)


def predict_from_state(path: Path, job: Job, level: float) -> None:
    request, options = job.files, SimpleNamespace(state=path, level=level, **vars(job.outputs))
    if job.modelling.model != DEFAULT_MODEL:
        raise InputError("With --state the model is already fitted, so --model cannot apply.")
    if options.output:
        check_destination(options.output, [*request.paths, options.state])
    with closing(State(options.state, read_only=True)) as state:
        recipe, layout, stream = state.load()
        if stream is None and not state.unlearned():
            raise InputError(f"{options.state} holds no model yet. Run `askwise stream` with it first.")
        stream = TableRun(layout, stream, recipe, state, None).learn_leftovers()
    _require_targets(request, layout)
    layout.cells["decimal"] = job.reading.decimal or layout.cells["decimal"]
    frames = [next(_frames(replace(request, table=path), layout, piped=False)[0]) for path in request.paths]
    rows = np.vstack([layout.rows(layout.plain(without_own(frame))) for frame in frames])
    typed, passage = without_own(pl.concat(frames, how="diagonal_relaxed")), stream.forecast(rows, options.level)
    table = tables.passage_table(typed, 0, passage, layout.targets, layout.task == "classification", "prediction")
    _deliver(table.drop("askwise_source"), layout, {}, options)
    say(f"Predicted {table.height:,} rows, of which {passage.out_of_domain.sum():,} are out of the domain.")


def _recipe(options: SimpleNamespace) -> dict[str, Any]:
    recipe = {name: (vars(options) | vars(options.reading))[name] for name in (*recipes.LIMITS, *recipes.FIXED)}
    try:
        if options.hidden is not None:
            recipe["hidden"] = () if options.hidden in ("", "0", "none") else tuple(map(int, options.hidden.split(",")))
        if options.bounds is not None:
            recipe["bounds"] = tuple(float(bound) if bound.strip() else None for bound in options.bounds.split(","))
    except ValueError as error:
        raise InputError(f"--hidden and --bounds take numbers with commas between ({error}).") from error
    recipe = {name: value for name, value in recipe.items() if value not in (None, [])}
    recipes.check_recipe(recipe)
    return recipe


def _frames(request: Files, layout: Layout | None, piped: bool = True) -> tuple[Iterator[pl.DataFrame], int | None]:
    """Return the input in parts, and its length if that is known."""
    if layout is None and not request.targets:
        raise InputError("Name what is to be learned with --target.")
    expected = [*request.targets, *([*layout.targets, *(column.name for column in layout.columns)] if layout else [])]
    if piped and str(request.table) == "-":
        return piped_frames(sys.stdin.fileno(), expected, BLOCK_ROWS), None
    notes: list[str] = []
    frame = read_examples(request.table, expected, notes)
    say(*notes)
    return iter([frame]), frame.height


def _require_targets(request: Files, layout: Layout) -> None:
    named, stored = (loose(",".join(names)).replace(", ", ",") for names in (request.targets, layout.targets))
    if named not in ("", stored):
        raise InputError(f"This state predicts {', '.join(layout.targets)}, not {', '.join(request.targets)}.")


def _write(run: TableRun, parts: Iterator[tuple[pl.DataFrame, Passage]], options: SimpleNamespace) -> None:
    """Print rows as they come, or gather them for a file. Whatever stops the run, the rows so far come out."""
    printer = _Printer(run, gathers=bool(options.output or options.json))
    try:
        for typed, passage in parts:
            printer.add(typed, passage)
    except BaseException:
        printer.flush()
        if printer.tables and run.calls and not options.state:
            _deliver(pl.concat(printer.tables), run.layout, {}, options)
        elif options.state:
            say(f"Every answer so far is in {options.state}. The same command goes on from there.")
        raise
    printer.flush()
    stream: Stream | None = run.stream
    counts, efficiency = printer.counts + Counter(resumed=run.resumed_rows), stream.efficiency if stream else np.nan
    if printer.tables:
        facts = {"counts": counts, "calls": run.calls, "efficiency": efficiency if efficiency >= 0 else None}
        try:
            _deliver(pl.concat(printer.tables), run.layout, facts, options)
        except InputError:
            if run.calls and not options.state:
                print_data(as_text(pl.concat(printer.tables)))
            raise
    say(*sentences.stream_lines(counts, efficiency))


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


def _deliver(table: pl.DataFrame, layout: Layout, facts: dict[str, Any], options: SimpleNamespace) -> None:
    if options.output:
        write_table(table, options.output, layout.targets)
        say(f"Wrote {table.height:,} rows to {options.output}.")
    if options.json:
        data = {"output": str(options.output)} if options.output else {"table": json.loads(table.write_json())}
        about = {
            "targets": dict.fromkeys(layout.targets, layout.task),
            "columns": {c.name: c.role for c in layout.columns},
        }
        print_data(json.dumps({"version": 1, **about, **facts, **data}, allow_nan=False) + "\n")
    elif not options.output:
        print_data(as_text(table))
