"""Rows and labels as users hand them to a stream, checked and turned into arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.types import Rows, Values
from askwise.io.frames import as_values, named_columns


class RowReader:
    """Holds every row to the shape, and the column names, of the first."""

    def __init__(self, model: Any) -> None:
        self.names: list[str] = list(getattr(model, "feature_names_in_", ()))
        self.shape: tuple[int, ...] | None = None
        if hasattr(model, "n_features_in_") and getattr(model, "network", None) is None:
            self.shape = (model.n_features_in_,)

    def one(self, row: Any) -> Rows:
        if is_pandas_series(row) or isinstance(row, Mapping):
            return self.many({name: [value] for name, value in row.items()})
        if sparse.issparse(row):
            rows = self.many(row.reshape(1, -1) if row.ndim == 1 else row)
        elif hasattr(row, "columns") or (
            tuple(np.shape(row)[:1]) == (1,) and np.ndim(row) == len(self.shape or (0,)) + 1
        ):
            rows = self.many(row)
        else:
            rows = self.many(np.atleast_1d(as_values(row))[None])
        if rows.shape[0] != 1:
            raise InputError(f"This takes one row, not {rows.shape[0]:,}. Pass many to run.")
        return rows

    def many(self, rows: Rows) -> Rows:
        if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
            rows = {name: [row.get(name) for row in rows] for name in rows[0]}
        if columns := named_columns(rows):
            self.names = self.names or list(columns)
            if absent := [name for name in self.names if name not in columns]:
                raise InputError(f"These rows lack columns that earlier ones had: {listed(map(repr, absent))}.")
            rows = np.column_stack([as_values(columns[name]) for name in self.names])
        rows = sparse.csr_matrix(rows) if sparse.issparse(rows) else _as_numbers(rows)
        if np.isinf(rows.data if sparse.issparse(rows) else rows).any():
            raise InputError("A row holds infinity. Use NaN for a value that is missing.")
        if rows.shape[0] and rows.shape[1:] != (self.shape or rows.shape[1:]):
            raise InputError(f"These rows have the shape {rows.shape[1:]}, and earlier ones had {self.shape}.")
        self.shape = rows.shape[1:] if rows.shape[0] else self.shape
        return rows


def _as_numbers(rows: Rows) -> Values:
    try:
        values = as_values(rows) if hasattr(rows, "detach") else np.asarray(rows)
        values = values if values.dtype.kind in "iuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A stream's rows must hold numbers, so encode any categories first: {error}") from error
    return values[:, None] if values.ndim == 1 else values
