"""The user's PyTorch or Keras network as the model whose predictions count."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Rows
from askwise.data.dataset import Dataset
from askwise.design.covariance import Covariance
from askwise.features.pool import Chunk
from askwise.features.reduction import MAX_WIDTH
from askwise.io.frames import as_values
from askwise.learner.guide import Guide
from askwise.learner.predictors import Guided, Opinions, margin_doubt
from askwise.surrogates.deep.estimator import Deep
from askwise.surrogates.halves.deep_refits import kind_of_halves
from askwise.surrogates.halves.half_sampling import HalfSample
from askwise.surrogates.halves.subsets import DEFAULT_SHARDS
from askwise.surrogates.own.outputs import EstimatorFit, blaming


def is_plain_table(rows: Rows) -> bool:
    shape: tuple[int, ...] = getattr(rows, "shape", ())
    return len(shape) == 2 and shape[1] <= MAX_WIDTH and not sparse.issparse(rows)


def view_through(network: Deep, rows: Rows) -> Callable[[Rows], Floats]:
    """Rows are compared by their own columns if they are a narrow table of numbers, and else by their embeddings."""
    if is_plain_table(rows) and not network.backend.looks_up:
        return as_values

    def embed(rows: Rows) -> Floats:
        with blaming("a prediction"):
            return network.backend.embed(rows)

    return embed


class DeepPredictor(Guided):
    def __init__(self, fitted: EstimatorFit, guides: list[Guide], examples: Dataset, seed: int, shards: int) -> None:
        super().__init__(guides, examples, seed)
        self._fitted, self._model = fitted, fitted.parts[0].model
        self._kind = kind_of_halves(self._model, examples)
        self._shards = DEFAULT_SHARDS if self._kind == "linearised" else shards
        # A guide that sees embeddings has learned from the network, and cannot show where that is wrong.
        self._has_guides = view_through(self._model, examples.X) is as_values
        self.is_judged_cheaply = len(examples) > 1 and not self._model.is_large(len(examples))
        if not self.classifies:
            also = ", and the model's disagreement with a Gaussian process" * self._has_guides
            self.spread_name = f"{self._kind} halves{also}"

    @cached_property
    def out_of_fold(self) -> list[Floats]:
        """Only halves that start from scratch have not seen the other half."""
        if len(self.examples) < 2:
            return [guide.out_of_fold for guide in self.guides]
        if self._kind == "cold":
            halves = self.half_sample(self._shards)
        else:
            halves = HalfSample(self._model, self.examples, self._seed, 2, kind="cold")
        # Training can go worse for the full fit than for its halves, and then its own errors are the better guide.
        options = halves.held_out.reshape(len(self.examples), -1), self._fitted.outputs(self.examples.X)
        outputs = self._scaled(max(options, key=lambda values: np.nansum((values - self.examples.outputs) ** 2)))
        return [own[guide.rows] for own, guide in zip(outputs, self.guides, strict=True)]

    @property
    def is_portable(self) -> bool:
        return self._model.device is None

    def inputs(self, chunk: Chunk) -> Rows:
        return chunk.inputs

    def outputs(self, chunk: Chunk) -> list[Floats]:
        return self._scaled(self._fitted.outputs(chunk.inputs))

    def opinions(self, chunk: Chunk, quick: bool) -> Opinions:
        if self._is_rough:
            return super().opinions(chunk, quick)
        if self._has_guides or (quick and self.classifies):
            outputs, doubts = super().opinions(chunk, quick)
        else:
            outputs = self.outputs(chunk)
            doubts = list(map(margin_doubt, outputs)) if self.classifies else []
        if self.classifies or len(self.examples) < 2:
            return outputs, doubts or [np.ones(len(own)) for own in outputs]
        variances = self._split(self.half_sample(self._shards).assess(chunk.inputs)[1])
        own = [variance[:, 0] / scale.spread**2 for variance, scale in zip(variances, self.scales, strict=True)]
        return outputs, [halves + gap for halves, gap in zip(own, doubts, strict=True)] if doubts else own

    def placed(self, covariance: Covariance) -> Covariance:
        backend: Any = self._model.backend
        if self._model.device is None:
            return covariance
        return Covariance(backend.feeder.on_device(covariance.factor), covariance.noise, covariance.residual)
