"""What a teacher is sent, and how its answer is read."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import AskwiseError, InputError
from askwise.core.types import Values
from askwise.data.columns import Column
from askwise.features.kinds.catalogue import read_column
from askwise.io.frames import as_values, is_absent
from askwise.io.quantities import read_quantities
from askwise.io.units import PERCENT
from askwise.io.writing import flat_cells


class TeacherError(AskwiseError):
    """The teacher failed, hung, or answered nonsense."""


@dataclass(frozen=True, eq=False)
class Question:
    """One row for a teacher. A label of None says that the row has none."""

    row: int  # from 1
    cells: dict[str, Any]
    targets: list[str]
    task: str | None
    keep: Callable[[Any], None] = lambda label: None  # stores the label

    def read(self, answer: Any) -> Any:
        return label_in(answer, self.targets, self.task)


def questions_for(plain: pl.DataFrame, columns: list[Column], targets: list[str]) -> pl.DataFrame:
    """Return what a teacher is sent: every column but the targets, with the numbers as numbers."""
    numbers = [_numbers(column, plain[column.name]) for column in columns if column.kind == "number"]
    others = [
        flat_cells(values).cast(pl.String)
        for values in plain
        if not (values.dtype.is_float() or values.dtype.is_integer())
    ]
    return plain.with_columns(others).with_columns(numbers).drop(targets, strict=False)


def _numbers(column: Column, typed: pl.Series) -> pl.Series:
    """A cell with a unit goes as it was typed, since a bare number would not say which unit it is in."""
    numbers, units = read_column(column, typed), read_quantities(typed, column.decimal, column.unit).units
    if not (has_unit := (units != PERCENT).fill_null(False)).any():
        return numbers
    cells = [text if is_text else number for text, number, is_text in zip(typed, numbers, has_unit, strict=True)]
    return pl.Series(column.name, cells, pl.Object)


def question_of(questions: pl.DataFrame, place: int) -> dict[str, Any]:
    row = questions.row(place, named=True)
    return {name: None if isinstance(cell, float) and not math.isfinite(cell) else cell for name, cell in row.items()}


def label_in(answer: Any, targets: list[str], task: str | None) -> Any:
    """Return the label in a teacher's answer, which is the label itself or an object with each target's."""
    label = answer
    if isinstance(answer, dict) and set(targets) <= set(answer):
        label = [answer[name] for name in targets]
    values = label if isinstance(label, list) else [label]
    is_class = len(targets) == 1 and task != "regression" and all(isinstance(x, str | bool) and x != "" for x in values)
    if all(value is None for value in values):
        return None
    if is_class and task is None and re.match(r"\s*[<>~]?\s*-?\d*\.\d", str(values[0])):
        raise TeacherError(f"its answer {values[0][:60]!r} is text. Send a JSON number, or add --task classification")
    try:
        if len(values) != len(targets) or not (is_class or all(type(value) in (int, float) for value in values)):
            raise ValueError
        if not is_class and read_label(values, task == "classification") is None:
            return None
    except (ValueError, OverflowError):
        raise TeacherError(f"its answer {str(answer)[:60]!r} is no value of {', '.join(targets)}") from None
    return values if len(targets) > 1 else values[0]


def read_label(label: Any, classify: bool) -> Values | None:
    """Return an array with one label in it, or None if this says that there is none."""
    label = as_values(label) if hasattr(label, "detach") else label
    if is_absent(label):
        return None
    if classify:
        value = np.asarray(label).reshape(-1)
        is_fraction = value.dtype.kind == "f" and not float(value[0]).is_integer() if value.size == 1 else True
        if is_fraction or value.dtype.kind not in "biufU":
            raise InputError(f"A class must be text or a whole number, not {label!r}.")
        return value
    try:
        numbers = np.asarray(label, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A label must be a number, or one for each output, not {label!r}.") from error
    if numbers.size and np.isnan(numbers).all():
        return None
    if not numbers.size or not np.all(np.abs(numbers) < 1e150):
        raise InputError(f"A label must hold finite numbers, not {label!r}.")
    return numbers.reshape(1, -1) if numbers.size > 1 else numbers.reshape(1)
