"""Error bars from the errors that a model made on rows just before it learned them."""

import numpy as np
from scipy.special import stdtrit

from askwise.core.types import Floats
from askwise.io.records import Stated

_WINDOW = 160
# The noise's weight beside the model's own variance, and the evidence that each needs. Less noise means
# narrower intervals on the rows that were never asked about, so it must be proved.
_NOISE_SHARES = np.array([2.0, 0.6, 0.15, 0.02])[:, None, None]
_PREFERENCE = np.array([0.0, 0.5, 2.0, 3.5])[:, None]


class RecentErrors(Stated):
    """A row's variance is the model's own plus some noise, times a factor. Arrays have a column per output."""

    FIELDS = ("count", "mean_square", "window")
    _fit: tuple[Floats, Floats] | None = None

    def __init__(self, outputs: int) -> None:
        self.count = 0
        self.mean_square = np.zeros(outputs)
        self.window = np.zeros((3, _WINDOW, outputs))  # squared errors, own variances, and the mean square then

    def add(self, errors: Floats, variances: Floats) -> None:
        for square, variance in zip(errors**2, variances, strict=True):
            before = np.where(self.mean_square > 0, self.mean_square, square)
            self.window[:, self.count % _WINDOW] = square, variance, before
            self.count += 1
            # The average forgets as the model improves, and one wild label cannot swamp it.
            self.mean_square = before + (np.minimum(square, 25 * before) - before) / min(3 + self.count / 4, 200)
        self._fit = None

    def deviation(self, variances: Floats) -> Floats:
        """Return the standard deviation of a new label, or NaN while too little is known."""
        if self.count < 2:
            return np.full_like(variances, np.nan)
        share, scores = self._fitted()
        return np.asarray(np.sqrt((variances + share * self.mean_square) * np.mean(scores**2, axis=0)))

    def multiplier(self, level: float) -> Floats:
        """Return how many deviations hold this share of new labels."""
        if self.count < 2:
            return np.ones_like(self.mean_square)
        scores = self._fitted()[1]
        count, rank = len(scores), int(np.ceil(level * (len(scores) + 1)))
        observed = scores[min(rank, count) - 1] / np.maximum(np.sqrt(np.mean(scores**2, axis=0)), 1e-300)
        return np.asarray(observed if rank <= count else np.maximum(observed, stdtrit(count, (1 + level) / 2)))

    def _fitted(self) -> tuple[Floats, Floats]:
        """Return the likeliest share of noise, and under it the errors in deviations, sorted."""
        if self._fit is None:
            squares, variances, levels = self.window[:, : self.count]
            expected = variances + _NOISE_SHARES * levels + 1e-300
            ratios = squares / expected
            # Laplace's likelihood, with its scale profiled out, is not ruled by a few large errors.
            misfit = len(squares) * np.log(np.sqrt(ratios).mean(axis=1) + 1e-300) + np.log(expected).sum(axis=1) / 2
            best = np.argmin(misfit + _PREFERENCE, axis=0)
            scores = np.sqrt(ratios[best, :, np.arange(len(best))].T)
            self._fit = _NOISE_SHARES[best, 0, 0], np.sort(scores, axis=0)
        return self._fit
