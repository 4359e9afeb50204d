"""Runs every fit and scan.

Each job gets one BLAS thread and results come back in order, so that cores are never oversubscribed
and no number depends on how many workers there are.
"""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import threadpoolctl

from askwise.core.errors import require_count
from askwise.core.progress import announce_duration, listening, track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting worker processes and importing scikit-learn in them costs about a second.
PROCESS_PAYOFF_SECONDS = 2.5

_workers: ContextVar[int | None] = ContextVar("askwise_workers", default=None)
_limited: ContextVar[bool] = ContextVar("askwise_thread_limit", default=False)


@contextmanager
def using_workers(workers: int | None) -> Iterator[None]:
    """Use this many workers inside the block; ``None`` leaves the setting as it is."""
    if workers is not None:
        require_count("workers", workers)
    token = _workers.set(workers or _workers.get())
    try:
        yield
    finally:
        _workers.reset(token)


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


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread inside the block."""
    if _limited.get():
        yield
        return
    token = _limited.set(True)
    try:
        with _native_libraries(len(sys.modules)).limit(limits=1):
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


def _run_alone(function: Callable[[Item], Result], item: Item) -> Result:
    with using_workers(1), listening(), one_thread():
        return function(item)


def _prepare_thread() -> None:
    _workers.set(1)
    _limited.set(True)
    # The BLAS limit is the whole process's, and the caller holds it. OpenMP has one for each thread.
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


def map_processes(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    label: str,
    seconds_each: float,
    portable: Callable[[], bool] = lambda: True,
) -> list[Result]:
    """Map code that may not be safe in threads, in processes where they repay their start.

    ``portable`` says whether the jobs and their results can travel between processes.
    """
    seconds = seconds_each * len(items)
    workers = min(worker_count(), len(items))
    if workers < 2 or seconds < PROCESS_PAYOFF_SECONDS or not portable():
        workers = 1
    announce_duration(label, seconds / workers)
    job = partial(_run_alone, function)
    if workers == 1:
        return list(track(map(job, items), len(items), label))

    import joblib

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        results = joblib.Parallel(workers, return_as="generator")(map(joblib.delayed(job), items))
        return list(track(results, len(items), label))


def travels(*objects: object) -> bool:
    """Say whether these can be sent to another process."""
    import cloudpickle

    try:
        cloudpickle.dumps(objects, protocol=5, buffer_callback=lambda buffer: None)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RuntimeError):
        return False
    return True
