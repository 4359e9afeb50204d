"""Going through a store a piece at a time, here or on workers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from askwise.features.cache import using_cache
from askwise.features.featurizer import Featurizer
from askwise.features.points import DESCRIBED_CHUNK_ROWS
from askwise.io.stores.store import Store

Result = TypeVar("Result")

# A larger library would only churn through the cache of descriptions.
_CACHED_ROWS = 2_000_000


def scan(
    store: Store, featurizer: Featurizer, job: Callable[[Any], Result], label: str, **options: Any
) -> Iterator[Result]:
    """``Store.map``, with smaller pieces where rows must be described."""
    options |= {"most_rows": DESCRIBED_CHUNK_ROWS} if featurizer.encoding.encoders else {}
    return store.map(partial(_with_cache, len(store) <= _CACHED_ROWS, job), label, **options)


def _with_cache(uses_cache: bool, job: Callable[[Any], Result], item: Any) -> Result:
    with using_cache(uses_cache):
        return job(item)
