"""Writing a table: whole or not at all, and never over work that would be lost."""

import gzip
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from askwise.core.errors import InputError, TooLargeError
from askwise.io.cells import is_missing, numbers, stripped
from askwise.io.delimited import FORMULA_START
from askwise.io.frames import as_series
from askwise.io.headers import ROW_COLUMN, is_own, loose
from askwise.io.numerals import is_numeral
from askwise.io.own_files import record_as_own, require_own
from askwise.io.reading import PARQUET_SUFFIXES, read_table
from askwise.io.rows import join_rows

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384


def _format_of(path: Path) -> str:
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _SEPARATORS or (suffix in (".xlsx", *PARQUET_SUFFIXES) and not name.endswith(".gz")):
        return suffix
    raise InputError(f"Cannot tell what format {path} should have. End it in .csv, .tsv, .xlsx or .parquet.")


def check_destination(path: Path, inputs: Iterable[Path], table: bool = True) -> None:
    """Refuse, before any work is done, a place that cannot or must not be written."""
    if table:
        _format_of(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it must name a file in a folder that exists.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, and would be overwritten. Choose another name.")
    if table:
        require_own(path)


def write_table(frame: pl.DataFrame, path: Path, targets: Sequence[str] = (), names: Sequence[str] = ()) -> None:
    """Write in the format of the extension, unless the file there holds results that ``frame`` lacks."""
    require_no_results(path, frame, targets)
    write_parts(iter([frame]), path, names)


def write_parts(parts: Iterator[pl.DataFrame], path: Path, names: Sequence[str] = ()) -> int:
    """Write one table that comes in parts, and return how many rows it has. The columns of ``names`` hold ids."""
    suffix, count = _format_of(path), 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal count
        for part in parts:
            count += part.height
            if suffix == ".xlsx" and (count > _EXCEL_ROWS or part.width > _EXCEL_COLUMNS):
                raise TooLargeError(f"{count:,} x {part.width:,} cells do not fit a sheet. Write .csv or .parquet.")
            yield part

    with replacing_own(path) as file:
        if suffix == ".xlsx":
            from askwise.io.workbooks.writing import workbook

            file.write(workbook(pl.DataFrame(list(map(flat_cells, join_rows(list(counted()))))), names))
        elif suffix in PARQUET_SUFFIXES:
            _write_parquet(counted(), file, path.resolve().parent)
        else:
            with gzip.GzipFile("", "wb", 6, file) if path.suffix.lower() == ".gz" else nullcontext(file) as out:
                _write_text(counted(), _SEPARATORS[suffix], out)
    return count


def _write_text(parts: Iterator[pl.DataFrame], separator: str, file: Any) -> None:
    first = as_text(next(parts), separator)
    # Without the byte order mark, Excel shows "µM" as "ÂµM".
    file.write(first.encode("utf-8" if first.isascii() else "utf-8-sig"))
    for part in parts:
        file.write(as_text(part, separator, header=False).encode())


def _write_parquet(parts: Iterator[pl.DataFrame], file: BinaryIO, beside: Path) -> None:
    """polars cannot add to a file, so the parts wait on disk."""
    with tempfile.TemporaryDirectory(dir=beside, prefix=".askwise-") as folder:
        paths: list[Path] = []
        for part in parts:
            paths.append(Path(folder, f"{len(paths)}.parquet"))
            part.write_parquet(paths[-1], compression="lz4", statistics=False)
        pl.concat(
            [pl.scan_parquet(own, glob=False) for own in paths], how="diagonal_relaxed", parallel=False
        ).sink_parquet(file)


def write_bytes(data: bytes, path: Path) -> None:
    with replacing(path) as file:
        file.write(data)


def write_output(data: bytes, path: Path) -> None:
    with replacing_own(path) as file:
        file.write(data)


@contextmanager
def replacing_own(path: Path) -> Iterator[BinaryIO]:
    """``replacing``, for a file that people open and may work in."""
    with replacing(path) as file:
        yield file
        require_own(path)
    record_as_own(path)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft that takes the file's place once it is whole."""
    final = path.resolve()
    draft = final.with_name(f".{final.name}.{os.getpid()}.{threading.get_ident()}.part")
    try:
        with draft.open("wb") as file:
            if final.exists():
                draft.chmod(final.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except (OSError, pl.exceptions.ComputeError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot write {path}: {cause}. Nothing was changed.") from error
    finally:
        draft.unlink(missing_ok=True)


def as_text(frame: pl.DataFrame, separator: str = ",", header: bool = True) -> str:
    """Return CSV in which no cell would run as a formula."""
    names = _defuse(pl.Series(frame.columns))
    columns = [_defuse(flat_cells(cells)).alias(name) for cells, name in zip(frame, names, strict=True)]
    return pl.DataFrame(columns).write_csv(separator=separator, include_header=header)


def flat_cells(cells: pl.Series) -> pl.Series:
    """Turn what only Parquet can hold into text."""
    if cells.dtype == pl.List(pl.String):
        return stripped(cells)
    if cells.dtype.is_nested():
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    return as_series(cells, cells.name)


def _defuse(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    risky = cells.str.contains(f"^'*{FORMULA_START}(?s:.)").fill_null(False)
    if not risky.any():
        return cells
    rows = risky.arg_true().filter(
        ~is_numeral(cells.filter(risky)) | cells.filter(risky).str.starts_with("'").to_numpy()
    )
    return cells.clone().scatter(rows, "'" + cells.gather(rows)) if len(rows) else cells


def require_no_results(path: Path, replacement: pl.DataFrame, targets: Sequence[str]) -> None:
    if not (path.is_file() and path.stat().st_size):
        return
    remedy = "Choose another name, or delete it if it is no longer wanted."
    try:
        existing = read_table(path, targets)
    except InputError as error:
        raise InputError(f"{path} exists and may hold results, but cannot be checked. {remedy}") from error
    columns = {loose(name): name for name in existing.columns}
    shared = [target for target in targets if loose(target) in columns]
    for_another_target = not shared and any(map(is_own, columns))
    if (targets and for_another_target) or any(
        _results(existing, columns[loose(target)]) - _results(replacement, target) for target in shared
    ):
        raise InputError(f"{path} holds results that would be lost. {remedy}")


def _results(frame: pl.DataFrame, target: str) -> set[tuple[object, object]]:
    if target not in frame.columns:
        return set()
    rows = frame.get_column(ROW_COLUMN, default="line " + pl.int_range(frame.height, eager=True).cast(pl.String))
    cells = stripped(frame[target])
    values = [cell if np.isnan(number) else number for cell, number in zip(cells, numbers(cells), strict=True)]
    entries = zip(stripped(rows), values, is_missing(cells), strict=True)
    return {(row, value) for row, value, missing in entries if not missing}
