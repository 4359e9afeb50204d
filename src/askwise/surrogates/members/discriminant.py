"""A heavy-tailed quadratic discriminant, which is strong when each class has only a few labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise.core.types import Floats
from askwise.design.arrays import softmax
from askwise.features.features import Features
from askwise.io.records import Storable
from askwise.surrogates.training_set import Member, TrainingSet

_POOLED_ROWS = 10  # each class's covariance is shrunk toward the pooled one, as if by this many rows
_RIDGE = 0.05
_DEGREES_OF_FREEDOM = 8


@dataclass(frozen=True, eq=False)
class ClassDensities(Storable):
    means: Floats
    whitening: Floats
    offsets: Floats

    @classmethod
    def fit(cls, X: Floats, Y: Floats, weights: Floats) -> Self:
        counts, width = weights @ Y, X.shape[1]
        means = (Y * weights[:, None]).T @ X / (counts[:, None] + 0.1)
        deviations = (X - Y @ means) * np.sqrt(weights)[:, None]
        scatter = np.stack([deviations[rows].T @ deviations[rows] for rows in Y.T > 0])
        pooled = scatter.sum(axis=0) / counts.sum() + _RIDGE * np.eye(width)
        roots = np.linalg.cholesky((scatter + _POOLED_ROWS * pooled) / (counts + _POOLED_ROWS)[:, None, None])
        whitening = np.linalg.inv(roots).mT.astype(np.float32)
        offsets = np.log(counts + 1e-3) - np.log(np.linalg.diagonal(roots)).sum(axis=1)
        return cls(means, whitening, offsets)

    def __call__(self, X: Floats) -> Floats:
        whitened = (
            (X - mean.astype(np.float32)) @ matrix for mean, matrix in zip(self.means, self.whitening, strict=True)
        )
        squares = np.stack([np.vecdot(rows, rows) for rows in whitened], axis=1)
        return softmax(self.offsets - (_DEGREES_OF_FREEDOM + X.shape[1]) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM))


@dataclass(frozen=True, eq=False)
class Discriminant(Member):
    densities: ClassDensities

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        out_of_fold = np.empty_like(training.Y)
        for fold, weights in zip(np.unique(training.folds), training.training_weights, strict=True):
            own = training.folds == fold
            out_of_fold[own] = ClassDensities.fit(training.X, training.Y, weights)(training.X[own])
        return cls(out_of_fold, ClassDensities.fit(training.X, training.Y, training.weights))

    def predict(self, features: Features) -> Floats:
        return self.densities(features.X)[None]
