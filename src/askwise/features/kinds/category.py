"""Columns of categories, which is what any text is that no other kind claims."""

import polars as pl

from askwise.data.columns import Column, is_registry
from askwise.features.kinds.kind import Kind
from askwise.io import cells


def _read_keys(values: pl.Series, column: Column) -> pl.Series:
    keys = cells.category_keys(values)
    # A frame turns whole ids into floats as soon as one is blank.
    return keys.str.replace(r"^(\d+)\.0$", "${1}") if is_registry(column.name) else keys


KIND = Kind("category", "Categories", lambda sample: True, _read_keys)
