"""Running jobs on a Dask cluster."""

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from askwise.core.errors import AskwiseError, InputError
from askwise.core.importing import import_extra
from askwise.core.progress import notify
from askwise.core.version import VERSION

_CONNECT_SECONDS = 10
# Jobs that wait for each thread, so that none idles while a result is fetched.
_QUEUED = 4


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """``scheduler`` is an address, a cluster, or a client, which is left open."""
    distributed = import_extra("distributed", "dask", "A scheduler was named")
    if isinstance(scheduler, distributed.Client):
        if scheduler.status != "running":
            raise InputError("The Dask client has been closed. Fit again with an open one, or with no scheduler.")
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). Give the address that `dask scheduler` prints."
        ) from error
    with client:
        yield client


def map_cluster(client: Any, run: Callable[..., Any], parcel: bytes, items: Iterable[Any]) -> Iterator[Any]:
    """Yield ``run(name, fetch, item)`` for each item in order, with few jobs under way at once."""
    from distributed import KilledWorker

    if not client.nthreads():
        notify("The scheduler has no workers yet, so askwise is waiting for some.")
    name, waiting = uuid.uuid4().hex, deque[Any]()

    def submit(function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(function, *arguments, pure=False)

    # As a task, the parcel outlives the workers that hold it. Scattered data would not.
    shared = submit(bytes, parcel)
    try:
        room = 0
        for item in items:
            # In a box, since Dask would search a tuple or a list for tasks.
            waiting.append(submit(_run_job, _Box((run, name, VERSION, item)), shared))
            if len(waiting) >= room:
                room = _QUEUED * max(sum(client.nthreads().values()), 1)
            while len(waiting) >= room:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except KilledWorker as error:
        raise AskwiseError(
            "One job brought down several Dask workers in turn. Give each more memory, or see their logs."
        ) from error
    except ModuleNotFoundError as error:
        raise InputError(
            f"A Dask worker failed: {error}. Install the same packages there as here, askwise among them."
        ) from error
    finally:
        client.cancel([shared, *waiting])


class _Box:
    def __init__(self, contents: Any) -> None:
        self.contents = contents


def _run_job(box: _Box, parcel: bytes) -> Any:
    run, name, version, item = box.contents
    if version != VERSION:
        raise InputError(f"A Dask worker has askwise {VERSION}, and this is {version}. Install the same on both.")
    return run(name, lambda: parcel, item)
