"""The model whose predictions count: askwise's own, one that it refits, or predictions handed in."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from askwise.core.types import Floats, Positions, Rows
from askwise.data.dataset import Dataset
from askwise.data.targets import output_slices
from askwise.design.covariance import Covariance
from askwise.features.pool import Chunk
from askwise.learner.guide import Guide, GuideEstimator
from askwise.surrogates.halves.half_sampling import HalfSample
from askwise.surrogates.halves.subsets import DEFAULT_SHARDS
from askwise.surrogates.kalman.covariance import fit_filter, joint_covariance
from askwise.surrogates.kalman.estimators import KalmanEstimator
from askwise.surrogates.named import OnFeatures, named_estimator
from askwise.surrogates.own.fit import fit_estimator
from askwise.surrogates.scale import Scale

# Six fits. More gave no better batches.
FEW_SHARDS = 4
# The guide's share in the probabilities whose margin is the doubt about a row.
_GUIDE_SHARE = 0.3
# A guide whose held-out error is this many times the model's has nothing to teach it.
_WEAK_GUIDE = 1.25

# For each target: its outputs (rows x outputs, on its scale), and a doubt per row that grows with the squared error.
Opinions: TypeAlias = tuple[list[Floats], list[Floats]]


def margin_doubt(probabilities: Floats) -> Floats:
    """Return ``(1 - margin)⁴``: one where the two likeliest classes tie, and zero where one is certain."""
    if probabilities.shape[1] == 1:
        return np.zeros(len(probabilities))
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.asarray(np.square(np.square(1 - first + second)))


class Predictor:
    """The default model, which is each target's guide. ``examples`` are the labelled rows as the model takes them."""

    def __init__(self, guides: list[Guide], examples: Dataset, seed: int) -> None:
        self.guides, self.examples, self._seed = guides, examples, seed
        self.classifies = all(guide.training.classify for guide in guides)
        self.scales = [guide.scale for guide in guides]
        self.is_judged_cheaply, self._is_rough = True, False
        self.spread_name = "the margins between classes" if self.classifies else "the members' disagreement"
        self._model: Any = GuideEstimator(guides[0].training.sources, guides[0].target.task, seed)
        self._half_samples: dict[int, HalfSample] = {}

    @cached_property
    def out_of_fold(self) -> list[Floats]:
        """Each target's predictions by fits that did not see the row, in the order of its guide's rows."""
        return [guide.out_of_fold for guide in self.guides]

    def typical_error(self, target: int) -> float:
        """Return a numeric target's held-out error under askwise's own model, on this model's scale."""
        guide, scale = self.guides[target], self.scales[target]
        out_of_fold, truth = (
            scale.forward(scale.within_domain(guide.scale.back(values)))
            for values in (guide.out_of_fold, guide.training.Y)
        )
        return max(float(np.sqrt(np.mean((out_of_fold - truth) ** 2))), 1e-6)

    @property
    def is_portable(self) -> bool:
        """Whether a scan may run in other processes."""
        return True

    def rough(self) -> Self:
        """Return a copy for screening a large pool, whose opinions need no refits and no labelled rows."""
        light = copy.copy(self)
        light.guides, light.examples = [guide.rough() for guide in self.guides], replace(self.examples, X=None)
        light._half_samples, light._is_rough = {}, True
        vars(light).pop("_filters", None)
        return light

    def placed(self, covariance: Covariance) -> Covariance:
        """Move a covariance to where the selection should run."""
        return covariance

    def inputs(self, chunk: Chunk) -> Rows:
        return chunk.X

    def outputs(self, chunk: Chunk) -> list[Floats]:
        return [guide.assess(chunk.points)[0] for guide in self.guides]

    def decisions(self, chunk: Chunk, target: int, outputs: Floats) -> Positions:
        return np.asarray(outputs.argmax(axis=1))

    def opinions(self, chunk: Chunk, quick: bool) -> Opinions:
        """With ``quick``, a rough doubt will do."""
        means, variances = map(list, zip(*(guide.assess(chunk.points, quick) for guide in self.guides), strict=True))
        return means, self._doubts(means, variances)

    def half_sample(self, shards: int) -> HalfSample:
        if shards not in self._half_samples:
            self._half_samples[shards] = HalfSample(self._model, self.examples, self._seed, shards)
        return self._half_samples[shards]

    def half_sample_covariance(self, chunk: Chunk) -> Covariance:
        return self.half_sample(DEFAULT_SHARDS).covariance(self.inputs(chunk))

    def kalman_covariance(self, chunk: Chunk) -> Covariance:
        return joint_covariance(self._filters, chunk.X)

    @cached_property
    def _filters(self) -> list[KalmanEstimator]:
        return [fit_filter(guide.training) for guide in self.guides]

    def half_sample_variance(self, chunk: Chunk) -> list[Floats]:
        variance = self.half_sample(FEW_SHARDS).assess(self.inputs(chunk))[1]
        return [part.sum(axis=1) for part in self._split(variance)]

    def from_guides(self, outputs: list[Floats]) -> list[Floats]:
        """Carry outputs over from the guides' scales to this model's."""
        views = zip(self.guides, self.scales, outputs, strict=True)
        return [own if scale is guide.scale else scale.forward(guide.scale.back(own)) for guide, scale, own in views]

    def _split(self, outputs: Floats) -> list[Floats]:
        return [outputs[:, columns] for columns in output_slices(self.examples.targets)]

    def _doubts(self, probabilities: list[Floats], variances: list[Floats]) -> list[Floats]:
        """Take the margin for classes, and the variance for numbers."""
        views = zip(self.guides, probabilities, variances, strict=True)
        return [margin_doubt(own) if guide.training.classify else variance[:, 0] for guide, own, variance in views]


class Guided(Predictor):
    """Predictions handed in. They are most in doubt where the guide disagrees, which shows bias as refits cannot."""

    def __init__(self, guides: list[Guide], examples: Dataset, seed: int, on_scales: bool = False) -> None:
        super().__init__(guides, examples, seed)
        self._on_scales = on_scales
        if not on_scales:
            self.scales = [guide.plain_scale() for guide in guides]
        if not self.classifies:
            self.spread_name = "the model's disagreement with a Gaussian process"

    def outputs(self, chunk: Chunk) -> list[Floats]:
        return self._scaled(np.asarray(chunk.inputs))

    def opinions(self, chunk: Chunk, quick: bool) -> Opinions:
        outputs = self.outputs(chunk)
        if quick and self.classifies:
            return outputs, list(map(margin_doubt, outputs))
        theirs = self.from_guides([guide.assess(chunk.points)[0] for guide in self.guides])
        gaps = [other - own for own, other in zip(outputs, theirs, strict=True)]
        mixed: list[Floats] = [own + _GUIDE_SHARE * gap for own, gap in zip(outputs, gaps, strict=True)]
        return outputs, self._doubts(mixed, [gap**2 for gap in gaps])

    def _scaled(self, outputs: Floats) -> list[Floats]:
        parts = self._split(outputs)
        return parts if self._on_scales else list(map(Scale.forward, self.scales, parts))


class Refitted(Guided):
    """The user's model, or a named one, fitted on all labelled rows and on a few halves."""

    def __init__(
        self, model: Any, guides: list[Guide], examples: Dataset, labelled: Chunk, seed: int, shards: int
    ) -> None:
        if is_named := isinstance(model, str):
            model = OnFeatures(named_estimator(model, examples.targets[0].task), encoded=True)
            examples = on_scales(examples, guides)
        self._form = "inputs"
        if isinstance(model, OnFeatures):
            model, self._form = model.model, "X" if model.encoded else "plain"
            examples = replace(examples, X=self.inputs(labelled))
        super().__init__(guides, examples, seed, on_scales=is_named)
        self._model, self._shards, self._trusts_guides = model, shards, True
        self._fitted = fit_estimator(model, examples, seed, "the fit on all labelled rows", one_thread=False)
        if len(examples) > 1:
            self._hold_out()

    def inputs(self, chunk: Chunk) -> Rows:
        return getattr(chunk, self._form)

    def outputs(self, chunk: Chunk) -> list[Floats]:
        return self._scaled(self._fitted.outputs(self.inputs(chunk)))

    def decisions(self, chunk: Chunk, target: int, outputs: Floats) -> Positions:
        return self._fitted.decisions(self.inputs(chunk), target)

    def opinions(self, chunk: Chunk, quick: bool) -> Opinions:
        if self._trusts_guides or self._is_rough:
            return super().opinions(chunk, quick)
        outputs = self.outputs(chunk)
        means, variances = map(self._split, self.half_sample(self._shards).assess(self.inputs(chunk)))
        return outputs, self._doubts([(own + mean) / 2 for own, mean in zip(outputs, means, strict=True)], variances)

    def kalman_covariance(self, chunk: Chunk) -> Covariance:
        fitted = [part.model for part in self._fitted.parts]
        if all(isinstance(model, KalmanEstimator) for model in fitted):
            return joint_covariance(fitted, self.inputs(chunk))
        return super().kalman_covariance(chunk)

    def _hold_out(self) -> None:
        """Take the held-out predictions from the halves, and see whether the guides' are much worse."""
        halves = self._scaled(self.half_sample(self._shards).held_out.reshape(len(self.examples), -1))
        theirs = self.from_guides(self.out_of_fold)
        truths = self.from_guides([guide.training.Y for guide in self.guides])
        for place, (guide, other, truth) in enumerate(zip(self.guides, theirs, truths, strict=True)):
            own = halves[place][guide.rows]
            self.out_of_fold[place] = own = np.where(np.isnan(own), other, own)
            if np.linalg.norm(other - truth) > _WEAK_GUIDE * np.linalg.norm(own - truth):
                self._trusts_guides, self.spread_name = False, "half-sample refits"


def on_scales(examples: Dataset, guides: list[Guide]) -> Dataset:
    """Put the targets on their guides' scales, as askwise's own models take them."""
    targets = [replace(guide.target, values=guide.scale.forward(guide.target.values)) for guide in guides]
    return replace(examples, targets=targets)
