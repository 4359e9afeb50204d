"""A user's table, its pool files and its results files, read into one problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions
from askwise.data.columns import IDENTIFIER, Column, describe_columns
from askwise.data.conditions import Names
from askwise.data.dataset import Dataset
from askwise.data.duplicates import read_groups
from askwise.data.matching import agree, match_rows
from askwise.data.pool_files import Shunned, Spelling, needed_rows, open_pools, repeats_table
from askwise.data.request import COST, Request, find_all, stated_roles, target_names
from askwise.data.targets import read_target
from askwise.io import cells
from askwise.io.decimals import with_plain_numbers
from askwise.io.headers import ROW_COLUMN, find_column, without_own
from askwise.io.reading import is_library, read_examples
from askwise.io.rows import join_rows
from askwise.io.stores.store import Excerpt, Origin, Store


@dataclass(frozen=True, eq=False)
class Study:
    """If the examples have an origin, every frame and mask here is over those rows alone."""

    as_typed: pl.DataFrame  # the table's rows, then the pool's, with results filled in
    values: pl.DataFrame  # the same, with the numbers of the features written plainly
    examples: Dataset
    columns: list[Column]
    pending: Mask
    excluded: Mask
    notes: list[str] = field(default_factory=list)

    def typed_at(self, positions: Positions) -> pl.DataFrame:
        return self.as_typed[np.searchsorted(self.examples.positions, positions)]

    def completed(self, stored: pl.DataFrame, positions: Positions) -> pl.DataFrame:
        """Give rows of the store every column, and their results."""
        rows: pl.DataFrame = join_rows([self.as_typed.clear(), stored])
        places = np.minimum(np.searchsorted(self.examples.positions, positions), len(self.examples) - 1)
        at_hand = pl.Series(self.examples.positions[places] == positions)
        names = (target.name for target in self.examples.targets)
        return rows.with_columns(self.as_typed[name].gather(places).zip_with(at_hand, rows[name]) for name in names)


def load_study(request: Request, frame: pl.DataFrame | None = None, for_campaign: bool = False) -> Study:
    """``frame`` stands for the table's file. A campaign takes every row, and targets that are no column yet."""
    notes: list[str] = []
    table = without_own(read_examples(request.table, request.targets, notes) if frame is None else frame)
    if for_campaign or is_library(request.table):
        # A library seldom has a place for results, which then come from --results.
        table = table.with_columns(
            pl.lit(None, pl.String).alias(name) for name in target_names(request.targets, table) if name not in table
        )
    targets = find_all(request.targets, table)
    roles = stated_roles(request, table, targets)
    features = [name for name in table.columns if name not in roles and name not in targets]
    codes = [name for name in roles if roles[name] != COST]
    identifier = find_column(request.id, table.columns) if request.id else None
    table_ids = table[identifier] if identifier else None
    store = open_pools(request, table, features, codes, notes)
    typed_results = [read_like(path, table, notes, targets) for path in request.results]
    results = [with_plain_numbers(typed, codes, request.decimal) for typed in typed_results]

    def describe(values: pl.DataFrame) -> list[Column]:
        blank = np.all([cells.is_missing(values[name]) for name in targets], axis=0)
        total = len(store) * (values.height < len(store))
        return request.hints.apply(describe_columns(values[features], ~blank, bool(request.features), total))

    def keys_of(values: pl.DataFrame) -> list[str]:
        return [identifier] if identifier else key_columns(describe(values))

    origin = None
    if store.is_large() and not for_campaign:
        excerpt = needed_rows(store, request, table, targets, results, keys_of)
        if store.leaves_many(excerpt):
            origin = Origin(
                store, excerpt.positions, Shunned(Names(request.exclude, excerpt.rows.columns, request.id), table_ids)
            )
    if origin is None:
        frames = [table, *(Store([pool]).whole().stored for pool in store.sources[1:] if pool.counts != [0])]
        plain = [with_plain_numbers(frame, codes, request.decimal) for frame in frames]
        excerpt = Excerpt(np.arange(len(store)), join_rows(frames), join_rows(plain))
    as_typed, values = (join_rows([table.clear(), rows]) for rows in (excerpt.stored, excerpt.rows))
    positions, pending = excerpt.positions, np.zeros(values.height, dtype=bool)

    keys = keys_of(values) if results else []
    for path, typed, result in zip(request.results, typed_results, results, strict=True):
        rows = match_rows(values, result, keys, path, bool(identifier), origin=positions)
        pending[rows] = True
        for name in (name for name in targets if name in result.columns):
            column, note = _filled(values[name], rows, result[name], path, positions)
            values, notes = values.with_columns(column), notes + note
            as_typed = as_typed.with_columns(_filled(as_typed[name], rows, typed[name], None, positions)[0])

    columns = [*describe(values), *(Column(name, None, role) for name, role in roles.items())]
    options: dict[str, Any] = {"typed_by_hand": True, "keep": request.classes, "positions": positions}
    read = [read_target(values[name], name, request.task, request.non_numeric, **options) for name in targets]
    grouping = find_all(request.group, table)
    groups = read_groups(values[grouping if len(grouping) > 1 else grouping[0]], values.height) if grouping else None
    examples = Dataset(values[features], read, groups, None, {}, {}, origin)
    if in_pool := int(examples.labelled[positions >= table.height].sum()):
        notes.append(f"{in_pool:,} rows of the pool have a result, and count as labelled.")
    return Study(as_typed, values, examples, columns, pending, repeats_table(values, positions, table_ids), notes)


def read_like(
    path: Path, table: pl.DataFrame, notes: list[str], required: Sequence[str] = (), frame: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Read another file, and spell its column names as the table does."""
    frame = Spelling(table, path)(read_examples(path, [*table.columns, ROW_COLUMN], notes) if frame is None else frame)
    if required and not set(required) & set(frame.columns):
        find_column(required[0], frame.columns, str(path))
    return frame


def key_columns(columns: list[Column]) -> list[str]:
    # Spreadsheets rewrite dates, and people add notes to the columns that are not features.
    return [
        column.name for column in columns if column.kind not in (None, "date", "embedding") or column.role == IDENTIFIER
    ]


def _filled(
    column: pl.Series, rows: Positions, results: pl.Series, path: Path | None, positions: Positions
) -> tuple[pl.Series, list[str]]:
    """Write results into a target column. A later file corrects an earlier one, and says so."""
    answered = cells.stripped(results).fill_null("") != ""
    if column.dtype != results.dtype:
        column, results = column.cast(pl.String), results.cast(pl.String)
    # "n/a" may be a class, so it is written in, but never over a result.
    answered &= ~cells.is_missing(results) | cells.is_missing(column.gather(rows))
    rows, results = rows[answered.to_numpy()], results.filter(answered)
    before = column.gather(rows)
    distinct, first = np.unique(rows, return_index=True)
    column = column.clone().scatter(distinct, results.gather(first))
    if path is None:
        return column, []
    if (clashing := rows[~agree(column.gather(rows), results, rounding=1e-9)]).size:
        raise InputError(
            f"{path} gives different values of {column.name!r} for data row "
            f"{listed(positions[np.unique(clashing)] + 1)} of the table. "
            "Keep one, or add the replicate to the table as a row of its own."
        )
    changed = rows[~cells.is_missing(before).to_numpy() & ~agree(before, results, rounding=1e-9)]
    note = f"{path} corrects {column.name!r} in data row {listed(positions[changed] + 1)} of the table."
    return column, [note] if changed.size else []
