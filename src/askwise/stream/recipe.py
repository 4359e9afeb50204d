"""The settings from which a table's stream is made, and which a resumed run must keep."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from askwise.core.errors import InputError
from askwise.core.options import Reading
from askwise.data.columns import Column
from askwise.stream.gate import Limits
from askwise.stream.options import Streaming
from askwise.stream.stream import Stream
from askwise.surrogates.kalman.estimators import KalmanClassifier, KalmanRegressor
from askwise.surrogates.kalman.settings import KalmanSettings

LIMITS = ("budget", "tolerance", "max_calls", "bounds")
_MODEL = ("hidden", "update", "form", "forgetting")
_STREAM = ("criterion", "committee", "warmup", "level", "seed")
FIXED = (*_MODEL, *_STREAM, "task", "id", "ignore", "features", "kinds", "encoder")


def recipe_of(streaming: Streaming, reading: Reading) -> dict[str, Any]:
    """Return the options that were given. Refuse what can be refused before any label is paid for."""
    options = _some(asdict(streaming) | asdict(reading), (*LIMITS, *FIXED))
    recipe = {name: value for name, value in options.items() if value not in (None, [], {})}
    KalmanSettings.read(KalmanRegressor(**_some(recipe, _MODEL)).get_params(), classify=False)
    make_stream(recipe, recipe.get("task") or "classification")
    return recipe


def make_stream(recipe: dict[str, Any], task: str | None, columns: Sequence[Column] = ()) -> Stream:
    kind = KalmanClassifier if task == "classification" else KalmanRegressor
    if kind is KalmanRegressor and {column.kind for column in columns if column.kind} == {"smiles"}:
        # At a stream's few hundred labels, a linear model of the descriptors predicts better than a network.
        recipe = {"hidden": ()} | recipe
    return Stream(kind(**_some(recipe, _MODEL)), **_some(recipe, (*LIMITS, *_STREAM)), task=task)


def resumed(stored: dict[str, Any], given: dict[str, Any], stream: Stream | None) -> dict[str, Any]:
    """Return the recipe to go on with. Limits may change, and the stream then follows them."""
    for name, value in _some(given, FIXED).items():
        if stream is not None and stored.get(name, 0 if name == "seed" else value if name == "task" else None) != value:
            flag = "--kind" if name == "kinds" else f"--{name}"
            began = f"with {flag} {stored[name]}" if name in stored else f"without {flag}"
            raise InputError(f"This state was started {began}. Leave the option out, or start another state file.")
    if stream is not None:
        limits: Limits = stream.gate.limits
        stream.gate.change(replace(limits, **_some(given, LIMITS)))
    return stored | given


def _some(recipe: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: recipe[name] for name in names if name in recipe}
