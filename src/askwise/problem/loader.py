"""From whatever a call is given to a problem. Python, the command line and a new campaign all come through here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from askwise.core.options import BatchRequest, Modelling, Reading
from askwise.core.types import Mask, Positions, Reads, Rows
from askwise.data.columns import Column
from askwise.data.conditions import are_names, named_rows, names_in
from askwise.data.dataset import FitParams
from askwise.data.matching import match_rows
from askwise.data.observations import any_failed, any_labelled
from askwise.data.targets import read_targets
from askwise.features.kinds.catalogue import is_described
from askwise.features.parser import LONE_COLUMN, are_strings, as_lone_column
from askwise.features.roles import Hints, describe_columns
from askwise.io import cells
from askwise.io.frames import as_frame, column_names, named_columns, without_columns
from askwise.io.headers import find_column
from askwise.io.rows import as_positions, count_rows, join_rows, take_entries
from askwise.io.stores.opening import is_stored
from askwise.io.stores.store import Excerpt
from askwise.problem.large import Shunned, needed_rows, repeats_table
from askwise.problem.opening import Files, Opened, open_rows
from askwise.problem.problem import Problem
from askwise.problem.results import fill_in, key_columns, read_returned
from askwise.problem.stated import code_columns, find_all, stated_groups


def load_problem(
    X: Rows | Files,
    y: Any,
    reading: Reading,
    modelling: Modelling,
    request: BatchRequest,
    reads: Reads = "features",
    implied_task: Callable[[Rows, Any], str | None] = lambda rows, y: None,
    known: list[Column] | None = None,
) -> Problem:
    """``y`` holds the labels or names their column. ``known`` are the columns of a model that is already fitted."""
    files, target = X if isinstance(X, Files) else None, None
    if isinstance(y, str) and not is_stored(X) and (columns := named_columns(X)):
        y = {(name := find_column(y, list(columns))): columns[name]}
        X = without_columns(X, [name])
    elif isinstance(y, str):
        y, target = None, y
    opened = open_rows(X, target, reading, request.cost, known)
    store, targets, notes, codes = opened.store, opened.targets, opened.notes, code_columns(opened.roles)
    total = count_rows(X) if store is None else len(store)
    identifier = reading.id and find_column(reading.id, column_names(opened.lead))
    returned = [
        read_returned(path, opened.lead, targets, codes, reading.decimal, notes)
        for path in (files.results if files else ())
    ]
    describe = partial(_columns, opened, reading, str(files.table.resolve().parent) if files else "", total)

    def keys_of(rows: pl.DataFrame) -> list[str]:
        is_filled = np.any([~cells.is_missing(rows[name]) for name in targets], axis=0)
        return [identifier] if identifier else key_columns(describe(rows, is_filled, False))

    excerpt = None
    if store is not None and store.is_large() and not (files and files.for_campaign):
        excerpt = needed_rows(opened, y, reading, request, returned, keys_of)
    if store is None or excerpt is None or not store.leaves_many(excerpt):
        excerpt, store = (
            store.whole() if store is not None and opened.is_read else Excerpt(np.arange(total), X, X),
            None,
        )
    if files:
        excerpt = Excerpt(
            excerpt.positions, *(join_rows([opened.lead.clear(), own]) for own in (excerpt.stored, excerpt.rows))
        )
    positions, told, keys = excerpt.positions, [], keys_of(excerpt.rows) if returned else []
    for own in returned:
        told.append(match_rows(excerpt.rows, own.plain, keys, own.path, bool(identifier), origin=positions))
        excerpt = fill_in(excerpt, own, told[-1], targets, notes)

    def held(values: Any, name: str) -> Any:
        return values if store is None or values is None else take_entries(values, positions, total, name)

    rows, hidden = excerpt.rows, [*targets, *codes] if known is None else []
    is_text = bool(files) or (opened.is_read and isinstance(rows, pl.DataFrame) and set(rows.dtypes) == {pl.String})
    y = {name: rows[name] for name in targets} or held(y, "y")
    labels = next(iter(y.values())) if isinstance(y, dict) and len(y) == 1 else y
    task = reading.task or implied_task(None if is_text else without_columns(rows, hidden), labels)
    groups = (
        stated_groups(rows, find_all(reading.group, column_names(rows)))
        if reading.group
        else held(modelling.groups, "groups")
    )
    options = {
        "non_numeric": reading.non_numeric,
        "from_file": is_text,
        "keep": reading.classes,
        "positions": positions,
    }
    observations = read_targets(
        y, len(positions), task, groups, held(modelling.sample_weight, "sample_weight"), **options
    )
    labelled = any_labelled(observations)
    if known is None and (is_text or reads != "tensors"):
        known = describe(rows, labelled | any_failed(observations), reads == "rows" and not is_text)

    table_ids = opened.lead[identifier] if files and identifier else None
    if files and (in_pool := int(labelled[positions >= opened.lead.height].sum())):
        notes.append(f"{in_pool:,} rows of the pool have a result, and count as labelled.")
    find = partial(_find_rows, request, excerpt, identifier, total)
    pending = np.union1d(find("pending", ~labelled), positions[np.concatenate([positions[:0], *told])])
    is_free, params = ~labelled & ~np.isin(positions, pending), FitParams.read(modelling.fit_params, total)
    return Problem(
        rows,
        observations,
        known or [],
        hidden,
        params if store is None else params.take(positions),
        pending=pending,
        included=find("include", is_free),
        excluded=find("exclude", is_free),
        repeats=positions[repeats_table(rows, positions, table_ids)],
        typed=excerpt.stored if opened.is_read else None,
        is_text=is_text,
        store=store,
        store_positions=None if store is None else positions,
        shuns=None if store is None else Shunned(names_in(request.exclude, store.columns, identifier), table_ids),
        notes=notes,
    )


def _columns(
    opened: Opened, reading: Reading, folder: str, total: int, rows: Rows, is_tried: Mask, own_model: bool
) -> list[Column]:
    """Describe a frame's columns, or a list of strings of a known kind. Other rows have none."""
    kinds = {LONE_COLUMN: reading.kinds} if isinstance(reading.kinds, str) else reading.kinds
    hints = Hints(kinds, reading.encoder, folder, reading.decimal, bool(reading.features))
    if (frame := as_frame(rows)) is not None:
        # A column that only some of the files have cannot be a feature.
        extra = set(frame.columns) - set(column_names(opened.lead)) if opened.is_read else ()
        offered = without_columns(frame, [*opened.targets, *opened.roles, *extra])
        found = describe_columns(offered, is_tried, hints, total * (frame.height < total), own_model)
        return [*found, *(Column(name, None, role) for name, role in opened.roles.items())]
    if are_strings(rows) and any(isinstance(row, str) for row in rows):
        return list(filter(is_described, describe_columns(as_lone_column(rows), is_tried, hints, own_model=own_model)))
    return []


def _find_rows(
    request: BatchRequest, excerpt: Excerpt, identifier: str | None, total: int, option: str, testable: Mask
) -> Positions:
    """A test holds only for the ``testable`` rows."""
    if not are_names(rows := getattr(request, option)):
        return as_positions(rows, total, option)
    return excerpt.positions[named_rows(rows, excerpt.rows, identifier, testable, excerpt.positions)]
