"""Choosing a batch from a covariance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count
from askwise.core.executor import one_thread
from askwise.core.results import Selection
from askwise.core.types import Array, Positions
from askwise.design.arrays import as_floats, like, on_host
from askwise.design.cluster import Ranked, cluster_leaders
from askwise.design.conditioned import Conditioned
from askwise.design.confidence_bound import ConfidenceBounds, UpperConfidenceBound
from askwise.design.constraints import Constraints
from askwise.design.covariance import Covariance, stack
from askwise.design.dense import Dense, DenseCriterion
from askwise.design.g_optimal import GOptimal
from askwise.design.greedy import Candidates, Criterion, greedy
from askwise.design.i_optimal import IOptimal

# Picks x factor entries up to which following every row takes only a fraction of a second.
EXACT_WORK = 5e8


def select(
    covariance: Covariance,
    n: int,
    criterion: str | DenseCriterion | ConfidenceBounds = "I",
    *,
    asked: Sequence[int] | Positions | Covariance = (),
    H: Array | None = None,
    over: Covariance | None = None,
    weights: Array | None = None,
    algorithm: str = "factor",
    exact: bool | None = None,
    seed: int = 0,
    constraints: Constraints | None = None,
) -> Selection:
    """Pick ``n`` rows one at a time, or all that are left, conditioning on each before the next.

    Args:
        criterion: ``"I"`` lowers the total variance, ``"G"`` the largest, ``"cluster"`` takes one row
            from each of ``n`` clusters. A function receives the dense V and returns a number to minimise.
        asked: Rows whose labels are on their way: positions in this pool, or another pool's covariance.
        H: The ``H`` of an earlier selection on the same source, whose rows then count as asked.
        over: The rows whose variance counts, if not the pool's own.
        weights: How much each row of the pool, or of ``over``, counts.
        algorithm: ``"factor"`` (the paper's Algorithm 2) or ``"dense"`` (Algorithm 1).
        exact: Whether to refuse the shortcuts for large pools: a shortlist for ``"I"`` and farthest-first
            clusters for ``"cluster"``. By default the size decides.
        seed: Breaks ties.
        constraints: For askwise's own use: costs and caps, which may end the batch early.

    >>> select(Covariance([[2.0, 0.0], [1.9, 0.0], [0.0, 1.5]]), n=2).rows
    array([0, 2])
    """
    if not isinstance(covariance, Covariance):
        raise InputError("select takes a Covariance. Wrap a factor as Covariance(factor, noise=...).")
    require_count("n", n, least=0)
    require_choice("algorithm", algorithm, ("factor", "dense"))
    if constraints is not None and constraints.is_free:
        constraints = None
    if constraints is not None and criterion in ("G", "cluster"):
        raise InputError(f"The method {criterion!r} cannot weigh costs, caps or failures. Use another, such as 'I'.")
    if not (callable(criterion) or isinstance(criterion, ConfidenceBounds)):
        require_choice("criterion", criterion, ("I", "G", "cluster"))
    pool_size = len(covariance)
    if pool_size == 0:
        raise InputError("There are no candidates: the covariance has no rows.")

    with one_thread():
        covariance, weights, asked = _one_table(covariance, weights, asked, over)
        conditioned = Conditioned(covariance if H is None else covariance.after(H), weights)
        candidates = Candidates(np.arange(len(covariance)) < pool_size, seed, constraints, n)
        for row in asked:
            conditioned.observe(int(row))
        candidates.available[asked] = False
        n = min(n, int(candidates.available.sum()))
        rule = _criterion(criterion, algorithm, exact if constraints is None else True, conditioned, candidates, n)
        selection = greedy(conditioned, candidates, rule, n)
    return selection if H is None else replace(selection, H=like(H, selection.H) @ selection.H)


def _one_table(
    pool: Covariance,
    weights: Array | None,
    asked: Sequence[int] | Positions | Covariance,
    over: Covariance | None,
) -> tuple[Covariance, Array | None, Positions]:
    """Put the pool, the rows that count and the rows asked for in one covariance, told apart by weight."""
    counted = len(pool if over is None else over)
    values = np.ones(counted) if weights is None else on_host(as_floats(weights, "weights"))
    if values.shape != (counted,) or not (np.isfinite(values).all() and values.any() and values.min() >= 0):
        raise InputError(f"weights must be {counted:,} finite numbers, none negative and not all zero.")
    table = pool
    if over is not None:
        table, values = stack(pool, over), np.concatenate([np.zeros(len(pool)), values])
    if isinstance(asked, Covariance):
        positions = len(table) + np.arange(len(asked))
        table, values = stack(table, asked), np.concatenate([values, np.zeros(len(asked))])
    else:
        positions = np.unique(asked) if len(asked) else np.empty(0, dtype=np.intp)
        if positions.dtype.kind not in "iu" or np.any((positions < 0) | (positions >= len(pool))):
            raise InputError(f"asked must hold positions from 0 to {len(pool) - 1:,}.")
    if table is pool and weights is None:
        return table, None, positions
    return table, like(values, table.noise), positions


def _criterion(
    name: str | DenseCriterion | ConfidenceBounds,
    algorithm: str,
    exact: bool | None,
    conditioned: Conditioned,
    candidates: Candidates,
    n: int,
) -> Criterion:
    if n == 0:
        return Ranked(np.empty(0, dtype=np.intp))
    if isinstance(name, ConfidenceBounds):
        return UpperConfidenceBound(conditioned, candidates, name, n)
    if name == "cluster":
        return cluster_leaders(conditioned, candidates, n, exact)
    if callable(name) or algorithm == "dense":
        return Dense(conditioned, candidates, name)
    if name == "G":
        return GOptimal(conditioned, candidates)
    covariance = conditioned.covariance
    work = n * len(covariance) * covariance.outputs * covariance.rank
    return IOptimal(conditioned, candidates, work <= EXACT_WORK if exact is None else exact)
