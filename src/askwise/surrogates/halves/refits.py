"""Fitting one model on many subsets of the shards, by the fastest way that suits it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from askwise.core.executor import chunks, map_fits, map_jobs, map_threads
from askwise.core.seeds import child_seed
from askwise.core.types import Floats, Positions, Rows
from askwise.data.dataset import Dataset
from askwise.io.frames import as_numbers
from askwise.surrogates.halves.ridge import refit_ridge
from askwise.surrogates.halves.subsets import Subsets
from askwise.surrogates.own.fit import fit_estimator
from askwise.surrogates.own.outputs import EstimatorFit

# Maps rows to fits x rows x outputs.
Refits: TypeAlias = Callable[[Rows], Floats]

# Smaller stacks spend their time waiting for the interpreter lock.
_STACKED_NETWORKS = 48


def refit(model: Any, data: Dataset, shards: Positions, subsets: Subsets, seed: int) -> Refits:
    from askwise.surrogates.network.estimators import NetworkEstimator

    is_plain = not data.params and all(t.labelled.all() for t in data.targets)
    weights = np.ones(len(data)) if data.weights is None else data.weights
    if is_plain and weights.all():
        if linear := refit_ridge(model, data, weights, shards, subsets.keep):
            return linear
        if isinstance(model, NetworkEstimator) and len(data.targets) == 1:
            X = as_numbers(data.X)
            if X is not None and np.isfinite(X).all():
                seed = child_seed(seed, "model") if model.random_state is None else model.random_state
                return _refit_networks(X, data, subsets.keep[:, shards] * weights, seed)
    return _refit_one_by_one(model, data, shards, subsets, seed)


def _refit_networks(X: Floats, data: Dataset, row_weights: Floats, seed: int) -> Refits:
    from askwise.surrogates.network.estimators import Networks

    classify = data.targets[0].task == "classification"
    networks = Networks(X, data.outputs, classify, int(np.count_nonzero(row_weights[0])))
    parts = [row_weights[fits] for fits in chunks(len(row_weights), _STACKED_NETWORKS)]
    stacks = map_fits(partial(networks.train, seed=seed), parts, "Half-sample fits")
    return partial(_network_outputs, networks, stacks)


def _network_outputs(networks: Any, stacks: list[Any], rows: Rows) -> Floats:
    return np.concatenate(map_threads(partial(networks.outputs, X=np.asarray(rows, dtype=float)), stacks))


def _refit_one_by_one(model: Any, data: Dataset, shards: Positions, subsets: Subsets, seed: int) -> Refits:
    job, count = partial(_fit_subset, model, data, shards, subsets, seed), len(subsets.keep)
    return partial(_each_outputs, list(map_jobs(job, range(count), count, "Half-sample fits")))


def _fit_subset(model: Any, data: Dataset, shards: Positions, subsets: Subsets, seed: int, fit: int) -> EstimatorFit:
    return fit_estimator(model, data.take(np.flatnonzero(subsets.keep[fit, shards])), seed, subsets.name(fit))


def _each_outputs(fits: list[EstimatorFit], rows: Rows) -> Floats:
    return np.stack(map_threads(lambda fitted: fitted.outputs(rows), fits))
