"""What every acquisition provides. A new one is a file beside this one, and a line in ``catalogue.py``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from askwise.acquisition.feasibility import Feasibility
from askwise.acquisition.objective import Objective
from askwise.core.options import DEFAULT_EXPLORE
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Values
from askwise.design.constraints import Constraints
from askwise.design.covariance import Covariance
from askwise.design.selection import select
from askwise.features.features import Features
from askwise.features.points import Points
from askwise.surrogates.surrogate import Fitted

# Gives each point a score above zero, which does not depend on the other points that it is given with.
Scorer: TypeAlias = Callable[[Points], Floats]

_SHORTLIST_ROWS = 5_000


def shortlist_size(n: int) -> int:
    """Return how many rows are worth a covariance."""
    return max(_SHORTLIST_ROWS, 3 * n)


class Picks(NamedTuple):
    places: Positions  # among the points that were offered
    gain: Floats  # the share of the variance that each removes


@dataclass(frozen=True, eq=False)
class Acquisition(ABC):
    """A subclass needs only ``description`` and ``scorer``, and then picks the best scores."""

    fitted: Fitted
    labelled: Points
    pending: Sequence[Points] = ()
    objectives: Sequence[Objective] = ()
    explore: float = DEFAULT_EXPLORE
    feasibility: Feasibility = field(default_factory=Feasibility)

    # A screen keeps the best scores outright, or else samples rows in proportion to theirs.
    ranks: ClassVar[bool] = True
    weighs_constraints: ClassVar[bool] = True
    takes_objectives: ClassVar[bool] = False  # whether it may be asked for with a goal other than learning

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def scorer(self, sample: Points, best: int) -> Scorer:
        """The ``sample`` is typical of the candidates, and sets the units. About ``best`` of its rows are wanted."""

    def select(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> Picks:
        """Pick ``n`` of the points, which are distinct and each stand for ``counts`` candidates."""
        scores = self.scorer(points, n)(points) * constraints.appeal(n)
        return without_gain(constraints.first_allowed(self.best_first(scores), n))

    @property
    def seed(self) -> int:
        return self.fitted.training.settings.seed

    def light(self) -> Self:
        """Return a copy that can only score, and is quick to send to workers."""
        fitted = self.fitted.light()
        return replace(
            self, fitted=fitted, labelled=fitted.training.points, pending=(), feasibility=self.feasibility.light()
        )

    def feasibility_of(self, points: Points) -> Floats:
        return self.feasibility.of(points, self.fitted)

    @cached_property
    def pending_features(self) -> Features:
        return Features.join([self.labelled.features[:0], *(own.features for own in self.pending if len(own))])

    @property
    def asked_hashes(self) -> Values:
        return np.concatenate([points.hashes for points in (self.labelled, *self.pending)])

    def best_first(self, scores: Floats) -> Positions:
        """Ties are broken by a seeded key."""
        order = generator(self.seed, "order").permutation(len(scores))
        return order[np.argsort(-scores[order], kind="stable")]

    def greedy(
        self,
        covariance: Covariance,
        kept: Positions,
        constraints: Constraints,
        n: int,
        criterion: Any = "I",
        **options: Any,
    ) -> Picks:
        """Pick among the ``kept`` points, of which this is the covariance."""
        covariance = self.fitted.placed(covariance) if isinstance(covariance.factor, np.ndarray) else covariance
        selection = select(covariance, n, criterion, seed=self.seed, constraints=constraints.take(kept), **options)
        return Picks(kept[selection.rows], selection.gain / (selection.variance_before or 1))


def without_gain(places: Positions) -> Picks:
    return Picks(places, np.zeros(len(places)))


def even_scores(points: Points) -> Floats:
    return np.ones(len(points))


def sample_by_spread(spread: Floats, counts: Floats, size: int, seed: int) -> tuple[Positions, Floats]:
    """Keep ``size`` rows, with chances that grow with spread and count, and say how many each stands for.

    This is priority sampling. A tenth of the chance is spread evenly, so that no region goes unseen.
    """
    if len(spread) <= size:
        return np.arange(len(spread)), np.ones(len(spread))
    appeal = counts * (spread / (np.average(spread, weights=counts) or 1) + 0.1)
    priority = appeal / (1 - generator(seed, "shortlist").random(len(spread)))
    order = np.argpartition(-priority, size)
    kept = np.sort(order[:size])
    return kept, np.maximum(priority[order[size]] / appeal[kept], 1)
