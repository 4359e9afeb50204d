"""What askwise needs of a network, whichever library it is from."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Array, Floats, Mask, Positions, Rows, Values
from askwise.surrogates.network.training import draw_rows


@dataclass(frozen=True, eq=False)
class Labels:
    """What a network's scores should be: classes by column, or numbers with NaN where there is none."""

    values: Floats
    classify: bool
    weights: Floats


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    rate: float

    def batches(self, row_weights: Floats, seed: int) -> Positions:
        """Return steps x members x batch. Each member draws rows as often as its weights ask."""
        rows = int(np.count_nonzero(row_weights, axis=1).mean())
        batch = min(self.batch, max(rows, 2))
        steps = self.epochs * -(-rows // batch)
        draws = [
            draw_rows(weights, steps * batch, generator(seed, "batches", at)) for at, weights in enumerate(row_weights)
        ]
        return np.stack([rows.reshape(steps, batch) for rows in draws], axis=1)


class Backend(Protocol):
    """A private copy of a network. Its *scores* are numbers, or logits with a column for each class."""

    module: Any
    looks_up: bool  # whether its inputs are places in an embedding

    @property
    def size(self) -> int:
        """How many weights training can change."""

    def copy(self) -> Self: ...

    def reset(self) -> None:
        """Draw new weights for the layers that are not frozen."""

    def state(self) -> list[Any]:
        """Return copies of every weight and running statistic, as NumPy arrays."""

    def load(self, state: list[Any]) -> None: ...

    def scores(self, rows: Rows, classify: bool) -> Array: ...

    def is_scale_free(self, rows: Rows) -> bool:
        """Say whether it can learn standardised numbers, which a bounded output or a Poisson loss cannot."""

    def embed(self, rows: Rows) -> Floats:
        """Return what the last dense layer receives, or else the outputs."""

    def dense_layers(self, rows: Rows, classify: bool, directions: Floats) -> list[tuple[Array, Array]]:
        """For some of the last dense layers, return the inputs, and each unit's slope along each row's direction."""

    def train(self, rows: Rows, goal: Labels, schedule: Schedule, seed: int) -> None: ...

    def run_training(self, train: Callable[..., Any], rows: Rows, labels: Any, options: dict[str, Any]) -> None:
        """Let the user's function train the network."""

    def step(self, rows: Rows, goal: Labels, rate: float) -> None:
        """Take one step of an optimiser that lives on between calls."""

    def train_stacked(self, rows: Rows, goal: Labels, shares: Mask, schedule: Schedule, seed: int) -> list[Any] | None:
        """Train a copy for each row of ``shares`` at once, and return their states; or None if that cannot be."""


def shuffled(weights: Values) -> Values:
    """Stand in for new weights where a layer cannot draw them: these are of the same size, and have learned nothing."""
    return generator(0, "reset").permutation(weights.ravel()).reshape(weights.shape)


def is_keras(model: object) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(model, keras.Model)


def is_pipeline(model: object) -> bool:
    """Recognise a Hugging Face pipeline, which holds a network and its tokenizer."""
    pipelines = sys.modules.get("transformers.pipelines.base")
    return pipelines is not None and isinstance(model, pipelines.Pipeline)


def is_pretrained(network: Any) -> bool:
    """Recognise a Hugging Face model that was loaded, which needs only fine-tuning even if its head is new."""
    return bool(getattr(getattr(network, "config", None), "name_or_path", ""))


def reads_texts(network: Any) -> bool:
    return getattr(network, "main_input_name", None) == "input_ids"


def class_names(network: Any) -> dict[int, str]:
    """Return the name of each column, which a Hugging Face classifier knows."""
    return getattr(getattr(network, "config", None), "id2label", None) or {}


def is_torch(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module) and not is_keras(model)
