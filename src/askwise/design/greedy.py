"""The one loop that builds every batch, a row at a time."""

from typing import Protocol

import numpy as np

from askwise.core.results import Selection
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions
from askwise.design.posterior import Posterior, Step


class Candidates:
    """The rows that may still be picked, and the seeded key that breaks their ties."""

    def __init__(self, available: Mask, seed: int) -> None:
        self.available = available
        self.keys = generator(seed, "ties").random(len(available), dtype=np.float32)

    def best(self, rows: Positions, scores: Floats) -> int:
        """Return the place in ``rows`` of the best score. Scores equal up to rounding tie."""
        scores = np.where(self.available[rows], scores, -np.inf)
        top = scores.max()
        tolerance = 1e-10 if scores.dtype == np.float64 else 1e-6
        tied = np.flatnonzero(scores >= top - tolerance * abs(top))
        return int(tied[self.keys[rows[tied]].argmax()])


class Criterion(Protocol):
    def propose(self) -> int:
        """Return the best row that is still available."""

    def update(self, step: Step) -> None:
        """Take note that the posterior has moved."""


def greedy(posterior: Posterior, candidates: Candidates, criterion: Criterion, n: int) -> Selection:
    variance_before = posterior.variance
    rows = np.empty(n, dtype=np.intp)
    gain, own_gain, variance_left = np.empty((3, n))
    for place in range(n):
        step = posterior.observe(criterion.propose())
        candidates.available[step.row] = False
        criterion.update(step)
        rows[place], variance_left[place] = step.row, posterior.variance
        gain[place], own_gain[place] = step.gain, step.own_gain
    return Selection(rows, gain, own_gain, variance_before, variance_left, posterior.H)
