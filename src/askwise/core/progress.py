"""Progress and notices. Without a listener, such as the command line's, notices go to the log."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Listener:
    """Subclass this to show progress; the base class shows nothing."""

    def track(self, steps: Iterable[T], total: int, label: str) -> Iterable[T]:
        """Yield ``steps`` unchanged, each as it is finished."""
        return steps

    def notice(self, message: str) -> None:
        """Receive a sentence that should be seen before the work ends."""


class _Log(Listener):
    def notice(self, message: str) -> None:
        logging.getLogger("askwise").warning(message)


_SILENT, _LOG = Listener(), _Log()
_listener: ContextVar[Listener] = ContextVar("askwise_listener", default=_LOG)


@contextmanager
def listening(listener: Listener = _SILENT) -> Iterator[None]:
    """Send the progress of every askwise call inside the block to ``listener``."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(steps: Iterable[T], total: int, label: str | None) -> Iterable[T]:
    return steps if label is None else _listener.get().track(steps, total, label)


def notify(message: str) -> None:
    _listener.get().notice(message)


def announce_duration(work: str, seconds: float) -> None:
    """Say how long some work will take, if that is long enough to matter."""
    if seconds >= 10:
        duration = f"{round(seconds / 5) * 5} seconds" if seconds < 100 else f"{seconds / 60:.0f} minutes"
        notify(f"{work} will take about {duration}.")
