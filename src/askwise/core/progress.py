"""Progress and notices. Without a listener, long work gets a bar on a terminal, and notices go to the log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BEFORE_BAR = 1.0


class Listener:
    """Subclass this to show progress; the base class shows nothing."""

    def track(self, steps: Iterable[T], total: int, label: str) -> Iterable[T]:
        """Yield ``steps`` unchanged, each as it is finished."""
        return steps

    def notice(self, message: str) -> None:
        """Receive a sentence that should be seen before the work ends."""


class Bars(Listener):
    def track(self, steps: Iterable[T], total: int, label: str) -> Iterator[T]:
        is_seen = sys.stderr is not None and sys.stderr.isatty()
        began, steps = time.monotonic(), iter(steps)
        for done, step in enumerate(steps, start=1):
            yield step
            if is_seen and done < total and time.monotonic() - began > _SECONDS_BEFORE_BAR:
                from rich.console import Console
                from rich.progress import Progress

                with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
                    bar = bars.add_task(label, total=total, completed=done)
                    for later in steps:
                        bars.advance(bar)
                        yield later

    def notice(self, message: str) -> None:
        logging.getLogger("askwise").warning(message)


_SILENT, _BARS = Listener(), Bars()
_listener: ContextVar[Listener] = ContextVar("askwise_listener", default=_BARS)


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


def announce_duration(work: str, seconds: float) -> bool:
    """Say how long some work will take if that is long enough to matter, and return whether it was."""
    if seconds >= 10:
        duration = f"{round(seconds / 5) * 5} seconds" if seconds < 100 else f"{seconds / 60:.0f} minutes"
        notify(f"{work} will take about {duration}.")
    return seconds >= 10
