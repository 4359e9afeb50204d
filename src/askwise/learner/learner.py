"""A fitted model that predicts, knows its error, and picks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from askwise.core.errors import InputError, listed, require_level
from askwise.core.executor import one_thread, using_workers
from askwise.core.results import Batch, ErrorEstimate, Forecast, Outlook
from askwise.core.types import Floats, Rows, Values
from askwise.data.columns import RICH_KINDS, Column, Hints
from askwise.data.dataset import Dataset
from askwise.features.featurizer import Featurizer, columns_of
from askwise.features.pool import Chunk, Pool
from askwise.io.rows import as_positions, count_rows
from askwise.io.stores.opening import is_stored
from askwise.io.stores.store import Excerpt, Store
from askwise.learner.choosing import pick_rows
from askwise.learner.deep_predictor import view_through
from askwise.learner.fitting import fit_predictor, lessons
from askwise.learner.forecasting import Forecaster
from askwise.learner.guide import Guide
from askwise.learner.judge import Judge
from askwise.learner.odds import failure_guide
from askwise.learner.order import Order
from askwise.learner.predictors import FEW_SHARDS, Predictor
from askwise.learner.scans import Scanner, open_rows, whole_pool
from askwise.surrogates.deep.estimator import Deep
from askwise.surrogates.kernels.similarity import SimilarityProcess
from askwise.surrogates.own.fit import fit_estimator

Result = TypeVar("Result")


class Learner:
    """Made by ``askwise.fit``. With several targets, each result has a column or an entry for each.

    Attributes:
        notes: What was decided from the data, in sentences.
        columns: What became of each column of a data frame.

    Wherever it takes rows, it takes files too. What the manual does not name serves askwise's other parts.
    """

    def __init__(
        self,
        examples: Dataset,
        model: Any = "blend",
        seed: int = 0,
        workers: int | None = None,
        columns: list[Column] | Hints | None = None,
        predictions: Floats | None = None,
        shards: int = FEW_SHARDS,
        scheduler: Any = None,
    ) -> None:
        self.seed, self._workers, self.model_is_given = seed, workers, predictions is not None
        self._scheduler, self._origin = scheduler, examples.origin
        self.notes = [note for target in examples.targets for note in target.notes]
        with self.working():
            view = None
            if isinstance(model, Deep):
                # The network comes first, since rows are compared as it sees them.
                network, columns = model, []
                if examples.labelled.any():
                    model = fit_estimator(model, lessons(examples), seed, "the fit on all labelled rows")
                    network = model.parts[0].model
                view = view_through(network, examples.X)
            if not isinstance(columns, list):
                total = len(examples.origin.store) if examples.origin else 0
                columns = columns_of(
                    examples.X, examples.labelled, not isinstance(model, str), columns or Hints(), total
                )
                self.notes += _column_notes(columns)
            outputs = np.hstack(
                [target.take(np.flatnonzero(examples.labelled)).as_outputs() for target in examples.targets]
            )
            self.features = Featurizer(examples.X, examples.labelled, outputs, columns, view)
            self.columns, self.pool = columns, Pool(examples.X, self.features, predictions, examples.positions)
            # A scan lists the faults among a large store's candidates.
            self.notes += self.pool.faults(examples.labelled if examples.origin else True).notes()
            examples = examples.without_labels(self.pool.unreadable)
            self.notes += [f"{t.name!r} has no labels yet." for t in examples.targets if not t.labelled.any()]
            self.labelled = Chunk(self.pool, np.flatnonzero(examples.labelled))
            self._unlabelled = np.flatnonzero(~examples.labelled & ~self.pool.unreadable)
            self.targets = examples.targets
            self._predictor = None
            if examples.labelled.any():
                model = None if self.model_is_given else model
                self._predictor, notes = fit_predictor(model, lessons(examples), self.labelled, seed, shards)
                self.notes += notes

    @property
    def judges(self) -> list[Judge]:
        with self.working():
            return self.forecaster.judges if self._predictor else []

    @property
    def classes(self) -> Any:
        """The classes, in the order of the columns of ``predict_proba``."""
        classes = [target.classes for target in self.targets]
        return classes[0] if len(classes) == 1 else classes

    @property
    def members(self) -> dict[str, dict[str, float]]:
        """For each target, the weight of each family in the default model."""
        is_default = type(self._predictor) is Predictor
        return {guide.target.name: guide.blend.shares for guide in self.predictor.guides} if is_default else {}

    @property
    def similarities(self) -> dict[str, dict[str, float]]:
        """For each target, the weight that the labels gave each description of its molecules, sequences or texts."""
        processes = {guide.target.name: guide.blend.process for guide in self.predictor.guides}
        return {name: process.shares for name, process in processes.items() if isinstance(process, SimilarityProcess)}

    def predict(self, rows: Rows) -> Values:
        """Return numbers in the target's units, or classes as they were given."""
        parts = self._each(rows, self.forecaster.predictions)
        return self.by_target([np.concatenate(target) for target in zip(*parts, strict=True)])

    def predict_proba(self, rows: Rows) -> Any:
        """Return rows x classes, calibrated on held-out labels; with several targets, a list of those."""
        self._require_task("classification", "Probabilities", "predict_interval")
        parts = [forecast.probabilities for forecast in self.forecast(rows)]
        return parts[0] if len(self.targets) == 1 else parts

    def predict_interval(self, rows: Rows, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and high ends of a range that should hold this share of new measurements."""
        self._require_task("regression", "Intervals", "predict_proba")
        if min(len(guide.rows) for guide in self.predictor.guides) < 2:
            raise InputError("An interval needs at least two labels.")
        low, high = np.array([forecast.interval for forecast in self.forecast(rows, level)]).transpose(2, 0, 1)
        return self.by_target(list(low)), self.by_target(list(high))

    def errors(self, rows: Rows | None = None) -> list[ErrorEstimate]:
        """Estimate each target's error on rows like these: by default, the unlabelled rows given to ``fit``."""
        return self._on_rows(rows, Judge.error)

    def outlooks(self, rows: Rows | None = None) -> list[Outlook]:
        """Say what more labels should buy, for each target that has enough of them to tell."""
        return [outlook for outlook in self._on_rows(rows, Judge.outlook) if outlook]

    def forecast(self, rows: Rows | None = None, level: float = 0.9) -> list[Forecast]:
        """Return all that is known of each target in one pass: by default, for the rows given to ``fit``."""
        parts = self._each(rows, self._forecasting(level))
        return [Forecast.join(target) for target in zip(*parts, strict=True)]

    def forecast_pieces(self, store: Store, level: float) -> Iterator[tuple[Excerpt, list[Forecast]]]:
        with self.working():
            for excerpt, parts in self.scanner(store).map_chunks(store, self._forecasting(level), with_rows=True):
                yield excerpt, [Forecast.join(target) for target in zip(*parts, strict=True)]

    def pick(
        self,
        rows: Rows,
        n: int,
        goal: Any = "learn",
        *,
        method: str = "localised",
        pending: Rows | None = None,
        include: Any = (),
        **rules: Any,
    ) -> Batch:
        """Choose ``n`` of ``rows``. ``pending`` are other rows, whose labels are on their way.

        ``askwise.pick`` describes ``goal``, ``explore``, ``cost``, ``spend``, ``max_per`` and ``require``.
        """
        with self.working():
            waiting = Chunk(self.pool, np.arange(0))
            if pending is not None and (is_stored(pending) or count_rows(pending)):
                asked = whole_pool(pending, self.features, open_rows(pending, self.features))
                waiting = Chunk(asked, np.arange(len(asked)))
            store = open_rows(rows, self.features)
            included = as_positions(include, count_rows(rows) if store is None else len(store), "include")
            return pick_rows(self, rows, store, waiting, Order(n, goal, method, include=included, **rules))

    @cached_property
    def failures(self) -> Guide | None:
        failed = np.flatnonzero(np.any([target.failed for target in self.targets], axis=0) & ~self.pool.unreadable)
        return failure_guide(self.pool, np.setdiff1d(self.labelled.positions, failed), failed, self.seed)

    @cached_property
    def forecaster(self) -> Forecaster:
        return Forecaster(self.predictor, self.seed)

    @property
    def predictor(self) -> Predictor:
        if self._predictor is None:
            raise InputError("There are no labels yet, so nothing can be predicted. Pick a first batch and label it.")
        return self._predictor

    @property
    def is_informed(self) -> bool:
        return self._predictor is not None and any(guide.blend.process for guide in self._predictor.guides)

    @property
    def has_probabilities(self) -> bool:
        """Whether class probabilities were handed in."""
        return self.model_is_given and [target.task for target in self.targets] == ["classification"]

    @contextmanager
    def working(self) -> Iterator[None]:
        with using_workers(self._workers, self._scheduler), one_thread():
            yield

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_scheduler": None}

    def scanner(self, store: Store) -> Scanner:
        return Scanner.of(store, self.features, self._predictor is None or self._predictor.is_portable)

    def _opened(self, rows: Rows | None) -> Pool | Store:
        """Return a store only if it is large. ``None`` stands for the rows given to ``fit``."""
        if rows is None:
            return self.pool if self._origin is None else self._origin.store
        store = open_rows(rows, self.features)
        return store if store is not None and store.is_large() else whole_pool(rows, self.features, store)

    def _each(self, rows: Rows | None, work: Callable[[Chunk], Result]) -> list[Result]:
        with self.working():
            if isinstance(found := self._opened(rows), Pool):
                return list(map(work, found.chunks()))
            return [part for _, parts in self.scanner(found).map_chunks(found, work) for part in parts]

    def _forecasting(self, level: float) -> Callable[[Chunk], list[Forecast]]:
        require_level(level)
        with self.working():
            self.forecaster.prepare()
        return partial(self.forecaster.forecasts, level=level)

    def _require_task(self, task: str, what: str, instead: str) -> None:
        if any(guide.target.task != task for guide in self.predictor.guides):
            raise InputError(f"{what} are for {task} only. Use {instead}, or forecast.")

    def _on_rows(self, rows: Rows | None, ask: Callable[..., Any]) -> list[Any]:
        with self.working():
            if rows is None:
                return self.forecaster.on_sample(self.pool, self._unlabelled, ask)
            found = self._opened(rows)
            pool = self.scanner(found).pool(found.sample()) if isinstance(found, Store) else found
            return self.forecaster.on_sample(pool, np.arange(len(pool)), ask)

    def by_target(self, parts: list[Values], count: int | None = None) -> Values:
        """Give a target without labels its column of NaN, and one target no second axis."""
        known, blank = iter(parts), np.full(len(parts[0]) if parts else count or 0, np.nan)
        columns = [next(known) if target.labelled.any() else blank for target in self.targets]
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.column_stack([column.astype(object) if mixed else column for column in columns])


def _column_notes(columns: list[Column]) -> list[str]:
    rich = [f"{column.name} ({column.role})" for column in columns if column.kind in RICH_KINDS]
    unused = [f"{column.name} ({column.role})" for column in columns if not column.kind]
    headings = {"Read by their kind": rich, "Not used as askwise's features": unused}
    return [f"{heading}: {listed(names, 20)}." for heading, names in headings.items() if names]
