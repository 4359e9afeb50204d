"""Matérn kernels on stretched features."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from askwise.core.executor import chunks
from askwise.core.types import Floats
from askwise.features.features import Features
from askwise.io.records import Storable

_CACHED_VALUES = 2**15
# A row's squared distance from itself is rounding, whose root would show in a prediction's eighth digit.
_SAME_ROW = 1e-13


def distances(A: Floats, B: Floats) -> Floats:
    squares = _from(A) @ _to(B)
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))


# Two extra columns on each side let one product give the whole of |a|² + |b|² - 2ab.
def _from(A: Floats) -> Floats:
    return np.column_stack([A, np.vecdot(A, A), np.ones(len(A), dtype=A.dtype)])


def _to(B: Floats) -> Floats:
    return np.column_stack([-2 * B, np.ones(len(B), dtype=B.dtype), np.vecdot(B, B)]).T


def median_distance(X: Floats) -> float:
    apart = distances(X[:500].astype(float), X[:500].astype(float))
    apart = apart[apart > 1e-5]
    return float(np.median(apart)) if apart.size else 1.0


def matern(r: Floats, smooth: bool) -> Floats:
    """Return the Matérn kernel of order 5/2 if ``smooth``, and else of order 1/2."""
    decay = np.negative(r)
    np.exp(decay, out=decay)
    if smooth:
        polynomial = r * (1 / 3)
        polynomial += 1
        polynomial *= r
        polynomial += 1
        decay *= polynomial
    return decay


def matern_slope(r: Floats, smooth: bool) -> Floats:
    """Return minus the kernel's derivative, over ``r``."""
    decay = np.exp(-r)
    decay *= (1 + r) / 3 if smooth else (r > 1e-3) / np.maximum(r, 1e-3)
    return decay


@dataclass(frozen=True, eq=False)
class Component(Storable):
    stretch: Floats  # one factor per feature, or a matrix
    smooth: bool
    variance: float = 1.0

    def place(self, X: Floats) -> Floats:
        return X * self.stretch if self.stretch.ndim == 1 else X @ self.stretch


@dataclass(frozen=True, eq=False)
class Kernel(Storable):
    """A sum of components, and the variance of a label's noise on the same scale."""

    components: tuple[Component, ...]
    noise: float

    def __call__(self, A: Floats, B: Floats) -> Floats:
        total = np.zeros((len(A), len(B)))
        for part in self.components:
            values = matern(distances(part.place(A), part.place(B)), part.smooth)
            values *= part.variance
            total += values
        return total

    def inputs(self, features: Features) -> Floats:
        return features.X

    def times(self, A: Floats, B: Floats, weights: Floats) -> Floats:
        """Return ``kernel(A, B) @ weights``, in parts that stay in the cache."""
        total = np.zeros((len(A), weights.shape[1]))
        for part in self.components:
            left, right, scaled = (
                _from(part.place(A)),
                np.ascontiguousarray(_to(part.place(B))),
                part.variance * weights,
            )
            for rows in chunks(len(A), _CACHED_VALUES // len(B)):
                squares = left[rows] @ right
                apart = np.sqrt(np.maximum(squares, _SAME_ROW, out=squares), out=squares)
                total[rows] += matern(apart, part.smooth) @ scaled
        return total

    @property
    def variance(self) -> float:
        return sum(part.variance for part in self.components)

    @property
    def relevance(self) -> Floats:
        """Return how much each feature moves the kernel, with a mean square of one."""
        stretches = [np.atleast_2d(part.stretch.T) for part in self.components]
        squares = sum(part.variance * (s**2).sum(axis=0) for part, s in zip(self.components, stretches, strict=True))
        return np.asarray(np.sqrt(squares / np.mean(squares)))


def plain_kernel(X: Floats, smooth: bool, reach: float, noise: float) -> Kernel:
    """Treat all features alike, with a length scale of ``reach`` times the median distance."""
    return Kernel((Component(np.full(X.shape[1], 1 / (reach * median_distance(X))), smooth),), noise)


def invert(matrix: Floats) -> tuple[Floats, float]:
    """Return the inverse of a positive definite matrix, which is overwritten, and its log determinant."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
    log_determinant = 2 * float(np.log(lower.diagonal()).sum())
    half = lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    inverse = np.add(half, half.T, order="C")
    inverse[np.diag_indices_from(inverse)] /= 2
    return inverse, log_determinant
