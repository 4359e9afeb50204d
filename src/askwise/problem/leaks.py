"""Finding columns that give the target away. The checks need only sorting, so every call can afford them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Rows
from askwise.data.columns import Column
from askwise.data.observations import Observations
from askwise.features.kinds.catalogue import is_described, read_column
from askwise.io.frames import as_frame
from askwise.io.rows import row_width, take_rows
from askwise.problem.problem import Problem

_ROWS, _MAX_COLUMNS, _MAX_SUMMED, _CLASSES = 2_000, 500, 100, 10
# The share of the target's variance that a column must leave, at most, to be named.
_LEFT = {"classification": 0.1, "regression": 0.01}
# With fewer rows than these, a column would agree by chance.
_LEAST_ROWS, _LEAST_RANKED, _LEAST_OF_A_CLASS = 16, 10, 5
_ROWS_PER_LEVEL = 5
# A sum of cells that were rounded to three or four digits is this close.
_EXACT = 2e-3
_REMEDY = "If that is not known before a row is measured, leave it out with --ignore, or the error means nothing."


def leak_notes(problem: Problem) -> list[str]:
    notes = []
    for target in problem.observations:
        rows = generator(0, "leaks").permutation(np.flatnonzero(target.labelled))[:_ROWS]
        if len(rows) >= _LEAST_RANKED and (table := _features(problem.rows, rows, problem.columns)).width:
            # Replicates would vouch for each other.
            first = table.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
            plain = table.drop([column.name for column in problem.columns if is_described(column)], strict=False)
            notes += _notes(plain.filter(first), target.take(rows[first])) if plain.width else []
    return notes


def _features(given: Rows, rows: Positions, columns: Sequence[Column]) -> pl.DataFrame:
    used = [column for column in columns if column.kind not in (None, "embedding")]
    if 0 < len(used) <= _MAX_COLUMNS and (frame := as_frame(take_rows(given, rows))) is not None:
        return pl.DataFrame([read_column(column, frame[column.name]) for column in used])
    is_matrix = isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype.kind in "biuf"
    if is_matrix and row_width(given) <= _MAX_COLUMNS:
        names = [f"column {place}" for place in range(given.shape[1])]
        return pl.DataFrame(given[rows].astype(float), names, orient="row").fill_nan(None)
    return pl.DataFrame()


def _notes(table: pl.DataFrame, target: Observations) -> list[str]:
    y = target.values
    if target.classify:
        counts = np.bincount(y.astype(int))
        if len(y) - counts.max() < _LEAST_OF_A_CLASS:
            return []
        outputs = (y[:, None] == np.argsort(-counts)[:_CLASSES]).astype(float)
    else:
        outputs = (_ranks(pl.Series(y)) if len(np.unique(y)) > len(y) / 2 else y / (np.abs(y).max() or 1))[:, None]
    if not (variance := outputs.var(axis=0).sum()):
        return []
    most = _LEFT[target.task]
    names = [
        values.name
        for values in table
        if _error_left(values, outputs) < most * variance or (not target.classify and _disorder(values, y) < most)
    ]
    if names:
        return [f"Each of these columns alone gives {target.name!r} away: {listed(map(repr, names), 10)}. {_REMEDY}"]
    numbers = table.select(pl.selectors.float())
    if target.classify or not 0 < numbers.width <= _MAX_SUMMED:
        return []
    X = numbers.to_numpy()
    with np.errstate(all="ignore"):
        forms = {"weighted sum": (X, y), "product or ratio": (np.log(X[y > 0]), np.log(y[y > 0]))}
    for form, (inputs, results) in forms.items():
        if names := [numbers.columns[place] for place in _exact_terms(inputs, results)]:
            return [f"{target.name!r} is an exact {form} of {listed(map(repr, names), 10)}. {_REMEDY}"]
    return []


def _ranks(values: pl.Series) -> Floats:
    return values.rank().to_numpy()


def _error_left(values: pl.Series, outputs: Floats) -> float:
    """Return the squared error of guessing each row from the others with its value or, if those are few, the next."""
    if len(values) < _LEAST_ROWS:
        return np.inf
    # Ranks serve numbers, dates and categories alike, and give missing cells a place of their own.
    _, levels, counts = np.unique(values.rank("dense").fill_null(0).to_numpy(), return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(levels, own) for own in outputs.T])
    if len(counts) * _ROWS_PER_LEVEL <= len(values):
        others = counts[levels, None] - 1
        guesses = np.where(others, (sums[levels] - outputs) / np.maximum(others, 1), outputs.mean(axis=0))
    elif values.dtype == pl.String:
        return np.inf
    else:
        means = np.pad(sums / counts[:, None], ((1, 1), (0, 0)), "reflect")
        guesses = (means[levels] + means[levels + 2]) / 2
    return float(np.square(guesses - outputs).mean(axis=0).sum())


def _disorder(values: pl.Series, y: Floats) -> float:
    """Return one less the squared rank correlation, which shows a copy or a logarithm even in a dozen rows."""
    if not values.dtype.is_float() or values.null_count() > len(values) / 2:
        return 1.0
    pair = values.drop_nulls(), pl.Series(y).filter(values.is_not_null())
    if min(own.n_unique() for own in pair) < _LEAST_RANKED:
        return 1.0
    return float(1 - np.corrcoef(_ranks(pair[0]), _ranks(pair[1]))[0, 1] ** 2)


def _exact_terms(X: Floats, y: Floats) -> Positions:
    """Return the columns of which y is a weighted sum, if it is one."""
    with np.errstate(all="ignore"):
        X, y = ((own - own.mean(axis=0)) / own.std(axis=0) if len(y) else own for own in (X, y))
    usable = np.flatnonzero(np.isfinite(X).all(axis=0))
    if len(y) < len(usable) + _LEAST_RANKED or not np.isfinite(y).all():
        return usable[:0]
    weights = np.linalg.lstsq(X[:, usable], y)[0]
    is_exact = np.std(X[:, usable] @ weights - y) < _EXACT
    return np.asarray(usable[is_exact & (np.abs(weights) > 5 * _EXACT)])
