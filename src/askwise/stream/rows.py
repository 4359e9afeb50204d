"""Rows as users hand them to a stream: numbers are checked and passed on, and anything else goes to the features."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_series
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.results import Passage
from askwise.core.types import Mask, Positions, Rows, Values
from askwise.data.columns import Column
from askwise.features.parser import LONE_COLUMN
from askwise.features.stream_featurizer import StreamFeaturizer
from askwise.io.frames import as_frame, as_values, named_columns
from askwise.io.rows import count_rows
from askwise.problem.stated import stated_roles
from askwise.stream.columns import describe_first_rows

UNREADABLE = "unreadable"


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Rows  # as the model takes them
    unreadable: Mask
    given: Callable[[int], Any]  # the row at a position, as a teacher gets it

    @classmethod
    def of_numbers(cls, values: Rows) -> "Encoded":
        return cls(values, np.zeros(values.shape[0], dtype=bool), lambda place: values[place].copy())

    def __len__(self) -> int:
        return len(self.unreadable)

    def take(self, rows: Positions | slice) -> "Encoded":
        places = np.arange(len(self))[rows]
        return Encoded(self.values[rows], self.unreadable[rows], lambda place: self.given(int(places[place])))


class RowReader:
    """Holds every row to the shape, and the columns, of the first."""

    def __init__(self, model: Any, reading: Reading) -> None:
        self.names: list[str] = list(getattr(model, "feature_names_in_", ()))
        self.shape: tuple[int, ...] | None = None
        if hasattr(model, "n_features_in_") and getattr(model, "network", None) is None:
            self.shape = (model.n_features_in_,)
        self.columns: list[Column] = []
        self.featurizer: StreamFeaturizer | None = None
        self._reading = reading
        self._is_stated = any((reading.kinds, reading.encoder, reading.features, reading.ignore, reading.id))
        if self._is_stated and self.shape:
            raise InputError("A model that is trained already takes its own numbers, so no option can change them.")

    def one(self, row: Any) -> Encoded:
        if is_pandas_series(row) or isinstance(row, Mapping):
            rows = self.many({name: [value] for name, value in row.items()})
        elif sparse.issparse(row):
            rows = self.many(row.reshape(1, -1) if row.ndim == 1 else row)
        elif hasattr(row, "columns") or (
            tuple(np.shape(row)[:1]) == (1,) and np.ndim(row) == len(self.shape or (0,)) + 1
        ):
            rows = self.many(row)
        else:
            rows = self.many(np.atleast_1d(as_values(row))[None])
        if len(rows) != 1:
            raise InputError(f"This takes one row, not {len(rows):,}. Pass many to run.")
        return replace(rows, given=lambda _: row) if self.featurizer else rows

    def many(self, rows: Rows) -> Encoded:
        if self.featurizer is None and not self._is_stated:
            try:
                return Encoded.of_numbers(self._numbers(rows))
            except _NotNumbersError as error:
                if self.shape:
                    raise InputError(
                        f"This stream's rows have been numbers, and these are not ({error}). "
                        "Say what such a column holds with kinds=, in a stream with an untrained model."
                    ) from error
        if count_rows(rows) == 0:
            return Encoded.of_numbers(np.zeros((0, 0)))
        frame = self._frame(rows)
        points = (self.featurizer or self._fit(frame)).transform(frame)
        for note in points.faults().notes():
            warnings.warn(note, stacklevel=3)
        return Encoded(points.X, points.unreadable, _rows_as_given(rows))

    def _numbers(self, rows: Rows) -> Rows:
        if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
            rows = {name: [row.get(name) for row in rows] for name in rows[0]}
        columns = named_columns(rows) or {}
        names = self.names or list(columns)
        if columns and (absent := [name for name in names if name not in columns]):
            raise InputError(f"These rows lack columns that earlier ones had: {listed(map(repr, absent))}.")
        rows = sparse.csr_matrix(rows) if sparse.issparse(rows) else _as_numbers(rows, columns, names)
        if np.isinf(rows.data if sparse.issparse(rows) else rows).any():
            raise InputError("A row holds infinity. Use NaN for a value that is missing.")
        if rows.shape[0] and rows.shape[1:] != (self.shape or rows.shape[1:]):
            raise InputError(f"These rows have the shape {rows.shape[1:]}, and earlier ones had {self.shape}.")
        self.names, self.shape = names, rows.shape[1:] if rows.shape[0] else self.shape
        return rows

    def _frame(self, rows: Rows) -> pl.DataFrame:
        """Cells without names stand for the first rows' columns, in their order."""
        if named_columns(rows) is None and not isinstance(next(iter(rows)), Mapping):
            cells = as_values(rows).reshape(count_rows(rows), -1).T
            names = self.names or ([LONE_COLUMN] if len(cells) == 1 else list(map(str, range(len(cells)))))
            if len(cells) != len(names):
                raise InputError(f"These rows have {len(cells):,} cells, and earlier ones had {len(names):,}.")
            rows = dict(zip(names, cells, strict=True))
        frame = as_frame(rows)
        assert frame is not None
        return frame

    def _fit(self, head: pl.DataFrame) -> StreamFeaturizer:
        columns = describe_first_rows(head, self._reading, stated_roles(self._reading, head.columns, []))
        self.featurizer, self.columns, self.names = StreamFeaturizer.fit(head, columns), columns, head.columns
        if empty := [repr(column.name) for column in columns if column.role == "empty"]:
            warnings.warn(f"Not used, being empty in the first rows: {listed(empty)}. See kinds=.", stacklevel=4)
        return self.featurizer


def stretches(mask: Mask) -> Iterator[tuple[slice, bool]]:
    """Yield each run of equal values, with that value."""
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(mask)) + 1).tolist(), len(mask)] if len(mask) else []):
        yield slice(first, end), bool(mask[first])


def unreadable_passage(count: int) -> Passage:
    return replace(Passage.unknown(count), source=np.full(count, UNREADABLE))


class _NotNumbersError(Exception):
    """The rows hold text, dates or the like."""


def _as_numbers(rows: Rows, columns: dict[str, Any], names: list[str]) -> Values:
    try:
        if columns:
            rows = np.column_stack([as_values(columns[name]) for name in names])
        values = as_values(rows) if hasattr(rows, "detach") else np.asarray(rows)
        if values.dtype.kind == "M":
            raise TypeError("they are dates")
        values = values if values.dtype.kind in "iuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise _NotNumbersError(error) from error
    return values[:, None] if values.ndim == 1 else values


def _rows_as_given(rows: Rows) -> Callable[[int], Any]:
    """A row of named columns is a dict of its own cells."""

    def entry(values: Any, place: int) -> Any:
        return getattr(values, "iloc", values)[place]

    if columns := named_columns(rows):
        return lambda place: {name: entry(column, place) for name, column in columns.items()}
    return lambda place: entry(rows, place)
