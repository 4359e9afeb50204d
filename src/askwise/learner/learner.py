"""A fitted model that predicts, knows its error, and picks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from askwise.core.errors import InputError, TooLargeError, listed, require_level
from askwise.core.executor import one_thread, using_workers
from askwise.core.progress import announce_duration
from askwise.core.results import Batch, ErrorEstimate, Forecast, Outlook
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.columns import RICH_KINDS, Column, Hints
from askwise.data.duplicates import join_groups, number_by_first_row
from askwise.data.examples import Examples
from askwise.data.features import Features, columns_of
from askwise.data.pool import Chunk, Pool
from askwise.data.rows import as_mask, count_rows
from askwise.learner.batching import assemble
from askwise.learner.deep_predictor import DeepPredictor, view_through
from askwise.learner.goals import read_goals
from askwise.learner.guide import Guide
from askwise.learner.insight import explain
from askwise.learner.judge import Judge
from askwise.learner.odds import failure_guide, odds_of
from askwise.learner.order import DEFAULT_EXPLORE, Order, read_rules
from askwise.learner.picking import PLAIN_METHODS, Picker
from askwise.learner.predictors import FEW_SHARDS, Guided, Predictor, Refitted, on_scales
from askwise.models.adapter import fit_model
from askwise.models.deep.estimator import Deep
from askwise.models.fitted import Fitted
from askwise.models.named import BLENDS
from askwise.models.similarity import SimilarityProcess

MAX_BATCH = 50_000
_ERROR_SAMPLE_ROWS = 2_000
_LEAST_GROUPS = 16


class Learner:
    """Made by ``askwise.fit``. With several targets, each result has a column or an entry for each.

    Attributes:
        notes: What was decided from the data, in sentences.
        columns: What became of each column of a data frame.

    ``pool``, ``labelled``, ``judges``, ``predictor`` and ``pick_among`` serve askwise's other parts, and may change.
    """

    def __init__(
        self,
        examples: Examples,
        model: Any = "blend",
        seed: int = 0,
        workers: int | None = None,
        columns: list[Column] | Hints | None = None,
        predictions: Floats | None = None,
        shards: int = FEW_SHARDS,
    ) -> None:
        self._seed, self._workers, self._model_is_given = seed, workers, predictions is not None
        self.notes = [note for target in examples.targets for note in target.notes]
        with self._working():
            view = None
            if isinstance(model, Deep):
                # The network comes first, since rows are compared as it sees them.
                network, columns = model, []
                if examples.labelled.any():
                    model = fit_model(model, _lessons(examples), seed, "the fit on all labelled rows")
                    network = model.parts[0].model
                view = view_through(network, examples.X)
            if not isinstance(columns, list):
                columns = columns_of(examples.X, examples.labelled, not isinstance(model, str), columns or Hints())
                self.notes += _column_notes(columns)
            outputs = np.hstack(
                [target.take(np.flatnonzero(examples.labelled)).as_outputs() for target in examples.targets]
            )
            self._features = Features(examples.X, examples.labelled, outputs, columns, view)
            self.columns, self.pool = columns, Pool(examples.X, self._features, predictions)
            self.notes += self.pool.unreadable_notes()
            examples = examples.without_labels(self.pool.unreadable)
            self.notes += [f"{t.name!r} has no labels yet." for t in examples.targets if not t.labelled.any()]
            self.labelled = Chunk(self.pool, np.flatnonzero(examples.labelled))
            self._unlabelled = np.flatnonzero(~examples.labelled & ~self.pool.unreadable)
            self._targets = examples.targets
            self._predictor = self._fit(_lessons(examples), model, shards) if examples.labelled.any() else None
        if predictor := self._predictor:
            for guide, scale in zip(predictor.guides, predictor.scales, strict=True):
                if transform := scale.describe(guide.target.name):
                    self.notes.append(f"{guide.target.name!r} is skewed, so it is modelled as {transform}.")

    def _fit(self, examples: Examples, model: Any, shards: int) -> Predictor:
        X, seed, name = self.labelled.X, self._seed, model if isinstance(model, str) else None
        groups = self._groups(examples.groups)
        full = name == "blend" and not self._model_is_given
        announce_duration("Fitting", sum(Guide.seconds(X.shape, target.width, full) for target in examples.targets))
        sources = self._features.sources
        guides = [
            Guide(self.labelled.points, target, groups, examples.weights, sources, seed, full)
            for target in examples.targets
        ]
        examples = replace(examples, groups=groups)
        if self._model_is_given:
            return Guided(guides, examples, seed)
        if name in BLENDS:
            return Predictor(guides, on_scales(replace(examples, X=X), guides), seed)
        if len({target.task for target in examples.targets}) > 1:
            raise InputError("One model cannot fit both numbers and classes. Use the default model for such targets.")
        if isinstance(model, Fitted):
            return DeepPredictor(model, guides, examples, seed, shards)
        return Refitted(model, guides, examples, self.labelled, seed, shards)

    def _groups(self, stated: Positions | None) -> Positions:
        """Keep replicates together, and the user's groups, as long as that leaves groups to hold out."""
        alone = np.arange(len(self.labelled.positions))
        replicates = number_by_first_row(self.labelled.hashes)
        stated = alone if stated is None else number_by_first_row(stated)
        joined = join_groups(stated, replicates)
        if joined.max() + 1 >= min(_LEAST_GROUPS, stated.max() + 1) and joined.any():
            return joined
        if not stated.any() and len(stated) > 1:
            self.notes.append("All labelled rows are in one group, so the error estimate holds for that group only.")
            return alone
        return stated

    @cached_property
    def judges(self) -> list[Judge]:
        if (predictor := self._predictor) is None:
            return []
        with self._working():
            return list(map(Judge, predictor.guides, predictor.scales, predictor.held_out))

    @property
    def classes(self) -> Any:
        """The classes, in the order of the columns of ``predict_proba``."""
        classes = [target.classes for target in self._targets]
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
        with self._working():
            chunks = Pool(rows, self._features).chunks()
            parts = [self._predictions(chunk, self.predictor.outputs(chunk)) for chunk in chunks]
        return self._by_target([np.concatenate(target) for target in zip(*parts, strict=True)])

    def predict_proba(self, rows: Rows) -> Any:
        """Return rows x classes, calibrated on held-out labels; with several targets, a list of those."""
        self._require_task("classification", "Probabilities", "predict_interval")
        parts = [forecast.probabilities for forecast in self.forecast(rows)]
        return parts[0] if len(self._targets) == 1 else parts

    def predict_interval(self, rows: Rows, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and high ends of a range that should hold this share of new measurements."""
        self._require_task("regression", "Intervals", "predict_proba")
        if min(len(guide.rows) for guide in self.predictor.guides) < 2:
            raise InputError("An interval needs at least two labels.")
        low, high = np.array([forecast.interval for forecast in self.forecast(rows, level)]).transpose(2, 0, 1)
        return self._by_target(list(low)), self._by_target(list(high))

    def errors(self, rows: Rows | None = None) -> list[ErrorEstimate]:
        """Estimate each target's error on rows like these: by default, the unlabelled rows given to ``fit``."""
        return self._on_rows(rows, Judge.error)

    def outlooks(self, rows: Rows | None = None) -> list[Outlook]:
        """Say what more labels should buy, for each target that has enough of them to tell."""
        return [outlook for outlook in self._on_rows(rows, Judge.outlook) if outlook]

    def forecast(self, rows: Rows | None = None, level: float = 0.9) -> list[Forecast]:
        """Return all that is known of each target in one pass: by default, for the rows given to ``fit``."""
        require_level(level)
        with self._working():
            pool = self.pool if rows is None else Pool(rows, self._features)
            parts = [self._forecasts(chunk, level) for chunk in pool.chunks()]
        return [Forecast.join(target) for target in zip(*parts, strict=True)]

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
        with self._working():
            pool = Pool(rows, self._features)
            asked = pool if pending is None or not count_rows(pending) else Pool(pending, self._features)
            waiting = Chunk(asked, np.arange(0 if asked is pool else len(asked)))
        order = Order(n, goal, method, include=np.flatnonzero(as_mask(include, len(pool), "include")), **rules)
        return self.pick_among(pool, np.arange(len(pool)), waiting, order, rows)

    def pick_among(self, pool: Pool, candidates: Positions, pending: Chunk, order: Order, table: Rows = None) -> Batch:
        """``table`` holds the pool's rows with any columns that the rules name."""
        with self._working():
            notes = [] if pool is self.pool else pool.unreadable_notes()
            picker, candidates = self._picker(
                pool, candidates[~pool.unreadable[candidates]], pending, order, table, notes
            )
            available = len(np.union1d(candidates, order.include)) if len(order.include) else len(candidates)
            if (n := min(order.n, available)) > MAX_BATCH:
                raise TooLargeError(
                    f"A batch of {n:,} is past the limit of {MAX_BATCH:,}. Pick it in parts, as pending."
                )
            seen = np.concatenate([self._known(pool, candidates).hashes, pending.hashes])
            picks, copies = assemble(picker, candidates, seen, order.include, n, order.method)
            if len(picks.rows) == available < order.n:
                notes.append(f"Only {available:,} candidates are left, so the batch is all of them.")
            elif len(picks.rows) < n and order.spend is None:
                notes.append(f"The caps on groups leave room for only {len(picks.rows):,} rows.")
            if copies:
                notes.append(f"The last {copies:,} picks repeat other rows, since no new ones are left.")
            prediction, uncertainty, outlooks = self._expectations(Chunk(pool, picks.rows), candidates)
        return Batch(
            picks.rows,
            self._by_target(prediction, len(picks.rows)),
            self._by_target(uncertainty, len(picks.rows)),
            picks.gain,
            picker.describe(order.method),
            tuple(outlook for outlook in outlooks if outlook),
            (*self.notes, *notes),
            picker.seeks,
            None if order.cost is None else float(picker.allowance.costs[picks.rows].sum()),
            lambda: explain(self, pool, candidates, picks.rows, picker.aims),
        )

    def _picker(
        self, pool: Pool, candidates: Positions, pending: Chunk, order: Order, table: Rows, notes: list[str]
    ) -> tuple[Picker, Positions]:
        """Return a picker that keeps the order's rules, and the candidates that meet them."""
        if len(candidates) == 0:
            raise InputError("There are no candidates to pick from.")
        if self._model_is_given and order.method in ("halves", *PLAIN_METHODS):
            raise InputError(f"The method {order.method!r} refits the model, so it needs model= and not predictions=.")
        if pool.unreadable[order.include].any():
            raise InputError(f"A row that must be included cannot be read. {' '.join(pool.unreadable_notes())}")
        aims = read_goals(order.goal, self._targets)
        if aims and order.method not in ("localised", "random"):
            raise InputError(f"The method {order.method!r} is for learning. With another goal, leave the method out.")
        allowance, candidates, conditions = read_rules(order, table, pool, candidates, [t.name for t in self._targets])
        failures = None if order.method in ("random", "G", "cluster") else self._failures
        if failures or conditions:
            allowance.odds[candidates] = odds_of(pool, candidates, failures, self._predictor, conditions)
        if failures:
            notes.append("Measurements fail more in some places than in others, so candidates there count for less.")
        has_probabilities = self._model_is_given and [t.task for t in self._targets] == ["classification"]
        explore, known = DEFAULT_EXPLORE if order.explore is None else order.explore, self._known(pool, candidates)
        probabilities = pool.inputs if has_probabilities else None
        return Picker(
            pool, self._predictor, known.points, [pending], self._seed, allowance, aims, explore, probabilities
        ), candidates

    def _known(self, pool: Pool, candidates: Positions) -> Chunk:
        """Return the labelled rows, less candidates that have labels for only some of the targets."""
        if pool is not self.pool or not np.isin(self.labelled.positions, candidates).any():
            return self.labelled
        return Chunk(pool, np.setdiff1d(self.labelled.positions, candidates, assume_unique=True))

    @cached_property
    def _failures(self) -> Guide | None:
        failed = np.flatnonzero(np.any([target.failed for target in self._targets], axis=0) & ~self.pool.unreadable)
        return failure_guide(self.pool, np.setdiff1d(self.labelled.positions, failed), failed, self._seed)

    def _expectations(self, batch: Chunk, candidates: Positions) -> tuple[list[Values], list[Floats], list[Any]]:
        """Return each target's predictions, uncertainties and outlook."""
        if self._predictor is None:
            return [], [], []
        # Predictions that were handed in have no held-out errors, and a large network's would cost a training run.
        if self._model_is_given or not self._predictor.is_judged_cheaply:
            prediction = self._predictions(batch, self._predictor.outputs(batch))
            return prediction, [np.full(len(batch.positions), np.nan) for _ in prediction], []
        forecasts, outlooks = self._forecasts(batch, 0.9), self._sampled(batch.pool, candidates, Judge.outlook)
        return [f.prediction for f in forecasts], [f.uncertainty for f in forecasts], outlooks

    @property
    def predictor(self) -> Predictor:
        if self._predictor is None:
            raise InputError("There are no labels yet, so nothing can be predicted. Pick a first batch and label it.")
        return self._predictor

    @contextmanager
    def _working(self) -> Iterator[None]:
        with using_workers(self._workers), one_thread():
            yield

    def _require_task(self, task: str, what: str, instead: str) -> None:
        if any(guide.target.task != task for guide in self.predictor.guides):
            raise InputError(f"{what} are for {task} only. Use {instead}, or forecast.")

    def _forecasts(self, chunk: Chunk, level: float) -> list[Forecast]:
        outputs = self.predictor.outputs(chunk)
        views = zip(self.judges, outputs, self._predictions(chunk, outputs), strict=True)
        forecasts = [judge.forecast(chunk.X, own, prediction, level) for judge, own, prediction in views]
        for forecast in forecasts:
            for values in forecast.uncertainty, forecast.interval, forecast.probabilities:
                values[chunk.pool.unreadable[chunk.positions]] = np.nan
        return forecasts

    def _predictions(self, chunk: Chunk, outputs: list[Floats]) -> list[Values]:
        predictor, unreadable = self.predictor, chunk.pool.unreadable[chunk.positions]
        predictions = [
            guide.target.classes[predictor.decisions(chunk, place, outputs[place])]
            if guide.lesson.classify
            else predictor.scales[place].shown(outputs[place][:, 0])
            for place, guide in enumerate(predictor.guides)
        ]
        if not unreadable.any():
            return predictions
        return [np.where(unreadable, np.nan if own.dtype.kind == "f" else np.array(None), own) for own in predictions]

    def _on_rows(self, rows: Rows | None, ask: Callable[..., Any]) -> list[Any]:
        with self._working():
            pool = self.pool if rows is None else Pool(rows, self._features)
            return self._sampled(pool, self._unlabelled if rows is None else np.arange(len(pool)), ask)

    def _sampled(self, pool: Pool, positions: Positions, ask: Callable[..., Any]) -> list[Any]:
        if len(positions) == 0 and self.predictor:
            return [ask(judge) for judge in self.judges]
        sample = generator(self._seed, "error").permutation(positions)[:_ERROR_SAMPLE_ROWS]
        chunk = Chunk(pool, sample)
        return [ask(judge, chunk.X, own) for judge, own in zip(self.judges, self.predictor.outputs(chunk), strict=True)]

    def _by_target(self, parts: list[Values], count: int | None = None) -> Values:
        """Give a target without labels its column of NaN, and one target no second axis."""
        known, blank = iter(parts), np.full(len(parts[0]) if parts else count or 0, np.nan)
        columns = [next(known) if target.labelled.any() else blank for target in self._targets]
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.column_stack([column.astype(object) if mixed else column for column in columns])


def _lessons(examples: Examples) -> Examples:
    """Return the labelled rows, with the targets that have any label."""
    known = [target for target in examples.targets if target.labelled.any()]
    return replace(examples, targets=known).take(np.flatnonzero(examples.labelled))


def _column_notes(columns: list[Column]) -> list[str]:
    rich = [f"{column.name} ({column.role})" for column in columns if column.kind in RICH_KINDS]
    unused = [f"{column.name} ({column.role})" for column in columns if not column.kind]
    headings = {"Read by their kind": rich, "Not used as askwise's features": unused}
    return [f"{heading}: {listed(names, 20)}." for heading, names in headings.items() if names]
