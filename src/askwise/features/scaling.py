"""Putting numeric columns on one scale, so that no outlier or long tail sets the distances."""

import numpy as np

from askwise.core.types import Floats

_CLIP = 5.0
_SKEWED = 0.6
_SOFTNESS = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_STATISTICS_ROWS = 4_000


def _skewness(values: Floats) -> float:
    centred = values - values.mean()
    return float(np.mean(centred * centred * centred) / np.mean(centred * centred) ** 1.5)


def _tail_warp(values: Floats) -> tuple[float, float] | None:
    """Return the origin and width of an ``arcsinh`` that shortens a long tail, if there is one."""
    distinct, counts = np.unique(values, return_counts=True)
    # In a column that is mostly one value, the rare others are the signal and not a tail.
    if len(distinct) <= 2 or counts.max() >= len(values) / 2:
        return None
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    spread, bulk = values.std(), (high - low) / 2.56
    if median - distinct[0] > 20 * bulk > 0:
        return median, 2 * bulk
    best, least = None, _skewness(values)
    if least > _SKEWED and counts[0] < len(values) / 5:
        for softness in _SOFTNESS:
            width = softness * min(spread, 4 * bulk or spread)
            skewness = abs(_skewness(np.arcsinh((values - distinct[0]) / width + 1)))
            if skewness < least - 0.1:
                best, least = (distinct[0] - width, width), skewness
    return best


class Scaler:
    """Shortens long tails, standardises, soft-clips, and fills missing values with the mean."""

    def __init__(self, matrix: Floats) -> None:
        finite = np.isfinite(matrix)
        # A power of two changes no digit, and keeps squares and cubes from overflowing.
        self._unit = np.ldexp(1.0, -np.frexp(np.abs(np.where(finite, matrix, 0.0)).max(axis=0, initial=0))[1])
        self._warps = {}
        sample = matrix[:: len(matrix) // _STATISTICS_ROWS + 1] * self._unit
        for place, column in enumerate(sample.T):
            if warp := _tail_warp(column[np.isfinite(column)]):
                self._warps[place] = warp
        warped = np.where(finite, self._warped(matrix), 0.0)
        count = np.maximum(finite.sum(axis=0), 1)
        self._mean = warped.sum(axis=0) / count
        spread = np.sqrt((np.where(finite, warped - self._mean, 0.0) ** 2).sum(axis=0) / count)
        self._spread = np.where(spread > 1e-12 * np.abs(self._mean), spread, np.maximum(np.abs(self._mean), self._unit))

    def __call__(self, matrix: Floats) -> Floats:
        scaled = self._warped(matrix)
        scaled -= self._mean
        scaled /= _CLIP * self._spread
        clipped = _CLIP * np.tanh(np.clip(scaled, -20, 20).astype(np.float32))
        return np.nan_to_num(clipped, copy=False)

    def _warped(self, matrix: Floats) -> Floats:
        warped = matrix * self._unit
        for place, (origin, width) in self._warps.items():
            warped[:, place] = np.arcsinh((warped[:, place] - origin) / width)
        return np.asarray(warped)
