"""The default model: for each target, a blend on a scale that is chosen from the data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from askwise.core.progress import announce_duration
from askwise.core.types import Floats
from askwise.data.observations import Observations
from askwise.features.features import Features
from askwise.features.points import Points
from askwise.io.records import Storable
from askwise.surrogates.blend import Blend, default_families
from askwise.surrogates.posterior import spread_of
from askwise.surrogates.scale import mean_shift
from askwise.surrogates.surrogate import FitSettings, Fitted, Prediction, Surrogate, Training
from askwise.surrogates.target_fit import TargetFit
from askwise.surrogates.training_set import FOLDS

# How far past the labels a prediction may go on a log scale, where a small overshoot is a large error.
_LOG_OVERSHOOT = 0.5


@dataclass(frozen=True, eq=False)
class ScaledBlend(Storable):
    blend: Blend
    shift: float  # on a log scale, this makes predictions means and not medians
    limits: tuple[float, float]

    def predict(self, features: Features, quick: bool) -> tuple[Floats, Floats]:
        mean, variance = (self.blend.fastest() if quick else self.blend).predict(features)
        return np.clip(mean + self.shift, *self.limits), variance


@dataclass(frozen=True)
class Ensemble(Surrogate):
    """Without ``full``, the Gaussian process is its only member."""

    full: bool = True

    @property
    def name(self) -> str:
        return "blend" if self.full else "gp"

    def fit(self, points: Points, observations: list[Observations], settings: FitSettings) -> Fitted:
        announce_duration(
            "Fitting", sum(self._seconds(len(points), points.X.shape[1], target.width) for target in observations)
        )
        targets, blends = zip(
            *(self._fit_target(points.features, own, settings.seed) for own in observations), strict=True
        )
        return FittedEnsemble(self, Training(points, observations, settings), list(targets), list(blends))

    def restore(self, state: dict[str, Any], training: Training) -> Fitted:
        return FittedEnsemble(self, training, state["targets"], state["blends"])

    def _seconds(self, rows: int, columns: int, outputs: int) -> float:
        """Guess the time of a fit on a laptop, to within a factor of two or three."""
        return 0.5 + self.full * rows * (1 + columns / 25) * (1 + (outputs > 1) + outputs / 8) / 6_000

    def _fit_target(self, features: Features, target: Observations, seed: int) -> tuple[TargetFit, ScaledBlend]:
        fit, training = TargetFit.start(features, target, seed)
        blend, limits = Blend.fit(training, default_families(training, self.full)), (-np.inf, np.inf)
        if fit.scale.origin is not None and not fit.scale.by_ratio:
            limits = float(training.Y.min()) - _LOG_OVERSHOOT, float(training.Y.max()) + _LOG_OVERSHOOT
        shift = mean_shift(fit.scale, np.clip(blend.out_of_fold, *limits), training.Y)
        fit = replace(fit, out_of_fold=np.clip(blend.out_of_fold + shift, *limits))
        if process := blend.process:
            # Out-of-fold predictions lack a fold of the labels. Averaging over the folds gains as much again.
            ratio = (1 - 1 / FOLDS) ** ((2 - blend.weights[0]) * np.clip(process.learning_exponent, 0, 0.5))
            fit = replace(
                fit, kernel=process.fit.kernel, learning_exponent=process.learning_exponent, error_ratio=float(ratio)
            )
        return fit, ScaledBlend(blend, shift, limits)


@dataclass(eq=False)
class FittedEnsemble(Fitted):
    blends: list[ScaledBlend]

    def predict(self, points: Points, quick: bool) -> Prediction:
        means, variances = zip(*(blend.predict(points.features, quick) for blend in self.blends), strict=True)
        return Prediction(list(means), lambda: list(map(spread_of, self.targets, means, variances)))

    def state(self) -> dict[str, Any]:
        return {"targets": self.targets, "blends": self.blends}

    @property
    def spread_name(self) -> str:
        return super().spread_name if self.classify else "the members' disagreement"

    @property
    def members(self) -> dict[str, dict[str, float]]:
        return {target.name: own.blend.shares for target, own in zip(self.targets, self.blends, strict=True)}

    def light(self) -> Self:
        light = super().light()
        light.blends = [replace(own, blend=own.blend.light()) for own in self.blends]
        return light
