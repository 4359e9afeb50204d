"""Algorithm 2: what is left of a covariance as rows are labelled, kept in rank x rank matrices."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from askwise.core.types import Array, Positions
from askwise.design.arrays import double, like, namespace, on_host, times
from askwise.design.covariance import Covariance

# Keeps a noiseless label on a row with no variance from dividing by zero.
_NOISE_FLOOR = 1e-12


@dataclass(frozen=True)
class Update:
    """One output's label: ``M -= u u'`` and ``M A M -= u w' + w u'``."""

    u: Array
    w: Array


@dataclass(frozen=True)
class Step:
    """One row's label, and the weighted variance that it removed."""

    row: int
    updates: list[Update]
    gain: float
    own_gain: float


class Conditioned:
    """``V = F M F' + diag(residual)`` with ``M = H H'``, beside ``A = F' diag(weights) F``.

    A label also shrinks its own row's residual, and that row of F with it, by the share of the label's
    private variance that is noise. ``current`` applies that; rows not yet labelled never need it.
    """

    def __init__(self, covariance: Covariance, weights: Array | None = None) -> None:
        self.covariance = covariance
        self.xp = xp = namespace(covariance.blocks)
        self.A = covariance.gram(weights)
        self.H = like(np.eye(covariance.rank), self.A)
        self.weights = xp.broadcast_to(like(1.0, self.A), (len(covariance),)) if weights is None else weights
        self.has_residual = bool(xp.any(covariance.residual > 0))
        self.variance = float(xp.linalg.trace(self.A))
        if self.has_residual:
            self.variance += float(xp.sum(self.weights[:, None] * covariance.residual))
        self.total_weight = float(xp.sum(self.weights))
        self.scale = self.variance / self.total_weight or 1.0
        self.noise_floor = _NOISE_FLOOR * self.scale
        self._shrinkage: dict[int, Array] = {}

    def observe(self, row: int) -> Step:
        """Condition on a label at ``row``, one output after another. The label's value plays no part."""
        xp, covariance = self.xp, self.covariance
        block, residual = double(covariance.blocks[row]), covariance.residual[row]
        private = covariance.noise[row] + self.noise_floor + residual
        shrinkage = 1 - residual / private
        weight = float(self.weights[row])
        before = block @ self.H
        own_before = float(xp.sum(before * before) + xp.sum(residual))

        updates, gain = [], 0.0
        for output in range(covariance.outputs):
            d, noise, kept = block[output], float(private[output]), float(shrinkage[output])
            g = d @ self.H
            total = noise + float(g @ g)
            u = self.H @ g / sqrt(total)
            Au = self.A @ u
            removed = float(u @ Au)
            lost_weight = weight * (1 - kept**2)
            w = self.H @ (Au @ self.H) - (removed - lost_weight * noise**2 / total) / 2 * u
            updates.append(Update(u, w))
            # The square root of I - g g' / total; the paper's form applies the update twice.
            self.H -= u[:, None] * (g / (sqrt(total) + sqrt(noise)))
            gain += removed
            if kept < 1:
                self.A -= (lost_weight * d)[:, None] * d
                gain += lost_weight * (total - noise) * noise / total
                gain += weight * float(residual[output]) * (1 - kept)

        after = shrinkage[:, None] * (block @ self.H)
        own_after = float(xp.sum(after * after) + xp.sum(shrinkage * residual))
        self._shrinkage[row] = shrinkage
        self.variance = max(self.variance - gain, 0.0)
        return Step(row, updates, gain, min(max(weight * (own_before - own_after), 0.0), gain))

    def current(self, rows: Positions | None = None) -> Covariance:
        """Return the covariance that is left, at these rows or at all."""
        rows = np.arange(len(self.covariance)) if rows is None else rows
        shrinkage = np.ones((len(rows), self.covariance.outputs))
        for place in np.flatnonzero(np.isin(rows, list(self._shrinkage))):
            shrinkage[place] = on_host(self._shrinkage[int(rows[place])])
        part, kept = self.covariance.take(rows), like(shrinkage, self.H)
        factor = times(double(part.blocks), self.H) * kept[:, :, None]
        return Covariance(factor, part.noise + self.noise_floor, part.residual * kept)
