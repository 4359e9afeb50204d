"""What any fitted surrogate knows of one target."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise.core.types import Floats, Positions, Values
from askwise.data.observations import Observations
from askwise.features.features import Features
from askwise.io.records import Storable
from askwise.surrogates.kernels.matern import Kernel
from askwise.surrogates.kernels.similarity import Similarity
from askwise.surrogates.scale import Scale, choose_scale
from askwise.surrogates.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class TargetFit(Storable):
    name: str
    classes: Values  # none for a number
    scale: Scale  # on which the surrogate gives its outputs
    rows: Positions  # the labelled points that were learned from, in the order of the next three
    folds: Positions
    labels: Floats  # rows x outputs, on the scale
    out_of_fold: Floats  # the same, as predicted by fits that did not see the row
    can_learn: bool  # whether there are enough labels, and they and their rows differ
    kernel: Kernel | Similarity | None = None  # how rows resemble each other, if the surrogate learns that
    learning_exponent: float = 0.0  # the power of the number of labels by which a number's error falls
    error_ratio: float = 1.0  # the final model's error over the out-of-fold one

    @classmethod
    def start(cls, features: Features, target: Observations, seed: int) -> tuple[Self, TrainingSet]:
        """Choose the folds and the scale. Return a fit that has no ``out_of_fold`` yet, and the set to learn."""
        given, rows = TrainingSet.of(features, target, seed)
        scale = Scale() if target.classify else choose_scale(given) if given.can_learn else Scale.standard(given.Y)
        labels, training = scale.forward(given.Y), given.on_scale(scale.forward)
        fit = cls(target.name, target.classes, scale, rows, given.folds, labels, labels * np.nan, training.can_learn)
        return fit, training

    @property
    def classify(self) -> bool:
        return len(self.classes) > 0

    @property
    def typical_error(self) -> float:
        return max(float(np.sqrt(np.mean((self.out_of_fold - self.labels) ** 2))), 1e-6)

    def for_another_model(self, scale: Scale) -> Self:
        """Lend the folds and the kernel to a model whose outputs are on ``scale``."""
        labels, out_of_fold = (scale.from_scale(self.scale, values) for values in (self.labels, self.out_of_fold))
        return replace(self, scale=scale, labels=labels, out_of_fold=out_of_fold, error_ratio=1.0)
