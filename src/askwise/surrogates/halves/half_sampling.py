"""Half-sampling: the covariance of any model's predictions, from refits on balanced halves."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import chunks, one_thread, using_workers
from askwise.core.types import Array, Floats, Rows
from askwise.data.dataset import Dataset, FitParams
from askwise.data.observations import output_slices
from askwise.data.shards import deal
from askwise.data.targets import read_targets
from askwise.design.arrays import namespace, on_host
from askwise.design.covariance import Covariance
from askwise.io.rows import count_rows, take_rows
from askwise.surrogates.deep.estimator import Deep, as_estimator
from askwise.surrogates.halves.compression import MAX_CLASS_OUTPUTS, compressed
from askwise.surrogates.halves.deep_refits import kind_of_halves, refit_network
from askwise.surrogates.halves.refits import refit
from askwise.surrogates.halves.subsets import choose_subsets, fillable_shards, wanted_shards
from askwise.surrogates.own.fit import check_model, fit_estimator, task_of
from askwise.surrogates.own.rows import plain_rows

_CHUNK_VALUES = 2**23


def half_sample(
    model: Any,
    X: Rows,
    y: Any,
    shards: int | None = None,
    seed: int = 0,
    *,
    precision: float | None = None,
    design: str | None = None,
    retain: float = 0.5,
    task: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    device: Any = None,
) -> "HalfSample":
    """Fit copies of ``model`` on both halves of each column of an orthogonal array.

    Rows without a label are left out.

    Args:
        shards: The size of the array, 48 by default, or less where there are fewer rows or groups.
        precision: Instead of ``shards``, how closely to estimate a standard deviation: 0.2 is ±20%.
        design: ``"orthogonal"``, or ``"random"`` halves.
        retain: The share of the shards in each fit. Any other than a half takes random subsets.
        groups: Rows of one group stay in one shard.
        scheduler: A Dask scheduler's address, or a client, on whose workers the fits then run.
        device: For a torch network, where to work. Contrasts and covariances are then tensors there.
    """
    check_model(model := as_estimator(model, device))
    X = plain_rows(X, model)
    targets = read_targets(y, count := count_rows(X), task or task_of(model, X, y), groups, sample_weight)
    data = Dataset(X, targets, FitParams.read(fit_params, count))
    if not data.labelled.all():
        data = data.take(np.flatnonzero(data.labelled))
    with using_workers(workers, scheduler):
        return HalfSample(model, data, seed, wanted_shards(shards, precision), design, retain, workers)


class HalfSample:
    """The fits, and what follows from them. Outputs are a column per numeric target and per class.

    Attributes:
        shards: The number of shards.
        shard_of_row: Each labelled row's shard.
        kind: For a network, whether the halves are "cold", "warm" or "linearised".
    """

    def __init__(
        self,
        model: Any,
        data: Dataset,
        seed: int,
        shards: int,
        design: str | None = None,
        retain: float = 0.5,
        workers: int | None = None,
        kind: str | None = None,
    ) -> None:
        self._data, self._workers, self._deep = data, workers, model if isinstance(model, Deep) else None
        groups = np.arange(len(data)) if data.groups is None else data.groups
        self.shards = fillable_shards(shards, len(np.unique(groups)))
        self._subsets = subsets = choose_subsets(self.shards, design, retain, seed)
        self.shard_of_row = deal(groups, data.targets, self.shards, seed)
        with using_workers(workers), one_thread():
            if isinstance(model, Deep):
                if not hasattr(model, "was_trained_"):
                    model = fit_estimator(model, data, seed, "the fit on all labelled rows").parts[0].model
                kind = kind or kind_of_halves(model, data)
                self._refits = refit_network(model, kind, data, self.shard_of_row, subsets, seed)
            else:
                self._refits = refit(model, data, self.shard_of_row, subsets, seed)
        self.kind, self._stays_on_device = kind, isinstance(model, Deep) and model.device is not None

    def contrasts(self, rows: Rows) -> Array:
        """Return the paper's Δ: rows x contrasts, or rows x outputs x contrasts."""
        parts = [self._subsets.contrasts(fits) for _, fits in self._scan(rows, self._stays_on_device)]
        return _squeezed(namespace(parts[0]).concat(parts))

    def covariance(self, rows: Rows) -> Covariance:
        """Return the covariance of the predictions at ``rows``, with the estimated noise.

        Several numeric targets are each divided by their standard deviation. Two classes are one output.
        Of many classes each row keeps the four that vary most, and the rest go into its residual.
        """
        parts = [self._compressed(self._subsets.contrasts(fits)) for _, fits in self._scan(rows, self._stays_on_device)]
        factor, noise, residual = map(namespace(parts[0][0]).concat, zip(*parts, strict=True))
        return Covariance(_squeezed(factor), noise, residual)

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return the fits' mean and the variance of the full fit, each rows x outputs."""
        parts = [(_mean(fits), np.mean(self._subsets.contrasts(fits) ** 2, axis=2)) for _, fits in self._scan(rows)]
        mean, variance = map(np.concatenate, zip(*parts, strict=True))
        return mean, variance

    @property
    def held_out(self) -> Floats:
        """Each labelled row's prediction by the fits that did not see it; probabilities for classes."""
        return _squeezed(self._out_of_half[0])

    @cached_property
    def noise(self) -> Floats:
        """A label's noise variance, for each output: the held-out squared error less the model's own variance."""
        held_out, variance = self._out_of_half
        squares = (held_out - self._data.outputs) ** 2
        error, own = _mean(squares), _mean(np.where(np.isnan(squares), np.nan, variance))
        return np.asarray(np.maximum(error - own, 0.1 * error))

    @cached_property
    def _out_of_half(self) -> tuple[Floats, Floats]:
        held_out, variance = [], []
        for rows, fits in self._scan(self._data.X):
            unseen = ~self._subsets.keep[:, self.shard_of_row[rows], None]
            held_out.append(_mean(np.where(unseen, fits, np.nan), empty=np.nan))
            variance.append(np.mean(self._subsets.contrasts(fits) ** 2, axis=2))
        return np.concatenate(held_out), np.concatenate(variance)

    def _scan(self, rows: Rows, on_device: bool = False) -> Iterator[tuple[slice, Array]]:
        rows = plain_rows(rows, self._deep)
        count, width = count_rows(rows), sum(target.width for target in self._data.targets)
        if count == 0:
            raise InputError("There are no rows to predict.")
        parts = chunks(count, _CHUNK_VALUES // (len(self._subsets.keep) * width))
        for part in parts:
            with using_workers(self._workers), one_thread():
                fits = self._refits(rows if len(parts) == 1 else take_rows(rows, np.arange(part.start, part.stop)))
            yield part, fits if on_device else on_host(fits)

    def _compressed(self, contrasts: Array) -> tuple[Array, Array, Array]:
        xp, targets, parts = namespace(contrasts), self._data.targets, []
        for target, outputs in zip(targets, output_slices(targets), strict=True):
            # Each target counts by its own variance, so that none drowns another.
            unit = float(_variance(target.as_outputs()).sum() or 1) if len(targets) > 1 else 1.0
            factor = contrasts[:, outputs] / (unit * self._subsets.rank) ** 0.5
            factor, residual = compressed(factor, target.task == "classification")
            noise = float(self.noise[outputs].sum()) / min(target.width, MAX_CLASS_OUTPUTS) / unit
            parts.append((factor, xp.full_like(residual, noise), residual))
        factor, noises, residual = (xp.concat(part, axis=1) for part in zip(*parts, strict=True))
        return factor, noises, residual


def _squeezed(array: Floats) -> Floats:
    return array[:, 0] if array.shape[1] == 1 else array


def _mean(values: Floats, empty: float = 0.0) -> Floats:
    """Average over the first axis, passing over NaN."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.where(counts, np.nansum(values, axis=0) / np.maximum(counts, 1), empty)


def _variance(values: Floats) -> Floats:
    return _mean((values - _mean(values)) ** 2)
