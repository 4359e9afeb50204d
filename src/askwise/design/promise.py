"""Picks that seek the best rows. Each is judged by an optimistic value, and the optimism fades near earlier picks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import qmc

from askwise.core.types import Floats, Mask
from askwise.design.arrays import flat, like, on_host
from askwise.design.greedy import Candidates
from askwise.design.posterior import Posterior, Step

_DIRECTIONS = 64


@dataclass(frozen=True, eq=False)
class Promise:
    """Arrays are rows x goals, and higher is better. ``optimism`` is added to ``means`` where no pick is near."""

    means: Floats
    optimism: Floats
    reached: Floats  # by the labelled rows
    twins: Callable[[int], Mask]  # the near-duplicates of a row
    held_back: Mask  # rows with a twin that is already asked for


class Front:
    """Measures several goals at once: along each of many directions, how far out a row lies from a poor corner."""

    def __init__(self, values: Floats) -> None:
        self._corner, top = np.quantile(values, 0.1, axis=0), values.max(axis=0)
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


def standard(values: Floats, n: int, odds: Floats) -> tuple[float, float]:
    """Return the level of the ``n``-th best, where each row counts by its odds, and a step that matters there."""
    order = np.argsort(-values)
    places = np.searchsorted(odds[order].cumsum(), np.array([1, n, 4 * n + 20]) * odds.max())
    first, level, lower = values[order[np.minimum(places, len(order) - 1)]]
    return level, max(first - lower, 1e-9) / 8


def worth(values: Floats, level: float, step: float) -> Floats:
    """Return something like the chance of reaching the level."""
    lead = (values - level) / step
    # The second term keeps the order where the first has levelled off.
    return np.asarray(expit(lead) + 1e-3 * np.where(lead > 0, 1 + lead, 1 / (1 + lead**2)))


class Optimistic:
    """With several goals, a row is worth the volume that it would add beyond the trade-off front."""

    def __init__(self, posterior: Posterior, candidates: Candidates, promise: Promise, n: int) -> None:
        self._factor, self._candidates, self._promise, self._left = (
            flat(posterior.covariance.blocks),
            candidates,
            promise,
            n,
        )
        self._first = on_host(posterior.covariance.variance()).astype(float)
        self._variance, self._twins = self._first.copy(), promise.held_back.astype(int)
        if promise.means.shape[1] > 1:
            self._front = Front(np.vstack([promise.means + promise.optimism, promise.reached]))
            self._best = self._front.reach(promise.reached).max(axis=0, initial=0)

    def propose(self) -> int:
        promise, rows = self._promise, np.flatnonzero(self._candidates.available)
        rows = rows[self._twins[rows] == self._twins[rows].min()]
        self._values = promise.means + promise.optimism * np.sqrt(np.maximum(self._variance / self._first, 0))[:, None]
        if promise.means.shape[1] == 1:
            values = self._values[rows, 0]
            scores = worth(values, *standard(values, self._left, self._candidates.odds_of(rows)))
        else:
            # Rows just short of the front still count, for when no row is beyond it.
            scores = np.logaddexp(0, 30 * (self._front.reach(self._values[rows]) - self._best)).mean(axis=1)
        return int(rows[self._candidates.best(rows, scores)])

    def update(self, step: Step) -> None:
        for update in step.updates:
            self._variance -= on_host(self._factor @ like(update.u, self._factor)) ** 2
        self._twins += self._promise.twins(step.row)
        self._left -= 1
        if self._promise.means.shape[1] > 1:
            self._best = np.maximum(self._best, self._front.reach(self._values[[step.row]])[0])
