"""The model whose predictions count: askwise's own, one that it refits, or predictions handed in."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from askwise.core.types import Floats, Positions, Rows
from askwise.data.examples import Examples
from askwise.data.pool import Chunk
from askwise.data.targets import Target, output_slices
from askwise.learner.guide import Guide
from askwise.models.adapter import fit_model
from askwise.models.named import OnFeatures, named_estimator
from askwise.models.scale import Scale
from askwise.sources.half_sampling import HalfSample

# Six fits. More gave no better batches.
FEW_SHARDS = 4
# The guide's share in the probabilities whose margin is the doubt about a row.
_GUIDE_SHARE = 0.3
# A guide whose held-out error is this many times the model's has nothing to teach it.
_WEAK_GUIDE = 1.25


@dataclass(frozen=True, eq=False)
class Opinion:
    """A model's view of some rows for one target, on its scale."""

    outputs: Floats  # rows x outputs
    doubt: Floats  # one number per row that grows with the expected squared error


Opinions: TypeAlias = list[Opinion]


def margin_doubt(probabilities: Floats) -> Floats:
    """Return ``(1 - margin)⁴``: one where the two likeliest classes tie, and zero where one is certain."""
    if probabilities.shape[1] == 1:
        return np.zeros(len(probabilities))
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.asarray(np.square(np.square(1 - first + second)))


class Predictor:
    """The default model: each target's guide. The other predictors put a model of their own beside them."""

    def __init__(self, guides: list[Guide], examples: Examples, seed: int) -> None:
        """``examples`` are the labelled rows as the model takes them."""
        self.guides, self.examples, self._seed = guides, examples, seed
        self.scales = [guide.scale for guide in guides]
        self.held_out = [guide.held_out for guide in guides]  # in the order of each guide's rows
        self._slices = output_slices(examples.targets)
        self._half_samples: dict[int, HalfSample] = {}

    @property
    def spread_name(self) -> str:
        classifies = all(guide.lesson.classify for guide in self.guides)
        return "the margins between classes" if classifies else "the disagreement among the model's members"

    def outputs(self, chunk: Chunk) -> list[Floats]:
        return [guide.assess(chunk.X)[0] for guide in self.guides]

    def decisions(self, chunk: Chunk, target: int, outputs: Floats) -> Positions:
        return outputs.argmax(axis=1)

    def opinions(self, chunk: Chunk, quick: bool = False) -> Opinions:
        """With ``quick``, a rough doubt will do."""
        views = [guide.assess(chunk.X, quick) for guide in self.guides]
        return [
            Opinion(mean, margin_doubt(mean) if guide.lesson.classify else variance[:, 0])
            for guide, (mean, variance) in zip(self.guides, views, strict=True)
        ]

    def half_sample(self, shards: int) -> HalfSample:
        if shards not in self._half_samples:
            self._half_samples[shards] = HalfSample(self._refittable(), self.examples, self._seed, shards)
        return self._half_samples[shards]

    def half_sample_variance(self, chunk: Chunk) -> list[Floats]:
        variance = self.half_sample(FEW_SHARDS).assess(self.inputs(chunk))[1]
        return [variance[:, outputs].sum(axis=1) for outputs in self._slices]

    def inputs(self, chunk: Chunk) -> Rows:
        return chunk.X

    def _refittable(self) -> Any:
        return _GuideEstimator(self.guides[0].lesson.sources, self.examples.targets[0].task, self._seed)


class _GuideEstimator:
    """The default model as an estimator, so that it can be half-sampled like any other."""

    def __init__(self, sources: Positions, task: Any, seed: int) -> None:
        self._sources, self._task, self._seed = sources, task, seed

    def fit(self, X: Floats, y: Any, sample_weight: Floats | None = None, groups: Any = None) -> None:
        classes, codes = np.unique(y, return_inverse=True)
        values = y if self._task == "regression" else codes.astype(float)
        target = Target("y", self._task, values, np.zeros(len(y), dtype=bool), classes)
        self._guide = Guide(X, target, groups, sample_weight, self._sources, self._seed, full=True)

    def predict(self, X: Floats) -> Floats:
        return self._guide.scale.back(self._guide.assess(X)[0])


class Guided(Predictor):
    """A model that is most in doubt where it and the guide disagree. That finds bias, which refits cannot."""

    def __init__(self, guides: list[Guide], examples: Examples, seed: int, on_scales: bool = False) -> None:
        super().__init__(guides, examples, seed)
        self._on_scales = on_scales
        if not on_scales:
            self.scales = [guide.scale if guide.lesson.classify else _plain_scale(guide) for guide in guides]

    @property
    def spread_name(self) -> str:
        classifies = all(guide.lesson.classify for guide in self.guides)
        return super().spread_name if classifies else "the model's disagreement with a Gaussian process"

    def outputs(self, chunk: Chunk) -> list[Floats]:
        return self._on_scale(self._raw_outputs(chunk))

    def opinions(self, chunk: Chunk, quick: bool = False) -> Opinions:
        opinions = []
        for guide, scale, outputs in zip(self.guides, self.scales, self.outputs(chunk), strict=True):
            if guide.lesson.classify:
                guided = outputs if quick else outputs + _GUIDE_SHARE * (guide.assess(chunk.X)[0] - outputs)
                opinions.append(Opinion(outputs, margin_doubt(guided)))
            else:
                opinions.append(Opinion(outputs, (outputs - _moved(guide.assess(chunk.X)[0], guide, scale))[:, 0] ** 2))
        return opinions

    def _raw_outputs(self, chunk: Chunk) -> Floats:
        return np.asarray(chunk.inputs)

    def _on_scale(self, outputs: Floats) -> list[Floats]:
        parts = [outputs[:, columns] for columns in self._slices]
        return parts if self._on_scales else [s.forward(part) for s, part in zip(self.scales, parts, strict=True)]


class Refitted(Guided):
    """The user's model, or a named one, fitted on all labelled rows and on a few halves."""

    def __init__(self, model: Any, guides: list[Guide], examples: Examples, labelled: Chunk, seed: int, shards: int) -> None:
        if is_named := isinstance(model, str):
            model, examples = OnFeatures(named_estimator(model, examples.targets[0].task), True), on_scales(examples, guides)
        self._model, self._form = model, "inputs"
        if isinstance(model, OnFeatures):
            self._model, self._form = model.model, "X" if model.encoded else "plain"
            examples = replace(examples, X=self.inputs(labelled))
        super().__init__(guides, examples, seed, on_scales=is_named)
        self._fitted = fit_model(self._model, examples, seed, "the fit on all labelled rows", one_thread=False)
        self._trusts_guides, self._shards = True, shards
        if len(examples) > 1:
            held_out = self._on_scale(self.half_sample(shards).held_out.reshape(len(examples), -1))
            theirs = [_moved(guide.held_out, guide, scale) for guide, scale in zip(guides, self.scales, strict=True)]
            self.held_out = [
                np.where(np.isnan(own[guide.rows]), other, own[guide.rows])
                for guide, own, other in zip(guides, held_out, theirs, strict=True)
            ]
            truths = [_moved(guide.lesson.Y, guide, scale) for guide, scale in zip(guides, self.scales, strict=True)]
            self._trusts_guides = all(
                np.linalg.norm(other - truth) <= _WEAK_GUIDE * np.linalg.norm(own - truth)
                for own, other, truth in zip(self.held_out, theirs, truths, strict=True)
            )

    @property
    def spread_name(self) -> str:
        return super().spread_name if self._trusts_guides else "half-sample refits"

    def decisions(self, chunk: Chunk, target: int, outputs: Floats) -> Positions:
        return self._fitted.decisions(self.inputs(chunk), target)

    def opinions(self, chunk: Chunk, quick: bool = False) -> Opinions:
        if self._trusts_guides:
            return super().opinions(chunk, quick)
        mean, variance = self.half_sample(self._shards).assess(self.inputs(chunk))
        return [
            Opinion(own, margin_doubt((own + mean[:, part]) / 2) if guide.lesson.classify else variance[:, part][:, 0])
            for guide, own, part in zip(self.guides, self.outputs(chunk), self._slices, strict=True)
        ]

    def inputs(self, chunk: Chunk) -> Rows:
        return getattr(chunk, self._form)

    def _raw_outputs(self, chunk: Chunk) -> Floats:
        return self._fitted.outputs(self.inputs(chunk))

    def _refittable(self) -> Any:
        return self._model


def on_scales(examples: Examples, guides: list[Guide]) -> Examples:
    """Put the targets on their guides' scales, as askwise's own models take them."""
    targets = [replace(guide.target, values=guide.scale.forward(guide.target.values)) for guide in guides]
    return replace(examples, targets=targets)


def _plain_scale(guide: Guide) -> Scale:
    return Scale.standard(guide.target.values[guide.rows])


def _moved(outputs: Floats, guide: Guide, scale: Scale) -> Floats:
    """Carry a guide's outputs over to another scale."""
    return outputs if scale is guide.scale else scale.forward(guide.scale.back(outputs))
