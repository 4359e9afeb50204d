"""What a fitted surrogate believes about some points. Picks, intervals and requirements all read it here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr

from askwise.core.results import Forecast
from askwise.core.types import Floats, Positions, Values
from askwise.design.covariance import Covariance
from askwise.features.features import Features
from askwise.features.points import Points
from askwise.surrogates.calibration import ErrorBars, TemperatureScaling
from askwise.surrogates.localisation import Correlation
from askwise.surrogates.target_fit import TargetFit

Calibration: TypeAlias = ErrorBars | TemperatureScaling


def margin_uncertainty(probabilities: Floats) -> Floats:
    """Return ``(1 - margin)⁴``: one where the two likeliest classes tie, and zero where one is certain."""
    if probabilities.shape[1] == 1:
        return np.zeros(len(probabilities))
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.asarray(np.square(np.square(1 - first + second)))


def spread_of(target: TargetFit, mean: Floats, variance: Floats) -> Floats:
    """Take the margin for classes, and the variance for a number."""
    return margin_uncertainty(mean) if target.classify else variance[:, 0]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Lists have an entry for each target that has labels, and methods take a target's place among them.

    What is costly is worked out when it is first asked for.
    """

    points: Points
    targets: list[TargetFit]
    mean: list[Floats]  # rows x outputs, on the target's scale
    find_spread: Callable[[], list[Floats]]
    find_calibrations: Callable[[], list[Calibration]] | None  # None where a rough answer will do
    correlation: Correlation

    @cached_property
    def spread(self) -> Floats:
        """Targets x rows: the part of the error that labels could remove, in units that hold only within a target."""
        return np.array(self.find_spread())

    @property
    def slopes(self) -> Floats:
        """Targets x rows: how large an error of one on the scale is in the user's terms."""
        slopes = [target.scale.slope(mean[:, 0]) for target, mean in zip(self.targets, self.mean, strict=False)]
        return np.array(slopes or [np.ones(len(self.points))])

    def covariance(self, labelled: Features, pending: Features, rows: Positions | None = None) -> Covariance:
        """Return the covariance of the total spread, at these of the points, given the rows asked for."""
        rows = np.arange(len(self.points)) if rows is None else rows
        return self.correlation.localised(
            self.points.features[rows], total_spread(self.spread)[rows], labelled, pending
        )

    def variance(self, place: int) -> Floats:
        """Return the calibrated variance of a number's next measurement, on its scale."""
        if (bars := self._error_bars(place)) is None:
            return np.full(len(self.points), self.targets[place].typical_error ** 2)
        return bars.deviation(self.points.X, self.mean[place]) ** 2

    def probabilities(self, place: int) -> Floats:
        """Return rows x classes, calibrated."""
        scaling = self.find_calibrations and self.find_calibrations()[place]
        return scaling(self.mean[place]) if isinstance(scaling, TemperatureScaling) else self.mean[place]

    def chance_below(self, place: int, value: float) -> Floats:
        """Return the chance that a number's next measurement lies below this value, in the user's units."""
        scale, bars = self.targets[place].scale, self._error_bars(place)
        lead = scale.forward(scale.within_domain(np.array(value))) - self.mean[place][:, 0]
        deviations = lead / np.sqrt(np.maximum(self.variance(place), 1e-12))
        return np.asarray(ndtr(deviations) if bars is None else bars.share_below(deviations))

    def forecast(self, place: int, prediction: Values, level: float) -> Forecast:
        target, mean, nothing = self.targets[place], self.mean[place], np.empty((len(self.points), 0))
        unknown = np.where(self.points.unreadable | (len(target.rows) < 2), np.nan, 0)
        if (bars := self._error_bars(place)) is None:
            probabilities = np.where(self.points.unreadable[:, None], np.nan, self.probabilities(place))
            uncertainty = 1 - np.vecdot(probabilities, prediction[:, None] == target.classes)
            return Forecast(target.name, prediction, uncertainty + unknown, nothing, probabilities, target.classes)
        reach = (np.sqrt(self.variance(place)) + unknown)[:, None] * [-1, 1]
        uncertainty = np.ptp(target.scale.back(mean + reach), axis=1) / 2
        interval = target.scale.shown(mean + reach * bars.multiplier(level))
        return Forecast(target.name, prediction, uncertainty, interval, nothing, target.classes)

    def _error_bars(self, place: int) -> ErrorBars | None:
        bars = self.find_calibrations and self.find_calibrations()[place]
        return bars if isinstance(bars, ErrorBars) else None


def total_spread(spread: Floats) -> Floats:
    """Return one spread per row, in which every target counts alike."""
    return np.asarray(_over_mean(spread).mean(axis=0))


def error_costs(spread: Floats, slopes: Floats) -> Floats:
    """Return what an error at each row costs, since on a log scale large values have large errors."""
    return np.asarray(np.average(_over_mean(slopes) ** 2, axis=0, weights=_over_mean(spread) + 1e-9))


def _over_mean(values: Floats) -> Floats:
    means = values.mean(axis=1, keepdims=True)
    return np.asarray(values / np.where(means > 0, means, 1))
