"""The model that learns from a stream, and its opinion of some rows."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.seeds import child_seed
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.design.arrays import softmax
from askwise.io.rows import join_rows
from askwise.surrogates.deep.estimator import as_estimator
from askwise.surrogates.kalman.estimators import KalmanEstimator
from askwise.surrogates.kalman.recent_errors import RecentErrors
from askwise.surrogates.kalman.target_scales import TargetScales
from askwise.surrogates.kalman.updates import through_softmax
from askwise.surrogates.own.copies import seeded_copy
from askwise.surrogates.own.fit import task_of
from askwise.surrogates.own.outputs import blaming


class Opinion:
    """What the model thinks of some rows. A criterion of your own receives this, and returns a score per row.

    Attributes:
        rows: The rows, as an array or a sparse matrix.
        outputs: Rows x outputs: the predicted numbers, or a probability for each class.
    """

    def __init__(self, student: "Student", rows: Rows, outputs: Floats, references: Floats | None = None) -> None:
        self._student, self._references, self.rows, self.outputs = student, references, rows, outputs

    @cached_property
    def variances(self) -> Floats:
        """Rows x references: the paper's ``λ + S'PS``. For classes S is the gradient of the largest probability."""
        trainer, count = self._student.model.trainer_, len(self.outputs)
        if self._student.classify:
            probabilities = self.outputs @ (self._student.model.output_of_class_[:, None] == np.arange(trainer.outputs))
            likeliest = probabilities.argmax(axis=1)[:, None] == np.arange(trainer.outputs)
            own = trainer.variance(self.rows, through_softmax(1.0 * likeliest, probabilities))[:, None]
        elif self._references is None:
            own = self._own_variances
        elif self._references.shape[1] != trainer.outputs:
            raise InputError(f"Each reference vector needs one number for each of the {trainer.outputs} outputs.")
        else:
            own = np.column_stack([trainer.variance(self.rows, np.tile(v, (count, 1))) for v in self._references])
        return np.asarray(trainer.filter.forgetting + own)

    @cached_property
    def novelty(self) -> Floats:
        """The distance to the nearest of the latest labelled rows, in standard units."""
        return np.asarray(self._student.model.trainer_.novelty(self.rows))

    @cached_property
    def uncertainty(self) -> Floats:
        """Rows x targets: a new label's standard deviation, or the chance that the class is wrong."""
        if self._student.classify:
            return np.asarray(1 - self.outputs.max(axis=1, keepdims=True))
        return self._student.scales.half_width(self.outputs, self.modelled_deviation)

    @cached_property
    def modelled_deviation(self) -> Floats:
        """Rows x targets: a new label's standard deviation, on the scale on which its target is modelled."""
        student = self._student
        if not student.has_filter:
            return student.errors.deviation(np.zeros_like(self.outputs))
        return student.errors.deviation(self._own_variances * student.model.trainer_.targets.spread**2)

    @cached_property
    def _own_variances(self) -> Floats:
        return np.asarray(self._student.model.trainer_.output_variances(self.rows))


class Student:
    """A copy of the user's model: a Kalman estimator, or any other that has ``partial_fit``."""

    def __init__(self, model: Any, task: str | None, classes: Any, seed: int) -> None:
        model = as_estimator(model)
        if not hasattr(model, "partial_fit") or isinstance(model, type):
            raise InputError(
                f"A stream needs a model with a partial_fit method, such as KalmanRegressor(), and got {model!r}."
            )
        task = task or task_of(model) or (None if classes is None else "classification")
        if task is None:
            raise InputError(
                f"A {type(model).__name__} does not say what it predicts. Pass task= or classes= to Stream."
            )
        self.classify, self.has_filter = task == "classification", isinstance(model, KalmanEstimator)
        self.model = seeded_copy(model, child_seed(seed, "student"))
        self.is_trained = any(name.endswith("_") and not name.startswith("_") for name in vars(model))
        self._is_pretrained, self._untrained = self.is_trained, None if self.has_filter else seeded_copy(self.model, 0)
        stated = getattr(model, "classes", None) if classes is None else classes
        self._classes = np.array([]) if stated is None else np.unique(list(stated))
        self._errors: RecentErrors | None = None
        self._rows: list[Rows] = []
        self._labels: list[Values] = []

    @property
    def classes(self) -> Values:
        return np.asarray(getattr(self.model, "classes_", self._classes))

    @property
    def errors(self) -> RecentErrors:
        return self.model.trainer_.errors if self.has_filter else self._errors or RecentErrors(1)

    @property
    def scales(self) -> TargetScales:
        return self.model.trainer_.scales if self.has_filter and self.is_trained else TargetScales()

    def opinion(self, rows: Rows, references: Floats | None = None) -> Opinion:
        if not self.has_filter:
            with blaming("a prediction"):
                return Opinion(self, rows, model_outputs(self.model, rows, self.classes if self.classify else None))
        rows = rows.toarray() if sparse.issparse(rows) else rows
        outputs = self.model.trainer_.predict(rows)
        return Opinion(self, rows, self.model.by_class(outputs) if self.classify else outputs, references)

    def learn(self, rows: Rows, labels: Values) -> None:
        if self.has_filter:
            if not self.is_trained and len(self._classes):
                self.model.partial_fit(rows[:1], labels[:1], self._classes)
                rows, labels, self.is_trained = rows[1:], labels[1:], True
            if len(labels):
                self.model.learn(rows, labels, together=True)
        else:
            with blaming("partial_fit"):
                (self._learn_classes if self.classify else self._learn_numbers)(rows, labels)
            return
        self.is_trained = True

    def _learn_numbers(self, rows: Rows, labels: Values) -> None:
        if self.is_trained:
            errors = labels.reshape(len(labels), -1) - model_outputs(self.model, rows, None)
            self._errors = self._errors or RecentErrors(errors.shape[1])
            self._errors.add(errors, np.zeros_like(errors))
        self.model.partial_fit(rows, labels)
        self.is_trained = True

    def _learn_classes(self, rows: Rows, labels: Values) -> None:
        """Such a model must be told every class at the start, so a new class starts it again."""
        if not self._is_pretrained:
            self._rows.append(rows)
            self._labels.append(labels)
        if self._is_pretrained or (self.is_trained and np.isin(labels, self._classes).all()):
            self.model.partial_fit(rows, labels)
            return
        labels = np.concatenate(self._labels)
        self._classes = np.union1d(self._classes, labels) if len(self._classes) else np.unique(labels)
        if len(self._classes) > 1:
            self.model = seeded_copy(self._untrained, 0)
            self.model.partial_fit(join_rows(self._rows), labels, classes=self._classes)
            self.is_trained = True


def model_outputs(model: Any, rows: Rows, classes: Values | None) -> Floats:
    """Return a fitted model's numbers, or its probabilities with a column for each of ``classes``."""
    if classes is None:
        return np.asarray(model.predict(rows), dtype=float).reshape(rows.shape[0], -1)
    if hasattr(model, "predict_proba"):
        probabilities = np.nan_to_num(np.asarray(model.predict_proba(rows), dtype=float))
    elif hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(rows), dtype=float)
        probabilities = softmax(np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores)
    else:
        return np.asarray(np.asarray(model.predict(rows))[:, None] == classes, dtype=float)
    own: Positions = getattr(model, "classes_", classes)
    return probabilities if np.array_equal(own, classes) else np.asarray(probabilities @ (own[:, None] == classes))
