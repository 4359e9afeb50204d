"""Going through rows that the user passes, whether they are in memory or in a large store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from askwise.core.progress import notify
from askwise.core.types import Rows
from askwise.data.at_hand import opened
from askwise.features.featurizer import Featurizer
from askwise.features.pool import RICH_CHUNK_ROWS, Chunk, Pool
from askwise.io.stores.store import Excerpt, Piece, Store

Result = TypeVar("Result")

# A larger library would only churn through the cache of descriptions.
_CACHED_ROWS = 2_000_000


@dataclass(frozen=True, eq=False)
class Scanner:
    """What a worker needs to make pools of a store's rows."""

    features: Featurizer
    uses_cache: bool
    portable: bool

    @classmethod
    def of(cls, store: Store, features: Featurizer, portable: bool = True) -> "Scanner":
        return cls(features.for_files() if store.adapters else features, len(store) <= _CACHED_ROWS, portable)

    def pool(self, excerpt: Excerpt, inputs: Rows | None = None) -> Pool:
        return Pool(excerpt.rows, self.features, inputs, excerpt.positions)

    def map(self, store: Store, job: Callable[[Any], Result], label: str, **options: Any) -> Iterator[Result]:
        """Rows that must be described come in smaller pieces, and their descriptions are not kept."""
        options |= {"most_rows": RICH_CHUNK_ROWS} if self.features.encoders else {}
        return store.map(partial(self._forgetting, job), label, portable=self.portable, **options)

    def _forgetting(self, job: Callable[[Any], Result], item: Any) -> Result:
        with self.features.briefly(self.uses_cache):
            return job(item)

    def map_chunks(
        self, store: Store, work: Callable[[Chunk], Result], with_rows: bool = False
    ) -> Iterator[tuple[Excerpt, list[Result]]]:
        """Yield each piece's positions, its stored rows if wanted, and the results for its chunks."""
        return self.map(store, partial(self._on_chunks, work, with_rows), "Predicting")

    def _on_chunks(
        self, work: Callable[[Chunk], Result], with_rows: bool, job: tuple[Piece, None]
    ) -> tuple[Excerpt, list[Result]]:
        excerpt = job[0].load()
        results = list(map(work, self.pool(excerpt).chunks()))
        return replace(excerpt, stored=excerpt.stored if with_rows else None, rows=None), results


def open_rows(rows: Rows, features: Featurizer) -> Store | None:
    """Return a store, unless the rows are in memory and few."""
    store = opened(rows, [column.name for column in features.columns], notes := list[str]())
    for note in notes:
        notify(note)
    return store


def whole_pool(rows: Rows, features: Featurizer, store: Store | None) -> Pool:
    return Pool(rows, features) if store is None else Scanner.of(store, features).pool(store.whole())
