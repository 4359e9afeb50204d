"""Reading the target: which rows are labelled, with what, and whether that is a number or a class."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed, require_choice
from askwise.core.types import Floats, Mask, Positions
from askwise.data.classes import (
    SIGNS,
    TAGS,
    are_tags,
    as_tags,
    declared_classes,
    read_classes,
    read_tags,
    require_known_classes,
    require_known_tags,
)
from askwise.data.duplicates import read_groups
from askwise.data.measurements import FAILED, NOT_TESTED, Glossary, is_known_word, matches, read_measurements
from askwise.data.observations import Observations
from askwise.io import cells
from askwise.io.frames import as_series, as_values, named_columns
from askwise.io.quantities import read_quantities
from askwise.io.units import is_plainly_unit

_FEW_VALUES, _FEW_WORDS = 30, 8


def read_targets(
    y: Any,
    count: int,
    task: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    units: Mapping[str, str] | None = None,
    **options: Any,
) -> list[Observations]:
    """Read one column of labels for ``count`` rows, or several. ``options`` are those of ``read_target``."""
    if count == 0:
        raise InputError("X has no rows.")
    columns = target_columns(np.full(count, np.nan) if y is None else y)
    targets = [
        target
        for name, column in columns.items()
        for target in _read_column(column, name, task, options | {"unit": (units or {}).get(name, "")})
    ]
    if not targets or len(targets[0]) != count:
        raise unequal_lengths(count, len(targets[0]) if targets else 0)
    weight = None if sample_weight is None else _read_weights(sample_weight, targets)
    group = None if groups is None else read_groups(groups, count)
    return [replace(target, weight=weight, group=group) for target in targets]


def _read_column(column: Any, name: str, task: str | None, options: Mapping[str, Any]) -> list[Observations]:
    series, keep = as_series(column, name).alias(name), options.get("keep", ())
    # In Python, classes are exact, and tags come as lists.
    from_file = bool(options.get("from_file"))
    if task != TAGS and not (
        task != "regression" and (from_file or series.dtype == pl.List) and are_tags(series, keep)
    ):
        return [read_target(column, name, task, **options)]
    if options.get("means"):
        series = Glossary(means=options["means"]).translated(series)
    lists = as_tags(series.set(pl.Series(matches(series, NOT_TESTED)), None) if series.dtype == pl.String else series)
    if from_file:
        require_known_tags(lists, options.get("positions"), keep, bool(options.get("confirm")))
    # With no label yet, there are no tags to make targets of.
    return read_tags(lists) if lists.count() else [read_target([None] * len(lists), name)]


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
    means: Mapping[str, str] | None = None,
    from_file: bool = False,
    keep: Collection[str] = (),
    confirm: bool = False,
    positions: Positions | None = None,
    unit: str = "",
) -> Observations:
    """Classes ``from_file`` were typed, so those that differ in spacing or case are joined, and slips are refused.

    ``keep`` names classes, and marks that are classes. ``positions`` are the rows' own, if there are others.
    ``unit`` is that of earlier labels.
    """
    if task is not None:
        require_choice("task", task, ("regression", "classification"))
    typed, glossary = as_series(column, name).alias(name), Glossary(non_numeric, means or {})
    if typed.dtype.is_nested() or typed.dtype.is_temporal():
        raise InputError(f"The target {name!r} must hold numbers or class names, not {typed.dtype}.")
    task = task or ("classification" if declared_classes(keep) else None)
    missing, failed, notes = cells.is_missing(typed).to_numpy(), np.zeros(len(typed), dtype=bool), tuple[str, ...]()
    series = glossary.translated(typed) if means or task is None else typed
    if task == "regression" or (task is None and are_numbers(series, from_file)):
        target = read_measurements(typed, glossary, positions, unit=unit)
        if task or np.isinf([target.lower, target.upper]).any() or not _is_two_classes(target):
            return target
        missing, failed, notes = ~target.labelled, target.failed, target.notes
    elif means:
        failed = glossary.calls_failed(typed)
        missing = missing | failed
    else:
        series = typed
    target = read_classes(series, series.to_numpy() if means else as_values(column), missing, from_file, keep)
    if from_file or declared_classes(keep):
        require_known_classes(cells.stripped(series).set(pl.Series(~target.labelled), None), positions, keep, confirm)
    return replace(target, failed=failed, notes=(*notes, *target.notes))


def are_numbers(series: pl.Series, from_file: bool) -> bool:
    """Tell a column of measurements, whatever words stand among them, from one of classes."""
    if series.dtype != pl.String:
        return series.dtype != pl.Boolean
    filled = series.filter(~cells.is_missing(series))
    read = read_quantities(filled, cells.decimal_mark(filled))
    # 1A and 2B are names, though 1A alone could be a current.
    doubtful = [own for own in read.typed_units if not is_plainly_unit(own)] if np.isnan(read.values).any() else []
    is_word = (
        np.isnan(read.values) | read.units.is_in([own for own in doubtful if len(own) == 1]).fill_null(False).to_numpy()
    )
    numbers, bounds = read.values[~is_word & (read.sides == 0)], read.sides != 0
    unknown = filled.filter(is_word & ~is_known_word(filled))
    if len(numbers) == 0:
        # Bounds on both sides of one number, such as "<=50K" and ">50K", are the names of classes.
        is_split = np.intersect1d(read.values[read.sides < 0], read.values[read.sides > 0]).size > 0
        is_one_fate = filled.filter(matches(filled, FAILED)).str.to_lowercase().n_unique() <= 1
        return filled.is_empty() or bool(
            from_file and unknown.is_empty() and not is_split and (bounds.any() or is_one_fate)
        )
    distinct = np.unique(numbers[np.isfinite(numbers)])
    are_measured = len(distinct) > len(numbers) / 2 and (np.any(distinct % 1) or np.abs(distinct).max() > 10)
    return bool(len(numbers) >= 0.3 * len(unknown) or (are_measured and unknown.n_unique() <= _FEW_WORDS))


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
