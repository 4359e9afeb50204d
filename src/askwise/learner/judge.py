"""Everything that is said about one target's errors: per row, on average, and after more labels."""

from functools import cached_property

import numpy as np

from askwise.core.results import ErrorEstimate, Forecast, Outlook
from askwise.core.types import Floats, Values
from askwise.learner.calibration import ErrorBars, Sharpening
from askwise.learner.guide import Guide
from askwise.surrogates.scale import Scale

LEAST_LABELS = 10
# Held-out errors flatter a little, since length scales and weights were chosen with all labels in view.
_SKILL_SCORE, _SKILL_SHARE = 2.5, 0.03


class Judge:
    """``out_of_fold`` is on ``scale``, in the order of the guide's rows."""

    def __init__(self, guide: Guide, scale: Scale, out_of_fold: Floats) -> None:
        self._guide, self._scale, self._held_out = guide, scale, out_of_fold
        self._Y = scale.forward(guide.target.as_outputs()[guide.rows])
        self._classify = guide.training.classify

    @cached_property
    def error_bars(self) -> ErrorBars:
        training, process = self._guide.training, self._guide.blend.process
        relevance = process.kernel.relevance if process else np.ones(training.X.shape[1])
        is_own = self._held_out is self._guide.out_of_fold
        return ErrorBars(training, relevance, self._held_out, self._Y, self._guide.final_gain() if is_own else 1.0)

    @cached_property
    def probabilities(self) -> Sharpening:
        return Sharpening(self._held_out, self._Y)

    def forecast(self, X: Floats, outputs: Floats, prediction: Values, level: float) -> Forecast:
        target, nothing = self._guide.target, np.empty((len(X), 0))
        unknown = 0.0 if len(self._Y) > 1 else np.nan
        if self._classify:
            probabilities = self.probabilities(outputs)
            uncertainty = 1 - np.vecdot(probabilities, prediction[:, None] == target.classes)
            return Forecast(target.name, prediction, uncertainty + unknown, nothing, probabilities, target.classes)
        reach = (self.error_bars.deviation(X, outputs) + unknown)[:, None] * [-1, 1]
        uncertainty = np.ptp(self._scale.back(outputs + reach), axis=1) / 2
        interval = self._scale.shown(outputs + reach * self.error_bars.multiplier(level))
        return Forecast(target.name, prediction, uncertainty, interval, nothing, target.classes)

    def error(self, X: Floats | None = None, outputs: Floats | None = None) -> ErrorEstimate:
        """Estimate the error on rows like these, or else on rows like the labelled ones."""
        scale, Y = self._scale, self._Y
        if self._classify:
            measure, baseline = "error rate", 1 - Y.mean(axis=0).max()
            value = 1 - np.mean(self._held_out.argmax(axis=1) == Y.argmax(axis=1))
            if X is not None and outputs is not None:
                probabilities = self.probabilities(outputs)
                value, baseline = 1 - probabilities.max(axis=1).mean(), 1 - probabilities.mean(axis=0).max()
        else:
            measure, baseline = "log RMSE" if scale.by_ratio else "RMSE", scale.judged(Y).std()
            value = np.sqrt(np.mean((scale.judged(self._held_out) - scale.judged(Y)) ** 2))
            if X is not None and outputs is not None:
                here = scale.slope(outputs[:, 0]) * self.error_bars.deviation(X, outputs)
                there = self.error_bars.labelled_deviation
                there = there * scale.slope(self._held_out[: len(there), 0])
                value *= np.sqrt(np.mean(here**2) / (np.mean(there**2) or 1))
                baseline = np.hypot(scale.judged(outputs).std(), value)
        name = self._guide.target.name
        return ErrorEstimate(name, measure, float(value), float(baseline), self._is_informative(), X is not None)

    def outlook(self, X: Floats | None = None, outputs: Floats | None = None) -> Outlook | None:
        process, training = self._guide.blend.process, self._guide.training
        if process is None or len(training) < LEAST_LABELS:
            return None
        error = self.error(X, outputs)
        if self._classify:
            # Picked rows lie on the boundaries, so refits on fewer of them say little about the pool. The fall
            # from no model to this one, at one label a class, is the better guide.
            fall = np.log(max(error.baseline, 1e-6) / max(error.value, 1e-6))
            measured = fall / np.log(max(len(training) / self._Y.shape[1], 2))
        else:
            measured = process.learning_exponent
        exponent = float(np.clip(0.03 + 0.9 * measured, 0.02, 1.2 if self._classify else 0.8))
        return Outlook(error, len(training), exponent if error.informative else 0.0)

    def _is_informative(self) -> bool:
        """Test whether held-out predictions beat the labels' average by more than luck."""
        plain = np.sum((self._Y - self._Y.mean(axis=0)) ** 2, axis=1)
        gains = plain - np.sum((self._Y - self._held_out) ** 2, axis=1)
        needed = max(_SKILL_SCORE * gains.std() / np.sqrt(len(gains)), _SKILL_SHARE * plain.mean())
        return bool(gains.mean() > min(needed, 0.5 * plain.mean()))
