"""Viewing users' frames and columns as polars, without needing pyarrow."""

from collections import Counter
from collections.abc import Collection, Mapping, Set
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_dataframe
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.types import Floats, Rows, Values

_WRITTEN_AS_TEXT = (pl.Categorical, pl.Enum, pl.Duration, pl.Time, pl.Binary)
_HOUR = 3_600_000_000  # in microseconds


def is_absent(value: object) -> bool:
    """Recognise None, NaN, and pandas' NA and NaT."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_values(column: Any) -> Values:
    """Return a column as a NumPy array in which every value keeps its type."""
    if is_into_series(column):
        series = nw.from_native(column, series_only=True)
        plain = series.dtype.is_float() or series.dtype.is_temporal() or not series.null_count()
        return np.asarray(series.to_numpy() if plain else np.array(series.to_list(), dtype=object))
    if hasattr(column, "detach"):  # a torch tensor, perhaps on a GPU
        return np.asarray((column.float() if str(column.dtype) == "torch.bfloat16" else column).numpy(force=True))
    if np.ma.isMaskedArray(column):
        return np.where(column.mask, None, column.data)  # type: ignore[call-overload,no-any-return]
    try:
        values = np.asarray(column)
    except ValueError:  # rows of unequal length
        return np.fromiter(column, dtype=object)
    # NumPy would turn the NaN in ["a", nan] into text.
    return np.array(column, dtype=object) if values.dtype.kind == "U" else values


def as_series(column: Any, name: str) -> pl.Series:
    if isinstance(column, pl.Series):
        if column.dtype == pl.Array:
            return column.arr.to_list()
        return _as_text(column) if column.dtype in _WRITTEN_AS_TEXT else column
    values = as_values(column)
    if values.dtype.kind == "M":
        return pl.Series(name, values.astype("datetime64[us]"))
    if values.dtype.kind == "m":
        return _as_text(pl.Series(name, values.astype("timedelta64[us]")))
    if values.dtype.kind in "biuf":
        return pl.Series(name, values)
    if len(values) and any(isinstance(cell, list | tuple | Set | np.ndarray) for cell in values[:20]):
        return _as_lists(values, name)
    text = [cell if isinstance(cell, str) else None if is_absent(cell) else str(cell) for cell in values]
    return pl.Series(name, text, pl.String)


def with_usual_types(frame: pl.DataFrame) -> pl.DataFrame:
    """Write categories, durations, times and bytes as a text file would hold them."""
    return frame.with_columns(_as_text(values) for values in frame if values.dtype in _WRITTEN_AS_TEXT)


def _as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Binary:
        return pl.Series(values.name, [None if cell is None else str(cell)[2:-1] for cell in values], pl.String)
    if values.dtype != pl.Duration:
        return values.cast(pl.String)
    micro = pl.lit(values).dt.total_microseconds()
    sign, hours = pl.when(micro < 0).then(pl.lit("-")).otherwise(pl.lit("")), micro.abs() // _HOUR
    rest = (micro.abs() % _HOUR * 1_000).cast(pl.Time).dt.to_string(":%M:%S%.f")
    return pl.select(pl.concat_str(sign, hours, rest).alias(values.name)).to_series()


def _as_lists(values: Values, name: str) -> pl.Series:
    """Lists of numbers are embeddings, and any others are tags."""
    lists = [None if is_absent(cell) else sorted(cell, key=str) if isinstance(cell, Set) else cell for cell in values]

    try:
        return pl.Series(
            name, [None if own is None else np.ravel(own).astype(float).tolist() for own in lists], pl.List(pl.Float64)
        )
    except (TypeError, ValueError):
        return pl.Series(
            name,
            [None if own is None else list(map(str, np.ravel(np.array(own, object)))) for own in lists],
            pl.List(pl.String),
        )


def named_columns(rows: Rows) -> dict[str, Any] | None:
    """Return the columns of a data frame or a mapping, or None for anything else."""
    if is_pandas_dataframe(rows):
        pairs = [(str(name), column) for name, column in rows.items()]
        if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
            raise InputError(f"More than one column is named {listed(map(repr, repeated))}. Rename one.")
        return dict(pairs)
    if is_into_dataframe(rows):
        return {column.name: column.to_native() for column in nw.from_native(rows, eager_only=True).iter_columns()}
    if isinstance(rows, Mapping):
        return {str(name): column for name, column in rows.items()}
    return None


def as_frame(rows: Rows) -> pl.DataFrame | None:
    """Return a frame, or an array of mixed cells, as polars; None for anything else."""
    columns = named_columns(rows)
    if columns is None and isinstance(rows, list | tuple | np.ndarray) and len(rows):
        if isinstance(rows[0], Mapping):
            columns = {str(name): [row.get(name) for row in rows] for name in rows[0]}
        elif (values := as_values(rows)).ndim == 2 and values.dtype == object:
            columns = {str(place): column for place, column in enumerate(values.T)}
    if columns is None:
        return None
    series = []
    for name, column in columns.items():
        if len(getattr(column, "shape", ())) > 1:
            block = np.asarray(column).reshape(len(column), -1)
            series += [as_series(part, f"{name}[{place}]") for place, part in enumerate(block.T)]
        else:
            series.append(as_series(column, name).alias(name))
    return pl.DataFrame(series)


def as_numbers(rows: Rows) -> Floats | None:
    """Return rows that hold only numbers as a dense float64 matrix, and None for any others."""
    if sparse.issparse(rows):
        return None
    values = np.asarray(rows)
    return values.astype(float, copy=False) if values.ndim == 2 and values.dtype.kind in "biuf" else None


def column_names(rows: Rows) -> list[str]:
    """Return nothing for rows whose columns have no names."""
    if (columns := named_columns(rows)) is not None:
        return list(columns)
    frame = as_frame(rows[:1]) if isinstance(rows, list | tuple | np.ndarray) else None
    return [] if frame is None else frame.columns


def column_of(rows: Rows, name: str) -> pl.Series:
    """Return one of the ``column_names``, without converting the others."""
    columns: Any = named_columns(rows) or as_frame(rows)
    return as_series(columns[name], name).alias(name)


def without_columns(rows: Rows, names: Collection[str]) -> Rows:
    """Drop those of these columns that the rows have, and keep the kind of container."""
    if not names or not set(names) & set(column_names(rows)):
        return rows
    if is_into_dataframe(rows):
        frame = nw.from_native(rows, eager_only=True)
        return frame.drop([name for name in frame.columns if str(name) in names]).to_native()
    if isinstance(rows, Mapping):
        return {name: column for name, column in rows.items() if str(name) not in names}
    if isinstance(rows[0], Mapping):
        return [without_columns(row, names) for row in rows]
    return np.delete(as_values(rows), [place for place, name in enumerate(column_names(rows)) if name in names], axis=1)
