"""A heavy-tailed quadratic discriminant, which is strong when each class has only a few labels."""

import numpy as np

from askwise.core.types import Floats
from askwise.surrogates.training_set import TrainingSet, softmax

_POOLED_ROWS = 10  # each class's covariance is shrunk toward the pooled one, as if by this many rows
_RIDGE = 0.05
_DEGREES_OF_FREEDOM = 8


class _Fit:
    def __init__(self, X: Floats, Y: Floats, weights: Floats) -> None:
        counts, width = weights @ Y, X.shape[1]
        self._means = (Y * weights[:, None]).T @ X / (counts[:, None] + 0.1)
        deviations = (X - Y @ self._means) * np.sqrt(weights)[:, None]
        scatter = np.stack([deviations[rows].T @ deviations[rows] for rows in Y.T > 0])
        pooled = scatter.sum(axis=0) / counts.sum() + _RIDGE * np.eye(width)
        roots = np.linalg.cholesky((scatter + _POOLED_ROWS * pooled) / (counts + _POOLED_ROWS)[:, None, None])
        self._whitening = np.linalg.inv(roots).mT.astype(np.float32)
        self._offsets = np.log(counts + 1e-3) - np.log(np.linalg.diagonal(roots)).sum(axis=1)

    def __call__(self, X: Floats) -> Floats:
        whitened = (
            (X - mean.astype(np.float32)) @ matrix for mean, matrix in zip(self._means, self._whitening, strict=True)
        )
        squares = np.stack([np.vecdot(rows, rows) for rows in whitened], axis=1)
        return softmax(self._offsets - (_DEGREES_OF_FREEDOM + X.shape[1]) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM))


class Discriminant:
    def __init__(self, training: TrainingSet) -> None:
        self._fit = _Fit(training.X, training.Y, training.weights)
        self.out_of_fold = np.empty_like(training.Y)
        for fold, weights in zip(np.unique(training.folds), training.training_weights, strict=True):
            self.out_of_fold[training.folds == fold] = _Fit(training.X, training.Y, weights)(
                training.X[training.folds == fold]
            )

    def __call__(self, X: Floats) -> Floats:
        return self._fit(X)[None]
