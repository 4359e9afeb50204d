"""``askwise.Campaign``."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from askwise.campaign import label_studio
from askwise.campaign.ledger import Event, Ledger, transaction
from askwise.campaign.loop import Until, run_campaign
from askwise.campaign.progress import status_of
from askwise.campaign.record import Record
from askwise.campaign.results import Results, result_events
from askwise.campaign.rounds import plan_round, round_table
from askwise.campaign.sheets import exported, new_rows, read_results
from askwise.campaign.summary import campaign_page
from askwise.core.errors import InputError, listed, require_choice
from askwise.core.results import Batch, Status
from askwise.data.columns import Hints
from askwise.data.conditions import named_rows
from askwise.data.request import Request, find_all
from askwise.data.study import load_study
from askwise.io.frames import as_frame
from askwise.io.headers import find_column
from askwise.io.writing import check_destination, require_no_results, write_table
from askwise.learner.goals import read_goals
from askwise.learner.order import Order
from askwise.surrogates.deep.estimator import as_estimator
from askwise.surrogates.loading import load_model
from askwise.surrogates.named import NAMES, OnFeatures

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
        require_choice("model", model, NAMES)
        reading |= {
            name: [reading[name]]
            for name in ("ignore", "features", "group", "classes")
            if isinstance(reading.get(name), str)
        }
        frame, file = as_frame(table), Path(table if as_frame(table) is None else "table")
        hints = Hints(kinds or {}, encoder, str(file.resolve().parent))
        request = Request(file, [target] if isinstance(target, str) else target, hints=hints, **reading)
        check_destination(Path(path), [file], table=False)
        study = load_study(request, frame, for_campaign=True)
        targets, typed = study.examples.targets, study.as_typed
        if not any(column.kind for column in study.columns):
            raise InputError("No column can serve as a feature. Add columns that describe each row.")
        read_goals(goal, targets)
        identifier = request.id and find_column(request.id, typed.columns)
        settings = {
            "name": uuid.uuid4().hex,
            "targets": [own.name for own in targets],
            "tasks": {
                own.name: request.task or own.task for own in targets if request.task or own.labelled.sum() >= 20
            },
            "columns": list(map(asdict, study.columns)),
            "id": identifier,
            "group": find_all(request.group, typed),
            "controls": (np.flatnonzero(named_rows(controls, study.values, identifier)) + 1).tolist(),
            "classes": list(request.classes),
            "goal": goal,
            "hit": hit,
            "model": model,
            "seed": seed,
            "cost": request.cost,
            "non_numeric": request.non_numeric,
            "decimal": request.decimal,
        }
        with transaction(Path(path), creates=True) as ledger:
            ledger.set(settings)
            _add(ledger, typed, study.values, settings["targets"], 0, file.name)
        return cls(path)

    def record(self) -> Record:
        with transaction(self.path) as ledger:
            return Record(ledger)

    def ask(
        self,
        n: int = 96,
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
            study, settings = record.study, record.settings
            is_free = ~study.examples.labelled & ~study.pending
            included, excluded = (
                named_rows(rows, study.values, settings["id"], is_free) for rows in (include, exclude)
            )
            order = Order(
                n, **{"goal": settings["goal"], "cost": settings["cost"], **rules}, include=np.flatnonzero(included)
            )
            events, self.last_batch = plan_round(record, self._current_model(record), order, excluded, plate, by_run)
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
        return run_campaign(self, teacher, Until(budget, error, hits), n, workers, timeout)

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

    def _current_model(self, record: Record) -> Any:
        if self._model is None:
            # Only a name of askwise's own, so that opening a file never imports code.
            require_choice("model", record.settings["model"], NAMES)
            return record.settings["model"]
        return load_model(self._model) if isinstance(self._model, str) else OnFeatures.of(as_estimator(self._model))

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
