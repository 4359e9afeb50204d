"""Narrowing a wide or sparse matrix to what small-data models can use."""

from typing import Any

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Positions

MAX_WIDTH = 160
_COMPONENTS = 64
_MAX_TELLING_COLUMNS = 32


class Reduction:
    """Leading principal components, beside the single columns that clearly track the labels."""

    def __init__(self, sample: Any, labelled: Any, outputs: Floats, components: int = _COMPONENTS) -> None:
        from sklearn.utils.extmath import randomized_svd

        self._used = np.unique(sample.indices) if sparse.issparse(sample) else slice(None)
        used = sample[:, self._used]
        if not sparse.issparse(used):
            used = used - used.mean(axis=0)
        rank = min(components, *used.shape)
        self._axes = randomized_svd(used, rank, n_iter=3, random_state=0)[2].T if rank else np.zeros((0, 1))
        self._telling = _telling_columns(labelled, outputs)

        projected, width = self._project(sample), self._axes.shape[1]
        self._mean, spread = projected.mean(axis=0), projected.std(axis=0)
        # The components keep their relative sizes, and share one source.
        spread[:width] = np.linalg.norm(spread[:width]) / 3
        self._spread = np.where(spread > 0, spread, 1)
        self.sources: Positions = np.append(np.zeros(width, dtype=np.intp), 1 + np.arange(len(self._telling)))

    def __call__(self, matrix: Any) -> Floats:
        return np.asarray(5 * np.tanh((self._project(matrix) - self._mean) / self._spread / 5), dtype=np.float32)

    def _project(self, matrix: Any) -> Floats:
        telling = matrix[:, self._telling]
        return np.hstack(
            [matrix[:, self._used] @ self._axes, telling.toarray() if sparse.issparse(telling) else telling]
        )


def _telling_columns(matrix: Any, outputs: Floats) -> Positions:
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
