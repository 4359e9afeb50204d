"""Turning ``--model`` into a model."""

import inspect
from typing import Any

from askwise.core.errors import InputError, require_choice
from askwise.core.importing import import_object
from askwise.surrogates.deep.estimator import as_estimator
from askwise.surrogates.named import NAMES, OnFeatures
from askwise.surrogates.own.fit import check_model


def load_model(name: str) -> Any:
    """Return a built-in model's name, or import ``module:object``."""
    if ":" not in name:
        require_choice("model", name, (*NAMES, "module:object"))
        return name
    model = import_object(name, "model")
    try:
        model = model() if inspect.isclass(model) else model
    except Exception as error:
        raise InputError(f"Cannot load the model {name!r}: {type(error).__name__}: {error}") from error
    check_model(model := as_estimator(model))
    return OnFeatures.of(model)
