"""Algorithm 1: keep V itself, and pick the row that leaves the smallest ``f(V)``."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Array
from askwise.design.arrays import like, on_host, take
from askwise.design.conditioned import Conditioned, Step
from askwise.design.covariance import require_dense_size
from askwise.design.g_optimal import whitening
from askwise.design.greedy import Candidates

DenseCriterion: TypeAlias = Callable[[Array], float]

MAX_ROWS = 5_000
# A user's function sees a whole new V for every candidate at every pick.
MAX_ROWS_FOR_FUNCTION = 1_000


class Dense:
    def __init__(self, conditioned: Conditioned, candidates: Candidates, objective: str | DenseCriterion) -> None:
        rows, outputs = conditioned.covariance.noise.shape
        limit = MAX_ROWS_FOR_FUNCTION if callable(objective) else MAX_ROWS
        require_dense_size(rows * outputs, 'Use criterion "I" or "G" on the factor, or a smaller pool', limit)
        current = conditioned.current()
        self._xp, self._candidates, self._objective = conditioned.xp, candidates, objective
        self._V, self._noise, self._weights = current.dense(), current.noise, conditioned.weights

    def propose(self) -> int:
        xp, rows = self._xp, np.flatnonzero(self._candidates.available)
        columns = take(self._whitened_columns(), rows)
        if callable(self._objective):
            scores = -np.array([self._evaluate(self._objective, column) for column in columns])
        else:
            count, outputs = self._noise.shape
            removed = xp.sum(xp.reshape(columns**2, (len(rows), outputs, count, outputs)), axis=(1, 3))
            if self._objective == "I":
                scores = on_host(removed @ self._weights)
            else:
                variance = xp.sum(xp.reshape(xp.linalg.diagonal(self._V), (count, outputs)), axis=1)
                scores = -on_host(xp.max((variance - removed) * (self._weights > 0), axis=1))
        return int(rows[self._candidates.best(rows, scores)])

    def update(self, step: Step) -> None:
        column = self._whitened_columns()[step.row]
        self._V = self._V - column.mT @ column

    def _whitened_columns(self) -> Array:
        """Return each row's K, where a label at that row leaves ``V - K'K``."""
        xp, (count, outputs) = self._xp, self._noise.shape
        each = like(np.arange(count), self._V, xp.int64)
        own = xp.reshape(self._V, (count, outputs, count, outputs))[each, :, each, :]
        return whitening(own, self._noise) @ xp.reshape(self._V, (count, outputs, count * outputs))

    def _evaluate(self, objective: DenseCriterion, column: Array) -> float:
        left = self._V - column.mT @ column
        if not self._xp.all(self._weights > 0):
            counted = np.flatnonzero(np.repeat(on_host(self._weights) > 0, self._noise.shape[1]))
            left = take(take(left, counted).mT, counted)
        value = float(objective(left))
        if not np.isfinite(value):
            raise InputError(f"The criterion returned {value}. It must return a finite number for every V.")
        return value
