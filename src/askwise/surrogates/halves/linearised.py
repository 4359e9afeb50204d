"""Half-sample contrasts of a network with no refits.

A fit on some shards is taken as one Newton step from the full fit: the inverse curvature times the gradient of the
shards left out. The curvature of each dense layer is the Kronecker product of the second moments of its inputs and
of its slopes, so one pair of eigenvector bases solves for every shard. Other layers are held fixed.
"""

from dataclasses import dataclass

import numpy as np

from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Array, Floats, Positions, Rows
from askwise.design.arrays import double, like, namespace, on_host, softmax
from askwise.io.rows import count_rows, take_rows
from askwise.surrogates.deep.backend import Labels
from askwise.surrogates.deep.estimator import Deep

_CHUNK_ROWS = 4_096
_CURVATURE_ROWS = 2_048
_INPUT_AXES, _SLOPE_AXES = 96, 48
_DAMPING = 0.03
# Classes whose probabilities multiply to less than this can hardly move.
_SURE = 1e-3


@dataclass(eq=False)
class _Layer:
    input_axes: Array
    slope_axes: Array
    curvature: Array  # input axes x slope axes
    steps: Array = None  # shards x input axes x slope axes

    @classmethod
    def of(cls, inputs: Array, slopes: Array, rows: float) -> "_Layer":
        """``inputs`` come weighted so that their mean square, like the slopes', stands for one row."""
        (input_sizes, input_axes), (slope_sizes, slope_axes) = _axes(inputs, _INPUT_AXES), _axes(slopes, _SLOPE_AXES)
        return cls(input_axes, slope_axes, rows * input_sizes[:, None] * slope_sizes)

    def project(self, inputs: Array, slopes: Array) -> tuple[Array, Array]:
        return inputs @ self.input_axes[:-1] + self.input_axes[-1], slopes @ self.slope_axes


class Linearised:
    """Maps rows to fits x rows x outputs, as refits would. For classes, only the two likeliest trade probability."""

    def __init__(self, full: Deep, rows: Rows, goal: Labels, shards: Positions, keep: Array, seed: int) -> None:
        self._full, self._classify = full, goal.classify
        scores = on_host(full.backend.scores(rows, goal.classify)).astype(float)
        if goal.classify:
            probabilities = softmax(scores)
            errors = (goal.values[:, None] == np.arange(scores.shape[1])) - probabilities
            information = 1 - np.vecdot(probabilities, probabilities)
        else:
            errors, information = np.nan_to_num(goal.values - scores), np.ones(len(scores))
        self._layers = self._curvature(rows, scores, information * goal.weights, seed)
        self._gather_gradients(rows, errors * goal.weights[:, None], shards, keep.shape[1])
        # Without its share of the rows, a fit's curvature is that much less.
        self._mixing = (keep / keep.mean(axis=1, keepdims=True) - 1).astype(np.float32)

    def __call__(self, rows: Rows) -> Array:
        scores = self._full.backend.scores(rows, self._classify)
        xp, outputs = namespace(scores), self._full.from_scores(scores)
        fits = xp.zeros((len(self._mixing), *outputs.shape), dtype=outputs.dtype, device=outputs.device) + outputs
        if not self._classify:
            for place, unit in enumerate(np.eye(scores.shape[1])):
                shifts = self._shifts(rows, np.arange(len(scores)), np.tile(unit, (len(scores), 1)))
                fits[:, :, place] += like(shifts, fits) * float(np.broadcast_to(self._full.stretch, unit.shape)[place])
            return fits
        probabilities, each = on_host(outputs), np.arange(outputs.shape[1])
        first, second = np.argsort(-probabilities, axis=1, kind="stable")[:, :2].T[:, :, None] == each
        high, low = np.vecdot(probabilities, first), np.vecdot(probabilities, second)
        moving = np.flatnonzero(high * low > _SURE * np.max(high * low))
        trade = 1.0 * first[moving] - second[moving]
        shifts = self._shifts(rows, moving, trade @ (self._full.columns_[:, None] == np.arange(scores.shape[1])))
        total, lead = like((high + low)[moving], fits), like(np.log(high[moving] / low[moving]), fits)
        gained = total * (xp.tanh((lead + shifts) / 2) - xp.tanh(lead / 2)) / 2
        fits[:, like(moving, fits, xp.int64)] += gained[:, :, None] * like(trade, fits)
        return fits

    def _dense(self, rows: Rows, places: Positions, directions: Floats) -> list[tuple[Array, Array]]:
        return self._full.backend.dense_layers(take_rows(rows, places), self._classify, directions)

    def _curvature(self, rows: Rows, scores: Floats, information: Floats, seed: int) -> list[_Layer]:
        """Sample rows by their information, each with a random direction whose covariance is its curvature."""
        rng, information = generator(seed, "curvature"), information + 1e-30
        places = rng.choice(len(scores), _CURVATURE_ROWS, p=information / information.sum())
        directions = rng.choice([-1.0, 1.0], (len(places), scores.shape[1]))
        if self._classify:
            probabilities = softmax(scores[places])
            directions *= np.sqrt(probabilities)
            directions -= probabilities * directions.sum(axis=1, keepdims=True)
            directions /= np.sqrt(1 - np.vecdot(probabilities, probabilities) + 1e-30)[:, None]
        layers = []
        for inputs, slopes in self._dense(rows, places, directions):
            with_bias = namespace(inputs).concat([inputs, namespace(inputs).ones_like(inputs[:, :1])], axis=1)
            layers.append(_Layer.of(with_bias, slopes, float(information.sum())))
        return layers

    def _gather_gradients(self, rows: Rows, errors: Floats, shards: Positions, count: int) -> None:
        sizes = np.abs(errors).sum(axis=1)
        order = np.argsort(shards, kind="stable")
        order = order[sizes[order] >= _SURE * sizes.mean()]
        xp = namespace(self._layers[0].curvature)
        for layer in self._layers:
            layer.steps = xp.zeros((count, *layer.curvature.shape), dtype=xp.float32, device=layer.curvature.device)
        for part in chunks(len(order), _CHUNK_ROWS):
            places = order[part]
            ends = np.searchsorted(shards[places], np.arange(count + 1)).tolist()
            for layer, pair in zip(self._layers, self._dense(rows, places, errors[places]), strict=True):
                inputs, slopes = layer.project(*pair)
                for shard in np.unique(shards[places]).tolist():
                    own = slice(ends[shard], ends[shard + 1])
                    layer.steps[shard] += inputs[own].mT @ slopes[own]
        damping = _DAMPING * np.mean([float(xp.mean(layer.curvature)) for layer in self._layers]) + 1e-30
        for layer in self._layers:
            # Each layer's step alone would correct the whole error, so they share it.
            layer.steps /= (layer.curvature + damping) * len(self._layers)

    def _shifts(self, rows: Rows, places: Positions, directions: Floats) -> Array:
        """Return fits x rows: how far each fit moves the scores along each row's direction."""
        parts = []
        for part in chunks(len(places), _CHUNK_ROWS // 4):
            by_shard: Array = 0
            for layer, pair in zip(self._layers, self._dense(rows, places[part], directions[part]), strict=True):
                inputs, slopes = layer.project(*pair)
                xp = namespace(inputs)
                by_shard = (
                    by_shard
                    + xp.reshape(inputs[:, :, None] * slopes[:, None, :], (len(inputs), -1))
                    @ xp.reshape(layer.steps, (len(layer.steps), -1)).mT
                )
            parts.append(like(self._mixing, by_shard) @ by_shard.mT)
        return namespace(parts[0]).concat(parts, axis=1)


def can_linearise(full: Deep, rows: Rows, classify: bool) -> bool:
    first = take_rows(rows, np.arange(min(count_rows(rows), 1)))
    return bool(full.backend.dense_layers(first, classify, np.ones((1, full.width(rows, classify)))))


def _axes(values: Array, most: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues of the mean of ``v v'``, and their vectors."""
    xp = namespace(values)
    if values.shape[1] > 3 * most:
        # Two power steps from the first rows find the leading subspace at a small part of the cost.
        basis = xp.linalg.qr(values.mT @ (values @ values[: most + 16].mT))[0]
        sizes, vectors = _axes(values @ basis, most)
        return sizes, basis @ vectors
    sizes, vectors = xp.linalg.eigh(double(values.mT @ values) / len(values))
    return like(xp.abs(sizes[-most:]), values), like(vectors[:, -most:], values)
