"""Copies of the user's estimator with a seed, or held to one thread."""

import copy
from contextlib import suppress
from typing import Any

from askwise.surrogates.deep.backend import is_torch

_NOT_CLONED = RuntimeError, TypeError, AttributeError


def fresh_copy(model: Any, seed: int, one_thread: bool) -> Any:
    """Copy a model without what it has learned."""
    return _changed(_unfitted(model), _seeds(model, seed) | (_thread_limits(model) if one_thread else {}))


def seeded_copy(model: Any, seed: int) -> Any:
    """Copy a model with all that it has learned, and give it a seed if it has none."""
    return _changed(_whole(model), _seeds(model, seed))


def on_one_thread(fitted: Any) -> Any:
    limits = _thread_limits(fitted)
    return _changed(copy.deepcopy(fitted), limits) if limits else fitted


def _unfitted(model: Any) -> Any:
    """scikit-learn's ``clone``, without its demand that a constructor keep the very objects that it is given."""
    from sklearn.base import clone

    with suppress(*_NOT_CLONED):
        return clone(model, safe=False)
    if type(model) in (list, tuple):
        return type(model)(map(_unfitted, model))
    if type(model) is dict:
        return {name: _unfitted(value) for name, value in model.items()}
    with suppress(*_NOT_CLONED):  # its parameters may not be its constructor's
        return type(model)(**_unfitted(model.get_params(deep=False)))
    return _whole(model)


def _whole(model: Any) -> Any:
    if not (modules := list(filter(is_torch, [model, *getattr(model, "__dict__", {}).values()]))):
        return copy.deepcopy(model)
    from askwise.surrogates.deep.torch_modules import deep_copy

    return deep_copy(model, *modules)


def _settings(model: Any) -> dict[str, Any]:
    with suppress(AttributeError):  # as from scikit-learn, when a constructor keeps an argument under another name
        return model.get_params() if hasattr(model, "set_params") else {}
    return {}


def _changed(model: Any, changes: dict[str, int]) -> Any:
    if changes:
        model.set_params(**changes)
    return model


def _seeds(model: Any, seed: int) -> dict[str, int]:
    settings = _settings(model).items()
    return {name: seed for name, value in settings if name.rsplit("__")[-1] == "random_state" and value is None}


def _thread_limits(model: Any) -> dict[str, int]:
    settings, limits = _settings(model), {}
    for name, value in settings.items():
        owner, _, key = name.rpartition("__")
        # None means one thread to scikit-learn, and every core to the boosting libraries.
        single = (1, None) if type(settings.get(owner, model)).__module__.startswith("sklearn") else (1,)
        if key == "n_jobs" and value not in single:
            limits[name] = 1
    return limits
