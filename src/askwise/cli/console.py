"""Data on standard output; progress and sentences on standard error."""

import re
import sys
from collections.abc import Iterable
from typing import TypeVar

from askwise.core.progress import Listener

T = TypeVar("T")


def say(*lines: str) -> None:
    for line in lines:
        # A cell or a column name must not be able to steer the terminal.
        print(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line), file=sys.stderr)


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
