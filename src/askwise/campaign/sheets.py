"""What comes into a campaign: a sheet of results, one row's values, or new rows."""

import os
import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.events import file_event
from askwise.campaign.history import History
from askwise.campaign.label_studio import read_export
from askwise.campaign.ledger import Event, Ledger, Part
from askwise.campaign.records import Receipt
from askwise.campaign.results import CORRECTION_COLUMN, FAILED, ROUND_COLUMN, Lines, result_events
from askwise.campaign.state import State, Table
from askwise.core.errors import InputError, listed
from askwise.data.matching import canonical, match_rows
from askwise.features.kinds.catalogue import read_column
from askwise.io import cells
from askwise.io.frames import as_frame, as_series, is_absent
from askwise.io.headers import ROW_COLUMN, find_column, loose, without_own
from askwise.problem.results import Returned, key_columns, read_returned


def frame_or_path(source: Any) -> pl.DataFrame | Path:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    try:
        if (frame := as_frame(source)) is not None:
            return frame
    except (TypeError, pl.exceptions.ShapeError) as error:
        raise InputError("Each column of a table must be a list of cells, and all must have one length.") from error
    raise InputError(f"Expected a table or a file's path, not a value of type {type(source).__name__}.")


def read_sheet(state: State, source: Any) -> tuple[Lines, list[int], list[str]]:
    """Return the results, the rows that were skipped, and notes."""
    settings, table, sheet, notes = state.settings, state.table, frame_or_path(source), list[str]()
    if isinstance(sheet, Path) and sheet.suffix.lower() == ".json":
        lines, skipped, notes = read_export(state, sheet)
        return Lines(lines[ROW_COLUMN].cast(pl.Int64).to_numpy() - 1, lines, lines, sheet.name), skipped, notes
    own = _read(state, sheet, settings.targets, notes)
    is_filled = any((cells.stripped(own.typed[name]) != "").any() for name in settings.targets if name in own.typed)
    typed, plain = (own.typed, own.plain) if is_filled else (own.typed[:0], own.plain[:0])
    keys = [table.identifier] if table.identifier else key_columns(settings.columns)
    positions = match_rows(
        table.plain, plain, keys, own.path, bool(table.identifier), table.mask(state.history.pending)
    )
    return Lines(positions, typed, plain, own.path.name), [], notes


def read_values(state: State, name: Any, value: Any, round: int | None) -> Lines:
    """Make one row's values a sheet of one line."""
    targets, row = state.settings.targets, _find_row(state.table, name)
    if isinstance(name, Real) and name in state.history.pending and row not in state.history.pending:
        raise InputError(
            f"{name} is the {ROW_COLUMN} of a pending row, and the {state.table.identifier} of another row. "
            f"This campaign names rows by their {state.table.identifier}; give it as text if you mean that other row."
        )
    if isinstance(value, Mapping):
        values = {find_column(str(target), targets, "the targets"): own for target, own in value.items()}
        if len(values) < len(value):
            raise InputError("A target is named twice. Give each one value.")
    elif len(targets) == 1 or (isinstance(value, str) and re.match(FAILED, value)):
        values = dict.fromkeys(targets, value)
    else:
        raise InputError(f"This campaign has the targets {listed(map(repr, targets))}. Name the target of each value.")
    for own in values.values():
        if not (is_absent(own) or isinstance(own, str | Real | np.bool_)):
            raise InputError(f"A value must be one number or text, not a {type(own).__name__}.")
    if round is not None and (row, round) not in state.history.asks:
        raise InputError(f"The row {name!r} was not asked for in round {round!r}.")
    columns = (as_series([cell], column) for column, cell in {**values, ROUND_COLUMN: round}.items())
    line = _read(state, pl.DataFrame(list(columns)), (), [])
    return Lines(
        np.array([row - 1]), line.typed, line.plain, f"{state.table.identifier or 'Row'} {name}", is_sheet=False
    )


def _find_row(table: Table, name: Any) -> int:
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


def add_sheet(ledger: Ledger, state: State, source: Any) -> Receipt:
    """Store the rows that the campaign does not have yet."""
    settings, identifier, notes = state.settings, state.table.identifier, list[str]()
    sheet = _read(state, frame_or_path(source), (), notes)
    plain, features = sheet.plain, [column for column in settings.columns if column.kind]
    if absent := [name for name in [*(column.name for column in features), identifier] if name and name not in plain]:
        raise InputError(f"{sheet.path} lacks the campaign's columns {listed(map(repr, absent))}; nothing was added.")
    for column in features:  # what cannot be read must not get into a file from which nothing leaves
        read_column(column, plain[column.name])
    is_known = np.zeros(plain.height, dtype=bool)
    if keys := [identifier] if identifier else [name for name in key_columns(settings.columns) if name in plain]:
        old, new = (pl.DataFrame([canonical(own[name]) for name in keys]) for own in (state.table.plain, plain))
        is_known = new.hash_rows().is_in(old.hash_rows().implode()).to_numpy()
    added, known = int(np.sum(~is_known)), int(is_known.sum())
    notes.append(f"Added {added:,} rows." + f" {known:,} others were there already." * bool(known))
    if any(name in plain and not cells.is_missing(plain[name].filter(is_known)).all() for name in settings.targets):
        notes.append("Some of those have results, which were not recorded. Pass the file to `askwise campaign tell`.")
    rows = Part(*(without_own(own).filter(~is_known) for own in (sheet.typed, plain)))
    receipt = store_rows(ledger, state.history, rows, len(state.table), "The new rows") if added else Receipt()
    receipt[:0], receipt.added, receipt.passed_over = notes, added, known
    return receipt


def store_rows(ledger: Ledger, history: History, rows: Part, first: int, source: str) -> Receipt:
    """The target columns are stored blank, since results are events. ``first`` is the first row's position."""
    blank = [pl.lit(None, pl.String).alias(name) for name in history.settings.targets]
    ledger.add_rows(Part(*(own.with_columns(blank) for own in rows)))
    events, receipt = list[Event](), Receipt()
    if set(history.settings.targets) & set(rows.typed.columns):
        events, receipt = result_events(history, Lines(first + np.arange(rows.typed.height), *rows, source))
    # Parts have no time of their own, by which to tell two copies of a file apart.
    ledger.append(events or [file_event(source)])
    return receipt


def _read(state: State, source: pl.DataFrame | Path, required: tuple[str, ...], notes: list[str]) -> Returned:
    own = read_returned(
        source, state.table.typed, required, state.settings.codes, state.settings.reading.decimal, notes
    )
    names = {name: loose(name) for name in own.typed.columns if loose(name) in (ROUND_COLUMN, CORRECTION_COLUMN)}
    return Returned(own.typed.rename(names), own.plain.rename(names), own.path)
