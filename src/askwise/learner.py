"""``askwise.Learner``: a fitted model as its users see it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from narwhals.dependencies import is_into_dataframe

from askwise.core.errors import InputError, listed
from askwise.core.executor import one_thread, using_workers
from askwise.core.options import BatchRequest, Compute, Modelling, Reading, with_options
from askwise.core.progress import notify
from askwise.core.results import ErrorEstimate, Forecast, Outlook
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.columns import Column
from askwise.features.misfits import unread_cells
from askwise.features.points import Faults, Points
from askwise.io.rows import count_rows
from askwise.io.stores.opening import is_stored
from askwise.model import Model
from askwise.model_file import save_model
from askwise.pipeline import pick_batch
from askwise.problem.loader import load_problem
from askwise.problem.opening import open_rows
from askwise.problem.problem import Problem
from askwise.problem.single_row import are_positions, as_many
from askwise.report.batch import Batch
from askwise.surrogates.own.rows import plain_rows

Result = TypeVar("Result")


class Learner:
    """A model that predicts, knows its error, and picks. ``askwise.fit`` and ``askwise.load`` make one.

    Wherever it takes rows, it takes files or a single row too.
    With several targets, each result has a column or an entry for each.
    """

    def __init__(
        self, model: Model, unlabelled: Points | list[ErrorEstimate], compute: Compute | None = None, given: Rows = None
    ) -> None:
        """The error is estimated on the ``unlabelled`` rows, unless it is known. ``given`` is the caller's X."""
        self._model, self._compute, self._given = model, compute or Compute(), given
        self._unlabelled = model.sample(unlabelled).detached() if isinstance(unlabelled, Points) else unlabelled

    def __repr__(self) -> str:
        model, parser = self._model, self._model.featurizer.parser
        kinds = (f"{len(own.classes):,} classes" if own.classify else "a number" for own in model.observations)
        targets = (
            f"{own.name} ({kind}, {own.labelled.sum():,} labels)"
            for own, kind in zip(model.observations, kinds, strict=True)
        )
        unnamed = "text" if parser.is_text else f"{parser.width:,} columns"
        features = listed((column.name for column in parser.columns), 6) or unnamed
        return f"<Learner of {listed(targets)} from {features}; model: {model.fitted.surrogate.name}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no scheduler, and no candidates unless their error would cost a training run."""
        local = Learner(replace(self._model, faults=Faults()), [], Compute(self._compute.workers))
        local._unlabelled = self._unlabelled
        if self._model.fitted.knows_its_error and isinstance(self._unlabelled, Points):
            with local._working():
                local._unlabelled = self._model.errors(self._unlabelled)
        return vars(local)

    @property
    def targets(self) -> list[str]:
        return [target.name for target in self._model.observations]

    @property
    def classes(self) -> Values | list[Values]:
        """The classes, in the order of the columns of ``predict_proba``."""
        classes = [target.classes for target in self._model.observations]
        return classes[0] if len(classes) == 1 else classes

    @property
    def columns(self) -> list[Column]:
        """What became of each column of a table."""
        return list(self._model.columns)

    @property
    def notes(self) -> list[str]:
        """What was decided from the data, in sentences."""
        return self._model.all_notes

    @property
    def members(self) -> dict[str, dict[str, float]]:
        """For each target, the weight of each family in the default model."""
        return self._model.fitted.members

    @property
    def similarities(self) -> dict[str, dict[str, float]]:
        """For each target, the weight that the labels gave each description of its molecules, sequences or texts."""
        return self._model.similarities

    def predict(self, rows: Rows) -> Values:
        """Return numbers in the target's units, or classes as they were given."""
        self._model.require_labels()
        with self._working():
            predictions = [np.concatenate(own) for own in zip(*self._each(rows, self._model.predictions), strict=True)]
        return self._model.as_columns(predictions, len(predictions[0]))

    def predict_proba(self, rows: Rows) -> Floats | list[Floats]:
        """Return rows x classes, calibrated on out-of-fold predictions; with several targets, a list of those."""
        if not all(target.classify for target in self._model.fitted.targets):
            raise InputError("Probabilities are for classification only. Use predict_interval, or forecast.")
        parts = [forecast.probabilities for forecast in self.forecast(rows)]
        return parts[0] if len(self.targets) == 1 else parts

    def predict_interval(self, rows: Rows, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and high ends of a range that should hold this share of new measurements."""
        if any(target.classify for target in self._model.fitted.targets):
            raise InputError("Intervals are for regression only. Use predict_proba, or forecast.")
        if any(len(target.rows) < 2 for target in self._model.fitted.targets):
            raise InputError("An interval needs at least two labels.")
        low, high = np.array([forecast.interval for forecast in self.forecast(rows, level)]).transpose(2, 0, 1)
        return self._model.as_columns(list(low), low.shape[1]), self._model.as_columns(list(high), low.shape[1])

    def forecast(self, rows: Rows | None = None, level: float = 0.9) -> list[Forecast]:
        """Return each target's predictions, uncertainties and intervals or probabilities, in one pass.

        By default that is for the rows given to ``fit``, which a saved or pickled learner does not have.
        """
        if (rows := self._given if rows is None else rows) is None:
            raise InputError("This learner holds no rows. Pass those to predict.")
        with self._working():
            return [Forecast.join(own) for own in zip(*self._each(rows, self._model.forecaster(level)), strict=True)]

    def errors(self, rows: Rows | None = None) -> list[ErrorEstimate]:
        """Estimate each target's error on rows like these: by default, the unlabelled rows that ``fit`` was given."""
        self._model.require_labels()
        with self._working():
            if rows is not None:
                return self._model.errors(self._model.sample(self._loaded(rows, BatchRequest())[1]))
            if isinstance(self._unlabelled, Points):
                self._unlabelled = self._model.errors(self._unlabelled)
        return list(self._unlabelled)

    def outlooks(self, rows: Rows | None = None) -> list[Outlook]:
        """Say what more labels should buy, for each target that has enough of them to tell."""
        return self._model.outlooks(self.errors(rows))

    @with_options(BatchRequest)
    def pick(
        self, rows: Rows, n: int | None = None, goal: Any = "learn", *, pending: Rows | None = None, **options: Any
    ) -> Batch:
        """Choose ``n`` of ``rows``. ``pending`` are other rows whose labels are on their way, or positions of these."""
        for name in ("exclude", "include"):
            if is_into_dataframe(options.get(name, ())):
                raise InputError(f"{name}= takes positions, a mask, ids or a condition, and not the rows themselves.")
        if are_positions(pending, self._example):
            options["pending"], pending = pending, None
        request, pending = BatchRequest.of(options | {"n": n, "goal": goal}), self._as_rows(pending)
        with self._working():
            has_pending = pending is not None and (is_stored(pending) or count_rows(pending))
            asked = self._each(pending, lambda points: points[~points.unreadable], whole=True) if has_pending else []
            problem, points = self._loaded(rows, request)
            batch = pick_batch(self._model, problem, points, request, asked)
        return replace(batch, notes=(*batch.notes, *(points.faults().notes() if problem.store is None else ())))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, its labelled rows and its settings to a file that ``askwise.load`` opens."""
        errors = self.errors()
        with self._working():
            save_model(self._model, errors, Path(path))

    @contextmanager
    def _working(self) -> Iterator[None]:
        with using_workers(self._compute.workers, self._compute.scheduler), one_thread():
            yield

    @property
    def _example(self) -> Rows:
        return self._model.points[:1].rows

    def _as_rows(self, rows: Rows) -> Rows:
        surrogate = self._model.fitted.surrogate
        rows = plain_rows(rows, getattr(surrogate, "model", None))
        return as_many(rows, self._example, self._model.featurizer, surrogate.reads != "features")

    def _loaded(self, rows: Rows, request: BatchRequest) -> tuple[Problem, Points]:
        problem = load_problem(self._as_rows(rows), None, Reading(), Modelling(), request, schema=self._model.schema)
        _notify_all(problem.notes)
        return problem, self._points(problem.rows, problem.store_positions, problem.typed is not None)

    def _points(self, rows: Rows, positions: Positions | None, from_files: bool) -> Points:
        points = self._model.featurizer.transform(rows, positions, from_files=from_files)
        _notify_all(unread_cells(points, self._model.featurizer.parser.columns))
        return points

    def _each(self, rows: Rows, work: Callable[[Points], Result], whole: bool = False) -> list[Result]:
        """Work on all the rows at once or, unless they must stay ``whole``, on each piece of a large store."""
        opened = open_rows(self._as_rows(rows), (), Reading(), schema=self._model.schema)
        _notify_all(opened.notes)
        if (store := opened.store) is not None and store.is_large() and not whole:
            return [result for _, result in self._model.scan(store, work)]
        points = self._points(opened.whole().rows, None, opened.is_read)
        _notify_all(points.faults().notes())
        return [work(points)]


def _notify_all(notes: Sequence[str]) -> None:
    for note in notes:
        notify(note)
