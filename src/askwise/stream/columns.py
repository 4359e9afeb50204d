"""Deciding what each column of a stream is, from first rows that may be very few."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from askwise.core.options import Reading
from askwise.data.columns import ID_NAME, IDENTIFIER, Column
from askwise.features.kinds.catalogue import is_described, recognise
from askwise.features.kinds.kind import Sample
from askwise.features.parser import LONE_COLUMN
from askwise.features.roles import Hints, describe_columns
from askwise.io import cells

# Text and sequences are told from categories by how many distinct cells there are, which so few rows cannot show.
_FEW_ROWS, _MANY_ROWS = 32, 256
# Shorter cells may be words in capitals, and are sequences only if their column's name says so too.
_LONG_CELL, _ROWS_BESIDE_A_NAME = 12, 4


def describe_first_rows(
    head: pl.DataFrame, reading: Reading, roles: Mapping[str, str], targets: Sequence[str] = (), folder: str = ""
) -> list[Column]:
    """``roles`` holds the columns that the options keep from being features."""
    offered, everything = head.drop(*roles, *targets, strict=False), np.ones(head.height, dtype=bool)
    kinds = {LONE_COLUMN: reading.kinds} if isinstance(reading.kinds, str) else reading.kinds
    columns = describe_columns(offered, everything, Hints(are_features=bool(reading.features)))
    if head.height < _FEW_ROWS:
        columns = [_if_more_came(column, offered[column.name]) for column in columns]
    stated = (Column(name, None, role) for name, role in roles.items())
    return [*Hints(kinds, reading.encoder, folder).apply(columns), *stated]


class _Repeated(Sample):
    """Takes each cell for a distinct one."""

    @property
    def distinct(self) -> pl.Series:
        return self.values


def _if_more_came(column: Column, values: pl.Series) -> Column:
    """Recognise a column whose cells all differ as if the later ones did too."""
    if column.role not in ("category", IDENTIFIER) or ID_NAME.search(column.name):
        return column
    filled = cells.stripped(values.filter(~cells.is_missing(values)))
    if not filled.is_unique().all():
        return column
    is_long = np.median(filled.str.len_chars()) >= _LONG_CELL
    count = _MANY_ROWS if is_long else max(len(filled), _ROWS_BESIDE_A_NAME)
    kind = recognise(_Repeated(filled.gather(np.arange(count) % len(filled))))
    return found if is_described(found := replace(column, kind=kind, role=kind)) else column
