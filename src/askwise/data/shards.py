"""Dealing labelled rows into shards or folds."""

import heapq

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Positions
from askwise.data.observations import Observations


def deal(groups: Positions, targets: list[Observations], count: int, seed: int) -> Positions:
    """Return each row's shard: shuffled, even in size, with every class spread and every group whole.

    Numeric targets are not stratified, since that would hide the variance that halves are to measure.
    """
    _, first, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    rng = generator(seed, "shards")
    strata = [
        np.nan_to_num(target.values, nan=-1) if target.task == "classification" else target.labelled
        for target in targets
    ]
    order = np.lexsort([rng.permutation(len(sizes)), *(stratum[first] for stratum in strata)])
    shards = np.empty(len(sizes), dtype=np.intp)
    if sizes.max() == 1:
        shards[order] = np.arange(len(sizes)) % count
    else:
        # Groups too large to even out later go first; then each goes to the lightest shard.
        order = order[np.argsort(sizes[order] <= len(groups) / count / 2, kind="stable")]
        loads = [(0, shard) for shard in range(count)]
        for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
            load, shards[group] = loads[0]
            heapq.heapreplace(loads, (load + size, loads[0][1]))

    return rng.permutation(count)[shards[members]]
