"""Gaussian-process predictions for a given kernel, with held-out ones in closed form."""

import numpy as np

from askwise.core.executor import chunks
from askwise.core.types import Floats, Positions
from askwise.models.kernel_learning import with_noise
from askwise.models.kernels import Kernel, invert
from askwise.models.lesson import Lesson, best_sharpness, saturation, softmax

# The cost is cubic, and with more labels than this the other members lead anyway.
MAX_ROWS = 2_500


class GaussianProcess:
    """Classes are fitted as columns of 0 and 1, then sharpened into probabilities."""

    def __init__(self, lesson: Lesson, kernel: Kernel) -> None:
        self.kernel, self._classify = kernel, lesson.classify
        seen = lesson.head(MAX_ROWS)
        self._X, self._mean, self._limits = seen.X, seen.Y.mean(axis=0), saturation(lesson.Y)
        # The added constant lets the mean be uncertain too.
        inverse, _ = invert(with_noise(kernel(seen.X, seen.X) + 1, kernel.noise, seen))
        self._dual = inverse @ (seen.Y - self._mean)

        def without(folds: Positions) -> Floats:
            scores = np.empty_like(lesson.Y)
            for fold in np.unique(folds):
                rows = np.flatnonzero(folds[: len(seen)] == fold)
                rest = len(seen) + np.flatnonzero(folds[len(seen) :] == fold)
                errors = np.linalg.solve(inverse[np.ix_(rows, rows)], self._dual[rows])
                scores[rows] = seen.Y[rows] - errors
                if len(rest):
                    scores[rest] = self._scores(lesson.X[rest], self._dual - inverse[:, rows] @ errors)
            return scores

        scores = without(lesson.folds)
        self._sharpness = best_sharpness(scores, lesson.Y, np.geomspace(1, 40, 14)) if self._classify else 1.0
        self.held_out = self._outputs(scores)

    def __call__(self, X: Floats) -> Floats:
        return self._outputs(self._scores(X, self._dual))[None]

    def _scores(self, X: Floats, dual: Floats) -> Floats:
        parts = [self.kernel(X[rows], self._X) @ dual for rows in chunks(len(X), 2**16 // len(self._X))]
        return np.asarray(np.concatenate(parts) + dual.sum(axis=0) + self._mean)

    def _outputs(self, scores: Floats) -> Floats:
        return softmax(self._sharpness * scores) if self._classify else np.clip(scores, *self._limits)
