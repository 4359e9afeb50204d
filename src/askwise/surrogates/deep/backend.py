"""What askwise needs of a network, whichever library it is from."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

from askwise.core.types import Array, Floats, Mask, Rows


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


class Backend(Protocol):
    """A private copy of a network. Its *scores* are numbers, or logits with a column for each class."""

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


def is_keras(model: object) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(model, keras.Model)


def is_torch(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module) and not is_keras(model)
