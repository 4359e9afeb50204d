"""The forms in which the filter can hold P. Each starts as the identity, and takes vectors x weights."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from askwise.core.errors import TooLargeError
from askwise.core.types import Array, Positions
from askwise.design.arrays import double, like, namespace
from askwise.design.blas import subtract_projection
from askwise.io.records import Stated
from askwise.surrogates.kalman.delayed import MOST_INFLATION, Delayed, appended, shrunk

GROUPINGS = ("layer", "node", "output-node", "weight")
FORMS = ("auto", "exact", *GROUPINGS, "low-rank")
_MOST_RANK = 32


class BlockDiagonal(Stated):
    """Only weights of one group covary. With no groups, P is exact."""

    FIELDS = ("members", "stacks")

    def __init__(self, weights: Array, groups: Positions | None = None) -> None:
        self.members: list[Array] = []
        self.stacks = [Delayed(1, weights.shape[0], weights)] if groups is None else []
        if groups is not None:
            order = np.argsort(groups, kind="stable")
            sizes = np.bincount(groups)[groups[order]]
            for size in np.unique(sizes).tolist():
                members = order[sizes == size].reshape(-1, size)
                self.members.append(like(members, weights, namespace(weights).int64))
                self.stacks.append(Delayed(len(members), size, weights))

    def times(self, vectors: Array) -> Array:
        return self._each(Delayed.times, vectors)

    def root_times(self, vectors: Array) -> Array:
        """Multiply by an L with ``L'L = P``."""
        return self._each(Delayed.root_times, vectors)

    def subtract(self, vectors: Array) -> None:
        for stack, part in zip(self.stacks, self._split(vectors), strict=True):
            stack.subtract(part)

    def inflate(self, factor: float) -> None:
        for stack in self.stacks:
            stack.inflate(factor)

    def _split(self, vectors: Array) -> list[Array]:
        xp = namespace(vectors)
        if not self.members:
            return [vectors[None]]
        parts = (xp.take(vectors, xp.reshape(members, (-1,)), axis=1) for members in self.members)
        shaped = (xp.reshape(part, (-1, *members.shape)) for part, members in zip(parts, self.members, strict=True))
        return [xp.permute_dims(part, (1, 0, 2)) for part in shaped]

    def _each(self, product: Callable[[Delayed, Array], Array], vectors: Array) -> Array:
        xp, parts = namespace(vectors), list(map(product, self.stacks, self._split(vectors)))
        if not self.members:
            return parts[0][0]
        result = xp.empty_like(vectors)
        for members, part in zip(self.members, parts, strict=True):
            result[:, members] = xp.permute_dims(part, (1, 0, 2))
        return result


class LowRank(Stated):
    """``P = D (I - U'U) D``, whose inverse is diagonal plus low rank.

    When U is twice its rank, the weaker half of its information moves to the diagonal.
    """

    FIELDS = ("rank", "count", "D", "U")

    def __init__(self, weights: Array, rank: int) -> None:
        xp = namespace(weights)
        self.rank, self.count, self.D = rank, 0, xp.ones_like(weights)
        self.U = xp.empty((1, 0, weights.shape[0]), dtype=weights.dtype, device=weights.device)

    def state(self) -> dict[str, Any]:
        return super().state() | {"U": self.U[:, : self.count]}

    def times(self, vectors: Array) -> Array:
        scaled = (vectors * self.D)[None]
        subtract_projection(product := scaled * 1, scaled, self.U[:, : self.count])
        return product[0] * self.D

    def root_times(self, vectors: Array) -> Array:
        return shrunk(vectors[None], self.U[:, : self.count])[0] * self.D

    def subtract(self, vectors: Array) -> None:
        self.U = appended(self.U, self.count, (vectors / self.D)[None])
        self.count += vectors.shape[0]
        if self.count >= 2 * self.rank:
            self._truncate()

    def inflate(self, factor: float) -> None:
        self.D = namespace(self.D).clip(self.D * factor**0.5, None, MOST_INFLATION**0.5)

    def _truncate(self) -> None:
        xp, U = namespace(self.D), self.U[0, : self.count]
        squares, turn = xp.linalg.eigh(double(U @ U.mT))
        left = xp.clip(1 - squares, 64 * xp.finfo(U.dtype).eps, None)
        # In rising order of strength, the rows Z with inverse(I - U'U) = I + Z'Z.
        Z = like((turn / xp.sqrt(left)).mT, U) @ U
        weak, strong = Z[: -self.rank], Z[-self.rank :]
        weak *= weak
        shrinkage = 1 / xp.sqrt(1 + xp.sum(weak, axis=0))
        self.D, self.count = self.D * shrinkage, self.rank
        strong *= shrinkage
        squares, turn = xp.linalg.eigh(double(strong @ strong.mT))
        self.U[0, : self.rank] = like((turn / xp.sqrt(1 + xp.abs(squares))).mT, U) @ strong


Form: TypeAlias = BlockDiagonal | LowRank


def make_form(
    names: Sequence[str], weights: Array, groups: Callable[[str], Positions], memory: float
) -> tuple[str, Form]:
    """Return the first of the named forms that fits in ``memory`` bytes, and its name."""
    count, width = weights.shape[0], namespace(weights).finfo(weights.dtype).bits // 8
    for name in names:
        if name == "low-rank":
            # U and its copies in a truncation come to about eight times the rank.
            return name, LowRank(weights, max(min(int(memory / (8 * width * count)), _MOST_RANK), 1))
        members = None if name == "exact" else groups(name)
        needed = width * (count**2 if members is None else float(np.sum(np.bincount(members).astype(float) ** 2)))
        if needed <= memory:
            return name, BlockDiagonal(weights, members)
    raise TooLargeError(
        f"For {count:,} weights, the form {name!r} of P takes {needed / 1e6:,.0f} MB, and memory_mb is "
        f"{memory / 1e6:,.0f}. Raise that, or choose form='low-rank'."
    )


def group_weights(grouping: str, layers: Positions, nodes: Positions) -> Positions:
    """Number the groups of a decoupled filter, given each weight's layer and its node within that layer."""
    if grouping == "weight":
        return np.arange(len(layers))
    if grouping != "node":
        nodes = nodes * (grouping == "output-node") * (layers == layers.max())
    return np.unique(layers * (nodes.max() + 1) + nodes, return_inverse=True)[1]
