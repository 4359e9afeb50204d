"""CSV from a pipe, handed on as it arrives, since the writer may be waiting for an answer."""

import io
import threading
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from queue import Empty, Queue

import polars as pl

from askwise.core.errors import InputError
from askwise.io.delimited import as_cells, find_delimiter, split_rows, without_defusing
from askwise.io.headers import loose, under_header

_NAME = Path("standard input")
# The first rows settle what each column is, so they are worth a short wait.
_FIRST_WAIT_SECONDS = 0.3
_LATER_WAIT_SECONDS = 0.002


def piped_frames(descriptor: int, expected: Sequence[str], most_rows: int) -> Iterator[pl.DataFrame]:
    """Yield frames of text. The pipe is UTF-8, and its first line is the header."""
    arrived: Queue[list[str] | Exception | None] = Queue(4 * most_rows)
    names = {loose(name) for name in expected}
    threading.Thread(target=_read_rows, args=(descriptor, names, arrived), daemon=True).start()
    header, wait = None, _FIRST_WAIT_SECONDS
    row = arrived.get()
    while isinstance(row, list):
        rows = [row]
        try:
            while len(rows) < most_rows + (header is None) and isinstance(row := arrived.get(timeout=wait), list):
                rows.append(row)
        except Empty:
            pass
        header = header or rows.pop(0)
        if rows and not (frame := under_header(without_defusing(as_cells([header, *rows])), None, _NAME)).is_empty():
            wait = _LATER_WAIT_SECONDS
            yield frame
        row = arrived.get() if isinstance(row, list) else row
    if row is not None:
        raise InputError(f"Cannot read standard input as UTF-8 CSV ({row}). Other tables can be named as files.")
    if wait == _FIRST_WAIT_SECONDS:
        raise InputError("Standard input has no rows of data.")


def _read_rows(descriptor: int, names: set[str], arrived: "Queue[list[str] | Exception | None]") -> None:
    try:
        # A file object of its own, since Python cannot exit while a thread is blocked on sys.stdin.
        with io.open(descriptor, encoding="utf-8-sig", newline="", closefd=False) as lines:  # noqa: UP020
            first = next((line for line in lines if line.strip()), "")
            for row in split_rows(chain([first], lines), find_delimiter(first, names), _NAME):
                if row:
                    arrived.put(row)
        arrived.put(None)
    except (UnicodeError, InputError, OSError) as error:
        arrived.put(error)
