"""The rows of a large pool that are kept while the rest stream past.

Each has a priority, and the highest stay. Where that is the row's appeal over a random key, this is priority sampling,
and the priority of the best row that is dropped says how many rows each of the others stands for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from askwise.core.types import Floats, Mask, Positions, Values
from askwise.data.duplicates import turns
from askwise.io.stores.store import Excerpt


@dataclass(frozen=True, eq=False)
class Tickets:
    """Every array has an entry for each row."""

    priority: Floats
    appeal: Floats  # infinite where rows are ranked and not sampled
    hashes: Values
    costs: Floats
    groups: Values  # rows x caps
    is_spare: Mask  # a copy of a row that was asked for, or too dear
    copies: Floats
    stands_for: Floats

    @property
    def weights(self) -> Floats:
        return np.maximum(self.copies, self.stands_for * (self.copies > 0))

    def take(self, rows: Positions) -> "Tickets":
        return Tickets(*(values[rows] for values in vars(self).values()))

    def best(self, size: int, n: int, rooms: Sequence[int]) -> tuple[Positions, "Tickets"]:
        """Keep ``size`` rows for a batch of ``n``: distinct ones first, and no group beyond its share."""
        order = np.argsort(-self.priority)
        ranked, is_copy = self.take(order), np.zeros(len(order), dtype=np.intp)
        if not np.diff(np.sort(ranked.hashes)).all():
            # The cheapest copy speaks for all, with the luck of the luckiest.
            _, first, kinds = np.unique(ranked.hashes, return_index=True, return_inverse=True)
            ranked = replace(
                ranked,
                priority=ranked.priority[first[kinds]],
                copies=np.bincount(kinds, ranked.copies)[kinds].astype(float),
            )
            regrouped = np.lexsort((ranked.costs, first[kinds]))
            order, ranked = order[regrouped], ranked.take(regrouped)
            is_copy = turns(ranked.hashes)
            ranked.copies[is_copy > 0] = 0
        tier = 2 * (is_copy + ranked.is_spare)
        for groups, room in zip(ranked.groups.T, rooms, strict=True):
            fresh = np.flatnonzero(tier == 0)
            tier[fresh] = turns(groups[fresh]) >= room * size / n
        places = np.argsort(tier, kind="stable") if tier.any() else np.arange(len(tier))
        if len(places) > size and tier[places[size]] == 0:
            np.maximum(ranked.stands_for, ranked.priority[places[size]] / ranked.appeal, out=ranked.stands_for)
        places = places[: min(size, np.sum(tier < 2) + n)]
        places = places[np.argsort(order[places])]
        return order[places], ranked.take(places)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Rows stay in the order of their positions."""

    excerpt: Excerpt
    tickets: Tickets

    @staticmethod
    def join(parts: Sequence["Reservoir"]) -> "Reservoir":
        arrays = zip(*(vars(part.tickets).values() for part in parts), strict=True)
        return Reservoir(Excerpt.join([part.excerpt for part in parts]), Tickets(*map(np.concatenate, arrays)))

    def best(self, size: int, n: int, rooms: Sequence[int]) -> "Reservoir":
        places, tickets = self.tickets.best(size, n, rooms)
        return Reservoir(self.excerpt.take(places), tickets)
