"""Columns of dates and times."""

import polars as pl

from askwise.core.errors import InputError
from askwise.data.columns import Column
from askwise.features.kinds.kind import Kind
from askwise.io import cells


def _read_moments(values: pl.Series, column: Column) -> pl.Series:
    moments = cells.dates(values)
    if moments is None and not cells.is_missing(values).all():
        raise InputError(f"Column {column.name!r} held dates in the labelled table, but not here.")
    return values.clear(len(values)).cast(pl.Datetime("us")) if moments is None else moments


KIND = Kind("date", "Dates", lambda sample: cells.dates(sample.values) is not None, _read_moments)
