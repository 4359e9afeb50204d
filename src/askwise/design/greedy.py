"""The one loop that builds every batch, a row at a time."""

from typing import Protocol

import numpy as np

from askwise.core.results import Selection
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions
from askwise.design.conditioned import Conditioned, Step
from askwise.design.constraints import Constraints


class Candidates:
    """The rows that may still be picked, and the seeded key that breaks their ties."""

    def __init__(self, available: Mask, seed: int, constraints: Constraints | None = None, n: int = 1) -> None:
        self.available, self._constraints = available, constraints
        self._appeal = None if constraints is None else constraints.appeal(n)
        self.keys = generator(seed, "ties").random(len(available), dtype=np.float32)

    def best(self, rows: Positions, scores: Floats) -> int:
        """Return the place in ``rows`` of the best score. Scores equal up to rounding tie."""
        scores = scores if self._appeal is None else scores * self._appeal[rows]
        scores = np.where(self.available[rows], scores, -np.inf)
        top = scores.max()
        tolerance = 1e-10 if scores.dtype == np.float64 else 1e-6
        tied = np.flatnonzero(scores >= top - tolerance * abs(top))
        return int(tied[self.keys[rows[tied]].argmax()])

    def feasibility_of(self, rows: Positions) -> Floats:
        return np.ones(len(rows)) if self._constraints is None else self._constraints.feasibility[rows]

    def spend(self, row: int) -> bool:
        """Take note of a pick, and say whether another is possible."""
        self.available[row] = False
        if self._constraints is None:
            return True
        self._constraints = self._constraints.after(np.array([row]))
        self.available[: len(self._constraints.costs)] &= self._constraints.allows()
        return bool(self.available.any())


class Criterion(Protocol):
    def propose(self) -> int:
        """Return the best row that is still available."""

    def update(self, step: Step) -> None:
        """Take note of a pick."""


def greedy(conditioned: Conditioned, candidates: Candidates, criterion: Criterion, n: int) -> Selection:
    variance_before = conditioned.variance
    rows = np.empty(n, dtype=np.intp)
    gain, own_gain, variance_left = np.empty((3, n))
    for place in range(n):
        step = conditioned.observe(criterion.propose())
        can_go_on = candidates.spend(step.row)
        criterion.update(step)
        rows[place], variance_left[place] = step.row, conditioned.variance
        gain[place], own_gain[place] = step.gain, step.own_gain
        if not can_go_on:
            n = place + 1
            break
    return Selection(rows[:n], gain[:n], own_gain[:n], variance_before, variance_left[:n], conditioned.H)
