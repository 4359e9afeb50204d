"""The built-in network. Many members run at once, as one stacked tensor of weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from askwise.core.types import Floats
from askwise.io.records import Storable


@dataclass
class Trace:
    """What a forward pass keeps for the backward one."""

    inputs: list[Floats] = field(default_factory=list)
    slopes: list[Floats] = field(default_factory=list)


class Network(Storable):
    """A learned scale for each input, hidden layers of SiLU units, and linear outputs.

    ``weights`` is members x weights; ``scales``, ``matrices`` and ``biases`` are views into it.
    """

    def __init__(self, sizes: Sequence[int], members: int, dtype: DTypeLike = np.float32) -> None:
        self.sizes = tuple(sizes)
        shapes = [(1, sizes[0]), *pairwise(sizes), *((1, size) for size in sizes[1:])]
        ends = list(accumulate((rows * columns for rows, columns in shapes), initial=0))
        self.weights: Floats = np.zeros((members, ends[-1]), dtype=dtype)
        parts = [self.weights[:, start:end] for start, end in pairwise(ends)]
        views = [part.reshape(members, *shape) for part, shape in zip(parts, shapes, strict=True)]
        self.scales, self.matrices, self.biases = views[0], views[1 : len(sizes)], views[len(sizes) :]

    def state(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "weights": self.weights}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        sizes, weights = state["sizes"], state["weights"]
        if weights.shape[1] < max(map(math.prod, pairwise(sizes))):
            raise ValueError("a network has too few weights")
        network = cls(sizes, len(weights), weights.dtype.name)
        network.weights[:] = weights
        return network

    def __reduce__(self) -> tuple[object, ...]:
        # A copy must be rebuilt, or its views would no longer share memory with its weights.
        return self.from_state, (self.state(),)

    def initialise(self, member: int, rng: np.random.Generator) -> None:
        self.scales[member] = 1
        for matrix in self.matrices:
            matrix[member] = rng.normal(0, 1.6 / matrix.shape[1] ** 0.5, matrix.shape[1:])
        self.matrices[-1][member] *= 0.1
        for bias in self.biases[:-1]:
            bias[member] = rng.normal(0, 1, bias.shape[1:])

    def forward(self, X: Floats, trace: Trace | None = None) -> Floats:
        """Map rows x inputs, or members x rows x inputs, to members x rows x outputs."""
        values = X * self.scales
        if trace is not None:
            trace.inputs += [X, values]
        for matrix, bias in zip(self.matrices[:-1], self.biases, strict=False):
            half = values @ matrix
            half += bias
            half *= 0.5
            # SiLU(z) = z/2 (1 + tanh(z/2)), and tanh is much the fastest way to a sigmoid in NumPy.
            gate = np.tanh(half)
            gate += 1
            values = np.multiply(half, gate, out=half)
            if trace is not None:
                gate *= 0.5
                slope = 1 - gate
                slope *= values
                slope += gate
                trace.inputs.append(values)
                trace.slopes.append(slope)
        return np.asarray(values @ self.matrices[-1] + self.biases[-1])

    def backward(self, trace: Trace, signal: Floats, gradient: "Network") -> None:
        """Write into ``gradient`` the derivative of ``sum(signal * outputs)`` by each member's weights."""
        ones = np.ones((1, signal.shape[1]), dtype=signal.dtype)
        # For one row the products are outer ones, at which matmul is slow.
        product = np.multiply if signal.shape[1] == 1 else np.matmul
        for layer in reversed(range(len(self.matrices))):
            product(trace.inputs[layer + 1].mT, signal, out=gradient.matrices[layer])
            product(ones, signal, out=gradient.biases[layer])
            matrix = self.matrices[layer].mT
            signal = signal * matrix if signal.shape[2] == 1 else signal @ matrix
            signal *= trace.slopes[layer - 1] if layer else trace.inputs[0]
        product(ones, signal, out=gradient.scales)
