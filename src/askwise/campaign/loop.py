"""Closing the loop for a solver: ask, call the teacher on several workers, and tell each answer as it comes."""

import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event as Signal
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from askwise.campaign.ledger import Event, transaction
from askwise.campaign.record import Record
from askwise.core.errors import InputError, require_count
from askwise.core.progress import notify
from askwise.report.status import Status
from askwise.stream.teacher import FAILURES_IN_A_ROW, Program, TeacherError, label_in, question_of, questions_for

if TYPE_CHECKING:
    from askwise.campaign.campaign import Campaign

_LEAST_TEST_ROWS = 8


@dataclass(frozen=True)
class Until:
    budget: int | None  # of answers and failures that `run` has gathered, over all its runs
    error: float | None
    hits: int | None

    def __post_init__(self) -> None:
        if self.budget is None and self.error is None and self.hits is None:
            raise InputError("Say when to stop, with --budget, --error or --hits.")
        require_count("The budget", 1 if self.budget is None else self.budget)

    def reason(self, status: Status, calls: int) -> str | None:
        tested = status.rounds.filter(pl.col("error").is_not_null()).reverse()
        tested = tested.filter(pl.col("answered").cum_sum() - pl.col("answered") < _LEAST_TEST_ROWS)
        if (
            self.error is not None
            and tested["answered"].sum() >= _LEAST_TEST_ROWS
            and (tested["error"] <= self.error).all()
        ):
            return f"the latest predictions were within an error of {self.error:g}"
        if self.hits is not None and status.hits >= self.hits:
            return f"there are {status.hits:,} hits"
        if self.budget is not None and calls >= self.budget:
            return f"the budget of {self.budget:,} calls is spent"
        return None if status.counts["candidates"] else "no candidates are left"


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


def run_campaign(
    campaign: "Campaign", teacher: Any, until: Until, n: int | None, workers: int, timeout: float | None
) -> str:
    """Return why it stopped. Rows that a killed run left pending are put again first."""
    require_count("workers", workers)
    teachers: list[Program | _Function] = [
        _Function(teacher) if callable(teacher) else Program(teacher, timeout) for _ in range(workers)
    ]
    with _only_run(campaign.path):
        try:
            while True:
                record = campaign.record()
                asks = [ask for own in record.rounds.values() if own.details["by_run"] for ask in own.asks]
                if waiting := [ask for ask in asks if record.pending.get(ask.row) == ask.round]:
                    _call(campaign.path, record, waiting, teachers)
                    continue
                status, controls = campaign.status(), len(record.settings["controls"])
                if reason := until.reason(status, len(asks) + controls):
                    return reason
                # Small batches learn the most from each call, and larger ones keep every worker busy.
                size = n or workers * -(-max(status.counts["measured"] // 5, 4) // workers) + controls
                campaign.ask(min(size, (until.budget or 2**62) - len(asks)), by_run=True)
                notify(f"Round {len(record.rounds) + 1}: {status.counts['measured']:,} rows measured so far.")
        finally:
            for own in teachers:
                own.stop()


def _call(path: Path, record: Record, asks: list[Event], teachers: list[Program | _Function]) -> None:
    questions = questions_for(record.plain[[(ask.row or 0) - 1 for ask in asks]], record.columns, record.targets)
    task, idle, stopping = next(iter(record.settings["tasks"].values()), None), SimpleQueue[Any](), Signal()
    for teacher in teachers:
        idle.put(teacher)
    failing: list[Event] = []

    def answer(place: int, ask: Event) -> TeacherError | None:
        if stopping.is_set():
            return None
        teacher = idle.get()
        try:
            label = label_in(
                teacher.ask({**question_of(questions, place), "askwise_row": ask.row}), record.targets, task
            )
        except TeacherError as error:
            teacher.stop(grace=0)
            failing.append(ask)
            if len(failing) >= FAILURES_IN_A_ROW:
                stopping.set()
            return TeacherError(f"The teacher failed on row {ask.row:,}: {error}.")
        finally:
            idle.put(teacher)
        # Only a later success shows that a failure was the row's, and not the teacher's.
        failed = [failing.pop() for _ in range(len(failing))] if not stopping.is_set() else []
        _record(path, record, [(ask, label), *((own, None) for own in failed)])
        return None

    with ThreadPoolExecutor(len(teachers)) as pool:
        try:
            errors = [
                error
                for done in as_completed([pool.submit(answer, *pair) for pair in enumerate(asks)])
                if (error := done.result())
            ]
        except BaseException:
            stopping.set()
            raise
    if stopping.is_set():
        raise TeacherError(
            f"{errors[-1]} After {FAILURES_IN_A_ROW} failures in a row the run stops, with those rows pending."
        )
    for error in errors:
        notify(str(error))
    _record(path, record, [(ask, None) for ask in failing])


def _record(path: Path, record: Record, answers: list[tuple[Event, Any]]) -> None:
    events = []
    for ask, label in answers:
        for name, value in zip(
            record.targets, label if isinstance(label, list) else [label] * len(record.targets), strict=True
        ):
            number = float(value) if type(value) in (int, float) else None
            events.append(
                Event(
                    "failure" if value is None else "answer",
                    ask.row,
                    ask.round,
                    name,
                    None if value is None else str(value),
                    number,
                )
            )
    with transaction(path, writes=True) as ledger:
        ledger.append(events)
        # JSON tells 2.0 from 2, and a float is taken for a measurement.
        if not record.settings["tasks"] and any(isinstance(label, float | list) for _, label in answers):
            ledger.set({"tasks": dict.fromkeys(record.targets, "regression")})


@contextmanager
def _only_run(path: Path) -> Iterator[None]:
    """Two runs would put the same pending rows. SQLite's lock works on every system, and ends with the process."""
    try:
        lock = sqlite3.connect(path.resolve().with_name(f".{path.name}.lock"), timeout=0, isolation_level=None)
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot run {path}: {'another run is using it' if 'locked' in str(error) else error}."
        ) from error
    with closing(lock):
        yield
