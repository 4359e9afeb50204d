"""Counting, taking and joining rows without changing the kind of container that holds them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from array_api_compat import array_namespace
from narwhals.dependencies import is_dask_dataframe, is_into_dataframe, is_into_series
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.types import Positions, Rows
from askwise.io.cells import stripped


def count_rows(rows: Rows) -> int:
    if isinstance(rows, Mapping) and rows:
        return count_rows(next(iter(rows.values())))
    if sparse.issparse(rows):
        return int(rows.shape[0])
    if is_dask_dataframe(rows):
        raise InputError("Write a Dask frame to Parquet and pass the folder, with scheduler= to use your cluster.")
    if isinstance(rows, str) or not hasattr(rows, "__len__"):
        raise InputError(
            f"Cannot read rows from a {type(rows).__name__}. Pass an array, a sparse matrix, a data frame or a list."
        )
    return len(rows)


def take_rows(rows: Rows, positions: Positions) -> Any:
    """Copy the rows at these positions; a pandas index plays no part."""
    if is_into_dataframe(rows) or is_into_series(rows):
        return nw.from_native(rows, eager_only=True, allow_series=True)[positions].to_native()
    if isinstance(rows, Mapping):
        return {name: take_rows(column, positions) for name, column in rows.items()}
    if sparse.issparse(rows):
        return (rows if rows.format in ("csr", "csc") else rows.tocsr())[positions]
    if isinstance(rows, list | tuple | range):
        return [rows[position] for position in positions]
    return rows[np.asarray(positions)]


def take_entries(values: Any, positions: Positions, count: int, name: str) -> Any:
    """Take from an argument that must have an entry for each of ``count`` rows."""
    if count_rows(values) != count:
        raise InputError(f"{name} has {count_rows(values):,} entries for {count:,} rows.")
    return take_rows(values, positions)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Stack rows of one kind, as ``take_rows`` gives them. Polars frames may differ in their columns."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(first := parts[0], pl.DataFrame):
        # Tags may be lists in one file, and text in another.
        texts = {name for part in parts for name, kind in part.schema.items() if kind == pl.String}
        flat = (
            own.with_columns(
                stripped(own[name]) for name, kind in own.schema.items() if kind == pl.List(pl.String) and name in texts
            )
            for own in parts
        )
        return pl.concat(flat, how="diagonal_relaxed", rechunk=True)
    if is_into_dataframe(first):
        return nw.concat([nw.from_native(part, eager_only=True) for part in parts]).to_native()
    if is_into_series(first):
        columns = nw.concat([nw.from_native(part, series_only=True).to_frame() for part in parts])
        return columns[:, 0].to_native()
    if isinstance(first, Mapping):
        return {name: join_rows([part[name] for part in parts]) for name in first}
    if isinstance(first, list):
        return [row for part in parts for row in part]
    return sparse.vstack(parts, format="csr") if sparse.issparse(first) else array_namespace(first).concat(parts)


def row_width(rows: Rows) -> int:
    """Return about how many numbers one row takes up."""
    if isinstance(rows, Mapping):
        return sum(map(row_width, rows.values()))
    if isinstance(rows, pl.DataFrame):
        lists = rows.select(pl.selectors.nested())
        return max(rows.width + int(lists.estimated_size()) // (4 * max(rows.height, 1)), 1)
    if sparse.issparse(rows):
        return int(2 * rows.nnz // max(rows.shape[0], 1) + 1)
    return max(math.prod(getattr(rows, "shape", (1,))[1:]), 1)


def as_positions(rows: Any, count: int, name: str) -> Positions:
    """Read positions or a mask as sorted, distinct positions."""
    given = np.asarray(list(rows) if isinstance(rows, set) else rows)
    if given.dtype == bool and given.shape == (count,):
        return np.flatnonzero(given)
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= count):
        raise InputError(f"{name} must hold positions from 0 to {count - 1:,}, or be a mask of all rows.")
    return np.unique(given.astype(np.intp))
