"""The scale on which a numeric target is modelled: its own, or a shifted logarithm chosen from the data."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.core.types import Floats
from askwise.io.records import Storable
from askwise.surrogates.kernels.likelihood import with_noise
from askwise.surrogates.kernels.matern import invert, plain_kernel
from askwise.surrogates.members.gaussian_process import fit_process
from askwise.surrogates.training_set import TrainingSet

_TRIAL_ROWS = 256
_LEAST_ROWS = 10
# A logarithm that spreads this wide spans orders of magnitude, and then only ratios mean anything.
_MAGNITUDES_SPREAD = 1.6


@dataclass(frozen=True)
class Scale(Storable):
    """``(f(y) - centre) / spread``, where f is the identity or ``log(sign * y - origin)``."""

    centre: float = 0.0
    spread: float = 1.0
    origin: float | None = None
    sign: float = 1.0
    floor: float = -np.inf
    by_ratio: bool = False  # errors are judged on the logarithm, and not in the user's units

    @classmethod
    def standard(cls, y: Floats, origin: float | None = None, sign: float = 1.0) -> "Scale":
        values = cls(origin=origin, sign=sign).forward(y)
        floor = y.min() / 10 if origin is not None and y.min() >= 0 else -np.inf
        return cls(float(values.mean()), float(values.std()) or 1.0, origin, sign, float(floor))

    def forward(self, y: Floats) -> Floats:
        values = y if self.origin is None else self.sign * np.log(self.sign * y - self.origin)
        return (values - self.centre) / self.spread

    def back(self, scaled: Floats) -> Floats:
        values = np.asarray(scaled, dtype=np.float64) * self.spread + self.centre
        return (
            values if self.origin is None else self.sign * (self.origin + np.exp(np.minimum(self.sign * values, 700)))
        )

    def shown(self, scaled: Floats) -> Floats:
        """Go back to the user's units, in which a skewed target that was always positive stays so."""
        return np.maximum(self.back(scaled), self.floor)

    def within_domain(self, y: Floats) -> Floats:
        """Move values that the logarithm cannot take to far out on its tail."""
        if self.origin is None:
            return y
        return np.where(self.sign * y > self.origin, y, self.back(np.array(-self.sign * 8.0)))

    def slope(self, scaled: Floats) -> Floats:
        """Return how large an error of one on this scale is, in the units in which errors are judged."""
        if self.origin is None or self.by_ratio:
            return np.full(np.shape(scaled), self.spread)
        return self.spread * (self.sign * self.back(scaled) - self.origin)

    def judged(self, scaled: Floats) -> Floats:
        """Return values in the units in which errors are judged."""
        return scaled * self.spread if self.by_ratio else self.back(scaled)

    def from_scale(self, other: "Scale", values: Floats) -> Floats:
        return values if other == self else self.forward(other.back(values))

    def describe(self, name: str) -> str | None:
        if self.origin is None:
            return None
        shift = np.format_float_positional(abs(self.origin), 3, fractional=False, trim="-")
        if self.sign > 0:
            return f"log({name} {'-' if self.origin > 0 else '+'} {shift})"
        return f"log({'-' * (self.origin > 0)}{shift} - {name})"


def choose_scale(training: TrainingSet) -> Scale:
    """Choose for the unscaled target in ``training``, in a way that no change of units or offset alters."""
    y = training.Y[:, 0]
    plain = Scale.standard(y)
    if len(np.unique(y)) < _LEAST_ROWS:
        return plain
    sign = 1.0 if np.mean(plain.forward(y) ** 3) >= 0 else -1.0
    lowest, trial = (sign * y).min(), training.head(_TRIAL_ROWS)
    above = sign * y - lowest
    # Ties at the lowest value would make an ever smaller shift ever more likely.
    smallest = above[above > 0].min() / 4 if np.sum(above == 0) < 3 else np.quantile(above[above > 0], 0.02) / 2
    shifts = np.geomspace(8 * plain.spread, min(smallest, plain.spread), 200)
    options = [plain, *(Scale.standard(y, float(lowest - shift), sign) for shift in shifts)]
    best = int(np.argmin(_negative_log_likelihood(trial, options)))
    if best == 0:
        return plain
    likeliest, shift = options[best], shifts[best - 1]
    # A pile of labels at the lowest value is likely under a logarithm only because that squeezes it.
    piled_up = np.mean(above == 0) > 0.2
    upper_spread = np.ptp(np.log(np.quantile(above + shift, [0.5, 0.87])))
    if not piled_up and min(likeliest.spread, upper_spread) > _MAGNITUDES_SPREAD:
        return replace(likeliest, by_ratio=True)
    finalists = [
        plain,
        Scale.standard(y, float(lowest - max(4 * shift, 0.1 * plain.spread)), sign),
        likeliest,
    ]
    # The error in the user's units is what counts, but a few large values make it noisy.
    scores = np.log([_out_of_fold_error(trial, scale) + 1e-300 for scale in finalists]) / 2
    return finalists[np.argmin(scores + (0 if piled_up else 0.25 * _negative_log_likelihood(trial, finalists)))]


def _negative_log_likelihood(training: TrainingSet, options: list[Scale]) -> Floats:
    """Return minus the log likelihood per row under a smooth Gaussian process, for each scale."""
    kernel, y = plain_kernel(training.X, True, 0.7, 0.003), training.Y[:, 0]
    inverse, _ = invert(with_noise(kernel(training.X, training.X) + 1, kernel.noise, training))
    scaled = np.array([scale.forward(y) for scale in options])
    stretch = [np.log(scale.slope(values)).mean() for scale, values in zip(options, scaled, strict=True)]
    handicap = [0.05 * (scale.origin is not None) for scale in options]
    return np.asarray(0.5 * np.log(np.vecdot(scaled @ inverse, scaled) + 1e-300) + stretch + handicap)


def _out_of_fold_error(training: TrainingSet, scale: Scale) -> float:
    scaled = replace(training, Y=scale.forward(training.Y))
    out_of_fold = fit_process(scaled, is_trial=True).out_of_fold
    out_of_fold = np.clip(out_of_fold, scaled.Y.min(), scaled.Y.max())
    return float(np.mean((scale.back(out_of_fold + mean_shift(scale, out_of_fold, scaled.Y)) - training.Y) ** 2))


def mean_shift(scale: Scale, out_of_fold: Floats, scaled: Floats) -> float:
    """Return what to add on a log scale so that predictions are means in the user's units, not medians."""
    if scale.origin is None or scale.by_ratio:
        return 0.0
    return float(scale.sign * np.log(scale.slope(scaled).sum() / scale.slope(out_of_fold).sum()) / scale.spread)
