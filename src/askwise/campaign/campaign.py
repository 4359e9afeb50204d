"""``askwise.Campaign``."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from askwise.acquisition.objective import read_objectives
from askwise.api import fit_learner
from askwise.campaign import label_studio
from askwise.campaign.ledger import Event, Ledger, transaction
from askwise.campaign.loop import Until, run_campaign
from askwise.campaign.progress import status_of
from askwise.campaign.record import Record
from askwise.campaign.results import Results, result_events
from askwise.campaign.rounds import plan_round, round_seed, round_table
from askwise.campaign.sheets import exported, new_rows, read_results
from askwise.campaign.summary import campaign_page
from askwise.core.errors import InputError, listed, require_choice
from askwise.core.options import BatchRequest, Modelling, Reading
from askwise.data.conditions import named_rows
from askwise.io.frames import as_frame
from askwise.io.headers import find_column
from askwise.io.writing import check_destination, require_no_results, write_table
from askwise.learner import Learner
from askwise.model import Model, fit_model
from askwise.problem.loader import load_problem
from askwise.problem.opening import Files
from askwise.problem.stated import find_all
from askwise.report.batch import Batch
from askwise.report.status import Status
from askwise.surrogates.catalogue import SURROGATES, import_model, on_features, surrogate_for
from askwise.surrogates.surrogate import Surrogate

# A file's path, or a data frame.
Source: TypeAlias = Any


class Campaign:
    """One SQLite file with a table, its settings, and every ask and answer. Several processes may share it.

    ``model`` is a name, ``"module:object"`` or an estimator, in place of the named model that the file holds.
    Rows are named by their ids, or without an id column by ``askwise_row``, or by a test such as ``"shop=a"``.

    Attributes:
        last_batch: The ``Batch`` behind the latest ``ask`` through this object, with its notes and figures.
    """

    def __init__(self, path: str | os.PathLike[str], model: Any = None) -> None:
        self.path, self._model = Path(path), model
        self.last_batch: Batch | None = None
        with transaction(self.path):
            pass

    @classmethod
    def new(
        cls,
        path: str | os.PathLike[str],
        table: Source,
        target: str | Sequence[str],
        *,
        goal: Any = "learn",
        hit: float | None = None,
        controls: Any = (),
        model: str = "blend",
        seed: int = 0,
        kinds: dict[str, str] | None = None,
        encoder: Any = None,
        **reading: Any,
    ) -> Self:
        """Start a campaign, and fix the role of each column. The target need not be a column yet.

        Args:
            hit: The value that makes a row a hit; for ``near``, the distance. By default a hit enters the ten best.
            controls: Rows that are in every batch.
            reading: ``id``, ``ignore``, ``features``, ``group``, ``cost``, ``task``, ``non_numeric``, ``classes``
                and ``decimal``, as on the command line.
        """
        require_choice("model", model, SURROGATES)
        request, cost = Reading.of(reading | {"kinds": kinds, "encoder": encoder}), reading.get("cost")
        frame, file = as_frame(table), Path(table if as_frame(table) is None else "table")
        files = Files(file, [target] if isinstance(target, str) else target, frame=frame, for_campaign=True)
        check_destination(Path(path), [file], table=False)
        problem = load_problem(files, None, request, Modelling(), BatchRequest(cost=cost))
        targets, typed = problem.observations, problem.typed
        if not any(column.kind for column in problem.columns):
            raise InputError("No column can serve as a feature. Add columns that describe each row.")
        read_objectives(goal, targets)
        identifier = request.id and find_column(request.id, typed.columns)
        settings = {
            "name": uuid.uuid4().hex,
            "targets": [own.name for own in targets],
            "tasks": {
                own.name: request.task or own.task for own in targets if request.task or own.labelled.sum() >= 20
            },
            "columns": list(map(asdict, problem.columns)),
            "id": identifier,
            "group": find_all(request.group, typed.columns),
            "controls": (np.flatnonzero(named_rows(controls, problem.rows, identifier)) + 1).tolist(),
            "classes": list(request.classes),
            "goal": goal,
            "hit": hit,
            "model": model,
            "seed": seed,
            "cost": cost,
            "non_numeric": request.non_numeric,
            "decimal": request.decimal,
        }
        with transaction(Path(path), creates=True) as ledger:
            ledger.set(settings)
            _add(ledger, typed, problem.rows, settings["targets"], 0, file.name)
        return cls(path)

    def record(self) -> Record:
        with transaction(self.path) as ledger:
            return Record(ledger)

    def ask(
        self,
        n: int | None = None,
        output: str | os.PathLike[str] | None = None,
        *,
        plate: int | None = None,
        include: Any = (),
        exclude: Any = (),
        task: str | None = None,
        by_run: bool = False,
        **rules: Any,
    ) -> pl.DataFrame:
        """Pick and record the next batch of ``n`` rows, controls included. ``rules`` are as for ``askwise.pick``.

        Args:
            output: A table file to write, or a ``.json`` file of Label Studio tasks.
            plate: How many wells a plate has, if the rows are to be given wells.
        """
        self._settle(task)
        while True:
            record = self.record()
            self._check_output(record, output)
            settings = record.settings
            request = BatchRequest.of({"n": n, "goal": settings["goal"], "cost": settings["cost"], **rules})
            events, self.last_batch = plan_round(
                record, self._current_model(record), request, include, exclude, plate, by_run
            )
            # Picking is slow, so it holds no lock, and starts again if another process took any of its rows meanwhile.
            with transaction(self.path, writes=True) as ledger:
                rows = {event.row for event in events if event.kind == "ask"} - set(settings["controls"])
                if not any(event.kind == "round" or event.row in rows for event in ledger.events(record.length)):
                    ledger.append(events)
                    break
        try:
            return self._delivered(record, events[1:], output)
        except InputError as error:
            raise InputError(f"{error} The round is recorded: write it with `askwise campaign ask --again`.") from error

    def batch(self, round: int | None = None, output: str | os.PathLike[str] | None = None) -> pl.DataFrame:
        """Return a round's batch again, by default the latest."""
        record = self.record()
        if (number := round or len(record.rounds)) not in record.rounds:
            raise InputError(f"There is no round {number or 1}: the campaign has had {len(record.rounds)}.")
        self._check_output(record, output)
        return self._delivered(record, record.rounds[number].asks, output)

    def tell(
        self, results: Source, *, correction: bool = False, non_numeric: str | None = None, task: str | None = None
    ) -> list[str]:
        """Record a table of results or a Label Studio export, and return sentences about it.

        A second value for a row is a replicate, unless ``correction`` or an ``askwise_correction`` column marks it.
        """
        self._settle(task)
        with transaction(self.path, writes=True) as ledger:
            record = Record(ledger)
            lines, skipped, notes = read_results(record, results)
            events, said = result_events(record, replace(lines, correction=correction, non_numeric=non_numeric))
            skips = [Event("skip", row) for row in skipped if row in record.pending]
            ledger.append([*events, *skips])
        return [*said, *notes, *[f"{len(skips):,} rows were skipped, and will not be offered again."] * bool(skips)]

    def release(self, rows: Any = None, *, skip: bool = False) -> int:
        """Free rows that will not be measured, by default all that are pending. With ``skip`` they never come again."""
        with transaction(self.path, writes=True) as ledger:
            record = Record(ledger)
            is_held = record.mask([*record.pending, *record.skipped])
            named = (
                record.mask(record.pending)
                if rows is None
                else named_rows(rows, record.plain, record.settings["id"], is_held)
            )
            if (free := np.flatnonzero(named & ~is_held)).size and not skip:
                raise InputError(
                    f"Row {listed(free + 1)} is neither pending nor skipped, so there is nothing to release."
                )
            ledger.append(Event("skip" if skip else "release", row + 1) for row in np.flatnonzero(named).tolist())
        return int(named.sum())

    def add(self, table: Source) -> list[str]:
        """Bring new candidates, with any results that they have. Rows that the campaign has already are passed over."""
        with transaction(self.path, writes=True) as ledger:
            record = Record(ledger)
            typed, plain, notes = new_rows(record, table)
            return notes + (
                _add(ledger, typed, plain, record.targets, record.typed.height, "The new rows") if typed.height else []
            )

    def export(self, output: str | os.PathLike[str] | None = None) -> pl.DataFrame:
        """Return the whole table, with a line for each result that holds, and each row's state."""
        table = exported(record := self.record())
        if output is not None:
            check_destination(Path(output), [self.path])
            write_table(table, Path(output), record.targets)
        return table

    def learner(self) -> Learner:
        """Return the campaign's model, as of now."""
        record = self.record()
        return fit_learner(record.problem, self._current_model(record), round_seed(record))

    def fitted_model(self) -> Model:
        record = self.record()
        return fit_model(record.problem, self._current_model(record), round_seed(record))[0]

    def status(self) -> Status:
        return status_of(self.record())

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a page that opens offline."""
        record = self.record()
        campaign_page(record, self._current_model(record), self.path.name).write(Path(path))

    def run(
        self,
        teacher: Any,
        *,
        budget: int | None = None,
        error: float | None = None,
        hits: int | None = None,
        n: int | None = None,
        workers: int = 1,
        timeout: float | None = None,
        task: str | None = None,
    ) -> str:
        """Ask and tell until there have been ``budget`` calls, or the ``error`` or ``hits`` are reached; return which.

        ``teacher`` is a function ``(position, row)``, or a command as for ``askwise stream``.
        """
        self._settle(task)
        return run_campaign(
            self.path, partial(self.ask, by_run=True), teacher, Until(budget, error, hits), n, workers, timeout
        )

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()

    def _settle(self, task: str | None) -> None:
        if task is not None:
            require_choice("task", task, ("regression", "classification"))
            with transaction(self.path, writes=True) as ledger:
                record = Record(ledger)
                if task == "regression" and any(
                    a.number is None for name in record.targets for a in record.answers(name)
                ):
                    raise InputError("Some answers are not numbers, so the task cannot be regression.")
                ledger.set({"tasks": dict.fromkeys(record.targets, task)})

    def _current_model(self, record: Record) -> Surrogate:
        # The file holds only a name of askwise's own, so that opening it never imports code.
        model = record.settings["model"] if self._model is None else self._model
        return on_features(surrogate_for(import_model(model) if isinstance(self._model, str) else model))

    def _check_output(self, record: Record, output: Any) -> None:
        if output is not None:
            path, is_tasks = Path(output), Path(output).suffix.lower() == ".json"
            check_destination(path, [self.path], table=not is_tasks)
            if not is_tasks:
                require_no_results(path, pl.DataFrame(), record.targets)
            elif any(own.exists() for own in (path, path.with_suffix(".xml"))):
                raise InputError(f"{path} or its .xml exists, and may hold annotations. Choose another name.")

    def _delivered(self, record: Record, asks: list[Event], output: Any) -> pl.DataFrame:
        table = round_table(record, asks)
        if output is not None and Path(output).suffix.lower() == ".json":
            label_studio.write_tasks(record, table, Path(output))
        elif output is not None:
            write_table(table, Path(output), record.targets)
        return table


def _add(
    ledger: Ledger, typed: pl.DataFrame, plain: pl.DataFrame, targets: list[str], first: int, source: str
) -> list[str]:
    """The target columns are stored blank, since results are events."""
    blank = [pl.lit(None, pl.String).alias(name) for name in targets]
    ledger.add_rows(typed.with_columns(blank), plain.with_columns(blank))
    if not set(targets) & set(typed.columns):
        return []
    events, notes = result_events(Record(ledger), Results(first + np.arange(typed.height), typed, plain, source))
    ledger.append(events)
    return notes
