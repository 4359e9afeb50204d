"""Rows to predict or pick from, handed out a chunk at a time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.core.executor import chunks
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.duplicates import row_hashes
from askwise.data.features import Features
from askwise.data.points import Points
from askwise.data.rows import count_rows, take_rows

_CHUNK_ROWS = 65_536
_RICH_CHUNK_ROWS = 16_384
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
        if not self._identities:
            return row_hashes(self.plain)
        return row_hashes(self.plain.with_columns(pl.Series(name, values) for name, values in self._identities.items()))

    @cached_property
    def unreadable(self) -> Mask:
        """Rows with a molecule, sequence, image or embedding that cannot be read."""
        return np.asarray(
            np.any([np.zeros(len(self), dtype=bool), *(ids == 0 for ids in self._identities.values())], axis=0)
        )

    def unreadable_notes(self) -> list[str]:
        notes = []
        for name, identities in self._identities.items():
            if (rows := np.flatnonzero(identities == 0)).size:
                cells = listed((f"{row + 1} ({str(self.plain[name][row])[:40]!r})" for row in rows.tolist()), 20)
                notes.append(
                    f"Cannot read {name!r} in data row {cells}. Such rows are neither learned from nor picked."
                )
        return notes

    @cached_property
    def _identities(self) -> dict[str, Values]:
        return self.features.identities(self.plain)

    def chunks(self, positions: Positions | None = None) -> Iterator["Chunk"]:
        positions = np.arange(len(self)) if positions is None else positions
        size = max(min(_CHUNK_ROWS, _CHUNK_VALUES // self.plain.shape[1]), 4_096)
        size = min(size, _RICH_CHUNK_ROWS) if self.features.encoders else size
        return (Chunk(self, positions[rows]) for rows in chunks(len(positions), size))


class Chunk:
    """Some rows of a pool, in whichever form is asked for."""

    def __init__(self, pool: Pool, positions: Positions) -> None:
        self.pool, self.positions = pool, positions

    @cached_property
    def points(self) -> Points:
        return self.pool.features.encode(self.plain)

    @property
    def X(self) -> Floats:
        return self.points.X

    @property
    def plain(self) -> Rows:
        return take_rows(self.pool.plain, self.positions)

    @property
    def hashes(self) -> Values:
        return self.pool.hashes[self.positions]

    @cached_property
    def inputs(self) -> Rows:
        return take_rows(self.pool.inputs, self.positions)
