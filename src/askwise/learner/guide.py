"""askwise's own model of one target. It is the default model, and guides the picks for any other."""

from dataclasses import replace

import numpy as np

from askwise.core.seeds import child_seed, generator
from askwise.core.types import Floats, Positions
from askwise.data.shards import deal
from askwise.data.targets import Target
from askwise.models.blend import Blend, can_learn, default_families
from askwise.models.lesson import Lesson
from askwise.models.scale import Scale, choose_scale, mean_shift

FOLDS = 8
# How far past the labels a prediction may go, in their standard deviations. It matters on a log scale.
_LOG_OVERSHOOT = 0.5


class Guide:
    """Outputs are on ``scale``, and ``rows`` says which of the labelled rows the lesson holds, in its order."""

    def __init__(
        self,
        X: Floats,
        target: Target,
        groups: Positions,
        weights: Floats | None,
        sources: Positions,
        seed: int,
        full: bool,
    ) -> None:
        self.target, classify = target, target.task == "classification"
        weights = np.ones(len(X)) if weights is None else weights
        self.rows = rows = generator(seed, "order").permutation(np.flatnonzero(target.labelled & (weights > 0)))
        groups = groups[rows] if len(np.unique(groups[rows])) > 1 else np.arange(len(rows))
        folds = deal(groups, [target.take(rows)], min(FOLDS, len(np.unique(groups))), seed)
        Y, weights = target.as_outputs()[rows], weights[rows] / weights[rows].mean()
        lesson = Lesson(X[rows], Y, weights, folds, sources, classify, child_seed(seed, "lesson"))

        self.scale = Scale()
        if not classify:
            self.scale = choose_scale(lesson) if can_learn(lesson) else Scale.standard(Y)
        # Rounding lets a change of units, which moves only the last digits, give the very same model.
        self.lesson = lesson = replace(lesson, Y=np.round(self.scale.forward(Y) * 2**16) / 2**16)
        self.blend = Blend(lesson, default_families(lesson) if full else ["Gaussian process"])
        self._shift = mean_shift(self.scale, self._bounded(self.blend.held_out), lesson.Y)
        self.held_out = self._bounded(self.blend.held_out + self._shift)

    @staticmethod
    def seconds(shape: tuple[int, ...], outputs: int, full: bool) -> float:
        """Guess the time of a fit on a laptop, to within a factor of two or three."""
        rows, columns = shape
        return 0.5 + full * rows * (1 + columns / 25) * (1 + (outputs > 1) + outputs / 8) / 6_000

    def assess(self, X: Floats, quick: bool = False) -> tuple[Floats, Floats]:
        """Return the prediction and the members' disagreement, each rows x outputs."""
        mean, variance = self.blend.screen(X) if quick else self.blend.assess(X)
        return self._bounded(mean + self._shift), variance

    def _bounded(self, outputs: Floats) -> Floats:
        if self.scale.origin is None:
            return outputs
        return np.clip(outputs, self.lesson.Y.min() - _LOG_OVERSHOOT, self.lesson.Y.max() + _LOG_OVERSHOOT)
