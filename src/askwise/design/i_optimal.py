"""I-optimal picks: each row removes as much of the pool's total variance as any could.

A row with factor d gains ``d'MAMd / (s + d'Md)``. Both terms follow each pick through two matrix-vector
products. A large pool is scanned only now and then, and picks between scans come from a shortlist.
"""

import numpy as np

from askwise.core.executor import map_threads
from askwise.core.types import Array, Floats, Positions
from askwise.design.arrays import diagonal_blocks, flat, like, on_host, take, times
from askwise.design.conditioned import Conditioned, Step
from askwise.design.greedy import Candidates

SHORTLIST_ROWS = 4_096
SCOUT_ROWS = 256
# Picks from the lower half of the shortlist mean that rows outside it may be better still. One such pick is
# let pass for so many ranks, since a pick changes less, and a scan costs more, the higher the rank is.
RANKS_PER_DEEP_PICK = 48


class Gains:
    """The gains of a fixed set of rows, in units of the pool's mean variance."""

    def __init__(self, conditioned: Conditioned, rows: Positions | slice, basis: tuple[Array, Array]) -> None:
        def part(array: Array) -> Array:
            return array[rows] if isinstance(rows, slice) else take(array, rows)

        covariance, self.xp, self.scale = conditioned.covariance, conditioned.xp, conditioned.scale
        rotation, spectrum = basis
        self.factor = like(part(covariance.blocks), rotation)
        rotated = times(self.factor, rotation)
        if covariance.outputs == 1:
            rotated *= rotated
            self.own = (flat(rotated) @ self.xp.ones_like(spectrum))[:, None, None]
            self.shared = (flat(rotated) @ spectrum)[:, None, None]
        else:
            self.own, self.shared = rotated @ rotated.mT, (rotated * spectrum) @ rotated.mT
        self.private = like((part(covariance.noise) + conditioned.noise_floor) / self.scale, rotation)
        self.residual = self.weights = None
        if conditioned.has_residual:
            self.residual = like(part(covariance.residual) / self.scale, rotation)
            self.weights = like(part(conditioned.weights), rotation)[:, None, None]
            self.private = self.private + self.residual

    def values(self) -> Floats:
        xp, shared = self.xp, self.shared
        if self.residual is not None:
            cross = self.own * (self.residual[:, :, None] + self.residual[:, None, :])
            shared = shared + self.weights * (cross + diagonal_blocks(self.residual**2))
        if shared.shape[1] == 1:
            return on_host(shared[:, 0, 0] / (xp.abs(self.own[:, 0, 0]) + self.private[:, 0]))
        # Rounding can leave a spent block slightly indefinite.
        ridge = 8 * xp.finfo(shared.dtype).eps * xp.abs(xp.linalg.trace(self.own))[:, None]
        total = self.own + diagonal_blocks(self.private + ridge)
        return on_host(xp.linalg.trace(xp.linalg.solve(total, shared)))

    def update(self, step: Step) -> None:
        xp, column = self.xp, (*self.factor.shape[:2], 1)
        for update in step.updates:
            p = xp.reshape(flat(self.factor) @ like(update.u / self.scale**0.5, self.factor), column)
            q = xp.reshape(flat(self.factor) @ like(update.w / self.scale**1.5, self.factor), column)
            self.own -= p * p.mT
            cross = p * q.mT
            self.shared -= cross + cross.mT


class IOptimal:
    def __init__(self, conditioned: Conditioned, candidates: Candidates, exact: bool) -> None:
        self._conditioned, self._candidates, self._exact = conditioned, candidates, exact
        self._dtype = conditioned.xp.float64 if exact else conditioned.xp.float32
        # Running sums lose their digits as the gains fall, and are then worked out afresh.
        self._allowed_fall = conditioned.xp.finfo(self._dtype).eps ** (1 / 3)
        self._scan()

    def propose(self) -> int:
        place = self._best_place()
        if place is None:
            self._scan()
            place = self._candidates.best(self._rows, self._gains.values())
        return int(self._rows[place])

    def update(self, step: Step) -> None:
        self._gains.update(step)

    def _best_place(self) -> int | None:
        """Return where the best row is in the shortlist, or None if the list has gone stale."""
        gains = self._gains.values()
        place = self._candidates.best(self._rows, gains)
        self._deep_picks += self._first_gains[place] < self._median_gain
        stale = (
            not self._candidates.available[self._rows[place]]
            or not gains[place] >= self._allowed_fall * self._first_best
            or self._first_gains[place] < self._entry_gain  # a scout won
            or self._deep_picks > self._conditioned.covariance.rank // RANKS_PER_DEEP_PICK
        )
        return None if stale else place

    def _scan(self) -> None:
        basis = self._diagonal_basis()
        self._rows = np.flatnonzero(self._candidates.available)
        self._entry_gain = self._median_gain = -np.inf
        if not self._exact and len(self._rows) > SHORTLIST_ROWS:
            self._rows = self._shortlist(basis)
        self._gains = Gains(self._conditioned, self._rows, basis)
        self._first_gains = self._gains.values()
        self._first_best = self._first_gains.max()
        self._deep_picks = 0

    def _diagonal_basis(self) -> tuple[Array, Array]:
        """Find T with ``M = T T'`` and ``T'A T`` diagonal, so that one product gives both terms of a gain."""
        conditioned = self._conditioned
        spectrum, vectors = conditioned.xp.linalg.eigh(conditioned.H.mT @ conditioned.A @ conditioned.H)
        rotation = like(conditioned.H @ vectors / conditioned.scale**0.5, spectrum, self._dtype)
        return rotation, like(conditioned.xp.clip(spectrum, 0, None) / conditioned.scale, rotation)

    def _shortlist(self, basis: tuple[Array, Array]) -> Positions:
        """Keep the best rows, and scouts drawn from the rest, whose winning shows that a scan is due."""
        conditioned, candidates = self._conditioned, self._candidates
        parts = map_threads(lambda rows: Gains(conditioned, rows, basis).values(), conditioned.covariance.row_chunks())
        gains = np.where(candidates.available, np.concatenate(parts), np.float32(-1))
        top = np.partition(gains, -SHORTLIST_ROWS)[-SHORTLIST_ROWS:]
        self._entry_gain, self._median_gain = top[0] * (1 - 1e-4), np.median(top) * (1 - 1e-4)
        # Among very many equal gains, the key decides who enters.
        tied = np.flatnonzero(gains == top[0])
        tied = tied[np.argsort(-candidates.keys[tied])[:SHORTLIST_ROWS]]
        total = gains.sum(where=candidates.available)
        listed = gains > np.minimum(candidates.keys * (total / SCOUT_ROWS), top[0])
        listed[tied] = True
        return np.flatnonzero(listed)
