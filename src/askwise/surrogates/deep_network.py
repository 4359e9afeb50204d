"""The user's PyTorch or Keras network as a surrogate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Reads, Rows
from askwise.data.dataset import Dataset
from askwise.data.observations import Observations
from askwise.design.covariance import Covariance
from askwise.features.parser import View
from askwise.features.points import Points
from askwise.features.reduction import MAX_WIDTH
from askwise.io.frames import as_values
from askwise.surrogates.deep.estimator import Deep
from askwise.surrogates.halves.deep_refits import kind_of_halves
from askwise.surrogates.halves.half_sampling import HalfSample
from askwise.surrogates.halves.subsets import DEFAULT_SHARDS
from askwise.surrogates.own.fit import fit_estimator, task_of
from askwise.surrogates.own.outputs import EstimatorFit, blaming
from askwise.surrogates.posterior import margin_uncertainty
from askwise.surrogates.reference import REFERENCE, BesideReference, borrowed_targets
from askwise.surrogates.surrogate import FitSettings, Fitted, Prediction, Surrogate, Training


def _is_plain_table(network: Deep, rows: Rows) -> bool:
    shape: tuple[int, ...] = getattr(rows, "shape", ())
    return len(shape) == 2 and shape[1] <= MAX_WIDTH and not (sparse.issparse(rows) or network.backend.looks_up)


def _embedded(network: Deep, rows: Rows) -> Floats:
    with blaming("a prediction"):
        return network.backend.embed(rows)


@dataclass(frozen=True)
class DeepNetwork(Surrogate):
    model: Deep
    trained: EstimatorFit | None = None

    @property
    def name(self) -> str:
        return type(self.model.network).__name__

    @property
    def reads(self) -> Reads:
        return "tensors"

    def task(self, X: Rows, y: Any) -> str | None:
        return task_of(self.model, X, y)

    def prepared(self, labelled: Callable[[], Dataset], seed: int) -> tuple[Surrogate, View | None]:
        """Train first, since rows are compared by their embeddings, unless they are a narrow table of numbers."""
        data = labelled()
        trained = fit_estimator(self.model, data, seed, "the fit on all labelled rows") if data.targets else None
        network = trained.parts[0].model if trained else self.model
        return replace(self, trained=trained), as_values if _is_plain_table(network, data.X) else partial(
            _embedded, network
        )

    def fit(self, points: Points, observations: list[Observations], settings: FitSettings) -> Fitted:
        return self._beside(REFERENCE.fit(points, observations, settings))

    def restore(self, state: dict[str, Any], training: Training) -> Fitted:
        return self._beside(REFERENCE.restore(state["process"], training))

    def _beside(self, process: Fitted) -> Fitted:
        assert self.trained is not None
        data, network = process.training.dataset(process.training.points.inputs), self.trained.parts[0].model
        # A process that sees embeddings has learned from the network, and cannot show where that is wrong.
        trusts_reference = _is_plain_table(network, data.X)
        own = self.trained, network, kind_of_halves(network, data), trusts_reference
        return FittedNetwork(self, process.training, borrowed_targets(process), process, *own)


@dataclass(eq=False)
class FittedNetwork(BesideReference):
    fit: EstimatorFit
    network: Deep
    halves: str  # cold, warm or linearised
    trusts_reference: bool

    def predict(self, points: Points, quick: bool) -> Prediction:
        mean = self.scaled(self.fit.outputs(points.inputs))
        return Prediction(mean, partial(self._spread, points, mean, quick))

    @property
    def out_of_fold(self) -> list[Floats]:
        return super().out_of_fold if len(self.training.points) < 2 else self._out_of_half

    @property
    def knows_its_error(self) -> bool:
        """A large network's error would cost a training run."""
        count = len(self.training.points)
        return count > 1 and not self.network.is_large(count)

    @property
    def is_portable(self) -> bool:
        return self.network.device is None

    @property
    def spread_name(self) -> str:
        also = ", and the model's disagreement with a Gaussian process" * self.trusts_reference
        return super().spread_name if self.classify else f"{self.halves} halves{also}"

    def placed(self, covariance: Covariance) -> Covariance:
        backend: Any = self.network.backend
        if self.network.device is None:
            return covariance
        return Covariance(backend.feeder.on_device(covariance.factor), covariance.noise, covariance.residual)

    def inputs(self, points: Points) -> Rows:
        return points.inputs

    def refit_job(self) -> tuple[Any, Dataset]:
        return self.network, self.training.dataset(self.training.points.inputs)

    @property
    def _shards(self) -> int:
        return DEFAULT_SHARDS if self.halves == "linearised" else self.training.settings.shards

    @cached_property
    def _out_of_half(self) -> list[Floats]:
        """Only halves that start from scratch have not seen the other half."""
        network, data = self.refit_job()
        if self.halves == "cold":
            halves = self.half_sample(self._shards)
        else:
            halves = HalfSample(network, data, self.training.settings.seed, 2, kind="cold")
        # Training can go worse for the full fit than for its halves, and then its own errors say more.
        options = halves.held_out.reshape(len(data), -1), self.fit.outputs(data.X)
        outputs = self.scaled(max(options, key=lambda values: np.nansum((values - data.outputs) ** 2)))
        return [own[target.rows] for own, target in zip(outputs, self.targets, strict=True)]

    def _spread(self, points: Points, mean: list[Floats], quick: bool) -> list[Floats]:
        classify = self.targets[0].classify
        gaps = self.disagreement(points, mean, quick) if self.trusts_reference or self.is_light else []
        if self.is_light or classify or len(self.training.points) < 2:
            return gaps or [margin_uncertainty(own) if classify else np.ones(len(own)) for own in mean]
        variances = self.by_target(self.half_sample(self._shards).moments(points.inputs)[1])
        own = [variance[:, 0] / fit.scale.spread**2 for variance, fit in zip(variances, self.targets, strict=True)]
        return [halves + gap for halves, gap in zip(own, gaps, strict=True)] if gaps else own
