"""Copies of a row are merged into a weight, and come only after every distinct row."""

from dataclasses import dataclass

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Values
from askwise.data.duplicates import turns


@dataclass(frozen=True, eq=False)
class Distinct:
    """Candidates, split so that every new row comes before any copy."""

    fresh: Positions  # one row of each kind that is not yet labelled or asked for
    counts: Floats  # how many candidates each stands for
    copies: Positions  # the rest, the least repeated first


def merge_duplicates(
    candidates: Positions, hashes: Values, seen: Values, seed: int, costs: Floats, weights: Floats
) -> Distinct:
    """``hashes`` are the candidates', and ``seen`` those of rows labelled or asked for. Cheap copies come first."""
    order = generator(seed, "duplicates").permutation(len(candidates))
    order = order[np.argsort(costs[order], kind="stable")] if costs.any() else order
    _, first, kinds, counts = np.unique(
        np.concatenate([seen, hashes[order]]), return_index=True, return_inverse=True, return_counts=True
    )
    # Going by first appearance, and not by hash, keeps the result the same wherever hashes differ.
    is_fresh = (first[kinds] == np.arange(len(kinds)))[len(seen) :]
    repeated, turn = counts[kinds] > 1, np.zeros(len(kinds), dtype=np.intp)
    turn[repeated] = turns(kinds[repeated])
    copies = order[~is_fresh][np.argsort(turn[len(seen) :][~is_fresh], kind="stable")]
    totals, own = np.zeros(len(candidates)), kinds[len(seen) :]
    totals[order[is_fresh]] = np.bincount(own, weights[order])[own[is_fresh]]
    return Distinct(candidates[totals > 0], totals[totals > 0], candidates[copies])
