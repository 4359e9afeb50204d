"""Kernel regression, as three members of the ensemble. Classes are fitted as columns of 0 and 1."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from askwise.core.types import Floats, Positions
from askwise.design.arrays import softmax
from askwise.features.features import Features
from askwise.io.records import Storable
from askwise.surrogates.kernels.likelihood import gradient_kernel, most_likely_kernel, with_noise
from askwise.surrogates.kernels.matern import Kernel, invert
from askwise.surrogates.kernels.similarity import most_likely_similarity
from askwise.surrogates.training_set import Member, TrainingSet, saturation

# The cost is cubic, and with more labels than this the other members lead anyway.
MAX_ROWS = 2_500
_MACHINE_FOLDS = 4
_LIGHT_ANCHORS = 96


@dataclass(frozen=True, eq=False)
class KernelFit(Storable):
    kernel: Any  # a Kernel or a Similarity
    anchors: Any  # as the kernel takes them
    mean: Floats
    dual: Floats

    def __call__(self, inputs: Any) -> Floats:
        return np.asarray(self.kernel.times(inputs, self.anchors, self.dual) + self.dual.sum(axis=0) + self.mean)

    def thinned(self) -> Self:
        """For plain columns, return the fit with a few anchors and one component that best mimics this one."""
        if not isinstance(self.kernel, Kernel) or len(self.anchors) <= _LIGHT_ANCHORS:
            return self
        kernel = replace(self.kernel, components=(max(self.kernel.components, key=lambda part: part.variance),))
        basis = kernel(self.anchors, few := self.anchors[:_LIGHT_ANCHORS]) + 1
        dual = np.linalg.lstsq(basis, self(self.anchors) - self.mean, rcond=1e-6)[0]
        return replace(self, kernel=kernel, anchors=few, dual=dual)


class KernelSystem:
    """The solved system behind a fit, from which folds can be left out in closed form."""

    def __init__(self, training: TrainingSet, kernel: Any) -> None:
        seen = training.head(MAX_ROWS)
        anchors, mean = kernel.inputs(seen.features), seen.Y.mean(axis=0)
        # The added constant lets the mean be uncertain too.
        self._inverse, _ = invert(with_noise(kernel(anchors, anchors) + 1, kernel.noise, seen))
        self.fit = KernelFit(kernel, anchors, mean, self._inverse @ (seen.Y - mean))

    def out_of_fold(self, training: TrainingSet, folds: Positions) -> Floats:
        fit, scores, seen = self.fit, np.empty_like(training.Y), len(self._inverse)
        for fold in np.unique(folds):
            rows, rest = np.flatnonzero(folds[:seen] == fold), seen + np.flatnonzero(folds[seen:] == fold)
            errors = np.linalg.solve(self._inverse[np.ix_(rows, rows)], fit.dual[rows])
            scores[rows] = training.Y[rows] - errors
            if len(rest):
                without_fold = replace(fit, dual=fit.dual - self._inverse[:, rows] @ errors)
                scores[rest] = without_fold(fit.kernel.inputs(training.features)[rest])
        return scores

    def learning_exponent(self, training: TrainingSet, errors: Floats) -> float:
        """Return the power of the number of labels by which the error falls, from half of them to all folds but one."""
        training = training.head(2 * MAX_ROWS)
        halvings = [training.folds >> bit & 1 for bit in range(max(int(training.folds.max()).bit_length(), 1))]
        of_halves = [np.linalg.norm(self.out_of_fold(training, halves) - training.Y) for halves in halvings]
        return float(
            np.log((np.mean(of_halves) + 1e-9) / (np.linalg.norm(errors[: len(training)]) + 1e-9)) / np.log(1.75)
        )


@dataclass(frozen=True, eq=False)
class KernelRegression(Member):
    fit: KernelFit
    limits: tuple[float, float]
    sharpness: float | None  # for classes, the factor on the scores before their softmax
    learning_exponent: float = 0.0

    @classmethod
    def of(cls, training: TrainingSet, fit: KernelFit, out_of_fold_scores: Floats, exponent: float = 0.0) -> Self:
        sharpness = _best_sharpness(out_of_fold_scores, training.Y) if training.classify else None
        member = cls(out_of_fold_scores, fit, saturation(training.Y), sharpness, exponent)
        return replace(member, out_of_fold=member._outputs(out_of_fold_scores))

    def predict(self, features: Features) -> Floats:
        return self._outputs(self.fit(self.fit.kernel.inputs(features)))[None]

    def light(self) -> Self:
        return replace(self, fit=self.fit.thinned())

    def _outputs(self, scores: Floats) -> Floats:
        return softmax(self.sharpness * scores) if self.sharpness else np.clip(scores, *self.limits)


def fit_process(training: TrainingSet, is_trial: bool = False) -> KernelRegression:
    """A length scale per column. For numbers, a rough component is added to a smooth one, except in a quick trial."""
    smoothness, steps = ((True,), 10) if is_trial else ((False,), 15) if training.classify else ((True, False), 25)
    scales = len(smoothness) * (training.sources.max() + 1)
    return _with_kernel(training, most_likely_kernel(training, smoothness, steps), scales, is_trial)


def fit_similarity_process(training: TrainingSet) -> KernelRegression:
    kernel = most_likely_similarity(training)
    return _with_kernel(training, kernel, len(kernel.weights), is_trial=False)


def _with_kernel(training: TrainingSet, kernel: Any, settings: int, is_trial: bool) -> KernelRegression:
    system = KernelSystem(training, kernel)
    errors = system.out_of_fold(training, training.folds) - training.Y
    exponent = 0.0 if is_trial or training.classify else system.learning_exponent(training, errors)
    # The length scales have seen every label, so out-of-fold errors flatter: by more, the more scales there are.
    optimism = min(0.6 * settings / len(training), 0.2)
    return KernelRegression.of(training, system.fit, training.Y + errors * (1 + optimism), exponent)


def fit_kernel_machine(training: TrainingSet) -> KernelRegression:
    """Its kernel is flexible enough to memorise labels, so it is learned afresh for each part that is left out."""
    scores, parts = np.empty_like(training.Y), training.folds % _MACHINE_FOLDS
    for part in np.unique(parts):
        rest = training.take(parts != part)
        scores[parts == part] = KernelSystem(rest, gradient_kernel(rest)).fit(training.X[parts == part])
    return KernelRegression.of(training, KernelSystem(training, gradient_kernel(training)).fit, scores)


def _best_sharpness(scores: Floats, Y: Floats) -> float:
    """Return the factor on out-of-fold ``scores`` whose softmax best predicts the classes."""
    scores, Y, choices = scores[:MAX_ROWS], Y[:MAX_ROWS], np.geomspace(1, 40, 14)
    losses = [-np.log(np.vecdot(softmax(choice * scores), Y) + 1e-3).sum() for choice in choices]
    return float(choices[np.argmin(losses)])
