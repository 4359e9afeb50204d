"""Rows as storable values, and back in the container that they came in, which a user's model may need."""

import importlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.types import Rows
from askwise.io.frames import as_values, is_absent


def pack_rows(rows: Rows) -> list[Any]:
    """Return the container's name, and its contents."""
    if is_pandas_dataframe(rows):
        return ["pandas frame", [_pack_pandas(column) for _, column in rows.items()]]
    if is_pandas_series(rows):
        return ["pandas series", _pack_pandas(rows)]
    if isinstance(rows, pl.Series):
        return ["polars series", rows.to_frame()]
    if isinstance(rows, Mapping):
        return ["dict", {name: pack_rows(column) for name, column in rows.items()}]
    if sparse.issparse(rows):
        return ["sparse matrix" if sparse.isspmatrix(rows) else "plain", rows]
    if hasattr(rows, "detach"):
        return ["tensor", as_values(rows)]
    return ["plain", _without_marks(rows) if isinstance(rows, list) else rows]


def unpack_rows(packed: list[Any]) -> Rows:
    container, contents = packed
    if container.startswith("pandas"):
        pandas = _library("pandas")
        if container == "pandas series":
            return _unpack_pandas(pandas, contents)
        return pandas.concat([_unpack_pandas(pandas, column) for column in contents], axis=1)
    readers: dict[str, Callable[[Any], Rows]] = {
        "plain": lambda rows: rows,
        "polars series": pl.DataFrame.to_series,
        "dict": lambda columns: {name: unpack_rows(column) for name, column in columns.items()},
        "sparse matrix": sparse.csr_matrix,
        "tensor": lambda values: _library("torch").tensor(values),
    }
    return readers[container](contents)


def without_spare_levels(rows: Rows, but: Collection[str]) -> Rows:
    """A categorical column of names or molecules lists those of all the rows from which these were taken."""
    if isinstance(rows, pl.DataFrame):
        return rows.cast(
            {own.name: pl.String for own in rows if own.dtype in (pl.Enum, pl.Categorical) and own.name not in but}
        )
    if is_pandas_dataframe(rows):
        rows = rows.copy()
        for name in (name for name in rows.select_dtypes("category") if str(name) not in but):
            rows[name] = rows[name].cat.remove_unused_categories()
    return rows


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"This model was fitted on rows from {name}, which is not installed here.") from error


def _without_marks(values: Iterable[Any]) -> list[Any]:
    """pandas' marks for a missing value become None, and its times become text."""
    return [
        own
        if isinstance(own, float)
        else None
        if is_absent(own)
        else own.isoformat()
        if hasattr(own, "isoformat")
        else own
        for own in values
    ]


def _pack_pandas(column: Any) -> dict[str, Any]:
    about = {"name": column.name, "type": str(column.dtype)}
    if about["type"] == "category":
        levels = _pack_pandas(column.cat.categories.to_series(name=column.name))
        return about | {"values": column.cat.codes.to_numpy(), "levels": levels, "ordered": column.cat.ordered}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return about | {"values": column.to_numpy()}
    values = _without_marks(column)
    if odd := [own for own in values if not isinstance(own, str | int | float | list | np.ndarray | np.generic | None)]:
        raise InputError(
            f"Column {column.name!r} holds values of type {type(odd[0]).__name__}, which a saved model cannot store. "
            "Fit on that column as text or numbers, or leave it out with ignore=."
        )
    return about | {"values": values}


def _unpack_pandas(pandas: Any, column: dict[str, Any]) -> Any:
    if column["type"] != "category":
        return pandas.Series(column["values"], dtype=column["type"], name=column["name"])
    values = pandas.Categorical.from_codes(
        column["values"], _unpack_pandas(pandas, column["levels"]).rename(None), column["ordered"]
    )
    return pandas.Series(values, name=column["name"])
