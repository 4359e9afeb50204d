"""Where a table's stream gets a label: from the state if this run has had it, and else from the teacher."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from askwise.core.types import Floats
from askwise.stream.layout import Layout
from askwise.stream.state import Answer, State
from askwise.teacher.messages import Question, question_of, questions_for
from askwise.teacher.runner import Runner
from askwise.teacher.watch import CHECKS

_CHECKS_AHEAD = 7


@dataclass(frozen=True, eq=False)
class AnswerSource:
    """Serves the rows of ``plain``, the first of which is at ``start`` in the input."""

    runner: Runner
    state: State
    layout: Layout
    stated_task: str | None
    plain: pl.DataFrame
    start: int

    def label(self, position: int, row: Floats) -> Any:
        """Return None if there is none. ``row`` is stored beside the answer, for a later run to learn."""
        if stored := self.state.answers_between(position, position + 1):
            return stored[0].label
        question, row, labels = self._question_at(position), row.copy(), []

        def keep(label: Any) -> None:
            self.state.record(Answer(question.cells, label, row, position))
            labels.append(label)

        self.runner.watch.fallback = partial(self._checks, position)
        self.runner.ask([replace(question, keep=keep)])
        return labels[0] if labels else None

    def _checks(self, position: int) -> Iterator[Question]:
        """Yield questions that were answered before, and then rows far ahead, as a sweep may begin where it fails."""
        for answer in self.state.last_labels(CHECKS):
            yield self._question(answer.position, answer.question)
        ahead = range(self.start + self.plain.height - 1, position, -1)
        yield from map(self._question_at, ahead[:: len(ahead) // _CHECKS_AHEAD + 1])

    def _question_at(self, position: int) -> Question:
        row = self.plain.slice(position - self.start, 1)
        return self._question(position, question_of(questions_for(row, self.layout.columns, self.layout.targets), 0))

    def _question(self, position: int, cells: dict[str, Any]) -> Question:
        return Question(position + 1, cells, self.layout.targets, self.layout.task or self.stated_task)
