"""One target's ensemble: members of several families, weighted by their out-of-fold error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import nnls

from askwise.core.executor import chunks, map_fits, map_threads
from askwise.core.types import Floats
from askwise.features.features import Features
from askwise.io.records import Storable
from askwise.surrogates.members.boosting import FoldBoosting
from askwise.surrogates.members.discriminant import Discriminant
from askwise.surrogates.members.gaussian_process import (
    KernelRegression,
    fit_kernel_machine,
    fit_process,
    fit_similarity_process,
)
from askwise.surrogates.members.networks import FoldNetworks
from askwise.surrogates.members.trees import FoldTrees
from askwise.surrogates.training_set import Member, TrainingSet

_EQUAL_SHARE = 0.15
_OUTCLASSED = 4
_CHUNK_ROWS = 1_024
# These members cost classes x columns² or classes x trees, and do little with very many classes.
_MAX_CLASSES_FOR_ALL = 40

FAMILIES: dict[str, Callable[[TrainingSet], Member]] = {
    "Gaussian process": fit_process,
    "similarity kernel": fit_similarity_process,
    "networks": FoldNetworks.fit,
    "boosting": FoldBoosting.fit,
    "forest": partial(FoldTrees.fit, best_splits=True),
    "extra trees": FoldTrees.fit,
    "kernel machine": fit_kernel_machine,
    "discriminant": Discriminant.fit,
}
_FAST = ("networks", "forest", "similarity kernel")


def default_families(training: TrainingSet, full: bool = True) -> list[str]:
    """Without ``full``, only the first, whose kernel steers the picks for any model."""
    if training.features.blocks:
        # Principal components alone, as of a text, have no single columns for trees or length scales to find.
        others = ["Gaussian process", "networks", "extra trees"] if training.sources.any() else ["networks"]
        return ["similarity kernel", *others * full]
    if not full:
        return ["Gaussian process"]
    if not training.classify:
        return ["Gaussian process", "networks", "extra trees"]
    families = ["Gaussian process", "networks", "forest", "extra trees", "kernel machine"]
    return families + ["boosting", "discriminant"] * (training.Y.shape[1] <= _MAX_CLASSES_FOR_ALL)


def _fit_member(training: TrainingSet, family: str) -> Member:
    return FAMILIES[family](training)


@dataclass(frozen=True, eq=False)
class Average(Member):
    """What can be said with almost no labels, or labels that are all the same."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        return cls(np.broadcast_to(np.average(training.Y, axis=0, weights=training.weights), training.Y.shape))

    def predict(self, features: Features) -> Floats:
        return np.broadcast_to(self.out_of_fold[0], (1, len(features), self.out_of_fold.shape[1]))


@dataclass(frozen=True, eq=False)
class Blend(Storable):
    """The first family must be a Gaussian process, whose kernel also says how rows resemble each other."""

    members: dict[str, Member]
    weights: Floats
    even_weights: Floats  # toward which those were shrunk

    @classmethod
    def fit(cls, training: TrainingSet, families: list[str]) -> Self:
        members: dict[str, Member] = {"average": Average.fit(training)}
        if training.can_learn:
            members = dict(zip(families, map_fits(partial(_fit_member, training), families, "Fitting"), strict=True))
        errors = np.stack([member.out_of_fold for member in members.values()]) - training.Y
        return cls(members, *_weights(errors * np.sqrt(training.weights)[:, None], training.classify))

    @property
    def process(self) -> KernelRegression | None:
        first = next(iter(self.members.values()))
        return first if isinstance(first, KernelRegression) else None

    @property
    def shares(self) -> dict[str, float]:
        return dict(zip(self.members, self.weights.tolist(), strict=True))

    @property
    def out_of_fold(self) -> Floats:
        return np.tensordot(self.weights, np.stack([member.out_of_fold for member in self.members.values()]), axes=1)

    def fastest(self) -> Self:
        """Return the fastest families alone, with even weights."""
        members = {name: member for name, member in self.members.items() if name in _FAST} or self.members
        even = np.full(len(members), 1 / len(members))
        return type(self)(members, even, even)

    def light(self) -> Self:
        fastest = self.fastest()
        return replace(fastest, members={name: member.light() for name, member in fastest.members.items()})

    def predict(self, features: Features) -> tuple[Floats, Floats]:
        """Return the prediction and the members' disagreement, each rows x outputs."""
        # A family with little weight in the mean can still point at an uncertain row.
        voices = 0.7 * self.weights + 0.3 * self.even_weights

        def of_chunk(rows: slice) -> tuple[Floats, Floats]:
            part = features[rows]
            outputs = [member.predict(part) for member in self.members.values()]
            means = np.stack([family.mean(axis=0) for family in outputs])
            mean = np.tensordot(self.weights, means, axes=1)
            spreads = (means - mean) ** 2 + np.stack([family.var(axis=0) for family in outputs])
            return mean, np.tensordot(voices, spreads, axes=1)

        parts = map_threads(of_chunk, chunks(len(features), _CHUNK_ROWS))
        mean, variance = map(np.concatenate, zip(*parts, strict=True))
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
