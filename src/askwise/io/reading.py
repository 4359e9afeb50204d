"""Opening a table file. Text stays text, so that it can be written back exactly as it was typed."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from askwise.core.errors import InputError, TooLargeError, listed
from askwise.io.asides import without_asides
from askwise.io.delimited import AS_POOL, find_delimiter, require_size, split_cells, without_defusing
from askwise.io.headers import EXCEL_SUFFIXES, HEADER_SEARCH_ROWS, find_header, loose, under_header
from askwise.io.libraries import LIBRARY_SUFFIXES, read_library

MAX_TEXT_BYTES = 2**30
PARQUET_SUFFIXES = (".parquet", ".pq")


def read_table(path: Path, expected: Sequence[str]) -> pl.DataFrame:
    """Read CSV, TSV, Excel, Parquet or a library. The header is the row that holds most of the ``expected`` names."""
    names = {loose(name) for name in expected}
    with blaming_file(path):
        if path.suffix.lower() in PARQUET_SUFFIXES:
            frame = _read_parquet(path)
        elif path.suffix.lower() in EXCEL_SUFFIXES:
            frame = under_header(_read_sheet(path, names), names, path)
        else:
            frame = read_text(_whole_text(path), names, path)
    if frame.is_empty():
        raise InputError(f"{path} has no rows of data.")
    return frame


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


def _read_parquet(path: Path) -> pl.DataFrame:
    lazy = pl.scan_parquet(path, glob=False)
    require_size(path, lazy.select(pl.len()).collect().item() * len(lazy.collect_schema()))
    return lazy.collect()


def _read_sheet(path: Path, names: set[str]) -> pl.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())

        def load(sheet: str, kind: "fastexcel.DType", rows: int | None = None) -> pl.DataFrame:
            return book.load_sheet(sheet, header_row=None, dtypes=kind, n_rows=rows).to_polars()

        scores = {
            sheet: find_header(load(sheet, "string", HEADER_SEARCH_ROWS).rows(), names)[0][0]
            for sheet in book.sheet_names
        }
        best = [sheet for sheet, score in scores.items() if score == max(scores.values())]
        if len(best) > 1 and scores[best[0]]:
            raise InputError(
                f"Sheets {listed(map(repr, best))} of {path} each look like the table. "
                "Save the one to use in a file of its own."
            )
        text, exact = load(best[0], "string"), load(best[0], "float")
    except fastexcel.FastExcelError as error:
        raise InputError(f"Cannot read {path} as a workbook: {str(error).splitlines()[0]}") from error
    # The reader rounds a number's text to nine decimals, which would turn 1.5e-10 into 0.
    rounded = [(cells.cast(pl.Float64, strict=False) != exact[cells.name]).fill_null(False) for cells in text]
    return pl.DataFrame(
        [
            exact[cells.name].cast(pl.String).zip_with(lossy, cells).str.replace(r"^([\d-]{10}) 00:00:00$", "${1}")
            for cells, lossy in zip(text, rounded, strict=True)
        ]
    )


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
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9, preemptive_behaviour=False)
    if (best := match.best()) is None or "\0" in (text := str(best)):
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8), .xlsx or .parquet.")
    return text


def read_text(text: str, names: set[str], path: Path, delimiter: str | None = None) -> pl.DataFrame:
    """Read the text of a table, or of a library."""
    if is_library(path):
        return read_library(text, inner_suffix(path), str(path))
    cells = split_cells(text, delimiter or find_delimiter(text[: 2**20], names), path)
    return under_header(without_defusing(cells) if "'" in text else cells, names, path)


def read_examples(path: Path, expected: Sequence[str], notes: list[str]) -> pl.DataFrame:
    if is_library(path):
        return read_table(path, expected)
    frame, asides = without_asides(read_table(path, expected))
    notes += [f"Left out of {path}: {aside}." for aside in asides]
    return frame
