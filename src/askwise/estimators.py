"""The default model as scikit-learn estimators."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from askwise.api import fit_learner
from askwise.core.errors import InputError, listed
from askwise.core.options import Compute
from askwise.core.types import Floats, Rows, Values
from askwise.io.frames import as_values, column_names
from askwise.pipeline import prepared_call


class _DefaultModel(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        random_state: Any = None,
        workers: int | None = None,
        kinds: Mapping[str, str] | str | None = None,
        encoder: Mapping[str, str] | str | None = None,
    ) -> None:
        self.random_state, self.workers, self.kinds, self.encoder = random_state, workers, kinds, encoder

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, y: Any, **checks: Any) -> tuple[Rows, Values]:
        y = validate_data(self, y=y, **checks)
        check_consistent_length(X := self._rows(X, reset=True), y)
        return X, y

    def _rows(self, X: Any, reset: bool = False) -> Rows:
        """Frames and columns of text go to askwise as they are, and anything else must be a matrix of numbers."""
        if not reset:
            check_is_fitted(self)
        if is_into_dataframe(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if _is_text(X):
            return X
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")

    def _fit(self, X: Rows, y: Values, classes: Values | None = None) -> Self:
        """With ``classes``, ``y`` holds their places. As in any estimator, every column is a feature."""
        seed = self.random_state or 0
        seed = int(seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31 - 1))
        task = "regression" if classes is None else "classification"
        with prepared_call(X, y, self.get_params() | {"task": task, "features": column_names(X)}) as (
            problem,
            surrogate,
        ):
            if classes is not None:
                problem = replace(problem, observations=[replace(problem.observations[0], classes=classes)])
            self.learner_ = fit_learner(problem, surrogate, seed, Compute(self.workers))
        return self


def _is_text(X: Any) -> bool:
    if sparse.issparse(X) or not hasattr(X, "__len__"):
        return False
    values = as_values(X)
    return values.ndim == 1 and any(isinstance(value, str) for value in values)


class Regressor(RegressorMixin, _DefaultModel):  # type: ignore[misc]
    """askwise's default model for one numeric target. ``X`` may be a frame with categories, dates, text or molecules.

    Args:
        random_state: The seed. None is 0, so that every fit can be repeated.
        workers, kinds, encoder: As for ``askwise.fit``.

    Attributes:
        learner_: The fitted ``askwise.Learner``, which also gives intervals, picks rows and can be saved.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, y_numeric=True)
        return self._fit(X, y.astype(float))

    def predict(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.learner_.predict(rows)


class Classifier(ClassifierMixin, _DefaultModel):  # type: ignore[misc]
    """askwise's default model for classes, with calibrated probabilities. It takes what ``Regressor`` takes."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit(X, codes, self.classes_)

    def predict_proba(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.learner_.forecast(rows)[0].probabilities

    def predict(self, X: Any) -> Values:
        probabilities = self.predict_proba(X)
        if (unreadable := np.flatnonzero(np.isnan(probabilities[:, 0]))).size:
            raise InputError(f"Row {listed(unreadable)} cannot be read, so it has no class.")
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])
