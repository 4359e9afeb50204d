"""The rows that a request names: pending, included or excluded."""

from dataclasses import replace

import numpy as np

from askwise.core.options import BatchRequest
from askwise.core.types import Mask, Positions
from askwise.data.conditions import are_names, named_rows, names_in, require_positions
from askwise.io.frames import column_of
from askwise.io.rows import as_positions
from askwise.problem.large import Shunned, repeats_table
from askwise.problem.opening import Opened
from askwise.problem.problem import Problem


def with_named_rows(problem: Problem, opened: Opened, request: BatchRequest, told: Positions) -> Problem:
    """Find the rows that are pending, included or excluded, and those of a pool that the table has already."""
    positions, identifier, notes = problem.positions, opened.identifier, list(problem.notes)

    def find(option: str, testable: Mask) -> Positions:
        if not are_names(rows := getattr(request, option)):
            if identifier and problem.store is None:
                require_positions(rows, column_of(problem.rows, identifier), option)
            return as_positions(rows, len(opened), option)
        return positions[named_rows(rows, problem.rows, identifier, testable, positions)]

    pending = np.union1d(find("pending", ~problem.labelled), told)
    is_free = ~problem.labelled & ~problem.mask(pending)
    table_ids = opened.lead[identifier] if opened.files and identifier else None
    if opened.files and (in_pool := int(problem.labelled[positions >= opened.lead.height].sum())):
        notes.append(f"{in_pool:,} rows of the pool have a result, and count as labelled.")
    if problem.store is not None:
        problem = replace(
            problem, shuns=Shunned(names_in(request.exclude, problem.store.columns, identifier), table_ids)
        )
    included, excluded = find("include", is_free), find("exclude", is_free)
    repeats = positions[repeats_table(problem.rows, positions, table_ids)]
    return replace(problem, pending=pending, included=included, excluded=excluded, repeats=repeats, notes=notes)
