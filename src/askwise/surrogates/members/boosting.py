"""Boosted symmetric trees with random split points, grown for all folds at once.

With a few hundred rows a library's boosting spends its time between trees, not in them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.design.arrays import softmax
from askwise.features.features import Features
from askwise.surrogates.training_set import Member, TrainingSet

_DEPTH = 5
_TRIED_SPLITS = 8
_LEAF_PENALTY = 3.0
_PATIENCE = 30
_CUTS = 256


@dataclass(frozen=True, eq=False)
class FoldBoosting(Member):
    """Every level of a tree has one split, so a row's leaf is a few comparisons read as bits."""

    trees: list[tuple[Positions, Floats, Floats]]  # columns, thresholds and the leaves' values
    classify: bool

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        rng, columns = generator(training.seed, "boosting"), training.X.T.copy()
        weights, cuts = training.training_weights, np.array([_cuts(column) for column in columns])
        own_fold = np.unique(training.folds, return_inverse=True)[1], np.arange(len(training))
        rate, rounds = (0.3, 100) if training.classify else (0.15, 150)
        scores = np.zeros((len(weights), *training.Y.shape), dtype=np.float32)
        # Columns that have won before are tried more often.
        favour = np.ones((len(weights), len(columns)))
        trees: list[tuple[Positions, Floats, Floats]] = []
        least_loss, kept = np.inf, 0
        outputs = _outputs(scores, training.classify)
        while len(trees) < min(rounds, kept + _PATIENCE):
            errors = (training.Y - outputs) * weights[..., None]
            curvature = weights * (1 - np.vecdot(outputs, outputs)) / 2 if training.classify else weights
            # Splits are judged on one random mixture of the classes.
            mixture = (errors @ rng.standard_normal((len(weights), errors.shape[2], 1)))[..., 0]
            features, thresholds, leaves = _grow(columns, cuts, mixture, curvature, favour, rng)
            size = len(weights) << _DEPTH
            sums = np.stack([np.bincount(leaves.ravel(), part.ravel(), size) for part in errors.transpose(2, 0, 1)], 1)
            values = rate * sums / (np.bincount(leaves.ravel(), curvature.ravel(), size) + _LEAF_PENALTY)[:, None]
            trees.append((features, thresholds, values.astype(np.float32)))
            scores += trees[-1][2].take(leaves, axis=0)
            outputs = _outputs(scores, training.classify)
            if (loss := float(np.mean((outputs[own_fold] - training.Y) ** 2))) < least_loss:
                least_loss, kept, out_of_fold = loss, len(trees), outputs[own_fold].astype(float)
        return cls(out_of_fold, trees[:kept], training.classify)

    def predict(self, features: Features) -> Floats:
        parts = (self._scores(features.X[rows]) for rows in chunks(len(features), 2_048))
        return np.concatenate([_outputs(scores, self.classify) for scores in parts], axis=1)

    def _scores(self, X: Floats) -> Floats:
        columns, folds = X.T.copy(), len(self.trees[0][0])
        bits = (1 << np.arange(_DEPTH)[::-1, None]).astype(np.uint8)
        scores = np.zeros((folds, len(X), self.out_of_fold.shape[1]), dtype=np.float32)
        for features, thresholds, values in self.trees:
            leaves = ((columns[features] > thresholds[..., None]) * bits).sum(axis=1, dtype=np.uint8)
            scores += values.take(leaves + (np.arange(folds)[:, None] << _DEPTH), axis=0)
        return scores


def _outputs(scores: Floats, classify: bool) -> Floats:
    return softmax(scores) if classify else scores


def _cuts(column: Floats) -> Floats:
    """Return points between distinct values, so that a column of mostly zeros is not only ever cut at zero."""
    values = np.unique(column)
    middles = (values[1:] + values[:-1]) / 2 if len(values) > 1 else values
    return middles[np.arange(_CUTS) * len(middles) // _CUTS]


def _grow(
    columns: Floats,
    choices: Floats,
    errors: Floats,
    curvature: Floats,
    favour: Floats,
    rng: np.random.Generator,
) -> tuple[Positions, Floats, Positions]:
    """Grow one tree per fold. Leaves are numbered across the folds."""
    folds, rows = errors.shape
    each, shape = np.arange(folds), (_DEPTH, folds, _TRIED_SPLITS)
    shares = favour.cumsum(axis=1) / favour.sum(axis=1, keepdims=True)
    tried = (shares[:, None, :-1] < rng.random((*shape, 1))).sum(axis=-1)
    cuts = choices[tried, rng.integers(_CUTS, size=shape)]
    errors, curvature = (np.repeat(part, _TRIED_SPLITS, axis=0).ravel() for part in (errors, curvature))
    slots = np.arange(folds * _TRIED_SPLITS).reshape(folds, _TRIED_SPLITS, 1)

    leaves = np.zeros((folds, rows), dtype=np.intp)
    features, thresholds = (
        np.empty((folds, _DEPTH), dtype=np.intp),
        np.empty((folds, _DEPTH), dtype=np.float32),
    )
    for level in range(_DEPTH):
        right = columns[tried[level]] > cuts[level, ..., None]
        bins, size = (2 * leaves[:, None] + (slots << level + 1) + right).ravel(), slots.size << level + 1
        gains = np.bincount(bins, errors, size) ** 2 / (np.bincount(bins, curvature, size) + _LEAF_PENALTY)
        best = gains.reshape(folds, _TRIED_SPLITS, -1).sum(axis=-1).argmax(axis=1)
        features[:, level], thresholds[:, level] = tried[level, each, best], cuts[level, each, best]
        favour[each, features[:, level]] += 0.3
        leaves = 2 * leaves + right[each, best]
    return features, thresholds, leaves + (each[:, None] << _DEPTH)
