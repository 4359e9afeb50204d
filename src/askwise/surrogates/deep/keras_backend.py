"""A compiled Keras 3 model as a backend. It trains with its own loss and optimiser, on any Keras backend."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import keras
import numpy as np
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.types import Array, Floats, Mask, Rows
from askwise.io.frames import as_values
from askwise.io.rows import count_rows, take_rows
from askwise.surrogates.deep.backend import Labels, Schedule

_BATCH_ROWS = 512
_PLAIN_ENDS = keras.activations.linear, keras.activations.softmax, keras.activations.sigmoid


class KerasBackend:
    def __init__(self, model: Any, threads: int) -> None:
        if not model.compiled:
            raise InputError(
                "Compile the Keras model first, so that askwise can train it with your loss and optimiser."
            )
        self._settings, self._threads = model.get_compile_config(), threads
        self._loss = str(self._settings["loss"]).lower().replace("_", "")
        self.module = self._untrained(model)
        self.looks_up = any(isinstance(layer, keras.layers.Embedding) for layer in model.layers)
        if model.built:
            self.module.set_weights(model.get_weights())

    @property
    def size(self) -> int:
        return int(sum(np.prod(weights.shape) for weights in self.module.trainable_weights))

    def copy(self) -> Self:
        return type(self)(self.module, self._threads)

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def reset(self) -> None:
        free = {id(weights) for weights in self.module.trainable_weights}
        pairs = zip(self.module.weights, self.state(), self._untrained(self.module).get_weights(), strict=True)
        self.load([new if id(weights) in free else old for weights, old, new in pairs])

    def state(self) -> list[Any]:
        return list(self.module.get_weights())

    def load(self, state: list[Any]) -> None:
        self.module.set_weights([np.array(values) for values in state])

    def scores(self, rows: Rows, classify: bool) -> Array:
        outputs = self._predict(self.module, rows)
        if not classify:
            return outputs
        are_probabilities = "'fromlogits': true" not in self._loss and outputs.min() >= 0 and outputs.max() <= 1
        if outputs.shape[1] == 1:
            outputs = np.hstack([(1 - outputs) * are_probabilities, outputs])
        return np.log(outputs + 1e-30) if are_probabilities else outputs

    def embed(self, rows: Rows) -> Floats:
        return self._predict(self._trunk(rows) or self.module, rows)

    def dense_layers(self, rows: Rows, classify: bool, directions: Floats) -> list[tuple[Array, Array]]:
        """Only the last layer, whose slopes need no gradient and so are the same on every Keras backend."""
        if (trunk := self._trunk(rows)) is None:
            return []
        return [(self._predict(trunk, rows), directions[:, -self.module.layers[-1].units :].astype(np.float32))]

    def train(self, rows: Rows, goal: Labels, schedule: Schedule, seed: int) -> None:
        def fit(model: Any, rows: Any, labels: Any) -> None:
            model.fit(rows, labels, schedule.batch, schedule.epochs, verbose=0, sample_weight=goal.weights)

        self.run_training(fit, rows, self._labels(rows, goal), {})

    def run_training(self, train: Callable[..., Any], rows: Rows, labels: Any, options: dict[str, Any]) -> None:
        with self._working():
            self.module.compile_from_config(self._settings)  # for an optimiser with no memory of other rows
            if isinstance(result := train(self.module, _arrays(rows), labels, **options), keras.Model):
                self.load(result.get_weights())

    def step(self, rows: Rows, goal: Labels, rate: float) -> None:
        with self._working():
            self.module.train_on_batch(_arrays(rows), self._labels(rows, goal))

    def train_stacked(self, rows: Rows, goal: Labels, shares: Mask, schedule: Schedule, seed: int) -> None:
        return None

    def _labels(self, rows: Rows, goal: Labels) -> Floats:
        """Return the labels in the form that the model's loss takes."""
        if np.isnan(goal.values).any():
            raise InputError("A Keras model needs every target on every labelled row.")
        if not goal.classify:
            return goal.values
        width = self._predict(self.module, take_rows(rows, np.arange(1))).shape[1]
        return goal.values[:, None] if "sparse" in self._loss or width == 1 else np.eye(width)[goal.values.astype(int)]

    def _untrained(self, model: Any) -> Any:
        twin = keras.models.clone_model(model)
        if model.built and not twin.built:
            twin.build_from_config(model.get_build_config())
        twin.compile_from_config(self._settings)
        return twin

    def _trunk(self, rows: Rows) -> Any:
        """Return the model up to its last layer, if that is a plain dense one."""
        self._predict(self.module, take_rows(rows, np.arange(1)))
        last = self.module.layers[-1]
        if not isinstance(last, keras.layers.Dense) or last.activation not in _PLAIN_ENDS:
            return None
        try:
            inputs = self.module.inputs[0] if isinstance(self.module, keras.Sequential) else self.module.input
            return keras.Model(inputs, last.input) if len(last.input.shape) == 2 else None
        except (AttributeError, ValueError, TypeError):
            return None  # a subclassed model has no graph to cut

    def _predict(self, model: Any, rows: Rows) -> Floats:
        parts = [np.arange(part.start, part.stop) for part in chunks(count_rows(rows), _BATCH_ROWS)]
        with self._working():
            outputs = np.concatenate([model.predict_on_batch(_arrays(take_rows(rows, part))) for part in parts])
        return np.asarray(outputs.reshape(len(outputs), -1))

    def _working(self) -> AbstractContextManager[None]:
        if keras.backend.backend() != "torch":
            return nullcontext()
        from askwise.core.torch_threads import own_threads

        return own_threads(self._threads)


def _arrays(rows: Rows) -> Any:
    if isinstance(rows, Mapping):
        return {name: _arrays(part) for name, part in rows.items()}
    return rows.toarray() if sparse.issparse(rows) else as_values(rows)
