"""Predictions that the user hands in with the rows, in place of a model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.data.dataset import Dataset
from askwise.data.observations import Observations
from askwise.features.points import Points
from askwise.surrogates.localisation import Correlation
from askwise.surrogates.reference import REFERENCE, BesideReference, borrowed_targets
from askwise.surrogates.surrogate import FitSettings, Fitted, Prediction, Surrogate

# Such probabilities come from a trained model, so the kernel's blind spots count for little beside them.
_KERNEL_SHARE = 0.02


@dataclass(frozen=True)
class GivenPredictions(Surrogate):
    are_probabilities: bool  # of one target's classes, which steer the picks even without labels

    def fit(self, points: Points, observations: list[Observations], settings: FitSettings) -> Fitted:
        process = REFERENCE.fit(points, observations, settings)
        return FittedPredictions(self, process.training, borrowed_targets(process), process, self.are_probabilities)

    def prior(self, points: Points, settings: FitSettings) -> Fitted:
        prior = super().prior(points, settings)
        return FittedPredictions(self, prior.training, [], prior, True) if self.are_probabilities else prior


@dataclass(eq=False)
class FittedPredictions(BesideReference):
    are_probabilities: bool

    def predict(self, points: Points, quick: bool) -> Prediction:
        given = np.asarray(points.predictions)
        mean = [given] if self.are_probabilities else self.scaled(given)
        return Prediction(mean, partial(self.disagreement, points, mean, quick or self.are_probabilities))

    @property
    def is_informed(self) -> bool:
        return self.are_probabilities or super().is_informed

    @property
    def correlation(self) -> Correlation:
        return replace(super().correlation, most_kernel_share=_KERNEL_SHARE if self.are_probabilities else 1.0)

    @property
    def knows_its_error(self) -> bool:
        return False

    def refit_job(self) -> tuple[Any, Dataset]:
        raise InputError("This method refits the model, so it needs model= and not predictions=.")
