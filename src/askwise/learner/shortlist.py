"""Narrowing a pool to the rows that are worth a covariance."""

from dataclasses import dataclass

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Values


@dataclass(frozen=True, eq=False)
class Distinct:
    """Candidates, split so that every new row comes before any copy."""

    fresh: Positions  # one row of each kind that is not yet labelled or asked for
    counts: Floats  # how many candidates each stands for
    copies: Positions  # the rest, the least repeated first


def merge_duplicates(candidates: Positions, hashes: Values, seen: Values, seed: int, costs: Floats) -> Distinct:
    """``hashes`` are the candidates', and ``seen`` those of rows labelled or asked for. Cheap copies come first."""
    order = generator(seed, "duplicates").permutation(len(candidates))
    order = order[np.argsort(costs[order], kind="stable")] if costs.any() else order
    _, first, kinds, counts = np.unique(
        np.concatenate([seen, hashes[order]]), return_index=True, return_inverse=True, return_counts=True
    )
    # Going by first appearance, and not by hash, keeps the result the same wherever hashes differ.
    is_fresh = (first[kinds] == np.arange(len(kinds)))[len(seen) :]
    repeated = np.flatnonzero(counts[kinds] > 1)
    by_kind = repeated[np.argsort(kinds[repeated], kind="stable")]
    turns = np.zeros(len(kinds), dtype=np.intp)
    turns[by_kind] = np.arange(len(by_kind)) - np.searchsorted(kinds[by_kind], kinds[by_kind])
    copies = order[~is_fresh][np.argsort(turns[len(seen) :][~is_fresh], kind="stable")]
    weights = np.zeros(len(candidates))
    weights[order[is_fresh]] = counts[kinds[len(seen) :][is_fresh]]
    return Distinct(candidates[weights > 0], weights[weights > 0], candidates[copies])


def sample_by_doubt(doubt: Floats, size: int, seed: int) -> tuple[Positions, Floats]:
    """Keep ``size`` rows, each with a chance that grows with its doubt, and say how many each stands for.

    This is priority sampling. A tenth of the chance is spread evenly, so that no region goes unseen.
    """
    if len(doubt) <= size:
        return np.arange(len(doubt)), np.ones(len(doubt))
    appeal = doubt / (doubt.mean() or 1) + 0.1
    priority = appeal / (1 - generator(seed, "shortlist").random(len(doubt)))
    order = np.argpartition(-priority, size)
    kept = np.sort(order[:size])
    return kept, np.maximum(priority[order[size]] / appeal[kept], 1)
