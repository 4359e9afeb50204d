"""Finding rows that are copies of one another."""

from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Positions, Values
from askwise.io.frames import as_frame, as_series


def row_hashes(table: Any) -> Values:
    """Return a 64-bit number per row of a polars frame, a matrix or a sparse matrix. Copies share one."""
    if isinstance(table, pl.DataFrame):
        return table.hash_rows().to_numpy()
    keys = generator(0, "hash").integers(2**63, size=table.shape[1], dtype=np.uint64)
    if sparse.issparse(table):
        totals = np.append(np.uint64(0), np.cumsum(_mixed(table.data, keys[table.indices])))
        return np.asarray(np.diff(totals[table.indptr]))
    parts = chunks(len(table), 2**16 // max(table.shape[1], 1))
    return np.concatenate([_mixed(table[rows], keys).sum(axis=1) for rows in parts])


def lasting_hashes(rows: Values, labels: Values) -> Values:
    """Return a number per labelled row that no machine or library version changes, and so can be stored."""
    data = np.nan_to_num(rows, nan=np.inf).astype("<f8") + 0.0
    digests = (
        blake2b(row.tobytes() + str(label).encode(), digest_size=8) for row, label in zip(data, labels, strict=True)
    )
    return np.frombuffer(b"".join(digest.digest() for digest in digests), dtype="<u8")


def _mixed(values: Values, keys: Values) -> Values:
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    bits ^= bits >> np.uint64(32)
    bits *= keys * np.uint64(2) + np.uint64(1)
    bits ^= bits >> np.uint64(29)
    return np.asarray(bits * np.uint64(0xBF58476D1CE4E5B9))


def number_by_first_row(keys: Values) -> Positions:
    """Number the distinct keys from 0, in the order in which they first appear."""
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def turns(keys: Values) -> Positions:
    """Count, for each key, how often it has come before.

    >>> turns(np.array([7, 3, 7, 7]))
    array([0, 0, 1, 2])
    """
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), dtype=np.intp)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def read_groups(groups: Any, count: int) -> Positions:
    """Number the user's groups from 0."""
    return number_by_first_row(group_keys(groups, np.arange(count)))


def group_keys(groups: Any, positions: Positions) -> Values:
    """Return a number for each row's group, which several columns may name together. A row without one is alone."""
    count = len(positions)
    if np.ndim(groups) > 1:
        frame = as_frame(groups)
        groups = row_hashes(pl.DataFrame(np.asarray(groups), orient="row") if frame is None else frame)
    names = as_series(groups, "groups")
    if len(names) != count:
        raise InputError(f"groups has {len(names):,} entries for {count:,} rows.")
    text = names.cast(pl.String).str.strip_chars().fill_null("")
    return np.where(text.is_in(["", "NaN"]).to_numpy(), positions.astype(np.uint64), text.hash().to_numpy())


def join_groups(first: Positions, second: Positions) -> Positions:
    """Put two rows together if either numbering does."""
    from scipy.sparse.csgraph import connected_components

    size = 2 * len(first)
    links = sparse.coo_array((np.ones(len(first)), (first, len(first) + second)), shape=(size, size))
    return number_by_first_row(connected_components(links, directed=False)[1][first])
