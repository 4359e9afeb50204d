"""The scales on which a filter models its targets, chosen again as the labels grow."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Floats
from askwise.features.features import Features
from askwise.io.records import Storable
from askwise.surrogates.members.gaussian_process import fit_process
from askwise.surrogates.scale import Scale, choose_scale
from askwise.surrogates.training_set import FOLDS, TrainingSet

# A target that is less skewed and spans less gains little from a logarithm, and is not worth the trial fits.
_STRONG_SKEW, _WIDE_SPAN = 1.0, 10.0
# Two scales that correlate this well are not worth learning every label again for.
_ALIKE = 0.98
# To or from a logarithm, the error must fall by this factor.
_CLEARLY = 1.1
# The trial fits a Gaussian process, which gains about this much more from a mild skew's logarithm than a network does.
_MILD_SKEW_GAIN = 1.23
_TRIAL_ROWS = 256


@dataclass(frozen=True)
class TargetScales(Storable):
    """A scale for each column of rows x targets, or none at all while every target is modelled as it is."""

    scales: tuple[Scale, ...] = ()

    @property
    def logarithmic(self) -> list[int]:
        return [place for place, scale in enumerate(self.scales) if scale.origin is not None]

    def forward(self, Y: Floats) -> Floats:
        if not self.scales:
            return Y
        return np.column_stack([own.forward(_nearest_reached(own, y)) for own, y in zip(self.scales, Y.T, strict=True)])

    def back(self, modelled: Floats) -> Floats:
        if not self.scales:
            return modelled
        return np.column_stack([own.shown(values) for own, values in zip(self.scales, modelled.T, strict=True)])

    def covers(self, Y: Floats) -> bool:
        return all(_reaches(self.scales[at], Y[:, at]) for at in self.logarithmic)

    def interval(self, values: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Return the ends, in the user's units, of a reach on these scales about values in the user's units."""
        modelled = self.forward(values)
        return self.back(modelled - reach), self.back(modelled + reach)

    def half_width(self, values: Floats, reach: Floats) -> Floats:
        """Turn a standard deviation on these scales into one in the user's units."""
        if not self.scales:
            return reach
        low, high = self.interval(values, reach)
        return (high - low) / 2

    def chosen_again(self, Z: Floats, Y: Floats) -> "TargetScales":
        """Choose from rows in standard units and their labels. A scale that still serves is kept."""
        before = self.scales or (Scale(),) * Y.shape[1]
        chosen = TargetScales(tuple(_chosen(scale, Z, y) for scale, y in zip(before, Y.T, strict=True)))
        return chosen if chosen.logarithmic else TargetScales()


def _nearest_reached(scale: Scale, y: Floats) -> Floats:
    """Move values that the logarithm cannot take to the nearest that it can."""
    if scale.origin is None:
        return y
    return np.asarray(scale.sign * np.maximum(scale.sign * y, np.nextafter(scale.origin, np.inf)))


def _reaches(scale: Scale, y: Floats) -> bool:
    """Whether a model on this scale could predict each of these labels."""
    return bool(y.min() >= scale.floor and np.array_equal(_nearest_reached(scale, y), y))


def _may_gain(y: Floats) -> bool:
    """The gate prefers large labels, which can hide a skew, so a wide span counts as well."""
    low, high = np.quantile(y, [0.1, 0.9])
    skew, by_chance = abs(np.mean(Scale.standard(y).forward(y) ** 3)), 1.5 * (6 / len(y)) ** 0.5
    return bool(skew > _STRONG_SKEW + by_chance or (y.min() > 0 and high > _WIDE_SPAN * low))


def _chosen(before: Scale, Z: Floats, y: Floats) -> Scale:
    count = len(y)
    if before.origin is None and not _may_gain(y):
        return before
    order = generator(0, "scale").permutation(count)
    features = Features.of(Z[order].astype(np.float32))
    training = TrainingSet(features, y[order, None], np.ones(count), np.arange(count) % FOLDS, False, 0)
    scale = choose_scale(training)
    if scale.origin is None:
        return Scale()
    sizes = scale.sign * y
    if sizes.min() > 0 and abs(scale.origin) < np.median(sizes) / 3:
        # Labels nearer zero are yet to come, and only the plain logarithm can take them all and tell them apart.
        scale = replace(Scale.standard(y, 0.0, scale.sign), by_ratio=scale.by_ratio)
    # A simulator's smooth output may span orders of magnitude only because it passes near zero.
    margin = 1 / _CLEARLY if before.origin is None else _CLEARLY
    # Over orders of magnitude a few labels would make all of a squared error. Otherwise that is what counts.
    power, margin = (1, margin) if scale.by_ratio else (2, margin / _MILD_SKEW_GAIN)
    if _error(training, scale, power) > margin * _error(training, Scale.standard(y), power):
        return Scale()
    if _reaches(before, y) and np.corrcoef(before.forward(y), scale.forward(y))[0, 1] > _ALIKE:
        return before
    # The labels so far do not say how small later ones will be, so only zero can be a floor.
    return replace(scale, floor=min(scale.floor, 0.0))


def _error(training: TrainingSet, scale: Scale, power: int) -> float:
    """Return a Gaussian process's error out of fold, in the user's units."""
    trial = training.head(_TRIAL_ROWS)
    scaled = trial.on_scale(scale.forward)
    out_of_fold = np.clip(fit_process(scaled, is_trial=True).out_of_fold, scaled.Y.min(), scaled.Y.max())
    return float(np.mean(np.abs(scale.back(out_of_fold) - trial.Y) ** power) ** (1 / power))
