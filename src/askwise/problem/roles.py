"""What the whole problem, and no single column, decides about a column's role."""

from dataclasses import replace

import numpy as np

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Rows
from askwise.data.columns import ID_NAME, IDENTIFIER, RESULT, Column, is_registry
from askwise.features.kinds.catalogue import is_described
from askwise.features.roles import Hints, describe_columns
from askwise.io.frames import column_names, column_of
from askwise.problem.opening import Opened
from askwise.problem.problem import Problem
from askwise.problem.stated import find_all

# Fewer candidates than this may lack a feature by chance, and the user's own model may need it.
_LEAST_BLANKS = 5


def with_final_roles(problem: Problem, opened: Opened) -> Problem:
    """The roles of a model that is already fitted are not touched."""
    is_tried, name = problem.labelled | problem.failed, problem.identifier
    if is_tried.any() and (~is_tried).sum() >= _LEAST_BLANKS:
        _refuse_unnamed_results(problem.rows, is_tried)
        results = [column.name for column in problem.columns if column.role == RESULT]
        problem = replace(problem, hidden=[*problem.hidden, *results])
    if name is None or name not in problem.hidden or opened.roles.get(name) != IDENTIFIER:
        return problem
    if opened.reading.features or name in find_all(opened.reading.ignore, column_names(problem.rows)):
        return problem
    others = [column for column in problem.columns if column.kind]
    if others and (any(map(is_described, others)) or ID_NAME.search(name) or is_registry(name)):
        return problem
    folder = opened.files.table.resolve().parent if opened.files else ""
    hints = Hints(folder=str(folder), decimal=opened.decimal)
    (own,) = describe_columns(column_of(problem.rows, name).to_frame(), is_tried, hints)
    if not _describes_rows(own, is_alone=not others):
        return problem
    columns = [replace(own, role=f"{own.role} (and the id)") if old.name == name else old for old in problem.columns]
    return replace(problem, columns=columns, hidden=[other for other in problem.hidden if other != name])


def _refuse_unnamed_results(rows: Rows, is_tried: Mask) -> None:
    """A matrix must keep its width, so a column of it that is filled only where the target is cannot be dropped."""
    if not (isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind == "f"):
        return
    is_blank = np.isnan(rows[:, (suspects := np.flatnonzero(np.isnan(rows[np.argmin(is_tried)])))])
    if len(results := suspects[is_blank[~is_tried].all(axis=0) & (is_blank[is_tried].mean(axis=0) < 0.5)]):
        raise InputError(
            f"Column {listed(results)} of X is {RESULT}, so it cannot help to predict the other rows. "
            "Leave it out, or pass a data frame, from which askwise can drop it."
        )


def _describes_rows(column: Column, is_alone: bool) -> bool:
    """A molecule or a variant both names a row and describes it. Other ids do so only if nothing else does."""
    if is_alone:
        return column.kind not in (None, "category")
    return is_described(column) and column.kind not in ("text", "image")
