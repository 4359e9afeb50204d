"""A table as a workbook in which every cell shows what was typed."""

import io
from collections.abc import Collection
from functools import cache
from typing import Any

import polars as pl
import xlsxwriter

from askwise.core.errors import TooLargeError

_CELL_LENGTH = 32_767
# A sheet would change 007, 1E6 and very long numbers, so those stay text.
_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d{1,22})?(e[+-]\d{1,3})?$"
_WHOLE_NUMBER = r"^(0|[1-9]\d{0,14})$"
_MOST_DIGITS = 17


def workbook(frame: pl.DataFrame, names: Collection[str]) -> bytes:
    """The cells must be text or numbers. Those of the columns of ``names`` stay text, unless all are whole numbers."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("askwise"), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)

        @cache
        def with_decimals(count: int) -> Any:
            return book.add_format({"num_format": "0." + "0" * count}) if count else None

        for column, cells in enumerate(frame):
            sheet.write_string(0, column, cells.name, bold)
            sheet.set_column(column, column, min(max(len(cells.name) + 2, 10), 40))
            text = cells.cast(pl.String)
            if (text.str.len_chars() > _CELL_LENGTH).any():
                raise TooLargeError(f"A cell of {cells.name!r} is too long for a sheet. Write .csv or .parquet.")
            is_name = cells.name in names and not text.str.contains(_WHOLE_NUMBER).all()
            is_number = _are_numbers(cells, text) & (not is_name)
            # A format keeps the zero of 2.10.
            decimals = text.str.extract(r"\.(\d*0)$").str.len_chars().fill_null(0) * (cells.dtype == pl.String)
            for row, (cell, number, count) in enumerate(zip(text, is_number, decimals, strict=True), start=1):
                if number:
                    sheet.write_number(row, column, float(cell), with_decimals(count))
                elif cell:
                    sheet.write_string(row, column, cell)
    return buffer.getvalue()


def _are_numbers(cells: pl.Series, text: pl.Series) -> pl.Series:
    is_finite = text.cast(pl.Float64, strict=False).is_finite()
    if cells.dtype.is_float():
        return is_finite
    return (
        is_finite
        & text.str.contains(_NUMBER)
        & (text.str.strip_chars_start("-0.").str.count_matches(r"\d") <= _MOST_DIGITS)
    )
