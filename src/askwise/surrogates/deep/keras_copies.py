"""Exact copies of a Keras model.

Keras copies a model by building it again from its configuration. That loses what layers have adapted to, and fails
on a custom loss, a Lambda layer or a subclass. Here a model is copied attribute by attribute, as other objects are.
"""

import io
import pickle
from types import FunctionType
from typing import Any

import cloudpickle
import keras

from askwise.core.errors import InputError

_PARTS = keras.Operation, keras.Loss, keras.Metric
# What a model remembers of its last run. The functions are compiled again when next needed.
_TRANSIENT = {"train_function", "test_function", "predict_function", "history", "_eval_epoch_iterator", "_jax_state"}


def copy_of(model: Any) -> Any:
    """The copy has its own weights, and an optimiser that has taken no step."""
    shared: list[Any] = []
    try:
        return unpickled(pickled(model, shared), shared)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"This Keras model cannot be copied ({' '.join(str(error).split())[:200]}). "
            "Pass a function train(X, y) that builds, trains and returns it."
        ) from error


def pickled(model: Any, shared: list[Any] | None = None) -> bytes:
    """For a copy in this process, code and vocabularies are put in ``shared`` instead."""
    (pickler := _Pickler(file := io.BytesIO(), shared)).dump(model)
    for part in pickler.parts:  # which grows; taking one at a time keeps a deep graph from exhausting the stack
        pickler.dump(_attributes(part))
    return file.getvalue()


def unpickled(data: bytes, shared: list[Any] | None = None) -> Any:
    model = (unpickler := _Unpickler(io.BytesIO(data), shared or [])).load()
    for part in unpickler.parts:
        vars(part).update(unpickler.load())
    for part in unpickler.parts:
        _renew_ids(part)
    return model


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, shared: list[Any] | None) -> None:
        super().__init__(file)
        self.parts: list[Any] = []
        self._places: dict[int, int] = {}
        self._shared = shared

    def persistent_id(self, part: Any) -> tuple[int, type | None] | None:
        # A closure is copied, since it may refer to the model. TensorFlow's lookup tables cannot be.
        is_code = isinstance(part, type) or (isinstance(part, FunctionType) and not part.__closure__)
        is_lookup = isinstance(part, keras.layers.StringLookup | keras.layers.IntegerLookup)
        if self._shared is not None and (is_code or is_lookup):
            self._shared.append(part)
            return len(self._shared) - 1, None
        if is_lookup or not isinstance(part, _PARTS):
            return None
        if self._places.setdefault(id(part), len(self.parts)) == len(self.parts):
            self.parts.append(part)
        return self._places[id(part)], type(part)

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, keras.Optimizer):
            return type(part).from_config, (_settings(part),)
        if type(part).__name__ == "DynamicBackend":  # of preprocessing layers
            return type(part), (part.name,)
        if type(part).__module__ == "keras.src.utils.tracking" and isinstance(part, list | dict | set):
            return type(part), (dict(part) if isinstance(part, dict) else list(part),), vars(part)
        return super().reducer_override(part)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self.parts: list[Any] = []
        self._shared = shared

    def persistent_load(self, key: tuple[int, type | None]) -> Any:
        place, kind = key
        if kind is None:
            return self._shared[place]
        if place == len(self.parts):
            self.parts.append(object.__new__(kind))
        return self.parts[place]


def _settings(optimiser: Any) -> dict[str, Any]:
    """A schedule for the learning rate is kept as it is, since one of the user's own may have no configuration."""
    if not callable(schedule := vars(optimiser).get("_learning_rate")):
        return dict(optimiser.get_config())
    vars(plain := object.__new__(type(optimiser))).update(vars(optimiser), _learning_rate=1.0)
    return dict(plain.get_config(), learning_rate=schedule)


def _attributes(part: Any) -> dict[str, Any]:
    """TensorFlow's own list of what to checkpoint is left out, since it holds the compiled functions."""
    own = {name: value for name, value in vars(part).items() if not name.startswith("_self_")}
    return own | dict.fromkeys(_TRANSIENT & set(own))


def _renew_ids(part: Any) -> None:
    """Keras notes a layer's contents and a graph's nodes by their addresses."""
    if tracker := vars(part).get("_tracker"):
        tracker.stored_ids = {name: set(map(id, store)) for name, (_, store) in tracker.config.items()}
    if "_nodes" in vars(part):
        vars(part)["_nodes"] = keras.Function(part._inputs_struct, part._outputs_struct)._nodes
