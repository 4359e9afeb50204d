"""Counting, taking and joining rows without changing the kind of container that holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.types import Mask, Positions, Rows


def count_rows(rows: Rows) -> int:
    if isinstance(rows, Mapping) and rows:
        return count_rows(next(iter(rows.values())))
    if sparse.issparse(rows):
        return int(rows.shape[0])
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


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Stack arrays, or sparse matrices."""
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def as_mask(rows: Any, count: int, name: str) -> Mask:
    given, mask = np.asarray(list(rows) if isinstance(rows, set) else rows), np.zeros(count, dtype=bool)
    if given.dtype == bool and given.shape == mask.shape:
        return given
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= count):
        raise InputError(f"{name} must hold positions from 0 to {count - 1:,}, or be a mask of all rows.")
    mask[given.astype(np.intp)] = True
    return mask
