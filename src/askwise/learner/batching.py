"""Putting a batch together: the rows that must be in, then picks among distinct rows, then copies."""

from dataclasses import replace

import numpy as np

from askwise.core.types import Floats, Positions, Values
from askwise.features.pool import Chunk
from askwise.learner.picking import Picker, Picks
from askwise.learner.shortlist import merge_duplicates


def assemble(
    picker: Picker, candidates: Positions, weights: Floats, seen: Values, include: Positions, n: int, method: str
) -> tuple[Picks, int]:
    """Return the picks, and how many of the last repeat other rows.

    ``weights`` say how many rows each of the pool's stands for, and ``seen`` holds the hashes of rows asked for.
    """
    pool, constraints = picker.pool, picker.constraints
    rows, gain = include, np.zeros(len(include))
    seen, candidates = np.append(seen, pool.hashes[include]), candidates[~np.isin(candidates, include)]
    # Rules can use up a shortlist before the batch is full, and then another is drawn.
    while len(rows) < n:
        left = constraints.after(rows)
        candidates = candidates[left.allows()[candidates]]
        distinct = merge_duplicates(
            candidates, pool.hashes[candidates], seen, picker.seed, constraints.costs[candidates], weights[candidates]
        )
        picks = Picks(distinct.fresh, np.zeros(0))
        if len(distinct.fresh):
            current = replace(picker, pending=[*picker.pending, Chunk(pool, rows)], constraints=left)
            picks = current.pick(distinct.fresh, distinct.counts, min(n - len(rows), len(distinct.fresh)), method)
        rows, gain = np.append(rows, picks.rows), np.append(gain, picks.gain)
        if len(picks.rows) == len(distinct.fresh):
            copies = constraints.after(rows).first_allowed(distinct.copies, n - len(rows))
            return Picks(np.append(rows, copies), np.append(gain, np.zeros(len(copies)))), len(copies)
        seen, candidates = np.append(seen, pool.hashes[picks.rows]), candidates[~np.isin(candidates, picks.rows)]
    return Picks(rows, gain), 0
