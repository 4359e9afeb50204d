"""Margin sampling."""

import numpy as np

from askwise.acquisition.acquisition import Acquisition, Scorer
from askwise.core.errors import InputError
from askwise.core.types import Floats
from askwise.features.points import Points
from askwise.surrogates.posterior import margin_uncertainty


class Margin(Acquisition):
    @property
    def description(self) -> str:
        return "the smallest margins between the two likeliest classes"

    def scorer(self, sample: Points, best: int) -> Scorer:
        if not self.fitted.classify:
            raise InputError("Margins need classes. For a numeric target, use the default method.")
        return self._scores

    def _scores(self, points: Points) -> Floats:
        means = (self.fitted.posterior(chunk).mean for chunk in points.chunks())
        return np.concatenate([np.sum(list(map(margin_uncertainty, mean)), axis=0) + 1e-30 for mean in means])
