"""Opening what a call is given: rows in memory, a pattern of files, or a table with its pool files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.types import Mask, Rows
from askwise.data.columns import Column, Schema
from askwise.data.qualifiers import Qualifiers, find_qualifiers
from askwise.features.kinds.catalogue import is_described
from askwise.features.parser import LONE_COLUMN, are_strings, as_lone_column
from askwise.features.roles import Hints, describe_columns
from askwise.io.decimals import usual_decimal_mark
from askwise.io.frames import as_frame, column_names, column_of, named_columns, without_columns
from askwise.io.headers import ROW_COLUMN, Sheets, find_column, loose, namesakes, require_new_name, without_own
from askwise.io.reading import is_library, read_examples
from askwise.io.rows import count_rows
from askwise.io.stores.opening import file_sources, is_stored, open_store, tidied
from askwise.io.stores.sources import Held
from askwise.io.stores.store import Excerpt, Store
from askwise.problem.stated import code_columns, find_all, stated_roles, target_names

# What a file of molecules or sequences calls its column of each kind.
_LIBRARY_COLUMNS = {"smiles": "smiles", "reagent": "smiles", "sequence": "sequence"}


@dataclass(frozen=True, eq=False)
class Files:
    """A table that is read whole, with any files of further candidates and of results."""

    table: Path
    targets: Sequence[str] = ()
    pool: Sequence[Path] = ()
    results: Sequence[Path] = ()
    frame: pl.DataFrame | None = None  # stands for the table's file
    for_campaign: bool = False  # which keeps every row
    may_lack_targets: bool = False  # as a table does before its first batch

    @property
    def paths(self) -> list[Path]:
        return [self.table, *self.pool, *self.results]


@dataclass(frozen=True, eq=False)
class Opened:
    lead: Rows  # all the rows in memory, a command's table, or the first rows of the first file
    store: Store | None  # none for rows that are in memory and few
    is_read: bool  # whether the rows come from files or a lazy frame
    files: Files | None
    reading: Reading
    targets: list[str]  # those that are columns
    roles: dict[str, str]  # of the columns that are stated, or known, not to be features
    notes: list[str]
    identifier: str | None
    qualifiers: Qualifiers

    def __len__(self) -> int:
        return count_rows(self.lead) if self.store is None else len(self.store)

    @property
    def decimal(self) -> str | None:
        if not (self.is_read and isinstance(self.lead, pl.DataFrame)):
            return self.reading.decimal
        return usual_decimal_mark(self.lead, code_columns(self.roles), self.reading.decimal)

    def whole(self) -> Excerpt:
        if self.store is not None and self.is_read:
            return self.store.whole()
        return Excerpt(np.arange(len(self)), self.lead, self.lead)

    def without_targets(self) -> tuple["Opened", dict[str, Any]]:
        """Take the labels out of a frame in memory, each in its own type."""
        columns: Any = named_columns(self.lead) or as_frame(self.lead)
        labels = {name: columns[name] for name in self.targets}
        if parts := [*self.qualifiers.roles]:
            frame = self.qualifiers.applied(pl.DataFrame([column_of(self.lead, name) for name in [*labels, *parts]]))
            labels |= {name: frame[name] for name in {*self.qualifiers.signs, *self.qualifiers.units}}
        rows = without_columns(self.lead, self.targets)
        return replace(self, lead=rows, store=self.store and Store([Held(rows)]), targets=[]), labels

    def describe(self, rows: Rows, is_tried: Mask, own_model: bool = False) -> list[Column]:
        """Give the columns of a frame their roles, or a list of strings its kind. Other rows have no columns."""
        reading, folder = self.reading, str(self.files.table.resolve().parent) if self.files else ""
        kinds = {LONE_COLUMN: reading.kinds} if isinstance(reading.kinds, str) else reading.kinds
        # Numbers from files have been written with points by now.
        hints = Hints(kinds, reading.encoder, folder, None if self.is_read else reading.decimal, bool(reading.features))
        if (frame := as_frame(rows)) is not None:
            # A column that only some of the files have cannot be a feature.
            extra = set(frame.columns) - set(column_names(self.lead)) if self.is_read else ()
            offered = without_columns(frame, [*self.targets, *self.roles, *extra])
            found = describe_columns(offered, is_tried, hints, len(self) * (frame.height < len(self)), own_model)
            return [*found, *(Column(name, None, role) for name, role in self.roles.items())]
        if are_strings(rows) and any(isinstance(row, str) for row in rows):
            return list(filter(is_described, describe_columns(as_lone_column(rows), is_tried, hints, 0, own_model)))
        return []


class Spelling:
    """Names another file's columns as they are known."""

    def __init__(self, names: Sequence[str], path: Path, columns: Callable[[], Sequence[Column]]) -> None:
        self._names = {loose(name): name for name in [*names, ROW_COLUMN]}
        self._kinds: dict[str, str] = {}
        if is_library(path):
            self._kinds = {_LIBRARY_COLUMNS[c.kind]: c.name for c in reversed(columns()) if c.kind in _LIBRARY_COLUMNS}

    @classmethod
    def like(cls, table: pl.DataFrame, path: Path) -> Self:
        return cls(table.columns, path, partial(_roles, table))

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        spelling, known = self._names | self._kinds, set(self._names.values())
        renamed = {name: spelling.get(loose(name), name) for name in frame.columns if name not in known}
        return frame.rename({old: new for old, new in renamed.items() if new not in frame.columns})


def _roles(table: pl.DataFrame) -> list[Column]:
    return describe_columns(table, np.ones(table.height, dtype=bool))


def open_rows(
    X: Rows | Files, named: Sequence[str], reading: Reading, cost: Any = None, schema: Schema | None = None
) -> Opened:
    """The rows must conform to the ``schema`` of a model that is already fitted, if there is one."""
    notes, known = list[str](), schema.columns if schema else None
    named = X.targets if isinstance(X, Files) else named
    expected = [*named, *(column.name for column in known or ())]
    store = (
        _open_files(X, expected, known, reading.sheet, notes)
        if isinstance(X, Files)
        else open_store(X, expected, notes, Sheets(reading.sheet))
    )
    is_read, lead = isinstance(X, Files) or is_stored(X), X
    if store is not None and is_read:
        lead = first.rows if isinstance(first := store.sources[0], Held) else first.first_rows
    names = column_names(lead)
    if named and not names:
        raise InputError(
            f"y names the column {named[0]!r}, but these rows have no named columns. Pass the labels themselves."
        )
    targets = find_all(named, names)
    qualifiers = find_qualifiers(lead, targets)
    if known is None:
        ignored = [own for name in find_all(reading.ignore, names) for own in (name, *namesakes(name, names))]
        roles = stated_roles(replace(reading, ignore=ignored), names, targets, cost)
        qualifiers = qualifiers.without([*ignored, *find_all(reading.features, names)])
        roles |= qualifiers.roles
    else:
        roles = {column.name: column.role for column in known if not column.kind and column.name != cost}
    if store is not None and is_read:
        _require_columns(store, lead, [name for name in names if name not in roles and name not in targets], known)
        store = tidied(store, code_columns(roles), reading.decimal, schema.decimal if schema else None)
    identifier = (
        schema.identifier if schema and schema.identifier in names else reading.id and find_column(reading.id, names)
    )
    return Opened(
        lead,
        store,
        is_read,
        X if isinstance(X, Files) else None,
        reading,
        targets,
        roles,
        notes,
        identifier,
        qualifiers,
    )


def _open_files(
    files: Files, expected: list[str], known: Sequence[Column] | None, sheets: Sequence[str], notes: list[str]
) -> Store:
    table = without_own(
        read_examples(files.table, expected, notes, Sheets(sheets), files.targets)
        if files.frame is None
        else files.frame
    )
    if known:
        table = Spelling([column.name for column in known], files.table, lambda: known)(table)
    if files.may_lack_targets or files.results or is_library(files.table):
        for name in (name for name in target_names(files.targets, table.columns) if name not in table):
            require_new_name(
                name, [own for own in table.columns if own not in target_names(files.targets, table.columns)]
            )
            if not files.results:
                notes.append(f"{files.table} has no column {name!r} yet, so none of its rows has a result.")
            table = table.with_columns(pl.lit(None, pl.String).alias(name))
    pools = file_sources(
        files.pool,
        [*table.columns, ROW_COLUMN],
        notes,
        lambda path: partial(_spelt, Spelling.like(table, path)),
        Sheets(sheets, required=False),
    )
    return Store([Held(table), *pools], names=[str(path) for path in (files.table, *files.pool)])


def _spelt(spelling: Spelling, frame: pl.DataFrame) -> pl.DataFrame:
    return without_own(spelling(frame))


def _require_columns(store: Store, lead: Rows, offered: list[str], known: Sequence[Column] | None) -> None:
    """Files are joined by the names of their columns, so one that lacks a feature would silently have it blank."""
    for name, source in zip(store.names, store.sources, strict=False):
        present = column_names(source.first_rows)
        if known is None:
            # Finding the roles takes time, and is seldom needed.
            features = [c.name for c in _roles(lead.select(offered)) if c.kind] if set(offered) - set(present) else []
        else:
            is_named = any(column.name in offered for column in known)
            features = [column.name for column in known if column.kind] if is_named else offered
        if lacking := [feature for feature in features if feature not in present]:
            remedy = "Add them, or leave them out with --ignore." if known is None else "The model was fitted on them."
            raise InputError(f"{name} lacks the table's columns {listed(map(repr, lacking))}. {remedy}")
