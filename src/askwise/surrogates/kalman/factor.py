"""P as a covariance of predictions, from which batches are picked."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from askwise.core.errors import require_count
from askwise.core.seeds import generator
from askwise.core.types import Array, Floats
from askwise.design.arrays import like, namespace
from askwise.design.covariance import Covariance
from askwise.surrogates.kalman.trainer import Trainer

_BASIS_VALUES = 2**26


def prediction_covariance(trainer: Trainer, parts: Iterable[Floats], rank: int) -> Covariance:
    """The factor is ``J L`` with ``L L' = P``, or a sketch of that in a basis which the seed fixes.

    One numeric target keeps its units, and several are in standard units. For classes the output is the gap
    between the two likeliest scores, weighted by how fast it moves their probabilities.
    """
    require_count("rank", rank)
    weights = trainer.network.weights
    xp, count = namespace(weights), len(weights)
    rank = min(rank, max(_BASIS_VALUES // count, 16))
    if count <= rank:
        basis = np.eye(count, dtype=np.float32)
    else:
        basis = generator(trainer.settings.seed, "sketch").standard_normal((rank, count), np.float32) / rank**0.5
    root = trainer.filter.form.root_times(like(basis, weights)).mT * trainer.filter.prior**0.5

    def factor(X: Floats, directions: Floats) -> Array:
        rows = trainer.jacobian_chunks(len(X))
        return xp.concat([trainer.jacobian(X[part], directions[part]) @ root for part in rows])

    if trainer.settings.classify:
        factors, noises = [], []
        for X in parts:
            directions, slope = _top_gaps(trainer.predict(X))
            factors.append(factor(X, directions * slope[:, None]))
            noises.append(slope)
        return Covariance(xp.concat(factors), np.concatenate(noises))
    unit = float(trainer.targets.spread[0]) if trainer.outputs == 1 else 1.0
    if trainer.outputs == 1 and trainer.scales.logarithmic:
        (scale,) = trainer.scales.scales
        sloped = [(X, unit * replace(scale, by_ratio=False).slope(trainer.modelled(X))) for X in parts]
        noise = np.concatenate([trainer.noise * slope[:, 0] ** 2 for _, slope in sloped])
        return Covariance(xp.concat([factor(*pair) for pair in sloped]), noise)
    outputs = np.eye(trainer.outputs) * unit
    blocks = xp.concat([xp.stack([factor(X, np.tile(own, (len(X), 1))) for own in outputs], axis=1) for X in parts])
    return Covariance(blocks[:, 0] if trainer.outputs == 1 else blocks, trainer.noise[None] * unit**2)


def _top_gaps(probabilities: Floats) -> tuple[Floats, Floats]:
    """Return the direction from the second likeliest class to the likeliest, and the product of their chances."""
    order = np.argsort(-probabilities, axis=1, kind="stable")
    first, second = (order[:, [place]] == np.arange(order.shape[1]) for place in (0, min(1, order.shape[1] - 1)))
    return 1.0 * first - second, np.vecdot(probabilities, first) * np.vecdot(probabilities, second) + 1e-9
