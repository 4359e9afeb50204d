"""G-optimal picks with look-ahead: each row leaves the largest variance in the pool as small as any could."""

import numpy as np

from askwise.core.types import Array, Floats
from askwise.design.arrays import diagonal_blocks, namespace, on_host, times
from askwise.design.conditioned import Conditioned, Step
from askwise.design.covariance import Covariance
from askwise.design.greedy import Candidates


def whitening(blocks: Array, noise: Array) -> Array:
    """Return each row's W with ``W'W = inverse(block + diag(noise))``."""
    xp, total = namespace(blocks), blocks + diagonal_blocks(noise)
    return 1 / xp.sqrt(xp.abs(total)) if total.shape[1] == 1 else xp.linalg.inv(xp.linalg.cholesky(total))


class GOptimal:
    """Exact without a rows x rows matrix.

    The largest variance left among a few watched rows is a lower bound for each candidate. The candidate
    with the lowest bound is tried on the whole pool, and the row that proves it wrong joins the watched.
    """

    def __init__(self, conditioned: Conditioned, candidates: Candidates) -> None:
        self._conditioned, self._candidates = conditioned, candidates
        self._counts = on_host(conditioned.weights) > 0

    def propose(self) -> int:
        look = _LookAhead(self._conditioned.current())
        rows, bounds = np.arange(len(self._counts)), np.zeros(len(self._counts))
        worst = int(np.where(self._counts, look.variance, 0).argmax())
        watched = set()
        while worst not in watched:
            watched.add(worst)
            bounds = np.maximum(bounds, look.left_at(worst))
            best = self._candidates.best(rows, -bounds)
            worst = int(np.where(self._counts, look.left_by(best), -np.inf).argmax())
        return best

    def update(self, step: Step) -> None:
        """Nothing is carried from one pick to the next."""


class _LookAhead:
    def __init__(self, covariance: Covariance) -> None:
        self._xp, self._covariance = namespace(covariance.blocks), covariance
        self.variance = on_host(covariance.variance())
        own = covariance.blocks @ covariance.blocks.mT
        self._whitening = whitening(own, covariance.noise + covariance.residual)

    def left_at(self, row: int) -> Floats:
        """Return the variance left at ``row`` by a label at each candidate."""
        removed = self._xp.sum((self._whitening @ self._column(row)) ** 2, axis=(1, 2))
        return np.asarray(self.variance[row] - on_host(removed))

    def left_by(self, row: int) -> Floats:
        """Return the variance left at each row by a label at ``row``."""
        removed = self._xp.sum(times(self._column(row), self._whitening[row].mT) ** 2, axis=(1, 2))
        return np.asarray(self.variance - on_host(removed))

    def _column(self, row: int) -> Array:
        blocks, residual = self._covariance.blocks, self._covariance.residual
        column = times(blocks, blocks[row].mT)
        column[row] += diagonal_blocks(residual[row][None, :])[0]
        return column
