"""Rows from any number of sources, numbered through, and worked on a piece at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from askwise.core.errors import InputError, TooLargeError
from askwise.core.executor import chunks, map_jobs
from askwise.core.seeds import generator
from askwise.core.types import Mask, Positions, Rows
from askwise.io.frames import column_names
from askwise.io.rows import count_rows, join_rows, row_width, take_rows
from askwise.io.stores.sources import Held, Reader, Source

Result = TypeVar("Result")
# From rows as they are stored to rows as the model takes them.
Adapter: TypeAlias = Callable[[Rows], Rows]

# A pool past either size is screened a piece at a time, wherever it is kept.
LARGE_ROWS, LARGE_CELLS = 250_000, 2**25
MAX_GATHERED_CELLS = 500_000_000
LEAST_LARGE_ROWS = 20_000
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**23


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some rows of a store, both as they are ``stored`` and as the model takes them."""

    positions: Positions
    stored: Rows
    rows: Rows

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, places: Positions) -> "Excerpt":
        stored = _copied(self.stored, places)
        return Excerpt(
            self.positions[places], stored, stored if self.rows is self.stored else _copied(self.rows, places)
        )

    @staticmethod
    def join(parts: Sequence["Excerpt"]) -> "Excerpt":
        stored = join_rows([part.stored for part in parts])
        rows = stored if all(part.rows is part.stored for part in parts) else join_rows([part.rows for part in parts])
        return Excerpt(np.concatenate([part.positions for part in parts]), stored, rows)


@dataclass(frozen=True, eq=False)
class Piece:
    """Says where some rows are, and holds them only if another process could not read them for itself."""

    span: slice  # in the store
    read: Reader
    start: int  # of what is read, which may be more than the piece
    count: int
    adapt: Adapter | None

    def load(self, wanted: Positions | None = None) -> Excerpt:
        """``wanted`` are positions in the store."""
        stored, positions = self.read(), np.arange(self.span.start, self.span.stop) if wanted is None else wanted
        if count_rows(stored) != self.count:
            raise InputError("The pool changed while it was being read. Run this again once it is complete.")
        stored = stored if len(positions) == self.count else _copied(stored, positions - self.start)
        return Excerpt(positions, stored, stored if self.adapt is None else self.adapt(stored))


@dataclass(frozen=True, eq=False)
class Store:
    sources: Sequence[Source]
    adapters: Sequence[Adapter] = ()  # one for each source, or none
    names: Sequence[str] = ()  # the same, for messages
    _kept: dict[str, Excerpt] = field(default_factory=dict)

    @cached_property
    def _counts(self) -> list[int]:
        unknown = [source for source in self.sources if source.counts is None]
        readers, total = chain.from_iterable(s.readers() for s in unknown), sum(map(len, unknown))
        found = iter(list(map_jobs(_count, readers, total, "Counting the rows")))
        for source in unknown:
            source.counts = [next(found) for _ in range(len(source))]
        return [count for source in self.sources for count in source.counts or ()]

    def __len__(self) -> int:
        return sum(self._counts)

    @cached_property
    def width(self) -> int:
        return max(row_width(source.first_rows) for source in self.sources)

    @cached_property
    def columns(self) -> list[str]:
        """The names of every source's columns."""
        return list(dict.fromkeys(name for source in self.sources for name in column_names(source.first_rows)))

    def is_large(self, count: int | None = None) -> bool:
        """Say whether so many of these rows, by default all, are too many to work on at once."""
        count = len(self) if count is None else count
        return count > LARGE_ROWS or (count > LEAST_LARGE_ROWS and count * self.width > LARGE_CELLS)

    def leaves_many(self, excerpt: Excerpt) -> bool:
        """Say whether the store is still large without the rows that were gathered beside its sample."""
        return len(excerpt) < len(self) and self.is_large(len(self) - len(excerpt) + len(self.sample()))

    def map(
        self,
        function: Callable[[tuple[Piece, Any]], Result],
        label: str,
        beside: Callable[[slice], Any] = lambda span: None,
        most_rows: int = LARGE_ROWS,
        **options: Any,
    ) -> Iterator[Result]:
        """Give ``function`` each piece, with what ``beside`` makes of its span."""
        total = sum(len(chunks(count, most_rows)) for count in self._counts if count)
        items = ((piece, beside(piece.span)) for piece in self._pieces(most_rows))
        return map_jobs(function, items, total, label, **options)

    def _pieces(self, most_rows: int) -> Iterator[Piece]:
        start = 0
        for source, adapt in zip_longest(self.sources, self.adapters):
            for read, count in zip(source.readers(), source.counts or (), strict=True):
                for part in chunks(count, most_rows) if count else ():
                    yield Piece(slice(start + part.start, start + part.stop), read, start, count, adapt)
                start += count

    def gather(self, positions: Positions, test: Callable[[Rows], Mask] | None = None) -> Excerpt:
        """Return the rows at these sorted positions, and any that pass the test."""
        if test is None and len(self.sources) == 1 and isinstance(held := self.sources[0], Held) and not self.adapters:
            return Excerpt(positions, rows := take_rows(held.rows, positions), rows)
        is_held = all(isinstance(source, Held) for source in self.sources)
        found = self.map(
            partial(_gathered, test), "Reading", lambda span: within(positions, span), portable=not is_held
        )
        return self._joined(found)

    def _joined(self, found: Iterable[Excerpt | None]) -> Excerpt:
        parts, count = [], 0
        for part in (part for part in found if part is not None):
            parts.append(part)
            if (count := count + len(part)) * self.width > MAX_GATHERED_CELLS:
                raise TooLargeError(
                    f"The rows that have a result, or are named, hold more than the limit of {MAX_GATHERED_CELLS:,} "
                    "cells. Leave the target of candidates blank, or use a sample of the labels."
                )
        return Excerpt.join(parts)

    def whole(self) -> Excerpt:
        if len(self) == 0:
            raise InputError("The pool has no rows.")
        return self.gather(np.arange(len(self)))

    @property
    def sample_positions(self) -> Positions:
        size = min(max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // self.width), 2_000), len(self))
        return np.sort(generator(0, "sample").choice(len(self), size, replace=False))

    def sample(self) -> Excerpt:
        """Return rows drawn evenly, the same ones whatever holds them."""
        if "sample" not in self._kept:
            self.with_sample(np.zeros(0, dtype=np.intp))
        return self._kept["sample"]

    def with_sample(self, positions: Positions, test: Callable[[Rows], Mask] | None = None) -> Excerpt:
        """Gather, and take the sample in the same pass."""
        found = self.gather(np.union1d(positions, self.sample_positions), test)
        self._kept["sample"] = found.take(np.searchsorted(found.positions, self.sample_positions))
        return found


def within(positions: Positions, span: slice) -> Positions:
    """Return those of the sorted positions that lie in the span."""
    return positions[slice(*np.searchsorted(positions, [span.start, span.stop]))]


def _copied(rows: Rows, places: Positions) -> Rows:
    taken = take_rows(rows, places)
    # polars leaves the text where it was, so a few rows would keep their whole piece in memory.
    return taken.with_columns(pl.selectors.string() + "") if isinstance(taken, pl.DataFrame) else taken


def _count(read: Reader) -> int:
    return count_rows(read())


def _gathered(test: Callable[[Rows], Mask] | None, job: tuple[Piece, Positions]) -> Excerpt | None:
    piece, wanted = job
    if test is None:
        return piece.load(wanted) if len(wanted) else None
    excerpt = piece.load()
    return excerpt.take(np.union1d(np.flatnonzero(test(excerpt.rows)), wanted - piece.span.start))
