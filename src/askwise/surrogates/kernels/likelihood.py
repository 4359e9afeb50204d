"""Two ways to learn a kernel from the labels: by marginal likelihood, and from the fit's own gradients."""

import numpy as np
from scipy.optimize import minimize

from askwise.core.types import Floats
from askwise.surrogates.kernels.matern import Component, Kernel, distances, invert, matern, matern_slope, plain_kernel
from askwise.surrogates.training_set import TrainingSet

LEARNING_ROWS = 512
_JITTER = 1e-6
# Priors on the logarithms: how far one column's stretch strays from the others', by smoothness.
_STRETCH_SPREAD = {True: 0.9, False: 1.2}
_LEVEL_SPREAD = 2.0
_VARIANCE_PRIOR, _NOISE_PRIOR = (-2.0, 2.0), (-3.5, 3.0)


class _Evidence:
    """Minus the log posterior of a Gaussian process's settings, with its overall variance profiled out.

    The settings are logarithms: a stretch for each component and source column, the variance of each
    component after the first, and the noise.
    """

    def __init__(self, training: TrainingSet, smoothness: tuple[bool, ...]) -> None:
        self._training, self._smoothness = training, smoothness
        self._Y = training.Y - training.Y.mean(axis=0)
        columns = int(training.sources.max()) + 1
        levels = [-0.5 * np.log(columns) + (0.3 if smooth else -0.5) for smooth in smoothness]
        priors = np.array([_VARIANCE_PRIOR] * (len(smoothness) - 1) + [_NOISE_PRIOR])
        self._shape, self._spreads = (len(smoothness), columns), priors[:, 1]
        self.start = np.concatenate([np.repeat(levels, columns), priors[:, 0]])

    def kernel(self, settings: Floats) -> Kernel:
        stretches, rest = np.split(np.exp(settings), [np.prod(self._shape)])
        parts = zip(stretches.reshape(self._shape), self._smoothness, [1.0, *rest[:-1]], strict=True)
        components = (Component(s[self._training.sources], smooth, float(v)) for s, smooth, v in parts)
        return Kernel(tuple(components), float(rest[-1]) + _JITTER)

    def __call__(self, settings: Floats) -> tuple[float, Floats]:
        training, Y, kernel = self._training, self._Y, self.kernel(settings)
        points = [part.place(training.X) for part in kernel.components]
        apart = [distances(placed, placed) for placed in points]
        terms = [part.variance * matern(r, part.smooth) for part, r in zip(kernel.components, apart, strict=True)]
        inverse, log_determinant = invert(with_noise(sum(terms[1:], terms[0] + 1), kernel.noise, training))
        dual = inverse @ Y
        scale = np.vdot(dual, Y) / Y.size + 1e-12
        value = 0.5 * Y.shape[1] * (len(Y) * np.log(scale) + log_determinant)

        pull = inverse
        pull *= Y.shape[1]
        pull -= (dual / scale) @ dual.T
        by_stretch = []
        for part, placed, r in zip(kernel.components, points, apart, strict=True):
            force = pull * matern_slope(r.astype(np.float32), part.smooth)
            by_feature = (placed * (force @ placed) - placed**2 * force.sum(axis=1)[:, None]).sum(axis=0)
            by_stretch.append(part.variance * np.bincount(training.sources, by_feature))
        by_variance = [0.5 * np.vdot(pull, term) for term in terms[1:]]
        by_noise = 0.5 * (kernel.noise - _JITTER) * (pull.diagonal() / _trust(training)).sum()
        penalty, by_prior = self._prior(settings)
        # The optimiser's first step has length one, which suits this scale.
        unit = 10 / len(Y)
        return unit * (value + penalty), unit * (np.concatenate([*by_stretch, by_variance, [by_noise]]) + by_prior)

    def _prior(self, settings: Floats) -> tuple[float, Floats]:
        stretches, rest = np.split(settings - self.start, [np.prod(self._shape)])
        stretches = stretches.reshape(self._shape)
        level = stretches.mean(axis=1, keepdims=True)
        spread = np.array([_STRETCH_SPREAD[smooth] for smooth in self._smoothness])[:, None]
        by_stretch = (stretches - level) / spread**2 + level / _LEVEL_SPREAD**2 / self._shape[1]
        gradient = np.append(by_stretch, rest / self._spreads**2)
        return float(0.5 * gradient @ (settings - self.start)), gradient


def _trust(training: TrainingSet) -> Floats:
    return np.maximum(training.weights, 1e-9)


def with_noise(matrix: Floats, noise: float, training: TrainingSet) -> Floats:
    matrix[np.diag_indices_from(matrix)] += noise / _trust(training) + _JITTER
    return matrix


def most_likely_kernel(training: TrainingSet, smoothness: tuple[bool, ...], steps: int) -> Kernel:
    """Fit a length scale per column for each component; ``smoothness`` says which are smooth."""
    evidence = _Evidence(training.head(LEARNING_ROWS), smoothness)
    bounds = [(-12, 4)] * len(evidence.start)
    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-4}
    return evidence.kernel(
        minimize(evidence, evidence.start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    )


def gradient_kernel(training: TrainingSet) -> Kernel:
    """Stretch space along the directions in which the fit changes, oblique ones too.

    This is the recursive feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin.
    """
    training = training.head(LEARNING_ROWS)
    Y, stretch, noise = training.Y - training.Y.mean(axis=0), np.eye(training.X.shape[1]), 0.01
    for _ in range(3):
        points: Floats = training.X @ stretch
        points = plain_kernel(points, False, 3.0, noise).components[0].place(points)
        apart = distances(points, points)
        dual = np.linalg.solve(with_noise(matern(apart, False) + 1, noise, training), Y)
        slope, moments = matern_slope(apart.astype(np.float32), False), np.zeros_like(stretch)
        points, dual = points.astype(np.float32), dual.astype(np.float32)
        for column in dual.T[:32, :, None]:
            gradients = (slope @ (column * points) - (slope @ column) * points) @ stretch.T
            moments += gradients.T @ gradients
        strength, axes = np.linalg.eigh(moments)
        stretch = axes * np.sqrt(np.sqrt(np.abs(strength) / (np.abs(strength).mean() + 1e-300)) + 0.1)
    stretch = stretch * plain_kernel(training.X @ stretch, False, 3.0, noise).components[0].stretch
    return Kernel((Component(stretch, False),), noise)
