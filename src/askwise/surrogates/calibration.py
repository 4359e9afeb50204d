"""Error bars and probabilities from out-of-fold predictions.

Picked rows are harder than typical ones, so their average error overstates the model's. Each class here
learns how the error depends on the row, and that can be averaged over any rows.
"""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import stdtrit

from askwise.core.executor import chunks, map_threads
from askwise.core.types import Floats, Positions
from askwise.surrogates.kernels.matern import distances, median_distance
from askwise.surrogates.target_fit import TargetFit

_MAX_ROWS = 1_500
_FEW_ROWS = 30
_LEVELS = np.append(np.arange(100) / 100, [0.995, 0.999])
_POWERS = list(product((0.0, 0.5, 0.75, 1.0, 1.25), (0.0, 0.5, 1.0, 1.5, 2.0)))


class ErrorBars:
    """A row's error grows with its neighbours' errors, and with its distance from any label."""

    def __init__(self, X: Floats, target: TargetFit, out_of_fold: Floats) -> None:
        X, out_of_fold, folds = X[target.rows[:_MAX_ROWS]], out_of_fold[:_MAX_ROWS], target.folds[:_MAX_ROWS]
        relevance = target.kernel.relevance if target.kernel else np.ones(X.shape[1])
        self._stretch = np.sqrt(relevance) / median_distance(X * np.sqrt(relevance))
        self._points = self._place(X, out_of_fold)
        self._squares = (out_of_fold - target.labels[:_MAX_ROWS])[:, 0] ** 2
        self._neighbours = int(np.clip(1.5 * len(X) ** 0.5, 1, max((folds != np.bincount(folds).argmax()).sum(), 1)))
        self._typical_gap, self._powers, shape = 1.0, np.zeros(2), np.ones(len(X))

        if len(X) >= _FEW_ROWS and self._squares.any():
            nearby, gap = self._surroundings(self._points, folds)
            self._typical_gap = float(np.median(gap)) + 1e-6
            logs = self._logs(nearby, gap)
            # The Gaussian likelihood, with the overall size of the errors profiled out.
            fits = [np.log(np.mean(self._squares / np.exp(logs @ p))) + np.mean(logs @ p) for p in _POWERS]
            self._powers = np.array(_POWERS[np.argmin(fits)])
            shape = np.exp(logs @ self._powers)
        factor = float(np.mean(self._squares / shape))
        self._factor = target.error_ratio**2 * factor
        self.labelled_deviation = np.sqrt(self._factor * shape)
        self._scores = np.sqrt(self._squares / shape / (factor or 1))

    def deviation(self, X: Floats, outputs: Floats) -> Floats:
        if not self._powers.any():
            return np.full(len(X), self._factor**0.5)
        logs = self._logs(*self._surroundings(self._place(X, outputs)))
        return np.asarray(np.sqrt(self._factor * np.exp(logs @ self._powers)))

    def multiplier(self, level: float) -> float:
        """Return how many deviations hold this share of new labels: a conformal quantile of the scores."""
        count = len(self._scores)
        rank = int(np.ceil(level * (count + 1)))
        observed = float(np.sort(self._scores)[min(rank, count) - 1])
        if count >= _FEW_ROWS and rank <= count:
            return observed
        return max(observed, float(stdtrit(count - 1, (1 + level) / 2) * np.sqrt(1 + 1 / count)))

    def share_below(self, deviations: Floats) -> Floats:
        """Return the share of new labels that lie below so many deviations: the inverse of ``multiplier``."""
        return np.asarray(0.5 + 0.5 * np.sign(deviations) * np.interp(np.abs(deviations), self._multipliers, _LEVELS))

    @cached_property
    def _multipliers(self) -> Floats:
        # With one label there is no multiplier, and then nothing is known either way.
        found = np.nan_to_num([self.multiplier(level) for level in _LEVELS[1:]])
        return np.maximum.accumulate(np.append(0, found))

    def _place(self, X: Floats, outputs: Floats) -> Floats:
        return np.hstack([X * self._stretch, 0.7 * outputs], dtype=np.float32)

    def _surroundings(self, points: Floats, folds: Positions | None = None) -> tuple[Floats, Floats]:
        """Return the neighbours' mean squared error and the distance to the closest; a fold ignores itself."""

        def of_chunk(rows: slice) -> tuple[Floats, Floats]:
            apart = distances(points[rows], self._points)
            if folds is not None:
                apart[folds[rows, None] == folds] = np.inf
            closest = np.sort(apart, axis=1)[:, : self._neighbours]
            within = (apart <= closest[:, -1:]).astype(np.float32)
            return within @ self._squares.astype(np.float32) / within.sum(axis=1), closest[:, :3].mean(axis=1)

        nearby, gap = map(np.concatenate, zip(*map_threads(of_chunk, chunks(len(points), 512)), strict=True))
        return nearby, gap

    def _logs(self, nearby: Floats, gap: Floats) -> Floats:
        return np.asarray(
            np.log(np.column_stack([nearby / self._squares.mean() + 0.002, gap / self._typical_gap + 0.25]))
        )


class TemperatureScaling:
    """Raises probabilities to the power that best predicts the out-of-fold classes. Their order stays."""

    def __init__(self, out_of_fold: Floats, Y: Floats) -> None:
        out_of_fold, Y = out_of_fold[: 4 * _MAX_ROWS], Y[: 4 * _MAX_ROWS]
        # No model can know a class from its only example, and the pool has few rows like that.
        seen = Y @ Y.sum(axis=0) > 1
        options = list(product(np.geomspace(0.25, 6, 16), (1e-4, 1e-3, 1e-2, 0.05, 0.2)))
        losses = [
            # The penalty keeps a few labels, all predicted right, from claiming certainty.
            2 * np.log(power) ** 2 - np.log(np.vecdot(_tempered(out_of_fold[seen], power, floor), Y[seen]) + 1e-4).sum()
            for power, floor in options
        ]
        self._power, self._floor = options[np.argmin(losses)]

    def __call__(self, probabilities: Floats) -> Floats:
        return _tempered(probabilities, self._power, self._floor)


def _tempered(probabilities: Floats, power: float, floor: float) -> Floats:
    raised = (np.maximum(probabilities, 0) + floor / probabilities.shape[1]) ** power
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))
