"""``askwise.fit``, ``askwise.pick`` and ``askwise.load``."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from askwise.core.executor import one_thread, using_workers
from askwise.core.options import BatchRequest, Compute, Modelling, Reading, with_options
from askwise.core.types import Rows
from askwise.learner import Learner
from askwise.model import fit_model
from askwise.model_file import load_model
from askwise.pipeline import fit_and_pick, prepared_call
from askwise.problem.problem import Problem
from askwise.report.batch import Batch
from askwise.report.sentences import column_notes
from askwise.surrogates.own.rows import plain_rows
from askwise.surrogates.surrogate import Surrogate


@with_options(Modelling, Reading, Compute, without=["predictions"])
def fit(X: Rows, y: Any, model: Any = None, task: str | None = None, seed: int = 0, **options: Any) -> Learner:
    """Fit a model on the rows whose ``y`` is not NaN or None.

    Args:
        X: An array, a sparse matrix, a pandas or polars frame, a list of strings or a torch dataset.
            Or rows that need not fit in memory: a path or pattern of files, a memory-mapped array or a polars
            lazy frame.
        y: One label per row, a column for each of several targets, or the name of a column of ``X``.
        model: By default a blend made for few labels. Else ``"linear"``, ``"forest"``, ``"boosting"``,
            ``"gp"`` or ``"network"``; an estimator; a torch or Keras network; or
            a function ``train(X, y)`` that returns a model.
        task: ``"regression"`` or ``"classification"``, if the model or the labels do not say.
    """
    X = plain_rows(X, model)
    with prepared_call(X, y, options | {"model": model, "task": task, "seed": seed}) as (problem, surrogate):
        return fit_learner(problem, surrogate, seed, Compute.of(options), X)


def fit_learner(
    problem: Problem, surrogate: Surrogate, seed: int, compute: Compute | None = None, given: Rows = None
) -> Learner:
    with one_thread():
        model, points = fit_model(problem, surrogate, seed)
    return Learner(
        replace(model, notes=[*_reading_notes(problem), *model.notes]), points[~problem.labelled], compute, given
    )


@with_options(BatchRequest, Modelling, Reading, Compute)
def pick(
    X: Rows, y: Any, n: int | None = None, model: Any = None, task: str | None = None, seed: int = 0, **options: Any
) -> Batch:
    """Choose ``n`` of the rows whose ``y`` is NaN or None. ``fit`` describes the arguments that it shares.

    ``cost`` may also be a number for each row, and ``max_per`` is ``{"supplier": 5}`` or ``[(groups, 5)]``.
    ``include`` and ``exclude`` take positions or a mask, or text as on the command line.

    >>> import numpy as np
    >>> X = np.linspace(0, 1, 101)[:, None]
    >>> y = np.where(X[:, 0] < 0.2, np.sin(9 * X[:, 0]), np.nan)
    >>> bool(X[pick(X, y, n=3).rows].min() > 0.2)
    True
    """
    X, request = plain_rows(X, model), BatchRequest.of(options | {"n": n})
    with prepared_call(X, y, options | {"model": model, "task": task, "seed": seed}, request) as (problem, surrogate):
        batch = fit_and_pick(problem, surrogate, seed, request).batch
    return replace(batch, notes=(*_reading_notes(problem), *batch.notes))


@with_options(Compute)
def load(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    fit_params: Mapping[str, Any] | None = None,
    device: Any = None,
    **options: Any,
) -> Learner:
    """Open a model that ``learner.save`` or ``askwise fit`` wrote. This runs no code from the file.

    Args:
        model: If the saved model was your own: what you gave ``fit``. It is fitted once on the stored rows.
        fit_params: Those that you gave ``fit``. Entries with one value per row were saved, and are not needed.
    """
    compute = Compute.of(options)
    with using_workers(compute.workers, compute.scheduler), one_thread():
        return Learner(*load_model(Path(path), model, fit_params, device), compute)


def _reading_notes(problem: Problem) -> list[str]:
    return [*problem.notes, *column_notes(problem.columns)]
