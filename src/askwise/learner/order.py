"""A request for a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count
from askwise.core.types import Positions
from askwise.io.rows import take_entries
from askwise.learner.picking import METHODS

DEFAULT_EXPLORE = 0.3
MAX_BATCH = 50_000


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
        for _, most in self.caps:
            require_count("The most rows of a group", most)

    @property
    def caps(self) -> list[tuple[Any, int]]:
        return list(self.max_per.items() if isinstance(self.max_per, Mapping) else self.max_per)

    @property
    def requirements(self) -> list[str]:
        return [self.require] if isinstance(self.require, str) else list(self.require)

    @property
    def exploration(self) -> float:
        return DEFAULT_EXPLORE if self.explore is None else self.explore

    def take(self, positions: Positions, count: int) -> "Order":
        """Return the order for these of the ``count`` rows."""

        def taken(values: Any, name: str) -> Any:
            return values if values is None or isinstance(values, str) else take_entries(values, positions, count, name)

        caps = [(taken(groups, "groups"), most) for groups, most in self.caps]
        included = np.flatnonzero(np.isin(positions, self.include))
        return replace(self, cost=taken(self.cost, "cost"), max_per=caps, include=included)
