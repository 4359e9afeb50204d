"""What follows from a campaign's settings and events, without its table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.events import digest_has_bounds, read_ask, read_result, read_round, row_as_run
from askwise.campaign.ledger import Entry, Mark
from askwise.campaign.records import Ask, Expectation, Result, Round
from askwise.campaign.settings import Settings
from askwise.data.classes import read_classes
from askwise.data.measurements import FAILED, matches
from askwise.data.observations import Observations
from askwise.data.targets import read_target
from askwise.io.quantities import read_quantities

_SCHEMA = {
    "order": pl.Int64,
    "row": pl.Int64,
    "round": pl.Int64,  # 0 for none
    "block": pl.Int64,
    "failed": pl.Boolean,
    "value": pl.String,
    "number": pl.Float64,
    "plain": pl.String,  # the number if there is one, and else the value
    "bound": pl.String,
    "error": pl.Float64,
    "unit": pl.String,
    "picked": pl.Boolean,  # whether the model chose the row in that round
    "prediction": pl.String,
    "low": pl.Float64,
    "high": pl.Float64,
}


@dataclass(frozen=True, eq=False)
class History:
    """It never changes once it is made, so threads may share it. Rows are numbered from 1."""

    settings: Settings
    mark: Mark | None = None  # how far the file has been read
    rounds: dict[int, Round] = field(default_factory=dict)
    asks: dict[tuple[int, int | None], Ask] = field(default_factory=dict)  # by row and round
    blocks: dict[tuple[int, int | None], int] = field(default_factory=dict)  # by round and plate, from 1
    told: dict[tuple[int, str], tuple[Result, ...]] = field(default_factory=dict)  # by row and target
    held: dict[tuple[int, str], tuple[Result, ...]] = field(default_factory=dict)  # less the corrected ones
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)  # each target's held results, as columns
    pending: dict[int, int] = field(default_factory=dict)  # each row's round
    as_run: dict[int, tuple[int, ...]] = field(default_factory=dict)  # the rows that were run in a row's place
    skipped: set[int] = field(default_factory=set)
    files: set[tuple[str | None, bool]] = field(default_factory=set)  # a digest, and whether it tells bounds apart

    def after(self, entries: Sequence[Entry], settings: Settings, mark: Mark) -> "History":
        """Return a new history. It shares its records with this one, so only the new entries take time."""
        copies: dict[str, Any] = {name: own.copy() for name, own in vars(self).items() if isinstance(own, dict | set)}
        later = History(settings, mark, **copies)
        later._apply(entries)
        return later

    def answers(self, target: str) -> pl.DataFrame:
        """Return the results that are not failures."""
        frame = self.frames[target]
        if not frame["number"].has_nulls():
            return frame
        is_word, is_answer = frame["number"].is_null().to_numpy(), ~frame["failed"].to_numpy()
        says_failed = is_word & matches(frame["value"], FAILED)
        bounds = read_quantities(frame["value"].set(pl.Series(~is_word), None))
        is_class = is_word & is_answer & ~says_failed & (bounds.sides == 0)
        if is_class.any():
            # A "failed" that came before any other word was a class, though nothing showed that yet.
            return frame.filter(is_answer | (says_failed & (np.cumsum(is_class) == 0) & is_word.all()))
        task, has_exact = self.settings.task(target), (~is_word & frame["bound"].is_null().to_numpy()).any()
        if task == "regression" or (task is None and has_exact):
            # 0.3 stored a first "failed" or ">100" as a class.
            signs = pl.Series(np.select([bounds.sides < 0, bounds.sides > 0], ["<", ">"], "")).replace("", None)
            numbers = pl.Series(bounds.values, nan_to_null=True)
            frame = frame.with_columns(pl.col("number").fill_null(numbers), pl.col("bound").fill_null(signs))
            return frame.filter(is_answer & ~says_failed)
        return frame.filter(is_answer)

    def observations(self, target: str) -> Observations:
        """Return an observation for each of the ``answers``."""
        answers, task = self.answers(target), self.settings.task(target)
        as_numbers = task != "classification" and not answers["number"].has_nulls()
        task = task or ("regression" if answers["bound"].count() else None)
        read = read_target(answers["number"], target, task) if as_numbers else None
        if read is None or read.classify:
            cells = answers["plain" if as_numbers else "value"].alias(target)
            read = read_classes(
                cells, cells.to_numpy(), np.zeros(len(cells), dtype=bool), True, cells.unique().to_list()
            )
        else:
            is_below, is_above = (answers["bound"].eq_missing(sign).to_numpy() for sign in "<>")
            lower, upper = np.where(is_below, -np.inf, read.lower), np.where(is_above, np.inf, read.upper)
            error = answers["error"].to_numpy() if answers["error"].count() else None
            read = replace(read, lower=lower, upper=upper, error=error, unit=self.unit(target))
        return replace(read, block=answers["block"].to_numpy())

    def unit(self, target: str) -> str:
        return str(self.frames[target]["unit"].drop_nulls().first() or "")

    def results(self, corrected: bool) -> list[Result]:
        holding = {result.event for own in self.held.values() for result in own}
        told = sorted((result for own in self.told.values() for result in own), key=lambda result: result.event)
        if not corrected:
            return [result for result in told if result.event in holding]
        return [replace(result, corrected=result.event not in holding) for result in told]

    def _apply(self, entries: Sequence[Entry]) -> None:
        asks, changed = defaultdict[int | None, list[Ask]](list), defaultdict[str, set[int]](set)
        for entry in entries:
            event = entry.event
            row, target = key = event.row or 0, event.target or ""
            if event.kind == "file":
                self.files.add((event.value, digest_has_bounds(event)))
            elif event.kind == "ask":
                asks[event.round].append(ask := read_ask(event))
                self.asks[row, ask.round], self.pending[row] = ask, ask.round
                self.blocks.setdefault((ask.round, ask.plate), len(self.blocks) + 1)
            elif event.kind == "correction":
                self.held[key] = tuple(old for old in self.held.get(key, ()) if event.round not in (None, old.round))
                changed[target].add(row)
            elif event.kind in ("answer", "failure"):
                self._hold(read_result(entry))
                changed[target].add(row)
            elif event.kind in ("release", "skip"):
                if event.round in (None, self.pending.get(row)):
                    self.pending.pop(row, None)
                (self.skipped.add if event.kind == "skip" else self.skipped.discard)(row)
                if other := row_as_run(event):
                    self.as_run[row] = (*self.as_run.get(row, ()), other)
                    if asked := self.asks.get((row, event.round)):
                        self.asks.setdefault((other, event.round), replace(asked, row=other, expected={}))
        # A round and its asks are written in one transaction.
        started = (read_round(entry, asks[entry.event.round]) for entry in entries if entry.event.kind == "round")
        self.rounds.update((own.number, own) for own in started)
        for target in self.settings.targets:
            if target in changed or target not in self.frames:
                self.frames[target] = self._frame(target, changed[target])

    def _hold(self, result: Result) -> None:
        row, key = result.row, (result.row, result.target)
        self.told[key], self.held[key] = (*self.told.get(key, ()), result), (*self.held.get(key, ()), result)
        if result.round == self.pending.get(row) and all(self.held.get((row, own)) for own in self.settings.targets):
            self.pending.pop(row, None)

    def _frame(self, target: str, changed: Iterable[int]) -> pl.DataFrame:
        """A row's results stay together, at the place of the first that it ever had."""
        rows = pl.Series(list(changed), dtype=pl.Int64)
        frame = pl.DataFrame([self._line(own) for row in rows for own in self.held[row, target]], _SCHEMA, orient="row")
        if (old := self.frames.get(target)) is not None:
            frame = pl.concat([old.filter(~old["row"].is_in(rows.implode())), frame], rechunk=True)
        return frame if frame["order"].is_sorted() else frame.sort("order", maintain_order=True)

    def _line(self, result: Result) -> tuple[Any, ...]:
        ask = self.asks.get((result.row, result.round))
        expected = (ask and ask.expected.get(result.target)) or Expectation()
        return (
            self.told[result.row, result.target][0].event,
            result.row,
            result.round or 0,
            self.blocks[ask.round, ask.plate] if ask else 0,
            result.failed,
            result.value,
            result.number,
            result.value if result.number is None else repr(result.number).removesuffix(".0"),
            result.bound,
            result.error,
            result.unit,
            ask is not None and not ask.control,
            None if expected.prediction is None else str(expected.prediction),
            expected.low,
            expected.high,
        )
