"""Runs every fit and scan: in threads, in processes or on a Dask cluster.

Each job gets one BLAS thread and results come back in order, so that cores are never oversubscribed
and no number depends on how many workers there are.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import threadpoolctl

from askwise.core.cluster import connected, map_cluster
from askwise.core.errors import AskwiseError, InputError, require_count
from askwise.core.parcel import pack, unpacked
from askwise.core.progress import announce_duration, listening, track
from askwise.core.shared_settings import SharedSetting

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting worker processes and importing scikit-learn in them costs about a second.
PROCESS_PAYOFF_SECONDS = 2.5

_BLAS_LIMIT = SharedSetting()
_workers: ContextVar[int | None] = ContextVar("askwise_workers", default=None)
# Connects on its first call, so that work which sends no job needs no cluster.
_client: ContextVar[Callable[[], Any] | None] = ContextVar("askwise_client", default=None)
_limited: ContextVar[bool] = ContextVar("askwise_thread_limit", default=False)


@contextmanager
def using_workers(workers: int | None, scheduler: Any = None) -> Iterator[None]:
    """Use this many cores, and this Dask scheduler, inside the block; ``None`` leaves a setting as it is."""
    if workers is not None:
        require_count("workers", workers)
    with ExitStack() as stack:
        stack.callback(_workers.reset, _workers.set(workers or _workers.get()))
        if scheduler is not None and _client.get() is None:
            connect = cache(lambda: stack.enter_context(connected(scheduler)))
            stack.callback(_client.reset, _client.set(connect))
        yield


def worker_count() -> int:
    return _workers.get() or _core_count()


@cache
def _core_count() -> int:
    import joblib

    return int(joblib.cpu_count())


@lru_cache(maxsize=1)
def _native_libraries(module_count: int) -> Any:
    """Searching for them is slow, and only a new import can bring another."""
    return threadpoolctl.ThreadpoolController()


def _limit_for_all(blas: Any) -> Any:
    """threadpoolctl heeds only the thread that set OpenBLAS's limit, and another may be the one to lift it."""
    limit = blas.limit(limits=1)
    threadpoolctl.OpenBLASController.clear_controlling_thread()
    return limit


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread inside the block."""
    if _limited.get():
        yield
        return
    token = _limited.set(True)
    try:
        # The BLAS limit is the whole process's. OpenMP has one for each thread.
        blas, openmp = (_native_libraries(len(sys.modules)).select(user_api=api) for api in ("blas", "openmp"))
        with _BLAS_LIMIT.held(lambda: _limit_for_all(blas)), openmp.limit(limits=1):
            yield
    finally:
        _limited.reset(token)


@contextmanager
def every_thread() -> Iterator[None]:
    """Give BLAS all the workers for one product that is too large for any cache. Its last digits may vary."""
    # threadpoolctl's own context manager takes a tenth of such a product's time.
    libraries = [each for each in _native_libraries(len(sys.modules)).lib_controllers if each.user_api == "blas"]
    before = [library.num_threads for library in libraries]
    try:
        for library in libraries:
            library.set_num_threads(worker_count())
        yield
    finally:
        for library, count in zip(libraries, before, strict=True):
            library.set_num_threads(count)


def chunks(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices; an empty range gives one empty slice."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def _prepare_thread() -> None:
    _workers.set(1)
    _limited.set(True)
    # The caller holds the BLAS limit.
    _native_libraries(len(sys.modules)).limit(limits=1, user_api="openmp")


def map_threads(function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None) -> list[Result]:
    """Map askwise's own array code, which releases the interpreter lock, over ``items``."""
    with one_thread():
        if len(items) < 2 or worker_count() == 1:
            return list(track(map(function, items), len(items), label))
        pool = ThreadPoolExecutor(min(worker_count(), len(items)), initializer=_prepare_thread)
        try:
            return list(track(pool.map(function, items), len(items), label))
        finally:
            pool.shutdown(cancel_futures=True)


def map_fits(function: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """Map askwise's own fits: on the cluster if there is one, and else in threads."""
    if _client.get() is None:
        return map_threads(function, items, label)
    return list(map_jobs(function, items, len(items), label))


def map_jobs(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    total: int,
    label: str | None,
    seconds_each: float = 0.0,
    portable: bool = True,
    has_threads: bool = False,
) -> Iterator[Result]:
    """Map code that may not be safe in threads: on the cluster, or here until processes would repay their start.

    ``items`` are drawn only a little ahead of the results. ``seconds_each`` is a guess, if there is one.
    A function that ``has_threads`` uses every core by itself, and one that is not ``portable`` always runs here.
    """
    if (connect := _client.get()) is None or not (portable and total):
        results = _map_locally(function, iter(items), total, label, seconds_each, portable and not has_threads)
    elif parcel := pack(function):
        results = map_cluster(connect(), _run_parcel, parcel, items)
    else:
        raise InputError("The model cannot be pickled, so it cannot be sent to the cluster. Leave the scheduler out.")
    yield from track(results, total, label)


def _map_locally(
    function: Callable[[Item], Result],
    items: Iterator[Item],
    total: int,
    label: str | None,
    seconds_each: float,
    portable: bool,
) -> Iterator[Result]:
    announced, last = label is None, None
    for done, item in enumerate(items):
        left, parcel = total - done, None
        if portable and min(worker_count(), left) > 1 and seconds_each * left > PROCESS_PAYOFF_SECONDS:
            portable = bool((parcel := pack(function)) and pack(item, last))
        workers = min(worker_count(), left) if parcel and portable else 1
        announced = announced or announce_duration(str(label), seconds_each * left / workers)
        if parcel and portable:
            yield from _map_processes(parcel, chain([item], items), workers)
            return
        began = time.perf_counter()
        with listening(), one_thread():
            last = function(item)
        seconds_each = time.perf_counter() - began
        yield last


def _map_processes(parcel: bytes, items: Iterable[Any], workers: int) -> Iterator[Any]:
    import joblib

    with tempfile.TemporaryDirectory() as folder, joblib.parallel_config("loky", inner_max_num_threads=1):
        (path := Path(folder, "parcel")).write_bytes(parcel)
        # joblib would keep every large array of the items on disk until the end.
        run = joblib.Parallel(workers, return_as="generator", max_nbytes=None, batch_size=1)
        try:
            with _new_processes_on_one_thread():
                results = run(joblib.delayed(_run_parcel)(folder, path.read_bytes, item) for item in items)
            yield from results
        except BrokenExecutor as error:
            raise AskwiseError(
                "A worker process ended abruptly, most often for lack of memory. Try fewer with --workers (workers=)."
            ) from error


@contextmanager
def _new_processes_on_one_thread() -> Iterator[None]:
    """joblib sees to BLAS and OpenMP, but not to polars, which reads this when a process starts."""
    import polars

    polars.thread_pool_size()  # starts this process's own threads
    was_set = "POLARS_MAX_THREADS" in os.environ
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["POLARS_MAX_THREADS"]


def _run_parcel(name: str, fetch: Callable[[], bytes], item: Any) -> Any:
    function = unpacked(name, fetch)
    with using_workers(1), listening(), one_thread():
        return function(item)
