"""Picks that cover the pool, for when the labels say too little: I-optimal on a kernel alone."""

import numpy as np

from askwise.acquisition.acquisition import Acquisition, Picks, Scorer, even_scores, sample_by_spread, shortlist_size
from askwise.core.types import Floats
from askwise.design.constraints import Constraints
from askwise.features.points import Points


class Coverage(Acquisition):
    ranks = False

    @property
    def description(self) -> str:
        return "picks that cover the pool, since the labels say too little yet"

    def scorer(self, sample: Points, best: int) -> Scorer:
        return even_scores

    def select(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> Picks:
        appeal = constraints.appeal(n)
        kept, stands_for = sample_by_spread(appeal - appeal.min(), counts, shortlist_size(n), self.seed)
        covariance = self.fitted.correlation.localised(
            points[kept].features, np.zeros(len(kept)), self.labelled.features, self.pending_features
        )
        return self.greedy(covariance, kept, constraints, n, weights=counts[kept] * stands_for)
