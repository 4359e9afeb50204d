"""What an order's requirements, costs and caps make of each row."""

from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.conditions import Condition
from askwise.data.duplicates import group_keys, number_by_first_row
from askwise.data.matching import canonical
from askwise.design.constraints import Constraints
from askwise.features.pool import Pool
from askwise.io import cells
from askwise.io.frames import as_frame, as_series
from askwise.io.headers import find_column, loose
from askwise.learner.order import Order


class Rules:
    """``table`` holds a pool's rows with any columns that the order names."""

    def __init__(self, order: Order, table: Rows, targets: list[str]) -> None:
        self._order = order
        frame = as_frame(table) if order.requirements or order.caps or isinstance(order.cost, str) else None
        self._frame = pl.DataFrame() if frame is None else frame
        names = list(dict.fromkeys([*self._frame.columns, *targets]))
        conditions = [Condition.read(text, names) for text in order.requirements]
        self._on_cells = [condition for condition in conditions if condition.column not in targets]
        self.on_targets = [condition for condition in conditions if condition.column in targets]

    def met(self, count: int) -> Mask:
        met = (condition.met_by(self._frame[condition.column]) for condition in self._on_cells)
        return np.asarray(np.all([np.ones(count, dtype=bool), *met], axis=0))

    def costs(self, pool: Pool, needed: Positions) -> Floats:
        """Only the ``needed`` rows must have one."""
        if (cost := self._order.cost) is None:
            return np.zeros(len(pool))
        values = (
            self._frame[find_column(cost, self._frame.columns)] if isinstance(cost, str) else as_series(cost, "cost")
        )
        if len(values) != len(pool):
            raise InputError(f"cost has {len(values):,} entries for {len(pool):,} rows.")
        costs = cells.numbers(values)
        is_clear = (costs >= 0) & (costs < np.inf)
        if (unclear := needed[~is_clear[needed]]).size:
            raise InputError(
                f"The cost must be a number from 0 up, and is not in data row {listed(pool.in_store(unclear) + 1)}. "
                f"Fill it in, or leave those rows out with --require '{values.name}>=0'."
            )
        return np.where(is_clear, costs, 0)

    def groups(self, pool: Pool) -> list[Values]:
        """Return each row's group under each cap, as a number that is the same in any pool."""
        positions = pool.in_store(np.arange(len(pool)))
        named = (self._named(groups, pool) if isinstance(groups, str) else groups for groups, _ in self._order.caps)
        return [group_keys(groups, positions) for groups in named]

    def _named(self, name: str, pool: Pool) -> Any:
        if loose(name) == "scaffold" and "scaffold" not in map(loose, self._frame.columns):
            for column, encoder in pool.features.encoders.items():
                if hasattr(encoder, "families"):
                    return encoder.families(pool.plain[column])
        return canonical(self._frame[find_column(name, self._frame.columns)].cast(pl.String))

    def constraints(self, pool: Pool, candidates: Positions) -> Constraints:
        order = self._order
        costs, codes = (
            self.costs(pool, np.append(candidates, order.include)),
            map(number_by_first_row, self.groups(pool)),
        )
        rooms = ((own, np.full(own.max() + 1, most)) for own, (_, most) in zip(codes, order.caps, strict=True))
        constraints = Constraints(np.ones(len(pool)), costs, order.spend or np.inf, tuple(rooms))
        if (left := constraints.after(order.include)).money < -1e-9 * constraints.money or len(order.include) > order.n:
            raise InputError(f"The {len(order.include):,} rows to include are more than the batch or the money allows.")
        if not len(order.include) and not left.allows()[candidates].any():
            raise InputError(
                f"The cheapest candidate costs {costs[candidates].min():g}, more than the {order.spend:g} to spend."
            )
        return constraints


def no_candidates(order: Order) -> InputError:
    if order.requirements:
        return InputError(f"No candidate meets the requirements {listed(map(repr, order.requirements))}.")
    return InputError("There are no candidates to pick from.")
