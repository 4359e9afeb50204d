"""``askwise.Campaign``."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from askwise.api import fit_learner
from askwise.campaign.cache import Cache
from askwise.campaign.creation import create_campaign
from askwise.campaign.events import round_events
from askwise.campaign.ledger import Event, Ledger
from askwise.campaign.loop import run_campaign
from askwise.campaign.new_rows import add_sheet, store_as_run, superseded
from askwise.campaign.options import RunRequest
from askwise.campaign.progress import status_of
from askwise.campaign.records import Ask, Receipt, Result, Round
from askwise.campaign.results import result_events
from askwise.campaign.rounds import as_names, plan_round, round_seed
from askwise.campaign.settings import Settings
from askwise.campaign.sheets import read_sheet, read_values
from askwise.campaign.state import State
from askwise.campaign.summary import campaign_page
from askwise.campaign.tables import check_batch_file, exported, round_table, write_batch
from askwise.core.errors import InputError, listed, require_choice
from askwise.core.executor import one_thread, using_workers
from askwise.core.options import FIXED_AT_NEW, BatchRequest, Compute, Modelling, Reading, with_options
from askwise.data.classes import TAGS
from askwise.data.conditions import named_rows
from askwise.io.writing import check_destination, write_table
from askwise.learner import Learner
from askwise.model import Model, fit_model
from askwise.problem.leaks import leak_notes
from askwise.problem.results import name_columns
from askwise.report.batch import Batch
from askwise.report.sentences import problem_lines
from askwise.report.status import Status
from askwise.surrogates.catalogue import import_model, on_features, surrogate_for
from askwise.surrogates.surrogate import Surrogate

Source: TypeAlias = Any  # a file's path, or a data frame
File: TypeAlias = str | os.PathLike[str]


class Campaign:
    """One SQLite file with a table, its settings, and every ask and answer. Processes and threads may share it.

    ``model`` is a name, ``"module:object"`` or an estimator, in place of the named model that the file holds.
    Rows are named by their ids, or without an id column by ``askwise_row``, or by a test such as ``"shop=a"``.
    """

    def __init__(self, path: File, model: Any = None) -> None:
        self.path, self._model = Path(path), model
        self._cache, self._asking, self._thread = Cache(self.path), threading.RLock(), threading.local()
        self._fitted: tuple[State, Learner] | None = None
        self._cache.history()

    def __repr__(self) -> str:
        history = self._cache.history()
        results, pending = sum(own.height for own in history.frames.values()), len(history.pending)
        counts = f"{len(history.rounds):,} rounds, {results:,} results, {pending:,} pending"
        return f"<Campaign {str(self.path)!r} on {listed(history.settings.targets)}: {counts}>"

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Any]]:
        return type(self), (self.path, self._model)

    @classmethod
    @with_options(
        Reading, Modelling, without=["as_run", "groups", "sample_weight", "fit_params", "device", "predictions"]
    )
    def new(
        cls,
        path: File,
        table: Source,
        target: str | Sequence[str],
        *,
        goal: Any = "learn",
        hit: float | None = None,
        cost: str | None = None,
        controls: Any = (),
        **options: Any,
    ) -> Self:
        """Start a campaign, and fix the role of each column. The target need not be a column yet.

        Args:
            hit: The value that makes a row a hit; for ``near``, the distance. By default a hit enters the ten best.
            cost: The column with each row's cost.
            controls: Rows that are in every batch.
        """
        targets, request = [target] if isinstance(target, str) else list(target), BatchRequest(goal=goal, cost=cost)
        reading, modelling = Reading.of(options), Modelling.of(options)
        create_campaign(Path(path), table, targets, reading, modelling, request, hit, as_names(controls))
        return cls(path)

    @property
    def settings(self) -> Settings:
        return self._cache.history().settings

    @property
    def last_batch(self) -> Batch | None:
        """The notes and figures of this thread's latest ``ask`` through this object; None if it recorded no round."""
        return getattr(self._thread, "batch", None)

    @with_options(BatchRequest, Compute, without=["pending"])
    def ask(
        self,
        n: int | None = None,
        output: File | None = None,
        *,
        plate: int | None = None,
        task: str | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Pick and record the next ``n`` rows, controls included. The goal and the cost default to the campaign's.

        Args:
            output: A table file to write, or a ``.json`` file of Label Studio tasks.
            plate: How many wells a plate has, if the rows are to be given wells.
        """
        self._thread.batch, compute = None, Compute.of(options)
        if output is not None:
            check_batch_file(Path(output), self.path, self.settings.targets)
        self._settle(task)
        with using_workers(compute.workers, compute.scheduler):
            state, round = self._next_round(options | {"n": n}, plate)
        try:
            return _delivered(state, round, output)
        except InputError as error:
            raise InputError(f"{error} The round is recorded: write it with `askwise campaign ask --again`.") from error

    def batch(self, round: int | None = None, output: File | None = None) -> pl.DataFrame:
        """Return a round's batch again, by default the latest."""
        rounds = (state := self._cache.state()).history.rounds
        if (number := round or len(rounds)) not in rounds:
            raise InputError(f"There is no round {number or 1}: the campaign has had {len(rounds)}.")
        if output is not None:
            check_batch_file(Path(output), self.path, state.settings.targets)
        return _delivered(state, rounds[number], output)

    @with_options(Reading, without=FIXED_AT_NEW)
    def tell(
        self, results: Source, value: Any = ..., *, correction: bool = False, round: int | None = None, **options: Any
    ) -> Receipt:
        """Record a table of results or a Label Studio export; or, as ``tell(row, value)``, one row's result.

        A second value for a row is a replicate, unless ``correction`` or an ``askwise_correction`` column marks it.

        Args:
            value: A number, a class, ``"failed"``, or a mapping from targets to those.
            round: The round that a single value belongs to, for a row that was in several.
        """
        if value is ... and round is not None:
            raise InputError("A round can be named only for a single value. A table has the column askwise_round.")
        reading = Reading.of(options)
        with self._cache.writing() as ledger:
            state = self._settled(ledger, reading)
            sheet = (
                read_sheet(state, results, reading)
                if value is ...
                else read_values(state, results, value, round, reading)
            )
            lines = store_as_run(ledger, state, sheet) if sheet.edits else sheet.lines
            lines, history = replace(lines, correction=correction), self._cache.history(ledger)
            events, receipt = result_events(history, lines)
            events += superseded(history, lines, sheet.edits) if history.as_run and lines.is_sheet else []
            if value is not ... and not (events or receipt.known):
                raise InputError(
                    f"The row {results!r} has no result to withdraw."
                    if correction
                    else f"{value!r} is no result. Give a number, a class or 'failed'; or release the row."
                )
            skips = [Event("skip", row) for row in sheet.skipped if row in state.history.pending]
            ledger.append([*events, *skips])
        receipt.skipped, receipt.as_run = len(skips), len(sheet.edits)
        counts = {
            "rows were skipped, and will not be offered again": receipt.skipped,
            "results are on new rows, with the cells that were really run": receipt.as_run,
        }
        receipt += [*sheet.notes, *(f"{count:,} {words}." for words, count in counts.items() if count)]
        return receipt

    def withdraw(self, row: Any, target: str | None = None, *, round: int | None = None) -> Receipt:
        """Take back a row's results, by default for every target and round. The file keeps them as history."""
        return self.tell(row, None if target is None else {target: None}, correction=True, round=round)

    def release(self, rows: Any = None, *, skip: bool = False) -> int:
        """Free rows that will not be measured, by default all that are pending. With ``skip`` they never come again."""
        with self._cache.writing() as ledger:
            history = self._cache.history(ledger)
            named, held = sorted(history.pending), {*history.pending, *history.skipped}
            if rows is not None:
                table = self._cache.state(ledger).table
                is_named = named_rows(as_names(rows), table.plain, table.identifier, table.mask(held))
                named = (np.flatnonzero(is_named) + 1).tolist()
            if not skip and (free := [row for row in named if row not in held]):
                raise InputError(f"Row {listed(free)} is neither pending nor skipped, so there is nothing to release.")
            ledger.append(Event("skip" if skip else "release", row) for row in named)
        return len(named)

    @with_options(Reading, without=[*FIXED_AT_NEW, "as_run"])
    def add(self, table: Source, **options: Any) -> Receipt:
        """Bring new candidates, with any results that they have. Rows that the campaign has already are passed over."""
        reading = Reading.of(options)
        with self._cache.writing() as ledger:
            return add_sheet(ledger, self._settled(ledger, reading), table, reading)

    def rounds(self) -> list[Round]:
        """Return every round, with its asks, its rules and its model."""
        return list(self._cache.history().rounds.values())

    def results(self, *, corrected: bool = False) -> list[Result]:
        """Return the results that hold, in the order in which they came; with ``corrected``, the replaced ones too."""
        return self._cache.history().results(corrected)

    def pending(self) -> list[Ask]:
        """Return the asks that still await a result."""
        history = self._cache.history()
        return [history.asks[key] for key in history.pending.items()]

    def status(self) -> Status:
        return status_of(self._cache.state())

    def describe(self) -> list[str]:
        """Return sentences on the rows, the targets, and what became of each column."""
        return [*problem_lines(problem := self._cache.state().problem), *leak_notes(problem)]

    def export(self, output: File | None = None) -> pl.DataFrame:
        """Return the whole table, with a line for each result that holds, and each row's state."""
        table = exported(state := self._cache.state())
        if output is not None:
            check_destination(Path(output), [self.path])
            write_table(table, Path(output), list(state.settings.targets), name_columns(state.columns))
        return table

    def learner(self) -> Learner:
        """Return the campaign's model, as of now. It is fitted again only once the campaign has changed."""
        state, fitted = self._cache.state(), self._fitted
        if fitted is None or fitted[0] is not state:
            fitted = self._fitted = state, fit_learner(state.problem, self._surrogate(state), round_seed(state.history))
        return fitted[1]

    def fitted_model(self) -> Model:
        """Return the model of ``learner`` in the form that askwise's own commands take."""
        state = self._cache.state()
        with one_thread():
            return fit_model(state.problem, self._surrogate(state), round_seed(state.history))[0]

    def report(self, path: File) -> None:
        """Write a page that opens offline."""
        state = self._cache.state()
        campaign_page(state, self._surrogate(state), self.path.name).write(Path(path))

    @with_options(RunRequest)
    def run(self, teacher: Any, *, timeout: float | None = None, task: str | None = None, **options: Any) -> str:
        """Ask and tell until there have been ``budget`` calls, or the ``error`` or ``hits`` are reached; return which.

        ``teacher`` is a function ``(position, row)``, or a command as for ``askwise stream``.
        """
        request = RunRequest.of(options)
        self._settle(task)
        return run_campaign(self._cache, lambda n: self._next_round({"n": n}, by_run=True), teacher, request, timeout)

    def _next_round(
        self, options: Mapping[str, Any], plate: int | None = None, by_run: bool = False
    ) -> tuple[State, Round]:
        """Picking is slow, so it holds up only other asks. It starts again if the file has overtaken it."""
        given = {name: own for name, own in options.items() if own is not None}
        given |= {name: as_names(given.get(name)) for name in ("include", "exclude")}
        with self._asking:
            while True:
                state = self._cache.state()
                request = BatchRequest.of({"goal": state.settings.goal, "cost": state.settings.cost, **given})
                round, batch = plan_round(state.with_cost(request.cost), self._surrogate(state), request, plate, by_run)
                with self._cache.writing() as ledger:
                    if ledger.overtakes(state.history.mark, {ask.row for ask in round.asks if not ask.control}):
                        continue
                    ledger.append(round_events(round))
                self._thread.batch = batch
                return state, round

    def _settle(self, task: str | None) -> None:
        if task is not None:
            with self._cache.writing() as ledger:
                self._settled(ledger, Reading(task=task))

    def _settled(self, ledger: Ledger, given: Reading) -> State:
        """Return the state, once it holds the task, the meanings of words and the classes that were given."""
        state, task = self._cache.state(ledger), given.task
        if not (task or given.means or given.classes):
            return state
        usual = state.settings.reading
        classes = list(dict.fromkeys([*usual.classes, *given.classes]))
        settings = replace(
            state.settings, reading=replace(usual, means={**usual.means, **given.means}, classes=classes)
        )
        if task is not None:
            require_choice("task", task, ("regression", "classification", TAGS))
            settings = replace(settings, tasks=dict.fromkeys(settings.targets, task))
        ledger.set(settings.stored())
        state = self._cache.state(ledger)
        if task == "regression" and any(state.history.answers(name)["number"].has_nulls() for name in settings.targets):
            raise InputError(
                "Some answers are not numbers, so the task cannot be regression. Withdraw or correct them."
            )
        return state

    def _surrogate(self, state: State) -> Surrogate:
        # Only the caller can name code to import, and never the file.
        own = import_model(self._model) if isinstance(self._model, str) else self._model
        return on_features(surrogate_for(state.settings.model if own is None else own))


def _delivered(state: State, round: Round, output: File | None) -> pl.DataFrame:
    table = round_table(state, round.asks)
    if output is not None:
        write_batch(state, table, Path(output))
    return table
