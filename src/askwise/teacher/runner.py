"""Putting questions to a teacher, one or several at a time, within a time limit and until Ctrl-C."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from askwise.core.errors import InputError, require_count
from askwise.core.progress import notify
from askwise.io.headers import ROW_COLUMN
from askwise.teacher.command import Command
from askwise.teacher.function import Function
from askwise.teacher.interruption import Interruption
from askwise.teacher.messages import Question, TeacherError
from askwise.teacher.program import Program
from askwise.teacher.watch import Watch

# A command, the name ``module:function``, or a function ``(position, row)``.
Teacher: TypeAlias = str | Callable[[int, dict[str, Any]], Any]

# On Windows, a wait cannot be interrupted.
_POLL_SECONDS = 0.05


@dataclass(frozen=True, eq=False)
class _Call:
    question: Question
    worker: Program | Function
    deadline: float
    earlier_failures: int


class Runner:
    """Only the calls run in threads. Answers are kept, and failures reported, from the caller's thread."""

    def __init__(self, teacher: Teacher, workers: int = 1, timeout: float | None = None) -> None:
        require_count("workers", workers)
        if timeout is not None and not 0 < timeout < 1e9:
            raise InputError(f"The timeout is a number of seconds above zero, not {timeout}.")
        self.teacher = teacher if callable(teacher) else Command(teacher)
        self.watch, self.interruption, self.calls = Watch(), Interruption(self._kill), 0
        self._workers, self._timeout, self._has_said_waiting = workers, timeout or math.inf, False
        self._idle: list[Program | Function] = []
        self._running: list[_Call] = []
        self._arrivals = SimpleQueue[tuple[_Call, Any]]()

    def ask(self, questions: Iterable[Question]) -> None:
        """Put each question, and keep its answer as it comes. ``watch`` keeps the failures, once they are the rows'.

        After a first Ctrl-C this returns what was under way, and the caller raises ``interruption`` in its own time.
        """
        waiting, watch = deque(questions), self.watch
        self.interruption.raise_if_come()
        with self.interruption.deferred():
            while self._running or ((waiting or watch.is_due) and not self.interruption.has_come):
                if waiting and len(self._running) < self._workers and not (watch.is_due or self.interruption.has_come):
                    self._start(waiting.popleft())
                elif self._running:
                    self._take(*self._next_arrival())
                else:
                    watch.check(self._is_answered)

    def finish(self) -> None:
        """Settle the failures that no answer has followed."""
        self.interruption.raise_if_come()
        with self.interruption.deferred():
            self.watch.check(self._is_answered, is_last=True)

    def close(self) -> None:
        try:
            while self._idle:
                self._idle[-1].close()
                self._idle.pop()
        finally:
            self._kill()

    def _kill(self) -> None:
        for worker in [*(call.worker for call in self._running), *self._idle]:
            worker.kill()
        self._running, self._idle = [], []

    def _take(self, call: _Call, label: Any) -> None:
        if isinstance(label, TeacherError):
            notify(sentence := f"The teacher failed on data row {call.question.row:,}: {label}.")
            self.watch.failed(call.question, sentence)
        elif label is None and self.watch.has_answers:
            # A wrapper may hide a breakdown behind nulls.
            self.watch.failed(call.question, f"The teacher had no value for data row {call.question.row:,}.")
        elif label is None:
            call.question.keep(None)
        else:
            call.question.keep(label)
            self.watch.answered(call.question, call.earlier_failures)

    def _is_answered(self, question: Question) -> bool:
        self.interruption.raise_if_come()
        notify(f"Checking on data row {question.row:,} whether the teacher still works.")
        self._start(question)
        label = self._next_arrival()[1]
        self.interruption.raise_if_come()
        return not isinstance(label, TeacherError) and (label is not None or not self.watch.has_answers)

    def _start(self, question: Question) -> None:
        own = self.teacher
        worker = self._idle.pop() if self._idle else Program(own) if isinstance(own, Command) else Function(own)
        self._running.append(call := _Call(question, worker, time.monotonic() + self._timeout, self.watch.failures))
        self.calls += 1
        threading.Thread(target=self._call, args=(call,), daemon=True).start()

    def _call(self, call: _Call) -> None:
        question = call.question
        try:
            outcome = question.read(call.worker.ask({**question.cells, ROW_COLUMN: question.row}))
        except BaseException as error:
            outcome = error
        self._arrivals.put((call, outcome))

    def _next_arrival(self) -> tuple[_Call, Any]:
        """Return a call that has ended, with its label or its failure."""
        call, outcome = self._wait()
        if isinstance(outcome, BaseException):
            call.worker.kill()
        else:
            self._idle.append(call.worker)
        self._running.remove(call)
        if isinstance(outcome, BaseException) and not isinstance(outcome, TeacherError):
            raise outcome
        return call, outcome

    def _wait(self) -> tuple[_Call, Any]:
        while True:
            if self.interruption.has_come and not self._has_said_waiting:
                self._has_said_waiting = True
                notify("Stopping once the teacher has answered. Press Ctrl-C again to end it now.")
            oldest = self._running[0]
            with suppress(Empty):
                call, outcome = self._arrivals.get(
                    timeout=min(max(oldest.deadline - time.monotonic(), 0), _POLL_SECONDS)
                )
                if call in self._running:
                    return call, outcome
                continue  # it was given up
            if time.monotonic() >= oldest.deadline:
                return oldest, TeacherError(f"it gave no answer within {self._timeout:g} seconds")
