"""Reading the target: which rows are labelled, with what, and whether that is a number or a class."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed, require_choice
from askwise.core.types import Floats, Mask, Positions, Values
from askwise.data.duplicates import read_groups
from askwise.data.observations import Observations
from askwise.io import cells
from askwise.io.decimals import require_decimal_mark
from askwise.io.frames import as_series, as_values, named_columns

MAX_CLASSES = 1_000
NON_NUMERIC = ("bounds", "failures", "unmeasured")
SIGNS = ("None", "none", "-")

_FEW_VALUES = 30
_FAILURE_WORDS = r"(?i)^(n\.?\s?d\.?|fail.*|err(or)?|bdl|[<>]?\s?lo[dq]|invalid|inactive|pending|tbd|#.*[!?]|x)$"


def read_targets(
    y: Any, count: int, task: str | None = None, groups: Any = None, sample_weight: Any = None, **options: Any
) -> list[Observations]:
    """Read one column of labels for ``count`` rows, or several. ``options`` are those of ``read_target``."""
    if count == 0:
        raise InputError("X has no rows.")
    columns = target_columns(np.full(count, np.nan) if y is None else y)
    targets = [read_target(column, name, task, **options) for name, column in columns.items()]
    if not targets or len(targets[0]) != count:
        raise unequal_lengths(count, len(targets[0]) if targets else 0)
    weight = None if sample_weight is None else _read_weights(sample_weight, targets)
    group = None if groups is None else read_groups(groups, count)
    return [replace(target, weight=weight, group=group) for target in targets]


def _read_weights(sample_weight: Any, targets: list[Observations]) -> Floats:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != targets[0].values.shape:
        raise InputError(f"sample_weight must have one number for each of the {len(targets[0].values):,} rows.")
    for target in targets:
        used = weights[target.labelled]
        if len(used) and not (np.isfinite(used).all() and used.min() >= 0 and used.any()):
            raise InputError("The weights of labelled rows must be finite, not negative, and not all zero.")
    return weights


def unequal_lengths(rows: int, labels: int) -> InputError:
    return InputError(
        f"X has {rows:,} rows and y has {labels:,}. "
        "Give every row a place in y, with NaN or None where it has no label."
    )


def target_columns(y: Any) -> dict[str, Any]:
    if (columns := named_columns(y)) is not None:
        return columns
    values = as_values(y)
    if values.ndim not in (1, 2):
        raise InputError("y must hold one label per row, or one column per target.")
    name = getattr(y, "name", None) or "y"
    return {str(name): y} if values.ndim == 1 else {f"y{place}": part for place, part in enumerate(values.T)}


def may_be_result(column: pl.Series, marks: Collection[str] = SIGNS) -> Mask:
    """Find the cells that are not plainly blank. The ``marks`` could be classes."""
    filled = ~cells.is_missing(column)
    return np.asarray(
        filled | cells.stripped(column).is_in(list(marks)).fill_null(False) if column.dtype == pl.String else filled
    )


def read_target(
    column: Any,
    name: str,
    task: str | None = None,
    non_numeric: str | None = None,
    *,
    from_file: bool = False,
    keep: Collection[str] = (),
    positions: Positions | None = None,
) -> Observations:
    """Classes ``from_file`` were typed, so those that differ in spacing or case are joined.

    ``keep`` names marks that are classes. ``positions`` are the rows' own, if there are others.
    """
    if task is not None:
        require_choice("task", task, ("regression", "classification"))
    if non_numeric is not None:
        require_choice("way to take non-numeric cells", non_numeric, NON_NUMERIC)
    series = as_series(column, name).alias(name)
    if series.dtype.is_nested() or series.dtype.is_temporal():
        raise InputError(f"The target {name!r} must hold numbers or class names, not {series.dtype}.")
    missing = cells.is_missing(series).to_numpy()
    numbers, decimal = np.full(len(series), np.nan), cells.decimal_evidence(series) or "."
    numbers[~missing] = cells.numbers(series.filter(~missing), decimal.replace("?", "."))
    odd = ~missing & ~np.isfinite(numbers)
    if series.dtype == pl.String:
        odd |= cells.is_bound(series).to_numpy()

    if task != "classification" and (task or _is_numeric(series, ~missing & ~odd, odd)):
        require_decimal_mark(series, decimal)
        target = _numeric_target(series, numbers, odd, non_numeric, positions)
        if task or not _is_two_classes(target):
            return target
        if odd.any():
            target = _class_target(series, as_values(column), missing | odd, from_file, keep)
            return replace(target, failed=odd & (non_numeric != "unmeasured"))
    return _class_target(series, as_values(column), missing, from_file, keep)


def _is_numeric(series: pl.Series, plain: Mask, odd: Mask) -> bool:
    if series.dtype == pl.Boolean:
        return False
    if series.dtype != pl.String or not odd.any():
        return True
    words = cells.stripped(series.filter(odd))
    if not plain.any():
        # Two bounds, such as "<=50K" and ">50K", are the names of classes.
        return False
    return bool(plain.sum() >= 0.3 * odd.sum() or (words.str.contains(_FAILURE_WORDS) | cells.is_bound(words)).all())


def _numeric_target(
    series: pl.Series, numbers: Floats, odd: Mask, non_numeric: str | None, positions: Positions | None
) -> Observations:
    lower, upper, failed, notes = numbers, numbers, np.zeros(len(series), dtype=bool), []
    if odd.any():
        if non_numeric is None:
            rows = np.flatnonzero(odd) if positions is None else positions[odd]
            where = listed(
                f"{cell!r} in data row {row + 1:,}" for cell, row in zip(series.filter(odd), rows, strict=True)
            )
            raise InputError(
                f"The target {series.name!r} is not a number everywhere: {where}. Say how to take such cells with "
                "--non-numeric (non_numeric= in Python): 'bounds' reads >100 as 100 and other text as a failure, "
                "'failures' are never offered again, 'unmeasured' rows are candidates. "
                "If the values are classes, add --task classification."
            )
        bounds = odd & np.isfinite(numbers) & (non_numeric == "bounds")
        numbers[odd & ~bounds] = np.nan
        is_below = cells.is_upper_bound(series.cast(pl.String)).to_numpy()
        lower, upper = np.where(bounds & is_below, -np.inf, numbers), np.where(bounds & ~is_below, np.inf, numbers)
        failed = odd & ~bounds & (non_numeric != "unmeasured")
        taken = {"at their bound": bounds, "as failures": failed, "as unmeasured": odd & ~bounds & ~failed}
        notes = [
            f"{rows.sum():,} cells of {series.name!r} were taken {how}." for how, rows in taken.items() if rows.any()
        ]
    return Observations(series.name, "regression", lower, upper, failed, np.empty(0), notes=tuple(notes))


def _is_two_classes(target: Observations) -> bool:
    labels = target.values[target.labelled]
    distinct = np.unique(labels)
    if len(distinct) < 2 or len(distinct) > _FEW_VALUES or np.any(distinct % 1):
        return False
    repeated = len(labels) >= 2 * len(distinct)
    if len(distinct) == 2:
        return repeated or bool(np.abs(distinct).max() <= 2)
    if (
        (repeated and np.ptp(distinct) < 4 * len(distinct))
        or (len(distinct) <= 10 and len(labels) >= 3 * len(distinct))
        or np.ptp(distinct) < min(10, len(labels))
    ):
        raise InputError(
            f"The target {target.name!r} has only {len(distinct)} distinct whole numbers "
            f"({listed(distinct.astype(int))}), which could be grades or classes. "
            "Say which with --task regression or --task classification (task= in Python)."
        )
    return False


def _class_target(
    series: pl.Series, given: Values, missing: Mask, from_file: bool, keep: Collection[str]
) -> Observations:
    notes = []
    keys = series
    if series.dtype == pl.String:
        text = cells.stripped(series).fill_null("")
        # A mark is a class if it is named so, or reads as one while real blanks show the candidates.
        signs = SIGNS if (text == "").any() else ()
        kept = text.is_in([*keep, *signs]).to_numpy()
        for mark in text.filter(cells.is_missing(text) & (text != "")).unique().sort():
            if mark in (*keep, *signs):
                notes.append(f"{mark!r} in {series.name!r} was read as a class. Blank it if it means no label.")
            else:
                remedy = f" If it is a class, add --class {mark}." if from_file else ""
                notes.append(f"{mark!r} in {series.name!r} was read as no label.{remedy}")
        missing = missing & ~kept
        if from_file:
            given, keys = text.to_numpy(), _spelling_keys(text, missing, kept)
    _, first, codes = np.unique(keys.filter(~missing).to_numpy(), return_index=True, return_inverse=True)
    if len(first) > MAX_CLASSES:
        raise InputError(
            f"The target {series.name!r} has {len(first):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that it is the right column, or merge rare classes."
        )
    classes = given[~missing][first]
    if classes.dtype == object and len({type(label) for label in classes}) == 1 and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    # Text sorts as Python sorts it, except in a file, where it may stand for numbers.
    sortable = classes.astype(str) if classes.dtype == object else classes
    order = np.arange(len(classes)) if from_file and keys.dtype != pl.String else np.argsort(sortable)
    values = np.full(len(series), np.nan)
    values[~missing] = np.argsort(order)[codes]
    if from_file and series.dtype == pl.String and (is_merged := given[~missing] != classes[codes]).any():
        pairs = dict(zip(given[~missing][is_merged], classes[codes][is_merged], strict=True))
        merged = listed(f"{typed!r} as {kept_as!r}" for typed, kept_as in pairs.items())
        notes.append(f"Classes of {series.name!r} that differ only in how they were typed were merged: {merged}.")
    return replace(Observations.exact(series.name, "classification", values, classes[order]), notes=tuple(notes))


def _spelling_keys(text: pl.Series, missing: Mask, kept: Mask) -> pl.Series:
    """Give ``1``, ``1.0`` and ``true``, or ``Yes`` and ``yes``, one key."""
    numbers = text.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    if numbers.filter(~missing).null_count() == 0:
        return numbers
    yes_or_no = text.str.contains("(?i)^no$")
    return text.str.to_lowercase().zip_with(yes_or_no | pl.Series(kept), cells.category_keys(text))
