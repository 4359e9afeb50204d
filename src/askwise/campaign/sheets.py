"""Tables into a campaign, as results or as new rows, and the whole table out."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.label_studio import read_export
from askwise.campaign.record import Record
from askwise.campaign.results import CORRECTION_COLUMN, ROUND_COLUMN, Results
from askwise.core.errors import InputError, listed
from askwise.data.matching import canonical, match_rows
from askwise.features.kinds.catalogue import read_column
from askwise.io import cells
from askwise.io.frames import as_frame
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN, loose, without_own
from askwise.problem.results import key_columns, read_returned
from askwise.problem.stated import code_columns


def _read(record: Record, source: Any, required: list[str]) -> tuple[pl.DataFrame, pl.DataFrame, Path, list[str]]:
    """Return a table as typed and with plain numbers, its name, and notes on it."""
    notes: list[str] = []
    codes = code_columns({column.name: column.role for column in record.columns if not column.kind})
    table = Path(source) if (frame := as_frame(source)) is None else frame
    own = read_returned(table, record.typed, required, codes, record.settings["decimal"], notes)
    names = {name: loose(name) for name in own.typed.columns if loose(name) in (ROUND_COLUMN, CORRECTION_COLUMN)}
    return own.typed.rename(names), own.plain.rename(names), own.path, notes


def read_results(record: Record, source: Any) -> tuple[Results, list[int], list[str]]:
    """Return the results, the rows that were skipped, and notes."""
    if as_frame(source) is None and Path(source).suffix.lower() == ".json":
        lines, skipped, notes = read_export(record, Path(source))
        return Results(lines[ROW_COLUMN].cast(pl.Int64).to_numpy() - 1, lines, lines, Path(source).name), skipped, notes
    typed, plain, path, notes = _read(record, source, record.targets)
    is_filled = np.any(
        [cells.stripped(typed[name]).fill_null("") != "" for name in record.targets if name in typed], axis=0
    )
    keys = [record.settings["id"]] if record.settings["id"] else key_columns(record.columns)
    typed, plain = (typed, plain) if is_filled.any() else (typed[:0], plain[:0])
    positions = match_rows(record.plain, plain, keys, path, bool(record.settings["id"]), record.mask(record.pending))
    return Results(positions, typed, plain, path.name), [], notes


def new_rows(record: Record, source: Any) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    typed, plain, path, notes = _read(record, source, [])
    identifier, features = record.settings["id"], [column for column in record.columns if column.kind]
    if absent := [name for name in [*(column.name for column in features), identifier] if name and name not in plain]:
        raise InputError(f"{path} lacks the campaign's columns {listed(map(repr, absent))}; nothing was added.")
    for column in features:
        read_column(
            column, plain[column.name]
        )  # what cannot be read must not get into a file from which nothing leaves
    keys = [identifier] if identifier else [name for name in key_columns(record.columns) if name in plain]
    old, new = (
        (pl.DataFrame([canonical(table[name]) for name in keys]).hash_rows() for table in (record.plain, plain))
        if keys
        else (None, None)
    )
    is_known = np.zeros(plain.height, dtype=bool) if old is None or new is None else new.is_in(old.implode()).to_numpy()
    notes.append(
        f"Added {np.sum(~is_known):,} rows." + f" {is_known.sum():,} others were there already." * bool(is_known.any())
    )
    if any(name in plain and not cells.is_missing(plain[name].filter(is_known)).all() for name in record.targets):
        notes.append("Some of those have results, which were not recorded. Pass the file to `askwise campaign tell`.")
    return without_own(typed).filter(~is_known), without_own(plain).filter(~is_known), notes


def exported(record: Record) -> pl.DataFrame:
    lines = []
    for row in sorted({row for (row, _), events in record.current.items() if events}):
        results = {name: record.current.get((row, name), []) for name in record.targets}
        for turn in range(max(map(len, results.values()))):
            own = {name: events[turn] for name, events in results.items() if turn < len(events)}
            state = "measured" if any(event.kind == "answer" for event in own.values()) else "failed"
            values = [own[name].value or "failed" if name in own else None for name in record.targets]
            lines.append((row, next(iter(own.values())).round, state, *values))
    told = {line[0] for line in lines}
    for state, rows in ("pending", record.pending), ("skipped", dict.fromkeys(record.skipped)):
        lines += [
            (row, number, state, *[None] * len(record.targets)) for row, number in rows.items() if row not in told
        ]
    schema = {
        ROW_COLUMN: pl.Int64,
        ROUND_COLUMN: pl.Int64,
        OWN_PREFIX + "state": pl.String,
        **dict.fromkeys(record.targets, pl.String),
    }
    numbered = record.typed.drop(record.targets).with_columns(pl.int_range(1, pl.len() + 1).alias(ROW_COLUMN))
    table = numbered.join(pl.DataFrame(lines, schema, orient="row"), ROW_COLUMN, "left", maintain_order="left_right")
    return table.select(
        *record.typed.columns, ROW_COLUMN, ROUND_COLUMN, pl.col(OWN_PREFIX + "state").fill_null("candidate")
    )
