"""Cells that do not fit the rest of their column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Positions, Rows
from askwise.data.columns import Column
from askwise.data.near_misses import MOST_NAMES, near_misses
from askwise.data.scales import common_unit
from askwise.features.points import Points
from askwise.io import cells
from askwise.io.cells import cells_named
from askwise.io.frames import as_frame, column_names, column_of
from askwise.io.quantities import read_quantities


def unread_cells(points: Points, columns: list[Column]) -> list[str]:
    """Name the cells that hold text in place of a number or a date. A column with no other cells is refused."""
    names = [column.name for column in columns if column.kind in ("number", "date")]
    if not (gappy := [name for name in names if points.typed[name].has_nulls()]):
        return []
    frame, notes = as_frame(points.rows), []
    for given in (frame[name] for name in gappy if frame is not None and name in frame):
        read = points.typed[given.name]
        if not (is_unread := read.is_null() & ~cells.is_missing(given)).any():
            continue
        texts, rows = given.filter(is_unread).cast(pl.String), points.positions[is_unread.to_numpy()] + 1
        where = listed((f"{row} ({text[:40]!r})" for row, text in zip(rows[:5], texts, strict=False)), total=len(rows))
        # Words alone, such as "n.d.", do mean that the value is missing.
        if read.is_null().all() and texts.str.contains(r"\d").any():
            raise InputError(f"Cannot read {given.name!r} in data row {where}. Write its cells as plain numbers.")
        notes.append(f"Cannot read {given.name!r} in data row {where}, so it counts as missing there.")
    return notes


def new_categories(points: Points, learned: Points, columns: list[Column]) -> list[str]:
    """Name the categories that the model has not learned from, such as a code 02 that a spreadsheet turned into 2."""
    notes = []
    for name in (column.name for column in columns if column.kind == "category"):
        found = points.typed[name].unique(maintain_order=True)
        if len(new := found.filter(~found.is_in([*learned.typed[name].unique(), ""]))):
            notes.append(f"No labelled row has the {name!r} {listed(map(repr, new[:5]), total=len(new))}.")
    return notes


def check_features(rows: Rows, columns: Sequence[Column], positions: Positions, refuse: bool) -> list[str]:
    """Refuse bare numbers among several units, and then do as ``check_categories`` does."""
    if (frame := as_frame(rows)) is None:
        return []
    require_clear_units(frame, columns, positions)
    return check_categories(frame, columns, positions, refuse)


def require_clear_units(frame: pl.DataFrame, columns: Sequence[Column], positions: Positions) -> None:
    for column in columns:
        if column.kind == "number" and (typed := frame[column.name]).dtype == pl.String:
            common_unit(typed, read_quantities(typed, column.decimal), positions)


def require_known_units(frame: pl.DataFrame, columns: Sequence[Column]) -> None:
    """Refuse numbers in a unit that cannot be converted to their column's."""
    for column in columns:
        if column.kind == "number" and (typed := frame[column.name]).dtype == pl.String:
            given = read_quantities(typed, column.decimal, column.unit)
            if (is_lost := np.isnan(given.on_scale(column.unit, column.name).values) & ~np.isnan(given.values)).any():
                raise InputError(
                    f"Column {column.name!r} has {cells_named(typed, is_lost, None)}, in a unit that cannot be "
                    "converted to that of its earlier numbers. Write them as those were written."
                )


def check_categories(
    rows: Rows, columns: Sequence[Column], positions: Positions, refuse: bool, earlier: pl.DataFrame | None = None
) -> list[str]:
    """Refuse, or else name, a rare category that looks like a slip for a common or an ``earlier`` one."""
    notes = []
    for name in (column.name for column in columns if column.kind == "category"):
        typed = cells.stripped(column_of(rows, name) if name in column_names(rows) else pl.Series(name, [], pl.String))
        if len(spellings := typed.unique()) > MOST_NAMES:
            continue
        keys = typed.replace_strict(spellings, cells.category_keys(spellings), return_dtype=pl.String).replace("", None)
        known = [] if earlier is None else cells.category_keys(earlier[name].unique().head(MOST_NAMES)).to_list()
        if found := near_misses(keys, known):
            slips = cells_named(typed, keys.is_in(list(found)).fill_null(False).to_numpy(), positions)
            notes.append(f"Column {name!r} has {listed(map(repr, dict.fromkeys(found.values())))}, and also {slips}.")
    if notes and refuse:
        raise InputError(f"{' '.join(notes)} Correct that if it is a typing error, or add --confirm if it is meant.")
    return [f"{note} They count as different categories." for note in notes]
