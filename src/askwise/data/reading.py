"""Opening a table file. Text stays text, so that it can be written back exactly as it was typed."""

import csv
import gzip
import io
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl
import polars.selectors as cs

from askwise.core.errors import InputError, TooLargeError, listed
from askwise.data.kinds.libraries import LIBRARY_SUFFIXES, read_library

MAX_TEXT_BYTES = 2**30
MAX_CELLS = 500_000_000
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
FORMULA_START = r"[=+\-@\t\r]"

_HEADER_SEARCH_ROWS = 50
_BATCH_ROWS = 512
_AS_POOL = "Put the labelled rows in a table of their own, and name the rest with --pool."


class NoSuchColumnError(InputError):
    """A column was named that the table does not have."""


def loose(name: str) -> str:
    """Return a column name without the differences of case and spacing that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(name: str, columns: Sequence[str], place: str = "the table") -> str:
    matches = [name] if name in columns else [column for column in columns if loose(column) == loose(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} could be {' or '.join(map(repr, matches))} in {place}. Spell it exactly.")
    if not matches:
        raise NoSuchColumnError(
            f"There is no column {name!r} in {place}. Its columns are {listed(map(repr, columns), 20)}."
        )
    return matches[0]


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
    _require_size(path, lazy.select(pl.len()).collect().item() * len(lazy.collect_schema()))
    return lazy.collect()


def _read_sheet(path: Path, names: set[str]) -> pl.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())

        def load(sheet: str, kind: "fastexcel.DType", rows: int | None = None) -> pl.DataFrame:
            return book.load_sheet(sheet, header_row=None, dtypes=kind, n_rows=rows).to_polars()

        scores = {
            sheet: find_header(load(sheet, "string", _HEADER_SEARCH_ROWS).rows(), names)[0][0]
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
        exact[cells.name].cast(pl.String).zip_with(lossy, cells).str.replace(r"^([\d-]{10}) 00:00:00$", "${1}")
        for cells, lossy in zip(text, rounded, strict=True)
    )


def is_library(path: Path) -> bool:
    return inner_suffix(path) in LIBRARY_SUFFIXES


def inner_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _whole_text(path: Path) -> str:
    with open_bytes(path) as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise TooLargeError(f"{path} holds more than the limit of 1 GB of text. {_AS_POOL}")
    return decoded(data, path)


def decoded(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9, preemptive_behaviour=False)
    if (best := match.best()) is None or "\0" in (text := str(best)):
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8), .xlsx or .parquet.")
    return text


def split_cells(text: str, delimiter: str, path: Path) -> pl.DataFrame:
    """polars is ten times as fast, but takes neither rows longer than the first nor a quotation mark inside a cell."""
    text, cell = text.rstrip("\x1a"), rf'(?:"(?:[^"]|"")*"|[^"{delimiter}\r\n]*)'
    _require_size(path, text.count(delimiter))
    if (
        pl.Series([text]).str.contains(rf"\A(?:{cell}(?:[{delimiter}]|\r?\n))+{cell}\z").item()
        and text[0] not in "\r\n"
    ):
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(text.encode(), has_header=False, separator=delimiter, infer_schema=False)
            return cells.rename(dict(zip(cells.columns, map(str, range(cells.width)), strict=True)))
    batches, done = [pl.DataFrame()], 0
    try:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        while batch := list(islice(rows, _BATCH_ROWS)):
            batches.append(as_cells(batch))
            done += len(batch)
            _require_size(path, done * batches[-1].width)
    except csv.Error as error:
        raise InputError(
            f"Cannot split {path} into cells within {_BATCH_ROWS} rows after row {done:,} ({error}). "
            "Look for a quotation mark that is not closed, or has text after it."
        ) from error
    return pl.concat(batches, how="diagonal", rechunk=True)


def read_text(text: str, names: set[str], path: Path, delimiter: str | None = None) -> pl.DataFrame:
    """Read the text of a table, or of a library."""
    if is_library(path):
        return read_library(text, inner_suffix(path), str(path))
    cells = split_cells(text, delimiter or find_delimiter(text[: 2**20], names), path)
    return under_header(without_defusing(cells) if "'" in text else cells, names, path)


def find_delimiter(start: str, names: set[str]) -> str:
    return max(",;\t|", key=lambda delimiter: find_header(top_rows(start, delimiter), names)[0])


def top_rows(start: str, delimiter: str) -> list[list[str]]:
    """Return the rows among which the header must be. Faults are left for the full reading to name."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(io.StringIO(start, newline=""), delimiter=delimiter), _HEADER_SEARCH_ROWS))
    return rows or [[]]


def as_cells(rows: Sequence[Sequence[str]]) -> pl.DataFrame:
    return pl.DataFrame(pl.Series(str(place), cells, pl.String) for place, cells in enumerate(zip_longest(*rows)))


def without_defusing(cells: pl.DataFrame) -> pl.DataFrame:
    """Writing puts an apostrophe before text that a spreadsheet would run as a formula."""
    return cells.select(pl.all().str.replace(f"^'({FORMULA_START})", "${1}"))


def find_header(rows: Iterable[Sequence[str | None]], names: set[str]) -> tuple[tuple[int, int], int]:
    """Return the best row's score (expected names, then filled cells) and its place."""
    filled = [[loose(cell) for cell in row if cell and cell.strip()] for row in rows]
    scores = [(len(names.intersection(cells)), len(cells)) for cells in filled] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def under_header(cells: pl.DataFrame, names: set[str] | None, path: Path) -> pl.DataFrame:
    """Drop the title above the header, and empty rows and columns. Without ``names``, there is no title."""
    if cells.is_empty():
        return cells
    place = 0 if names is None else find_header(cells.head(_HEADER_SEARCH_ROWS).rows(), names)[1]
    header, body = cells.row(place), cells.slice(place + 1)
    filled = body.select(cs.all().str.contains(r"\S").fill_null(False))
    repeats_header = body.select(
        pl.all_horizontal(pl.col(column) == name for column, name in zip(body.columns, header, strict=True) if name)
        if any(header)
        else pl.lit(False)
    ).to_series()
    keep = filled.select(pl.any_horizontal(pl.all())).to_series() & ~repeats_header.fill_null(False)
    body, filled = body.filter(keep), filled.filter(keep)

    columns = {}
    for position, (column, name) in enumerate(zip(body.columns, header, strict=True), start=1):
        if name and name.strip():
            columns[column] = name
        elif filled[column].any():
            if not any(header[position:]) and path.suffix.lower() not in EXCEL_SUFFIXES and name is None:
                raise InputError(
                    f"Data row {filled[column].arg_true()[0] + 1:,} of {path} has more cells than the header has "
                    "names. Put quotation marks round any cell that holds the separator, or name the column."
                )
            columns[column] = f"Unnamed: {position}"
    if repeated := [name for name, count in Counter(columns.values()).items() if count > 1]:
        raise InputError(f"{path} has more than one column named {listed(map(repr, repeated))}. Rename one.")
    return body.select(pl.nth(body.get_column_index(old)).replace("", None).alias(new) for old, new in columns.items())


def _require_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise TooLargeError(f"{path} has more than the limit of {MAX_CELLS:,} cells. {_AS_POOL}")
