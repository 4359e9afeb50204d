"""A kernel over the blocks of molecules, sequences and texts, with a weight for each that the labels decide."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from askwise.core.executor import chunks
from askwise.core.types import Floats, Mask
from askwise.features.features import Block, Features
from askwise.io.records import Storable
from askwise.surrogates.kernels.likelihood import with_noise
from askwise.surrogates.kernels.matern import invert, matern
from askwise.surrogates.training_set import TrainingSet

_LEARNING_ROWS = 640
# Two typical rows correlate by 0.86, 0.35 and 0.02 at these. The middle one serves in products.
_STRETCHES = (3.0, 1.0, 7.0)
_WEIGHT_SPREAD = 1.5
_NOISE_PRIOR = (-2.5, 1.5)
_LEAST_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Similarity(Storable):
    """A weight for each block of counts, three for any other block, and one for the product of several columns."""

    names: list[str]
    weights: Floats
    noise: float
    relevance: Floats
    variance: float = 1.0

    @classmethod
    def even(cls, features: Features) -> "Similarity":
        names = term_names(features)
        return cls(names, np.full(len(names), 1 / len(names)), 0.05, np.ones(features.X.shape[1]))

    def __call__(self, A: Features, B: Features) -> Floats:
        total = np.zeros((len(A), len(B)), dtype=np.float32)
        for weight, term in zip(self.weights[self.weights > 0].tolist(), _terms(A, B, self.weights > 0), strict=True):
            total += weight * term
        return total.astype(float)

    @property
    def shares(self) -> dict[str, float]:
        """The weight of each description."""
        return {name: float(self.weights[np.array(self.names) == name].sum()) for name in dict.fromkeys(self.names)}

    def inputs(self, features: Features) -> Features:
        return features

    def times(self, A: Features, B: Features, weights: Floats) -> Floats:
        # Small parts stay in the cache, but taking rows of sparse blocks has a cost of its own.
        return np.concatenate([self(A[rows], B) @ weights for rows in chunks(len(A), 2**19 // len(B))])


def term_names(features: Features) -> list[str]:
    names = [block.name for block in features.blocks for _ in range(1 if block.counts else len(_STRETCHES))]
    return names + ["interactions"] * (len({block.column for block in features.blocks}) > 1)


def _terms(A: Features, B: Features, wanted: Mask) -> Iterator[Floats]:
    has_product, place = term_names(A)[-1] == "interactions" and wanted[-1], 0
    factors: dict[str, Floats] = {}
    for first, second in zip(A.blocks, B.blocks, strict=True):
        own = wanted[place : (place := place + (1 if first.counts else len(_STRETCHES)))]
        is_factor = has_product and first.column not in factors
        if own.any() or is_factor:
            closeness = _compared(first, second)
            for stretch, is_wanted in zip(_STRETCHES, own, strict=False):
                if is_wanted or is_factor:
                    term = closeness if first.counts else matern(stretch * closeness, smooth=True)
                    factors.setdefault(first.column, term)
                    yield from [term] * bool(is_wanted)
    if has_product:
        yield np.prod(list(factors.values()), axis=0)


def _compared(first: Block, second: Block) -> Floats:
    """Return Tanimoto's similarity for counts, and else the distance."""
    products = first.products(second)
    apart = first.squares[:, None] + second.squares
    apart -= products
    if first.counts:
        # Two molecules too small for any feature are alike.
        return np.asarray((products + 1e-6) / (apart + 1e-6))
    apart -= products
    return np.asarray(np.sqrt(np.abs(apart, out=apart), out=apart))


def most_likely_similarity(training: TrainingSet) -> Similarity:
    training = training.head(_LEARNING_ROWS)
    start, Y = Similarity.even(training.features), training.Y - training.Y.mean(axis=0)
    terms = np.stack(list(_terms(training.features, training.features, start.weights > 0))).astype(np.float64)
    centre = np.append(np.log(start.weights), _NOISE_PRIOR[0])
    spread = np.append(np.full(len(terms), _WEIGHT_SPREAD), _NOISE_PRIOR[1])

    def negative_log_posterior(logs: Floats) -> tuple[float, Floats]:
        """Minus the log posterior, with the overall variance profiled out."""
        weights, noise = np.exp(logs[:-1]), float(np.exp(logs[-1]))
        inverse, log_determinant = invert(with_noise(np.tensordot(weights, terms, axes=1) + 1, noise + 1e-3, training))
        dual = inverse @ Y
        scale = np.vdot(dual, Y) / Y.size + 1e-12
        pull = Y.shape[1] * inverse - (dual / scale) @ dual.T
        slopes = np.append(
            weights * np.tensordot(terms, pull, axes=2), noise * np.sum(pull.diagonal() / training.weights)
        )
        value = Y.shape[1] * (len(Y) * np.log(scale) + log_determinant) + np.sum(((logs - centre) / spread) ** 2)
        return 5 * value / Y.size, 5 * (slopes + 2 * (logs - centre) / spread**2) / Y.size

    options = {"maxfun": 15, "ftol": 1e-4}
    found = np.exp(
        minimize(
            negative_log_posterior, centre, jac=True, method="L-BFGS-B", bounds=[(-9, 3)] * len(centre), options=options
        ).x
    )
    weights = np.where(found[:-1] > _LEAST_WEIGHT * found[:-1].sum(), found[:-1], 0)
    return replace(start, weights=weights / weights.sum(), noise=float(found[-1] / weights.sum()) + 1e-3)
