"""A user's table, its pool files and its results files, read into one problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions
from askwise.data import cells
from askwise.data.columns import IDENTIFIER, ROW_COLUMN, Column, describe_columns
from askwise.data.duplicates import read_groups
from askwise.data.examples import Examples
from askwise.data.matching import agree, match_rows
from askwise.data.reading import find_column, is_library, loose
from askwise.data.request import (
    COST,
    Request,
    find_all,
    read_examples,
    stated_roles,
    target_names,
    with_plain_numbers,
    without_own,
)
from askwise.data.targets import read_target


@dataclass(frozen=True, eq=False)
class Study:
    as_typed: pl.DataFrame  # the table's rows, then the pool's, with results filled in
    values: pl.DataFrame  # the same, with the numbers of the features written plainly
    examples: Examples
    columns: list[Column]
    pending: Mask
    excluded: Mask
    notes: list[str] = field(default_factory=list)


def load_study(request: Request, frame: pl.DataFrame | None = None, adds_targets: bool = False) -> Study:
    """``frame`` stands for the table's file. With ``adds_targets``, a target that is no column becomes a blank one."""
    notes: list[str] = []
    table = without_own(read_examples(request.table, request.targets, notes) if frame is None else frame)
    if adds_targets or is_library(request.table):
        # A library seldom has a place for results, which then come from --results.
        table = table.with_columns(
            pl.lit(None, pl.String).alias(name) for name in target_names(request.targets, table) if name not in table
        )
    targets = find_all(request.targets, table)
    roles = stated_roles(request, table, targets)
    used = [name for name in table.columns if name not in roles]
    identifier = request.id and find_column(request.id, table.columns)
    pools = [read_like(path, table, notes) for path in request.pool]

    def plain(frame: pl.DataFrame) -> pl.DataFrame:
        return with_plain_numbers(frame, [name for name in roles if roles[name] != COST], request.decimal)

    as_typed, values = _joined([table, *pools]), _joined([plain(frame) for frame in (table, *pools)])
    candidates = [name for name in used if name not in targets]

    def describe() -> list[Column]:
        blank = np.all([cells.is_missing(values[name]) for name in targets], axis=0)
        return request.hints.apply(describe_columns(values[candidates], ~blank, trusted=bool(request.features)))

    pending = np.zeros(values.height, dtype=bool)
    if request.results:
        keys = [identifier] if identifier else key_columns(describe())
        for path in request.results:
            results = read_like(path, table, notes, targets)
            plain_results = plain(results)
            rows = match_rows(values, plain_results, keys, path, by_id=bool(identifier))
            pending[rows] = True
            for name in (name for name in targets if name in results.columns):
                column, note = _filled(values[name], rows, plain_results[name], path)
                values, notes = values.with_columns(column), notes + note
                as_typed = as_typed.with_columns(_filled(as_typed[name], rows, results[name], path=None)[0])

    columns = describe()
    for path, pool in zip(request.pool, pools, strict=True):
        _require_features(path, pool, table.select(candidates))
    read = [
        read_target(values[name], name, request.task, request.non_numeric, typed_by_hand=True, keep=request.classes)
        for name in targets
    ]
    grouping = find_all(request.group, table)
    groups = read_groups(values[grouping if len(grouping) > 1 else grouping[0]], values.height) if grouping else None
    examples = Examples(values[candidates], read, groups, None, {}, {})

    excluded = np.zeros(values.height, dtype=bool)
    if identifier and pools:
        ids = cells.stripped(values[identifier])
        excluded[table.height :] = ids[table.height :].is_in(ids[: table.height].implode()).fill_null(False)
    if in_pool := int(examples.labelled[table.height :].sum()):
        notes.append(f"{in_pool:,} rows of the pool have a result, and count as labelled.")
    columns += [Column(name, None, role) for name, role in roles.items()]
    return Study(as_typed, values, examples, columns, pending, excluded, notes)


def read_like(
    path: Path, table: pl.DataFrame, notes: list[str], required: Sequence[str] = (), frame: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Read another file, and spell its column names as the table does."""
    frame = read_examples(path, [*table.columns, ROW_COLUMN], notes) if frame is None else frame
    spelling = {loose(name): name for name in [*table.columns, ROW_COLUMN]}
    if is_library(path):
        kind = "smiles" if "smiles" in frame else "sequence"
        spelling[kind] = next(
            (c.name for c in describe_columns(table, np.ones(table.height, dtype=bool)) if c.kind == kind), kind
        )
    renamed = {name: spelling.get(loose(name), name) for name in frame.columns if name not in table.columns}
    frame = frame.rename({old: new for old, new in renamed.items() if new not in frame.columns})
    if required and not set(required) & set(frame.columns):
        find_column(required[0], frame.columns, str(path))
    return frame


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return without_own(pl.concat(frames, how="diagonal_relaxed"))


def key_columns(columns: list[Column]) -> list[str]:
    # Spreadsheets rewrite dates, and people add notes to the columns that are not features.
    return [
        column.name for column in columns if column.kind not in (None, "date", "embedding") or column.role == IDENTIFIER
    ]


def _filled(column: pl.Series, rows: Positions, results: pl.Series, path: Path | None) -> tuple[pl.Series, list[str]]:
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
            f"{path} gives different values of {column.name!r} for data row {listed(np.unique(clashing) + 1)} "
            "of the table. Keep one, or add the replicate to the table as a row of its own."
        )
    changed = rows[~cells.is_missing(before).to_numpy() & ~agree(before, results, rounding=1e-9)]
    note = f"{path} corrects {column.name!r} in data row {listed(changed + 1)} of the table."
    return column, [note] if changed.size else []


def _require_features(path: Path, pool: pl.DataFrame, table: pl.DataFrame) -> None:
    absent = set(table.columns) - set(pool.columns)
    roles = describe_columns(table, np.ones(table.height, dtype=bool)) if absent else []
    if lacking := [column.name for column in roles if column.kind and column.name in absent]:
        raise InputError(
            f"{path} lacks the table's columns {listed(map(repr, lacking))}. Add them, or leave them out with --ignore."
        )
