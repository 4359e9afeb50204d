"""Localisation: each row's spread from the model, and the correlation between rows from a kernel.

A few refits give a good spread, but a low rank and no sign of regions that no label has reached.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg import solve_triangular

from askwise.core.executor import chunks, map_threads
from askwise.core.types import Floats
from askwise.design.covariance import Covariance
from askwise.features.points import Points
from askwise.surrogates.kernels.matern import Kernel
from askwise.surrogates.kernels.similarity import Similarity

MAX_CONDITIONING_ROWS = 1_500


class PointKernel:
    """The sum of kernels, on points or on their narrow matrix, each scaled to a variance of one."""

    def __init__(self, kernels: Sequence[Kernel | Similarity]) -> None:
        self._kernels = kernels
        self.variance, self.noise = float(len(kernels)), sum(kernel.noise / kernel.variance for kernel in kernels)
        self.relevance: Floats = np.mean([kernel.relevance for kernel in kernels], axis=0)

    def __call__(self, A: Points, B: Points) -> Floats:
        parts = ((k(A.X, B.X) if isinstance(k, Kernel) else k(A, B)) / k.variance for k in self._kernels)
        return np.asarray(reduce(np.add, parts))


class KernelSource:
    """A kernel's covariance given the labelled rows, as a factor in a basis fixed by the landmarks."""

    def __init__(self, kernel: PointKernel, labelled: Points, landmarks: Points) -> None:
        self._kernel, self._known = kernel, min(len(labelled), MAX_CONDITIONING_ROWS)
        self._anchors = Points.join([labelled[: self._known], landmarks])
        rounding = 3e-4 if landmarks.blocks else 1e-5
        # In one Cholesky factor, the landmarks' columns hold what the labelled rows leave unexplained.
        jitter = np.where(np.arange(len(self._anchors)) < self._known, kernel.noise, 0) + rounding * kernel.variance
        root = np.linalg.cholesky(kernel(self._anchors, self._anchors) + np.diag(jitter))
        self._whitening = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False).T

    def variance(self, X: Points) -> Floats:
        factor, residual = self._parts(X)
        return np.asarray(np.vecdot(factor, factor) + residual)

    def covariance(self, X: Points) -> Covariance:
        factor, residual = self._parts(X)
        return Covariance(factor, self._kernel.noise, residual)

    def _parts(self, X: Points) -> tuple[Floats, Floats]:
        def of_chunk(rows: slice) -> tuple[Floats, Floats]:
            whitened = self._kernel(X[rows], self._anchors) @ self._whitening
            return whitened[:, self._known :], self._kernel.variance - np.vecdot(whitened, whitened)

        factor, residual = map(np.concatenate, zip(*map_threads(of_chunk, chunks(len(X), 256)), strict=True))
        return factor, np.maximum(residual, 1e-9 * self._kernel.variance)


def with_variance(covariance: Covariance, variance: Floats, noise: Floats | float) -> Covariance:
    """Keep the correlations of a covariance with one output, and give each row another variance."""
    ratio = variance / covariance.variance()
    return Covariance(covariance.factor * np.sqrt(ratio)[:, None], noise, covariance.residual[:, 0] * ratio)
