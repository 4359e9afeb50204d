"""Predictions that are handed in with the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.problem.problem import Problem


def with_predictions(problem: Problem, predictions: Any) -> Problem:
    """Check the predictions, and widen the classes to those that they have columns for."""
    given, count, observations = np.asarray(predictions, dtype=float), problem.total, problem.observations
    values = given.reshape(count, -1) if given.ndim in (1, 2) and len(given) == count else None
    unknown = None if values is None else np.flatnonzero(~np.isfinite(values).all(axis=1))
    if values is None or unknown is None or not np.isin(unknown, problem.positions[problem.labelled]).all():
        raise InputError(f"predictions must have {count:,} rows, finite for every candidate.")
    if (target := observations[0]).classify and len(observations) == 1:
        values = np.hstack([1 - values, values]) if values.shape[1] == 1 else values
        if np.nanmin(values) < 0 or np.nanmax(np.abs(values.sum(axis=1) - 1)) > 0.01:
            raise InputError("For classes, predictions must be probabilities that sum to one in each row.")
        numbered = np.arange(values.shape[1])
        if target.width < len(numbered) and np.isin(target.classes, numbered).all():
            codes = np.append(target.classes, np.nan)[np.nan_to_num(target.values, nan=-1).astype(int)]
            observations = [replace(target.with_values(codes), classes=numbered)]
    if values.shape[1] != (width := sum(target.width for target in observations)):
        raise InputError(f"predictions need {width} columns: one per numeric target or class, in sorted order.")
    return replace(problem, observations=observations, predictions=values)
