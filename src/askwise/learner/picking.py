"""From a model's opinions of a pool to the rows of a batch."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.design.constraints import Constraints
from askwise.design.covariance import Covariance, stack
from askwise.design.selection import select
from askwise.features.points import Points
from askwise.features.pool import Chunk, Pool
from askwise.learner.goals import Aim
from askwise.learner.predictors import Predictor, margin_doubt
from askwise.learner.seeking import Prospects, Twins
from askwise.learner.shortlist import sample_by_doubt
from askwise.surrogates.kernels.matern import plain_kernel
from askwise.surrogates.kernels.similarity import Similarity
from askwise.surrogates.localisation import KernelSource, PointKernel, with_variance
from askwise.surrogates.members.gaussian_process import GaussianProcess

METHODS = {
    "localised": "I-optimal picks on a localised covariance, with the spread from {spread}",
    "halves": "I-optimal picks on a localised covariance, with the spread from half-sample refits",
    "kalman": "I-optimal picks on the covariance P of one Kalman-trained network",
    "I": "I-optimal picks on the half-sample covariance",
    "G": "G-optimal picks on the half-sample covariance",
    "cluster": "one row from each cluster of half-sample contrasts",
    "margin": "the smallest margins between the two likeliest classes",
    "random": "random picks",
}
PLAIN_METHODS = ("I", "G", "cluster")

_SHORTLIST_ROWS = 5_000
# Doubt about classes lies on few rows, so fewer are enough.
_CLASS_SHORTLIST_ROWS = 1_500
_LANDMARKS = 256
_KERNEL_SHARE = 0.35


def shortlist_size(n: int) -> int:
    return max(_SHORTLIST_ROWS, 3 * n)


@dataclass(frozen=True, eq=False)
class Picks:
    rows: Positions
    gain: Floats


@dataclass(frozen=True, eq=False)
class Picker:
    pool: Pool
    predictor: Predictor | None  # None before there are any labels
    labelled: Points
    pending: list[Chunk]
    seed: int
    constraints: Constraints  # over the whole pool
    aims: list[Aim]
    explore: float
    probabilities: Floats | None = None  # handed in for the whole pool, so they hold even without labels

    def pick(self, rows: Positions, counts: Floats, n: int, method: str) -> Picks:
        """Pick ``n`` of ``rows``, which are distinct and each stand for ``counts`` candidates."""
        if method == "random":
            order = self.constraints.first_allowed(generator(self.seed, "random").permutation(rows), n)
            return Picks(order, np.zeros(len(order)))
        size, appeal = shortlist_size(n), self.constraints.take(rows).appeal(n)
        if not self._is_informed:
            kept, stands_for = sample_by_doubt(appeal - appeal.min(), counts, size, self.seed)
            return self._localised(rows[kept], np.zeros(len(kept)), counts[kept] * stands_for, n)
        if self.predictor and self.seeks:
            return self._sought(self.predictor, rows, n)
        if method == "margin":
            order = self.constraints.first_allowed(
                rows[self._most_doubted(self._margin_doubt(rows) * appeal, len(rows))], n
            )
            return Picks(order, np.zeros(len(order)))

        if len(rows) > size:
            doubt, importance = self._doubt(rows, quick=True)
            kept, stands_for = sample_by_doubt(doubt * importance * appeal, counts, size, self.seed)
            rows, counts, appeal = rows[kept], counts[kept] * stands_for, appeal[kept]
        if self.predictor and method in (*PLAIN_METHODS, "kalman"):
            return self._plain(self.predictor, rows, counts, n, method)
        doubt, importance = self._doubt(rows, from_halves=method == "halves")
        kept = (
            self._most_doubted(doubt * appeal, max(_CLASS_SHORTLIST_ROWS, 3 * n))
            if self._classifies
            else np.arange(len(rows))
        )
        return self._localised(rows[kept], doubt[kept], (counts * importance)[kept], n)

    def describe(self, method: str) -> str:
        if method != "random" and not self._is_informed:
            return "picks that cover the pool, since the labels say too little yet"
        if method != "random" and self.predictor and self.seeks:
            targets = {guide.target.name: guide.target for guide in self.predictor.guides}
            wanted = " and ".join(aim.describe(targets[aim.target]) for aim in self.aims)
            return f"picks that seek {wanted}, with explore at {self.explore:g}"
        spread = self.predictor.spread_name if self.predictor else "the margins between classes"
        return METHODS[method].format(spread=spread)

    @property
    def seeks(self) -> bool:
        return bool(self.aims) and self.explore < 1

    @property
    def _processes(self) -> list[GaussianProcess]:
        guides = self.predictor.guides if self.predictor else []
        return [guide.blend.process for guide in guides if guide.blend.process]

    @property
    def _is_informed(self) -> bool:
        return bool(self._processes) or self.probabilities is not None

    @property
    def _classifies(self) -> bool:
        return self._is_informed and (self.predictor is None or self.predictor.classifies)

    def _doubt(self, rows: Positions, quick: bool = False, from_halves: bool = False) -> tuple[Floats, Floats]:
        """Return one doubt per row in which every target counts alike, and what an error there costs."""
        if self.predictor is None or self.probabilities is not None:
            return self._margin_doubt(rows), np.ones(len(rows))
        doubts, slopes = [], []
        for chunk in self.pool.chunks(rows):
            outputs, own_doubts = self.predictor.opinions(chunk, quick)
            doubts.append(self.predictor.half_sample_variance(chunk) if from_halves else own_doubts)
            slopes.append([scale.slope(own[:, 0]) for scale, own in zip(self.predictor.scales, outputs, strict=True)])
        doubt, slope = (_over_mean(np.concatenate(parts, axis=1)) for parts in (doubts, slopes))
        return doubt.mean(axis=0), np.average(slope**2, axis=0, weights=doubt + 1e-9)

    def _margin_doubt(self, rows: Positions) -> Floats:
        if self.probabilities is not None:
            return margin_doubt(self.probabilities[rows])
        if self.predictor is None or not self._classifies:
            raise InputError("Margins need classes. For a numeric target, use the default method.")
        outputs = map(self.predictor.outputs, self.pool.chunks(rows))
        return np.concatenate([np.sum([margin_doubt(own) for own in targets], axis=0) for targets in outputs])

    def _most_doubted(self, doubt: Floats, count: int) -> Positions:
        order = generator(self.seed, "order").permutation(len(doubt))
        return order[np.argsort(-doubt[order], kind="stable")][:count]

    def _kernel(self, points: Points) -> PointKernel:
        if self._is_informed and self._processes and (points.blocks or not self._classifies):
            return PointKernel([process.kernel for process in self._processes])
        if points.blocks:
            return PointKernel([Similarity.even(points)])
        sample = points.X[generator(self.seed, "kernel").permutation(len(points))[:500]]
        return PointKernel([plain_kernel(sample, not self._classifies, 1.0 if self._classifies else 0.3, noise=0.01)])

    def _conditioned(self, points: Points, landmarks: Points, rng: np.random.Generator) -> tuple[Covariance, Floats]:
        """Return the kernel's covariance given the rows asked for, and the share of it that pending rows leave."""
        # Rows already asked for count as labelled, since the update needs no label.
        pending = self._pending_points[rng.permutation(len(self._pending_points))]
        labelled, kernel = self.labelled[rng.permutation(len(self.labelled))], self._kernel(points)
        covariance = KernelSource(kernel, Points.join([pending, labelled]), landmarks).covariance(points)
        if not len(pending):
            return covariance, np.ones(len(points))
        return covariance, np.minimum(
            covariance.variance() / KernelSource(kernel, labelled, points[:0]).variance(points), 1
        )

    @cached_property
    def _pending_points(self) -> Points:
        return Points.join([self.labelled[:0], *(chunk.points for chunk in self.pending if len(chunk.positions))])

    def _localised(self, rows: Positions, doubt: Floats, weights: Floats, n: int) -> Picks:
        rng, points = generator(self.seed, "landmarks"), Chunk(self.pool, rows).points
        appeal = (doubt**0.25 if self._classifies else 0) + np.full(len(rows), 1e-3)
        landmarks = rng.choice(len(rows), min(_LANDMARKS, len(rows)), replace=False, p=appeal / appeal.sum())
        covariance, left = self._conditioned(points, points[landmarks], rng)
        if (doubt := doubt * left).any():
            # The kernel's share makes blind spots count, where the model is wrong without any doubt.
            share = 4 / (4 + len(self.labelled)) if self._classifies else _KERNEL_SHARE
            share, unexplained = share if self.probabilities is None else min(share, 0.02), covariance.variance()
            variance = (1 - share) * doubt / doubt.mean() + share * unexplained / unexplained.mean()
            covariance = with_variance(covariance, variance, 0.3 if self._classifies else 0.15 + 0.35 * variance)
        return self._selected(rows, covariance, n, weights=weights)

    def _sought(self, predictor: Predictor, rows: Positions, n: int) -> Picks:
        prospects = Prospects.of(predictor, self.pool, rows, self.aims, self.explore)
        kept = prospects.shortlist(self.constraints.take(rows), n, self.seed)
        points = Chunk(self.pool, rows[kept]).points
        covariance, left = self._conditioned(points, points[:_LANDMARKS], generator(self.seed, "landmarks"))
        unexplained = covariance.variance() / left
        twins = Twins(points, self._kernel(points), self.labelled, self._pending_points)
        bounds = prospects.bounds(kept, unexplained / unexplained.mean(), left, twins)
        return self._selected(rows[kept], covariance, n, bounds)

    def _plain(self, predictor: Predictor, rows: Positions, weights: Floats, n: int, method: str) -> Picks:
        source = predictor.kalman_covariance if method == "kalman" else predictor.half_sample_covariance
        pending = [source(chunk) for chunk in self.pending if len(chunk.positions)]
        asked = reduce(stack, pending) if pending else ()
        criterion = "I" if method == "kalman" else method
        return self._selected(rows, source(Chunk(self.pool, rows)), n, criterion, weights=weights, asked=asked)

    def _selected(self, rows: Positions, covariance: Covariance, n: int, criterion: Any = "I", **options: Any) -> Picks:
        if self.predictor and isinstance(covariance.factor, np.ndarray):
            covariance = self.predictor.placed(covariance)
        selection = select(covariance, n, criterion, seed=self.seed, constraints=self.constraints.take(rows), **options)
        return Picks(rows[selection.rows], selection.gain / (selection.variance_before or 1))


def _over_mean(values: Floats) -> Floats:
    means = values.mean(axis=1, keepdims=True)
    return np.asarray(values / np.where(means > 0, means, 1))
