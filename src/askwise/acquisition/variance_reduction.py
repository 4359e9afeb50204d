"""The default: the rows whose labels remove the most variance, on a localised covariance."""

from dataclasses import replace
from functools import partial

import numpy as np

from askwise.acquisition.acquisition import Acquisition, Picks, Scorer, sample_by_spread, shortlist_size
from askwise.core.types import Floats, Positions
from askwise.design.constraints import Constraints
from askwise.features.points import Points
from askwise.surrogates.posterior import Posterior, error_costs, total_spread
from askwise.surrogates.surrogate import FEW_SHARDS

# Uncertainty about classes lies on few rows, so fewer are enough.
_CLASS_SHORTLIST_ROWS = 1_500


class VarianceReduction(Acquisition):
    ranks = False

    @property
    def description(self) -> str:
        return f"I-optimal picks on a localised covariance, with the spread from {self.fitted.spread_name}"

    def scorer(self, sample: Points, best: int) -> Scorer:
        return partial(self._scores, np.maximum(self._costly_spreads(sample).mean(axis=1, keepdims=True), 1e-12))

    def select(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> Picks:
        kept, counts = self.shortlist(points, counts, constraints, n)
        posterior, rows = self.posterior(points[kept]), np.arange(len(kept))
        if self.fitted.classify:
            rows = self.best_first(total_spread(posterior.spread) * constraints.appeal(n)[kept])[
                : max(_CLASS_SHORTLIST_ROWS, 3 * n)
            ]
        covariance = posterior.covariance(self.labelled.features, self.pending_features, rows)
        return self.greedy(
            covariance,
            kept[rows],
            constraints,
            n,
            weights=(counts * error_costs(posterior.spread, posterior.slopes))[rows],
        )

    def posterior(self, points: Points) -> Posterior:
        return self.fitted.posterior(points)

    def shortlist(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> tuple[Positions, Floats]:
        """Sample a large table by a quick spread. Return the rows kept, and how many candidates each stands for."""
        if len(points) <= shortlist_size(n):
            return np.arange(len(points)), counts
        spreads, slopes = self._quick_spreads(points)
        worth = total_spread(spreads) * error_costs(spreads, slopes)
        kept, stands_for = sample_by_spread(worth * constraints.appeal(n), counts, shortlist_size(n), self.seed)
        return kept, counts[kept] * stands_for

    def _scores(self, usual: Floats, points: Points) -> Floats:
        # With the added one, half of the rows that a screen keeps are drawn evenly, so it cannot hide a region.
        return np.asarray(1 + np.mean(self._costly_spreads(points) / usual, axis=0))

    def _costly_spreads(self, points: Points) -> Floats:
        spreads, slopes = self._quick_spreads(points)
        return spreads * slopes**2

    def _quick_spreads(self, points: Points) -> tuple[Floats, Floats]:
        """Return the spreads and the slopes, each targets x rows."""
        posteriors = (self.fitted.posterior(chunk, quick=True) for chunk in points.chunks())
        spreads, slopes = np.concatenate([[own.spread, own.slopes] for own in posteriors], axis=2)
        return spreads, slopes


class HalvesVarianceReduction(VarianceReduction):
    """The same, with the spread always from a few half-sample fits."""

    @property
    def description(self) -> str:
        return "I-optimal picks on a localised covariance, with the spread from half-sample refits"

    def posterior(self, points: Points) -> Posterior:
        variance = self.fitted.half_sample(FEW_SHARDS).moments(self.fitted.inputs(points))[1]
        spreads = [own.sum(axis=1) for own in self.fitted.by_target(variance)]
        return replace(self.fitted.posterior(points), find_spread=lambda: spreads)
