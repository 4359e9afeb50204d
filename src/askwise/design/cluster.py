"""The cluster rule: group rows by their contrasts, and take the most uncertain row of each group."""

import numpy as np

from askwise.core.types import Floats, Positions
from askwise.design.arrays import on_host
from askwise.design.conditioned import Conditioned, Step
from askwise.design.covariance import require_dense_size
from askwise.design.greedy import Candidates

MAX_HIERARCHICAL_ROWS = 16_000


class Ranked:
    """Picks in an order that was settled beforehand."""

    def __init__(self, rows: Positions) -> None:
        self._rows = iter(rows)

    def propose(self) -> int:
        return int(next(self._rows))

    def update(self, step: Step) -> None:
        """The order does not look at the covariance."""


def cluster_leaders(conditioned: Conditioned, candidates: Candidates, n: int, exact: bool | None) -> Ranked:
    rows = np.flatnonzero(candidates.available)
    if exact:
        require_dense_size(len(rows), "Leave out exact=True for the scalable form", MAX_HIERARCHICAL_ROWS)
    # Both clusterings break ties by position, so position is made to follow the key.
    rows = rows[np.argsort(-candidates.keys[rows], kind="stable")]
    current = conditioned.current(rows)
    variance = on_host(current.variance())
    points = on_host(current.blocks).reshape(len(rows), -1) / conditioned.scale**0.5
    hierarchical = len(rows) <= MAX_HIERARCHICAL_ROWS if exact is None else exact
    clusters = _complete_linkage(points, n) if hierarchical else _farthest_first(points, n)

    by_variance = np.argsort(-variance, kind="stable")
    leads = np.zeros(len(rows), dtype=bool)
    leads[np.unique(clusters[by_variance], return_index=True)[1]] = True
    # With fewer distinct clusters than picks, the most uncertain of the other rows follow.
    return Ranked(rows[np.concatenate([by_variance[leads], by_variance[~leads]])])


def _complete_linkage(points: Floats, n: int) -> Positions:
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist

    if len(points) <= n:
        return np.arange(len(points))
    return np.asarray(fcluster(linkage(pdist(points), "complete"), n, "maxclust"), dtype=np.intp)


def _farthest_first(points: Floats, n: int) -> Positions:
    """Keep the widest cluster narrow, as complete linkage does, in one pass over the rows per cluster."""
    points = points.astype(np.float32)
    norms = np.vecdot(points, points)
    distance = np.full(len(points), np.inf, dtype=np.float32)
    clusters = np.zeros(len(points), dtype=np.intp)
    centre = norms.argmax()
    for cluster in range(n):
        to_centre = norms - 2 * (points @ points[centre]) + norms[centre]
        clusters[to_centre < distance] = cluster
        np.minimum(distance, to_centre, out=distance)
        centre = distance.argmax()
    return clusters
