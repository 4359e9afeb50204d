"""Replaying a labelled table, to see how many labels askwise would have saved on it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count
from askwise.core.executor import map_jobs, using_workers
from askwise.core.progress import listening
from askwise.core.results import Batch, Simulation
from askwise.core.seeds import child_seed
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.at_hand import at_hand
from askwise.data.columns import Column, Hints
from askwise.data.dataset import Dataset
from askwise.data.duplicates import join_groups, number_by_first_row
from askwise.features.featurizer import Featurizer, columns_of
from askwise.features.pool import Chunk, Pool
from askwise.learner.api import read_arguments
from askwise.learner.choosing import Offer, pick_offered
from askwise.learner.learner import Learner
from askwise.learner.order import Order
from askwise.learner.picking import METHODS
from askwise.simulation.leaks import leak_notes
from askwise.simulation.replay import MAX_POOL_ROWS, Known, Split, error_of, macro_f1, replay, split_rows
from askwise.simulation.saving import saving_with_interval, typical_curve

LEAST_ROWS = 40
_USUAL_BATCH = 64


class Askwise:
    """askwise as a player. It takes the rows, weights and groups from ``table``, but never its labels."""

    def __init__(
        self, table: Dataset, model: Any, method: str, columns: list[Column] | None, known: Known, goal: Any = "learn"
    ) -> None:
        visible = table.take(np.concatenate([known.labelled, known.candidates]))
        target = visible.targets[0]
        values = np.concatenate([known.labels, np.full(len(known.candidates), np.nan)])
        self._seen = np.unique(known.labels).astype(int) if target.task == "classification" else None
        if self._seen is not None:
            # Not even the names of classes that have yet to be found are shown.
            values[: len(known.labels)] = np.searchsorted(self._seen, known.labels)
            target = replace(target, classes=target.classes[self._seen])
        self.learner = Learner(
            replace(visible, targets=[replace(target, values=values)]), model, known.seed, columns=columns
        )
        self._method, self._goal, self._labelled = method, goal, len(known.labelled)

    def predict(self, rows: Rows) -> Values:
        predictions = self.learner.predict(rows)
        return (
            predictions if self._seen is None else self._seen[(predictions[:, None] == self.learner.classes).argmax(1)]
        )

    def choose(self, n: int) -> Positions:
        pool = self.learner.pool
        candidates, nothing = np.arange(self._labelled, len(pool)), Chunk(pool, np.arange(0))
        self.batch: Batch = pick_offered(
            self.learner, Offer(pool, candidates), nothing, Order(n, self._goal, self._method)
        )
        return self.batch.rows - self._labelled


@dataclass(frozen=True)
class Schedule:
    start: int
    n: int
    rounds: int


def simulate(
    X: Rows,
    y: Any,
    model: Any = None,
    task: str | None = None,
    seed: int = 0,
    *,
    methods: Sequence[str] = ("localised",),
    n: int | None = None,
    start: int | None = None,
    rounds: int = 7,
    seeds: int = 5,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    non_numeric: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> Simulation:
    """Compare each of ``methods`` with random picks for the same model, on the rows that have a label.

    Each of ``seeds`` replays holds out a quarter of the rows, labels ``start`` others at random, then picks
    ``rounds`` batches of ``n``. Both sizes are 64 unless the table is too small for that.
    """
    with using_workers(workers, scheduler):
        model, examples = read_arguments(at_hand(X, y, {}), model, task, groups, sample_weight, fit_params, non_numeric)
        return simulate_examples(examples, model, methods, n, start, rounds, seeds, seed)


def simulate_examples(
    examples: Dataset,
    model: Any,
    methods: Sequence[str],
    n: int | None,
    start: int | None,
    rounds: int,
    seeds: int,
    seed: int,
    columns: list[Column] | None = None,
) -> Simulation:
    methods = [*dict.fromkeys([*([methods] if isinstance(methods, str) else methods), "random"])]
    for method in methods:
        require_choice("method", method, METHODS)
    for name, count in {"n": n, "start": start, "rounds": rounds, "seeds": seeds}.items():
        require_count(name, 1 if count is None else count)
    if len(examples.targets) > 1:
        raise InputError("A simulation takes one target. Run it for each in turn.")
    if (labelled := np.flatnonzero(examples.labelled)).size < LEAST_ROWS:
        raise InputError(f"A simulation needs at least {LEAST_ROWS} labelled rows, and there are {len(labelled)}.")
    columns = columns or columns_of(examples.X, examples.labelled, not isinstance(model, str), Hints())
    table = examples.take(labelled)
    features = Featurizer(table.X, table.labelled, np.empty((0, 1)), columns)
    if (unreadable := Pool(table.X, features).unreadable).any():
        table = table.take(np.flatnonzero(~unreadable))
    target, pool = table.targets[0], Pool(table.X, features)
    notes = [
        *leak_notes(pool.plain.drop(features.encoders) if features.encoders else pool.plain, target),
        *target.notes,
    ]
    notes += [f"{unreadable.sum():,} rows cannot be read, and were left out."] * bool(unreadable.any())

    groups = _groups(pool, table.groups, notes)
    run_seeds = [child_seed(seed, "replay", run) for run in range(seeds)]
    most = max(MAX_POOL_ROWS, 3 * ((start or 0) + rounds * (n or 0)))
    splits = [split_rows(groups, run_seed, most) for run_seed in run_seeds]
    schedule = _schedule(min(len(split.pool) for split in splits), start, n, rounds)
    jobs = [(method, *run) for method in methods for run in zip(splits, run_seeds, strict=True)]
    job = partial(_replayed, table, model, features.columns or None)

    began = time.perf_counter()
    with using_workers(1), listening():
        job(replace(schedule, start=schedule.start + schedule.n * schedule.rounds // 2, rounds=0), jobs[0])
    seconds = 1.4 * (time.perf_counter() - began) * (schedule.rounds + 1)
    scores = np.array(list(map_jobs(partial(job, schedule), jobs, len(jobs), "Replaying", seconds)))
    errors, f1 = (
        dict(zip(methods, part.reshape(len(methods), seeds, -1), strict=True)) for part in scores.transpose(2, 0, 1)
    )

    classify = target.task == "classification"
    labels = schedule.start + schedule.n * np.arange(schedule.rounds + 1)
    baselines = np.array([_constant_error(target.values, split, classify) for split in splits])
    ratios = [np.log(np.maximum(runs[:, -1], 1e-300) / np.maximum(baselines, 1e-300)) for runs in errors.values()]
    return Simulation(
        target.name,
        "error rate" if classify else "RMSE",
        labels,
        errors,
        f1 if classify else {},
        {
            method: saving_with_interval(labels, errors[method], errors["random"])
            for method in methods
            if method != "random"
        },
        float(typical_curve(baselines)),
        any(ratio.mean() + 2 * ratio.std() / np.sqrt(seeds) < -0.02 for ratio in ratios),
        tuple(notes),
    )


def _groups(pool: Pool, stated: Positions | None, notes: list[str]) -> Positions:
    """Keep the user's groups on one side of the split, and replicates too if enough distinct rows remain."""
    stated = np.arange(len(pool)) if stated is None else number_by_first_row(stated)
    joined = join_groups(stated, number_by_first_row(pool.hashes))
    if np.bincount(stated).max() > len(stated) / 2:
        raise InputError("One group holds more than half of the labelled rows, so none can be held out fairly.")
    if np.bincount(joined).max() > max(len(joined) / 8, np.bincount(stated).max()):
        notes.append("So many rows have the same features that copies of a row are among both labels and test rows.")
        return stated
    return joined


def _schedule(available: int, start: int | None, n: int | None, rounds: int) -> Schedule:
    # Once most of the pool is labelled, every method has the same rows.
    n = n or int(np.clip(0.7 * available // (rounds + 1), 1, _USUAL_BATCH))
    start = start or max(n, min(8, available // 3))
    if start + n > available:
        raise InputError(f"Only {available:,} rows are left to label after holding some out. Use a smaller n or start.")
    return Schedule(start, n, min(rounds, (available - start) // n))


def _replayed(
    table: Dataset, model: Any, columns: list[Column] | None, schedule: Schedule, job: tuple[str, Split, int]
) -> Floats:
    """Return rounds x (error, macro-F1)."""
    method, split, seed = job
    y, classify = table.targets[0].values, table.targets[0].task == "classification"
    contender = partial(Askwise, table, model, method, columns)
    rounds = replay(contender, table.X, y, split, start=schedule.start, n=schedule.n, rounds=schedule.rounds, seed=seed)
    truth = y[split.test]
    return np.array(
        [
            (error_of(r.predictions, truth, classify), macro_f1(r.predictions, truth) if classify else np.nan)
            for r in rounds
        ]
    )


def _constant_error(y: Floats, split: Split, classify: bool) -> float:
    guess = np.bincount(y[split.pool].astype(int)).argmax() if classify else y[split.pool].mean()
    return error_of(np.full(len(split.test), guess), y[split.test], classify)
