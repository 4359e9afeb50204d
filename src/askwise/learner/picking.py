"""From a model's opinions of a pool to the rows of a batch."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.core.errors import InputError
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.data.pool import Chunk, Pool
from askwise.design.covariance import Covariance
from askwise.design.selection import select
from askwise.learner.guide import Guide
from askwise.learner.predictors import Opinions, Predictor, margin_doubt
from askwise.learner.shortlist import sample_by_doubt
from askwise.models.kernels import Kernel, plain_kernel
from askwise.sources.localised import KernelSource, with_variance
from askwise.sources.subsets import DEFAULT_SHARDS

METHODS = {
    "localised": "I-optimal picks on a localised covariance, with the spread from {spread}",
    "halves": "I-optimal picks on a localised covariance, with the spread from half-sample refits",
    "I": "I-optimal picks on the half-sample covariance",
    "G": "G-optimal picks on the half-sample covariance",
    "cluster": "one row from each cluster of half-sample contrasts",
    "margin": "the smallest margins between the two likeliest classes",
    "random": "random picks",
}

SHORTLIST_ROWS = 5_000
# Doubt about classes lies on few rows, so fewer are enough.
_CLASS_SHORTLIST_ROWS = 1_500
_LANDMARKS = 256
_KERNEL_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Picks:
    rows: Positions
    gain: Floats


@dataclass(frozen=True, eq=False)
class Picker:
    pool: Pool
    predictor: Predictor | None  # None before there are any labels
    labelled: Floats  # the labelled rows' features
    pending: Chunk
    seed: int

    def pick(self, rows: Positions, counts: Floats, n: int, method: str) -> Picks:
        """Pick ``n`` of ``rows``, which are distinct and each stand for ``counts`` candidates."""
        if method == "random" or n == 0:
            return Picks(generator(self.seed, "random").permutation(rows)[:n], np.zeros(n))
        size = max(SHORTLIST_ROWS, 3 * n)
        if self.predictor is None or not self._guides:
            kept, _ = sample_by_doubt(np.zeros(len(rows)), size, self.seed)
            return self._localised(Chunk(self.pool, rows[kept]), np.zeros(len(kept)), counts[kept], n)
        if method == "margin":
            return self._by_margin(self.predictor, rows, n)

        if len(rows) > size:
            views = [self.predictor.opinions(chunk, quick=True) for chunk in self.pool.chunks(rows)]
            doubt, importance = _combined(self.predictor, _joined(views))
            kept, stands_for = sample_by_doubt(doubt * importance, size, self.seed)
            rows, counts = rows[kept], counts[kept] * stands_for
        chunk = Chunk(self.pool, rows)
        if method in ("I", "G", "cluster"):
            return self._plain(self.predictor, chunk, counts, n, method)

        opinions = self.predictor.opinions(chunk)
        if method == "halves":
            variances = self.predictor.half_sample_variance(chunk)
            opinions = [replace(opinion, doubt=doubt) for opinion, doubt in zip(opinions, variances, strict=True)]
        doubt, importance = _combined(self.predictor, opinions)
        if self._classifies:
            order = generator(self.seed, "order").permutation(len(rows))
            kept = order[np.argsort(-doubt[order], kind="stable")][: max(_CLASS_SHORTLIST_ROWS, 3 * n)]
            chunk, doubt, counts, importance = Chunk(self.pool, rows[kept]), doubt[kept], counts[kept], importance[kept]
        return self._localised(chunk, doubt, counts * importance, n)

    def describe(self, method: str) -> str:
        if method != "random" and not (self.predictor and self._guides):
            return "picks that cover the pool, since the labels say too little yet"
        return METHODS[method].format(spread=self.predictor and self.predictor.spread_name)

    @property
    def _guides(self) -> list[Guide]:
        return [guide for guide in self.predictor.guides if guide.blend.process] if self.predictor else []

    @property
    def _classifies(self) -> bool:
        return bool(self._guides) and all(guide.lesson.classify for guide in self._guides)

    def _kernel(self, X: Floats) -> Kernel:
        if not self._guides or self._classifies:
            sample = generator(self.seed, "kernel").permutation(len(X))[:500]
            return plain_kernel(X[sample], smooth=not self._guides, reach=1.0 if self._guides else 0.3, noise=0.01)
        kernels = [guide.blend.process.kernel for guide in self._guides if guide.blend.process]
        parts = [replace(part, variance=part.variance / k.variance) for k in kernels for part in k.components]
        return Kernel(tuple(parts), sum(kernel.noise / kernel.variance for kernel in kernels))

    def _localised(self, chunk: Chunk, doubt: Floats, weights: Floats, n: int) -> Picks:
        rng, X = generator(self.seed, "landmarks"), chunk.X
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
            return _selected(chunk, covariance, weights, n, "I", self.seed)
        # The kernel's share makes blind spots count, where the model is wrong without any doubt.
        share = 4 / (4 + len(self.labelled)) if self._classifies else _KERNEL_SHARE
        variance = (1 - share) * doubt / doubt.mean() + share * unexplained / unexplained.mean()
        noise = 0.3 if self._classifies else 0.15 + 0.35 * variance
        return _selected(chunk, with_variance(covariance, variance, noise), weights, n, "I", self.seed)

    def _plain(self, predictor: Predictor, chunk: Chunk, weights: Floats, n: int, criterion: str) -> Picks:
        halves = predictor.half_sample(DEFAULT_SHARDS)
        asked = halves.covariance(predictor.inputs(self.pending)) if len(self.pending.positions) else None
        return _selected(chunk, halves.covariance(predictor.inputs(chunk)), weights, n, criterion, self.seed, asked)

    def _by_margin(self, predictor: Predictor, rows: Positions, n: int) -> Picks:
        if not self._classifies:
            raise InputError("Margins need classes. For a numeric target, use the default method.")
        rows = generator(self.seed, "ties").permutation(rows)
        doubts = [sum(map(margin_doubt, predictor.outputs(chunk))) for chunk in self.pool.chunks(rows)]
        return Picks(rows[np.argsort(-np.concatenate(doubts), kind="stable")[:n]], np.zeros(n))


def _selected(
    chunk: Chunk, covariance: Covariance, weights: Floats, n: int, criterion: str, seed: int, asked: Covariance | None = None
) -> Picks:
    selection = select(covariance, n, criterion, weights=weights, asked=asked or (), seed=seed)
    return Picks(chunk.positions[selection.rows], selection.gain / (selection.variance_before or 1))


def _joined(views: list[Opinions]) -> Opinions:
    return [
        replace(parts[0], outputs=np.concatenate([p.outputs for p in parts]), doubt=np.concatenate([p.doubt for p in parts]))
        for parts in zip(*views, strict=True)
    ]


def _combined(predictor: Predictor, opinions: Opinions) -> tuple[Floats, Floats]:
    """Return one doubt per row in which every target counts alike, and what an error there costs."""
    doubts = np.array([opinion.doubt / (opinion.doubt.mean() or 1) for opinion in opinions])
    slopes = np.array([scale.slope(o.outputs[:, 0]) for scale, o in zip(predictor.scales, opinions, strict=True)])
    costs = (slopes / slopes.mean(axis=1, keepdims=True)) ** 2
    return doubts.mean(axis=0), np.average(costs, axis=0, weights=doubts + 1e-9)
