"""Splitting delimited text into cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl

from askwise.core.errors import InputError, TooLargeError
from askwise.io.headers import HEADER_SEARCH_ROWS, find_header

MAX_CELLS = 500_000_000
AS_POOL = "Put the labelled rows in a table of their own, and name the rest with --pool."
FORMULA_START = r"[=+\-@\t\r]"

_BATCH_ROWS = 512


def _is_regular(text: str, delimiter: str) -> bool:
    """Say whether every quotation mark is round a cell, and every carriage return part of a line's end."""
    if '"' not in text and ("\r" not in text or text.count("\r") == text.count("\r\n")):
        return True
    cell = rf'(?:"(?:[^"]|"")*"|[^"{delimiter}\r\n]*)'
    return bool(pl.Series([text]).str.contains(rf"\A(?:{cell}(?:[{delimiter}]|\r?\n))+{cell}\z").item())


def split_cells(text: str, delimiter: str, path: Path) -> pl.DataFrame:
    """polars is ten times as fast, but takes neither rows longer than the first nor a quotation mark inside a cell."""
    text = text.rstrip("\x1a")
    require_size(path, text.count(delimiter) if len(text) > MAX_CELLS else 0)
    if text[:1] not in "\r\n" and _is_regular(text, delimiter):
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(text.encode(), has_header=False, separator=delimiter, infer_schema=False)
            return cells.rename(dict(zip(cells.columns, map(str, range(cells.width)), strict=True)))
    batches, done, rows = [pl.DataFrame()], 0, split_rows(io.StringIO(text, newline=""), delimiter, path)
    while batch := list(islice(rows, _BATCH_ROWS)):
        batches.append(as_cells(batch))
        done += len(batch)
        require_size(path, done * batches[-1].width)
    return pl.concat(batches, how="diagonal", rechunk=True)


def split_rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[list[str]]:
    """A cell that only starts with a quoted word keeps its marks. A mark that is never closed is named by its line."""
    record: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            record.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=delimiter, strict=True)
    while True:
        try:
            yield next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if len(record) > 1 or record[0].count('"') % 2 or '"' not in record[0]:
                raise InputError(
                    f"Cannot split line {reader.line_num - len(record) + 1:,} of {path} into cells ({error}): "
                    f"{record[0].strip()[:60]!r}. Look there for a quotation mark that is not closed."
                ) from error
            yield _with_quoted_words(record[0].rstrip("\r\n"), delimiter)
        record.clear()


def _with_quoted_words(line: str, delimiter: str) -> list[str]:
    mark = re.escape(delimiter)
    cells = re.findall(rf'(?:"((?:[^"]|"")*)" *|((?:"[^"]*")?[^{mark}]*)){mark}', line + delimiter)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def find_delimiter(start: str, names: set[str]) -> str:
    """Prefer the mark that shows most of the ``names``, and then the one that gives most rows one width."""

    def score(delimiter: str) -> tuple[int, int, int]:
        rows = top_rows(start, delimiter)
        (found, filled), place = find_header(rows, names)
        width = len(rows[place])
        return found, sum(len(row) == width for row in rows[place:]) * (width > 1), filled

    return max(",;\t|", key=score)


def top_rows(start: str, delimiter: str) -> list[list[str]]:
    """Return the rows among which the header must be. Faults are left for the full reading to name."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(io.StringIO(start, newline=""), delimiter=delimiter), HEADER_SEARCH_ROWS))
    return rows or [[]]


def as_cells(rows: Sequence[Sequence[str]]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(str(place), cells, pl.String) for place, cells in enumerate(zip_longest(*rows))])


def without_defusing(cells: pl.DataFrame) -> pl.DataFrame:
    """Writing puts an apostrophe before text that a spreadsheet would run as a formula."""
    return cells.select(pl.all().str.replace(f"^'('*{FORMULA_START}(?s:.))", "${1}"))


def require_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise TooLargeError(f"{path} has more than the limit of {MAX_CELLS:,} cells. {AS_POOL}")
