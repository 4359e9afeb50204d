"""The form in which a model was given its rows, so that rows read from files can reach it in the same."""

from collections.abc import Mapping, Sequence

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.types import Rows
from askwise.data.columns import Column
from askwise.io import cells
from askwise.io.dates import read_dates
from askwise.io.frames import as_frame, as_values, column_names, without_columns


class Form:
    """``first`` is one row, and ``columns`` are its own where they are known. The model never sees the ``hidden``."""

    def __init__(self, first: Rows, columns: Sequence[Column], hidden: Sequence[str] = ()) -> None:
        self._first, self._kinds, self.hidden = without_columns(first, hidden), [own.kind for own in columns], hidden
        self.has_names = isinstance(first, Mapping) or nw.dependencies.is_into_dataframe(first)

    def of(self, rows: Rows, from_files: bool) -> Rows:
        if not (from_files and isinstance(rows, pl.DataFrame)):
            return self._in_order(without_columns(rows, self.hidden))
        if self.has_names:
            return self._named(rows)
        if sparse.issparse(self._first):
            return type(self._first)(self._matrix(rows))
        first = as_values(self._first)
        if first.dtype.kind not in "biuf":
            return self._strings(rows)
        matrix = self._matrix(rows).astype(first.dtype if first.dtype.kind == "f" else float, copy=False)
        return matrix.reshape(-1, *first.shape[1:]) if matrix.shape[1] == first.size else matrix

    def _in_order(self, rows: Rows) -> Rows:
        """Many models take a frame's columns by their places, whatever they are called."""
        if not (nw.dependencies.is_into_dataframe(rows) and nw.dependencies.is_into_dataframe(self._first)):
            return rows
        frame, wanted = nw.from_native(rows, eager_only=True), column_names(self._first)
        given = {str(name): name for name in frame.columns}
        shared = [given[name] for name in wanted if name in given]
        return frame.select(nw.col(shared)).to_native() if shared and shared != frame.columns else rows

    def _named(self, rows: pl.DataFrame) -> Rows:
        schema = _schema(self._first)
        typed = [
            _cast(rows.get_column(name, default=pl.Series(name, [None] * rows.height)), kind)
            for name, kind in schema.items()
        ]
        if isinstance(self._first, pl.DataFrame):
            coded = self._first.select(pl.selectors.by_dtype(pl.Categorical, pl.Enum))
            return pl.DataFrame(typed).cast(coded.schema, strict=False)
        columns = {values.name: values.to_numpy() for values in typed}
        if isinstance(self._first, Mapping):
            return columns
        frame = nw.from_dict(columns, backend=nw.get_native_namespace(self._first)).to_native()
        if is_pandas_dataframe(frame):
            frame.columns = self._first.columns
            # Some models know a category only by its code.
            for name, values in self._first.select_dtypes("category").items():
                frame[name] = frame[name].astype("category").cat.set_categories(values.cat.categories)
        return frame

    def _strings(self, rows: pl.DataFrame) -> list[str | None]:
        names = [name for name in rows.columns if rows.width == 1 or name.casefold() in (*self._kinds, "text")]
        if len(names) != 1:
            raise InputError(
                f"The model was fitted on a list of strings, and the pool has the columns {listed(rows.columns)}. "
                "Fit it on a frame, whose column has a name."
            )
        return rows[names[0]].cast(pl.String).to_list()

    @staticmethod
    def _matrix(rows: pl.DataFrame) -> Rows:
        if rows.width == 1 and (lists := rows.to_series()).dtype.is_nested():
            return np.asarray((lists if lists.dtype == pl.Array else lists.list.to_array(len(lists[0]))).to_numpy())
        if any(name.count(".") == 1 and name.strip(" +-").replace(".", "").isdecimal() for name in rows.columns):
            raise InputError(f"The pool's first line ({listed(rows.columns)}) is not a header. Add a line of names.")
        if all(kind.is_float() for kind in rows.dtypes):
            return rows.to_numpy()
        return np.array([cells.numbers(values) for values in rows]).T


def _schema(rows: Rows) -> pl.Schema:
    frame = as_frame(rows)
    assert frame is not None
    return frame.schema


def _cast(values: pl.Series, kind: pl.DataType) -> pl.Series:
    """Whole numbers stay floats if that is what they now are."""
    if values.dtype == kind:
        return values
    if kind.is_numeric() and not (kind.is_integer() and values.dtype.is_integer()):
        numbers = pl.Series(values.name, cells.numbers(values), nan_to_null=True)
        return numbers if kind.is_integer() and (numbers % 1 != 0).any() else numbers.cast(kind, strict=False)
    if values.dtype == pl.String and kind == pl.Boolean:
        return values.str.to_lowercase().replace_strict(
            {"true": True, "1": True, "false": False, "0": False}, default=None
        )
    if kind.is_temporal() and (moments := read_dates(values)) is not None:
        values = moments
    return values if kind.is_integer() else values.cast(kind, strict=False)
