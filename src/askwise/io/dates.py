"""Dates as people type them, and as spreadsheets number them."""

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.io.cells import is_missing, stripped
from askwise.io.numerals import numerals

_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
# A spreadsheet counts days from the end of 1899. These are the years 1954 to 2064.
_SERIALS, _SERIAL_OF_1970 = (20_000, 60_000), 25_569


def read_dates(cells: pl.Series) -> pl.Series | None:
    """Read a column of dates, or return None if it is not one."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(pl.Datetime("us"))
    if cells.dtype != pl.String:
        return None
    filled = stripped(cells).set(is_missing(cells), None)
    first = filled.drop_nulls().head(1)
    if not first.str.contains(r"\d+[-/., ]+\w+[-/., ]+\d+|^\w+ \d+, \d{4}").any():
        return None
    text = filled.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(r"(:\d\d(\.\d+)?) ?(Z|[+-]\d\d:?\d\d)$", "${1}")
    distinct = text.drop_nulls().unique(maintain_order=True)
    readings = [
        reading for day in _DAY_FORMATS if (reading := _in_format(distinct, day)).null_count() <= 0.05 * len(distinct)
    ]
    if not readings:
        return None
    best, *others = sorted(readings, key=pl.Series.null_count)
    for other in others:
        if other.null_count() == best.null_count() and (swapped := best.dt.day() != other.dt.day()).any():
            raise InputError(
                f"The dates in column {cells.name!r}, such as {distinct.filter(swapped)[0]!r}, could have the "
                "day or the month first. Write them as 2024-12-31, or leave the column out with --ignore."
            )
    return text.replace_strict(distinct, best, default=None, return_dtype=best.dtype)


def _in_format(text: pl.Series, day_format: str) -> pl.Series:
    readings = [text.str.to_datetime(day_format + time, time_unit="us", strict=False) for time in _TIME_FORMATS]
    moments = pl.select(pl.coalesce(readings)).to_series()
    return pl.select(pl.when(moments.dt.year() >= 1000).then(moments)).to_series()


def numbered_dates(values: pl.Series) -> pl.Series:
    """Read 45306 and 20240115. Any other cell is null."""
    numbers = numerals(values)
    seconds = np.where(
        (numbers >= _SERIALS[0]) & (numbers <= _SERIALS[1]), (numbers - _SERIAL_OF_1970) * 86_400, np.nan
    )
    serial = (pl.Series(seconds).round().cast(pl.Int64, strict=False) * 1_000_000).cast(pl.Datetime("us"))
    digits = pl.Series(np.where((numbers > 19e6) & (numbers < 21e6), numbers, np.nan)).cast(pl.Int64, strict=False)
    written = digits.cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    return serial.zip_with(serial.is_not_null(), written)
