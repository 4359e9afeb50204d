"""Standard units for a stream, whose later rows may lie far from those that set the scales."""

from dataclasses import dataclass

import numpy as np

from askwise.core.types import Floats
from askwise.io.records import Storable

_BULK = 3.0


@dataclass(frozen=True, eq=False)
class Units(Storable):
    """With ``tame``, values beyond three deviations grow only as a logarithm. NaN becomes the centre."""

    centre: Floats
    spread: Floats
    tame: bool = False

    @classmethod
    def unchanged(cls) -> "Units":
        return cls(np.zeros(1), np.ones(1))

    @classmethod
    def of(cls, values: Floats, tame: bool = False) -> "Units":
        known = ~np.isnan(values)
        counts = np.maximum(known.sum(axis=0), 1)
        ordered = np.sort(values, axis=0)
        middle = np.nan_to_num(ordered[(counts - 1) // 2, np.arange(values.shape[1])])
        offsets = np.where(known, values - middle, 0.0)
        # Dividing by the largest keeps the squares from overflowing.
        largest = np.maximum(np.abs(offsets).max(axis=0), 1e-300)
        offsets /= largest
        shift, squares, others = offsets.sum(axis=0) / counts, np.sum(offsets**2, axis=0), np.sum(offsets != 0, axis=0)
        # A column that is mostly one value is scaled like a flag, or its rare values would loom large.
        variance = np.where(2 * others < counts, squares / np.maximum(4 * others, 1), squares / counts - shift**2)
        spread = np.sqrt(variance) * largest
        typical = np.median(spread[others > 0]) if others.any() else 1.0
        return cls(middle + shift * largest, np.where(others, spread, np.where(middle, np.abs(middle), typical)), tame)

    def __call__(self, values: Floats) -> Floats:
        scaled = values.reshape(len(values), -1) - self.centre if values.ndim > 2 else values - self.centre
        scaled /= self.spread
        scaled[np.isnan(scaled)] = 0
        if self.tame and (far := np.abs(scaled) > _BULK).any():
            scaled[far] = np.copysign(_BULK + np.log1p(np.abs(scaled[far]) - _BULK), scaled[far])
        return scaled.reshape(values.shape)

    def back(self, scaled: Floats) -> Floats:
        return scaled * self.spread + self.centre
