"""Where a campaign stands, which follows from its events alone."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.ledger import Event, Ledger
from askwise.core.types import Mask, Positions
from askwise.data.columns import Column
from askwise.data.duplicates import read_groups
from askwise.data.observations import Observations
from askwise.data.targets import read_target
from askwise.problem.problem import Problem
from askwise.problem.stated import stated_groups


@dataclass
class Round:
    details: dict[str, Any]
    asks: list[Event] = field(default_factory=list)


class Record:
    """Rows are numbered from 1 in events, and positions from 0 in arrays."""

    def __init__(self, ledger: Ledger) -> None:
        self.settings = ledger.settings()
        self.typed, self.plain = ledger.tables()
        self.targets: list[str] = self.settings["targets"]
        self.columns = [Column(**column) for column in self.settings["columns"]]
        self.rounds: dict[int, Round] = {}
        self.files: set[str | None] = set()
        self.history: dict[Any, list[Event]] = defaultdict(list)  # every result of a row and target
        self.current: dict[Any, list[Event]] = defaultdict(list)  # less those that were corrected
        self.pending: dict[Any, int | None] = {}  # each row's round
        self.skipped: set[Any] = set()
        for event in (events := ledger.events()):
            self._apply(event)
        self.length = len(events)

    def _apply(self, event: Event) -> None:
        key = event.row, event.target
        if event.kind == "file":
            self.files.add(event.value)
        elif event.kind == "round":
            self.rounds[event.round or 0] = Round(event.details)
        elif event.kind == "ask":
            self.rounds[event.round or 0].asks.append(event)
            self.pending[event.row] = event.round
        elif event.kind == "correction":
            self.current[key] = [old for old in self.current[key] if event.round not in (None, old.round)]
        elif event.kind in ("answer", "failure"):
            self.history[key].append(event)
            self.current[key].append(event)
            asked_in = self.pending.get(event.row)
            if event.round == asked_in and all(self.current.get((event.row, name)) for name in self.targets):
                self.pending.pop(event.row, None)
        else:
            self.pending.pop(event.row, None)
            (self.skipped.add if event.kind == "skip" else self.skipped.discard)(event.row)

    def answers(self, target: str) -> list[Event]:
        return [
            event
            for (_, name), events in self.current.items()
            if name == target
            for event in events
            if event.kind == "answer"
        ]

    def mask(self, rows: Any) -> Mask:
        mask = np.zeros(self.typed.height, dtype=bool)
        mask[np.fromiter(rows, np.intp) - 1] = True
        return mask

    def failed(self, target: str) -> Mask:
        keys = ((row, events) for (row, name), events in self.current.items() if name == target and events)
        return self.mask(row for row, events in keys if all(event.kind == "failure" for event in events))

    def read(self, target: str, answers: list[Event]) -> Observations:
        """Return the labels of these answers, in their order."""
        task = self.settings["tasks"].get(target)
        as_numbers = task != "classification" and all(answer.number is not None for answer in answers)
        cells = pl.Series(
            [repr(a.number).removesuffix(".0") if as_numbers else a.value for a in answers], dtype=pl.String
        )
        return read_target(cells, target, task, from_file=True, keep=cells.unique().to_list())

    @cached_property
    def problem(self) -> Problem:
        """The table's rows, and then a copy of a row for each replicate."""
        count, copies, placed = self.typed.height, dict[Any, int](), []
        for name in self.targets:
            turns: dict[Any, int] = defaultdict(int)
            places = []
            for answer in (answers := self.answers(name)):
                turn, turns[answer.row] = turns[answer.row], turns[answer.row] + 1
                places.append(
                    copies.setdefault((answer.row, turn), count + len(copies)) if turn else (answer.row or 0) - 1
                )
            placed.append((self.read(name, answers), np.array(places, dtype=np.intp)))
        extra: Positions = np.array([row - 1 for row, _ in copies], dtype=np.intp)
        typed, plain = (pl.concat([table, table[extra]]) for table in (self.typed, self.plain))
        groups, targets = stated_groups(plain, self.settings["group"]), []
        for own, positions in placed:
            lower, upper = np.full((2, plain.height), np.nan)
            lower[positions], upper[positions] = own.lower, own.upper
            failed = np.pad(self.failed(own.name), (0, len(extra)))
            group = None if groups is None else read_groups(groups, plain.height)
            targets.append(Observations(own.name, own.task, lower, upper, failed, own.classes, group=group))
        excluded = np.append(np.flatnonzero(self.mask(self.skipped)), count + np.arange(len(extra)))
        pending = np.flatnonzero(self.mask(self.pending))
        return Problem(plain, targets, self.columns, pending=pending, excluded=excluded, typed=typed, is_text=True)
