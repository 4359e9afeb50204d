"""Columns of numbers."""

from dataclasses import replace

import numpy as np
import polars as pl

from askwise.core.types import Floats
from askwise.data.columns import Column
from askwise.features.kinds.kind import Kind, Sample
from askwise.io import cells
from askwise.io.quantities import read_quantities

_NUMERIC_SHARE, _FOREIGN_SHARE = 0.7, 0.1
_SAMPLE_ROWS = 20_000


def _are_numbers(sample: Sample) -> bool:
    if (values := sample.values).dtype != pl.String:
        return values.dtype not in (pl.Date, pl.Datetime)
    is_read = ~np.isnan(_numbers(values := values.gather_every(len(values) // _SAMPLE_ROWS + 1), sample.decimal))
    # Numbers in units that do not convert, such as "3 weeks" and "1 month", are better taken as names.
    return bool(
        is_read.mean() >= _NUMERIC_SHARE
        and cells.is_number(values.filter(~is_read)).sum() <= _FOREIGN_SHARE * len(values)
    )


def with_unit(column: Column, values: pl.Series) -> Column:
    """Fix a column of numbers to the unit of these cells, so that later ones are converted to it."""
    if column.kind != KIND.name or column.unit:
        return column
    sample = values if values.dtype == pl.String else values.gather_every(len(values) // _SAMPLE_ROWS + 1)
    return replace(column, unit=read_quantities(sample, column.decimal).scale(column.name))


def _read_numbers(values: pl.Series, column: Column) -> pl.Series:
    return pl.Series(_numbers(values, column.decimal, column.unit)).fill_nan(None)


def _numbers(values: pl.Series, decimal: str, unit: str = "") -> Floats:
    """Read text as the frame that it was written from would be: true and false are 1 and 0."""
    numbers = cells.numbers(values, decimal, unit)
    if values.dtype != pl.String or np.isnan(numbers).sum() == values.null_count():
        return numbers
    # Later rows may have been saved with another decimal mark than those that the model was fitted on.
    if (proven := cells.decimal_evidence(values)) in (".", ",") and proven != decimal:
        numbers = cells.numbers(values, proven, unit)
    is_unread = np.isnan(numbers)
    words = cells.stripped(values.filter(is_unread)).str.to_lowercase()
    numbers = numbers.copy()
    numbers[is_unread] = words.replace_strict({"true": 1.0, "false": 0.0}, default=None).to_numpy()
    return numbers


KIND = Kind("number", "Numbers", _are_numbers, _read_numbers)
