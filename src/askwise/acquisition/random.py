"""Random picks, against which the others are measured."""

from askwise.acquisition.acquisition import Acquisition, Picks, Scorer, even_scores, without_gain
from askwise.core.seeds import generator
from askwise.core.types import Floats
from askwise.design.constraints import Constraints
from askwise.features.points import Points


class Random(Acquisition):
    ranks, weighs_constraints, takes_objectives = False, False, True

    @property
    def description(self) -> str:
        return "random picks"

    def scorer(self, sample: Points, best: int) -> Scorer:
        return even_scores

    def select(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> Picks:
        return without_gain(constraints.first_allowed(generator(self.seed, "random").permutation(len(points)), n))
