"""Kernel regression, as two members of the blend. Classes are fitted as columns of 0 and 1."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from askwise.core.types import Floats, Positions
from askwise.surrogates.kernels.likelihood import gradient_kernel, most_likely_kernel, with_noise
from askwise.surrogates.kernels.matern import Kernel, invert
from askwise.surrogates.training_set import Member, TrainingSet, saturation, softmax

# The cost is cubic, and with more labels than this the other members lead anyway.
MAX_ROWS = 2_500
_MACHINE_FOLDS = 4
_ROUGH_ANCHORS = 96


class KernelFit:
    def __init__(self, training: TrainingSet, kernel: Kernel) -> None:
        seen = training.head(MAX_ROWS)
        self._kernel, self._X, self._mean = kernel, seen.X, seen.Y.mean(axis=0)
        # The added constant lets the mean be uncertain too.
        self._inverse, _ = invert(with_noise(kernel(seen.X, seen.X) + 1, kernel.noise, seen))
        self._dual = self._inverse @ (seen.Y - self._mean)

    def __call__(self, X: Floats, dual: Floats | None = None) -> Floats:
        dual = self._dual if dual is None else dual
        return np.asarray(self._kernel.times(X, self._X, dual) + dual.sum(axis=0) + self._mean)

    def rough(self) -> "KernelFit":
        """Return a copy that can only predict: for plain columns, from the few anchors that best mimic it."""
        light = copy.copy(self)
        del light._inverse
        if isinstance(self._X, np.ndarray) and len(self._X) > _ROUGH_ANCHORS:
            light._X = self._X[:_ROUGH_ANCHORS]
            basis = self._kernel(self._X, light._X) + 1
            light._dual = np.linalg.lstsq(basis, self(self._X) - self._mean, rcond=1e-6)[0]
        return light

    def out_of_fold(self, training: TrainingSet, folds: Positions) -> Floats:
        """Predict each fold as if it had been left out, in closed form."""
        scores, seen = np.empty_like(training.Y), len(self._X)
        for fold in np.unique(folds):
            rows, rest = np.flatnonzero(folds[:seen] == fold), seen + np.flatnonzero(folds[seen:] == fold)
            errors = np.linalg.solve(self._inverse[np.ix_(rows, rows)], self._dual[rows])
            scores[rows] = training.Y[rows] - errors
            if len(rest):
                scores[rest] = self(training.X[rest], self._dual - self._inverse[:, rows] @ errors)
        return scores


class _KernelMember:
    def __init__(self, training: TrainingSet, fit: KernelFit, held_out_scores: Floats) -> None:
        self._fit, self._limits = fit, saturation(training.Y)
        self._sharpness = _best_sharpness(held_out_scores, training.Y) if training.classify else None
        self.out_of_fold = self._outputs(held_out_scores)

    def __call__(self, X: Floats) -> Floats:
        return self._outputs(self._fit(X))[None]

    def _outputs(self, scores: Floats) -> Floats:
        return softmax(self._sharpness * scores) if self._sharpness else np.clip(scores, *self._limits)


class GaussianProcess(_KernelMember):
    """A length scale per column. For numbers, a rough component is added to a smooth one."""

    def __init__(self, training: TrainingSet, smoothness: tuple[bool, ...], steps: int) -> None:
        scales = len(smoothness) * (training.sources.max() + 1)
        self._fit_kernel(training, most_likely_kernel(training, smoothness, steps), scales)

    def _fit_kernel(self, training: TrainingSet, kernel: Any, settings: int) -> None:
        self.kernel = kernel
        fit = KernelFit(training, self.kernel)
        errors = fit.out_of_fold(training, training.folds) - training.Y
        self._training, self._error = training.head(2 * MAX_ROWS), float(np.linalg.norm(errors[: 2 * MAX_ROWS]))
        # The length scales have seen every label, so held-out errors flatter: by more, the more scales there are.
        optimism = min(0.6 * settings / len(training), 0.2)
        _KernelMember.__init__(self, training, fit, training.Y + errors * (1 + optimism))

    def rough(self) -> Member:
        light = copy.copy(self)
        light._fit = self._fit.rough()
        del light._training
        return light

    @cached_property
    def learning_exponent(self) -> float:
        """The power of the number of labels by which the error falls, from half of them to all folds but one."""
        halvings = [
            self._training.folds >> bit & 1 for bit in range(max(int(self._training.folds.max()).bit_length(), 1))
        ]
        errors = [
            np.linalg.norm(self._fit.out_of_fold(self._training, halves) - self._training.Y) for halves in halvings
        ]
        return float(np.log((np.mean(errors) + 1e-9) / (self._error + 1e-9)) / np.log(1.75))


class KernelMachine(_KernelMember):
    """Its kernel is flexible enough to memorise labels, so it is learned afresh for each held-out part."""

    def __init__(self, training: TrainingSet) -> None:
        scores, parts = np.empty_like(training.Y), training.folds % _MACHINE_FOLDS
        for part in np.unique(parts):
            rest = training.take(parts != part)
            scores[parts == part] = KernelFit(rest, gradient_kernel(rest))(training.X[parts == part])
        super().__init__(training, KernelFit(training, gradient_kernel(training)), scores)


def _best_sharpness(scores: Floats, Y: Floats) -> float:
    """Return the factor on held-out ``scores`` whose softmax best predicts the classes."""
    scores, Y, choices = scores[:MAX_ROWS], Y[:MAX_ROWS], np.geomspace(1, 40, 14)
    losses = [-np.log(np.vecdot(softmax(choice * scores), Y) + 1e-3).sum() for choice in choices]
    return float(choices[np.argmin(losses)])
