"""A compiled Keras 3 model as a backend. It trains with its own loss and optimiser, on any Keras backend."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.types import Array, Floats, Mask, Rows
from askwise.io.frames import as_values
from askwise.io.rows import count_rows, take_rows
from askwise.surrogates.deep import keras_copies, keras_losses
from askwise.surrogates.deep.backend import Labels, Schedule, shuffled

_BATCH_ROWS = 512
_PLAIN_ENDS = keras.activations.linear, keras.activations.softmax, keras.activations.sigmoid


class KerasBackend:
    def __init__(self, model: Any, threads: int) -> None:
        if not model.compiled:
            raise InputError(
                "Compile the Keras model first, so that askwise can train it with your loss and optimiser."
            )
        self.module, self._threads = keras_copies.copy_of(model), threads
        self.looks_up = any(isinstance(layer, keras.layers.Embedding) for layer in _layers(model))

    def __getstate__(self) -> dict[str, Any]:
        return {"module": keras_copies.pickled(self.module), "_threads": self._threads, "looks_up": self.looks_up}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, module=keras_copies.unpickled(state["module"]))

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    @property
    def size(self) -> int:
        return int(sum(np.prod(weights.shape) for weights in self.module.trainable_weights))

    def copy(self) -> Self:
        return type(self)(self.module, self._threads)

    def reset(self) -> None:
        for layer in _layers(self.module):
            inner = {id(weights) for part in _layers(layer)[1:] for weights in part.weights}
            for weights in (own for own in layer.trainable_weights if id(own) not in inner):
                draw = getattr(layer, f"{weights.name.removesuffix('_kernel')}_initializer", None)
                weights.assign(draw(weights.shape, weights.dtype) if callable(draw) else shuffled(weights.numpy()))

    def state(self) -> list[Any]:
        return [np.array(values) for values in self.module.get_weights()]

    def load(self, state: list[Any]) -> None:
        self.module.set_weights([np.array(values) for values in state])

    def scores(self, rows: Rows, classify: bool) -> Array:
        outputs = self._predict(self.module, rows)
        if not classify:
            return outputs
        is_in_range = outputs.min() >= 0 and outputs.max() <= 1
        are_probabilities = is_in_range and not keras_losses.takes_logits(self.module, outputs.shape[1])
        if outputs.shape[1] == 1:
            outputs = np.hstack([(1 - outputs) * are_probabilities, outputs])
        return np.log(outputs + 1e-30) if are_probabilities else outputs

    def is_scale_free(self, rows: Rows) -> bool:
        width, last = self._predict(self.module, _first(rows)).shape[1], self.module
        while getattr(last, "layers", None):
            last = last.layers[-1]
        # Only a graph has its layers in the order in which they run.
        is_graph = isinstance(self.module, keras.Sequential | keras.Function)
        end = getattr(last, "activation", keras.activations.linear)
        is_bounded = is_graph and (isinstance(last, keras.layers.ReLU) or end is not keras.activations.linear)
        return not (is_bounded or keras_losses.depends_on_level(self.module, width))

    def embed(self, rows: Rows) -> Floats:
        self._outputs(self.module, _first(rows))
        return self._predict(self._trunk or self.module, rows)

    def dense_layers(self, rows: Rows, classify: bool, directions: Floats) -> list[tuple[Array, Array]]:
        """Only the last layer, whose slopes need no gradient and so are the same on every Keras backend."""
        inputs = self.embed(rows)
        if self._trunk is None:
            return []
        return [(inputs, directions[:, -self.module.layers[-1].units :].astype(np.float32))]

    def train(self, rows: Rows, goal: Labels, schedule: Schedule, seed: int) -> None:
        labels, batches = self._labels(rows, goal), schedule.batches(goal.weights[None], seed)[:, 0]
        # Left to shuffle the rows, TensorFlow would draw from a generator of its own.
        pairs = (
            (_arrays(take_rows(rows, batch)), keras.tree.map_structure(lambda part, at=batch: part[at], labels))
            for batch in batches
        )
        with self._working():
            self.module.fit(pairs, steps_per_epoch=len(batches), shuffle=False, verbose=0)

    def run_training(self, train: Callable[..., Any], rows: Rows, labels: Any, options: dict[str, Any]) -> None:
        """The function may return another model, whose layers may have adapted to other rows."""
        with self._working():
            if isinstance(result := train(self.module, _arrays(rows), labels, **options), keras.Model):
                self.module = result if result is self.module else keras_copies.copy_of(result)
        vars(self).pop("_trunk", None)

    def step(self, rows: Rows, goal: Labels, rate: float) -> None:
        with self._working():
            self.module.train_on_batch(_arrays(rows), self._labels(rows, goal))

    def train_stacked(self, rows: Rows, goal: Labels, shares: Mask, schedule: Schedule, seed: int) -> None:
        return None

    def _labels(self, rows: Rows, goal: Labels) -> Any:
        """Return the labels in the shapes of the model's outputs, or as its loss takes classes."""
        if np.isnan(goal.values).any():
            raise InputError("A Keras model needs every target on every labelled row.")
        outputs = self._outputs(self.module, _first(rows))
        parts = keras.tree.flatten(outputs)
        if goal.classify and len(parts) > 1:
            raise InputError(f"For classes, a Keras model must have one output, and this one has {len(parts)}.")
        if goal.classify and parts[0].size > 1:
            labels = [keras_losses.class_labels(self.module, goal.values.astype(int), parts[0].size)]
        else:
            columns = np.split(goal.values.astype(np.float32), np.cumsum([own.size for own in parts])[:-1], axis=-1)
            labels = [own.reshape(-1, *part.shape[1:]) for own, part in zip(columns, parts, strict=True)]
        if isinstance(outputs, Mapping):
            return dict(zip(sorted(outputs), labels, strict=True))
        return tuple(labels) if len(labels) > 1 else labels[0]

    @cached_property
    def _trunk(self) -> Any:
        """The built model up to its last layer, if that is a plain dense one which gives all the outputs."""
        last = self.module.layers[-1] if self.module.layers else None
        if not isinstance(last, keras.layers.Dense) or last.activation not in _PLAIN_ENDS:
            return None
        try:
            inputs = self.module.inputs[0] if isinstance(self.module, keras.Sequential) else self.module.input
            is_whole = len(self.module.outputs) == 1 and len(last.input.shape) == 2
            return keras.Model(inputs, last.input) if is_whole else None
        except (AttributeError, ValueError, TypeError):
            return None  # a subclassed model has no graph to cut

    def _outputs(self, model: Any, rows: Rows) -> Any:
        with self._working():
            return model.predict_on_batch(_arrays(rows))

    def _predict(self, model: Any, rows: Rows) -> Floats:
        blocks = []
        for part in chunks(count_rows(rows), _BATCH_ROWS):
            heads = keras.tree.flatten(self._outputs(model, take_rows(rows, np.arange(part.start, part.stop))))
            blocks.append(np.hstack([own.reshape(len(own), -1) for own in heads]))
        outputs = np.concatenate(blocks)
        return outputs if outputs.dtype == np.float64 else outputs.astype(np.float32)

    def _working(self) -> AbstractContextManager[None]:
        if keras.backend.backend() != "torch":
            return nullcontext()
        from askwise.core.torch_threads import own_threads

        return own_threads(self._threads)


def _layers(layer: Any) -> list[Any]:
    """Return a layer, and then all that are in it."""
    return list(layer._flatten_layers())


def _first(rows: Rows) -> Rows:
    return take_rows(rows, np.arange(1))


def _arrays(rows: Rows) -> Any:
    if isinstance(rows, Mapping):
        return {name: _arrays(part) for name, part in rows.items()}
    values = rows.toarray() if sparse.issparse(rows) else as_values(rows)
    # Only TensorFlow has tensors of text, and it does not make them of NumPy's objects.
    is_text = values.dtype == object and keras.backend.backend() == "tensorflow"
    return keras.ops.convert_to_tensor(values.tolist()) if is_text else values
