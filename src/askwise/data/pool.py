"""Rows to predict or pick from, handed out a chunk at a time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from askwise.core.executor import chunks
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.duplicates import row_hashes
from askwise.data.features import Features
from askwise.data.rows import count_rows, take_rows

_CHUNK_ROWS = 65_536
_CHUNK_VALUES = 2**23


class Pool:
    """A pool in memory. ``inputs`` are what the model takes, if that is not the rows themselves."""

    def __init__(self, rows: Rows, features: Features, inputs: Rows | None = None) -> None:
        self.features, self.plain = features, features.plain(rows)
        self.inputs = rows if inputs is None else inputs

    def __len__(self) -> int:
        return count_rows(self.plain)

    @cached_property
    def hashes(self) -> Values:
        """A number per row that is equal for rows that agree in every feature column."""
        return row_hashes(self.plain)

    def chunks(self, positions: Positions | None = None) -> Iterator["Chunk"]:
        positions = np.arange(len(self)) if positions is None else positions
        size = max(min(_CHUNK_ROWS, _CHUNK_VALUES // self.plain.shape[1]), 4_096)
        return (Chunk(self, positions[rows]) for rows in chunks(len(positions), size))


class Chunk:
    """Some rows of a pool, in whichever form is asked for."""

    def __init__(self, pool: Pool, positions: Positions) -> None:
        self._pool, self.positions = pool, positions

    @cached_property
    def X(self) -> Floats:
        return self._pool.features.encode(self.plain)

    @property
    def plain(self) -> Rows:
        return take_rows(self._pool.plain, self.positions)

    @property
    def hashes(self) -> Values:
        return self._pool.hashes[self.positions]

    @cached_property
    def inputs(self) -> Rows:
        return take_rows(self._pool.inputs, self.positions)
