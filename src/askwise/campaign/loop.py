"""Closing the loop for a solver: ask, call the teacher on several workers, and tell each answer as it comes."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from askwise.campaign.ledger import Event, transaction
from askwise.campaign.progress import status_of
from askwise.campaign.record import Record
from askwise.core.errors import InputError, require_count
from askwise.core.progress import notify
from askwise.report.status import Status
from askwise.teacher.messages import question_of, questions_for
from askwise.teacher.runner import Runner, Teacher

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


def run_campaign(
    path: Path,
    next_round: Callable[[int], object],
    teacher: Teacher,
    until: Until,
    n: int | None,
    workers: int,
    timeout: float | None,
) -> str:
    """Return why it stopped. ``next_round`` records so many asks. Rows that a killed run left pending come first."""
    with closing(Runner(teacher, workers, timeout)) as runner, _only_run(path):
        while True:
            with transaction(path) as ledger:
                record = Record(ledger)
            asks = [ask for own in record.rounds.values() if own.details["by_run"] for ask in own.asks]
            if waiting := [ask.row or 0 for ask in asks if record.pending.get(ask.row) == ask.round]:
                table = questions_for(record.plain[[row - 1 for row in waiting]], record.columns, record.targets)
                questions = {row: question_of(table, place) for place, row in enumerate(waiting)}
                task = next(iter(record.settings["tasks"].values()), None)
                runner.ask_all(questions, record.targets, task, partial(_record, path, record))
                continue
            status, controls = status_of(record), len(record.settings["controls"])
            if reason := until.reason(status, len(asks) + controls):
                return reason
            # Small batches learn the most from each call, and larger ones keep every worker busy.
            size = n or workers * -(-max(status.counts["measured"] // 5, 4) // workers) + controls
            next_round(min(size, (until.budget or 2**62) - len(asks)))
            notify(f"Round {len(record.rounds) + 1}: {status.counts['measured']:,} rows measured so far.")


def _record(path: Path, record: Record, answers: dict[int, Any]) -> None:
    events = []
    for row, label in answers.items():
        for name, value in zip(
            record.targets, label if isinstance(label, list) else [label] * len(record.targets), strict=True
        ):
            number = float(value) if type(value) in (int, float) else None
            events.append(
                Event(
                    "failure" if value is None else "answer",
                    row,
                    record.pending[row],
                    name,
                    None if value is None else str(value),
                    number,
                )
            )
    with transaction(path, writes=True) as ledger:
        ledger.append(events)
        # JSON tells 2.0 from 2, and a float is taken for a measurement.
        if not record.settings["tasks"] and any(isinstance(label, float | list) for label in answers.values()):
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
