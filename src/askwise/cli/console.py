"""Data on standard output; progress and sentences on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from askwise.core.progress import Listener
from askwise.report.sentences import harmless

T = TypeVar("T")


def say(*lines: str) -> None:
    for line in lines:
        print(harmless(line), file=sys.stderr)


def print_data(text: str) -> None:
    # Bytes, so that the data is UTF-8 whatever the console's code page.
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


class Terminal(Listener):
    def track(self, steps: Iterable[T], total: int, label: str) -> Iterable[T]:
        if not sys.stderr.isatty():
            return steps
        from rich.console import Console
        from rich.progress import track

        return track(steps, label, total, console=Console(stderr=True), transient=True)

    def notice(self, message: str) -> None:
        say(message)
