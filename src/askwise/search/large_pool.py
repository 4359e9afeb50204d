"""Searching a large pool: one pass with a light copy of the model keeps the rows that are worth a closer look."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from askwise.acquisition.acquisition import Acquisition, Scorer, shortlist_size
from askwise.core.seeds import uniform_keys
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.rules.condition import allowed
from askwise.design.constraints import Constraints
from askwise.features.featurizer import Featurizer
from askwise.features.points import Faults, Points
from askwise.io.stores.store import Excerpt, Piece, Store, within
from askwise.search.reservoir import Reservoir, Tickets
from askwise.search.rules import Rules
from askwise.search.scans import scan
from askwise.search.search import Proposal, require_batch_size
from askwise.search.table import TableSearch

# The rows kept, as a multiple of the shortlist that is drawn from them. Descriptions take more room than numbers.
_KEPT, _KEPT_IF_DESCRIBED, _KEPT_IF_WIDE = 10, 4, 2
_KEPT_CELLS = 2**24
# A piece may send this many times its even share of the rows kept.
_QUOTA = 4


@dataclass(frozen=True, eq=False)
class LargePoolSearch:
    store: Store
    featurizer: Featurizer
    typical: Points  # an even sample of the candidates
    barred: Positions
    shuns: Callable[[Excerpt], Mask] | None = None  # finds more rows that must not be picked
    predictions: Floats | None = None

    def propose(self, acquisition: Acquisition, rules: Rules, n: int) -> Proposal:
        store, count = self.store, len(rules.included)
        require_batch_size(min(n, len(store)))
        reservoir, faults, removed = self._screened(acquisition, rules, min(n, len(store)))
        # The sample's empty share gives the columns the types that they have in the labelled rows.
        included = [store.gather(rules.included)] if count else []
        kept = Excerpt.join([store.sample().take(np.arange(0)), reservoir.excerpt, *included])
        predictions = None if self.predictions is None else self.predictions[kept.positions]
        points = self.featurizer.transform(kept.rows, kept.positions, predictions, bool(store.adapters))
        table = TableSearch(
            points, np.ones(len(kept), dtype=bool), np.append(reservoir.tickets.weights, np.ones(count))
        )
        proposal = table.propose(acquisition, replace(rules.take(kept.positions, len(store)), conditions=()), n)
        stored, notes = kept.take(proposal.points.places).stored, [*proposal.notes, *faults.notes()]
        return replace(proposal, typical=self.typical, notes=notes, removed=removed, stored=stored)

    def _screened(self, acquisition: Acquisition, rules: Rules, n: int) -> tuple[Reservoir, Faults, Values]:
        store, least, light = self.store, shortlist_size(n), acquisition.light()
        most = least * (_KEPT_IF_DESCRIBED if self.featurizer.encoding.encoders else _KEPT)
        size = max(min(most, _KEPT_CELLS // store.width), _KEPT_IF_WIDE * least)
        costs = rules.take(self.typical.positions, len(store)).costs(self.typical, np.arange(0))
        screen = Screen(
            partial(self.featurizer.transform, from_files=bool(store.adapters)),
            light,
            light.scorer(self.typical, max(size * len(self.typical) // len(store) // 4, 5)),
            self.shuns,
            acquisition.asked_hashes,
            float(costs.mean()),
            n,
            size,
            len(store),
        )
        barred = np.union1d(self.barred, rules.included)

        def beside(span: slice) -> tuple[Rules, Positions, Floats | None]:
            predictions = None if self.predictions is None else np.array(self.predictions[span])
            return rules.take(np.arange(span.start, span.stop), len(store)), within(barred, span), predictions

        parts, faults, rooms = list[Reservoir](), Faults(), [most for _, most in rules.caps]
        portable = acquisition.fitted.is_portable
        removed = np.zeros((len(rules.conditions), 2), dtype=np.int64)
        pieces = scan(store, self.featurizer, screen, "Scanning the pool", beside=beside, portable=portable)
        for part, more, counts in pieces:
            faults, removed = faults + more, removed + counts
            parts += [part] if part else []
            if sum(len(own.excerpt) for own in parts) > 2 * size:
                parts = [Reservoir.join(parts).best(size, n, rooms)]
        if not parts:
            raise rules.no_candidates(removed)
        return Reservoir.join(parts).best(size, n, rooms), faults, removed


@dataclass(frozen=True, eq=False)
class Screen:
    """The job for one piece. A sample of the whole set its scorer, so the cuts between pieces change no score."""

    transform: Callable[[Rows, Positions, Floats | None], Points]
    acquisition: Acquisition
    scorer: Scorer
    shuns: Callable[[Excerpt], Mask] | None
    asked: Values  # the hashes of labelled and pending rows
    usual_cost: float
    n: int
    size: int  # how many rows are kept
    total: int  # of how many

    def __call__(
        self, job: tuple[Piece, tuple[Rules, Positions, Floats | None]]
    ) -> tuple[Reservoir | None, Faults, Values]:
        piece, (rules, barred, predictions) = job
        excerpt = piece.load()
        is_offered = ~self.shuns(excerpt) if self.shuns else np.ones(len(excerpt), dtype=bool)
        is_offered[barred - piece.span.start] = False
        is_offered, removed = allowed(rules.conditions, excerpt.rows, is_offered)
        if len(offered := np.flatnonzero(is_offered)) == 0:
            return None, Faults(), removed
        keys = uniform_keys(self.acquisition.seed, "screen", piece.span.start, len(excerpt))[offered]
        if len(offered) < len(excerpt):
            excerpt, rules = excerpt.take(offered), rules.take(offered, len(excerpt))
            predictions = None if predictions is None else predictions[offered]
        points = self.transform(excerpt.rows, excerpt.positions, predictions)
        if len(rows := np.flatnonzero(~points.unreadable)) == 0:
            return None, points.faults(), removed
        quota = min(max(_QUOTA * self.size * len(offered) // self.total, shortlist_size(self.n)), self.size)
        places, tickets = self._tickets(points, rows, keys[rows], rules).best(
            quota, self.n, [most for _, most in rules.caps]
        )
        return Reservoir(excerpt.take(rows[places]), tickets), points.faults(), removed

    def _tickets(self, points: Points, rows: Positions, keys: Floats, rules: Rules) -> Tickets:
        acquisition, ones, money = self.acquisition, np.ones(len(rows)), rules.spend or np.inf
        readable, costs = points[rows], rules.costs(points, rows)[rows]
        appeal = self.scorer(readable)
        if acquisition.weighs_constraints:
            appeal = appeal * Constraints(acquisition.feasibility_of(readable), costs, money).appeal(
                self.n, self.usual_cost
            )
        priority, appeal = (
            (appeal * (1 + 1e-11 * keys), ones * np.inf) if acquisition.ranks else (appeal / keys, appeal)
        )
        groups = np.array([own[rows] for own in rules.groups(points)]).reshape(-1, len(rows)).T
        is_spare = pl.Series(readable.hashes).is_in(pl.Series(self.asked).implode()).to_numpy() | (costs > money)
        return Tickets(priority, appeal, readable.hashes, costs, groups, is_spare, ones, ones.copy())
