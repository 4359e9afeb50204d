"""The built-in network, as the filter needs it."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Array, Floats, Positions
from askwise.io.records import Stated
from askwise.surrogates.network.layers import Network, Trace

# Up to here double precision costs little, and lets noise-free labels be fitted closely.
MOST_DOUBLE_WEIGHTS = 1_500


class Differentiable(Protocol):
    @property
    def weights(self) -> Array:
        """One vector, which the filter changes in place."""

    def outputs(self, X: Any) -> Floats:
        """Return rows x outputs, before any softmax."""

    def jacobian(self, X: Any, directions: Floats) -> Array:
        """Return, for each row, the derivative of ``outputs @ direction`` by the weights."""

    def places(self) -> tuple[Positions, Positions]:
        """Return each weight's layer, and its node within that layer."""

    def widened(self, outputs: int) -> Self:
        """Return the same network with at least this many outputs."""


class BuiltIn(Stated):
    """The network's input scales are not learned, so the weights are just its matrices and biases."""

    FIELDS = ("network",)

    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        count = int(np.dot(np.add(sizes[:-1], 1), sizes[1:]))
        self.network = Network(sizes, 1, np.float64 if count <= MOST_DOUBLE_WEIGHTS else np.float32)
        self.network.initialise(0, generator(seed, "network"))
        if len(sizes) == 2:
            self.weights[:] = 0

    @property
    def weights(self) -> Floats:
        return self.network.weights[0, self.network.sizes[0] :]

    def scale_inputs(self, factor: float) -> None:
        self.network.scales[:] = factor

    def outputs(self, X: Floats) -> Floats:
        return np.asarray(self.network.forward(X.astype(self.weights.dtype, copy=False))[0], dtype=float)

    def jacobian(self, X: Floats, directions: Floats) -> Floats:
        # Each row runs as a member of its own, and so gets a gradient of its own.
        sizes, kind, trace = self.network.sizes, self.weights.dtype, Trace()
        gradient = Network(sizes, len(X), kind)
        self.network.forward(X.astype(kind, copy=False)[:, None], trace)
        self.network.backward(trace, directions.astype(kind)[:, None], gradient)
        return gradient.weights[:, sizes[0] :]

    def places(self) -> tuple[Positions, Positions]:
        marks = Network(self.network.sizes, 2)
        for layer, parts in enumerate(zip(marks.matrices, marks.biases, strict=True)):
            for part in parts:
                part[0], part[1] = layer, np.arange(part.shape[2])
        layers, nodes = marks.weights[:, marks.sizes[0] :].astype(np.intp)
        return layers, nodes

    def widened(self, outputs: int) -> "BuiltIn":
        old = self.network
        wider = BuiltIn([*old.sizes[:-1], outputs], 0)
        wider.weights[:] = 0
        for new, part in zip(wider.network.matrices + wider.network.biases, old.matrices + old.biases, strict=True):
            new[..., : part.shape[2]] = part
        return wider
