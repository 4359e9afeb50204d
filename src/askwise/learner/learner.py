"""A fitted model that predicts, knows its error, and picks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError, TooLargeError, require_choice, require_count
from askwise.core.executor import one_thread, using_workers
from askwise.core.progress import announce_duration
from askwise.core.results import Batch, ErrorEstimate, Outlook
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.columns import Column
from askwise.data.duplicates import join_groups, number_by_first_row
from askwise.data.examples import Examples
from askwise.data.features import Features
from askwise.data.pool import Chunk, Pool
from askwise.learner.guide import Guide
from askwise.learner.judge import Judge
from askwise.learner.picking import METHODS, Picker
from askwise.learner.predictors import Guided, Predictor, Refitted, on_features
from askwise.learner.shortlist import merge_duplicates
from askwise.models.named import BLENDS

MAX_BATCH = 50_000
_ERROR_SAMPLE_ROWS = 2_000
_LEAST_GROUPS = 16


class Learner:
    """Made by ``askwise.fit``. With several targets, each result has a column or an entry for each.

    Attributes:
        notes: What was decided from the data, in sentences.
        columns: What became of each column of a data frame.
        pool: The rows given to ``fit``, labelled or not.
    """

    def __init__(
        self,
        examples: Examples,
        model: Any = "blend",
        seed: int = 0,
        workers: int | None = None,
        columns: list[Column] | None = None,
        predictions: Floats | None = None,
    ) -> None:
        self._seed, self._workers, self._model_is_given = seed, workers, predictions is not None
        rows = np.flatnonzero(examples.labelled)
        self.notes = [note for target in examples.targets for note in target.notes]
        self.notes += [f"{t.name!r} has no labels yet." for t in examples.targets if not t.labelled.any()]
        with self._working():
            outputs = np.hstack([target.take(rows).as_outputs() for target in examples.targets])
            self._features = Features(examples.X, examples.labelled, outputs, columns)
            self.columns, self.pool = self._features.columns, Pool(examples.X, self._features, predictions)
            self._labelled = Chunk(self.pool, rows)
            self._unlabelled = np.flatnonzero(~examples.labelled)
            self._targets = examples.targets
            known = [target for target in examples.targets if target.labelled.any()]
            self._predictor = self._fit(replace(examples, targets=known).take(rows), model) if known else None
        self.judges = []
        if predictor := self._predictor:
            self.judges = list(map(Judge, predictor.guides, predictor.scales, predictor.held_out))
            for guide, scale in zip(predictor.guides, predictor.scales, strict=True):
                if transform := scale.describe(guide.target.name):
                    self.notes.append(f"{guide.target.name!r} is skewed, so it is modelled as {transform}.")

    def _fit(self, examples: Examples, model: Any) -> Predictor:
        X, seed, name = self._labelled.X, self._seed, model if isinstance(model, str) else None
        groups = self._groups(examples.groups)
        full = name == "blend" and not self._model_is_given
        announce_duration("Fitting", sum(Guide.seconds(X.shape, target.width, full) for target in examples.targets))
        sources = self._features.sources
        guides = [Guide(X, target, groups, examples.weights, sources, seed, full) for target in examples.targets]
        examples = replace(examples, groups=groups)
        if self._model_is_given:
            return Guided(guides, examples, seed)
        if name is not None:
            examples = on_features(examples, X, guides)
        return Predictor(guides, examples, seed) if name in BLENDS else Refitted(model, guides, examples, seed)

    def _groups(self, stated: Positions | None) -> Positions:
        """Keep replicates together, and the user's groups, as long as that leaves groups to hold out."""
        alone = np.arange(len(self._labelled.positions))
        replicates = number_by_first_row(self._labelled.hashes)
        stated = alone if stated is None else number_by_first_row(stated)
        joined = join_groups(stated, replicates)
        if joined.max() + 1 >= min(_LEAST_GROUPS, stated.max() + 1) and joined.any():
            return joined
        if not stated.any() and len(stated) > 1:
            self.notes.append("All labelled rows are in one group, so the error estimate holds for that group only.")
            return alone
        return stated

    @property
    def classes(self) -> Any:
        """The classes, in the order of the columns of ``predict_proba``."""
        classes = [target.classes for target in self._targets]
        return classes[0] if len(classes) == 1 else classes

    @property
    def members(self) -> dict[str, dict[str, float]]:
        """For each target, the weight of each family in the default model."""
        is_default = type(self._predictor) is Predictor
        return {guide.target.name: guide.blend.shares for guide in self._fitted.guides} if is_default else {}

    def predict(self, rows: Rows) -> Values:
        """Return numbers in the target's units, or classes as they were given."""
        return self._by_target(self._over(rows, self._predictions))

    def predict_proba(self, rows: Rows) -> Any:
        """Return rows x classes, calibrated on held-out labels; with several targets, a list of those."""
        self._require_task("classification", "Probabilities", "predict_interval")
        parts = self._over(rows, self._judged(lambda judge, X, outputs: judge.probabilities(outputs)))
        return parts[0] if len(self._targets) == 1 else parts

    def predict_interval(self, rows: Rows, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and high ends of a range that should hold this share of new measurements."""
        self._require_task("regression", "Intervals", "predict_proba")
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")
        if min(len(guide.rows) for guide in self._fitted.guides) < 2:
            raise InputError("An interval needs at least two labels.")
        parts = self._over(rows, self._judged(lambda judge, X, outputs: judge.interval(X, outputs, level)))
        return self._by_target([part[:, 0] for part in parts]), self._by_target([part[:, 1] for part in parts])

    def uncertainty(self, rows: Rows) -> Floats:
        """Return the standard deviation of each prediction's error, or the chance that its class is wrong."""
        return self._by_target(self._over(rows, self._judged(Judge.uncertainty)))

    def error(self, rows: Rows | None = None) -> Any:
        """Estimate the error on rows like these: by default, the unlabelled rows given to ``fit``."""
        errors: list[ErrorEstimate] = self._on_sample(rows, Judge.error)
        return errors[0] if len(self._targets) == 1 else errors

    def pick(
        self, rows: Rows, n: int, goal: str = "learn", *, method: str = "localised", pending: Rows | None = None
    ) -> Batch:
        """Choose ``n`` of ``rows``. ``pending`` are other rows, whose labels are on their way."""
        with self._working():
            pool = Pool(rows, self._features)
            asked = pool if pending is None or not len(pending) else Pool(pending, self._features)
            waiting = Chunk(asked, np.arange(0 if asked is pool else len(asked)))
        return self.pick_among(pool, np.arange(len(pool)), waiting, n, goal, method)

    def pick_among(self, pool: Pool, candidates: Positions, pending: Chunk, n: int, goal: str, method: str) -> Batch:
        check_request(n, goal, method)
        if len(candidates) == 0:
            raise InputError("There are no candidates to pick from.")
        if self._model_is_given and method in ("halves", "I", "G", "cluster"):
            raise InputError(f"The method {method!r} refits the model, so it needs model= and not predictions=.")
        notes = []
        if n > len(candidates):
            notes.append(f"Only {len(candidates):,} candidates are left, so the batch is all of them.")
        n = min(n, len(candidates))
        if n > MAX_BATCH:
            raise TooLargeError(f"A batch of {n:,} is past the limit of {MAX_BATCH:,}. Pick it in parts, as pending.")
        with self._working():
            seen = np.concatenate([self._labelled.hashes, pending.hashes])
            distinct = merge_duplicates(candidates, pool.hashes[candidates], seen, self._seed)
            picker = Picker(pool, self._predictor, self._labelled.X, pending, self._seed)
            picks = picker.pick(distinct.fresh, distinct.counts, min(n, len(distinct.fresh)), method)
            copies = distinct.copies[: n - len(picks.rows)]
            if len(copies):
                notes.append(f"The last {len(copies):,} picks repeat other rows, since no new ones are left.")
            chunk = Chunk(pool, np.concatenate([picks.rows, copies]))
            blank = [np.full(n, np.nan)] * len(self.judges)
            prediction = self._predictions(chunk) if self._predictor else []
            uncertainty = blank if self._model_is_given or not blank else self._judged(Judge.uncertainty)(chunk)
            outlooks = [] if self._model_is_given or not blank else self._sampled(pool, candidates, Judge.outlook)
        return Batch(
            chunk.positions,
            self._by_target(prediction, n),
            self._by_target(uncertainty, n),
            np.append(picks.gain, np.zeros(len(copies))),
            picker.describe(method),
            tuple(outlook for outlook in outlooks if isinstance(outlook, Outlook)),
            (*self.notes, *notes),
        )

    @property
    def _fitted(self) -> Predictor:
        if self._predictor is None:
            raise InputError("There are no labels yet, so nothing can be predicted. Pick a first batch and label it.")
        return self._predictor

    @contextmanager
    def _working(self) -> Iterator[None]:
        with using_workers(self._workers), one_thread():
            yield

    def _require_task(self, task: str, what: str, instead: str) -> None:
        if any(guide.target.task != task for guide in self._fitted.guides):
            raise InputError(f"{what} are for {task} only. Use {instead}, or uncertainty.")

    def _predictions(self, chunk: Chunk) -> list[Values]:
        predictor = self._fitted
        outputs = predictor.outputs(chunk) if any(not guide.lesson.classify for guide in predictor.guides) else []
        return [
            guide.target.classes[predictor.decisions(chunk, place)]
            if guide.lesson.classify
            else predictor.scales[place].back(outputs[place][:, 0])
            for place, guide in enumerate(predictor.guides)
        ]

    def _judged(self, ask: Callable[[Judge, Floats, Floats], Any]) -> Callable[[Chunk], list[Any]]:
        def of_chunk(chunk: Chunk) -> list[Any]:
            views = zip(self.judges, self._fitted.outputs(chunk), strict=True)
            return [ask(judge, chunk.X, outputs) for judge, outputs in views]

        return of_chunk

    def _over(self, rows: Rows, of_chunk: Callable[[Chunk], list[Values]]) -> list[Values]:
        with self._working():
            parts = [of_chunk(chunk) for chunk in Pool(rows, self._features).chunks()]
        return [np.concatenate(target) for target in zip(*parts, strict=True)]

    def _on_sample(self, rows: Rows | None, ask: Callable[..., Any]) -> list[Any]:
        with self._working():
            if rows is not None:
                pool = Pool(rows, self._features)
                return self._sampled(pool, np.arange(len(pool)), ask)
            return self._sampled(self.pool, self._unlabelled, ask)

    def _sampled(self, pool: Pool, positions: Positions, ask: Callable[..., Any]) -> list[Any]:
        if len(positions) == 0 and self._fitted:
            return [ask(judge) for judge in self.judges]
        sample = generator(self._seed, "error").permutation(positions)[:_ERROR_SAMPLE_ROWS]
        return self._judged(ask)(Chunk(pool, sample))

    def _by_target(self, parts: list[Values], count: int | None = None) -> Values:
        """Give a target without labels its column of NaN, and one target no second axis."""
        known, blank = iter(parts), np.full(len(parts[0]) if parts else count or 0, np.nan)
        columns = [next(known) if target.labelled.any() else blank for target in self._targets]
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.column_stack([column.astype(object) if mixed else column for column in columns])


def check_request(n: int, goal: str, method: str) -> None:
    require_count("The batch size n", n)
    require_choice("goal", goal, ("learn",))
    require_choice("method", method, METHODS)
