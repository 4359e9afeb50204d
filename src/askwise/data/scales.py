"""Settling the unit of a column in which only some cells give one, and asking where that would be a guess."""

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Floats, Positions
from askwise.io.cells import cells_named
from askwise.io.quantities import Quantities
from askwise.io.units import FRACTION, PERCENT, conversion

# Numbers this many times beyond all the others are in another unit, for all that one can tell. A prefix is 1,000.
_OTHER_UNIT = 30


def common_unit(
    typed: pl.Series, given: Quantities, positions: Positions | None, earlier: Floats | None = None, unit: str = ""
) -> str:
    """``earlier`` are numbers that are already on one scale, whose ``unit`` may be known."""
    known = np.zeros(0) if earlier is None else earlier
    if not (given.typed_units or unit == PERCENT):
        return unit
    every = given if unit else given.with_bare(known)
    bare = cells_named(typed, given.is_bare & (given.values != 0), positions) or "the earlier results"
    if (
        _are_fractions(given, known)
        if unit == PERCENT
        else not unit and every.may_be_fractions(typed.name, len(known) > 0)
    ):
        raise InputError(
            f"Column {typed.name!r} has percentages beside numbers that may be fractions: {bare}. "
            "Write all of them one way, with % or without."
        )
    is_adopted, unit = not unit, unit or every.usual_unit(typed.name)
    if unit in ("", FRACTION, PERCENT) or every.stated_unit(typed.name) or not every.values[every.is_bare].any():
        return unit
    is_mixed = {conversion(own, unit) for own in given.typed_units} - {None, 1.0}
    if is_mixed or (is_adopted and _stand_apart(every.in_unit(unit))):
        with_unit = cells_named(typed, given.units.is_not_null().to_numpy(), positions)
        raise InputError(
            f"In column {typed.name!r}, some numbers have a unit ({with_unit}), and others may not be in the same "
            f"one and have no unit: {bare}. Write all of them in one unit, or give each its own."
        )
    return unit


def _are_fractions(given: Quantities, percentages: Floats) -> bool:
    """Recognise 0.55 where 55% was meant."""
    bare = given.fractions
    return bool(len(bare) and len(percentages) and np.median(np.abs(percentages)) > _OTHER_UNIT * np.median(bare))


def _stand_apart(read: Quantities) -> bool:
    """Say whether the cells with a unit contradict the bare ones, as ``>10 µM`` does among numbers up to 5,000."""
    has_unit = read.units.is_not_null().to_numpy() & np.isfinite(read.values)
    bare, own = (np.abs(read.values[rows & (read.values != 0)]) for rows in (read.is_bare, has_unit))
    if not (len(own) and len(bare)):
        return False
    is_passed = (read.sides[has_unit] > 0).all() and bare.max() > 2 * own.max()
    return bool(is_passed or own.max() * _OTHER_UNIT < bare.min() or own.min() > _OTHER_UNIT * bare.max())
