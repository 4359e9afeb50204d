"""Narrowing a wide or sparse matrix to what small-data models can use."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Positions
from askwise.io.records import Storable

MAX_WIDTH = 160
_COMPONENTS = 64
_MAX_TELLING_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Reduction(Storable):
    """Leading principal components, beside the single columns that clearly track the labels."""

    used: Positions | None  # the columns of a sparse matrix that are not empty
    axes: Floats
    telling: Positions
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, sample: Any, telling: Positions, components: int = _COMPONENTS) -> Self:
        from sklearn.utils.extmath import randomized_svd

        used = np.unique(sample.indices) if sparse.issparse(sample) else None
        values = sample - sample.mean(axis=0) if used is None else sample[:, used]
        rank = min(components, *values.shape)
        axes = randomized_svd(values, rank, n_iter=3, random_state=0)[2].T if rank else np.zeros((0, 1))
        projected, width = _projected(sample, used, axes, telling), axes.shape[1]
        spread = projected.std(axis=0)
        # The components keep their relative sizes, and share one source.
        spread[:width] = np.linalg.norm(spread[:width]) / 3
        return cls(used, axes, telling, projected.mean(axis=0), np.where(spread > 0, spread, 1))

    @classmethod
    def to_components(cls, sample: Any, components: int) -> Self:
        return cls.fit(sample[:2_000], np.zeros(0, dtype=np.intp), components)

    @property
    def sources(self) -> Positions:
        return np.append(np.zeros(self.axes.shape[1], dtype=np.intp), 1 + np.arange(len(self.telling)))

    def __call__(self, matrix: Any) -> Floats:
        projected = _projected(matrix, self.used, self.axes, self.telling)
        return np.asarray(5 * np.tanh((projected - self.mean) / self.spread / 5), dtype=np.float32)


def _projected(matrix: Any, used: Positions | None, axes: Floats, telling: Positions) -> Floats:
    if used is None:
        return np.hstack([matrix @ axes, matrix[:, telling]])
    return np.hstack([matrix[:, used] @ axes, matrix[:, telling].toarray()])


def telling_columns(matrix: Any, outputs: Floats) -> Positions:
    """Return columns whose correlation with an output is beyond what chance gives among so many."""
    count = len(outputs)
    if count < 3:
        return np.empty(0, dtype=np.intp)
    known = ~np.isnan(outputs)
    centred = np.where(known, outputs - np.nansum(outputs, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    squares = (matrix * matrix).sum(axis=0) - matrix.sum(axis=0) ** 2 / count
    scores = np.abs(matrix.T @ centred).max(axis=1) * np.sqrt(count / np.maximum(squares, 1e-6))
    best = np.argsort(-scores, kind="stable")[:_MAX_TELLING_COLUMNS]
    return np.sort(best[scores[best] > np.sqrt(2 * np.log(matrix.shape[1] * outputs.shape[1]))])
