"""``askwise.fit`` and ``askwise.pick``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError, require_choice
from askwise.core.executor import using_workers
from askwise.core.results import Batch
from askwise.core.types import Floats, Rows
from askwise.data.at_hand import AtHand, at_hand
from askwise.data.columns import Hints
from askwise.data.dataset import Dataset, gather
from askwise.features.featurizer import LONE_COLUMN
from askwise.io.rows import as_positions, take_rows
from askwise.learner.choosing import candidates_of, pick_own_rows
from askwise.learner.goals import read_goals
from askwise.learner.learner import Learner
from askwise.learner.order import Order
from askwise.surrogates.deep.estimator import as_estimator
from askwise.surrogates.named import NAMES, OnFeatures
from askwise.surrogates.own.fit import check_model, task_of


def fit(
    X: Rows,
    y: Any,
    model: Any = None,
    task: str | None = None,
    seed: int = 0,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    non_numeric: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    device: Any = None,
    kinds: Mapping[str, str] | str | None = None,
    encoder: Mapping[str, str] | str | None = None,
) -> Learner:
    """Fit a model on the rows whose ``y`` is not NaN or None.

    Args:
        X: An array, a sparse matrix, a pandas or polars frame, or a list of strings. Or rows that need not
            fit in memory: a path or pattern of files, a memory-mapped array or a polars lazy frame.
        y: One label per row, a column for each of several targets, or the name of a column of ``X``.
        model: By default a blend made for few labels. Else ``"linear"``, ``"forest"``, ``"boosting"``,
            ``"gp"`` or ``"network"``; an estimator; a torch or Keras network; or
            a function ``train(X, y)`` that returns a model.
        task: ``"regression"`` or ``"classification"``, if the model or the labels do not say.
        groups: Rows of one group are never split between a fit and its test.
        fit_params: Passed to the model's ``fit``. Entries with one value per row follow their rows.
        non_numeric: How to take cells such as ``">100"`` or ``"failed"`` in a numeric target:
            ``"bounds"``, ``"failures"`` or ``"unmeasured"``.
        workers: How many cores to use; all by default. No result depends on it.
        scheduler: A Dask scheduler's address, or a client, on whose workers fits and scans then run.
        device: Where a torch network, and the selection, should run, such as ``"cuda"``.
        kinds: What columns hold, where askwise does not tell rightly, such as ``{"structure": "smiles"}``.
        encoder: A pretrained model for text, or one for each named column; ``"auto"`` is a small one.
    """
    with using_workers(workers, scheduler):
        given = at_hand(X, y, {})
        model, examples = read_arguments(given, model, task, groups, sample_weight, fit_params, non_numeric, device)
        learner = Learner(examples, model, seed, workers, read_hints(kinds, encoder), scheduler=scheduler)
    learner.notes[:0] = given.notes
    return learner


def pick(
    X: Rows,
    y: Any,
    n: int,
    model: Any = None,
    task: str | None = None,
    seed: int = 0,
    *,
    goal: Any = "learn",
    explore: float | None = None,
    method: str = "localised",
    cost: Any = None,
    spend: float | None = None,
    max_per: Any = (),
    require: Any = (),
    include: Any = (),
    pending: Any = (),
    exclude: Any = (),
    predictions: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    non_numeric: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    device: Any = None,
    kinds: Mapping[str, str] | str | None = None,
    encoder: Mapping[str, str] | str | None = None,
) -> Batch:
    """Choose ``n`` of the rows whose ``y`` is NaN or None. ``fit`` describes the arguments that it shares.

    Args:
        goal: ``"learn"``, ``"max"``, ``"min"``, ``"near:7.4"`` or ``"class:active"``; or one for each target.
        explore: With such a goal, from 0 for the best predictions to 1 for learning.
        cost: A column's name, or a number for each row. ``spend`` is the total that the batch may cost.
        max_per: The most rows of one group, as ``{"supplier": 5}`` or ``[(groups, 5)]``.
        require: Conditions on columns or targets, such as ``"logP < 5"``.
        include: Positions, or a mask, of candidates that must be in the batch.
        method: ``"localised"``, ``"halves"``, ``"kalman"``, the paper's plain ``"I"``, ``"G"`` or ``"cluster"``,
            ``"margin"`` or ``"random"``.
        pending: Positions, or a mask, of rows whose labels are on their way.
        exclude: The same for rows that must not be picked.
        predictions: Instead of a model to refit, its predictions or class probabilities for every row.
            ``X`` is then best its embeddings.

    >>> X = np.linspace(0, 1, 101)[:, None]
    >>> y = np.where(X[:, 0] < 0.2, np.sin(9 * X[:, 0]), np.nan)
    >>> bool(X[pick(X, y, n=3).rows].min() > 0.2)
    True
    """
    order = Order(n, goal, method, explore, cost, spend, max_per, require)
    if predictions is not None and model is not None:
        raise InputError("Give either model= or predictions=, not both.")
    if predictions is not None and task is None and np.ndim(y) <= 1 and np.shape(predictions)[1:] > (1,):
        task = "classification"
    with using_workers(workers, scheduler):
        given = at_hand(X, y, {"include": include, "pending": pending})
        model, examples = read_arguments(given, model, task, groups, sample_weight, fit_params, non_numeric, device)
        count, positions = len(given.origin.store) if given.origin else len(examples), examples.positions
        if predictions is not None:
            examples, predictions = _with_predictions(examples, predictions, count)
        order = replace(order, include=as_positions(include, count, "include"))
        barred = as_positions(exclude, count, "exclude")
        waiting = np.isin(positions, as_positions(pending, count, "pending"))
        read_goals(goal, examples.targets)  # a misspelt goal should not wait for the fit
        offered = candidates_of(examples, waiting, np.isin(positions, barred))
        own = predictions if predictions is None or count == len(examples) else predictions[positions]
        learner = Learner(examples, model, seed, workers, read_hints(kinds, encoder), own)
        batch = pick_own_rows(learner, examples, offered, waiting, order, given.X, barred, predictions)
    if given.stored is not None and not given.origin:
        batch = replace(batch, picked=take_rows(given.stored, batch.rows))
    return replace(batch, notes=(*given.notes, *batch.notes))


def read_arguments(
    given: AtHand,
    model: Any,
    task: str | None,
    groups: Any,
    sample_weight: Any,
    fit_params: Mapping[str, Any] | None,
    non_numeric: str | None,
    device: Any = None,
) -> tuple[Any, Dataset]:
    """Check the arguments that ``fit``, ``pick``, ``simulate`` and ``audit`` share."""
    model = as_estimator("blend" if model is None else model, device)
    if not isinstance(model, str):
        check_model(model)
    elif fit_params:
        raise InputError("fit_params are for a model of your own; askwise's take none.")
    else:
        require_choice("model", model, NAMES)
    X, y = given.X, given.y
    examples = gather(X, y, task or task_of(model, X, y), groups, sample_weight, fit_params, non_numeric, given.origin)
    return OnFeatures.of(model) if given.is_text and not isinstance(model, str) else model, examples


def read_hints(kinds: Mapping[str, str] | str | None, encoder: Mapping[str, str] | str | None) -> Hints:
    return Hints({LONE_COLUMN: kinds} if isinstance(kinds, str) else kinds or {}, encoder)


def _with_predictions(examples: Dataset, predictions: Any, count: int) -> tuple[Dataset, Floats]:
    """Check the predictions, and widen the classes to those that they have columns for."""
    given, target = np.asarray(predictions, dtype=float), examples.targets[0]
    values = given.reshape(count, -1) if given.ndim in (1, 2) and len(given) == count else None
    if (
        values is None
        or not np.isin(np.flatnonzero(~np.isfinite(values).all(axis=1)), examples.positions[examples.labelled]).all()
    ):
        raise InputError(f"predictions must have {count:,} rows, finite for every candidate.")
    if target.task == "classification" and len(examples.targets) == 1:
        values = np.hstack([1 - values, values]) if values.shape[1] == 1 else values
        if np.nanmin(values) < 0 or np.nanmax(np.abs(values.sum(axis=1) - 1)) > 0.01:
            raise InputError("For classes, predictions must be probabilities that sum to one in each row.")
        numbered = np.arange(values.shape[1])
        if target.width < len(numbered) and np.isin(target.classes, numbered).all():
            codes = np.append(target.classes, np.nan)[np.nan_to_num(target.values, nan=-1).astype(int)]
            examples = replace(examples, targets=[replace(target, values=codes, classes=numbered)])
    if values.shape[1] != (width := sum(target.width for target in examples.targets)):
        raise InputError(f"predictions need {width} columns: one per numeric target or class, in sorted order.")
    return examples, values
