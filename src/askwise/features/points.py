"""Rows as askwise's models see them: a narrow matrix, beside the wide descriptions of molecules, texts and the like."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from askwise.core.types import Floats
from askwise.io.rows import join_rows


@dataclass(frozen=True, eq=False)
class Block:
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
class Points:
    X: Floats
    blocks: tuple[Block, ...] = ()

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.X[rows], tuple(replace(block, values=block.values[rows]) for block in self.blocks))

    @staticmethod
    def join(parts: Sequence["Points"]) -> "Points":
        kinds = zip(*(part.blocks for part in parts), strict=True)
        blocks = (replace(same[0], values=join_rows([block.values for block in same])) for same in kinds)
        return Points(np.concatenate([part.X for part in parts]), tuple(blocks))
