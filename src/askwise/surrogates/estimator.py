"""Any estimator or training function as a surrogate. It is fitted on all the labelled rows, and on a few halves."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Floats, Positions, Reads, Rows, Task
from askwise.data.dataset import Dataset
from askwise.data.observations import Observations
from askwise.features.points import Points
from askwise.surrogates.own.fit import fit_estimator, task_of
from askwise.surrogates.own.outputs import EstimatorFit
from askwise.surrogates.posterior import Posterior, spread_of
from askwise.surrogates.reference import REFERENCE, BesideReference, borrowed_targets
from askwise.surrogates.surrogate import FitSettings, Fitted, Prediction, Surrogate, Training
from askwise.surrogates.target_fit import TargetFit

# A Gaussian process whose out-of-fold error is this many times the model's has nothing to teach it.
_WEAK_REFERENCE = 1.25


@dataclass(frozen=True)
class Estimator(Surrogate):
    """The model takes the rows as they were given, the feature columns by name, or the features as numbers."""

    model: Any
    takes: Literal["inputs", "typed", "X"] = "inputs"

    @classmethod
    def on_features(cls, model: Any) -> Self:
        """A pipeline that starts with a ``ColumnTransformer`` gets the columns by name; others get numbers."""
        first_step = getattr(model, "steps", [(None, None)])[0][1]
        return cls(model, "typed" if hasattr(first_step, "transformers") else "X")

    @property
    def name(self) -> str:
        return getattr(self.model, "__name__", type(self.model).__name__)

    @property
    def reads(self) -> Reads:
        return "rows" if self.takes == "inputs" else "features"

    def task(self, X: Rows, y: Any) -> str | None:
        return task_of(self.model)

    def fit(self, points: Points, observations: list[Observations], settings: FitSettings) -> Fitted:
        if len({target.task for target in observations}) > 1:
            raise InputError("One model cannot fit both numbers and classes. Use the default model for such targets.")
        process = REFERENCE.fit(points, observations, settings)
        fitted = self._beside(process, borrowed_targets(process, self._learns_on_scales))
        if len(points) > 1:
            fitted.cross_validate()
        return fitted

    def restore(self, state: dict[str, Any], training: Training) -> Fitted:
        fitted = self._beside(REFERENCE.restore(state["process"], training), state["targets"])
        fitted.trusts_reference = state["trusts_reference"]
        return fitted

    @property
    def _learns_on_scales(self) -> bool:
        return False

    def _estimator(self, task: Task) -> Any:
        return self.model

    def _beside(self, process: Fitted, targets: list[TargetFit]) -> "FittedEstimator":
        training, on_scales = process.training, self._learns_on_scales
        data = training.dataset(getattr(training.points, self.takes))
        if on_scales:
            views = zip(data.targets, targets, strict=True)
            data = replace(data, targets=[own.with_values(target.scale.forward(own.values)) for own, target in views])
        model = self._estimator(data.targets[0].task)
        fit = fit_estimator(model, data, training.settings.seed, "the fit on all labelled rows", one_thread=False)
        return FittedEstimator(self, training, targets, process, fit, (model, data), self.takes, on_scales)


@dataclass(frozen=True)
class NamedEstimator(Estimator):
    """``model`` makes an estimator for a task. It learns on askwise's features, and on its scale for the target."""

    takes: Literal["inputs", "typed", "X"] = "X"

    @property
    def _learns_on_scales(self) -> bool:
        return True

    def _estimator(self, task: Task) -> Any:
        return self.model(task)


@dataclass(eq=False)
class FittedEstimator(BesideReference):
    fit: EstimatorFit
    job: tuple[Any, Dataset]
    takes: str
    on_scales: bool
    trusts_reference: bool = True

    def predict(self, points: Points, quick: bool) -> Prediction:
        mean = self.scaled(self.fit.outputs(self.inputs(points)))
        if self.trusts_reference or self.is_light:
            return Prediction(mean, partial(self.disagreement, points, mean, quick))
        return Prediction(mean, partial(self._spread_of_halves, points, mean))

    def state(self) -> dict[str, Any]:
        return super().state() | {"trusts_reference": self.trusts_reference}

    def decisions(self, posterior: Posterior, place: int) -> Positions:
        return self.fit.decisions(self.inputs(posterior.points), place)

    @property
    def spread_name(self) -> str:
        return super().spread_name if self.trusts_reference else "half-sample refits"

    def light(self) -> Self:
        light = super().light()
        light.job = None, Dataset(None, [])
        return light

    def inputs(self, points: Points) -> Rows:
        return getattr(points, self.takes)

    def refit_job(self) -> tuple[Any, Dataset]:
        return self.job

    @property
    def estimators(self) -> list[Any]:
        return [part.model for part in self.fit.parts]

    def scaled(self, outputs: Floats) -> list[Floats]:
        return self.by_target(outputs) if self.on_scales else super().scaled(outputs)

    def cross_validate(self) -> None:
        """Take the out-of-fold predictions from the halves, and see whether the process's are much worse."""
        held_out = self.half_sample(self.training.settings.shards).held_out
        for place, outputs in enumerate(self.scaled(held_out.reshape(len(held_out), -1))):
            borrowed = self.targets[place]
            own = np.where(np.isnan(outputs[borrowed.rows]), borrowed.out_of_fold, outputs[borrowed.rows])
            self.targets[place] = replace(borrowed, out_of_fold=own)
            self.trusts_reference &= borrowed.typical_error <= _WEAK_REFERENCE * self.targets[place].typical_error

    def _spread_of_halves(self, points: Points, mean: list[Floats]) -> list[Floats]:
        means, variances = map(
            self.by_target, self.half_sample(self.training.settings.shards).moments(self.inputs(points))
        )
        pooled = [(own + other) / 2 for own, other in zip(mean, means, strict=True)]
        return list(map(spread_of, self.targets, pooled, variances))
