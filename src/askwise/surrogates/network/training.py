"""Training a stack of built-in networks with AdamW, each member on its own share of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.design.arrays import softmax
from askwise.io.records import Storable
from askwise.surrogates.network.layers import Network, Trace
from askwise.surrogates.training_set import saturation

_RATE = 0.015
_DECAY = 0.5
# Input scales move fast and decay, which is how a network drops the columns that do not matter.
_SCALE_RATE, _SCALE_DECAY = 8.0, 1.0
_CHECKS = 16


@dataclass(frozen=True)
class Plan:
    hidden: tuple[int, ...]
    steps: int
    batch: int

    @classmethod
    def for_rows(cls, rows: int, classify: bool) -> "Plan":
        """Let the work grow more slowly than the rows."""
        growth = max(rows / 500, 1.0)
        width = 48 if growth < 4 else 64
        steps = 320 if classify else 640
        return cls((width,) * (2 if classify else 3), int(steps * growth**0.45), int(32 * growth**0.4))


@dataclass(frozen=True, eq=False)
class Stack(Storable):
    """Trained networks."""

    network: Network
    input_scales: Floats
    limits: tuple[float, float]
    classify: bool

    @classmethod
    def fit(
        cls,
        X: Floats,
        Y: Floats,
        row_weights: Floats,
        seeds: list[int],
        plan: Plan,
        classify: bool,
        input_scales: Floats | float = 1.0,
        loss: Callable[[Self], float] | None = None,
    ) -> Self:
        """``row_weights`` is members x rows, and a member never sees a row of weight zero."""
        network, draws = Network([X.shape[1], *plan.hidden, Y.shape[1]], len(row_weights)), []
        for member, (weights, seed) in enumerate(zip(row_weights, seeds, strict=True)):
            rng = generator(seed, "network")
            network.initialise(member, rng)
            draws.append(draw_rows(weights, plan.steps * plan.batch, rng).reshape(plan.steps, plan.batch))
        limits = (-np.inf, np.inf) if classify else saturation(Y)
        stack = cls(network, np.asarray(input_scales, dtype=np.float32), limits, classify)
        stack._train(X * stack.input_scales, Y.astype(np.float32), np.stack(draws, axis=1), loss)
        return stack

    def __call__(self, X: Floats) -> Floats:
        """Return members x rows x outputs, as probabilities for classes."""
        rows = chunks(X.shape[-2], 2_048 // len(self.network.weights))
        scores = np.concatenate([self.network.forward(X[..., part, :] * self.input_scales) for part in rows], axis=1)
        return softmax(scores) if self.classify else np.clip(scores, *self.limits)

    def _train(self, X: Floats, Y: Floats, batches: Positions, loss: Callable[[Self], float] | None) -> None:
        network, steps = self.network, len(batches)
        gradient = Network(network.sizes, len(network.weights))
        weights, slopes = network.weights, gradient.weights
        momentum, power, change = np.zeros((3, *weights.shape), dtype=np.float32)
        rates, decay = _rates_and_decay(network)
        best_loss, best = np.inf, weights
        for step, rows in enumerate(batches, start=1):
            trace = Trace()
            network.backward(trace, self._errors(network.forward(X[rows], trace), Y[rows]), gradient)
            # Adam, with the constant factors of its averages moved into the step size.
            momentum *= 0.9
            momentum += slopes
            slopes *= slopes
            slopes += 1e-12
            power *= 0.95
            power += slopes
            np.divide(momentum, np.sqrt(power, out=change), out=change)
            rate = _RATE * min(step / (0.05 * steps), (1 - (step - 1) / steps) / 0.95)
            change *= rates * (rate * 0.1 / (1 - 0.9**step) * ((1 - 0.95**step) / 0.05) ** 0.5)
            weights *= 1 - rate * decay
            weights -= change
            if loss and (steps - step) % (steps // _CHECKS) == 0 and (now := loss(self)) < best_loss:
                best_loss, best = now, weights.copy()
        weights[:] = best

    def _errors(self, scores: Floats, Y: Floats) -> Floats:
        if self.classify:
            return softmax(scores) - Y
        errors, (low, high) = scores - Y, self.limits
        if np.isfinite(low) or np.isfinite(high):
            # A label at an assay's limit says only that the value is at least that far out.
            errors[((low >= Y) & (errors < 0)) | ((high <= Y) & (errors > 0))] = 0
        return errors


def _rates_and_decay(network: Network) -> tuple[Floats, Floats]:
    rates, decay = Network(network.sizes, 1), Network(network.sizes, 1)
    rates.weights[:], rates.scales[:], decay.scales[:] = 1, _SCALE_RATE, _SCALE_DECAY
    for matrix in decay.matrices:
        matrix[:] = _DECAY
    return rates.weights, decay.weights


def draw_rows(weights: Floats, count: int, rng: np.random.Generator) -> Positions:
    """Draw rows in shuffled epochs, each row as often as its weight asks."""
    rows = np.flatnonzero(weights)
    if np.ptp(weights[rows]):
        return rng.choice(rows, count, p=weights[rows] / weights[rows].sum())
    return rng.permuted(np.tile(rows, (count // len(rows) + 1, 1)), axis=1).ravel()[:count]
