"""Choosing a workbook's sheets, and reading them as text."""

import io
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_rowcol_to_cell

from askwise.core.errors import InputError, listed
from askwise.io.delimited import require_size
from askwise.io.headers import HEADER_SEARCH_ROWS, Sheets, find_header, loose
from askwise.io.workbooks import ods, xls, xlsx
from askwise.io.workbooks.marks import ERRORS, NOT_CALCULATED, Marks

ALL_SHEETS = "all"


def read_sheets(path: Path, names: set[str], wanted: Sheets, notes: list[str]) -> dict[str, pl.DataFrame]:
    """Return the cells of the ``wanted`` sheets, or else of the one whose header holds most of the ``names``."""
    try:
        book = fastexcel.read_excel(data := path.read_bytes())
        sheets = {}
        takes_all = ALL_SHEETS in map(loose, wanted.names)
        for sheet in _named(book.sheet_names, wanted, path) or _like_the_table(book, names, takes_all, path, notes):
            marks = _marks(data, sheet)
            sheets[sheet] = _shown(_values(book, sheet), marks, path)
            notes += _error_notes(marks, f"Sheet {sheet!r} of {path}")
        return sheets
    except InputError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, ParseError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {str(error).splitlines()[0]}") from error


def _named(sheets: list[str], wanted: Sheets, path: Path) -> list[str]:
    known = {loose(sheet): sheet for sheet in sheets}
    parts = [loose(part) for name in wanted.names for part in ([name] if loose(name) in known else name.split(","))]
    if wanted.required and (unknown := [part for part in parts if part not in known and part != ALL_SHEETS]):
        raise InputError(f"{path} has no sheet {unknown[0]!r}. Its sheets are {listed(map(repr, sheets), 20)}.")
    return list(dict.fromkeys(known[part] for part in parts if part in known))


def _like_the_table(
    book: fastexcel.ExcelReader, names: set[str], takes_all: bool, path: Path, notes: list[str]
) -> list[str]:
    headers, scores = {}, {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, dtypes="string", n_rows=HEADER_SEARCH_ROWS)
        (found, _), place = find_header(rows := sheet.to_polars().rows(), names)
        headers[name] = {loose(cell) for cell in rows[place] if cell} if rows else set()
        scores[name] = found, place < len(rows) - 1, sheet.visible == "visible"
    best = max(scores, key=lambda name: (scores[name], len(headers[name])))
    similar = [
        own
        for own in scores
        if scores[own][1:] == scores[best][1:] and 2 * len(headers[own] & headers[best]) > len(headers[best])
    ]
    if takes_all:
        if others := [own for own in scores if own not in similar]:
            notes.append(
                f"Left out of {path}: the sheets {listed(map(repr, others))}, which are hidden or unlike the others."
            )
        return similar or [best]
    # With no name to go by, only sheets with much the same header are rivals.
    if len(rivals := [own for own in scores if scores[own] == scores[best]] if scores[best][0] else similar) > 1:
        raise InputError(
            f"Sheets {listed(map(repr, rivals))} of {path} each look like the table. "
            "Choose with --sheet NAME (sheet= in Python), or take them together with --sheet all."
        )
    return [best]


def _values(book: fastexcel.ExcelReader, name: str) -> dict[int, pl.Series]:
    """Return each column, by its place, from the sheet's first row on."""
    text, exact = (book.load_sheet(name, header_row=None, dtypes=kind, skip_rows=0) for kind in ("string", "float"))
    columns = {}
    for about, cells, numbers in zip(text.selected_columns, text.to_polars(), exact.to_polars(), strict=True):
        # The reader rounds a number's text to nine decimals, which would turn 1.5e-10 into 0.
        is_rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        whole = numbers.cast(pl.String).zip_with(is_rounded, cells)
        columns[about.absolute_index] = whole.str.replace(r"^([\d-]{10}) 00:00:00$", "${1}")
    return columns


def _marks(data: bytes, sheet: str) -> Marks:
    if not data.startswith(b"PK"):
        return xls.read_marks(data, sheet)
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        if "xl/workbook.bin" in book.namelist():
            raise ValueError("an .xlsb file does not show askwise which cells are percentages. Save it as .xlsx.")
        return (ods.read_marks if "content.xml" in book.namelist() else xlsx.read_marks)(book, sheet)


def _shown(values: dict[int, pl.Series], marks: Marks, path: Path) -> pl.DataFrame:
    """A merged cell belongs to each of its rows. It is not repeated across columns, where it is most often a title."""
    changes = defaultdict[int, dict[int, str]](dict)
    for (row, column), text in marks.texts.items():
        changes[column][row] = text
    height = max([0, *map(len, values.values()), *(max(own) + 1 for own in changes.values())])
    require_size(path, height * len(values.keys() | changes.keys()))
    blank = pl.Series(dtype=pl.String)
    columns = {place: values.get(place, blank) for place in sorted(values.keys() | changes.keys())}
    columns = {place: own.extend_constant(None, height - len(own)) for place, own in columns.items()}
    for first, last, column in marks.merges:
        if column in columns and first < height and (text := changes[column].get(first) or columns[column][first]):
            changes[column] |= dict.fromkeys(range(first + 1, min(last + 1, height)), text)
    for place, own in changes.items():
        if own:
            columns[place] = columns[place].scatter(list(own), list(own.values()))
    return pl.DataFrame([own.alias(str(place)) for place, own in columns.items()])


def _error_notes(marks: Marks, place: str) -> list[str]:
    errors = [(cell, text) for cell, text in marks.texts.items() if text[0] in "#E" and re.match(ERRORS, text)]
    named = listed((f"{xl_rowcol_to_cell(*cell)} ({text})" for cell, text in errors[:5]), total=len(errors))
    advice = " To calculate its formulas, open it and save it." * any(text == NOT_CALCULATED for _, text in errors)
    return [f"{place} has errors in {named}.{advice}"] if errors else []
