"""A request for a batch, and the rules that it must keep: money, caps on groups, requirements, and rows to include."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed, require_choice, require_count
from askwise.core.types import Floats, Mask, Positions, Rows
from askwise.data import cells
from askwise.data.duplicates import read_groups
from askwise.data.frames import as_frame, as_series
from askwise.data.matching import canonical
from askwise.data.pool import Pool
from askwise.data.reading import find_column, loose
from askwise.design.allowance import Allowance
from askwise.learner.picking import METHODS

DEFAULT_EXPLORE = 0.2
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|<|>|=)\s*(.*)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Order:
    """``cost`` and the keys of ``max_per`` name columns, or give a value for each row."""

    n: int
    goal: Any = "learn"
    method: str = "localised"
    explore: float | None = None
    cost: Any = None
    spend: float | None = None
    max_per: Mapping[str, int] | Sequence[tuple[Any, int]] = ()
    require: str | Sequence[str] = ()
    include: Positions = field(default_factory=lambda: np.zeros(0, dtype=np.intp))

    def __post_init__(self) -> None:
        require_count("The batch size n", self.n)
        require_choice("method", self.method, METHODS)
        if self.explore is not None and not 0 <= self.explore <= 1:
            raise InputError(f"explore runs from 0, for the best predictions, to 1, for learning; not {self.explore}.")
        if self.spend is not None and (self.cost is None or not 0 < self.spend < np.inf):
            raise InputError("A total to spend must be above zero, and needs a cost for each row (--cost).")


@dataclass(frozen=True)
class Condition:
    """Such as ``logP < 5`` or ``supplier = Acme|Bolt``. A blank cell meets only ``!=``."""

    column: str
    sign: str
    value: str

    @classmethod
    def read(cls, text: str, columns: Sequence[str]) -> "Condition":
        if not (match := _CONDITION.fullmatch(text.strip())):
            raise InputError(f"Cannot read the requirement {text!r}. Write it as COLUMN<5, COLUMN>=2 or COLUMN=a|b.")
        condition = cls(find_column(match[1], columns), match[2], match[3])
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


def named_rows(names: Any, table: pl.DataFrame, identifier: str | None, testable: Mask | bool = True) -> Mask:
    """Each name is a condition on the ``testable`` rows, or a list of ids or, with no id column, of row numbers."""
    rows, wanted = np.zeros(table.height, dtype=bool), []
    for text in map(str, [names] if isinstance(names, str | int) else names):
        if set(text) & set("<>="):
            condition = Condition.read(text, table.columns)
            rows |= condition.met_by(table[condition.column]) & testable
        else:
            wanted += text.split(",")
    if not wanted:
        return rows
    ids = table[find_column(identifier, table.columns)] if identifier else pl.int_range(1, table.height + 1, eager=True)
    keys, given = canonical(ids.cast(pl.String)), pl.Series(wanted)
    if len(unknown := given.filter(~canonical(given).is_in(keys.implode()))):
        what = f"no {identifier}" if identifier else "no data row number; for ids, add --id"
        raise InputError(f"Cannot find the row {listed(map(repr, unknown))}: that is {what}.")
    return np.asarray(rows | keys.is_in(canonical(given).implode()).to_numpy())


def read_rules(
    order: Order, table: Rows, pool: Pool, candidates: Positions, targets: list[str]
) -> tuple[Allowance, Positions, list[Condition]]:
    """Return the allowance, the candidates that meet the requirements, and the requirements on targets."""
    caps = list(order.max_per.items() if isinstance(order.max_per, Mapping) else order.max_per)
    texts = [order.require] if isinstance(order.require, str) else list(order.require)
    frame = as_frame(table) if texts or caps or isinstance(order.cost, str) else None
    frame = pl.DataFrame() if frame is None else frame
    conditions = [Condition.read(text, list(dict.fromkeys([*frame.columns, *targets]))) for text in texts]
    for condition in (condition for condition in conditions if condition.column not in targets):
        candidates = candidates[condition.met_by(frame[condition.column])[candidates]]
    if texts and len(candidates) == 0:
        raise InputError(f"No candidate meets the requirements {listed(map(repr, texts))}.")
    costs = (
        np.zeros(len(pool))
        if order.cost is None
        else _costs(order.cost, frame, len(pool), np.append(candidates, order.include))
    )
    rooms = []
    for groups, most in caps:
        require_count("The most rows of a group", most)
        codes = read_groups(_groups(groups, frame, pool) if isinstance(groups, str) else groups, len(pool))
        rooms.append((codes, np.full(codes.max() + 1, most)))
    allowance = Allowance(np.ones(len(pool)), costs, order.spend or np.inf, tuple(rooms))
    if (left := allowance.after(order.include)).money < -1e-9 * allowance.money or len(order.include) > order.n:
        raise InputError(f"The {len(order.include):,} rows to include are more than the batch or the money allows.")
    if not len(order.include) and not left.allows()[candidates].any():
        raise InputError(
            f"The cheapest candidate costs {costs[candidates].min():g}, more than the {order.spend:g} to spend."
        )
    return allowance, candidates, [condition for condition in conditions if condition.column in targets]


def _costs(cost: Any, frame: pl.DataFrame, count: int, rows: Positions) -> Floats:
    values = frame[find_column(cost, frame.columns)] if isinstance(cost, str) else as_series(cost, "cost")
    if len(values) != count:
        raise InputError(f"cost has {len(values):,} entries for {count:,} rows.")
    costs = cells.numbers(values)
    if (unclear := rows[~((costs[rows] >= 0) & (costs[rows] < np.inf))]).size:
        raise InputError(
            f"The cost must be a number from 0 up, and is not in data row {listed(unclear + 1)}. "
            f"Fill it in, or leave those rows out with --require '{values.name}>=0'."
        )
    return np.where((costs >= 0) & (costs < np.inf), costs, 0)


def _groups(name: str, frame: pl.DataFrame, pool: Pool) -> Any:
    if loose(name) == "scaffold" and "scaffold" not in map(loose, frame.columns):
        for column, encoder in pool.features.encoders.items():
            if hasattr(encoder, "families"):
                return encoder.families(pool.plain[column])
    return canonical(frame[find_column(name, frame.columns)].cast(pl.String))
