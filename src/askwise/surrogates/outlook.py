"""A fitted model's error, on average and after more labels."""

import numpy as np

from askwise.core.results import ErrorEstimate, Outlook
from askwise.core.types import Floats
from askwise.surrogates.calibration import ErrorBars
from askwise.surrogates.posterior import Posterior
from askwise.surrogates.surrogate import Fitted
from askwise.surrogates.target_fit import TargetFit

LEAST_LABELS = 10
# Out-of-fold errors flatter a little, since length scales and weights were chosen with all labels in view.
_SKILL_SCORE, _SKILL_SHARE = 2.5, 0.03


def estimate_error(fitted: Fitted, place: int, posterior: Posterior | None = None) -> ErrorEstimate:
    """Estimate a target's error on rows like the posterior's, or else on rows like the labelled ones."""
    target, out_of_fold = fitted.targets[place], fitted.out_of_fold[place]
    scale, Y = target.scale, target.labels
    if target.classify:
        measure, baseline = "error rate", 1 - Y.mean(axis=0).max()
        value = 1 - np.mean(out_of_fold.argmax(axis=1) == Y.argmax(axis=1))
        if posterior:
            probabilities = posterior.probabilities(place)
            value, baseline = 1 - probabilities.max(axis=1).mean(), 1 - probabilities.mean(axis=0).max()
    else:
        measure, baseline = "log RMSE" if scale.by_ratio else "RMSE", scale.judged(Y).std()
        value = np.sqrt(np.mean((scale.judged(out_of_fold) - scale.judged(Y)) ** 2))
        if posterior and isinstance(bars := fitted.calibrations[place], ErrorBars):
            here = scale.slope(posterior.mean[place][:, 0]) ** 2 * posterior.variance(place)
            there = (scale.slope(out_of_fold[: len(bars.labelled_deviation), 0]) * bars.labelled_deviation) ** 2
            value *= np.sqrt(here.mean() / (there.mean() or 1))
            baseline = np.hypot(scale.judged(posterior.mean[place]).std(), value)
    informative = _beats_the_average(Y, out_of_fold)
    return ErrorEstimate(target.name, measure, float(value), float(baseline), informative, posterior is not None)


def estimate_outlook(target: TargetFit, error: ErrorEstimate) -> Outlook | None:
    if target.kernel is None or (count := len(target.rows)) < LEAST_LABELS:
        return None
    measured = target.learning_exponent
    if target.classify:
        # Picked rows lie on the boundaries, so refits on fewer of them say little about the pool. The fall
        # from no model to this one, at one label a class, says more.
        fall = np.log(max(error.baseline, 1e-6) / max(error.value, 1e-6))
        measured = fall / np.log(max(count / len(target.classes), 2))
    exponent = float(np.clip(0.03 + 0.9 * measured, 0.02, 1.2 if target.classify else 0.8))
    return Outlook(error, count, exponent if error.informative else 0.0)


def _beats_the_average(Y: Floats, out_of_fold: Floats) -> bool:
    """Test whether out-of-fold predictions beat the labels' average by more than luck."""
    plain = np.sum((Y - Y.mean(axis=0)) ** 2, axis=1)
    gains = plain - np.sum((Y - out_of_fold) ** 2, axis=1)
    needed = max(_SKILL_SCORE * gains.std() / np.sqrt(len(gains)), _SKILL_SHARE * plain.mean())
    return bool(gains.mean() > min(needed, 0.5 * plain.mean()))
