"""Telling rows on which a teacher fails from a teacher that has stopped working."""

from collections import deque
from collections.abc import Callable, Iterable

from askwise.teacher.messages import Question, TeacherError

# A check is a call that teaches nothing, so a few failures pass without one, and checks grow rarer in a long stretch.
_FAILURES_BEFORE_CHECK = 5
_FAILURES_BEFORE_LAST_CHECK = 3
_GROWTH = 3
# One check could fail by chance.
CHECKS = 3
# A teacher that fails on two thirds of all rows opens with so many failures in under 1% of runs.
_FAILURES_WITHOUT_ANSWER = 12


class Watch:
    """A failure is the row's once a later call has been answered. Until then it is unsettled, and is not kept.

    After several failures in a row, the teacher is checked on questions that it answered before.
    """

    def __init__(self) -> None:
        self.fallback: Callable[[], Iterable[Question]] = tuple  # checks for a teacher that has not answered yet
        self.patience = _FAILURES_WITHOUT_ANSWER
        self.failures = 0
        self.unsettled: deque[Question] = deque()
        self._answered: deque[Question] = deque(maxlen=CHECKS)
        self._streak, self._limit, self._last_failure = 0, _FAILURES_BEFORE_CHECK, ""

    @property
    def is_due(self) -> bool:
        return self._streak >= self._limit

    @property
    def has_answers(self) -> bool:
        return bool(self._answered)

    def answered(self, question: Question, earlier_failures: int) -> None:
        """A slow call says nothing about the failures that came while it ran."""
        self._answered.appendleft(question)
        self._streak, self._limit = 0, _FAILURES_BEFORE_CHECK
        self._settle(earlier_failures)

    def failed(self, question: Question, sentence: str) -> None:
        self.unsettled.append(question)
        self.failures, self._streak, self._last_failure = self.failures + 1, self._streak + 1, sentence

    def check(self, is_answered: Callable[[Question], bool], is_last: bool = False) -> None:
        """Settle the failures, or raise an error if the teacher has stopped working."""
        if not self.unsettled or (is_last and self._answered and len(self.unsettled) < _FAILURES_BEFORE_LAST_CHECK):
            self._settle(self.failures)
            return
        tried = 0
        for question in list(self._answered) or self.fallback():
            if is_answered(question):
                self._answered = self._answered or deque([question], CHECKS)
                self._limit = _GROWTH * max(self._streak, 1)
                self._settle(self.failures)
                return
            tried += 1
        if is_last or self._answered or self._streak + tried >= self.patience:
            raise TeacherError(
                f"{self._last_failure} That makes {self._streak + tried:,} failures in a row"
                f"{', some on rows that it had answered' * bool(self._answered)}, so the run stops. "
                "Mend the teacher and run again: these rows are not kept as failures."
            )
        self._limit = self.patience

    def _settle(self, failures: int) -> None:
        while len(self.unsettled) > self.failures - failures:
            self.unsettled.popleft().keep(None)
