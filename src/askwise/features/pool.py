"""Rows to predict or pick from, handed out a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.core.executor import chunks
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.duplicates import row_hashes
from askwise.features.featurizer import Featurizer
from askwise.features.points import Points
from askwise.io.rows import count_rows, take_rows

_CHUNK_ROWS = 32_768
RICH_CHUNK_ROWS = 16_384
_CHUNK_VALUES = 2**20
_LISTED_FAULTS = 20


@dataclass(frozen=True)
class Faults:
    """For each column with cells that cannot be read: how many there are, and the first few."""

    columns: dict[str, tuple[int, list[str]]] = field(default_factory=dict)

    def __add__(self, other: "Faults") -> "Faults":
        columns = dict(self.columns)
        for name, (count, cells) in other.columns.items():
            before, earlier = columns.get(name, (0, []))
            columns[name] = before + count, [*earlier, *cells][:_LISTED_FAULTS]
        return Faults(columns)

    def notes(self) -> list[str]:
        return [
            f"Cannot read {name!r} in data row {listed(cells, _LISTED_FAULTS, count)}. "
            "Such rows are neither learned from nor picked."
            for name, (count, cells) in self.columns.items()
        ]


class Pool:
    """Rows in memory.

    ``inputs`` are what the model takes, if that is not the rows themselves, and ``origin`` says where each row is
    in a larger store.
    """

    def __init__(
        self, rows: Rows, features: Featurizer, inputs: Rows | None = None, origin: Positions | None = None
    ) -> None:
        self._origin = origin
        self.features, self.plain = features, features.plain(rows)
        self.inputs = rows if inputs is None else inputs

    def __len__(self) -> int:
        return count_rows(self.plain)

    def in_store(self, rows: Positions) -> Positions:
        return rows if self._origin is None else self._origin[rows]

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

    def faults(self, among: Mask | bool = True) -> "Faults":
        found = {}
        for name, identities in self._identities.items():
            if (rows := np.flatnonzero((identities == 0) & among)).size:
                first = rows[:_LISTED_FAULTS]
                cells = zip(self.in_store(first), self.plain[name][first].to_list(), strict=True)
                found[name] = len(rows), [f"{row + 1} ({str(cell)[:40]!r})" for row, cell in cells]
        return Faults(found)

    @cached_property
    def _identities(self) -> dict[str, Values]:
        return self.features.identities(self.plain)

    def chunks(self, positions: Positions | None = None) -> Iterator["Chunk"]:
        positions = np.arange(len(self)) if positions is None else positions
        size = max(min(_CHUNK_ROWS, _CHUNK_VALUES // self.plain.shape[1]), 4_096)
        size = min(size, RICH_CHUNK_ROWS) if self.features.encoders else size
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
        return self.pool.features.as_inputs(take_rows(self.pool.inputs, self.positions))
