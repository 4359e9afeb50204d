"""The built-in network as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from askwise.core.errors import InputError
from askwise.core.types import Floats, Values
from askwise.surrogates.network.training import Plan, Stack


def _spread(values: Floats) -> Floats:
    spread = values.std(axis=0)
    return np.asarray(np.where(spread > 1e-12 * np.abs(values).max(axis=0), spread, 1.0))


class Networks:
    """Built-in networks for one table, which take and give unscaled numbers."""

    def __init__(self, X: Floats, Y: Floats, classify: bool, rows: int) -> None:
        self._x_mean, self._x_spread = X.mean(axis=0), _spread(X)
        self._y_mean: Floats | float = 0.0 if classify else Y.mean(axis=0)
        self._y_spread: Floats | float = 1.0 if classify else _spread(Y)
        self._X, self._Y = self._scaled(X, np.float32), (Y - self._y_mean) / self._y_spread
        self._classify, self._plan = classify, Plan.for_rows(rows, classify)

    def train(self, row_weights: Floats, seed: int) -> Stack:
        return Stack.fit(self._X, self._Y, row_weights, [seed] * len(row_weights), self._plan, self._classify)

    def outputs(self, stack: Stack, X: Floats, precision: type = np.float32) -> Floats:
        return np.asarray(stack(self._scaled(X, precision)).astype(float) * self._y_spread + self._y_mean)

    def _scaled(self, X: Floats, precision: type) -> Floats:
        return np.asarray(5 * np.tanh((X - self._x_mean) / self._x_spread / 5), dtype=precision)


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """Its size and training follow from the number of rows, and ``half_sample`` trains its halves stacked."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def _train(self, X: Floats, Y: Floats, sample_weight: Any, classify: bool) -> Self:
        weights = _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)
        if not weights.any():
            raise InputError("Every sample weight is zero.")
        # Copies become one weighted row, in sorted order, so that a weight means the same as repeating the row.
        rows, places = np.unique(np.hstack([X, Y], dtype=float)[weights > 0], axis=0, return_inverse=True)
        weights = np.bincount(places, weights[weights > 0]).astype(float)
        self.networks_ = Networks(rows[:, : X.shape[1]], rows[:, X.shape[1] :], classify, len(rows))
        self.stack_ = self.networks_.train(weights[None], self.random_state or 0)
        return self

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        # In single precision, a row's last digits would depend on which others come with it.
        return np.asarray(self.networks_.outputs(self.stack_, validate_data(self, X, reset=False), np.float64)[0])


class NetworkRegressor(RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    """The built-in network, for a numeric target."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True)
        return self._train(X, y[:, None].astype(float), sample_weight, classify=False)

    def predict(self, X: Any) -> Floats:
        return self._outputs(X)[:, 0]


class NetworkClassifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    """The built-in network, for classes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._train(X, np.eye(len(self.classes_))[codes], sample_weight, classify=True)

    def predict_proba(self, X: Any) -> Floats:
        return self._outputs(X)

    def predict(self, X: Any) -> Values:
        best = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
