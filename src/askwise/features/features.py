"""Rows as askwise's models see them: a narrow matrix, beside the wide descriptions of molecules, texts and the like."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Positions
from askwise.io.records import Storable
from askwise.io.rows import join_rows


@dataclass(frozen=True, eq=False)
class Block(Storable):
    """One description of a column. Counts are compared by Tanimoto, and other values by distance, typically one."""

    column: str
    name: str
    values: Any  # float32; dense, or a CSR array
    counts: bool = False

    @cached_property
    def squares(self) -> Floats:
        return np.asarray((self.values * self.values).sum(axis=1), dtype=np.float32)

    def products(self, other: "Block") -> Floats:
        """Return each row's dot product with each of ``other``."""
        if not sparse.issparse(self.values):
            return np.asarray(self.values @ other.values.T)
        places, transposed = other._packed
        own = self.values
        return np.asarray(
            sparse.csr_array((own.data, places[own.indices], own.indptr), (own.shape[0], len(transposed))) @ transposed
        )

    @cached_property
    def _packed(self) -> tuple[Any, Floats]:
        """The columns in use, made dense, and where each column is among them. The rest share a row of zeros."""
        used = np.unique(self.values.indices)
        places = np.full(self.values.shape[1], len(used), dtype=np.int32)
        places[used] = np.arange(len(used))
        own, shape = self.values, (self.values.shape[0], len(used) + 1)
        return places, sparse.csr_array((own.data, places[own.indices], own.indptr), shape).T.toarray(order="C")


@dataclass(frozen=True, eq=False)
class Features(Storable):
    X: Floats
    sources: Positions  # columns of X that share a source, as the flags of one category do, share a length scale
    blocks: tuple[Block, ...] = ()

    @classmethod
    def of(cls, X: Floats, blocks: tuple[Block, ...] = ()) -> Self:
        """Give each column a source of its own."""
        return cls(X, np.arange(X.shape[1]), blocks)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> "Features":
        blocks = (replace(block, values=block.values[rows]) for block in self.blocks)
        return Features(self.X[rows], self.sources, tuple(blocks))

    @property
    def size(self) -> int:
        """How many numbers are held."""
        return int(self.X.size + sum(block.values.size for block in self.blocks))

    @staticmethod
    def join(parts: Sequence["Features"]) -> "Features":
        kinds = zip(*(part.blocks for part in parts), strict=True)
        blocks = (replace(same[0], values=join_rows([block.values for block in same])) for same in kinds)
        return Features(join_rows([part.X for part in parts]), parts[0].sources, tuple(blocks))

    @staticmethod
    def side_by_side(parts: Sequence["Features"]) -> "Features":
        starts = np.cumsum([0, *(part.sources.max(initial=-1) + 1 for part in parts)])
        sources = np.concatenate([start + part.sources for start, part in zip(starts, parts, strict=False)])
        blocks = tuple(block for part in parts for block in part.blocks)
        return Features(np.hstack([part.X for part in parts]), sources, blocks)


def typical_distance(values: Any) -> float:
    """Return the root mean square distance between two rows."""
    mean = np.asarray(values.mean(axis=0))
    variance = (
        (values * values).sum() / values.shape[0] - mean @ mean if sparse.issparse(values) else values.var(axis=0).sum()
    )
    return float(np.sqrt(2 * max(variance, 0))) or 1.0


def split_columns(counts: Any, parts: int) -> list[Any]:
    width = counts.shape[1] // parts
    return [counts[:, start : start + width] for start in range(0, counts.shape[1], width)]
