"""What a kind of column must provide. A new kind is a file beside this one, and a line in ``catalogue.py``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from askwise.core.types import Values
from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions
from askwise.features.features import Features
from askwise.io import cells
from askwise.io.records import Storable

_SAMPLE_CELLS = 400
_LONGEST_CELL = 20_000


@dataclass(frozen=True, eq=False)
class Sample:
    """A column's filled cells, from which its kind is recognised."""

    values: pl.Series
    decimal: str = "."

    @property
    def name(self) -> str:
        return self.values.name.casefold()

    @cached_property
    def distinct(self) -> pl.Series:
        return self.values.unique(maintain_order=True)

    @cached_property
    def cells(self) -> list[str]:
        """A few hundred distinct cells."""
        return self.distinct.gather_every(len(self.distinct) // _SAMPLE_CELLS + 1).str.strip_chars().to_list()


def share(test: Callable[[str], object], texts: list[str]) -> float:
    return sum(bool(test(text[:_LONGEST_CELL])) for text in texts) / len(texts)


def read_stripped(values: pl.Series, column: Column) -> pl.Series:
    return cells.stripped(values).fill_null("")


class Encoder(Storable, ABC):
    """What was learned from a sample of one column's descriptions."""

    @abstractmethod
    def transform(self, described: Descriptions) -> Features:
        """Return a few dense features, and the blocks whose weights the labels decide."""


class Extra(NamedTuple):
    library: str
    extra: str


@dataclass(frozen=True)
class Kind:
    """An ordinary kind is read as floats, timestamps or category keys, which ``features/ordinary.py`` encodes.

    Any other has each cell described, and fits an encoder of its own to the descriptions.
    """

    name: str
    title: str  # for the summary
    recognise: Callable[[Sample], bool]  # needs no extra, so that a missing one can be named
    read: Callable[[pl.Series, Column], pl.Series] = read_stripped
    describe: Callable[[pl.Series, Column], Descriptions] | None = None
    fit: Callable[[Descriptions], Encoder] | None = None
    needs: Extra | None = None
    # Names the kind by which the cells are read from then on, given those that a model is fitted on and their labels.
    # A label is a number that is equal for equal results, and zero for none. A stream has more to come, and None.
    settle: Callable[[pl.Series, Values | None], str] | None = None
