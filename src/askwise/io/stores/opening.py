"""Making a store of paths, patterns, lazy frames or rows."""

import codecs
import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Rows
from askwise.io.decimals import proven_decimal_mark, with_plain_numbers
from askwise.io.frames import with_usual_types
from askwise.io.headers import ANY_SHEET, Sheets, loose
from askwise.io.reading import PARQUET_SUFFIXES, blaming_file, is_workbook, open_bytes, read_examples
from askwise.io.rows import count_rows
from askwise.io.stores.sources import Held, Lazy, Mapped, ParquetFile, Source, given
from askwise.io.stores.store import LEAST_LARGE_ROWS, Store
from askwise.io.stores.text import TextFile

# Text files are read at once, and not again, while together they are smaller than this.
HELD_BYTES = 2**25

Finish = Callable[[pl.DataFrame], pl.DataFrame]


def find_files(patterns: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """A folder stands for the Parquet files in it. Matches are sorted with ``part2`` before ``part10``."""
    files: list[Path] = []
    for path in (Path(pattern).expanduser() for pattern in patterns):
        top = next(own for own in (path, *path.parents) if own.exists() or not glob.has_magic(str(own)))
        if path.is_dir():
            found = [
                file for file in path.rglob("*") if file.suffix.lower() in PARQUET_SUFFIXES and _is_data(file, top)
            ]
        elif top == path:
            found = [path]
        else:
            found = [file for file in map(Path, glob.glob(str(path), recursive=True)) if _is_data(file, top)]  # noqa: PTH207
        if not found:
            raise InputError(f"{path} holds no Parquet file." if path.is_dir() else f"No file matches {path}.")
        _require_no_old_versions(top)
        files += sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)))
    return files


def _is_data(path: Path, top: Path) -> bool:
    """Spark, Excel and macOS leave files and folders of their own beside the data."""
    return path.is_file() and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(top).parts)


def _require_no_old_versions(folder: Path) -> None:
    log = folder / "_delta_log"
    if any(re.search(rb'\{\s*"remove"|"deletionVector"\s*:\s*\{', own.read_bytes()) for own in log.glob("*.json")):
        raise InputError(
            f"{folder} is a Delta table whose files still hold rows that were deleted or changed. "
            "Export it as Parquet, or in Python pass polars.scan_delta(folder)."
        )


def file_sources(
    paths: Sequence[Path],
    expected: Sequence[str],
    notes: list[str],
    finish: Callable[[Path], Finish] = lambda path: given,
    sheets: Sheets = ANY_SHEET,
) -> list[Source]:
    """``finish`` gives what is done to each frame of a file once it is read."""
    sources: list[Source] = []
    room = HELD_BYTES
    for path in paths:
        suffix = path.suffix.lower()
        with blaming_file(path), open_bytes(path) as file:
            if suffix in PARQUET_SUFFIXES:
                sources.append(ParquetFile(path, finish(path)))
            elif len(start := file.read(max(room, 2))) < room or is_workbook(path) or _is_utf16(start):
                sources.append(Held(finish(path)(read_examples(path, expected, notes, sheets))))
                room -= len(start)
            else:
                sources.append(TextFile(path, set(map(loose, expected)), finish(path), notes))
    return sources


def _is_utf16(start: bytes) -> bool:
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def is_files(rows: Rows) -> bool:
    """A list of strings is a column of text, so several files are given as paths."""
    if isinstance(rows, list | tuple):
        return bool(rows) and all(isinstance(row, os.PathLike) for row in rows)
    return isinstance(rows, str | os.PathLike)


def is_stored(rows: Rows) -> bool:
    """Recognise rows that cannot be used without reading them first."""
    return is_files(rows) or isinstance(rows, pl.LazyFrame)


def as_store(rows: Rows, expected: Sequence[str], notes: list[str], sheets: Sheets = ANY_SHEET) -> Store:
    """``expected`` are names by which to know a text file's header."""
    if isinstance(rows, pl.LazyFrame):
        return Store([Lazy(rows)])
    if not is_files(rows):
        return Store([Mapped(rows) if Mapped.takes(rows) else Held(rows)])
    paths = find_files(rows if isinstance(rows, list | tuple) else [rows])
    if all(path.suffix.lower() == ".npy" for path in paths):
        return Store([Mapped(_mapped(path)) for path in paths])
    return Store(file_sources(paths, expected, notes, sheets=sheets), names=list(map(str, paths)))


def _mapped(path: Path) -> Rows:
    try:
        with blaming_file(path):
            return np.load(path, mmap_mode="r")
    except ValueError as error:
        raise InputError(f"Cannot read {path} as an array of numbers: {error}") from error


def open_store(rows: Rows, expected: Sequence[str], notes: list[str], sheets: Sheets = ANY_SHEET) -> Store | None:
    """Return a store, unless the rows are in memory and few enough to work on at once."""
    if is_stored(rows):
        return as_store(rows, expected, notes, sheets)
    if count_rows(rows) > LEAST_LARGE_ROWS and (store := as_store(rows, expected, notes)).is_large():
        return store
    return None


def tidied(store: Store, codes: Sequence[str], decimal: str | None, usual: str | None = None) -> Store:
    """Give every frame all the files' columns in one order, and write numbers plainly except in the ``codes``.

    The ``usual`` mark holds in a file for which none is stated or proven.
    """
    if not isinstance(store.sources[0].first_rows, pl.DataFrame):
        return Store(store.sources, [given] * len(store.sources), store.names)
    adapters = []
    for source, name in zip(store.sources, store.names or [""] * len(store.sources), strict=True):
        first, has_points = source.first_rows.drop(codes, strict=False), is_workbook(Path(name))
        mark = decimal or (None if has_points else proven_decimal_mark(first)) or usual
        adapters.append(partial(_tidied, store.columns, codes, mark, has_points))
    return Store(store.sources, adapters, store.names)


def _tidied(
    columns: list[str], codes: Sequence[str], decimal: str | None, has_points: bool, frame: pl.DataFrame
) -> pl.DataFrame:
    frame, present = with_plain_numbers(with_usual_types(frame), codes, decimal, has_points), set(frame.columns)
    if frame.columns == columns:
        return frame
    return frame.with_columns(pl.lit(None).alias(name) for name in columns if name not in present)[columns]
