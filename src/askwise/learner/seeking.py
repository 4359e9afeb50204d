"""What the model expects of each candidate under the goals, and the shortlist that follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions
from askwise.design.confidence_bound import ConfidenceBounds, Front, standard, worth
from askwise.design.constraints import Constraints
from askwise.features.points import Points
from askwise.features.pool import Pool
from askwise.learner.goals import Aim
from askwise.learner.predictors import Predictor
from askwise.surrogates.kernels.matern import distances, median_distance
from askwise.surrogates.localisation import PointKernel

_SHORTLIST_ROWS = 1_500
_FRONT_ROWS = 20_000
# Doubt promises less where a value is wanted, since a row can overshoot it.
_NEAR_GOAL_SHARE = 0.58
# As shares of the usual distance between rows. A search may close in on a labelled row.
_NEAR_PICKED, _NEAR_LABELLED = 0.03, 0.003


@dataclass(frozen=True, eq=False)
class Prospects:
    """Arrays are rows x aims."""

    means: Floats
    deviations: Floats
    reached: Floats  # by the labelled rows
    boldness: float  # how many deviations a row is given the benefit of
    usual_doubts: list[float]

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        pool: Pool,
        rows: Positions,
        aims: list[Aim],
        explore: float,
        usual_doubts: Sequence[float] = (),
    ) -> "Prospects":
        """A row's doubt counts beside the ``usual_doubts``, by default the mean ones of these rows."""
        places = [[guide.target.name for guide in predictor.guides].index(aim.target) for aim in aims]
        opinions = [predictor.opinions(chunk, quick=False) for chunk in pool.chunks(rows)]
        means, deviations, reached, usual = [], [], [], list(usual_doubts)
        for at, (aim, place) in enumerate(zip(aims, places, strict=True)):
            outputs, doubt = (np.concatenate([part[side][place] for part in opinions]) for side in (0, 1))
            scale, target = predictor.scales[place], predictor.guides[place].target
            usual += [] if usual_doubts else [float(doubt.mean()) or 1.0]
            means.append(merit := aim.merit(outputs, scale))
            if aim.kind == "class":
                deviations.append(0.5 * np.sqrt(merit * (1 - merit)))
            else:
                error = predictor.typical_error(place) * (_NEAR_GOAL_SHARE if aim.kind == "near" else 1)
                deviations.append(error * np.sqrt(0.5 + 0.5 * doubt / usual[at]))
            reached.append(aim.merit(scale.forward(target.as_outputs()), scale))
        known = np.column_stack(reached)
        return cls(
            np.column_stack(means),
            np.column_stack(deviations),
            known[~np.isnan(known).any(axis=1)],
            4 * explore / (1 - explore),
            usual,
        )

    @property
    def values(self) -> Floats:
        return self.means + self.boldness * self.deviations

    def shortlist(self, constraints: Constraints, n: int, seed: int) -> Positions:
        """Return the most promising rows, the best first, without letting one group crowd out the rest."""
        scores = Ranking(values := self.values, n, constraints.feasibility)(values) * constraints.appeal(n)
        order = generator(seed, "order").permutation(len(values))
        order = order[np.argsort(-scores[order], kind="stable")]
        roomy = Constraints(
            constraints.feasibility,
            constraints.costs,
            np.inf,
            tuple((groups, 8 * room) for groups, room in constraints.caps),
        )
        return roomy.first_allowed(order, max(_SHORTLIST_ROWS, 3 * n))

    def bounds(self, kept: Positions, unexplained: Floats, left: Floats, twins: "Twins") -> ConfidenceBounds:
        """``unexplained`` is the kernel's relative variance, of which pending rows leave the share ``left``."""
        deviations = self.deviations[kept]
        spread = np.sqrt(0.5 * deviations**2 + 0.5 * np.mean(deviations**2, axis=0) * unexplained[:, None])
        return ConfidenceBounds(
            self.means[kept],
            self.boldness * spread * np.sqrt(left)[:, None],
            self.reached,
            twins.of_row,
            twins.held_back,
        )


class Ranking:
    """Scores rows x aims against the standard of the ``n`` best among some rows."""

    def __init__(self, values: Floats, n: int, feasibility: Floats) -> None:
        self._front = Front(values) if values.shape[1] > 1 else None
        if self._front:
            self._farthest = self._front.reach(values[:: len(values) // _FRONT_ROWS + 1]).max(axis=0)
        self._standard = standard(self._merged(values), n, feasibility)

    def __call__(self, values: Floats) -> Floats:
        return worth(self._merged(values), *self._standard)

    def _merged(self, values: Floats) -> Floats:
        if (front := self._front) is None:
            return values[:, 0]
        parts = chunks(len(values), _FRONT_ROWS)
        return np.concatenate([(front.reach(values[part]) - self._farthest).max(axis=1) for part in parts])


class Twins:
    """Near-duplicates are close in the features that matter, and the kernel can hardly tell them apart."""

    def __init__(self, points: Points, kernel: PointKernel, labelled: Points, pending: Points) -> None:
        self._points, self._kernel = points, kernel
        self._stretch = np.sqrt(kernel.relevance)
        self._stretch = self._stretch / median_distance(np.vstack([labelled.X[:400], points.X[:100]]) * self._stretch)
        self._placed = points.X * self._stretch
        self.held_back = self._near(labelled[:3_000], _NEAR_LABELLED) | self._near(pending, _NEAR_PICKED)

    def of_row(self, row: int) -> Mask:
        return self._near(self._points[row : row + 1], _NEAR_PICKED)

    def _near(self, others: Points, radius: float) -> Mask:
        close = distances(self._placed, others.X * self._stretch) < radius
        rows, columns = np.flatnonzero(close.any(axis=1)), np.flatnonzero(close.any(axis=0))
        if len(rows) and others.blocks:
            close[np.ix_(rows, columns)] &= (
                self._kernel(self._points[rows], others[columns]) > 0.98 * self._kernel.variance
            )
        return np.asarray(close.any(axis=1))
