"""One pass over a large pool with a light copy of the model, which keeps the rows that are worth a closer look."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from askwise.core.seeds import uniform_keys
from askwise.core.types import Floats, Positions, Values
from askwise.design.constraints import Constraints
from askwise.features.pool import Faults, Pool
from askwise.io.rows import take_rows
from askwise.io.stores.store import Excerpt, Origin, Piece, Store, within
from askwise.learner.goals import Aim
from askwise.learner.guide import Guide
from askwise.learner.odds import feasibility_of
from askwise.learner.order import Order
from askwise.learner.picking import shortlist_size
from askwise.learner.predictors import Predictor, margin_doubt
from askwise.learner.reservoir import Reservoir, Tickets
from askwise.learner.rules import Rules, no_candidates
from askwise.learner.scans import Scanner
from askwise.learner.seeking import Prospects, Ranking

# The rows kept, as a multiple of the shortlist that is drawn from them. Descriptions take more room than numbers.
_KEPT, _KEPT_IF_DESCRIBED, _KEPT_IF_WIDE = 10, 4, 2
_KEPT_CELLS = 2**24
# A piece may send this many times its even share of the rows kept.
_QUOTA = 4


@dataclass(frozen=True, eq=False)
class Judgement:
    """What the model makes of rows. It has no ``predictor`` where the labels say too little."""

    predictor: Predictor | None
    failures: Guide | None
    aims: list[Aim]  # none unless the order seeks
    has_probabilities: bool  # handed in, as the pool's inputs

    def doubts(self, pool: Pool, rows: Positions) -> Floats:
        """Return targets x rows, each with what an error there costs."""
        if self.has_probabilities:
            return margin_doubt(pool.inputs[rows])[None]
        if (predictor := self.predictor) is None:
            return np.zeros((1, len(rows)))
        parts = []
        for chunk in pool.chunks(rows):
            views = zip(predictor.scales, *predictor.opinions(chunk, quick=True), strict=True)
            parts.append([doubt * scale.slope(outputs[:, 0]) ** 2 for scale, outputs, doubt in views])
        return np.concatenate(parts, axis=1)


class Screen:
    """Scores each piece against a sample of the whole, so that no score depends on how the pool is cut up."""

    def __init__(
        self,
        judgement: Judgement,
        scanner: Scanner,
        targets: list[str],
        origin: Origin,
        barred: Positions,
        order: Order,
        predictions: Floats | None,
        seen: Values,
        seed: int,
    ) -> None:
        self._judgement, self._scanner, self._targets, self._seen, self._seed = judgement, scanner, targets, seen, seed
        store, self._shuns, self._total = origin.store, origin.shuns, len(origin.store)
        self._least = shortlist_size(order.n)
        most = self._least * (_KEPT_IF_DESCRIBED if scanner.features.encoders else _KEPT)
        self.size = max(min(most, _KEPT_CELLS // store.width), _KEPT_IF_WIDE * self._least)

        sample = store.sample()
        order = order.take(sample.positions, self._total)
        pool = scanner.pool(sample, None if predictions is None else predictions[sample.positions])
        rules, rows = (
            Rules(order, sample.rows, targets),
            np.flatnonzero(~pool.unreadable & ~np.isin(sample.positions, barred)),
        )
        rows = rows if len(rows) else np.arange(len(pool))
        self._usual_cost = float(rules.costs(pool, rows[:0]).mean())
        if judgement.predictor and judgement.aims:
            prospects = Prospects.of(judgement.predictor, pool, rows, judgement.aims, order.exploration)
            among_best = max(self.size * len(rows) // self._total // 4, 5)
            self._usual_doubts = prospects.usual_doubts
            self._ranking = Ranking(prospects.values, among_best, self._odds(pool, rows, rules))
        elif order.method != "random":
            self._usual_doubts = np.maximum(np.mean(judgement.doubts(pool, rows), axis=1), 1e-12).tolist()

    def __call__(self, job: tuple[Piece, tuple[Order, Positions, Floats | None]]) -> tuple[Reservoir | None, Faults]:
        piece, (order, barred, predictions) = job
        excerpt = piece.load()
        is_offered = Rules(order, excerpt.rows, self._targets).met(len(excerpt))
        is_offered[barred - piece.span.start] = False
        offered = np.flatnonzero(is_offered & ~self._shuns(excerpt) if self._shuns else is_offered)
        if len(offered) == 0:
            return None, Faults()
        keys = uniform_keys(self._seed, "screen", piece.span.start, len(excerpt))[offered]
        if len(offered) < len(excerpt):
            excerpt, order = excerpt.take(offered), order.take(offered, len(excerpt))
            predictions = None if predictions is None else take_rows(predictions, offered)
        pool = self._scanner.pool(excerpt, predictions)
        if len(rows := np.flatnonzero(~pool.unreadable)) == 0:
            return None, pool.faults()
        tickets = self._tickets(pool, rows, keys[rows], order, Rules(order, excerpt.rows, self._targets))
        quota = min(max(_QUOTA * self.size * len(offered) // self._total, self._least), self.size)
        places, tickets = tickets.best(quota, order.n, [most for _, most in order.caps])
        return Reservoir(excerpt.take(rows[places]), tickets), pool.faults()

    def _tickets(self, pool: Pool, rows: Positions, keys: Floats, order: Order, rules: Rules) -> Tickets:
        judgement, ones, costs = self._judgement, np.ones(len(rows)), rules.costs(pool, rows)[rows]
        appeal: Floats = ones
        is_ranked = False
        if order.method != "random":
            constraints = Constraints(self._odds(pool, rows, rules), costs, order.spend or np.inf)
            if judgement.predictor and judgement.aims:
                prospects = Prospects.of(
                    judgement.predictor, pool, rows, judgement.aims, order.exploration, self._usual_doubts
                )
                appeal, is_ranked = self._ranking(prospects.values), True
            else:
                doubt = np.mean(judgement.doubts(pool, rows) / np.array(self._usual_doubts)[:, None], axis=0)
                # Half of the rows kept are drawn evenly, so a poor screen cannot hide a region.
                appeal, is_ranked = (doubt + 1e-30, True) if order.method == "margin" else (doubt + 1, False)
            appeal = appeal * constraints.appeal(order.n, self._usual_cost)
        priority = appeal * (1 + 1e-11 * keys) if is_ranked else appeal / keys
        hashes, groups = pool.hashes[rows], np.array([own[rows] for own in rules.groups(pool)]).reshape(-1, len(rows)).T
        is_seen = pl.Series(hashes).is_in(pl.Series(self._seen).implode()).to_numpy()
        is_spare = is_seen | (costs > (order.spend or np.inf))
        return Tickets(
            priority, ones * np.inf if is_ranked else appeal, hashes, costs, groups, is_spare, ones, ones.copy()
        )

    def _odds(self, pool: Pool, rows: Positions, rules: Rules) -> Floats:
        if self._judgement.failures is None and not rules.on_targets:
            return np.ones(len(rows))
        return feasibility_of(pool, rows, self._judgement.failures, self._judgement.predictor, rules.on_targets)

    def scan(
        self, store: Store, order: Order, barred: Positions, predictions: Floats | None
    ) -> tuple[Excerpt, Floats, Faults]:
        """Return the rows kept, how many each stands for, and the cells that could not be read."""

        def beside(span: slice) -> tuple[Order, Positions, Floats | None]:
            own = order.take(np.arange(span.start, span.stop), len(store))
            return own, within(barred, span), None if predictions is None else np.array(predictions[span])

        parts, faults, rooms = list[Reservoir](), Faults(), [most for _, most in order.caps]
        for part, more in self._scanner.map(store, self, "Scanning the pool", beside=beside):
            faults += more
            parts += [part] if part else []
            if sum(len(own.excerpt) for own in parts) > 2 * self.size:
                parts = [Reservoir.join(parts).best(self.size, order.n, rooms)]
        if not parts:
            raise no_candidates(order)
        kept = Reservoir.join(parts).best(self.size, order.n, rooms)
        return kept.excerpt, kept.tickets.weights, faults
