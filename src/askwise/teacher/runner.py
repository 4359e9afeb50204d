"""Putting questions to a teacher, one or several at a time, and telling a row's failure from the teacher's."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from typing import Any, TypeAlias

import numpy as np

from askwise.core.errors import require_count
from askwise.core.progress import notify
from askwise.io.headers import ROW_COLUMN
from askwise.teacher.messages import TeacherError, label_in
from askwise.teacher.program import Program

FAILURES_IN_A_ROW = 3

# A command, the name ``module:function``, or a function ``(position, row)``.
Teacher: TypeAlias = str | Callable[[int, dict[str, Any]], Any]


class _Function:
    """A Python teacher, called in the worker's thread."""

    def __init__(self, function: Callable[[int, dict[str, Any]], Any]) -> None:
        self._function = function

    def ask(self, question: dict[str, Any]) -> Any:
        try:
            answer = self._function(question.pop("askwise_row") - 1, question)
        except Exception as error:
            raise TeacherError(f"{type(error).__name__}: {error}") from error
        return (
            {name: np.asarray(own).tolist() for name, own in answer.items()}
            if isinstance(answer, dict)
            else np.asarray(answer).tolist()
        )

    def stop(self, grace: float = 0) -> None:
        """There is nothing to end."""


class Runner:
    """Rows are numbered from 1. A label of None says that the row has none."""

    def __init__(self, teacher: Teacher, workers: int = 1, timeout: float | None = None) -> None:
        require_count("workers", workers)
        self._teachers = [
            _Function(teacher) if callable(teacher) else Program(teacher, timeout) for _ in range(workers)
        ]
        self._idle = SimpleQueue[Program | _Function]()
        for own in self._teachers:
            self._idle.put(own)
        self._lock, self._failures, self._last_failure = threading.Lock(), 0, ""

    def close(self) -> None:
        for teacher in self._teachers:
            teacher.stop()

    def ask(self, row: int, question: dict[str, Any], targets: list[str], task: str | None) -> Any:
        """Return the label, or None if the teacher failed on this row."""
        label, failure = self._put(row, question, targets, task)
        self._report([failure] if failure else [])
        return label

    def ask_all(
        self,
        questions: Mapping[int, dict[str, Any]],
        targets: list[str],
        task: str | None,
        record: Callable[[dict[int, Any]], None],
    ) -> None:
        """Ask on every worker, and ``record`` each answer from its thread, so that no interruption loses one.

        Only a later success, or the end, shows that a failure was the row's and not the teacher's. It waits till then.
        """
        failed, is_interrupted = list[int](), threading.Event()

        def answer(row: int) -> str | None:
            if self._has_stopped or is_interrupted.is_set():
                return None
            label, failure = self._put(row, questions[row], targets, task)
            with self._lock:
                failed.extend([row] if failure else [])
                settled = [] if failure or self._has_stopped else [failed.pop() for _ in range(len(failed))]
            if not failure:
                record({row: label, **dict.fromkeys(settled)})
            return failure

        with ThreadPoolExecutor(len(self._teachers)) as pool:
            try:
                failures = [done.result() for done in as_completed([pool.submit(answer, row) for row in questions])]
            finally:
                is_interrupted.set()
        self._report(list(filter(None, failures)))
        record(dict.fromkeys(failed))

    @property
    def _has_stopped(self) -> bool:
        return self._failures >= FAILURES_IN_A_ROW

    def _put(self, row: int, question: dict[str, Any], targets: list[str], task: str | None) -> tuple[Any, str | None]:
        """Return the label, or else a sentence on the failure."""
        teacher, label, failure = self._idle.get(), None, None
        try:
            label = label_in(teacher.ask({**question, ROW_COLUMN: row}), targets, task)
        except TeacherError as error:
            teacher.stop(grace=0)
            failure = f"The teacher failed on data row {row:,}: {error}."
        finally:
            self._idle.put(teacher)
        with self._lock:
            if not self._has_stopped:
                self._failures, self._last_failure = (self._failures + 1, failure) if failure else (0, "")
        return label, failure

    def _report(self, failures: list[str]) -> None:
        if self._has_stopped:
            raise TeacherError(
                f"{self._last_failure} That makes {FAILURES_IN_A_ROW} failures in a row, so the run stops."
            )
        for failure in failures:
            notify(failure)
