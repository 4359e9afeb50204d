"""Rows, what is known of them, and what became of each column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from askwise.core.types import Floats, Mask, Positions, Rows
from askwise.data.columns import IDENTIFIER, Column, Schema
from askwise.data.dataset import FitParams
from askwise.data.observations import Observations, any_failed, any_labelled
from askwise.data.rules.vocabulary import Vocabulary
from askwise.io.rows import join_rows, take_rows
from askwise.io.stores.store import Excerpt, Store


def _no_rows() -> Positions:
    return np.zeros(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Problem:
    """Of a large ``store`` it holds only some rows: all that have a result or were named, and a sample.

    Masks cover the rows that it holds. Positions count through all that the user gave.
    """

    rows: Rows
    observations: list[Observations]
    columns: list[Column]
    hidden: Sequence[str] = ()  # columns that not even the user's own model may see
    params: FitParams = field(default_factory=FitParams)
    predictions: Floats | None = None  # handed in, for every position
    pending: Positions = field(default_factory=_no_rows)
    included: Positions = field(default_factory=_no_rows)
    excluded: Positions = field(default_factory=_no_rows)
    repeats: Positions = field(default_factory=_no_rows)  # rows of a pool whose id is in the table
    identifier: str | None = None  # the column that names each row
    decimal: str | None = None  # the mark to expect of later files
    typed: Rows = None  # if the rows were read from files: as they were typed, with results filled in
    is_text: bool = False  # whether the cells have no types, so that no model could take them as they are
    store: Store | None = None
    store_positions: Positions | None = None
    shuns: Callable[[Excerpt], Mask] | None = None  # finds more rows of the store that must not be picked
    notes: Sequence[str] = ()
    batch_notes: Sequence[str] = ()  # on the rows that were included or excluded by name

    def __len__(self) -> int:
        return len(self.observations[0])

    @property
    def schema(self) -> Schema:
        return Schema(self.columns, self.identifier, self.decimal)

    @property
    def vocabulary(self) -> Vocabulary:
        ids = [self.identifier or "", *(column.name for column in self.columns if column.role == IDENTIFIER)]
        return Vocabulary([self.rows], self.store, ids, self.decimal)

    @property
    def total(self) -> int:
        return len(self) if self.store is None else len(self.store)

    @cached_property
    def positions(self) -> Positions:
        return np.arange(len(self)) if self.store_positions is None else self.store_positions

    @property
    def labelled(self) -> Mask:
        return any_labelled(self.observations)

    @property
    def failed(self) -> Mask:
        return any_failed(self.observations)

    @property
    def held_predictions(self) -> Floats | None:
        return self.predictions if self.predictions is None or self.store is None else self.predictions[self.positions]

    def mask(self, positions: Positions) -> Mask:
        return np.isin(self.positions, positions)

    @cached_property
    def candidates(self) -> Mask:
        """The free rows with no label; if there are none, those that lack a label for some target."""
        is_free = ~(self.mask(np.concatenate([self.pending, self.excluded, self.repeats])) | self.failed)
        offered = is_free & ~self.labelled
        if self.store is None and not offered.any():
            offered = is_free & np.any([~target.labelled for target in self.observations], axis=0)
        return np.asarray(offered)

    def take(self, rows: Positions) -> "Problem":
        """Return some of the rows as a problem of their own."""
        observations = [target.take(rows) for target in self.observations]
        return Problem(take_rows(self.rows, rows), observations, self.columns, self.hidden, self.params.take(rows))

    def as_typed(self, positions: Positions, stored: Rows = None) -> Rows:
        """Return these rows as the user gave them. Rows that are not held here must come as ``stored``."""
        places = np.minimum(np.searchsorted(self.positions, positions), len(self) - 1)
        if stored is None:
            return take_rows(self.rows if self.typed is None else self.typed, places)
        if not isinstance(self.typed, pl.DataFrame):
            return stored
        rows, is_held = join_rows([self.typed.clear(), stored]), pl.Series(self.positions[places] == positions)
        # A tag's target is named after its column.
        targets = (own.name if own.name in self.typed else own.name.partition("=")[0] for own in self.observations)
        names = dict.fromkeys(name for name in targets if name in self.typed)
        return rows.with_columns(self.typed[name].gather(places).zip_with(is_held, rows[name]) for name in names)
