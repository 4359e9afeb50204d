"""Every half of a ridge or least-squares model from one pass over the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import chunks, map_threads
from askwise.core.types import Floats, Mask, Positions, Rows
from askwise.data.dataset import Dataset
from askwise.design.arrays import softmax
from askwise.io.frames import as_numbers, named_columns

_MAX_STATISTICS = 50_000_000
_CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class LinearRefits:
    centre: Floats
    slopes: Floats  # fits x outputs x columns
    offsets: Floats  # fits x outputs
    names: list[str]
    classify: bool

    def __call__(self, rows: Rows) -> Floats:
        X = as_numbers(rows)
        if X is None or X.shape[1] != len(self.centre) or not np.isfinite(X).all():
            raise InputError(f"This linear model needs {len(self.centre):,} columns of finite numbers.")
        if self.names and list(named_columns(rows) or self.names) != self.names:
            raise InputError("These rows must have the same columns, in the same order, as those fitted on.")
        scores = self.slopes.reshape(-1, X.shape[1]) @ (X - self.centre).T + self.offsets.reshape(-1, 1)
        scores = scores.reshape(*self.offsets.shape, len(X)).mT
        # Two classes share one score, which here is split between them.
        return softmax(scores / (1 + (scores.shape[2] == 2))) if self.classify else scores


def refit_ridge(model: Any, data: Dataset, weights: Floats, shards: Positions, keep: Mask) -> LinearRefits | None:
    """Sum the shards' cross-products for each fit. Return None for a model that must be fitted plainly."""
    from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

    classify = type(model) is RidgeClassifier
    if type(model) not in (Ridge, RidgeClassifier, LinearRegression) or model.positive:
        return None
    alpha, X = getattr(model, "alpha", 0.0), as_numbers(data.X)
    if X is None or np.ndim(alpha) or getattr(model, "class_weight", None) or (classify and len(data.targets) > 1):
        return None
    Y = 2 * data.outputs - 1 if classify else data.outputs
    width = X.shape[1]
    if width > len(X) or len(keep) * width**2 > _MAX_STATISTICS:
        return None

    # Centring first keeps the digits that a large offset would take from the cross-products.
    sample = slice(None, None, len(X) // 256 + 1)
    x_centre, y_centre = (part[sample].mean(axis=0) * model.fit_intercept for part in (X, Y))
    order = np.argsort(shards.astype(np.int16), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(shards))[:-1])

    def cross_products(rows: Positions) -> Floats:
        block = np.empty((len(rows), width + Y.shape[1] + 1))
        np.subtract(X[rows], x_centre, out=block[:, :width])
        block[:, width:-1], block[:, -1] = Y[rows] - y_centre, 1
        if data.weights is not None:
            block *= np.sqrt(weights[rows, None])
        with np.errstate(all="ignore"):
            return block.T @ block

    def of_shards(part: slice) -> Floats:
        return np.stack([cross_products(rows) for rows in members[part]])

    statistics = np.concatenate(map_threads(of_shards, chunks(len(members), _CHUNK_VALUES * len(members) // X.size)))
    if not np.isfinite(statistics).all():
        return None
    totals = np.tensordot(keep.astype(float), statistics, axes=1)
    sums = totals[:, -1, :-1] * model.fit_intercept
    means = sums / totals[:, -1, -1:]
    moments = totals[:, :width, :-1] - sums[:, :width, None] * means[:, None, :]
    normal = moments[:, :, :width] + alpha * np.eye(width)
    if not _well_posed(normal, alpha):
        return None
    slopes = np.linalg.solve(normal, moments[:, :, width:]).mT
    offsets = y_centre + means[:, width:] - np.vecdot(slopes, means[:, None, :width])
    if classify:
        offsets[keep[:, shards] @ data.outputs == 0] = -1e6
    return LinearRefits(x_centre, slopes.copy(), offsets, list(named_columns(data.X) or ()), classify)


def _well_posed(normal: Floats, alpha: float) -> bool:
    """Normal equations square the condition number, so collinear columns are left to the model's own solver."""
    diagonal = np.linalg.diagonal(normal)
    if alpha > 1e-8 * diagonal.max():
        return True
    try:
        return bool(np.all(np.linalg.diagonal(np.linalg.cholesky(normal)) ** 2 > 1e-8 * diagonal))
    except np.linalg.LinAlgError:
        return False
