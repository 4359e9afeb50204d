"""Small networks, trained as one stacked tensor."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise.core.types import Floats
from askwise.features.features import Features
from askwise.surrogates.kernels.likelihood import most_likely_kernel
from askwise.surrogates.network.training import Plan, Stack
from askwise.surrogates.training_set import Member, TrainingSet

_CHECK_ROWS = 500
_FEW_ROWS = 256


@dataclass(frozen=True, eq=False)
class FoldNetworks(Member):
    """One network per fold, all stopped at the step with the least out-of-fold error."""

    stack: Stack

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        # Starting from the columns that a kernel finds relevant saves the networks many steps.
        relevance = most_likely_kernel(training.head(256), (not training.classify,), steps=10).relevance
        folds = [np.flatnonzero(training.folds == fold) for fold in np.unique(training.folds)]
        unseen = np.stack([np.resize(rows, max(map(len, folds))) for rows in folds])
        X, Y = training.X[unseen[:, :_CHECK_ROWS]], training.Y[unseen[:, :_CHECK_ROWS]]
        stack = Stack.fit(
            training.X,
            training.Y,
            training.training_weights,
            [training.seed + fold for fold in range(len(folds))],
            Plan.for_rows(len(training), training.classify),
            training.classify,
            np.sqrt(relevance / relevance.mean()),
            loss=lambda stack: float(np.mean((stack(X) - Y) ** 2)),
        )
        out_of_fold = np.empty_like(training.Y)
        out_of_fold[unseen] = stack(training.X[unseen])
        return cls(out_of_fold, stack)

    def predict(self, features: Features) -> Floats:
        # In single precision a row's last digits depend on its place among the others. For a few rows, double is free.
        return self.stack(features.X.astype(float) if len(features) <= _FEW_ROWS else features.X)
