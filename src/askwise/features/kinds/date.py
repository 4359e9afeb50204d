"""Columns of dates and times: as text, as timestamps, or as the numbers that a spreadsheet keeps them in."""

import re

import polars as pl

from askwise.core.errors import InputError
from askwise.data.columns import Column, words_of
from askwise.features.kinds.kind import Kind, Sample, share
from askwise.io import cells
from askwise.io.dates import numbered_dates, read_dates

_DATE_NAME = re.compile(r"date\b|\bdate|datum|\b(day|fecha|timestamp|when|created|updated|started|finished)\b|\w on$")
_LIKE_A_DATE = re.compile(r"\d+[-/. ]+\w+[-/. ]+\d+|\w+ \d+, \d{4}")
_DATE_SHARE, _TRIED_CELLS = 0.7, 30


def are_day_numbers(sample: Sample) -> bool:
    """Recognise 45306 or 20240115, in a column whose name says that it holds dates."""
    words = words_of(sample.values.name)
    if not _DATE_NAME.search(words) or re.search(r"candidate|\bper day|(mol|m3|kg|g|l) day", words):
        return False
    return numbered_dates(sample.values).count() >= _DATE_SHARE * len(sample.values)


def _are_dates(sample: Sample) -> bool:
    if read_dates(sample.values) is not None:
        return True
    if sample.values.dtype != pl.String or share(_LIKE_A_DATE.match, sample.cells) < _DATE_SHARE:
        return False
    return _from_text(sample.values).count() >= _DATE_SHARE * len(sample.values)


def _read_moments(values: pl.Series, column: Column) -> pl.Series:
    """A cell that is no date is missing, so that its row can be named."""
    if values.dtype in (pl.Date, pl.Datetime):
        return values.cast(pl.Datetime("us"))
    numbered = numbered_dates(values)
    text = values.cast(pl.String).set(numbered.is_not_null(), None)
    moments = numbered.zip_with(numbered.is_not_null(), _from_text(text))
    if not moments.count() and len(filled := values.filter(~cells.is_missing(values))):
        raise InputError(
            f"Column {column.name!r} should hold dates, and has none: its first cell is {filled[0]!r}. "
            "Write them as 2024-12-31."
        )
    return moments


def _from_text(values: pl.Series) -> pl.Series:
    """Among few rows, one slip is too large a share for the column to pass, so the slips are first taken out."""
    if (moments := read_dates(values)) is None:
        tried = values.filter(~cells.is_missing(values)).unique(maintain_order=True).head(_TRIED_CELLS)
        slips = [cell for cell in tried if not _is_date(cell)]
        moments = read_dates(values.set(values.is_in(slips).fill_null(False), None))
    return values.clear(len(values)).cast(pl.Datetime("us")) if moments is None else moments


def _is_date(cell: str) -> bool:
    try:
        return read_dates(pl.Series([cell])) is not None
    except InputError:  # whether the day or the month is first is for the whole column to show
        return True


KIND = Kind("date", "Dates", _are_dates, _read_moments)
