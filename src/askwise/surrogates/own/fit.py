"""Fitting the user's model as it is: an estimator, or a function ``train(X, y)``."""

import contextlib
import copy
import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.seeds import child_seed
from askwise.core.types import Values
from askwise.data.dataset import Dataset
from askwise.data.observations import Observations
from askwise.io.frames import as_values
from askwise.io.rows import count_rows
from askwise.surrogates.deep.estimator import Deep
from askwise.surrogates.own.copies import fresh_copy
from askwise.surrogates.own.outputs import EstimatorFit, Part, blaming
from askwise.surrogates.own.random_state import own_random_state


def check_model(model: Any) -> None:
    if inspect.isclass(model):
        raise InputError(f"model= takes an instance: write {model.__name__}(), with the brackets.")
    if not hasattr(model, "fit") and not callable(model):
        raise InputError(
            f"A {type(model).__name__} has no fit method, so askwise cannot refit it. Pass a function "
            "train(X, y) that builds, trains and returns one, or pass its predictions= to askwise.pick."
        )


def task_of(model: Any, X: Any = None, y: Any = None) -> str | None:
    """Return the task that an estimator declares, or that a network's outputs for one column of labels imply."""
    if isinstance(model, Deep) and X is not None and len(getattr(y, "shape", ())) < 2 and count_rows(X):
        with blaming("its first prediction"), own_random_state(0):
            is_wide = model.width(X) > 1
        return "classification" if is_wide and as_values(y).ndim == 1 else None
    kind = getattr(_tags(model), "estimator_type", None) or getattr(model, "_estimator_type", None)
    return {"classifier": "classification", "regressor": "regression"}.get(kind or "")


def fit_estimator(model: Any, data: Dataset, seed: int, name: str, one_thread: bool = True) -> EstimatorFit:
    """Fit copies of ``model`` on labelled rows. ``name`` says which fit this is, should it fail."""
    targets, seed = data.targets, child_seed(seed, "model")
    if isinstance(model, Deep):
        with blaming(name), own_random_state(seed):
            return EstimatorFit([_fit_network(model, data, seed)], name)
    together = all(target.task == "regression" and target.labelled.all() for target in targets)
    if together and getattr(getattr(_tags(model), "target_tags", None), "multi_output", not hasattr(model, "fit")):
        shares = [data]
    else:
        shares = [replace(data, targets=[target]) for target in targets]
        shares = [share if share.labelled.all() else share.take(np.flatnonzero(share.labelled)) for share in shares]
    with blaming(name):
        return EstimatorFit([_fit_part(model, share, seed, one_thread) for share in shares], name)


def labels_for_network(data: Dataset) -> Values:
    if (first := data.targets[0]).task == "classification":
        return first.as_given()
    return data.outputs if len(data.targets) > 1 else first.values


def _fit_network(model: Deep, data: Dataset, seed: int) -> Part:
    target = data.targets[0]
    classify = target.task == "classification"
    if data.params or (classify and len(data.targets) > 1):
        raise InputError(
            "A network takes one column of classes or several of numbers, and no fit_params. See askwise.Deep."
        )
    network = copy.copy(model)
    network.seed = seed
    network.fit(data.X, labels_for_network(data), data.weights, target.classes if classify else None)
    return Part(network, data.targets, np.arange(target.width), target.classes)


def _fit_part(model: Any, data: Dataset, seed: int, one_thread: bool) -> Part:
    target = data.targets[0]
    present = np.unique(target.values).astype(int) if target.task == "classification" else np.zeros(2, dtype=int)
    if len(data) == 0 or len(present) == 1:
        # Most classifiers refuse a single class, and there is nothing for them to learn from it.
        return Part(None, data.targets, present, present)
    names, y = _labels(model, data.targets, present)
    params = data.params.fixed | data.params.by_row
    with own_random_state(seed):
        if not hasattr(model, "fit"):
            fitted = _snapshot(model(data.X, y, **params, **_row_arguments(model, model, data)))
        else:
            fitted = fresh_copy(model, seed, one_thread)
            fitted.fit(data.X, y, **params, **_row_arguments(fitted, fitted.fit, data))
    if not (hasattr(fitted, "predict") or callable(fitted)):
        raise InputError(f"The training function returned a {type(fitted).__name__}, which cannot predict.")
    return Part(fitted, data.targets, present, names)


def _labels(model: Any, targets: list[Observations], present: Any) -> tuple[Any, Any]:
    """Return the names by which the model knows the classes present, and its y."""
    first = targets[0]
    if first.task == "regression":
        needs_columns = not getattr(getattr(_tags(model), "target_tags", None), "single_output", True)
        y = np.column_stack([target.values for target in targets])
        return present, y if len(targets) > 1 or needs_columns else y[:, 0]
    if any(kind.__module__.startswith("xgboost") for kind in type(_last_step(model)[1]).__mro__):
        # XGBoost takes only classes numbered from 0 without gaps.
        return np.arange(len(present)), np.searchsorted(present, first.values)
    return first.classes[present], first.as_given()


def _row_arguments(model: Any, fit: Any, data: Dataset) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    prefix, last = _last_step(model)
    # Weights that the user gave must count or fail. Those from error bars are only offered.
    if data.weights is not None and (
        data.targets[0].weight is not None or "sample_weight" in inspect.signature(getattr(last, "fit", fit)).parameters
    ):
        arguments[f"{prefix}sample_weight"] = data.weights
    if data.groups is not None:
        splits_by_group = "Group" in type(getattr(model, "cv", None)).__name__
        if splits_by_group or "groups" in inspect.signature(fit).parameters:
            arguments["groups"] = data.groups
    return arguments


def _last_step(model: Any) -> tuple[str, Any]:
    """Return the final estimator of a pipeline, and the prefix that routes a fit parameter to it."""
    if not isinstance(getattr(model, "steps", None), list):
        return "", model
    name, step = model.steps[-1]
    prefix, last = _last_step(step)
    return f"{name}__{prefix}", last


def _tags(model: Any) -> Any:
    return model.__sklearn_tags__() if hasattr(model, "__sklearn_tags__") else None


def _snapshot(fitted: Any) -> Any:
    """Copy what a training function returns, since it may refit that very object when next called."""
    with contextlib.suppress(TypeError, RuntimeError):
        return copy.deepcopy(fitted)
    return fitted
