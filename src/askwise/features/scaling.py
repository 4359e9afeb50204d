"""Putting numeric columns on one scale, so that no outlier or long tail sets the distances."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise.core.types import Floats
from askwise.io.records import Storable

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


@dataclass(frozen=True, eq=False)
class Scaler(Storable):
    """Shortens long tails, standardises, soft-clips, and fills missing values with the mean."""

    unit: Floats
    warps: list[tuple[int, float, float]]  # a column, and the origin and width of its arcsinh
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, matrix: Floats) -> Self:
        finite = np.isfinite(matrix)
        # A power of two changes no digit, and keeps squares and cubes from overflowing.
        unit = np.ldexp(1.0, -np.frexp(np.abs(np.where(finite, matrix, 0.0)).max(axis=0, initial=0))[1])
        sample = matrix[:: len(matrix) // _STATISTICS_ROWS + 1] * unit
        found = enumerate(_tail_warp(column[np.isfinite(column)]) for column in sample.T)
        warps = [(place, *warp) for place, warp in found if warp]
        warped = np.where(finite, _warped(matrix * unit, warps), 0.0)
        count = np.maximum(finite.sum(axis=0), 1)
        mean = warped.sum(axis=0) / count
        spread = np.sqrt((np.where(finite, warped - mean, 0.0) ** 2).sum(axis=0) / count)
        return cls(unit, warps, mean, np.where(spread > 1e-12 * np.abs(mean), spread, np.maximum(np.abs(mean), unit)))

    def __call__(self, matrix: Floats) -> Floats:
        scaled = _warped(matrix * self.unit, self.warps)
        scaled -= self.mean
        scaled /= _CLIP * self.spread
        clipped = _CLIP * np.tanh(np.clip(scaled, -20, 20).astype(np.float32))
        return np.nan_to_num(clipped, copy=False)


def _warped(matrix: Floats, warps: list[tuple[int, float, float]]) -> Floats:
    for place, origin, width in warps:
        matrix[:, place] = np.arcsinh((matrix[:, place] - origin) / width)
    return matrix
