"""Reading a fitted model's predictions as one matrix: a column per numeric target and per class."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from askwise.core.errors import AskwiseError, FitError
from askwise.core.executor import worker_count
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.observations import Observations
from askwise.design.arrays import softmax
from askwise.io.rows import count_rows
from askwise.surrogates.own.copies import on_one_thread


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Raise the model's own error, with which fit it came from."""
    try:
        yield
    except AskwiseError:
        raise
    except Exception as error:
        raise FitError(f"The model failed in {name}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True, eq=False)
class Part:
    """One fitted object, and the targets that it predicts."""

    model: Any  # None if its rows held no label, or a single class
    targets: list[Observations]
    present: Positions  # the classes that it has seen
    names: Values  # and what it calls them

    def outputs(self, rows: Rows) -> Floats:
        count, first = count_rows(rows), self.targets[0]
        if first.task == "regression":
            values = np.nan if self.model is None else self._predict(rows).astype(float).reshape(count, -1)
            return np.broadcast_to(values, (count, len(self.targets)))
        probabilities = np.zeros((count, first.width))
        probabilities[:, self.present] = 1.0 if self.model is None else self._probabilities(rows)
        return probabilities

    def decisions(self, rows: Rows) -> Positions:
        """Return the classes that the model itself predicts, which need not be its most probable ones."""
        if hasattr(self.model, "classes_"):
            return np.asarray(self.present[self._one_hot(self._predict(rows)).argmax(axis=1)])
        return np.asarray(self.outputs(rows).argmax(axis=1))

    @property
    def _running(self) -> Any:
        return self._alone if worker_count() == 1 else self.model

    @cached_property
    def _alone(self) -> Any:
        return on_one_thread(self.model)

    def _predict(self, rows: Rows) -> Values:
        values = getattr(self._running, "predict", self._running)(rows)
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)

    def _probabilities(self, rows: Rows) -> Floats:
        if hasattr(self.model, "predict_proba"):
            scores = np.asarray(self._running.predict_proba(rows), dtype=float)
        elif hasattr(self.model, "decision_function") and getattr(self.model, "decision_function_shape", "") != "ovo":
            return self._from_scores(np.asarray(self.model.decision_function(rows), dtype=float), logits=True)
        else:
            scores = self._predict(rows)
            is_column = scores.size == len(scores)
            if is_column and (scores.dtype.kind != "f" or np.isin(scores, self.names).all()):
                return self._one_hot(scores)
        return self._from_scores(scores, logits=bool(scores.min() < 0 or scores.max() > 1 + 1e-6))

    def _from_scores(self, scores: Floats, logits: bool) -> Floats:
        if scores.size == len(scores):
            scores = np.column_stack([np.zeros(len(scores)) if logits else 1 - scores, scores])
        probabilities = softmax(scores) if logits else scores
        if hasattr(self.model, "classes_"):
            return probabilities @ self._one_hot(np.asarray(self.model.classes_))
        if probabilities.shape[1] != len(self.present):
            # A model with a fixed number of outputs has a column for classes that these rows lack.
            numbered = self.names.dtype.kind in "iuf" and self.names.min() >= 0 and self.names.max() < scores.shape[1]
            if not numbered and scores.shape[1] != self.targets[0].width:
                raise ValueError(f"it gave {scores.shape[1]} scores per row for {len(self.present)} classes")
            probabilities = probabilities[:, self.names.astype(int) if numbered else self.present] + 1e-12
        return np.asarray(probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300))

    def _one_hot(self, labels: Values) -> Floats:
        matches = labels.reshape(-1, 1) == self.names
        if not matches.any(axis=1).all():
            raise ValueError(f"it predicted {labels[~matches.any(axis=1)][0]!r}, which is none of the classes")
        return np.asarray(matches, dtype=float)


@dataclass(frozen=True, eq=False)
class EstimatorFit:
    parts: list[Part]
    name: str

    def outputs(self, rows: Rows) -> Floats:
        """Return rows x outputs; NaN for a target of which this fit saw no label."""
        with blaming(self.name):
            outputs = [part.outputs(rows) for part in self.parts]
            for part, values in zip(self.parts, outputs, strict=True):
                if part.model is not None and not np.isfinite(values).all():
                    raise ValueError("it predicted NaN or infinity")
        return np.hstack(outputs)

    def decisions(self, rows: Rows, target: int) -> Positions:
        with blaming(self.name):
            return self.parts[target].decisions(rows)
