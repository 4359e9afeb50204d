"""Starting or resuming a table's stream, and predicting from its state."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.options import Reading
from askwise.core.progress import notify
from askwise.core.results import Passage
from askwise.io.headers import Sheets, loose, without_own
from askwise.io.piped import piped_frames
from askwise.io.reading import read_examples
from askwise.stream import table_run
from askwise.stream.layout import Layout
from askwise.stream.recipe import LIMITS, resumed
from askwise.stream.rows import Encoded
from askwise.stream.state import State
from askwise.stream.table_run import TableRun
from askwise.teacher.runner import Runner


@dataclass(frozen=True, eq=False)
class OpenedTable:
    """A run that is ready for its input, and has changed nothing in its state yet."""

    run: TableRun
    frames: Iterator[pl.DataFrame]
    total: int | None  # how many rows there are, if that is known
    stored: dict[str, Any]  # the recipe that the state had

    @classmethod
    def of(
        cls,
        table: Path,
        targets: Sequence[str],
        reading: Reading,
        recipe: dict[str, Any],
        state: State,
        teacher: Runner | None,
    ) -> Self:
        """The table ``-`` is standard input."""
        stored, layout, stream = state.load()
        if layout is None and not targets:
            raise InputError("Name what is to be learned with --target.")
        recipe, expected = resumed(stored, recipe, stream), [*targets, *(layout.names if layout else ())]
        if str(table) == "-":
            frames = piped_frames(sys.stdin.fileno(), expected, table_run.BLOCK_ROWS)
            head, total = next(frames), None
        else:
            head = _read(table, expected, reading.sheet)
            frames, total = iter(()), head.height
        if layout is None or (targets and stream is None and not state.last_labels(1)):
            layout = Layout.fit(without_own(head), targets, reading, bool(teacher), table)
        _require_targets(targets, layout)
        return cls(
            TableRun(layout.for_table(table).with_words(reading), stream, recipe, state, teacher, table),
            chain([head], frames),
            total,
            stored,
        )

    def results(self, labelled: Path | None) -> Iterator[tuple[pl.DataFrame, Passage]]:
        """Learn the ``labelled`` table, and return what ``TableRun.run`` yields."""
        run = self.run
        if any(run.recipe.get(name) != self.stored.get(name) for name in LIMITS):
            run.state.forget_results()
        if labelled:
            run.warm_up(without_own(read_examples(labelled, run.layout.targets, [])), labelled)
        return run.run(self.frames, self.total)


def forecast_tables(
    path: Path, tables: Sequence[Path], targets: Sequence[str], reading: Reading, level: float
) -> tuple[TableRun, pl.DataFrame, Passage]:
    """Return the run that the state at ``path`` holds, the tables' rows as typed, and its predictions for them."""
    with closing(State(path, read_only=True)) as state:
        recipe, layout, stream = state.load()
        if layout is None or (stream is None and not state.last_labels(1)):
            raise InputError(f"{path} holds no model yet. Run `askwise stream` with it first.")
        run = TableRun(replace(layout, decimal=reading.decimal or layout.decimal), stream, recipe, state, None, path)
        run.learn_leftovers()
    _require_targets(targets, layout)
    frames = [without_own(_read(table, layout.names, reading.sheet)) for table in tables]
    parts = [
        run.layout.for_table(table).encode(run.layout.plain(frame, table))
        for table, frame in zip(tables, frames, strict=True)
    ]
    rows, unreadable = map(np.concatenate, zip(*parts, strict=True))
    assert run.stream is not None
    passage = run.stream.forecast(replace(Encoded.of_numbers(rows), unreadable=unreadable), level)
    return run, pl.concat(frames, how="diagonal_relaxed"), passage


def _read(table: Path, expected: Sequence[str], sheets: Sequence[str]) -> pl.DataFrame:
    notes: list[str] = []
    frame = read_examples(table, expected, notes, Sheets(sheets))
    for note in notes:
        notify(note)
    return frame


def _require_targets(targets: Sequence[str], layout: Layout) -> None:
    named, stored = (loose(",".join(names)).replace(", ", ",") for names in (targets, layout.targets))
    if named not in ("", stored):
        raise InputError(f"This state predicts {', '.join(layout.targets)}, not {', '.join(targets)}.")
