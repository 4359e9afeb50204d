"""Localisation: each row's spread from the model, and the correlation between rows from a kernel.

A few refits give a good spread, but a low rank and no sign of regions that no label has reached.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from askwise.core.executor import chunks, map_threads
from askwise.core.seeds import generator
from askwise.core.types import Floats
from askwise.design.covariance import Covariance
from askwise.features.features import Features
from askwise.surrogates.kernels.matern import Kernel, plain_kernel
from askwise.surrogates.kernels.similarity import Similarity

MAX_CONDITIONING_ROWS = 1_500
LANDMARKS = 256
# The kernel's share of the variance makes blind spots count, where the model is sure and wrong.
_KERNEL_SHARE = 0.35


class KernelSum:
    """The sum of kernels or similarities, each scaled to a variance of one."""

    def __init__(self, kernels: Sequence[Any]) -> None:
        self._kernels = kernels
        self.variance, self.noise = float(len(kernels)), sum(kernel.noise / kernel.variance for kernel in kernels)
        self.relevance: Floats = np.mean([kernel.relevance for kernel in kernels], axis=0)

    def __call__(self, A: Features, B: Features) -> Floats:
        return np.asarray(reduce(np.add, (k(k.inputs(A), k.inputs(B)) / k.variance for k in self._kernels)))


class KernelSource:
    """A kernel's covariance given the labelled rows, as a factor in a basis fixed by the landmarks."""

    def __init__(self, kernel: KernelSum, labelled: Features, landmarks: Features) -> None:
        self._kernel, self._known = kernel, min(len(labelled), MAX_CONDITIONING_ROWS)
        self._anchors = Features.join([labelled[: self._known], landmarks])
        rounding = 3e-4 if landmarks.blocks else 1e-5
        # In one Cholesky factor, the landmarks' columns hold what the labelled rows leave unexplained.
        jitter = np.where(np.arange(len(self._anchors)) < self._known, kernel.noise, 0) + rounding * kernel.variance
        root = np.linalg.cholesky(kernel(self._anchors, self._anchors) + np.diag(jitter))
        self._whitening = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False).T

    def variance(self, X: Features) -> Floats:
        factor, residual = self._parts(X)
        return np.asarray(np.vecdot(factor, factor) + residual)

    def covariance(self, X: Features) -> Covariance:
        factor, residual = self._parts(X)
        return Covariance(factor, self._kernel.noise, residual)

    def _parts(self, X: Features) -> tuple[Floats, Floats]:
        def of_chunk(rows: slice) -> tuple[Floats, Floats]:
            whitened = self._kernel(X[rows], self._anchors) @ self._whitening
            return whitened[:, self._known :], self._kernel.variance - np.vecdot(whitened, whitened)

        factor, residual = map(np.concatenate, zip(*map_threads(of_chunk, chunks(len(X), 256)), strict=True))
        return factor, np.maximum(residual, 1e-9 * self._kernel.variance)


def with_variance(covariance: Covariance, variance: Floats, noise: Floats | float) -> Covariance:
    """Keep the correlations of a covariance with one output, and give each row another variance."""
    ratio = variance / covariance.variance()
    return Covariance(covariance.factor * np.sqrt(ratio)[:, None], noise, covariance.residual[:, 0] * ratio)


@dataclass(frozen=True, eq=False)
class Correlation:
    """How a surrogate's errors at different rows go together."""

    kernels: Sequence[Kernel | Similarity]  # those that the labels taught
    classify: bool
    seed: int
    most_kernel_share: float = 1.0

    def kernel(self, features: Features) -> KernelSum:
        if self.kernels and (features.blocks or not self.classify):
            return KernelSum(self.kernels)
        if features.blocks:
            return KernelSum([Similarity.even(features)])
        sample = features.X[generator(self.seed, "kernel").permutation(len(features))[:500]]
        return KernelSum([plain_kernel(sample, not self.classify, 1.0 if self.classify else 0.3, noise=0.01)])

    def given(
        self, features: Features, labelled: Features, pending: Features, landmarks: Features, rng: np.random.Generator
    ) -> tuple[Covariance, Floats]:
        """Return the kernel's covariance given the rows asked for, and the share of it that pending rows leave."""
        # Pending rows count as labelled, since the update needs no label.
        pending = pending[rng.permutation(len(pending))]
        labelled, kernel = labelled[rng.permutation(len(labelled))], self.kernel(features)
        covariance = KernelSource(kernel, Features.join([pending, labelled]), landmarks).covariance(features)
        if not len(pending):
            return covariance, np.ones(len(features))
        before = KernelSource(kernel, labelled, features[:0]).variance(features)
        return covariance, np.minimum(covariance.variance() / before, 1)

    def localised(self, features: Features, spread: Floats, labelled: Features, pending: Features) -> Covariance:
        """Return a covariance with the kernel's correlations, whose variance follows the ``spread``."""
        rng, count = generator(self.seed, "landmarks"), len(features)
        appeal = (spread**0.25 if self.classify else 0) + np.full(count, 1e-3)
        landmarks = rng.choice(count, min(LANDMARKS, count), replace=False, p=appeal / appeal.sum())
        covariance, left = self.given(features, labelled, pending, features[landmarks], rng)
        if not (spread := spread * left).any():
            return covariance
        share = min(4 / (4 + len(labelled)) if self.classify else _KERNEL_SHARE, self.most_kernel_share)
        unexplained = covariance.variance()
        variance = (1 - share) * spread / spread.mean() + share * unexplained / unexplained.mean()
        return with_variance(covariance, variance, 0.3 if self.classify else 0.15 + 0.35 * variance)
