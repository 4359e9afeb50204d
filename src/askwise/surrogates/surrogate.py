"""What every model provides. A new surrogate is a file beside this one, and a line in ``catalogue.py``."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from askwise.core.types import Floats, Positions, Reads, Rows
from askwise.data.dataset import Dataset, FitParams
from askwise.data.observations import Observations, output_slices
from askwise.design.covariance import Covariance
from askwise.features.parser import View
from askwise.features.points import Points
from askwise.surrogates.calibration import ErrorBars, TemperatureScaling
from askwise.surrogates.halves.as_estimator import AsEstimator
from askwise.surrogates.halves.half_sampling import HalfSample
from askwise.surrogates.localisation import Correlation
from askwise.surrogates.posterior import Calibration, Posterior
from askwise.surrogates.target_fit import TargetFit

# Six fits. More gave no better batches.
FEW_SHARDS = 4


@dataclass(frozen=True, eq=False)
class FitSettings:
    seed: int = 0
    shards: int = FEW_SHARDS  # for a model whose out-of-fold predictions come from half-samples
    params: FitParams = field(default_factory=FitParams)


@dataclass(frozen=True, eq=False)
class Training:
    """What a surrogate was fitted on. Every target has a label, and every point a label for some target."""

    points: Points
    observations: list[Observations]
    settings: FitSettings

    def dataset(self, X: Rows) -> Dataset:
        return Dataset(X, self.observations, self.settings.params)


class Prediction(NamedTuple):
    mean: list[Floats]  # for each target, rows x outputs on its scale
    spread: Callable[[], list[Floats]]  # for each target, a number per row that grows with the squared error


class Surrogate(ABC):
    """A model that has yet to be fitted."""

    @property
    def name(self) -> str:
        """What to call the model in a summary."""
        return type(self).__name__

    @property
    def reads(self) -> Reads:
        return "features"

    @abstractmethod
    def fit(self, points: Points, observations: list[Observations], settings: FitSettings) -> "Fitted": ...

    def restore(self, state: dict[str, Any], training: Training) -> "Fitted":
        """Make a fitted model again from its ``state()``. One that stores nothing is simply fitted again."""
        return self.fit(training.points, training.observations, training.settings)

    def prior(self, points: Points, settings: FitSettings) -> "Fitted":
        """Return what stands for the model while there are no labels."""
        return Prior(self, Training(points, [], settings), [])

    def prepared(self, labelled: Callable[[], Dataset], seed: int) -> tuple["Surrogate", View | None]:
        """Do what must come before the features. Return the surrogate to fit, and any view to compare rows by."""
        return self, None

    def task(self, X: Rows, y: Any) -> str | None:
        """Return the task, if the model implies one."""
        return None


@dataclass(eq=False)
class Fitted(ABC):
    """A subclass needs only ``predict``. Calibration, correlation and half-sampling are then shared."""

    surrogate: Surrogate
    training: Training
    targets: list[TargetFit]
    is_light: bool = field(default=False, init=False)
    _half_samples: dict[int, HalfSample] = field(default_factory=dict, init=False)

    @abstractmethod
    def predict(self, points: Points, quick: bool) -> Prediction:
        """With ``quick``, a rough spread will do."""

    def posterior(self, points: Points, quick: bool = False) -> Posterior:
        calibrations = None if self.is_light else lambda: self.calibrations
        return Posterior(points, self.targets, *self.predict(points, quick), calibrations, self.correlation)

    def state(self) -> dict[str, Any]:
        """Return what ``Surrogate.restore`` takes, as storable values."""
        return {}

    def decisions(self, posterior: Posterior, place: int) -> Positions:
        """Return the place of each row's predicted class."""
        return np.asarray(posterior.mean[place].argmax(axis=1))

    @property
    def out_of_fold(self) -> list[Floats]:
        return [target.out_of_fold for target in self.targets]

    @cached_property
    def calibrations(self) -> list[Calibration]:
        return [
            TemperatureScaling(own, target.labels)
            if target.classify
            else ErrorBars(self.training.points.X, target, own)
            for target, own in zip(self.targets, self.out_of_fold, strict=True)
        ]

    @property
    def correlation(self) -> Correlation:
        kernels = [target.kernel for target in self.targets if target.kernel]
        return Correlation(kernels, self.classify, self.training.settings.seed)

    @property
    def is_informed(self) -> bool:
        """Whether the labels say enough to steer the picks."""
        return any(target.can_learn for target in self.targets)

    @property
    def classify(self) -> bool:
        return self.is_informed and all(target.classify for target in self.targets)

    @property
    def knows_its_error(self) -> bool:
        """Whether a batch can say how good its predictions are, at little cost."""
        return True

    @property
    def is_portable(self) -> bool:
        """Whether the model may run in other processes."""
        return True

    @property
    def spread_name(self) -> str:
        return "the margins between classes" if self.classify else "the model's own variance"

    @property
    def members(self) -> dict[str, dict[str, float]]:
        """For each target of an ensemble, the weight of each family."""
        return {}

    @property
    def reference(self) -> "Fitted":
        """askwise's own model of the same labels, for a second opinion."""
        return self

    def attainable_error(self, place: int) -> float:
        """Return a number's typical error, less the bias that the reference shows to be this model's own."""
        target = self.targets[place]
        return min(target.typical_error, self.reference.targets[place].for_another_model(target.scale).typical_error)

    def light(self) -> Self:
        """Return a copy for screening a large pool, which needs no refits and no labelled rows."""
        light = copy.copy(self)
        settings = replace(self.training.settings, params=FitParams())
        light.training = replace(self.training, points=self.training.points[:0].detached(), settings=settings)
        light.is_light, light._half_samples = True, {}
        return light

    def placed(self, covariance: Covariance) -> Covariance:
        """Move a covariance to where the selection should run."""
        return covariance

    def inputs(self, points: Points) -> Rows:
        """Return the points as the half-sample fits take them."""
        return points.encoded()

    def refit_job(self) -> tuple[Any, Dataset]:
        """Return an estimator, and the data on whose halves to fit it."""
        views = zip(self.training.observations, self.targets, strict=True)
        numbered = [
            replace(own, classes=np.arange(len(own.classes))).with_values(target.scale.forward(own.values))
            for own, target in views
        ]
        fit = partial(self.surrogate.fit, settings=FitSettings(self.training.settings.seed))
        return AsEstimator(fit), Dataset(self.training.points, numbered)

    def half_sample(self, shards: int) -> HalfSample:
        if shards not in self._half_samples:
            self._half_samples[shards] = HalfSample(*self.refit_job(), self.training.settings.seed, shards)
        return self._half_samples[shards]

    @property
    def estimators(self) -> list[Any]:
        """The fitted estimators that the model consists of, if it does."""
        return []

    def by_target(self, outputs: Floats) -> list[Floats]:
        """Split rows x outputs among the targets."""
        return [outputs[:, columns] for columns in output_slices(self.training.observations)]


class Prior(Fitted):
    def predict(self, points: Points, quick: bool) -> Prediction:
        return Prediction([], lambda: [np.zeros(len(points))])
