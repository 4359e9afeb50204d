"""Which rows of a large store a problem must hold, and which of the others must not be picked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from askwise.core.options import BatchRequest
from askwise.core.types import Mask, Positions, Rows
from askwise.data.classes import SIGNS
from askwise.data.conditions import Names, are_names, meeting, names_in
from askwise.data.matching import numbered_rows, resembling
from askwise.data.rules.condition import Condition
from askwise.data.rules.vocabulary import Vocabulary
from askwise.data.targets import may_be_result, target_columns, unequal_lengths
from askwise.io import cells
from askwise.io.frames import as_series, column_names, column_of
from askwise.io.headers import ROW_COLUMN
from askwise.io.rows import as_positions
from askwise.io.stores.sources import Held
from askwise.io.stores.store import Excerpt
from askwise.problem.opening import Opened
from askwise.problem.results import Returned


@dataclass(frozen=True, eq=False)
class Wanted:
    """Finds the rows that may have a result, or that the request names by their cells."""

    targets: Sequence[str]
    marks: Sequence[str]  # that could be classes
    conditions: Sequence[Condition]
    lists: Sequence[Names]

    def __call__(self, rows: Rows) -> Mask:
        masks = [may_be_result(column_of(rows, name), self.marks) for name in self.targets]
        masks += [names.resembling(column_of(rows, names.identifier)) for names in self.lists]
        return np.asarray(np.any([meeting(self.conditions, rows), *masks], axis=0))


def needed_rows(
    opened: Opened,
    y: Any,
    request: BatchRequest,
    returned: Sequence[Returned],
    keys_of: Callable[[pl.DataFrame], list[str]],
) -> Excerpt:
    """Return a sample, and every row that has a result, is in a results file, or is named in the request."""
    store, lead, targets, reading = opened.store, opened.lead, opened.targets, opened.reading
    assert store is not None
    columns, count = store.columns, len(store)
    pending, include, exclude = (
        names_in(rows, columns, reading.id) for rows in (request.pending, request.include, request.exclude)
    )
    # Among numbers, a dash is a blank. Elsewhere it may be a class.
    are_numbers = all(np.isfinite(cells.numbers(lead[name].head(10_000))).sum() > 2 for name in targets)
    rules = [names for names in (pending, include) if names.rules]
    vocabulary = Vocabulary([store.sample().rows] if rules else [], store, [opened.identifier or ""], opened.decimal)
    wanted = Wanted(
        targets,
        [*reading.classes, *(() if are_numbers else SIGNS)],
        [condition for names in rules for condition in names.conditions(vocabulary)],
        [names for names in (pending, include, exclude) if names.by_id],
    )
    positions = [
        _labelled(y, count),
        *(_positions(own.listed, count) for own in (pending, include, exclude) if not own.identifier),
    ]
    positions += [
        as_positions(rows, count, name)
        for name in ("pending", "include")
        if not are_names(rows := getattr(request, name))
    ]
    positions += [_positions(own.plain[ROW_COLUMN], count) for own in returned if ROW_COLUMN in own.plain.columns]
    # A table in memory is searched here, and the files only if they may hold something.
    unread = store.sources[isinstance(store.sources[0], Held) :]
    must_look = (
        wanted.conditions or wanted.lists or any(set(targets) & set(column_names(own.first_rows)) for own in unread)
    )
    if targets and not must_look:
        positions.append(np.flatnonzero(wanted(lead)))
    found = store.with_sample(np.concatenate(positions), wanted if must_look else None)
    # The files may have been sorted or added to since a batch was written.
    keys = keys_of(found.rows) if returned else []
    for frame in (own.plain for own in returned):
        lost = frame.filter(numbered_rows(found.rows, frame, keys, found.positions) < 0)
        if lost.height and (shared := [key for key in keys if key in frame.columns]):
            found = Excerpt.join([found, store.gather(found.positions[:0], partial(resembling, lost.select(shared)))])
            found = found.take(np.unique(found.positions, return_index=True)[1])
    return found


def _labelled(y: Any, count: int) -> Positions:
    if y is None:
        return np.zeros(0, dtype=np.intp)
    results = np.any([may_be_result(as_series(column, name)) for name, column in target_columns(y).items()], axis=0)
    if len(results) != count:
        raise unequal_lengths(count, len(results))
    return np.flatnonzero(results)


def _positions(numbers: pl.Series, count: int) -> Positions:
    values = cells.numbers(numbers)
    return values[(values >= 1) & (values <= count)].astype(np.intp) - 1


def repeats_table(table_ids: pl.Series | None, excerpt: Excerpt) -> Mask:
    """Find the pool's rows whose id is in the table."""
    rows, positions = excerpt.rows, excerpt.positions
    if table_ids is None or positions.max(initial=0) < len(table_ids):
        return np.zeros(len(positions), dtype=bool)
    is_known = cells.stripped(rows[table_ids.name]).is_in(cells.stripped(table_ids).implode()).fill_null(False)
    return np.asarray(is_known.to_numpy() & (positions >= len(table_ids)))
