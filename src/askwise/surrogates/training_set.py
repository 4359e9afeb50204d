"""What every member of the ensemble learns from, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise.core.seeds import child_seed, generator
from askwise.core.types import Floats, Mask, Positions
from askwise.data.observations import Observations
from askwise.data.shards import deal
from askwise.features.features import Features
from askwise.io.records import Storable

FOLDS = 8
_LEAST_ROWS = 4


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One target's labelled rows in shuffled order, so that any first part of them is a random sample."""

    features: Features
    Y: Floats  # one column of numbers, or one column of 0 and 1 per class
    weights: Floats  # with a mean of one
    folds: Positions
    classify: bool
    seed: int

    @classmethod
    def of(cls, features: Features, target: Observations, seed: int) -> tuple[Self, Positions]:
        """Return the set, and which of the rows it holds, in its order."""
        weights = np.ones(len(target)) if (trust := target.trust) is None else trust
        rows = generator(seed, "order").permutation(np.flatnonzero(target.labelled & (weights > 0)))
        has_groups = target.group is not None and len(np.unique(target.group[rows])) > 1
        groups = target.group[rows] if has_groups and target.group is not None else np.arange(len(rows))
        folds = deal(groups, [target.take(rows)], min(FOLDS, len(np.unique(groups))), seed)
        Y, weights = target.as_outputs()[rows], weights[rows] / weights[rows].mean()
        return cls(features[rows], Y, weights, folds, target.classify, child_seed(seed, "members")), rows

    def __len__(self) -> int:
        return len(self.Y)

    @property
    def X(self) -> Floats:
        return self.features.X

    @property
    def sources(self) -> Positions:
        return self.features.sources

    @property
    def can_learn(self) -> bool:
        return len(self) >= _LEAST_ROWS and bool(np.ptp(self.Y, axis=0).any() and np.ptp(self.X, axis=0).any())

    @property
    def training_weights(self) -> Floats:
        """Return folds x rows: each fold's model gives its own fold no weight."""
        return np.asarray(self.weights * (self.folds != np.unique(self.folds)[:, None]))

    def take(self, rows: Mask | slice) -> Self:
        return replace(
            self, features=self.features[rows], Y=self.Y[rows], weights=self.weights[rows], folds=self.folds[rows]
        )

    def head(self, count: int) -> Self:
        return self.take(slice(count))

    def on_scale(self, forward: Callable[[Floats], Floats]) -> Self:
        # Rounding lets a change of units, which moves only the last digits, give the very same model.
        return replace(self, Y=np.round(forward(self.Y) * 2**16) / 2**16)


@dataclass(frozen=True, eq=False)
class Member(Storable, ABC):
    out_of_fold: Floats  # each row's prediction by a model that did not see its fold

    @abstractmethod
    def predict(self, features: Features) -> Floats:
        """Return models x rows x outputs."""

    def light(self) -> Self:
        """Return a copy that is quick to send and to run, and may be rougher."""
        return self


def saturation(values: Floats) -> tuple[float, float]:
    """Return the floor and ceiling at which many values pile up, as at an assay's limits, or infinities."""
    low, high = (
        float(limit) if np.sum(values == limit) > max(0.03 * len(values), 2) else sign * np.inf
        for sign, limit in ((-1, values.min()), (1, values.max()))
    )
    return low, high
