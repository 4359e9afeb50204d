"""Columns of numbers."""

import numpy as np
import polars as pl

from askwise.core.types import Floats
from askwise.data.columns import Column
from askwise.features.kinds.kind import Kind, Sample
from askwise.io import cells

_NUMERIC_SHARE = 0.7
_SAMPLE_ROWS = 20_000


def _are_numbers(sample: Sample) -> bool:
    if (values := sample.values).dtype != pl.String:
        return values.dtype not in (pl.Date, pl.Datetime)
    numbers = _numbers(values.gather_every(len(values) // _SAMPLE_ROWS + 1), sample.decimal)
    return bool(np.mean(~np.isnan(numbers)) >= _NUMERIC_SHARE)


def _read_numbers(values: pl.Series, column: Column) -> pl.Series:
    return pl.Series(_numbers(values, column.decimal)).fill_nan(None)


def _numbers(values: pl.Series, decimal: str) -> Floats:
    return cells.numbers(values, decimal)


KIND = Kind("number", "Numbers", _are_numbers, _read_numbers)
