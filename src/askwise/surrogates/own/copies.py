"""Copies of the user's estimator with a seed, or held to one thread."""

import copy
from typing import Any


def fresh_copy(model: Any, seed: int, one_thread: bool) -> Any:
    """Copy a model without what it has learned."""
    from sklearn.base import clone

    return _changed(clone(model, safe=False), _seeds(model, seed) | (_thread_limits(model) if one_thread else {}))


def seeded_copy(model: Any, seed: int) -> Any:
    """Copy a model with all that it has learned, and give it a seed if it has none."""
    return _changed(copy.deepcopy(model), _seeds(model, seed))


def on_one_thread(fitted: Any) -> Any:
    limits = _thread_limits(fitted)
    return _changed(copy.deepcopy(fitted), limits) if limits else fitted


def _settings(model: Any) -> dict[str, Any]:
    return model.get_params() if hasattr(model, "get_params") and hasattr(model, "set_params") else {}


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
