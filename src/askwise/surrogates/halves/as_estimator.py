"""Any surrogate as an estimator of one target, so that it can be half-sampled like a user's model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.types import Floats, Positions, Values
from askwise.data.observations import Observations
from askwise.features.points import Points


class AsEstimator:
    """Classes come as whole numbers, and numbers as floats. ``fit_surrogate`` takes points and observations."""

    def __init__(self, fit_surrogate: Callable[[Points, list[Observations]], Any]) -> None:
        self._fit_surrogate = fit_surrogate

    def __deepcopy__(self, memo: object) -> "AsEstimator":
        return AsEstimator(self._fit_surrogate)

    def fit(self, X: Points, y: Values, groups: Positions | None = None, sample_weight: Floats | None = None) -> None:
        if y.dtype.kind == "f":
            target = Observations.exact("y", "regression", y)
        else:
            classes, codes = np.unique(y, return_inverse=True)
            target = Observations.exact("y", "classification", codes.astype(float), classes)
        self._fitted = self._fit_surrogate(X, [replace(target, weight=sample_weight, group=groups)])

    def predict(self, X: Points) -> Floats:
        return np.asarray(self._fitted.targets[0].scale.back(self._fitted.posterior(X).mean[0]))
