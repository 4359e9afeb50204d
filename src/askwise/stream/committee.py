"""Algorithm 5: how much several models disagree about a row."""

from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Floats, Rows, Values
from askwise.design.orthogonal import orthogonal_array
from askwise.stream.students import Student, model_outputs
from askwise.surrogates.deep.estimator import as_estimator
from askwise.surrogates.halves.half_sampling import HalfSample


class Committee:
    """``members`` is a number of shards, a list of models, a ``HalfSample``, or a function of the rows.

    With shards, labels are dealt into them in turn, and a copy of the model learns each half of each column of
    the orthogonal array. Listed models learn every label if they can, and else stay as they were fitted.
    """

    def __init__(self, members: Any, model: Any, task: str, classes: Any, seed: int) -> None:
        self.fixed, self.dealt = members, 0
        self.students: list[Student] = []
        self.sees = np.ones((1, 0), dtype=bool)  # shards x students
        if isinstance(members, int | np.integer):
            first = orthogonal_array(int(members)) > 0
            self.fixed, self.sees = [], np.hstack([first, ~first])
            self.students = [Student(model, task, classes, seed) for _ in self.sees.T]
        elif isinstance(members, list | tuple) and len(members) > 1:
            learners = [member for member in members if hasattr(as_estimator(member), "partial_fit")]
            self.fixed = [member for member in members if not any(member is learner for learner in learners)]
            self.students = [Student(member, task, classes, seed + place) for place, member in enumerate(learners)]
            self.sees = np.ones((1, len(learners)), dtype=bool)
        elif not (isinstance(members, HalfSample) or callable(members)):
            raise InputError("committee takes a number of shards, two or more models, a HalfSample or a function.")

    def learn(self, rows: Rows, labels: Values) -> None:
        shards = (self.dealt + np.arange(len(labels))) % len(self.sees)
        self.dealt += len(labels)
        for student, sees in zip(self.students, self.sees[shards].T, strict=True):
            if sees.any():
                student.learn(rows[sees], labels[sees])

    def disagreement(self, rows: Rows, classes: Values | None, unit: Floats | float) -> Floats:
        """Return the members' variance, summed over the outputs after dividing each by its ``unit``."""
        if callable(self.fixed):
            return np.asarray(self.fixed(rows), dtype=float)
        if isinstance(self.fixed, HalfSample):
            return np.asarray((self.fixed.moments(rows)[1] / unit).sum(axis=1))
        outputs = [model_outputs(member, rows, classes) for member in self.fixed]
        for student in (student for student in self.students if student.is_trained):
            own = student.opinion(rows).outputs
            outputs.append(own if classes is None else own @ (student.classes[:, None] == classes))
        if len(outputs) < 2:
            return np.zeros(rows.shape[0])
        return np.asarray((np.var(outputs, axis=0, ddof=1) / unit).sum(axis=1))
