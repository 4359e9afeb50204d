"""What every member of the default model learns from, and what it gives back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from askwise.core.types import Array, Floats, Mask, Positions
from askwise.design.arrays import namespace
from askwise.features.points import Block, Points


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows in shuffled order, so that any first part of them is a random sample."""

    X: Floats
    Y: Floats  # one standardised column, or one column of 0 and 1 per class
    weights: Floats  # with a mean of one
    folds: Positions
    sources: Positions  # for each column of X, the user's column that it came from
    classify: bool
    seed: int
    blocks: tuple[Block, ...] = ()

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def points(self) -> Points:
        return Points(self.X, self.blocks)

    @property
    def training_weights(self) -> Floats:
        """Return folds x rows: each fold's model gives its own fold no weight."""
        return np.asarray(self.weights * (self.folds != np.unique(self.folds)[:, None]))

    def take(self, rows: Mask | slice) -> "TrainingSet":
        points = self.points[rows]
        return replace(
            self, X=points.X, blocks=points.blocks, Y=self.Y[rows], weights=self.weights[rows], folds=self.folds[rows]
        )

    def head(self, count: int) -> "TrainingSet":
        return self.take(slice(count))


class Member(Protocol):
    out_of_fold: Floats  # each row's prediction by a model that did not see its fold

    def __call__(self, X: Floats) -> Floats:
        """Return models x rows x outputs."""


def saturation(values: Floats) -> tuple[float, float]:
    """Return the floor and ceiling at which many values pile up, as at an assay's limits, or infinities."""
    low, high = (
        float(limit) if np.sum(values == limit) > max(0.03 * len(values), 2) else sign * np.inf
        for sign, limit in ((-1, values.min()), (1, values.max()))
    )
    return low, high


def softmax(scores: Array) -> Floats:
    """Work in the library of ``scores``."""
    xp = namespace(scores)
    exponentials = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
    probabilities: Floats = exponentials / xp.sum(exponentials, axis=-1, keepdims=True)
    return probabilities
