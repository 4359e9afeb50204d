"""The rows that a request names: pending, included or excluded."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from askwise.core.options import BatchRequest
from askwise.core.types import Mask, Positions, Rows
from askwise.data.conditions import Names, are_names, meeting, require_positions
from askwise.io.frames import column_names, column_of
from askwise.io.rows import as_positions
from askwise.io.stores.store import Excerpt
from askwise.problem.large import repeats_table
from askwise.problem.opening import Opened
from askwise.problem.problem import Problem


def with_named_rows(problem: Problem, opened: Opened, request: BatchRequest, told: Positions) -> Problem:
    """Find the rows that are pending, included or excluded, and those of a pool that the table has already."""
    positions, notes = problem.positions, list(problem.notes)
    pending = _find(request.pending, "pending", problem, problem.rows, len(opened), ~problem.labelled)
    if opened.files and (in_pool := int(problem.labelled[positions >= opened.lead.height].sum())):
        notes.append(f"{in_pool:,} rows of the pool have a result, and count as labelled.")
    shuns = partial(repeats_table, opened.lead[opened.identifier] if opened.files and opened.identifier else None)
    repeats = positions[shuns(Excerpt(positions, problem.rows, problem.rows))]
    problem = replace(problem, pending=np.union1d(pending, told), repeats=repeats, shuns=shuns, notes=notes)
    return with_included_and_excluded(problem, request, problem.rows, len(opened))


def with_included_and_excluded(problem: Problem, request: BatchRequest, table: Rows, total: int) -> Problem:
    """``table`` holds the rows that have names, of ``total`` in all. The search applies the rules of ``exclude``."""
    is_free = ~problem.labelled & ~problem.mask(problem.pending)
    included = _find(request.include, "include", problem, table, total, is_free)
    excluded = _find(request.exclude, "exclude", problem, table, total, None)
    removed = len(np.setdiff1d(excluded, problem.positions[~problem.candidates]))
    notes = [f"--exclude removed {removed:,} of the {len(excluded):,} rows that it lists."] * bool(len(excluded))
    notes += [f"Rows put in by --include: {len(included):,}."] * bool(len(included) or are_names(request.include))
    return replace(problem, included=included, excluded=np.union1d(problem.excluded, excluded), batch_notes=notes)


def _find(rows: Any, option: str, problem: Problem, table: Rows, total: int, testable: Mask | None) -> Positions:
    """Rules name only the ``testable`` rows."""
    if not are_names(rows):
        if problem.identifier and problem.store is None:
            require_positions(rows, column_of(table, problem.identifier), option)
        return as_positions(rows, total, option)
    names = Names(rows, column_names(table), problem.identifier)
    places = np.flatnonzero(names.find(table, problem.store_positions))
    if testable is not None:
        is_met = meeting(names.conditions(problem.vocabulary), problem.rows)
        places = np.union1d(places, np.flatnonzero(is_met & testable))
    return problem.positions[places]
