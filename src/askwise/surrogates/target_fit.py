"""What any fitted surrogate knows of one target."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise.core.types import Floats, Positions, Values
from askwise.io.records import Storable
from askwise.surrogates.kernels.matern import Kernel
from askwise.surrogates.kernels.similarity import Similarity
from askwise.surrogates.scale import Scale


@dataclass(frozen=True, eq=False)
class TargetFit(Storable):
    name: str
    classes: Values  # none for a number
    scale: Scale  # on which the surrogate gives its outputs
    rows: Positions  # the labelled points that were learned from, in the order of the next three
    folds: Positions
    labels: Floats  # rows x outputs, on the scale
    out_of_fold: Floats  # the same, as predicted by fits that did not see the row
    kernel: Kernel | Similarity | None  # how rows resemble each other; None while the labels say too little
    learning_exponent: float = 0.0  # the power of the number of labels by which a number's error falls
    error_ratio: float = 1.0  # the final model's error over the out-of-fold one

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
