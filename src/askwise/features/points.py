"""Points: rows in every form that a surrogate may take. Each row is encoded when first needed, and then remembered."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.core.executor import chunks
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.duplicates import row_hashes
from askwise.features.features import Features
from askwise.features.kinds.smiles import STRUCTURES
from askwise.features.parser import Parsed, Parser
from askwise.io.rows import take_rows

_CHUNK_ROWS = 32_768
DESCRIBED_CHUNK_ROWS = 16_384
_CHUNK_VALUES = 2**20
_LISTED_FAULTS = 20
# About 500 MB. Rows past this are encoded again should they be needed again, which only a shortlist is.
_MOST_REMEMBERED = 2**26


@dataclass(frozen=True)
class Faults:
    """For each column with cells that cannot be read: how many there are, and the first few.

    ``salts`` counts the cells of each column that were read as something less than they say.
    """

    columns: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    salts: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Faults") -> "Faults":
        columns = dict(self.columns)
        for name, (count, cells) in other.columns.items():
            before, earlier = columns.get(name, (0, []))
            columns[name] = before + count, [*earlier, *cells][:_LISTED_FAULTS]
        return Faults(columns, self.salts + other.salts)

    def notes(self) -> list[str]:
        unread = [
            f"Cannot read {name!r} in data row {listed(cells, _LISTED_FAULTS, count)}. "
            "Such rows are neither learned from nor picked."
            for name, (count, cells) in self.columns.items()
        ]
        return unread + [
            f"In {name!r}, a drug's salt or hydrate counts as its parent ({count:,} of the rows). "
            f"To keep them apart, fit with --kind {shlex.quote(f'{name}=reagent')}."
            for name, count in self.salts.items()
        ]


@dataclass(eq=False)
class Pool:
    """What the points of one table share."""

    rows: Rows
    parsed: Parsed
    parser: Parser
    encode: Callable[[Parsed], Features]
    as_inputs: Callable[[Rows], Rows]
    positions: Positions | None  # set if they are only some of the user's
    predictions: Floats | None
    encoded: list[tuple[Positions, Features]] = field(default_factory=list)

    @cached_property
    def identities(self) -> dict[str, Values]:
        return self.parser.identities(self.parsed)

    @cached_property
    def hashes(self) -> Values:
        named = [pl.Series(name, values) for name, values in self.identities.items()]
        return row_hashes(self.parsed.typed.with_columns(named) if named else self.parsed.typed)

    @cached_property
    def unreadable(self) -> Mask:
        faulty = (identities == 0 for identities in self.identities.values())
        return np.asarray(np.any([np.zeros(len(self.parsed), dtype=bool), *faulty], axis=0))

    def features(self, rows: Positions) -> Features:
        """Encode those of the rows that have not been, and take the others from where they were."""
        parts, places, left = [], [], np.arange(len(rows))
        for known, features in self.encoded:
            if len(left) == 0:
                break
            slots = np.full(len(self.parsed), -1)
            slots[known] = np.arange(len(known))
            if (is_found := slots[rows[left]] >= 0).any():
                parts.append(features if np.array_equal(known, rows) else features[slots[rows[left[is_found]]]])
                places.append(left[is_found])
                left = left[~is_found]
        if len(left) or not parts:
            parts.append(self.encode(self.parsed.take(rows[left])))
            places.append(left)
            if sum(features.size for _, features in self.encoded) < _MOST_REMEMBERED:
                self.encoded.append((rows[left], parts[-1]))
        return parts[0] if len(parts) == 1 else Features.join(parts)[np.argsort(np.concatenate(places))]


class Points:
    """Some rows of a pool. Indexing gives other points of the same pool, and copies nothing."""

    def __init__(self, pool: Pool, places: Positions | None = None) -> None:
        self._pool, self._is_whole = pool, places is None
        self.places = np.arange(len(pool.parsed)) if places is None else places

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Positions | Mask | slice) -> "Points":
        return Points(self._pool, self.places[rows])

    @cached_property
    def features(self) -> Features:
        return self._pool.features(self.places)

    @property
    def X(self) -> Floats:
        return self.features.X

    @property
    def rows(self) -> Rows:
        """The rows with all their columns."""
        return self._taken(self._pool.rows)

    @cached_property
    def inputs(self) -> Rows:
        """The rows as the user's own model takes them."""
        return self._pool.as_inputs(take_rows(self._pool.rows, self.places))

    @property
    def typed(self) -> Rows:
        """The feature columns, unscaled."""
        return self._taken(self._pool.parsed.typed)

    @property
    def predictions(self) -> Floats | None:
        """The predictions that were handed in with the rows."""
        return None if self._pool.predictions is None else self._pool.predictions[self.places]

    @property
    def positions(self) -> Positions:
        """Where each row is among all that the user gave."""
        return self.places if self._pool.positions is None else self._pool.positions[self.places]

    @property
    def hashes(self) -> Values:
        """A number per row that is equal for rows that agree in every feature column."""
        return self._pool.hashes[self.places]

    @property
    def unreadable(self) -> Mask:
        """Rows with a molecule, sequence, image or embedding that cannot be read."""
        return self._pool.unreadable[self.places]

    @property
    def scaffolds(self) -> Values | None:
        """A number for each row's Murcko scaffold, in the most varied column of molecules if there is any."""
        parsed = self._pool.parsed
        name = next((column.name for column in parsed.described if column.kind in STRUCTURES), None)
        return None if name is None else parsed.descriptions[name][self.places].get("families")

    def faults(self) -> Faults:
        found = {}
        for name, identities in self._pool.identities.items():
            if len(faulty := self[identities[self.places] == 0]):
                first = faulty[:_LISTED_FAULTS]
                texts = zip(first.positions, first.typed[name].to_list(), strict=True)
                found[name] = len(faulty), [f"{row + 1} ({str(text)[:40]!r})" for row, text in texts]
        with_salts = (own for own in self._pool.parsed.descriptions.values() if "salts" in own.arrays)
        salts = Counter({own.name: int(np.count_nonzero(own[self.places].get("salts"))) for own in with_salts})
        return Faults(found, +salts)

    def chunks(self) -> Iterator["Points"]:
        """Yield the points in parts small enough to predict at once."""
        parsed = self._pool.parsed
        size = max(min(_CHUNK_ROWS, _CHUNK_VALUES // parsed.typed.shape[1]), 4_096)
        return (self[rows] for rows in chunks(len(self), min(size, DESCRIBED_CHUNK_ROWS) if parsed.described else size))

    def detached(self) -> "Points":
        """Return a copy that keeps none of the pool's other rows."""
        pool, places = self._pool, self.places
        rows, parsed = take_rows(pool.rows, places), pool.parsed.take(places, compact=True)
        return Points(
            replace(pool, rows=rows, parsed=parsed, positions=self.positions, predictions=self.predictions, encoded=[])
        )

    def encoded(self) -> "Points":
        """Encode the rows now, so that threads need not each do so."""
        _ = self.features
        return self

    def encoded_as(self, features: Features) -> "Points":
        """Take these for the rows' features, as when they were stored."""
        self._pool.encoded.append((self.places, features))
        return self

    def _taken(self, rows: Rows) -> Rows:
        return rows if self._is_whole else take_rows(rows, self.places)
