"""Covariances whose updates wait in a list: ``P = growth * (base - U'U)``, which is exact."""

from typing import Any, Self

import numpy as np

from askwise.core.types import Array
from askwise.design.arrays import double, like, namespace
from askwise.design.blas import MOST_WAITING, complete, subtract_gram, subtract_projection, symmetric_product, whole
from askwise.io.records import Stated

# Forgetting inflates the directions that no row visits. Past this many times the prior they are pulled back.
MOST_INFLATION = 128.0
_PULLED_BACK_TO = 8.0


class Delayed(Stated):
    """A stack of blocks of one size, each the identity at first. Vectors are groups x vectors x size.

    No square matrix exists until the list is long enough to cost more than one.
    """

    FIELDS = ("base", "growth", "count", "U")

    def __init__(self, groups: int, size: int, model: Array) -> None:
        self.base: Array | None = None
        self.growth, self.count = 1.0, 0
        self.U = namespace(model).empty((groups, 0, size), dtype=model.dtype, device=model.device)

    def state(self) -> dict[str, Any]:
        return super().state() | {"U": self.U[:, : self.count]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        complete(state["base"])
        return super().from_state(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        complete(self.base)

    def times(self, vectors: Array) -> Array:
        product = vectors * 1 if self.base is None else symmetric_product(vectors, self.base)
        subtract_projection(product, vectors, self.U[:, : self.count])
        return product * self.growth if self.growth != 1 else product

    def subtract(self, vectors: Array) -> None:
        """``P -= vectors' vectors``."""
        size, count = self.U.shape[2], self.count + vectors.shape[1]
        self.U = appended(self.U, self.count, vectors / self.growth**0.5)
        self.count = count
        if count > (size // 3 if self.base is None and size > 1_000 else min(size // 16, MOST_WAITING)):
            self._fold()

    def inflate(self, factor: float) -> None:
        self.growth *= factor
        # The difference loses a digit for each one that the growth gains.
        if self.growth >= (2 if self.base is not None else _PULLED_BACK_TO):
            self._fold()

    def root_times(self, vectors: Array) -> Array:
        """Multiply by an L with ``L'L = P``."""
        if self.base is None:
            return shrunk(vectors, self.U[:, : self.count]) * self.growth**0.5
        xp, U = namespace(self.base), double(self.U[:, : self.count])
        lower = xp.linalg.cholesky(self.growth * (double(whole(self.base)) - U.mT @ U))
        return vectors @ like(lower, vectors).mT

    def _fold(self) -> None:
        xp, (groups, _, size) = namespace(self.U), self.U.shape
        diagonal = slice(None), slice(None, None, size + 1)
        waiting = self.U[:, : self.count]
        if self.base is None:
            self.base = xp.zeros((groups, size, size), dtype=self.U.dtype, device=self.U.device)
            xp.reshape(self.base, (groups, -1))[diagonal] = 1
            self.U = xp.empty_like(self.U[:, :0])
        variances = xp.reshape(self.base, (groups, -1))[diagonal]
        # A margin the size of the rounding errors keeps P positive.
        variances *= 1 + float(xp.finfo(self.U.dtype).eps) * size**0.5
        subtract_gram(self.base, waiting, self.growth)
        was_inflated, self.growth, self.count = self.growth > 1, 1.0, 0
        if was_inflated and float(xp.max(variances)) > MOST_INFLATION:
            # This adds a little of the prior's information, which changes only the inflated directions.
            P = whole(self.base)
            self.base[...] = xp.linalg.solve(like(np.eye(size), P) + P / _PULLED_BACK_TO, P)
            self.base[...] = (self.base + self.base.mT) / 2


def appended(U: Array, count: int, vectors: Array) -> Array:
    """Write ``vectors`` after the first ``count`` of U, in a larger array if need be."""
    xp, end = namespace(U), count + vectors.shape[1]
    if end > U.shape[1]:
        larger = xp.empty((U.shape[0], end + count, U.shape[2]), dtype=U.dtype, device=U.device)
        larger[:, :count] = U[:, :count]
        U = larger
    U[:, count:end] = vectors
    return U


def shrunk(vectors: Array, U: Array) -> Array:
    """Multiply by the symmetric square root of ``I - U'U``."""
    if U.shape[1] == 0:
        return vectors
    xp = namespace(U)
    squares, turn = xp.linalg.eigh(double(U @ U.mT))
    middle = (turn / (1 + xp.sqrt(xp.clip(1 - squares, 0, None)))[:, None, :]) @ turn.mT
    return vectors - (vectors @ U.mT) @ like(middle, U) @ U
