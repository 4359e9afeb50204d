"""The settings from which a table's stream is made, and which a resumed run must keep."""

from dataclasses import replace
from typing import Any

from askwise.core.errors import InputError
from askwise.stream.gate import Limits
from askwise.stream.stream import Stream
from askwise.surrogates.kalman.estimators import KalmanClassifier, KalmanRegressor
from askwise.surrogates.kalman.settings import Settings

LIMITS = ("budget", "tolerance", "max_calls", "bounds")
_MODEL = ("hidden", "update", "form", "forgetting")
_STREAM = ("criterion", "committee", "warmup", "level", "seed")
FIXED = (*_MODEL, *_STREAM, "task", "id", "ignore", "features")


def check_recipe(recipe: dict[str, Any]) -> None:
    """Refuse what can be refused before the task is known, and so before any label is paid for."""
    Settings.read(KalmanRegressor(**_some(recipe, _MODEL)).get_params(), classify=False)
    make_stream(recipe, recipe.get("task") or "classification")


def make_stream(recipe: dict[str, Any], task: str | None) -> Stream:
    kind = KalmanClassifier if task == "classification" else KalmanRegressor
    return Stream(kind(**_some(recipe, _MODEL)), **_some(recipe, (*LIMITS, *_STREAM)), task=task)


def resumed(stored: dict[str, Any], given: dict[str, Any], stream: Stream | None) -> dict[str, Any]:
    """Return the recipe to go on with. Limits may change, and the stream then follows them."""
    for name, value in _some(given, FIXED).items():
        if stream is not None and stored.get(name, 0 if name == "seed" else value if name == "task" else None) != value:
            began = f"with --{name} {stored[name]}" if name in stored else f"without --{name}"
            raise InputError(f"This state was started {began}. Leave the option out, or start another state file.")
    if stream is not None:
        limits: Limits = stream.gate.limits
        stream.gate.change(replace(limits, **_some(given, LIMITS)))
    return stored | given


def _some(recipe: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: recipe[name] for name in names if name in recipe}
