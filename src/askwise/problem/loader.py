"""From whatever a call is given to a problem. Python, the command line and a new campaign all come through here."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.options import BatchRequest, Modelling, Reading
from askwise.core.types import Positions, Reads, Rows
from askwise.data.columns import Schema
from askwise.data.dataset import FitParams
from askwise.data.matching import Matcher
from askwise.data.observations import Observations, any_failed, any_labelled
from askwise.data.targets import read_targets
from askwise.features.misfits import check_features
from askwise.io import cells
from askwise.io.frames import column_names, without_columns
from askwise.io.headers import Sheets
from askwise.io.quantities import read_quantities
from askwise.io.rows import count_rows, join_rows, take_entries
from askwise.io.stores.opening import is_stored
from askwise.io.stores.store import Excerpt
from askwise.problem.large import needed_rows
from askwise.problem.named_rows import with_named_rows
from askwise.problem.opening import Files, Opened, open_rows
from askwise.problem.problem import Problem
from askwise.problem.results import Returned, fill_in, key_columns, read_returned
from askwise.problem.roles import with_final_roles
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
    labels, named = _split(X, y)
    opened, known = open_rows(X, named, reading, request.cost, schema), schema.columns if schema else None
    if opened.targets and not opened.is_read:
        opened, labels = opened.without_targets()
    returned = _results_files(opened)
    excerpt, told = _held_rows(opened, labels, request, returned)
    rows, positions = excerpt.rows, excerpt.positions
    hidden = [*opened.targets, *opened.roles, *(labels if named and labels else ())] if known is None else []
    is_text = bool(opened.files) or (
        opened.is_read and isinstance(rows, pl.DataFrame) and set(rows.dtypes) == {pl.String}
    )
    task_for = partial(implied_task, None if is_text else without_columns(rows, hidden))
    observations = _observations(opened, excerpt, labels, modelling, task_for, is_text, _first_units(opened, returned))
    if known is None and (is_text or reads != "tensors"):
        is_tried = any_labelled(observations) | any_failed(observations)
        known = opened.describe(rows, is_tried, own_model=reads == "rows" and not is_text)
    if schema is None and known and not reading.confirm:
        opened.notes.extend(check_features(rows, known, positions, refuse=is_text))
    problem = Problem(rows, observations, known or [], hidden, FitParams.read(modelling.fit_params, len(opened)))
    if len(excerpt) < len(opened):
        problem = replace(problem, store=opened.store, store_positions=positions, params=problem.params.take(positions))
    problem = replace(problem, typed=excerpt.stored if opened.is_read else None, is_text=is_text, notes=opened.notes)
    problem = replace(problem, identifier=opened.identifier, decimal=opened.decimal)
    return with_named_rows(with_final_roles(problem, opened), opened, request, told)


def _split(X: Rows | Files, y: Any) -> tuple[Any, list[str]]:
    """Return the labels, or else the names of their columns."""
    if isinstance(y, str):
        return None, [y]
    is_text = isinstance(y, list | tuple) and y and all(isinstance(own, str) for own in y) and len(set(y)) == len(y)
    if is_text and (is_stored(X) or (set(y) <= set(column_names(X)) and len(y) != count_rows(X))):
        return None, list(y)
    return y, []


def _results_files(opened: Opened) -> list[Returned]:
    table, targets, reading = opened.lead, opened.targets, opened.reading
    options = code_columns(opened.roles), opened.qualifiers, reading.decimal, Sheets(reading.sheet, required=False)
    paths = opened.files.results if opened.files else ()
    return [read_returned(path, table, targets, *options, opened.notes).as_results(table, targets) for path in paths]


def _first_units(opened: Opened, returned: list[Returned]) -> dict[str, str]:
    """A target keeps the unit of the first file that has results, however many come later in another."""
    units = {}
    frames = [opened.qualifiers.applied(opened.lead), *(own.plain for own in returned)] if returned else []
    for name, frame in product(opened.targets, frames):
        if name not in units and name in frame and not cells.is_missing(frame[name]).all():
            units[name] = read_quantities(frame[name], cells.decimal_mark(frame[name])).usual_unit(name)
    return units


def _held_rows(
    opened: Opened, labels: Any, request: BatchRequest, returned: list[Returned]
) -> tuple[Excerpt, Positions]:
    """Return the rows to hold, with any results filled in, and the positions of those in results files."""
    store, files, excerpt, targets = opened.store, opened.files, None, opened.targets
    if store is not None and store.is_large() and not (files and files.for_campaign):
        excerpt = needed_rows(opened, labels, request, returned, partial(_keys, opened))
    if store is None or excerpt is None or not store.leaves_many(excerpt):
        excerpt = opened.whole()
    if files:
        # The table's empty share gives the columns its types.
        typed, plain = (join_rows([opened.lead.clear(), rows]) for rows in (excerpt.stored, excerpt.rows))
        excerpt = Excerpt(excerpt.positions, typed, plain)
    if opened.is_read and targets:
        excerpt = replace(excerpt, rows=opened.qualifiers.applied(excerpt.rows))
    told = excerpt.positions[:0]
    if returned:
        matcher = Matcher(excerpt.rows, _settings(opened, excerpt.rows), opened.identifier, excerpt.positions)
        for own in returned:
            excerpt, more = fill_in(excerpt, own, matcher, targets, opened.reading, opened.notes)
            told = np.append(told, more)
    return excerpt, told


def _keys(opened: Opened, rows: pl.DataFrame) -> list[str]:
    """Return the columns by which a result's row is found."""
    return [opened.identifier] if opened.identifier else _settings(opened, rows)


def _settings(opened: Opened, rows: pl.DataFrame) -> list[str]:
    is_tried = np.any([~cells.is_missing(rows[name]) for name in opened.targets], axis=0)
    return key_columns(opened.describe(rows, is_tried))


def _observations(
    opened: Opened,
    excerpt: Excerpt,
    labels: Any,
    modelling: Modelling,
    task_for: Callable[[Any], str | None],
    is_text: bool,
    units: dict[str, str],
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
    words = {
        "non_numeric": reading.non_numeric,
        "means": reading.means,
        "keep": reading.classes,
        "confirm": reading.confirm,
    }
    return read_targets(
        y, len(excerpt), task, groups, weights, units, positions=excerpt.positions, from_file=is_text, **words
    )
