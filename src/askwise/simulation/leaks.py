"""Finding columns that give the target away, and would make any saving meaningless."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from askwise.core.errors import listed
from askwise.core.seeds import generator
from askwise.core.types import Floats
from askwise.data.observations import Observations
from askwise.io.rows import take_rows

_ROWS = 6_000
_MAX_COLUMNS = 500
# The share of a constant guess's error that a column must leave, at most, to be named.
_LEFT = {"classification": 0.1, "regression": 0.01}


def leak_notes(plain: Any, target: Observations) -> list[str]:
    """``plain`` holds the unscaled feature columns of labelled rows."""
    if sparse.issparse(plain) or plain.shape[1] > _MAX_COLUMNS:
        return []
    rows = generator(0, "leaks").permutation(len(target.values))[:_ROWS]
    table, y = take_rows(plain, rows), target.values[rows]
    if not isinstance(table, pl.DataFrame):
        table = pl.DataFrame(table.astype(float), [f"column {place}" for place in range(table.shape[1])], orient="row")
    remedy = "If that is not known before a row is measured, leave it out with --ignore, or the saving means nothing."
    if names := [values.name for values in table if _error_left(values, y, target.task) < _LEFT[target.task]]:
        return [f"Each of these columns alone gives {target.name!r} away: {listed(map(repr, names), 10)}. {remedy}"]
    if target.task == "regression" and (names := _exact_sum(table, y)):
        return [f"{target.name!r} is an exact weighted sum of {listed(map(repr, names), 10)}. {remedy}"]
    return []


def _error_left(values: pl.Series, y: Floats, task: str) -> float:
    # Ranks serve numbers, dates and categories alike, and give missing cells a place of their own.
    ranks, half = values.rank("dense").fill_null(0).to_numpy().astype(np.float32)[:, None], 2 * len(y) // 3
    if task == "regression":
        y = np.argsort(np.argsort(y)).astype(float) if len(np.unique(y)) > len(y) / 2 else y
        guesses = (
            DecisionTreeRegressor(min_samples_leaf=2, random_state=0).fit(ranks[:half], y[:half]).predict(ranks[half:])
        )
        error, baseline = np.mean((guesses - y[half:]) ** 2), y.var()
    else:
        guesses = (
            DecisionTreeClassifier(min_samples_leaf=2, random_state=0).fit(ranks[:half], y[:half]).predict(ranks[half:])
        )
        error, baseline = (
            np.mean(guesses != y[half:]),
            np.mean(y[half:] != np.bincount(y.astype(int)).argmax()),
        )
    return float(error / baseline) if baseline else 1.0


def _exact_sum(table: pl.DataFrame, y: Floats) -> list[str]:
    columns = [values for values in table if values.dtype.is_float() and np.isfinite(values.to_numpy()).all()]
    if not columns or len(y) < 2 * len(columns) or not y.std():
        return []
    X = np.column_stack([values.to_numpy() for values in columns])
    X, y = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300), (y - y.mean()) / y.std()
    weights = np.linalg.lstsq(X, y)[0]
    is_exact = np.std(X @ weights - y) < 1e-4
    return [values.name for values, weight in zip(columns, weights, strict=True) if is_exact and abs(weight) > 1e-3]
