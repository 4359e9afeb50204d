"""Naming rows: by a condition on their cells, by their ids, or by their numbers."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions, Rows
from askwise.data.matching import canonical
from askwise.io import cells
from askwise.io.frames import column_names, column_of
from askwise.io.headers import find_column
from askwise.io.rows import count_rows

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|<|>|=)\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """Such as ``logP < 5`` or ``supplier = Acme|Bolt``. A blank cell meets only ``!=``."""

    column: str
    sign: str
    value: str
    text: str

    @classmethod
    def read(cls, text: str, columns: Sequence[str]) -> "Condition":
        if not (match := _CONDITION.fullmatch(text.strip())):
            raise InputError(f"Cannot read the requirement {text!r}. Write it as COLUMN<5, COLUMN>=2 or COLUMN=a|b.")
        condition = cls(find_column(match[1], columns), match[2], match[3], text)
        if condition.sign in _COMPARISONS and np.isnan(condition.number):
            raise InputError(f"The requirement {text!r} must compare with a number.")
        return condition

    @property
    def number(self) -> float:
        return float(cells.numbers(pl.Series([self.value]))[0])

    def met_by(self, values: pl.Series) -> Mask:
        if self.sign in _COMPARISONS:
            return np.asarray(_COMPARISONS[self.sign](cells.numbers(values), self.number))
        is_named = canonical(values.cast(pl.String)).is_in(canonical(pl.Series(self.value.split("|"))).implode())
        return np.asarray(is_named.to_numpy() != (self.sign == "!="))


class Names:
    """Each name is a condition, or a list of ids or, with no id column, of row numbers."""

    def __init__(self, names: Any, columns: Sequence[str], identifier: str | None) -> None:
        texts = list(map(str, [names] if isinstance(names, str | int) else names))
        self.conditions = [Condition.read(text, columns) for text in texts if set(text) & set("<>=")]
        self.listed = pl.Series(
            [part for text in texts if not set(text) & set("<>=") for part in text.split(",")], dtype=pl.String
        )
        self.identifier = find_column(identifier, columns) if identifier else ""
        self.by_id = bool(identifier and len(self.listed))

    def meeting(self, table: Rows) -> Mask:
        met = (condition.met_by(column_of(table, condition.column)) for condition in self.conditions)
        return np.asarray(np.any([np.zeros(count_rows(table), dtype=bool), *met], axis=0))

    def in_list(self, ids: pl.Series) -> Mask:
        return np.asarray(canonical(ids.cast(pl.String)).is_in(canonical(self.listed).implode()).to_numpy())


def are_names(rows: Any) -> bool:
    """Tell rows that are named by text, as on the command line, from positions and masks."""
    return isinstance(rows, str) or (isinstance(rows, Iterable) and isinstance(next(iter(rows), None), str))


def require_positions(rows: Any, ids: pl.Series, option: str) -> None:
    """Refuse whole numbers that are also the ids of other rows than those at these positions."""
    given = np.asarray(list(rows) if isinstance(rows, set) else rows).ravel()
    if given.dtype.kind not in "iu" or not given.size or not np.isin(given, numbers := cells.numbers(ids)).all():
        return
    if not np.array_equal(np.flatnonzero(np.isin(numbers, given)), np.unique(given)):
        raise InputError(
            f"The numbers in {option} ({listed(given)}) could be positions, or ids from {ids.name!r}. "
            "Give ids as text, or the rows as a mask."
        )


def names_in(rows: Any, columns: Sequence[str], identifier: str | None) -> Names:
    return Names(rows if are_names(rows) else (), columns, identifier)


def named_rows(
    names: Any,
    table: Rows,
    identifier: str | None,
    testable: Mask | bool = True,
    origin: Positions | None = None,
) -> Mask:
    """Conditions hold only for the ``testable`` rows. ``origin`` has the rows' positions, if there are others."""
    read = Names(names, column_names(table), identifier)
    rows = read.meeting(table) & testable
    if read.listed.is_empty():
        return rows
    ids = (
        column_of(table, read.identifier)
        if read.identifier
        else pl.Series((np.arange(count_rows(table)) if origin is None else origin) + 1)
    )
    is_named = read.in_list(ids)
    found = canonical(ids.filter(is_named).cast(pl.String))
    if len(unknown := read.listed.filter(~canonical(read.listed).is_in(found.implode()))):
        what = f"no {identifier}" if identifier else "no data row number; for ids, add --id"
        raise InputError(f"Cannot find the row {listed(map(repr, unknown))}: that is {what}.")
    return rows | is_named
