"""Picks that seek the best rows. Each is judged by an optimistic value, and the bonus fades near earlier picks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from askwise.core.types import Floats, Mask
from askwise.design.arrays import flat, like, on_host
from askwise.design.conditioned import Conditioned, Step
from askwise.design.greedy import Candidates

_DIRECTIONS = 64


@dataclass(frozen=True, eq=False)
class ConfidenceBounds:
    """Arrays are rows x goals, and higher is better. ``bonus`` is added to ``means`` where no pick is near."""

    means: Floats
    bonus: Floats
    reached: Floats  # by the labelled rows
    twins: Callable[[int], Mask]  # the near-duplicates of a row
    held_back: Mask  # rows with a twin that is already asked for


class Front:
    """Measures several goals at once: along each of many directions, how far out a row lies from a poor corner."""

    def __init__(self, values: Floats) -> None:
        self._corner, top = np.quantile(values, 0.1, axis=0), values.max(axis=0)
        from scipy.stats import qmc

        spans = np.abs(ndtri(0.5 + qmc.Halton(values.shape[1], seed=0).random(_DIRECTIONS) / 2)) + 0.02
        self._steps = (
            spans / np.linalg.norm(spans, axis=1, keepdims=True) * np.where(top > self._corner, top - self._corner, 1)
        )

    def reach(self, values: Floats) -> Floats:
        """Return rows x directions."""
        each = (
            np.divide.outer(own - low, steps)
            for own, low, steps in zip(values.T, self._corner, self._steps.T, strict=True)
        )
        return np.asarray(np.minimum.reduce(list(each)))


def standard(values: Floats, n: int, feasibility: Floats) -> tuple[float, float]:
    """Return the level of the ``n``-th best, with each row counted by its feasibility, and a step there."""
    # In a large pool, thousands of unlikely rows would add up to a level that no likely row reaches.
    order, counts = np.argsort(-values), np.where(feasibility >= feasibility.max() / 2, feasibility, 0)
    places = np.searchsorted(counts[order].cumsum(), np.array([1, n, 4 * n + 20]) * feasibility.max())
    first, level, lower = values[order[np.minimum(places, len(order) - 1)]]
    return level, max(first - lower, 1e-9) / 8


def worth(values: Floats, level: float, step: float) -> Floats:
    """Return something like the chance of reaching the level."""
    lead = (values - level) / step
    # The second term keeps the order where the first has levelled off.
    return np.asarray(expit(lead) + 1e-3 * np.where(lead > 0, 1 + lead, 1 / (1 + lead**2)))


class UpperConfidenceBound:
    """With several goals, a row is worth the volume that it would add beyond the trade-off front."""

    def __init__(self, conditioned: Conditioned, candidates: Candidates, bounds: ConfidenceBounds, n: int) -> None:
        self._factor, self._candidates, self._bounds, self._left = (
            flat(conditioned.covariance.blocks),
            candidates,
            bounds,
            n,
        )
        self._first = on_host(conditioned.covariance.variance()).astype(float)
        self._variance, self._twins = self._first.copy(), bounds.held_back.astype(int)
        if bounds.means.shape[1] > 1:
            self._front = Front(np.vstack([bounds.means + bounds.bonus, bounds.reached]))
            self._best = self._front.reach(bounds.reached).max(axis=0, initial=0)

    def propose(self) -> int:
        bounds, rows = self._bounds, np.flatnonzero(self._candidates.available)
        rows = rows[self._twins[rows] == self._twins[rows].min()]
        self._values = bounds.means + bounds.bonus * np.sqrt(np.maximum(self._variance / self._first, 0))[:, None]
        if bounds.means.shape[1] == 1:
            values = self._values[rows, 0]
            scores = worth(values, *standard(values, self._left, self._candidates.feasibility_of(rows)))
        else:
            # Rows just short of the front still count, for when no row is beyond it.
            scores = np.logaddexp(0, 30 * (self._front.reach(self._values[rows]) - self._best)).mean(axis=1)
        return int(rows[self._candidates.best(rows, scores)])

    def update(self, step: Step) -> None:
        for update in step.updates:
            self._variance -= on_host(self._factor @ like(update.u, self._factor)) ** 2
        self._twins += self._bounds.twins(step.row)
        self._left -= 1
        if self._bounds.means.shape[1] > 1:
            self._best = np.maximum(self._best, self._front.reach(self._values[[step.row]])[0])
