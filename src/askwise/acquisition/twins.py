"""Near-duplicates, which a search for the best rows puts last."""

import numpy as np

from askwise.core.types import Mask
from askwise.features.features import Features
from askwise.surrogates.kernels.matern import distances, median_distance
from askwise.surrogates.localisation import KernelSum

# As shares of the usual distance between rows. A search may close in on a labelled row.
_NEAR_PICKED, _NEAR_LABELLED = 0.03, 0.003


class Twins:
    """Near-duplicates are close in the features that matter, and the kernel can hardly tell them apart."""

    def __init__(self, features: Features, kernel: KernelSum, labelled: Features, pending: Features) -> None:
        self._features, self._kernel = features, kernel
        self._stretch = np.sqrt(kernel.relevance)
        self._stretch = self._stretch / median_distance(np.vstack([labelled.X[:400], features.X[:100]]) * self._stretch)
        self._placed = features.X * self._stretch
        self.held_back = self._near(labelled[:3_000], _NEAR_LABELLED) | self._near(pending, _NEAR_PICKED)

    def of_row(self, row: int) -> Mask:
        return self._near(self._features[row : row + 1], _NEAR_PICKED)

    def _near(self, others: Features, radius: float) -> Mask:
        close = distances(self._placed, others.X * self._stretch) < radius
        rows, columns = np.flatnonzero(close.any(axis=1)), np.flatnonzero(close.any(axis=0))
        if len(rows) and others.blocks:
            close[np.ix_(rows, columns)] &= (
                self._kernel(self._features[rows], others[columns]) > 0.98 * self._kernel.variance
            )
        return np.asarray(close.any(axis=1))
