"""The default model: members of several families, weighted by their held-out error."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import nnls

from askwise.core.executor import chunks, map_fits, map_threads
from askwise.core.types import Floats
from askwise.features.points import Points
from askwise.surrogates.kernels.likelihood import most_likely_kernel
from askwise.surrogates.kernels.similarity import SimilarityProcess
from askwise.surrogates.members.boosting import FoldBoosting
from askwise.surrogates.members.discriminant import Discriminant
from askwise.surrogates.members.gaussian_process import GaussianProcess, KernelMachine
from askwise.surrogates.members.trees import FoldTrees
from askwise.surrogates.network.training import FoldNetworks
from askwise.surrogates.training_set import Member, TrainingSet

LEAST_ROWS = 4
_EQUAL_SHARE = 0.15
_OUTCLASSED = 4
_CHUNK_ROWS = 1_024
_FAST = ("networks", "forest", "similarity kernel")
# These members cost classes x columns² or classes x trees, and do little with very many classes.
_MAX_CLASSES_FOR_ALL = 40


class Average:
    """What can be said with almost no labels, or labels that are all the same."""

    def __init__(self, training: TrainingSet) -> None:
        self._mean = np.average(training.Y, axis=0, weights=training.weights)
        self.out_of_fold = np.broadcast_to(self._mean, training.Y.shape)

    def __call__(self, X: Floats) -> Floats:
        return np.broadcast_to(self._mean, (1, len(X), len(self._mean)))


def can_learn(training: TrainingSet) -> bool:
    return len(training) >= LEAST_ROWS and bool(np.ptp(training.Y, axis=0).any() and np.ptp(training.X, axis=0).any())


def _process(training: TrainingSet) -> Member:
    smoothness, steps = ((False,), 15) if training.classify else ((True, False), 25)
    return GaussianProcess(training, smoothness, steps)


def _networks(training: TrainingSet) -> Member:
    # Starting from the columns that a kernel finds relevant saves the networks many steps.
    relevance = most_likely_kernel(training.head(256), (not training.classify,), steps=10).relevance
    return FoldNetworks(training, np.sqrt(relevance / relevance.mean()))


FAMILIES: dict[str, Callable[[TrainingSet], Member]] = {
    "Gaussian process": _process,
    "similarity kernel": SimilarityProcess,
    "networks": _networks,
    "boosting": FoldBoosting,
    "forest": lambda training: FoldTrees(training, best_splits=True),
    "extra trees": FoldTrees,
    "kernel machine": KernelMachine,
    "discriminant": Discriminant,
}


def _fit_member(training: TrainingSet, family: str) -> Member:
    return FAMILIES[family](training)


def default_families(training: TrainingSet, full: bool = True) -> list[str]:
    """Without ``full``, only the first, whose kernel guides the picks for any model."""
    if training.blocks:
        # Principal components alone, as of a text, have no single columns for trees or length scales to find.
        others = ["Gaussian process", "networks", "extra trees"] if training.sources.any() else ["networks"]
        return ["similarity kernel", *others * full]
    if not full:
        return ["Gaussian process"]
    if not training.classify:
        return ["Gaussian process", "networks", "extra trees"]
    families = ["Gaussian process", "networks", "forest", "extra trees", "kernel machine"]
    return families + ["boosting", "discriminant"] * (training.Y.shape[1] <= _MAX_CLASSES_FOR_ALL)


class Blend:
    """The first family must be a Gaussian process, whose kernel also says how rows resemble each other."""

    def __init__(self, training: TrainingSet, families: list[str]) -> None:
        self.process: GaussianProcess | None = None
        self._members: list[Member] = [Average(training)]
        names = ["average"]
        if can_learn(training):
            names, self._members = families, map_fits(partial(_fit_member, training), families, "Fitting")
            assert isinstance(self._members[0], GaussianProcess)
            self.process = self._members[0]
        out_of_fold = np.stack([member.out_of_fold for member in self._members])
        self._weights, self._even = _weights(
            (out_of_fold - training.Y) * np.sqrt(training.weights)[:, None], training.classify
        )
        self.shares = dict(zip(names, self._weights.tolist(), strict=True))
        self.out_of_fold = np.tensordot(self._weights, out_of_fold, axes=1)
        self._fastest = [m for name, m in zip(names, self._members, strict=True) if name in _FAST] or self._members

    def assess(self, X: Points) -> tuple[Floats, Floats]:
        """Return the prediction and the members' disagreement, each rows x outputs."""
        return _combine(self._members, self._weights, self._even, X)

    def screen(self, X: Points) -> tuple[Floats, Floats]:
        """Return the same from the fastest families alone."""
        even = np.full(len(self._fastest), 1 / len(self._fastest))
        return _combine(self._fastest, even, even, X)

    def rough(self) -> "Blend":
        """Return a light copy whose every opinion is a screen's."""
        light = copy.copy(self)
        light._members = light._fastest = [m.rough() if isinstance(m, GaussianProcess) else m for m in self._fastest]
        light._weights = light._even = np.full(len(self._fastest), 1 / len(self._fastest))
        light.process = None
        return light


def _combine(members: list[Member], weights: Floats, even: Floats, points: Points) -> tuple[Floats, Floats]:
    # A family with little weight in the mean can still point at a doubt.
    voices = 0.7 * weights + 0.3 * even

    def of_chunk(rows: slice) -> tuple[Floats, Floats]:
        part: Any = points[rows]
        outputs = [member(part if isinstance(member, SimilarityProcess) else part.X) for member in members]
        means = np.stack([family.mean(axis=0) for family in outputs])
        mean = np.tensordot(weights, means, axes=1)
        spreads = (means - mean) ** 2 + np.stack([family.var(axis=0) for family in outputs])
        return mean, np.tensordot(voices, spreads, axes=1)

    mean, variance = map(np.concatenate, zip(*map_threads(of_chunk, chunks(len(points), _CHUNK_ROWS)), strict=True))
    return mean, variance


def _weights(errors: Floats, classify: bool) -> tuple[Floats, Floats]:
    """Return weights that sum to one and give the least error, and the even ones they are shrunk toward."""
    count, rows = errors.shape[:2]
    errors = errors.reshape(count, -1)
    sizes = np.linalg.norm(errors, axis=1) + 1e-12
    system = np.vstack([errors.T, np.diag(sizes) * np.sqrt(2 / rows), np.full(count, 100 * sizes.min())])
    weights = nnls(system / sizes.min(), np.append(np.zeros(len(system) - 1), 100))[0]
    # Without noise, one member can be so far ahead that even a small share of another would be most of the error.
    even = np.ones(count) if classify else np.minimum(_OUTCLASSED * sizes.min() / sizes, 1) ** 3
    even /= even.sum()
    return (1 - _EQUAL_SHARE) * weights / weights.sum() + _EQUAL_SHARE * even, even
