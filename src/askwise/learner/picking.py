"""From a model's opinions of a pool to the rows of a batch."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.core.errors import InputError
from askwise.core.results import Selection
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.data.pool import Chunk, Pool
from askwise.design.selection import select
from askwise.learner.predictors import Predictor, margin_doubt
from askwise.learner.shortlist import sample_by_doubt
from askwise.models.gaussian_process import GaussianProcess
from askwise.models.kernels import Kernel, plain_kernel
from askwise.sources.localised import KernelSource, with_variance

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

SHORTLIST_ROWS = 5_000
# Doubt about classes lies on few rows, so fewer are enough.
_CLASS_SHORTLIST_ROWS = 1_500
_LANDMARKS = 256
_KERNEL_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Picks:
    rows: Positions
    gain: Floats

    @staticmethod
    def of(shortlist: Positions, selection: Selection) -> "Picks":
        return Picks(shortlist[selection.rows], selection.gain / (selection.variance_before or 1))


@dataclass(frozen=True, eq=False)
class Picker:
    pool: Pool
    predictor: Predictor | None  # None before there are any labels
    labelled: Floats  # the labelled rows' features
    pending: Chunk
    seed: int
    probabilities: Floats | None = None  # handed in for the whole pool, so they hold even without labels

    def pick(self, rows: Positions, counts: Floats, n: int, method: str) -> Picks:
        """Pick ``n`` of ``rows``, which are distinct and each stand for ``counts`` candidates."""
        if method == "random" or n == 0:
            return Picks(generator(self.seed, "random").permutation(rows)[:n], np.zeros(n))
        size = max(SHORTLIST_ROWS, 3 * n)
        if not self._is_informed:
            kept, _ = sample_by_doubt(np.zeros(len(rows)), size, self.seed)
            return self._localised(rows[kept], np.zeros(len(kept)), counts[kept], n)
        if method == "margin":
            return Picks(rows[self._most_doubted(self._margin_doubt(rows), n)], np.zeros(n))

        if len(rows) > size:
            doubt, importance = self._doubt(rows, quick=True)
            kept, stands_for = sample_by_doubt(doubt * importance, size, self.seed)
            rows, counts = rows[kept], counts[kept] * stands_for
        if self.predictor and method in (*PLAIN_METHODS, "kalman"):
            return self._plain(self.predictor, rows, counts, n, method)
        doubt, importance = self._doubt(rows, from_halves=method == "halves")
        kept = (
            self._most_doubted(doubt, max(_CLASS_SHORTLIST_ROWS, 3 * n)) if self._classifies else np.arange(len(rows))
        )
        return self._localised(rows[kept], doubt[kept], (counts * importance)[kept], n)

    def describe(self, method: str) -> str:
        if method != "random" and not self._is_informed:
            return "picks that cover the pool, since the labels say too little yet"
        spread = self.predictor.spread_name if self.predictor else "the margins between classes"
        return METHODS[method].format(spread=spread)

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

    def _kernel(self, X: Floats) -> Kernel:
        if self._classifies or not self._is_informed:
            sample = X[generator(self.seed, "kernel").permutation(len(X))[:500]]
            return plain_kernel(sample, not self._classifies, reach=1.0 if self._classifies else 0.3, noise=0.01)
        kernels = [process.kernel for process in self._processes]
        parts = [replace(part, variance=part.variance / k.variance) for k in kernels for part in k.components]
        return Kernel(tuple(parts), sum(kernel.noise / kernel.variance for kernel in kernels))

    def _localised(self, rows: Positions, doubt: Floats, weights: Floats, n: int) -> Picks:
        rng, X = generator(self.seed, "landmarks"), Chunk(self.pool, rows).X
        appeal = (doubt**0.25 if self._classifies else 0) + np.full(len(X), 1e-3)
        landmarks = rng.choice(len(X), min(_LANDMARKS, len(X)), replace=False, p=appeal / appeal.sum())
        # Rows already asked for count as labelled, since the update needs no label.
        known = np.concatenate([rng.permutation(self.pending.X), rng.permutation(self.labelled)])
        kernel = self._kernel(X)
        covariance = KernelSource(kernel, known, X[landmarks]).covariance(X)
        unexplained = covariance.variance()
        if len(self.pending.positions):
            before = KernelSource(kernel, known[len(self.pending.positions) :], X[:0]).variance(X)
            doubt = doubt * np.minimum(unexplained / before, 1)

        if not doubt.any():
            return Picks.of(rows, select(covariance, n, weights=weights, seed=self.seed))
        # The kernel's share makes blind spots count, where the model is wrong without any doubt.
        share = 4 / (4 + len(self.labelled)) if self._classifies else _KERNEL_SHARE
        share = share if self.probabilities is None else min(share, 0.02)
        variance = (1 - share) * doubt / doubt.mean() + share * unexplained / unexplained.mean()
        noise = 0.3 if self._classifies else 0.15 + 0.35 * variance
        covariance = with_variance(covariance, variance, noise)
        covariance = self.predictor.placed(covariance) if self.predictor else covariance
        return Picks.of(rows, select(covariance, n, weights=weights, seed=self.seed))

    def _plain(self, predictor: Predictor, rows: Positions, weights: Floats, n: int, method: str) -> Picks:
        if method == "kalman":
            source, criterion = predictor.kalman_covariance, "I"
        else:
            source, criterion = predictor.half_sample_covariance, method
        asked = source(self.pending) if len(self.pending.positions) else ()
        covariance = source(Chunk(self.pool, rows))
        return Picks.of(rows, select(covariance, n, criterion, weights=weights, asked=asked, seed=self.seed))


def _over_mean(values: Floats) -> Floats:
    means = values.mean(axis=1, keepdims=True)
    return np.asarray(values / np.where(means > 0, means, 1))
