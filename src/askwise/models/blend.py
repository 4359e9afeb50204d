"""The default model: members of several families, weighted by their held-out error."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import nnls

from askwise.core.executor import chunks, map_fits, map_threads
from askwise.core.types import Floats
from askwise.data.points import Points
from askwise.models.boosting import FoldBoosting
from askwise.models.discriminant import Discriminant
from askwise.models.gaussian_process import GaussianProcess, KernelMachine
from askwise.models.kernel_learning import most_likely_kernel
from askwise.models.lesson import Lesson, Member
from askwise.models.network_training import FoldNetworks
from askwise.models.similarity import SimilarityProcess
from askwise.models.trees import FoldTrees

LEAST_ROWS = 4
_EQUAL_SHARE = 0.15
_OUTCLASSED = 4
_CHUNK_ROWS = 1_024
_FAST = ("networks", "forest", "similarity kernel")
# These members cost classes x columns² or classes x trees, and do little with very many classes.
_MAX_CLASSES_FOR_ALL = 40


class Average:
    """What can be said with almost no labels, or labels that are all the same."""

    def __init__(self, lesson: Lesson) -> None:
        self._mean = np.average(lesson.Y, axis=0, weights=lesson.weights)
        self.held_out = np.broadcast_to(self._mean, lesson.Y.shape)

    def __call__(self, X: Floats) -> Floats:
        return np.broadcast_to(self._mean, (1, len(X), len(self._mean)))


def can_learn(lesson: Lesson) -> bool:
    return len(lesson) >= LEAST_ROWS and bool(np.ptp(lesson.Y, axis=0).any() and np.ptp(lesson.X, axis=0).any())


def _process(lesson: Lesson) -> Member:
    smoothness, steps = ((False,), 15) if lesson.classify else ((True, False), 25)
    return GaussianProcess(lesson, smoothness, steps)


def _networks(lesson: Lesson) -> Member:
    # Starting from the columns that a kernel finds relevant saves the networks many steps.
    relevance = most_likely_kernel(lesson.head(256), (not lesson.classify,), steps=10).relevance
    return FoldNetworks(lesson, np.sqrt(relevance / relevance.mean()))


FAMILIES: dict[str, Callable[[Lesson], Member]] = {
    "Gaussian process": _process,
    "similarity kernel": SimilarityProcess,
    "networks": _networks,
    "boosting": FoldBoosting,
    "forest": lambda lesson: FoldTrees(lesson, best_splits=True),
    "extra trees": FoldTrees,
    "kernel machine": KernelMachine,
    "discriminant": Discriminant,
}


def _fit_member(lesson: Lesson, family: str) -> Member:
    return FAMILIES[family](lesson)


def default_families(lesson: Lesson, full: bool = True) -> list[str]:
    """Without ``full``, only the first, whose kernel guides the picks for any model."""
    if lesson.blocks:
        # Principal components alone, as of a text, have no single columns for trees or length scales to find.
        others = ["Gaussian process", "networks", "extra trees"] if lesson.sources.any() else ["networks"]
        return ["similarity kernel", *others * full]
    if not full:
        return ["Gaussian process"]
    if not lesson.classify:
        return ["Gaussian process", "networks", "extra trees"]
    families = ["Gaussian process", "networks", "forest", "extra trees", "kernel machine"]
    return families + ["boosting", "discriminant"] * (lesson.Y.shape[1] <= _MAX_CLASSES_FOR_ALL)


class Blend:
    """The first family must be a Gaussian process, whose kernel also says how rows resemble each other."""

    def __init__(self, lesson: Lesson, families: list[str]) -> None:
        self.process: GaussianProcess | None = None
        self._members: list[Member] = [Average(lesson)]
        names = ["average"]
        if can_learn(lesson):
            names, self._members = families, map_fits(partial(_fit_member, lesson), families, "Fitting")
            assert isinstance(self._members[0], GaussianProcess)
            self.process = self._members[0]
        held_out = np.stack([member.held_out for member in self._members])
        self._weights, self._even = _weights((held_out - lesson.Y) * np.sqrt(lesson.weights)[:, None], lesson.classify)
        self.shares = dict(zip(names, self._weights.tolist(), strict=True))
        self.held_out = np.tensordot(self._weights, held_out, axes=1)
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
