"""Results as they come into a campaign: a sheet, or one row's values."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.label_studio import read_export
from askwise.campaign.lines import CORRECTION_COLUMN, ROUND_COLUMN, Lines
from askwise.campaign.state import State, Table
from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.types import Positions
from askwise.data.matching import canonical
from askwise.data.measurements import is_known_word
from askwise.data.qualifiers import Qualifiers
from askwise.io import cells
from askwise.io.frames import as_frame, as_series, is_absent
from askwise.io.headers import ROW_COLUMN, Sheets, find_column, loose
from askwise.io.numerals import numerals
from askwise.problem.results import Returned, has_text, read_returned


@dataclass(frozen=True, eq=False)
class Sheet:
    lines: Lines
    notes: list[str] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    edits: dict[int, list[str]] = field(default_factory=dict)  # the columns in which a line was not run as asked


def frame_or_path(source: Any) -> pl.DataFrame | Path:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    try:
        if (frame := as_frame(source)) is not None:
            return frame
    except (TypeError, pl.exceptions.ShapeError) as error:
        raise InputError("Each column of a table must be a list of cells, and all must have one length.") from error
    raise InputError(f"Expected a table or a file's path, not a value of type {type(source).__name__}.")


def read_sheet(state: State, source: Any, reading: Reading) -> Sheet:
    settings, sheet, notes = state.settings, frame_or_path(source), list[str]()
    if isinstance(sheet, Path) and sheet.suffix.lower() == ".json":
        tasks, skipped, notes = read_export(state, sheet)
        positions = tasks[ROW_COLUMN].cast(pl.Int64).to_numpy() - 1
        return Sheet(Lines(positions, tasks, tasks, sheet.name, reading=reading), notes, skipped)
    own = read_table_for(state, sheet, reading, notes)
    own = own.as_results(state.table.typed, settings.targets)
    is_filled = has_text(own.plain, settings.targets)
    typed, plain = (
        (own.typed, own.plain) if is_filled.any() or CORRECTION_COLUMN in own.plain else (own.typed[:0], own.plain[:0])
    )
    matcher = state.matcher
    positions = matcher.positions(plain, own.path)
    edits = {line: names for line, names in matcher.differences(plain, positions).items() if is_filled[line]}
    # A file is told again as it fills up, and need not be confirmed again.
    pairs = [(line, other - 1) for line in edits for other in state.history.as_run.get(int(positions[line]) + 1, ())]
    lines, others = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    differing = matcher.differences(plain[lines], others)
    for line, other in (pair for place, pair in enumerate(pairs) if place not in differing):
        positions[line] = other
        edits.pop(line, None)
    if edits and not reading.as_run:
        raise matcher.disagreement(plain, positions, edits, own.path)
    if ROUND_COLUMN in plain and not any(name in plain and name != matcher.identifier for name in matcher.settings):
        _require_asked(state, positions, plain, own.path)
    return Sheet(Lines(positions, typed, plain, own.path.name, reading=reading), notes, edits=edits)


def _require_asked(state: State, positions: Positions, plain: pl.DataFrame, path: Path) -> None:
    """With no settings to compare, only its rounds show that a file is another campaign's."""
    lines = enumerate(zip((positions + 1).tolist(), numerals(plain[ROUND_COLUMN]).tolist(), strict=True), start=1)
    if unasked := [line for line, ask in lines if not np.isnan(ask[1]) and ask not in state.history.asks]:
        raise InputError(
            f"Data row {listed(unasked)} of {path} was not asked for in the round that it names. "
            f"Check that this is the right campaign, or delete the column {ROUND_COLUMN}; nothing was applied."
        )


def read_values(state: State, name: Any, value: Any, round: int | None, reading: Reading) -> Sheet:
    """Make one row's values a sheet of one line."""
    targets, row = state.settings.targets, find_row(state.table, name)
    if isinstance(name, Real) and name in state.history.pending and row not in state.history.pending:
        raise InputError(
            f"{name} is the {ROW_COLUMN} of a pending row, and the {state.table.identifier} of another row. "
            f"This campaign names rows by their {state.table.identifier}; give it as text if you mean that other row."
        )
    if isinstance(value, Mapping):
        values = {find_column(str(target), targets, "the targets"): own for target, own in value.items()}
        if len(values) < len(value):
            raise InputError("A target is named twice. Give each one value.")
    elif len(targets) == 1 or is_absent(value) or (isinstance(value, str) and is_known_word(pl.Series([value])).all()):
        values = dict.fromkeys(targets, value)
    else:
        raise InputError(f"This campaign has the targets {listed(map(repr, targets))}. Name the target of each value.")
    for own in values.values():
        if not (is_absent(own) or isinstance(own, str | Real | np.bool_)):
            raise InputError(f"A value must be one number or text, not a {type(own).__name__}.")
    if round is not None and (row, round) not in state.history.asks:
        raise InputError(f"The row {name!r} was not asked for in round {round!r}.")
    columns = (as_series([cell], column) for column, cell in {**values, ROUND_COLUMN: round}.items())
    line = read_table_for(state, pl.DataFrame(list(columns)), reading, [])
    source = f"{state.table.identifier or 'Row'} {name}"
    return Sheet(Lines(np.array([row - 1]), line.typed, line.plain, source, is_sheet=False, reading=reading))


def find_row(table: Table, name: Any) -> int:
    """The name is taken whole, so an id may hold a comma or a sign."""
    if isinstance(name, bool) or not isinstance(name, str | Real) or not (text := str(name).strip()):
        raise InputError(f"A value needs one row's {table.identifier or ROW_COLUMN}. A table is told without a value.")
    if not table.identifier:
        if not (text.removesuffix(".0").isdecimal() and 1 <= float(text) <= len(table)):
            raise InputError(f"There is no row {name!r}. With no id column, rows are named 1 to {len(table):,}.")
        return int(float(text))
    key = canonical(pl.Series([text]))[0]
    alike = (table.ids == key).arg_true()
    exact = alike.filter(cells.stripped(table.plain[table.identifier].gather(alike)) == text)
    rows = (exact if len(exact) or not key else alike) + 1
    if rows.is_empty():
        raise InputError(f"Cannot find the row {name!r}: that is no {table.identifier}.")
    if len(rows) > 1:
        raise InputError(f"Data rows {listed(rows)} all have the id {name!r}. Tell a table that has {ROW_COLUMN}.")
    return int(rows[0])


def read_table_for(state: State, source: pl.DataFrame | Path, reading: Reading, notes: list[str]) -> Returned:
    settings = state.settings
    decimal, qualifiers = reading.decimal or settings.reading.decimal, Qualifiers.of(settings.columns)
    own = read_returned(
        source, state.table.typed, settings.targets, settings.codes, qualifiers, decimal, Sheets(reading.sheet), notes
    )
    names = {name: loose(name) for name in own.typed.columns if loose(name) in (ROUND_COLUMN, CORRECTION_COLUMN)}
    return Returned(own.typed.rename(names), own.plain.rename(names), own.path)
