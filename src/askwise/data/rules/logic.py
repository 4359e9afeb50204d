"""Tests of cells, joined by and, or and not. A test may hold, fail, or be left open by a blank or a bound."""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from askwise.core.types import Mask, Positions
from askwise.data.matching import canonical
from askwise.data.rules.arithmetic import ColumnOf, Term, as_text, read_intervals, value_of
from askwise.io.quantities import read_quantities

_UNKNOWN = r"(?i)^(unknown|unclear|tb[acd]|n\.[dt]\.?|not (known|tested|determined|available))$"


class Verdict(NamedTuple):
    """The rows of which a test surely holds, and those of which it surely does not."""

    holds: Mask
    fails: Mask


@dataclass(frozen=True)
class Comparison:
    left: Term
    sign: str  # "<", "<=" or "="
    right: Term

    @property
    def columns(self) -> frozenset[str]:
        return self.left.columns | self.right.columns

    def verdict(self, column_of: ColumnOf) -> Verdict:
        left, right = value_of(self.left, column_of), value_of(self.right, column_of)
        if self.sign == "<":
            return Verdict(left.high < right.low, left.low >= right.high)
        at_most = Verdict(left.high <= right.low, left.low > right.high)
        if self.sign == "<=":
            return at_most
        return Verdict(at_most.holds & (left.low >= right.high), at_most.fails | (left.high < right.low))


@dataclass(frozen=True)
class Among:
    """Whether a cell is one of some values. The value "" is a blank."""

    column: str
    values: tuple[str, ...]
    unit: str = ""
    are_ids: bool = False  # which must agree letter for letter
    blank_is_none: bool = False  # as in a column of flags; otherwise a blank could be any value
    by_tags: bool = False  # whether a|b has the value a; otherwise that is left open

    @property
    def columns(self) -> frozenset[str]:
        return frozenset([self.column])

    def verdict(self, column_of: ColumnOf) -> Verdict:
        text, wanted = as_text(column_of(self.column)), pl.Series(self.values, dtype=pl.String)
        distinct = text.unique()
        keys, wanted_keys = (own if self.are_ids else value_keys(own, self.unit) for own in (distinct, wanted))
        holds = keys.is_in(wanted_keys.implode()).to_numpy()
        is_open = (keys == "").to_numpy() & (not self.blank_is_none)
        if not self.are_ids:
            rows, tags = tags_in(distinct)
            has_tag = np.zeros(len(distinct), dtype=bool)
            has_tag[rows[canonical(tags).is_in(wanted_keys.implode()).to_numpy()]] = True
            holds, is_open = holds | (has_tag & self.by_tags), is_open | has_tag | self._may_hold(distinct)
        if (is_bound := _is_bound(distinct)).any():
            (low, high), named = read_intervals(distinct, self.unit), read_intervals(wanted, self.unit)
            numbers = np.sort(named.low[named.low == named.high])
            is_open |= is_bound & (numbers.searchsorted(low) < numbers.searchsorted(high, "right"))
        return Verdict(*(text.is_in(distinct.filter(own).implode()).to_numpy() for own in (holds, ~holds & ~is_open)))

    def _may_hold(self, text: pl.Series) -> Mask:
        """Find the cells that say that the value is unknown, differ from one only in case, or hold it as a part."""
        named = [own for own in self.values if own]
        is_alike = text.str.to_lowercase().is_in([own.lower() for own in named]) | text.str.contains(_UNKNOWN)
        if self.by_tags and named:
            # Pb is in PbTiO3 and DCM in DCM/MeOH, but nut is not in coconut.
            parts = "|".join(pl.escape_regex(own) for own in named)
            is_alike |= text.str.contains(rf"(^|\PL)(?i:{parts})($|\PL)")
            symbols = [own for own in named if re.fullmatch("[A-Z][a-z]?", own)]
            is_alike |= text.str.contains(rf"({'|'.join(symbols)})($|[^a-z])") if symbols else False
        return is_alike.to_numpy()


@dataclass(frozen=True)
class Same:
    """Whether two columns agree, in numbers or in words."""

    first: str
    second: str

    @property
    def columns(self) -> frozenset[str]:
        return frozenset([self.first, self.second])

    def verdict(self, column_of: ColumnOf) -> Verdict:
        first, second = (canonical(as_text(column_of(name))) for name in (self.first, self.second))
        is_clear = ((first != "") & (second != "")).to_numpy() & ~_is_bound(first) & ~_is_bound(second)
        return Verdict(is_clear & (first == second).to_numpy(), is_clear & (first != second).to_numpy())


@dataclass(frozen=True)
class Not:
    test: "Test"


@dataclass(frozen=True)
class Joined:
    word: str  # "and" or "or"
    tests: tuple["Test", ...]


Leaf: TypeAlias = Comparison | Among | Same
Test: TypeAlias = Leaf | Not | Joined


def decide(test: Test, judge: Callable[[Leaf], Verdict]) -> Verdict:
    if isinstance(test, Not):
        return Verdict(*reversed(decide(test.test, judge)))
    if not isinstance(test, Joined):
        return judge(test)
    for_holds, for_fails = (operator.and_, operator.or_) if test.word == "and" else (operator.or_, operator.and_)
    return reduce(
        lambda first, second: Verdict(for_holds(first.holds, second.holds), for_fails(first.fails, second.fails)),
        (decide(own, judge) for own in test.tests),
    )


def leaves(test: Test) -> Iterator[Leaf]:
    if isinstance(test, Not | Joined):
        for own in test.tests if isinstance(test, Joined) else [test.test]:
            yield from leaves(own)
    else:
        yield test


def conjuncts(test: Test) -> list[Test]:
    """Return the tests that must all hold."""
    if isinstance(test, Joined) and test.word == "and":
        return [part for own in test.tests for part in conjuncts(own)]
    return [test]


def tags_in(text: pl.Series) -> tuple[Positions, pl.Series]:
    """Return the parts of cells such as ``a|b``, ``a; b``, ``a, b`` and ``['a', 'b']``, with their cells' places."""
    barred = text.str.replace_all(r"""^\[['"]|['"]\]$|['"], *['"]|;|, |\n""", "|")
    frame = barred.alias("tag").to_frame().with_row_index().filter(pl.col("tag").str.contains("|", literal=True))
    frame = (
        frame.with_columns(pl.col("tag").str.split("|")).explode("tag").with_columns(pl.col("tag").str.strip_chars())
    )
    places, tags = frame.filter(pl.col("tag") != "")
    return places.to_numpy().astype(np.intp), tags


def _is_bound(text: pl.Series) -> Mask:
    return np.asarray(read_quantities(text).sides != 0)


def value_keys(text: pl.Series, unit: str) -> pl.Series:
    """Return text in which ``80`` and ``80.0`` agree, as do ``1 h`` and ``60 min`` if there is a ``unit``."""
    if not unit:
        spaced = text.str.replace_all(r"\s+", " ")
        return canonical(spaced.str.to_lowercase().zip_with(spaced.str.contains("(?i)^(no|y|n)$"), spaced))
    low, high = read_intervals(text, unit)
    return canonical(pl.Series(low).cast(pl.String).zip_with(pl.Series(low == high), text))
