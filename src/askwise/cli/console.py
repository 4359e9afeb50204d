"""Data on standard output; progress and sentences on standard error."""

import sys
from typing import TextIO

from askwise.core.progress import Bars
from askwise.report.sentences import harmless


def say(*lines: str) -> None:
    for line in lines:
        print(harmless(line), file=sys.stderr)


def print_data(text: str, out: TextIO | None = None) -> None:
    # Bytes, so that the data is UTF-8 whatever the console's code page.
    out = out or sys.stdout
    out.buffer.write(text.encode())
    out.flush()


class Terminal(Bars):
    def notice(self, message: str) -> None:
        say(message)
