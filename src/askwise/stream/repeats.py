"""Whether an input repeats the run that a state holds, and so may have that run's answers and results."""

from collections.abc import Iterator

import polars as pl

from askwise.core.results import Passage
from askwise.core.types import Values
from askwise.stream.layout import Layout
from askwise.stream.state import State
from askwise.teacher.messages import question_of, questions_for


class Repeats:
    """Follows the saved results for as long as the input repeats their rows."""

    def __init__(self, state: State) -> None:
        self._state, self._start, self._used = state, 0, 0
        self._saved = state.results(0)

    def has_same_questions(self, plain: pl.DataFrame, start: int, is_whole: bool, layout: Layout) -> bool:
        """Say whether these rows, from ``start`` on, hold each question of the run in its place."""
        answers = self._state.answers_between(start, None if is_whole else start + plain.height)
        if not answers or answers[-1].position >= start + plain.height:
            return not answers
        questions = questions_for(plain[[own.position - start for own in answers]], layout.columns, layout.targets)
        return all(question_of(questions, place) == own.question for place, own in enumerate(answers))

    def of(self, hashes: Values) -> Iterator[Passage]:
        """Yield the results of the next rows, as far as they are the saved ones."""
        while self._saved and len(hashes):
            saved, count = self._saved, min(len(self._saved.hashes) - self._used, len(hashes))
            same = int((saved.hashes[self._used : self._used + count] == hashes[:count]).cumprod().sum())
            if same:
                yield saved.passage.take(slice(self._used, self._used + same))
            self._used, hashes = self._used + same, hashes[same:]
            if same < count:
                self.end()
            elif self._used == len(saved.hashes):
                self._start, self._used = self._start + self._used, 0
                self._saved = self._state.results(self._start)

    def end(self) -> None:
        """Let go of the saved results that have not been repeated by now."""
        if self._saved:
            self._state.cut_results(self._start, self._saved.head(self._used) if self._used else None)
        self._saved = None
