"""Replaying a labelled table, to see how many labels askwise would have saved on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from askwise.acquisition.catalogue import find_method
from askwise.core.errors import InputError, require_count
from askwise.core.executor import map_jobs, one_thread, using_workers
from askwise.core.options import BatchRequest, Compute, Modelling, Reading, with_options
from askwise.core.progress import listening
from askwise.core.seeds import child_seed
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.dataset import Dataset
from askwise.data.duplicates import join_groups, number_by_first_row
from askwise.features.featurizer import Featurizer
from askwise.features.points import Points
from askwise.io.frames import without_columns
from askwise.model import fit_model
from askwise.pipeline import pick_batch, prepared_call
from askwise.problem.problem import Problem
from askwise.report.simulation import Simulation
from askwise.simulation.replay import MAX_POOL_ROWS, Known, Split, error_of, macro_f1, replay, split_rows
from askwise.simulation.saving import saving_with_interval, typical_curve
from askwise.surrogates.own.rows import plain_rows
from askwise.surrogates.surrogate import Surrogate

LEAST_ROWS = 40
_USUAL_BATCH = 64


class Askwise:
    """askwise as a player. It takes the rows, weights and groups from ``table``, but never its labels."""

    def __init__(self, table: Problem, surrogate: Surrogate, method: str, known: Known, goal: Any = "learn") -> None:
        visible = table.take(np.concatenate([known.labelled, known.candidates]))
        target, values = visible.observations[0], np.concatenate([known.labels, np.full(len(known.candidates), np.nan)])
        self._seen = np.unique(known.labels).astype(int) if target.classify else None
        if self._seen is not None:
            # Not even the names of classes that have yet to be found are shown.
            values[: len(known.labels)] = np.searchsorted(self._seen, known.labels)
            target = replace(target, classes=target.classes[self._seen])
        self._problem = replace(visible, observations=[target.with_values(values)])
        with one_thread():
            self.model, self.points = fit_model(self._problem, surrogate, known.seed)
        self._method, self._goal, self._labelled = method, goal, len(known.labelled)

    def predict(self, rows: Rows) -> Values:
        with one_thread():
            (predictions,) = self.model.predictions(self.model.featurizer.transform(rows))
        classes = self.model.observations[0].classes
        return predictions if self._seen is None else self._seen[(predictions[:, None] == classes).argmax(1)]

    def choose(self, n: int) -> Positions:
        with one_thread():
            batch = pick_batch(self.model, self._problem, self.points, BatchRequest(n, self._goal, method=self._method))
        return batch.rows - self._labelled


@dataclass(frozen=True)
class Schedule:
    start: int
    n: int
    rounds: int


@with_options(Modelling, Reading, Compute, without=["predictions", "device"])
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
    **options: Any,
) -> Simulation:
    """Compare each of ``methods`` with random picks for the same model, on the rows that have a label.

    Each of ``seeds`` replays holds out a quarter of the rows, labels ``start`` others at random, then picks
    ``rounds`` batches of ``n``. Both sizes are 64 unless the table is too small for that.
    """
    with prepared_call(plain_rows(X, model), y, options | {"model": model, "task": task, "seed": seed}) as (
        problem,
        surrogate,
    ):
        simulation = simulate_problem(problem, surrogate, methods, n, start, rounds, seeds, seed)
    return replace(simulation, notes=(*problem.notes, *simulation.notes))


def simulate_problem(
    problem: Problem,
    surrogate: Surrogate,
    methods: Sequence[str],
    n: int | None,
    start: int | None,
    rounds: int,
    seeds: int,
    seed: int,
) -> Simulation:
    methods = [*dict.fromkeys([*([methods] if isinstance(methods, str) else methods), "random"])]
    for method in methods:
        find_method(method)
    for name, count in {"n": n, "start": start, "rounds": rounds, "seeds": seeds}.items():
        require_count(name, 1 if count is None else count)
    if len(problem.observations) > 1:
        raise InputError("A simulation takes one target. Run it for each in turn.")
    if (labelled := np.flatnonzero(problem.labelled)).size < LEAST_ROWS:
        raise InputError(f"A simulation needs at least {LEAST_ROWS} labelled rows, and there are {len(labelled)}.")
    table = problem.take(labelled)
    view = surrogate.prepared(lambda: Dataset(without_columns(table.rows, table.hidden), []), seed)[1]
    _, points = Featurizer.fit_transform(table.rows, table.columns, view=view, hidden=table.hidden)
    if (unreadable := points.unreadable).any():
        table, points = table.take(np.flatnonzero(~unreadable)), points[~unreadable]
    (target,) = table.observations
    notes = list(target.notes)
    notes += [f"{unreadable.sum():,} rows cannot be read, and were left out."] * bool(unreadable.any())
    groups = _groups(points, target.group, notes)
    run_seeds = [child_seed(seed, "replay", run) for run in range(seeds)]
    most = max(MAX_POOL_ROWS, 3 * ((start or 0) + rounds * (n or 0)))
    splits = [split_rows(groups, run_seed, most) for run_seed in run_seeds]
    schedule = _schedule(min(len(split.pool) for split in splits), start, n, rounds)
    jobs = [(method, *run) for method in methods for run in zip(splits, run_seeds, strict=True)]
    job = partial(_replayed, table, surrogate)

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


def _groups(points: Points, stated: Positions | None, notes: list[str]) -> Positions:
    """Keep the user's groups on one side of the split, and replicates too if enough distinct rows remain."""
    stated = np.arange(len(points)) if stated is None else number_by_first_row(stated)
    joined = join_groups(stated, number_by_first_row(points.hashes))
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


def _replayed(table: Problem, surrogate: Surrogate, schedule: Schedule, job: tuple[str, Split, int]) -> Floats:
    """Return rounds x (error, macro-F1)."""
    method, split, seed = job
    y, classify = table.observations[0].values, table.observations[0].task == "classification"
    contender = partial(Askwise, table, surrogate, method)
    rounds = replay(
        contender, table.rows, y, split, start=schedule.start, n=schedule.n, rounds=schedule.rounds, seed=seed
    )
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
