"""Recognising one row that was given where a fitted model takes many."""

import os
import re
from collections.abc import Mapping

import numpy as np
from narwhals.dependencies import is_pandas_series

from askwise.core.errors import InputError, listed
from askwise.core.types import Rows
from askwise.features.featurizer import Featurizer
from askwise.io.frames import as_frame, as_values, column_names, without_columns
from askwise.io.headers import EXCEL_SUFFIXES
from askwise.io.libraries import LIBRARY_SUFFIXES
from askwise.io.reading import PARQUET_SUFFIXES

_SUFFIXES = ".csv", ".tsv", ".txt", ".npy", ".gz", *EXCEL_SUFFIXES, *LIBRARY_SUFFIXES, *PARQUET_SUFFIXES
_PATTERN = re.compile(r"~/\S*|[\w.:/\\-]*[/\\][\w.-]*\*")


def as_many(rows: Rows, example: Rows, featurizer: Featurizer, keeps_container: bool) -> Rows:
    """Return one text, dict or vector as a table of one row. ``example`` holds rows that the model was fitted on.

    With ``keeps_container`` the row comes in the same kind of frame, which a user's model may need.
    """
    names, used = column_names(example), [column.name for column in featurizer.parser.columns]
    if is_pandas_series(rows) and set(names) & set(map(str, rows.index)) and isinstance(rows.index[0], str):
        rows = rows.to_dict()
    if isinstance(rows, str) and not _names_files(rows, featurizer):
        if _are_strings(example):
            return [rows]
        if len(used or names) != 1:
            form = f"a dict with {listed(map(repr, used or names))}" if names else "a list of numbers"
            raise InputError(
                f"There is no file {rows[:60]!r}, and the model takes no lone text. Give one row as {form}."
            )
        rows = {(used or names)[0]: rows}
    if isinstance(rows, Mapping) and any(
        not hasattr(cell, "__len__") or isinstance(cell, str) for cell in rows.values()
    ):
        frame = as_frame([rows])
        if not (keeps_container and featurizer.form.has_names):
            return frame
        return without_columns(featurizer.form.of(frame, from_files=True), set(names) - set(map(str, rows)))
    shape = _shape(example)[1:]
    if not names and shape not in ((), (1,)) and _shape(rows) == shape:
        return rows[None] if hasattr(rows, "reshape") else as_values(rows)[None]
    return rows


def are_positions(rows: Rows, example: Rows) -> bool:
    """Recognise whole numbers or a mask, unless the model's rows are themselves single numbers."""
    is_flat = isinstance(rows, list | tuple | range | set) or len(getattr(rows, "shape", ())) == 1
    if not is_flat or not (column_names(example) or _are_strings(example) or np.prod(_shape(example)[1:]) > 1):
        return False
    values = as_values(list(rows) if isinstance(rows, set) else rows)
    return values.ndim == 1 and values.dtype.kind in "biu"


def _names_files(text: str, featurizer: Featurizer) -> bool:
    """Recognise a table's name or a pattern, even if it is mistyped. The path of an image is a cell."""
    is_image = any(column.kind == "image" for column in featurizer.parser.columns)
    # Unlike pathlib, these take a text of any length.
    exists = os.path.isdir(text) or (os.path.isfile(text) and not is_image)  # noqa: PTH112, PTH113
    is_pattern = "*" in text and " " not in text and not featurizer.parser.described and not featurizer.parser.is_text
    return exists or is_pattern or text.lower().endswith(_SUFFIXES) or bool(_PATTERN.fullmatch(text))


def _are_strings(rows: Rows) -> bool:
    return len(_shape(rows)) == 1 and as_values(rows).dtype.kind in "OU" and not column_names(rows)


def _shape(rows: Rows) -> tuple[int, ...]:
    return tuple(as_values(rows).shape if isinstance(rows, list | tuple) else getattr(rows, "shape", ()))
