"""Opening a table file. Text stays text, so that it can be written back exactly as it was typed."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from askwise.core.errors import InputError, TooLargeError
from askwise.io.asides import without_asides
from askwise.io.delimited import AS_POOL, find_delimiter, require_size, split_cells, without_defusing
from askwise.io.frames import with_usual_types
from askwise.io.headers import ANY_SHEET, EXCEL_SUFFIXES, Sheets, loose, under_header
from askwise.io.libraries import LIBRARY_SUFFIXES, read_library

MAX_TEXT_BYTES = 2**30
PARQUET_SUFFIXES = (".parquet", ".pq")
SHEET_COLUMN = "sheet"


def read_table(path: Path, expected: Sequence[str]) -> pl.DataFrame:
    """Read CSV, TSV, Excel, Parquet or a library. The header is the row that holds most of the ``expected`` names."""
    return _stacked(_tables(path, expected, ANY_SHEET, []))


def read_examples(
    path: Path, expected: Sequence[str], notes: list[str], sheets: Sheets = ANY_SHEET, targets: Sequence[str] = ()
) -> pl.DataFrame:
    """The same, without the rows that are not examples. A row of units gives its unit to the ``targets``' numbers."""
    tables = _tables(path, expected, sheets, notes)
    for name, table in () if is_library(path) else tables.items():
        tables[name], asides = without_asides(table, targets=targets)
        notes += [f"Left out of {f'sheet {name!r} of ' * (len(tables) > 1)}{path}: {aside}." for aside in asides]
    return _stacked(tables)


def _tables(path: Path, expected: Sequence[str], sheets: Sheets, notes: list[str]) -> dict[str, pl.DataFrame]:
    names = {loose(name) for name in expected}
    with blaming_file(path):
        if path.suffix.lower() in PARQUET_SUFFIXES:
            lazy = pl.scan_parquet(path, glob=False)
            require_size(path, lazy.select(pl.len()).collect().item() * len(lazy.collect_schema()))
            tables = {"": with_usual_types(lazy.collect())}
        elif is_workbook(path):
            from askwise.io.workbooks.sheets import read_sheets

            tables = {
                name: under_header(own, names, path) for name, own in read_sheets(path, names, sheets, notes).items()
            }
        else:
            tables = {"": read_text(_whole_text(path), names, path)}
    if not (filled := {name: table for name, table in tables.items() if not table.is_empty()}):
        raise InputError(f"{path} has no rows of data.")
    return filled


def _stacked(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Join sheets by the names of their columns. Each row keeps its sheet's name, which may stand for a setting."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    spellings, parts = dict[str, str](), []
    for sheet, table in tables.items():
        names = {name: spellings.get(loose(name), name) for name in table.columns}
        table = table.rename({old: new for old, new in names.items() if new not in table})
        spellings = {loose(name): name for name in table.columns} | spellings
        parts.append(
            table
            if SHEET_COLUMN in map(loose, table.columns)
            else table.with_columns(pl.lit(sheet).alias(SHEET_COLUMN))
        )
    return pl.concat(parts, how="diagonal", rechunk=True)


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    except pl.exceptions.PolarsError as error:
        if path.suffix.lower() not in PARQUET_SUFFIXES:
            raise
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in EXCEL_SUFFIXES


def is_library(path: Path) -> bool:
    return inner_suffix(path) in LIBRARY_SUFFIXES


def inner_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _whole_text(path: Path) -> str:
    with open_bytes(path) as file:
        is_long = path.stat().st_size > MAX_TEXT_BYTES or len(data := file.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES
    if is_long:
        raise TooLargeError(f"{path} holds more than the limit of 1 GB of text. {AS_POOL}")
    return decoded(data, path)


def decoded(data: bytes, path: Path) -> str:
    """A byte order mark decides first. Then valid UTF-8 is UTF-8, and anything else is Windows-1252."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8), .xlsx or .parquet.")
    return text


def read_text(text: str, names: set[str], path: Path, delimiter: str | None = None) -> pl.DataFrame:
    """Read the text of a table, or of a library."""
    if is_library(path):
        return read_library(text, inner_suffix(path), str(path))
    cells = split_cells(text, delimiter or find_delimiter(text[: 2**20], names), path)
    return under_header(without_defusing(cells) if "'" in text else cells, names, path)
