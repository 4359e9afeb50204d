"""What a request's requirements, costs and caps make of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Floats, Positions, Values
from askwise.data.duplicates import group_keys, number_by_first_row
from askwise.data.matching import canonical
from askwise.data.rules.condition import Condition, removal_notes
from askwise.design.constraints import Constraints
from askwise.features.points import Points
from askwise.io import cells
from askwise.io.frames import as_series, column_names, column_of
from askwise.io.headers import find_column, loose
from askwise.io.rows import take_entries


@dataclass(frozen=True, eq=False)
class Rules:
    """``cost`` and the groups of ``caps`` name columns, or have an entry for each row."""

    conditions: Sequence[Condition] = ()  # what they ask of targets is a matter of feasibility
    cost: Any = None
    spend: float | None = None
    caps: Sequence[tuple[Any, int]] = ()
    included: Positions = field(default_factory=lambda: np.zeros(0, dtype=np.intp))

    def take(self, places: Positions, count: int) -> Self:
        """Return the rules for these of the ``count`` rows."""

        def taken(values: Any, name: str) -> Any:
            return values if values is None or isinstance(values, str) else take_entries(values, places, count, name)

        return replace(
            self, cost=taken(self.cost, "cost"), caps=[(taken(own, "groups"), most) for own, most in self.caps]
        )

    def costs(self, points: Points, needed: Positions) -> Floats:
        """Only the ``needed`` rows must have one."""
        if self.cost is None:
            return np.zeros(len(points))
        values = _named(points, self.cost) if isinstance(self.cost, str) else as_series(self.cost, "cost")
        if len(values) != len(points):
            raise InputError(f"cost has {len(values):,} entries for {len(points):,} rows.")
        costs = cells.numbers(values)
        is_clear = (costs >= 0) & (costs < np.inf)
        if (unclear := needed[~is_clear[needed]]).size:
            raise InputError(
                f"The cost must be a number from 0 up, and is not in data row {listed(points.positions[unclear] + 1)}. "
                f"Fill it in, or leave those rows out with --require '{values.name}>=0'."
            )
        return np.where(is_clear, costs, 0)

    def groups(self, points: Points) -> list[Values]:
        """Return each row's group under each cap, as a number that is the same in any pool."""
        named = (_groups(points, groups) if isinstance(groups, str) else groups for groups, _ in self.caps)
        return [group_keys(groups, points.positions) for groups in named]

    def constraints(self, points: Points, candidates: Positions, included: Positions, n: int) -> Constraints:
        costs, codes = (
            self.costs(points, np.append(candidates, included)),
            map(number_by_first_row, self.groups(points)),
        )
        rooms = ((own, np.full(own.max() + 1, most)) for own, (_, most) in zip(codes, self.caps, strict=True))
        constraints = Constraints(np.ones(len(points)), costs, self.spend or np.inf, tuple(rooms))
        if (left := constraints.after(included)).money < -1e-9 * constraints.money or len(included) > n:
            raise InputError(f"The {len(included):,} rows to include are more than the batch or the money allows.")
        if not len(included) and not left.allows()[candidates].any():
            raise InputError(
                f"The cheapest candidate costs {costs[candidates].min():g}, more than the {self.spend:g} to spend."
            )
        return constraints

    def no_candidates(self, removed: Values) -> InputError:
        if removed.any():
            return InputError(" ".join(["No candidate meets the rules.", *removal_notes(self.conditions, removed)]))
        return InputError("There are no candidates to pick from.")


def _named(points: Points, name: str) -> pl.Series:
    return column_of(rows := points.rows, find_column(name, column_names(rows)))


def _groups(points: Points, name: str) -> Any:
    is_scaffold = loose(name) == "scaffold" and "scaffold" not in map(loose, column_names(points.rows))
    if is_scaffold and (scaffolds := points.scaffolds) is not None:
        return scaffolds
    return canonical(_named(points, name).cast(pl.String))
