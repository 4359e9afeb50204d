"""Closing the loop for a solver: ask, call the teacher on several workers, and tell each answer as it comes."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from askwise.campaign.cache import Cache
from askwise.campaign.ledger import Event
from askwise.campaign.options import RunRequest
from askwise.campaign.progress import status_of
from askwise.campaign.settings import Settings
from askwise.campaign.state import State
from askwise.core.errors import InputError
from askwise.core.progress import notify
from askwise.report.status import Status
from askwise.teacher.messages import Question, question_of, questions_for
from askwise.teacher.runner import Runner, Teacher
from askwise.teacher.watch import CHECKS

_LEAST_TEST_ROWS = 8


def run_campaign(
    cache: Cache, next_round: Callable[[int], object], teacher: Teacher, request: RunRequest, timeout: float | None
) -> str:
    """Return why it stopped. ``next_round`` records so many asks. Rows that a killed run left pending come first."""
    with closing(Runner(teacher, request.workers, timeout)) as runner, _only_run(cache.path):
        put, left_over = set[tuple[int, int]](), _waiting(state := cache.state())
        if answered := _answered(state):
            runner.watch.fallback = partial(_questions, cache, state, answered)
        else:
            # These may be the very rows that stopped the last run, so new ones get their chance too.
            runner.watch.patience += len(left_over)
        while True:
            history = (state := cache.state()).history
            if waiting := [ask for ask in _waiting(state) if ask not in put]:
                put.update(waiting)
                runner.ask(_questions(cache, state, waiting))
                runner.interruption.raise_if_come()
                continue
            status, controls = status_of(state), len(state.settings.controls)
            calls = sum(len(own.asks) for own in history.rounds.values() if own.by_run)
            if reason := _reason_to_stop(request, status, calls + controls):
                runner.finish()
                return reason
            # Small batches learn the most from each call, and larger ones keep every worker busy.
            measured, workers = status.counts["measured"], request.workers
            size = request.n or workers * -(-max(measured // 5, 4) // workers) + controls
            next_round(size if request.budget is None else min(size, request.budget - calls))
            notify(f"Round {len(history.rounds) + 1}: {measured:,} rows measured so far.")


def _reason_to_stop(request: RunRequest, status: Status, calls: int) -> str | None:
    if request.error is not None:
        tested = status.rounds.filter(pl.col("error").is_not_null()).reverse()
        tested = tested.filter(pl.col("answered").cum_sum() - pl.col("answered") < _LEAST_TEST_ROWS)
        if tested["answered"].sum() >= _LEAST_TEST_ROWS and (tested["error"] <= request.error).all():
            return f"the latest predictions were within an error of {request.error:g}"
    if request.hits is not None and status.hits >= request.hits:
        return f"there are {status.hits:,} hits"
    if request.budget is not None and calls >= request.budget:
        return f"the budget of {request.budget:,} calls is spent"
    return None if status.counts["candidates"] else "no candidates are left"


def _waiting(state: State) -> list[tuple[int, int]]:
    """Return each row, with its round, that a run asked for and that has no result."""
    return [(row, number) for row, number in state.history.pending.items() if state.history.rounds[number].by_run]


def _answered(state: State) -> list[tuple[int, int]]:
    """Return the last rows, with their rounds, that the teacher of an earlier run answered."""
    answers = state.history.answers(state.settings.targets[0])
    by_run = [number for number, own in state.history.rounds.items() if own.by_run]
    return answers.filter(pl.col("round").is_in(by_run)).select("row", "round").tail(CHECKS).rows()


def _questions(cache: Cache, state: State, asks: list[tuple[int, int]]) -> list[Question]:
    settings, targets = state.settings, list(state.settings.targets)
    table = questions_for(state.table.plain[[row - 1 for row, _ in asks]], state.columns, targets)
    task = settings.task(targets[0])
    return [
        Question(row, question_of(table, place), targets, task, partial(_record, cache, targets, row, round))
        for place, (row, round) in enumerate(asks)
    ]


def _record(cache: Cache, targets: list[str], row: int, round: int, label: Any) -> None:
    events = []
    for name, value in zip(targets, label if isinstance(label, list) else [label] * len(targets), strict=True):
        kind, text = ("failure", None) if value is None else ("answer", str(value))
        number = float(value) if type(value) in (int, float) else None
        events.append(Event(kind, row, round, name, text, number))
    with cache.writing() as ledger:
        settings = Settings.from_stored(ledger.mark().settings)
        ledger.append(events)
        # JSON tells 2.0 from 2, and a float is taken for a measurement.
        if not settings.tasks and isinstance(label, float | list):
            ledger.set(replace(settings, tasks=dict.fromkeys(targets, "regression")).stored())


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
