"""A large text file as blocks of whole records, each of which reads like a small file."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from askwise.core.errors import InputError
from askwise.io.asides import without_asides
from askwise.io.delimited import find_delimiter, top_rows
from askwise.io.headers import find_header
from askwise.io.libraries import FASTA_SUFFIXES, smiles_header
from askwise.io.reading import blaming_file, decoded, inner_suffix, is_library, open_bytes, read_text
from askwise.io.stores.sources import FIRST_ROWS, Reader

BLOCK_BYTES = 2**23
_START_BYTES = 2**20


@dataclass(frozen=True)
class _Layout:
    """What the start of a file says about the rest."""

    path: Path
    names: set[str]
    delimiter: str | None
    header: str
    finish: Callable[[pl.DataFrame], pl.DataFrame]

    def read(self, span: slice, is_last: bool, data: bytes | None) -> pl.DataFrame:
        return self.finish(self.rows(span, is_last, data)[0])

    def rows(self, span: slice, is_last: bool, data: bytes | None) -> tuple[pl.DataFrame, list[str]]:
        if data is None:
            with blaming_file(self.path), self.path.open("rb") as file:
                file.seek(span.start)
                data = file.read(span.stop - span.start)
        text = self.header * (span.start > 0) + decoded(data, self.path)
        try:
            frame = read_text(text, self.names, self.path, self.delimiter)
        except InputError as error:
            raise InputError(f"{error} (Rows are counted from byte {span.start:,} of the file.)") from error
        return (frame, []) if is_library(self.path) else without_asides(frame, span.start == 0, is_last)


class TextFile:
    """A compressed file can be read only from its start, so its blocks are unpacked here and sent along."""

    def __init__(
        self, path: Path, names: set[str], finish: Callable[[pl.DataFrame], pl.DataFrame], notes: list[str]
    ) -> None:
        with blaming_file(path), open_bytes(path) as file:
            start = decoded(file.read(_START_BYTES) + file.readline(_START_BYTES), path)
        self._layout = _Layout(path.absolute(), names, None, "", finish)
        if not is_library(path):
            delimiter, header = find_delimiter(start, names), io.StringIO()
            rows = top_rows(start, delimiter)
            csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(rows[find_header(rows, names)[1]])
            self._layout = replace(self._layout, delimiter=delimiter, header=header.getvalue())
        elif inner_suffix(path).startswith(".smi"):
            self._layout = replace(self._layout, header=smiles_header(start, str(path)))
        self._spans: list[slice] = []
        for span, is_last, data in self._blocks():
            self._spans.append(span)
            if span.start == 0 or is_last:
                frame, asides = self._layout.rows(span, is_last, data)
                notes += [f"Left out of {path}: {aside}." for aside in asides]
            if span.start == 0:
                self.first_rows = finish(pl.DataFrame(frame.head(FIRST_ROWS).to_dict(as_series=False), frame.schema))
        self.counts: list[int] | None = None

    def __len__(self) -> int:
        return len(self._spans)

    def readers(self) -> Iterator[Reader]:
        if self._layout.path.suffix.lower() == ".gz":
            return (partial(self._layout.read, *block) for block in self._blocks())
        return (partial(self._layout.read, span, span == self._spans[-1], None) for span in self._spans)

    def _blocks(self) -> Iterator[tuple[slice, bool, bytes]]:
        path, start = self._layout.path, 0
        with blaming_file(path), open_bytes(path) as file:
            data = file.read(2 * BLOCK_BYTES)
            # The last block is never short, so that a total at its foot can be told from the rows above.
            while len(data) == 2 * BLOCK_BYTES and (end := self._last_end(data[:BLOCK_BYTES])):
                yield slice(start, start + end), False, data[:end]
                start, data = start + end, data[end:] + file.read(end)
            if file.read(1):
                raise InputError(
                    f"No row of {path} ends within {BLOCK_BYTES >> 20} MB of byte {start:,}. "
                    "Look for a quotation mark that is not closed."
                )
            yield slice(start, start + len(data)), True, data

    def _last_end(self, data: bytes) -> int:
        """Return where the last whole record ends."""
        suffix = inner_suffix(self._layout.path)
        if suffix in FASTA_SUFFIXES:
            return data.rfind(b"\n>") + 1
        if suffix.startswith(".sd"):
            mark = data.rfind(b"\n$$$$", 0, data.rfind(b"\n"))
            return data.find(b"\n", mark + 1) + 1 if mark >= 0 else 0
        end = _after_last_line(data, len(data))
        if (delimiter := self._layout.delimiter) and b'"' in data:
            # A quotation mark opens a cell only at its start. The match stops at a cell that is still open.
            closed = re.compile(rf'(?:[^"]++|(?<=[^{delimiter}\r\n])"|"(?:[^"]++|"")*+")*+'.encode())
            while (stop := closed.match(data, 0, end).end()) < end:  # type: ignore[union-attr]
                end = _after_last_line(data, stop)
        return end


def _after_last_line(data: bytes, stop: int) -> int:
    return max(data.rfind(b"\n", 0, stop), data.rfind(b"\r", 0, stop)) + 1
