"""The rows that a call from Python works on: all of them or, of a large store, those that a fit needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_into_dataframe

from askwise.core.errors import InputError
from askwise.core.types import Mask, Positions, Rows
from askwise.data.targets import may_be_result, target_columns, unequal_lengths
from askwise.io.decimals import proven_decimal_mark, with_decimal_points
from askwise.io.frames import as_series
from askwise.io.headers import find_column
from askwise.io.rows import as_positions, count_rows, take_entries
from askwise.io.stores.opening import as_store, is_stored
from askwise.io.stores.sources import given
from askwise.io.stores.store import LEAST_LARGE_ROWS, Adapter, Origin, Store


@dataclass(frozen=True, eq=False)
class AtHand:
    X: Rows
    y: Any
    origin: Origin | None = None
    stored: Rows = None  # the same rows as their files have them, if they were read
    notes: Sequence[str] = ()

    @property
    def is_text(self) -> bool:
        """Whether the rows were read from cells that have no type."""
        return isinstance(self.stored, pl.DataFrame) and set(self.stored.dtypes) == {pl.String}


def opened(rows: Rows, expected: Sequence[str], notes: list[str]) -> Store | None:
    """Return a store, unless the rows are in memory and few enough to work on at once."""
    if is_stored(rows):
        store = as_store(rows, expected, notes)
        return store.adapted(partial(_adapter, store.sources[0].first_rows))
    if count_rows(rows) > LEAST_LARGE_ROWS and (store := as_store(rows, expected, notes)).is_large():
        return store
    return None


def _adapter(lead: Rows, first: Rows) -> Adapter:
    return partial(_tidied, lead.columns, proven_decimal_mark(first)) if isinstance(first, pl.DataFrame) else given


def _tidied(columns: list[str], decimal: str | None, frame: pl.DataFrame) -> pl.DataFrame:
    """A model may know its columns by their places, so every file's are put in the first one's order."""
    places = {name: place for place, name in enumerate(columns)}
    order = sorted(frame.columns, key=lambda name: places.get(name, len(places)))
    return with_decimal_points(frame if order == frame.columns else frame[order], decimal)


def at_hand(X: Rows, y: Any, named: Mapping[str, Any]) -> AtHand:
    """``y`` may be the name of a column. ``named`` holds positions or masks of rows that must be at hand too."""
    notes: list[str] = []
    if not is_stored(X):
        X, y = _split(X, y)
    if (store := opened(X, [y] if isinstance(y, str) else [], notes)) is None:
        return AtHand(X, y)
    if isinstance(y, str):
        y = _split(store.sources[0].first_rows, y)[1].name
    if store.is_large():
        wanted = [as_positions(rows, len(store), name) for name, rows in named.items()]
        positions = np.concatenate([*wanted, _labelled(y, len(store))])
        excerpt = store.with_sample(positions, partial(_has_result, y) if isinstance(y, str) else None)
        if store.leaves_many(excerpt):
            labels = y if y is None or isinstance(y, str) else take_entries(y, excerpt.positions, len(store), "y")
            stored = excerpt.stored if is_stored(X) else None
            return AtHand(*_split(excerpt.rows, labels), Origin(store, excerpt.positions), stored, notes)
    if not is_stored(X):
        return AtHand(X, y)
    excerpt = store.whole()
    return AtHand(*_split(excerpt.rows, y), None, excerpt.stored, notes)


def _split(X: Rows, y: Any) -> tuple[Rows, Any]:
    if not isinstance(y, str):
        return X, y
    if not is_into_dataframe(X):
        raise InputError(f"y names the column {y!r}, but these rows have no named columns. Pass the labels themselves.")
    frame = nw.from_native(X, eager_only=True)
    name = find_column(y, list(map(str, frame.columns)))
    return frame.drop(name).to_native(), frame[name].to_native()


def _has_result(name: str, frame: pl.DataFrame) -> Mask:
    return may_be_result(frame[name]) if name in frame.columns else np.zeros(frame.height, dtype=bool)


def _labelled(y: Any, count: int) -> Positions:
    if y is None or isinstance(y, str):
        return np.zeros(0, dtype=np.intp)
    results = np.any([may_be_result(as_series(column, name)) for name, column in target_columns(y).items()], axis=0)
    if len(results) != count:
        raise unequal_lengths(count, len(results))
    return np.flatnonzero(results)
