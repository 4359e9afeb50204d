"""What the commands on a table share: read it, and then write the result and say what happened."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from askwise.cli.console import Terminal, print_data, say
from askwise.cli.options import Inputs, Outputs
from askwise.core.errors import InputError
from askwise.core.executor import one_thread, using_workers
from askwise.core.options import BatchRequest, Compute, Modelling, Reading
from askwise.core.progress import listening
from askwise.core.version import JSON_VERSION
from askwise.data.columns import Column
from askwise.data.observations import any_labelled
from askwise.io.headers import ROW_COLUMN
from askwise.io.rows import join_rows
from askwise.io.stores.opening import find_files
from askwise.io.writing import as_text, check_destination, require_no_results, write_parts
from askwise.model import Model
from askwise.pipeline import prepare
from askwise.problem.opening import Files
from askwise.problem.problem import Problem
from askwise.problem.results import name_columns
from askwise.report.page import Page, check_page
from askwise.report.sentences import model_line, problem_lines, similarity_lines
from askwise.surrogates.catalogue import import_model
from askwise.surrogates.surrogate import Surrogate


@dataclass(frozen=True, eq=False)
class Job:
    table: Path
    inputs: Inputs
    outputs: Outputs
    reading: Reading
    modelling: Modelling
    compute: Compute
    # Standard output is for data alone, whatever a user's model prints.
    out: TextIO = field(default_factory=lambda: sys.stdout)

    @cached_property
    def files(self) -> Files:
        return Files(self.table, self.inputs.target, find_files(self.inputs.pool), find_files(self.inputs.results))

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            listening(Terminal()),
            using_workers(self.compute.workers, self.compute.scheduler),
            one_thread(),
            redirect_stdout(sys.stderr),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("once")
            if self.outputs.output:
                check_destination(self.outputs.output, self.files.paths)
            if self.outputs.report:
                check_page(self.outputs.report)
            yield

    def read(self, request: BatchRequest | None = None) -> tuple[Problem, Surrogate]:
        if not self.inputs.target:
            raise InputError("Name the column to predict with --target.")
        modelling = replace(self.modelling, model=import_model(self.modelling.model))
        problem, surrogate = prepare(
            replace(self.files, may_lack_targets=request is not None), None, self.reading, modelling, request
        )
        say(*problem_lines(problem), *problem.notes)
        return problem, surrogate

    def deliver(
        self,
        table: pl.DataFrame | Iterator[pl.DataFrame],
        source: Problem | Model,
        notes: Sequence[str],
        lines: Sequence[str],
        facts: Mapping[str, Any],
    ) -> None:
        """Write a table, which comes in parts if it is large, and then say the notes and the lines."""
        output, parts = self.outputs.output, iter([table]) if isinstance(table, pl.DataFrame) else table
        if output:
            kept = table if isinstance(table, pl.DataFrame) else _known_results(source)
            require_no_results(output, kept, [target.name for target in source.observations])
        wrote = deliver(parts, source.columns, self.outputs, {**_about(source, notes), **facts}, self.out)
        say(*notes, *lines, *wrote)

    def print_json(self, source: Problem | Model, notes: Sequence[str], facts: Mapping[str, Any]) -> None:
        _print_json({**_about(source, notes), **facts}, self.out)

    def report(self, page: Callable[[], Page], problem: Problem) -> None:
        if path := self.outputs.report:
            (made := page()).details.extend([*problem_lines(problem), *problem.notes])
            made.write(path)
            say(f"Wrote {path}.")


def deliver(
    parts: Iterator[pl.DataFrame], columns: Sequence[Column], outputs: Outputs, about: Mapping[str, Any], out: TextIO
) -> list[str]:
    """Write a table to its file or to ``out``, and return what to say of that. ``about`` is for ``--json``."""
    output = outputs.output
    wrote = [f"Wrote {write_parts(parts, output, name_columns(columns)):,} rows to {output}."] if output else []
    if outputs.json:
        data = {"output": str(output)} if output else {"table": json.loads(join_rows(list(parts)).write_json())}
        _print_json({**about, **data}, out)
    elif not output:
        for place, part in enumerate(parts):
            print_data(as_text(part, header=place == 0), out)
    return wrote


def _about(source: Problem | Model, notes: Sequence[str]) -> dict[str, Any]:
    return {
        "labelled": int(any_labelled(source.observations).sum()),
        "targets": {target.name: target.task for target in source.observations},
        "columns": {column.name: column.role for column in source.columns},
        "notes": [*(source.notes if isinstance(source, Problem) else ()), *notes],
    }


def _print_json(facts: Mapping[str, Any], out: TextIO) -> None:
    print_data(json.dumps({"version": JSON_VERSION, **facts}, allow_nan=False) + "\n", out)


def _known_results(source: Problem | Model) -> pl.DataFrame:
    """Return rows that a table in parts is sure to hold."""
    if isinstance(source, Model):
        return pl.DataFrame()
    typed: pl.DataFrame = source.typed
    return typed.with_columns(pl.Series(ROW_COLUMN, source.positions + 1))


def model_lines(model: Model) -> list[str]:
    fitted = model.fitted
    return (
        [model_line(fitted.surrogate.name, fitted.members), *similarity_lines(model.similarities)]
        if fitted.targets
        else []
    )
