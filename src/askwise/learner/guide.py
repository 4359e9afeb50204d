"""askwise's own model of one target. It is the default model, and guides the picks for any other."""

import copy
from dataclasses import replace

import numpy as np

from askwise.core.seeds import child_seed, generator
from askwise.core.types import Floats, Positions, Task, Values
from askwise.data.shards import deal
from askwise.data.targets import Target
from askwise.features.points import Points
from askwise.surrogates.blend import Blend, can_learn, default_families
from askwise.surrogates.scale import Scale, choose_scale, mean_shift
from askwise.surrogates.training_set import TrainingSet

FOLDS = 8
# How far past the labels a prediction may go on a log scale, where a small overshoot is a large error.
_LOG_OVERSHOOT = 0.5


class Guide:
    """Outputs are on ``scale``, and ``rows`` says which of the labelled rows the training holds, in its order."""

    def __init__(
        self,
        points: Points,
        target: Target,
        groups: Positions,
        weights: Floats | None,
        sources: Positions,
        seed: int,
        full: bool,
    ) -> None:
        self.target, classify = target, target.task == "classification"
        weights = np.ones(len(points)) if weights is None else weights
        self.rows = rows = generator(seed, "order").permutation(np.flatnonzero(target.labelled & (weights > 0)))
        groups = groups[rows] if len(np.unique(groups[rows])) > 1 else np.arange(len(rows))
        folds = deal(groups, [target.take(rows)], min(FOLDS, len(np.unique(groups))), seed)
        Y, weights = target.as_outputs()[rows], weights[rows] / weights[rows].mean()
        points = points[rows]
        training = TrainingSet(
            points.X, Y, weights, folds, sources, classify, child_seed(seed, "lesson"), points.blocks
        )

        self.scale = Scale()
        if not classify:
            self.scale = choose_scale(training) if can_learn(training) else Scale.standard(Y)
        # Rounding lets a change of units, which moves only the last digits, give the very same model.
        self.training = training = replace(training, Y=np.round(self.scale.forward(Y) * 2**16) / 2**16)
        self.blend = Blend(training, default_families(training, full))
        self._shift = mean_shift(self.scale, self._bounded(self.blend.out_of_fold), training.Y)
        self.out_of_fold = self._bounded(self.blend.out_of_fold + self._shift)

    @staticmethod
    def seconds(shape: tuple[int, ...], outputs: int, full: bool) -> float:
        """Guess the time of a fit on a laptop, to within a factor of two or three."""
        rows, columns = shape
        return 0.5 + full * rows * (1 + columns / 25) * (1 + (outputs > 1) + outputs / 8) / 6_000

    def assess(self, X: Points, quick: bool = False) -> tuple[Floats, Floats]:
        """Return the prediction and the members' disagreement, each rows x outputs."""
        mean, variance = self.blend.screen(X) if quick else self.blend.assess(X)
        return self._bounded(mean + self._shift), variance

    def rough(self) -> "Guide":
        """Return a copy that is quick to send and to run, and has no rows."""
        light = copy.copy(self)
        light.blend, light.training = (
            self.blend.rough(),
            replace(self.training, X=np.empty((len(self.rows), 0)), blocks=()),
        )
        return light

    def final_gain(self) -> float:
        """Return the final model's error over the held-out one.

        Held-out predictions lack a fold of the labels. Members averaged over the folds gain about as much again.
        """
        if self.blend.process is None:
            return 1.0
        folds_gained = 2 - next(iter(self.blend.shares.values()))
        return float((1 - 1 / FOLDS) ** (folds_gained * np.clip(self.blend.process.learning_exponent, 0, 0.5)))

    def plain_scale(self) -> Scale:
        """Return the scale for a model that is fitted on the target as it is."""
        return self.scale if self.training.classify else Scale.standard(self.target.values[self.rows])

    def _bounded(self, outputs: Floats) -> Floats:
        if self.scale.origin is None or self.scale.by_ratio:
            return outputs
        return np.clip(outputs, self.training.Y.min() - _LOG_OVERSHOOT, self.training.Y.max() + _LOG_OVERSHOOT)


class GuideEstimator:
    """The default model as an estimator, so that it can be half-sampled like any other."""

    def __init__(self, sources: Positions, task: Task, seed: int) -> None:
        self._sources, self._task, self._seed = sources, task, seed

    def fit(self, X: Floats, y: Values, groups: Positions, sample_weight: Floats | None = None) -> None:
        classes, codes = np.unique(y, return_inverse=True)
        values = y if self._task == "regression" else codes.astype(float)
        target = Target("y", self._task, values, np.zeros(len(y), dtype=bool), classes)
        self._guide = Guide(Points(X), target, groups, sample_weight, self._sources, self._seed, full=True)

    def predict(self, X: Floats) -> Floats:
        return self._guide.scale.back(self._guide.assess(Points(X))[0])
