"""Scores and provisional results for rows, from the student, the criterion and any committee."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import one_thread
from askwise.core.results import Passage
from askwise.core.types import Floats, Rows, Values
from askwise.stream.committee import Committee
from askwise.stream.criteria import find_criterion
from askwise.stream.pending import Spread
from askwise.stream.students import Opinion, Student


@dataclass(frozen=True, eq=False)
class Assessment:
    passage: Passage  # as it stands if no row is asked about
    scores: Floats | None = None  # high ones are wanted; None before the model has learned anything
    ordinary: float = np.inf  # no score below this is out of the domain
    reach: Floats | None = None  # rows x outputs: the likely error


class Assessor:
    def __init__(
        self,
        student: Student,
        criterion: str | Callable[[Opinion], Floats],
        references: Floats | None,
        committee: Committee | None,
    ) -> None:
        self.student, self.criterion, self.references, self.committee = student, criterion, references, committee
        self.sign = find_criterion(criterion, student).sign
        self.label_spread = Spread()

    @property
    def students(self) -> list[Student]:
        return [self.student, *(self.committee.students if self.committee else ())]

    def teach(self, rows: Rows, labels: Values) -> None:
        with one_thread():
            self.student.learn(rows, labels)
            if self.committee:
                self.committee.learn(rows, labels)
                if not self.student.classify:
                    self.label_spread.add(labels.reshape(len(labels), -1))

    def assess(self, rows: Rows, level: float) -> Assessment:
        student, count = self.student, rows.shape[0]
        if not student.is_trained:
            return Assessment(Passage.unknown(count))
        with one_thread():
            opinion = student.opinion(rows, self.references)
            outputs, uncertainty, scores = opinion.outputs, opinion.uncertainty, self._scores(opinion)
        rest = np.full(count, "model"), np.zeros(count, dtype=bool)
        if student.classify:
            value, unknown = student.classes[outputs.argmax(axis=1)], np.full(count, np.nan)
            # A model that knows one class is sure of it, and has no right to be.
            reach = uncertainty if len(student.classes) > 1 else None
            return Assessment(Passage(value, uncertainty[:, 0], unknown, unknown, *rest), scores, reach=reach)
        low, high = student.scales.interval(outputs, opinion.modelled_deviation * student.errors.multiplier(level))
        columns, reach = (outputs, uncertainty, low, high), np.maximum(high - outputs, outputs - low)
        value, uncertainty, low, high = (part[:, 0] if outputs.shape[1] == 1 else part for part in columns)
        # A row is strange only if the model's variance there is as large as the targets' whole variance.
        ordinary = np.inf
        if self.criterion in ("variance", "deviation"):
            ordinary = (1 + student.model.trainer_.label_variance) * opinion.variances.shape[1]
        return Assessment(Passage(value, uncertainty, low, high, *rest), scores, ordinary, reach)

    def _scores(self, opinion: Opinion) -> Floats:
        student, variance = self.student, self.label_spread.variance
        scores: Floats = self.sign * np.asarray(find_criterion(self.criterion, student).score(opinion), dtype=float)
        if self.committee:
            classes = student.classes if student.classify else None
            scores = scores + self.committee.disagreement(opinion.rows, classes, np.where(variance, variance, 1))
        if scores.shape != (len(opinion.outputs),) or np.isnan(scores).any():
            raise InputError("A criterion, and a committee, must give one number for each row.")
        return scores
