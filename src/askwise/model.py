"""A model: the featurizer and the fitted surrogate, with the rows that it learned from and no candidates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from askwise.acquisition.feasibility import fit_failures
from askwise.core.errors import InputError, require_level
from askwise.core.results import ErrorEstimate, Forecast, Outlook
from askwise.core.seeds import generator
from askwise.core.types import Positions, Rows, Values
from askwise.data.columns import Column, Schema
from askwise.data.dataset import Dataset, FitParams
from askwise.data.duplicates import join_groups, number_by_first_row
from askwise.data.observations import Observations, any_failed, any_labelled
from askwise.features.featurizer import Featurizer
from askwise.features.points import Faults, Points
from askwise.io.frames import without_columns
from askwise.io.stores.store import Excerpt, Piece, Store
from askwise.problem.problem import Problem
from askwise.search.scans import scan
from askwise.surrogates.kernels.similarity import Similarity
from askwise.surrogates.outlook import estimate_error, estimate_outlook
from askwise.surrogates.posterior import Posterior
from askwise.surrogates.surrogate import FEW_SHARDS, FitSettings, Fitted, Surrogate

Result = TypeVar("Result")

_LEAST_GROUPS = 16
_ERROR_SAMPLE_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Model:
    """Results have an entry for each target that has labels."""

    featurizer: Featurizer
    fitted: Fitted
    points: Points  # the rows that were labelled or failed
    observations: list[Observations]  # of every target, at those rows
    params: FitParams  # at those rows
    schema: Schema
    notes: list[str]
    faults: Faults = field(default_factory=Faults)  # these quote candidates, and so are never saved

    @property
    def columns(self) -> list[Column]:
        return self.schema.columns

    @property
    def seed(self) -> int:
        return self.fitted.training.settings.seed

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, *self.faults.notes()]

    @property
    def failed(self) -> Points:
        """The rows that were tried and have no label at all."""
        return self.points[~any_labelled(self.observations)]

    @cached_property
    def failures(self) -> Fitted | None:
        return fit_failures(self.points, any_failed(self.observations), self.seed)

    @property
    def similarities(self) -> dict[str, dict[str, float]]:
        return {own.name: own.kernel.shares for own in self.fitted.targets if isinstance(own.kernel, Similarity)}

    def require_labels(self) -> None:
        if not self.fitted.targets:
            raise InputError("There are no labels yet, so nothing can be predicted. Pick a first batch and label it.")

    def predictions(self, points: Points) -> list[Values]:
        """Return numbers in the targets' units, and classes as they were given."""
        parts = (self._predicted(self.fitted.posterior(chunk)) for chunk in points.chunks())
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def forecasts(self, points: Points, level: float = 0.9) -> list[Forecast]:
        parts = (
            [posterior.forecast(*pair, level) for pair in enumerate(self._predicted(posterior))]
            for posterior in map(self.fitted.posterior, points.chunks())
        )
        return list(map(Forecast.join, zip(*parts, strict=True)))

    def forecaster(self, level: float) -> Callable[[Points], list[Forecast]]:
        """Calibrate here, once, what every worker would otherwise calibrate for itself."""
        require_level(level)
        self.require_labels()
        _ = self.fitted.calibrations
        return partial(self.forecasts, level=level)

    def scan(
        self, store: Store, work: Callable[[Points], Result], with_rows: bool = False
    ) -> Iterator[tuple[Excerpt, Result]]:
        """Yield each piece's positions, its stored rows if wanted, and the result of the work on it."""
        transform = partial(self.featurizer.transform, from_files=bool(store.adapters))
        portable = self.fitted.is_portable and store.is_large()
        return scan(
            store, self.featurizer, partial(_on_piece, transform, work, with_rows), "Predicting", portable=portable
        )

    def sample(self, points: Points) -> Points:
        """Return as many of the readable points as an estimate of the error needs."""
        return points[
            generator(self.seed, "error").permutation(np.flatnonzero(~points.unreadable))[:_ERROR_SAMPLE_ROWS]
        ]

    def errors(self, sample: Points) -> list[ErrorEstimate]:
        """Estimate the error on rows like these or, if there are none, on rows like the labelled ones."""
        posterior = self.fitted.posterior(sample) if len(sample) and self.fitted.targets else None
        return [estimate_error(self.fitted, place, posterior) for place in range(len(self.fitted.targets))]

    def outlooks(self, errors: list[ErrorEstimate]) -> list[Outlook]:
        return list(filter(None, map(estimate_outlook, self.fitted.targets, errors)))

    def as_columns(self, parts: list[Values], count: int) -> Values:
        """Give a target without labels its column of NaN, and one target no second axis."""
        known = iter(parts)
        columns = [next(known) if own.labelled.any() else np.full(count, np.nan) for own in self.observations]
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.column_stack([column.astype(object) if mixed else column for column in columns])

    def _predicted(self, posterior: Posterior) -> list[Values]:
        unreadable = posterior.points.unreadable
        predictions = [
            own.classes[self.fitted.decisions(posterior, place)]
            if own.classify
            else own.scale.shown(posterior.mean[place][:, 0])
            for place, own in enumerate(posterior.targets)
        ]
        if not unreadable.any():
            return predictions
        return [np.where(unreadable, np.nan if own.dtype.kind == "f" else np.array(None), own) for own in predictions]


def _on_piece(
    transform: Callable[[Rows, Positions], Points],
    work: Callable[[Points], Result],
    with_rows: bool,
    job: tuple[Piece, None],
) -> tuple[Excerpt, Result]:
    excerpt = job[0].load()
    result = work(transform(excerpt.rows, excerpt.positions))
    return replace(excerpt, stored=excerpt.stored if with_rows else None, rows=None), result


def labelled_data(rows: Rows, observations: list[Observations], params: FitParams) -> Dataset:
    """Return the labelled rows, with the targets that have any label."""
    known = [target for target in observations if target.labelled.any()]
    return Dataset(rows, known, params).take(np.flatnonzero(any_labelled(observations)))


def fit_model(problem: Problem, surrogate: Surrogate, seed: int, shards: int = FEW_SHARDS) -> tuple[Model, Points]:
    """Return the model, and all the problem's rows as points."""
    surrogate, view = surrogate.prepared(
        lambda: labelled_data(without_columns(problem.rows, problem.hidden), problem.observations, problem.params), seed
    )
    featurizer, points = Featurizer.fit_transform(
        problem.rows,
        problem.columns,
        problem.observations,
        view,
        hidden=problem.hidden,
        positions=problem.store_positions,
        predictions=problem.held_predictions,
    )
    notes = [note for target in problem.observations for note in target.notes]
    # A scan lists the faults among a large store's candidates.
    faults = (points if problem.store is None else points[problem.labelled]).faults()
    tried = np.flatnonzero((problem.labelled | problem.failed) & ~points.unreadable)
    observed, observations = points[tried].detached(), [target.take(tried) for target in problem.observations]
    notes += [f"{target.name!r} has no labels yet." for target in observations if not target.labelled.any()]
    data = labelled_data(observed, observations, params := problem.params.take(tried))
    settings = FitSettings(seed, shards, data.params)
    if data.targets:
        groups, said = _groups(data.groups, data.X.hashes)
        fitted = surrogate.fit(data.X, [replace(target, group=groups) for target in data.targets], settings)
        transforms = ((target.name, target.scale.describe(target.name)) for target in fitted.targets)
        notes += [*said, *(f"{name!r} is skewed, so it is modelled as {how}." for name, how in transforms if how)]
    else:
        fitted = surrogate.prior(data.X, settings)
    return Model(featurizer, fitted, observed, observations, params, problem.schema, notes, faults), points


def _groups(stated: Positions | None, hashes: Values) -> tuple[Positions, list[str]]:
    """Keep replicates together, and the user's groups, as long as that leaves groups to hold out."""
    alone = np.arange(len(hashes))
    stated = alone if stated is None else number_by_first_row(stated)
    joined = join_groups(stated, number_by_first_row(hashes))
    if joined.max() + 1 >= min(_LEAST_GROUPS, stated.max() + 1) and joined.any():
        return joined, []
    if not stated.any() and len(stated) > 1:
        return alone, ["All labelled rows are in one group, so the error estimate holds for that group only."]
    return stated, []
