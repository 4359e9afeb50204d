"""Rows that join a campaign: more candidates, and runs that were made with other settings than those asked for."""

from collections.abc import Collection
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.events import as_run_event, file_event
from askwise.campaign.history import History
from askwise.campaign.ledger import Event, Ledger, Part
from askwise.campaign.lines import Lines
from askwise.campaign.records import Receipt
from askwise.campaign.results import result_events
from askwise.campaign.sheets import Sheet, frame_or_path, read_table_for
from askwise.campaign.state import State
from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.types import Mask
from askwise.data.columns import CONSTANT
from askwise.data.matching import canonical, find_ids
from askwise.data.qualifiers import Qualifiers
from askwise.features.kinds.catalogue import read_column
from askwise.features.misfits import check_categories, require_known_units
from askwise.features.numbering import require_one_parent
from askwise.io import cells
from askwise.io.headers import without_own
from askwise.io.rows import join_rows
from askwise.problem.results import Returned, written


def add_sheet(ledger: Ledger, state: State, source: Any, reading: Reading) -> Receipt:
    """Store the rows that the campaign does not have yet."""
    identifier, notes = state.table.identifier, list[str]()
    sheet = _with_constants(read_table_for(state, frame_or_path(source), reading, notes), state)
    plain, features = sheet.plain, [column.name for column in state.columns if column.kind]
    if absent := [name for name in [*features, identifier] if name and name not in plain]:
        raise InputError(f"{sheet.path} lacks the campaign's columns {listed(map(repr, absent))}; nothing was added.")
    _require_readable(state, plain, reading)
    is_known = _has_id(state, sheet) if identifier else _has_cells(state, plain)
    added, known = int(np.sum(~is_known)), int(is_known.sum())
    notes.append(f"Added {added:,} rows." + f" {known:,} others were there already." * bool(known))
    if any(
        name in plain and not cells.is_missing(plain[name].filter(is_known)).all() for name in state.settings.targets
    ):
        notes.append("Some of those have results, which were not recorded. Pass the file to `askwise campaign tell`.")
    rows = Part(*(without_own(own).filter(~is_known) for own in (sheet.typed, plain)))
    receipt = store_rows(ledger, state.history, rows, len(state.table), "The new rows", reading) if added else Receipt()
    receipt[:0], receipt.added, receipt.passed_over = notes, added, known
    return receipt


def _with_constants(sheet: Returned, state: State) -> Returned:
    """A file need not repeat what is the same in every row so far."""
    names = [c.name for c in state.columns if c.role == CONSTANT and c.name not in sheet.plain]
    typed, plain = (
        own.with_columns(pl.lit(table[name][0], table[name].dtype).alias(name) for name in names)
        for own, table in ((sheet.typed, state.table.typed), (sheet.plain, state.table.plain))
    )
    return Returned(typed, plain, sheet.path)


def _require_readable(state: State, plain: pl.DataFrame, reading: Reading) -> None:
    """What cannot be read must not get into a file from which nothing leaves."""
    for column in (column for column in state.columns if column.kind):
        read_column(column, plain[column.name])
    require_one_parent(join_rows([state.table.plain, plain]), state.columns)
    if not reading.confirm:
        require_known_units(plain, state.columns)
        names = [replace(c, kind="category") if c.role == CONSTANT else c for c in state.columns]
        check_categories(plain, names, np.arange(plain.height), refuse=True, earlier=state.table.plain)


def _has_cells(state: State, plain: pl.DataFrame, *more: str) -> Mask:
    if not (keys := [name for name in dict.fromkeys([*state.matcher.settings, *more]) if name in plain]):
        return np.zeros(plain.height, dtype=bool)
    old, new = (pl.DataFrame([canonical(own[name]) for name in keys]) for own in (state.table.plain, plain))
    return new.hash_rows().is_in(old.hash_rows().implode()).to_numpy()


def _has_id(state: State, sheet: Returned) -> Mask:
    """An id that is only like a known one, as 2.10 is like 2.1, is new unless the row's cells agree too."""
    held, told = (cells.stripped(own[state.table.identifier or ""]) for own in (state.table.plain, sheet.plain))
    # Where ids repeat, a line that is no exact copy is compared with the first row of its id.
    is_copy = _has_cells(state, sheet.plain, held.name)
    found = [[] if copy else rows[:1] for rows, copy in zip(find_ids(held, told), is_copy, strict=True)]
    lines, positions = (
        np.array([(line, row) for line, rows in enumerate(found) for row in rows], np.intp).reshape(-1, 2).T
    )
    differing = state.matcher.differences(sheet.plain[lines], positions)
    is_known = np.isin(np.arange(len(told)), np.delete(lines, list(differing))) | is_copy
    is_exact = told.is_in(held.implode()).fill_null(False).to_numpy()
    # Both spellings in one file are two ids.
    is_known &= is_exact | ~canonical(told).is_in(canonical(told.filter(is_exact)).implode()).to_numpy()
    if clashing := [place for place in differing if is_exact[lines[place]] and not is_known[lines[place]]]:
        name = differing[clashing[0]][0]
        raise InputError(
            f"{sheet.path} gives {listed(map(repr, told.gather(lines[clashing])))} other cells than the campaign has "
            f"for that {held.name}: {name} is {sheet.plain[name][int(lines[clashing[0]])]!r}, and was "
            f"{state.table.plain[name][int(positions[clashing[0]])]!r}. Give new rows new ids; nothing was added."
        )
    return is_known


def store_rows(ledger: Ledger, history: History, rows: Part, first: int, source: str, reading: Reading) -> Receipt:
    """The target columns are stored blank, since results are events. ``first`` is the first row's position."""
    targets = history.settings.targets
    qualifiers = Qualifiers.of(history.settings.columns)
    blank = [pl.lit(None, pl.String).alias(name) for name in [*targets, *qualifiers.signs.values()]]
    ledger.add_rows(Part(*(own.with_columns(blank) for own in rows)))
    events, receipt = list[Event](), Receipt()
    if set(targets) & set(rows.typed.columns):
        typed, plain = map(qualifiers.applied, rows)
        events, receipt = result_events(
            history, Lines(first + np.arange(typed.height), typed, plain, source, reading=reading)
        )
    # Parts have no time of their own, by which to tell two copies of a file apart.
    ledger.append(events or [file_event(source)])
    return receipt


def store_as_run(ledger: Ledger, state: State, sheet: Sheet) -> Lines:
    """Give each edited line a row with its cells. The row that was asked for is a candidate again."""
    lines, table, history = sheet.lines, state.table, state.history
    asked, edited = lines.positions[list(sheet.edits)], list(sheet.edits)
    typed, plain = table.typed[asked], table.plain[asked]
    for name in {name for names in sheet.edits.values() for name in names}:
        places = np.array([place for place, line in enumerate(edited) if name in sheet.edits[line]])
        typed, plain = (
            written(own, places, told[name][edited].gather(places))
            for own, told in ((typed, lines.typed), (plain, lines.plain))
        )
    _require_readable(state, plain, lines.reading)
    positions, new, events = lines.positions.copy(), dict[tuple[Any, ...], int](), list[Event]()
    keys = [
        (int(row), *own)
        for row, own in zip(
            asked, pl.DataFrame([canonical(plain[name]) for name in state.matcher.settings]).rows(), strict=True
        )
    ]
    rounds = lines.rounds(history)
    for line, key in zip(edited, keys, strict=True):
        row, positions[line] = key[0] + 1, new.setdefault(key, len(table) + len(new))
        events.append(as_run_event(row, rounds[line] or history.pending.get(row), int(positions[line]) + 1))
    rows = Part(*(own[np.unique(positions[edited], return_index=True)[1]] for own in (typed, plain)))
    if identifier := table.identifier:
        ids = [
            f"{own} as run {row + 1}"
            for own, row in zip(cells.stripped(rows.typed[identifier]), new.values(), strict=True)
        ]
        rows = Part(*(own.with_columns(pl.Series(identifier, ids)) for own in rows))
    ledger.add_rows(rows)
    ledger.append(events)
    return replace(lines, positions=positions)


def superseded(history: History, lines: Lines, edited: Collection[int]) -> list[Event]:
    """One run has one row. Take back its result from any other under whose cells it was told before."""
    asked = {other: row for row, others in history.as_run.items() for other in others}
    rows, events = (lines.positions + 1).tolist(), dict[tuple[int, int | None, str], Event]()
    named, rounds = set(rows), lines.rounds(history)
    for line, row in enumerate(rows):
        if not (line in edited or lines.correction or lines.is_marked[line]):
            continue
        first = asked.get(row, row)
        others = (other for other in (first, *history.as_run.get(first, ())) if other not in named)
        for other, target in product(others, (name for name in history.settings.targets if name in lines.plain)):
            held = history.held.get((other, target), ())
            # Without a round, the line may be about a further run, unless it is a correction.
            is_same = (
                any(own.round == rounds[line] for own in held)
                if rounds[line]
                else bool(held and (lines.correction or lines.is_marked[line]))
            )
            if is_same and lines.plain[target][line] is not None:
                events[other, rounds[line], target] = Event("correction", other, rounds[line], target)
    return list(events.values())
