"""Searching rows in memory: those that must be in come first, then picks among distinct rows, then copies."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.acquisition.acquisition import Acquisition, Picks, without_gain
from askwise.core.errors import InputError
from askwise.core.types import Floats, Mask, Positions
from askwise.data.rules.condition import allowed
from askwise.design.constraints import Constraints
from askwise.features.points import Points
from askwise.search.copies import merge_duplicates
from askwise.search.rules import Rules
from askwise.search.search import Proposal, require_batch_size


@dataclass(frozen=True, eq=False)
class TableSearch:
    points: Points
    offered: Mask
    weights: Floats | None = None  # how many rows each stands for, if they were screened from more

    def propose(self, acquisition: Acquisition, rules: Rules, n: int) -> Proposal:
        points, included = self.points, np.flatnonzero(np.isin(self.points.positions, rules.included))
        if points.unreadable[included].any():
            raise InputError(
                f"A row that must be included cannot be read. {' '.join(points[included].faults().notes())}"
            )
        is_allowed, removed = allowed(rules.conditions, points.rows, self.offered)
        candidates = np.flatnonzero(is_allowed & ~points.unreadable)
        if len(candidates) == 0:
            raise rules.no_candidates(removed)
        constraints = rules.constraints(points, candidates, included, n)
        constraints.feasibility[candidates] = acquisition.feasibility_of(points[candidates])
        available = len(np.union1d(candidates, included)) if len(included) else len(candidates)
        require_batch_size(size := min(n, available))
        (places, gain), copies = self._assemble(acquisition, constraints, candidates, included, size)
        notes = []
        if len(places) == available < n:
            notes.append(f"Only {available:,} candidates are left, so the batch is all of them.")
        elif len(places) < size and rules.spend is None:
            notes.append(f"The caps on groups leave room for only {len(places):,} rows.")
        if copies:
            notes.append(f"The last {copies:,} picks repeat other rows, since no new ones are left.")
        spent = None if rules.cost is None else float(constraints.costs[places].sum())
        return Proposal(points[places], gain, points[candidates], spent, notes, removed)

    def _assemble(
        self, acquisition: Acquisition, constraints: Constraints, candidates: Positions, included: Positions, n: int
    ) -> tuple[Picks, int]:
        """Return the picks, and how many of the last repeat other rows."""
        hashes, weights = self.points.hashes, np.ones(len(self.points)) if self.weights is None else self.weights
        places, gain, asked = included, np.zeros(len(included)), acquisition.asked_hashes
        # Rules can use up a shortlist before the batch is full, and then another is drawn.
        while len(places) < n:
            left = constraints.after(places)
            candidates = candidates[left.allows()[candidates] & ~np.isin(candidates, places)]
            seen, costs = np.append(asked, hashes[places]), constraints.costs[candidates]
            distinct = merge_duplicates(
                candidates, hashes[candidates], seen, acquisition.seed, costs, weights[candidates]
            )
            fresh, picks = distinct.fresh, without_gain(places[:0])
            if len(fresh):
                current = replace(acquisition, pending=[*acquisition.pending, self.points[places]])
                picks = current.select(
                    self.points[fresh], distinct.counts, left.take(fresh), min(n - len(places), len(fresh))
                )
            places, gain = np.append(places, fresh[picks.places]), np.append(gain, picks.gain)
            if len(picks.places) == len(fresh):
                copies = constraints.after(places).first_allowed(distinct.copies, n - len(places))
                return Picks(np.append(places, copies), np.append(gain, np.zeros(len(copies)))), len(copies)
        return Picks(places, gain), 0
