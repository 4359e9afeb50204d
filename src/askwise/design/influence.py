"""The update in reverse: what the pool would lose if a labelled row were taken away."""

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Array
from askwise.design.arrays import double, like, namespace, times
from askwise.design.covariance import Covariance

# An estimated variance can reach the noise, which a true one never does once the row is labelled.
MAX_LEVERAGE = 0.95


def influence(labelled: Covariance, over: Covariance | None = None) -> Array:
    """Return how much the total variance of ``over``, or of the labelled rows, would rise without each row.

    Both covariances must come from one source, fitted with these rows. Only their factors count.
    """
    over = labelled if over is None else over
    if over.rank != labelled.rank:
        raise InputError(f"{labelled} and {over} differ in rank. Take both from one source.")
    xp, factor = namespace(labelled.blocks), double(labelled.blocks)
    floor = 1e-12 * float(xp.mean(factor**2)) + np.finfo(float).tiny
    whitened = factor / xp.sqrt(labelled.noise + floor)[:, :, None]
    leverage, axes = xp.linalg.eigh(whitened @ whitened.mT)
    # Scaling a direction back to the largest leverage allowed keeps the influence bounded.
    allowed = xp.clip(leverage, 0, MAX_LEVERAGE)
    shrink = MAX_LEVERAGE / xp.maximum(leverage, like(MAX_LEVERAGE, leverage))
    directions = axes.mT @ whitened
    reach = xp.linalg.vecdot(times(directions, over.gram()), directions)
    return xp.sum(shrink * reach / (1 - allowed), axis=1)
