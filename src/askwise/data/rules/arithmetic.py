"""Arithmetic on intervals, in which a cell such as ``>500`` stays a bound and a blank stays unknown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Floats
from askwise.io import cells
from askwise.io.dates import numbered_dates, read_dates

ColumnOf: TypeAlias = Callable[[str], pl.Series]

# Results are rounded, so that 0.1 + 0.2 is 0.3. Each step keeps more digits than the result does.
_STEP_DIGITS, _RESULT_DIGITS = 15, 12
# The same after a change of unit, so that 60 min is 1 h.
CONVERTED_DIGITS = 10


class Interval(NamedTuple):
    """Both ends are NaN where nothing is known. A constant has one entry, and a column has one for each row."""

    low: Floats
    high: Floats

    def rounded(self, digits: int) -> "Interval":
        return Interval(*(pl.Series(end).round_sig_figs(digits).to_numpy() for end in self))


@dataclass(frozen=True)
class Number:
    value: float
    columns = frozenset[str]()

    def interval(self, column_of: ColumnOf) -> Interval:
        return Interval(value := np.array([self.value]), value)


@dataclass(frozen=True)
class Cell:
    name: str
    unit: str = ""  # fixed when the rule is read, so that all pieces of a pool are on one scale
    as_day: bool = False  # counted from 1970

    @property
    def columns(self) -> frozenset[str]:
        return frozenset([self.name])

    def interval(self, column_of: ColumnOf) -> Interval:
        values = column_of(self.name)
        if not self.as_day:
            return read_intervals(values, self.unit)
        if (moments := read_dates(values)) is None:
            moments = numbered_dates(values)
        return Interval(days := moments.dt.epoch("d").cast(pl.Float64).to_numpy(), days)


@dataclass(frozen=True)
class Absolute:
    term: "Term"

    @property
    def columns(self) -> frozenset[str]:
        return self.term.columns

    def interval(self, column_of: ColumnOf) -> Interval:
        low, high = self.term.interval(column_of)
        return Interval(np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high))


@dataclass(frozen=True)
class Calculation:
    """The terms with the signs between them, worked from left to right."""

    terms: tuple["Term", ...]
    signs: tuple[str, ...]

    @property
    def columns(self) -> frozenset[str]:
        return frozenset[str]().union(*(term.columns for term in self.terms))

    def interval(self, column_of: ColumnOf) -> Interval:
        result = self.terms[0].interval(column_of)
        for sign, term in zip(self.signs, self.terms[1:], strict=True):
            result = _applied(sign, result, term.interval(column_of)).rounded(_STEP_DIGITS)
        return result


Term: TypeAlias = Number | Cell | Absolute | Calculation
_OPERATIONS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}


def _applied(sign: str, left: Interval, right: Interval) -> Interval:
    with np.errstate(all="ignore"):
        corners = np.array([_OPERATIONS[sign](first, second) for first in left for second in right])
    # The corners enclose the result only where the operation is monotone.
    is_unclear = np.isnan(left.low) | np.isnan(right.low)
    if sign == "/":
        is_unclear |= (right.low <= 0) & (right.high >= 0)
    elif sign == "^":
        is_unclear |= (left.low < 0) & ((left.low < left.high) | (right.low < right.high))
    return Interval(*(np.where(is_unclear, np.nan, end) for end in (corners.min(axis=0), corners.max(axis=0))))


def value_of(term: Term, column_of: ColumnOf) -> Interval:
    found = term.interval(column_of)
    return found if isinstance(term, Number | Cell) else found.rounded(_RESULT_DIGITS)


def read_intervals(values: pl.Series, unit: str) -> Interval:
    """The end of ``>500`` lies just above 500, and that of ``>=500`` on it."""
    if values.dtype in (pl.Boolean, pl.Float64) or values.dtype.is_integer():
        return Interval(numbers := cells.numbers(values), numbers)
    # As text, a single-precision 0.1 is 0.1.
    text = as_text(values)
    read = Interval(*cells.intervals(text, cells.decimal_mark(text), unit))
    low, high = read.rounded(CONVERTED_DIGITS) if unit else read
    is_above, is_below = (text.str.contains(f"^{sign}[^=]").to_numpy() for sign in "><")
    return Interval(
        np.where(is_above, np.nextafter(low, np.inf), low), np.where(is_below, np.nextafter(high, -np.inf), high)
    )


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.List(pl.String):
        return values.list.join("|").fill_null("")
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError(f"A rule cannot test {values.name!r}, since its cells are neither numbers nor text.")
    return cells.stripped(values).fill_null("")
