"""The chance that a candidate is of use: that its measurement succeeds, and meets what is required of the targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Floats, Mask
from askwise.data.conditions import Condition
from askwise.data.duplicates import number_by_first_row
from askwise.data.observations import Observations
from askwise.features.points import Points
from askwise.io.frames import as_series
from askwise.surrogates.outlook import estimate_error
from askwise.surrogates.posterior import Posterior
from askwise.surrogates.reference import REFERENCE
from askwise.surrogates.surrogate import FitSettings, Fitted

_LEAST_OF_EACH = 3
_FLOOR = 1e-3


def fit_failures(points: Points, failed: Mask, seed: int) -> Fitted | None:
    """Return a model of where measurements fail, if the features tell."""
    if min(failed.sum(), (~failed).sum()) < _LEAST_OF_EACH:
        return None
    order = np.argsort(~failed, kind="stable")
    target = Observations.exact("success", "classification", 1.0 - failed[order], np.arange(2))
    target = replace(target, group=number_by_first_row(points.hashes[order]))
    fitted = REFERENCE.fit(points[order], [target], FitSettings(seed))
    return fitted if estimate_error(fitted, 0).informative else None


@dataclass(frozen=True, eq=False)
class Feasibility:
    failures: Fitted | None = None
    conditions: Sequence[Condition] = ()  # on targets

    def light(self) -> Self:
        return replace(self, failures=self.failures and self.failures.light())

    def of(self, points: Points, fitted: Fitted) -> Floats:
        if not (self.failures or self.conditions):
            return np.ones(len(points))
        return np.asarray(
            np.maximum(np.concatenate([self._of_chunk(chunk, fitted) for chunk in points.chunks()]), _FLOOR)
        )

    def _of_chunk(self, points: Points, fitted: Fitted) -> Floats:
        chance = np.ones(len(points)) if self.failures is None else self.failures.posterior(points).mean[0][:, 1]
        posterior = fitted.posterior(points) if self.conditions and fitted.targets else None
        for place, target in enumerate(fitted.targets):
            for condition in (own for own in self.conditions if own.column == target.name):
                assert posterior is not None
                chance = chance * chance_of(condition, posterior, place)
        return chance


def chance_of(condition: Condition, posterior: Posterior, place: int) -> Floats:
    if (target := posterior.targets[place]).classify:
        return np.asarray(posterior.probabilities(place) @ condition.met_by(as_series(target.classes, "classes")))
    if condition.sign[0] not in "<>":
        raise InputError(f"{target.name!r} is measured, so require it to be above or below a number.")
    below = posterior.chance_below(place, condition.number)
    return below if condition.sign[0] == "<" else 1 - below
