"""Seeking the best rows, by an upper confidence bound on each objective."""

from dataclasses import replace
from functools import partial

import numpy as np

from askwise.acquisition.acquisition import Acquisition, Picks, Scorer
from askwise.acquisition.objective import Objective
from askwise.acquisition.twins import Twins
from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.design.confidence_bound import ConfidenceBounds, Front, standard, worth
from askwise.design.constraints import Constraints
from askwise.features.points import Points
from askwise.surrogates.localisation import LANDMARKS
from askwise.surrogates.posterior import Posterior
from askwise.surrogates.target_fit import TargetFit

_SHORTLIST_ROWS = 1_500
_FRONT_ROWS = 20_000
# Uncertainty promises less where a value is wanted, since a row can overshoot it.
_NEAR_GOAL_SHARE = 0.58


class UpperBound(Acquisition):
    """Arrays are rows x objectives, on which higher is better."""

    @property
    def description(self) -> str:
        wanted = " and ".join(objective.describe(target.classes) for objective, target, _ in self._sought)
        return f"picks that seek {wanted}, with explore at {self.explore:g}"

    def scorer(self, sample: Points, best: int) -> Scorer:
        means, spreads = self._moments(sample)
        usual = _usual(spreads)
        bounds = means + self._beta * self._deviations(means, spreads / usual)
        return partial(self._scores, usual, Ranking(bounds, best, self.feasibility_of(sample)))

    def select(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> Picks:
        means, spreads = self._moments(points)
        deviations = self._deviations(means, spreads / _usual(spreads))
        kept = self._shortlist(means + self._beta * deviations, constraints, n)
        features, deviations = points[kept].features, deviations[kept]
        correlation, asked = self.fitted.correlation, (self.labelled.features, self.pending_features)
        covariance, left = correlation.given(features, *asked, features[:LANDMARKS], generator(self.seed, "landmarks"))
        # Half of a row's variance follows the kernel, so that blind spots count.
        unexplained = (covariance.variance() / left)[:, None]
        variances = 0.5 * deviations**2 + 0.5 * np.mean(deviations**2, axis=0) * unexplained / unexplained.mean()
        twins, bonus = (
            Twins(features, correlation.kernel(features), *asked),
            self._beta * np.sqrt(variances * left[:, None]),
        )
        bounds = ConfidenceBounds(means[kept], bonus, self._reached, twins.of_row, twins.held_back)
        return self.greedy(covariance, kept, constraints, n, bounds)

    @property
    def _beta(self) -> float:
        return 4 * self.explore / (1 - self.explore)

    @property
    def _sought(self) -> list[tuple[Objective, TargetFit, int]]:
        places = {target.name: place for place, target in enumerate(self.fitted.targets)}
        return [(own, self.fitted.targets[places[own.target]], places[own.target]) for own in self.objectives]

    @property
    def _reached(self) -> Floats:
        """What the labelled rows have reached."""
        observations = self.fitted.training.observations
        known = np.column_stack(
            [own.merit(fit.scale.forward(observations[at].as_outputs()), fit.scale) for own, fit, at in self._sought]
        )
        return np.asarray(known[~np.isnan(known).any(axis=1)])

    def _moments(self, points: Points) -> tuple[Floats, Floats]:
        parts = []
        for posterior in map(self.fitted.posterior, points.chunks()):
            parts.append([(self._merit(*own, posterior), posterior.spread[own[2]]) for own in self._sought])
        means, spreads = np.concatenate(parts, axis=2).transpose(1, 2, 0)
        return means, spreads

    def _merit(self, objective: Objective, target: TargetFit, place: int, posterior: Posterior) -> Floats:
        is_calibrated = target.classify and self.fitted.knows_its_error
        return objective.merit(posterior.probabilities(place) if is_calibrated else posterior.mean[place], target.scale)

    def _deviations(self, means: Floats, spreads: Floats) -> Floats:
        """``spreads`` are relative to the usual ones, so a usual row's deviation is the attainable error."""
        columns = []
        for (objective, _, place), mean, spread in zip(self._sought, means.T, spreads.T, strict=True):
            if objective.kind == "class":
                columns.append(0.5 * np.sqrt(mean * (1 - mean)))
            else:
                error = self.fitted.attainable_error(place) * (_NEAR_GOAL_SHARE if objective.kind == "near" else 1)
                columns.append(error * np.sqrt(0.5 + 0.5 * spread))
        return np.column_stack(columns)

    def _scores(self, usual: Floats, ranking: "Ranking", points: Points) -> Floats:
        means, spreads = self._moments(points)
        return ranking(means + self._beta * self._deviations(means, spreads / usual))

    def _shortlist(self, bounds: Floats, constraints: Constraints, n: int) -> Positions:
        """Return the rows with the highest bounds, the best first, without letting one group crowd out the rest."""
        order = self.best_first(Ranking(bounds, n, constraints.feasibility)(bounds) * constraints.appeal(n))
        roomy = replace(constraints, money=np.inf, caps=tuple((groups, 8 * room) for groups, room in constraints.caps))
        return roomy.first_allowed(order, max(_SHORTLIST_ROWS, 3 * n))


def _usual(spreads: Floats) -> Floats:
    return np.where(spreads.any(axis=0), spreads.mean(axis=0), 1.0)


class Ranking:
    """Scores rows x objectives against the standard of the ``n`` best among some rows."""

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
