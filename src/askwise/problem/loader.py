"""From whatever a call is given to a problem. Python, the command line and a new campaign all come through here."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.options import BatchRequest, Modelling, Reading
from askwise.core.types import Positions, Reads, Rows
from askwise.data.columns import Schema
from askwise.data.dataset import FitParams
from askwise.data.matching import match_rows
from askwise.data.observations import Observations, any_failed, any_labelled
from askwise.data.targets import read_targets
from askwise.io import cells
from askwise.io.frames import column_names, named_columns, without_columns
from askwise.io.headers import find_column
from askwise.io.rows import join_rows, take_entries
from askwise.io.stores.opening import is_stored
from askwise.io.stores.store import Excerpt
from askwise.problem.large import needed_rows
from askwise.problem.named_rows import with_named_rows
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
    schema: Schema | None = None,
) -> Problem:
    """``y`` holds the labels or names their column. ``schema`` is that of a model that is already fitted."""
    X, labels, target = _split(X, y)
    opened, known = open_rows(X, target, reading, request.cost, schema), schema.columns if schema else None
    excerpt, told = _held_rows(opened, labels, request)
    rows, positions = excerpt.rows, excerpt.positions
    hidden = (
        [*opened.targets, *opened.roles, *(labels if isinstance(y, str) and labels else ())] if known is None else []
    )
    is_text = bool(opened.files) or (
        opened.is_read and isinstance(rows, pl.DataFrame) and set(rows.dtypes) == {pl.String}
    )
    task_for = partial(implied_task, None if is_text else without_columns(rows, hidden))
    observations = _observations(opened, excerpt, labels, modelling, task_for, is_text)
    if known is None and (is_text or reads != "tensors"):
        is_tried = any_labelled(observations) | any_failed(observations)
        known = opened.describe(rows, is_tried, own_model=reads == "rows" and not is_text)
    problem = Problem(rows, observations, known or [], hidden, FitParams.read(modelling.fit_params, len(opened)))
    if len(excerpt) < len(opened):
        problem = replace(problem, store=opened.store, store_positions=positions, params=problem.params.take(positions))
    problem = replace(problem, typed=excerpt.stored if opened.is_read else None, is_text=is_text, notes=opened.notes)
    problem = replace(problem, identifier=opened.identifier, decimal=opened.decimal)
    return with_named_rows(problem, opened, request, told)


def _split(X: Rows | Files, y: Any) -> tuple[Rows | Files, Any, str | None]:
    """Return the rows, the labels, and the name of the labels' column if that has yet to be read."""
    if not isinstance(y, str):
        return X, y, None
    if is_stored(X) or not (columns := named_columns(X)):
        return X, None, y
    name = find_column(y, list(columns))
    return without_columns(X, [name]), {name: columns[name]}, None


def _held_rows(opened: Opened, labels: Any, request: BatchRequest) -> tuple[Excerpt, Positions]:
    """Return the rows to hold, with any results filled in, and the positions of those in results files."""
    store, files, excerpt = opened.store, opened.files, None
    options = opened.lead, opened.targets, code_columns(opened.roles), opened.reading.decimal, opened.notes
    returned = [read_returned(path, *options) for path in (files.results if files else ())]
    if store is not None and store.is_large() and not (files and files.for_campaign):
        excerpt = needed_rows(opened, labels, request, returned, partial(_keys, opened))
    if store is None or excerpt is None or not store.leaves_many(excerpt):
        excerpt = opened.whole()
    if files:
        # The table's empty share gives the columns its types.
        typed, plain = (join_rows([opened.lead.clear(), rows]) for rows in (excerpt.stored, excerpt.rows))
        excerpt = Excerpt(excerpt.positions, typed, plain)
    keys, told = _keys(opened, excerpt.rows) if returned else [], excerpt.positions[:0]
    for own in returned:
        places = match_rows(excerpt.rows, own.plain, keys, own.path, bool(opened.identifier), origin=excerpt.positions)
        excerpt, told = (
            fill_in(excerpt, own, places, opened.targets, opened.notes),
            np.append(told, excerpt.positions[places]),
        )
    return excerpt, told


def _keys(opened: Opened, rows: pl.DataFrame) -> list[str]:
    """Return the columns by which a result's row is found."""
    if opened.identifier:
        return [opened.identifier]
    return key_columns(
        opened.describe(rows, np.any([~cells.is_missing(rows[name]) for name in opened.targets], axis=0))
    )


def _observations(
    opened: Opened,
    excerpt: Excerpt,
    labels: Any,
    modelling: Modelling,
    task_for: Callable[[Any], str | None],
    is_text: bool,
) -> list[Observations]:
    def held(values: Any, name: str) -> Any:
        is_whole = values is None or len(excerpt) == len(opened)
        return values if is_whole else take_entries(values, excerpt.positions, len(opened), name)

    rows, reading = excerpt.rows, opened.reading
    y = {name: rows[name] for name in opened.targets} or held(labels, "y")
    task = reading.task or task_for(next(iter(y.values())) if isinstance(y, dict) and len(y) == 1 else y)
    if reading.group and modelling.groups is not None:
        raise InputError("Give either group=, which names columns, or groups=, which has an entry for each row.")
    grouping = find_all(reading.group, column_names(rows))
    groups = stated_groups(rows, grouping) if grouping else held(modelling.groups, "groups")
    weights = held(modelling.sample_weight, "sample_weight")
    marks = {"non_numeric": reading.non_numeric, "keep": reading.classes, "from_file": is_text}
    return read_targets(y, len(excerpt), task, groups, weights, positions=excerpt.positions, **marks)
