"""What a batch may spend, and what that makes of each row's appeal."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.core.types import Floats, Mask, Positions


@dataclass(frozen=True, eq=False)
class Constraints:
    """Arrays have an entry for each row, except each cap's room, which has one for each of its groups."""

    feasibility: Floats  # the chance that a row's measurement succeeds and is of use
    costs: Floats
    money: float = np.inf
    caps: tuple[tuple[Positions, Positions], ...] = ()  # each row's group, and each group's room

    @classmethod
    def free(cls, rows: int) -> "Constraints":
        return cls(np.ones(rows), np.zeros(rows))

    @property
    def is_free(self) -> bool:
        return not (self.caps or self.costs.any() or np.any(self.feasibility != 1))

    def take(self, rows: Positions) -> "Constraints":
        return Constraints(
            self.feasibility[rows],
            self.costs[rows],
            self.money,
            tuple((groups[rows], room) for groups, room in self.caps),
        )

    def after(self, rows: Positions) -> "Constraints":
        caps = tuple((groups, room - np.bincount(groups[rows], minlength=len(room))) for groups, room in self.caps)
        return replace(self, money=self.money - float(self.costs[rows].sum()), caps=caps)

    def allows(self) -> Mask:
        has_room = [room[groups] > 0 for groups, room in self.caps]
        return np.asarray(np.all([self.costs * (1 - 1e-9) <= max(self.money, 0), *has_room], axis=0))

    def appeal(self, n: int, usual_cost: float | None = None) -> Floats:
        """Return a factor on each row's worth. Below the money for each of ``n`` picks, cheaper is no better."""
        if not (usual_cost := usual_cost or float(self.costs.sum()) / max(len(self.costs), 1)):
            return self.feasibility
        floor = max(self.money / n if np.isfinite(self.money) else 0, 0.01 * usual_cost)
        return np.asarray(self.feasibility * floor / np.maximum(self.costs, floor))

    def first_allowed(self, order: Positions, n: int) -> Positions:
        """Go down a ranking, and pass over the rows that no longer fit."""
        if not self.caps and not np.isfinite(self.money):
            return order[:n]
        money, rooms, chosen = self.money, [room.copy() for _, room in self.caps], list[int]()
        for row in order.tolist():
            places = [(room, groups[row]) for (groups, _), room in zip(self.caps, rooms, strict=True)]
            if len(chosen) < n and self.costs[row] * (1 - 1e-9) <= money and all(room[at] > 0 for room, at in places):
                chosen.append(row)
                money -= self.costs[row]
                for room, at in places:
                    room[at] -= 1
        return np.array(chosen, dtype=np.intp)
