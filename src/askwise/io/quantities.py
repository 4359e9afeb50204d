"""Cells that hold more than a number: a bound, a unit, an error bar, or a time on a clock."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from askwise.core.types import Floats, Mask
from askwise.io.numerals import numerals, quick_numerals, with_plain_signs
from askwise.io.units import FRACTION, NO_UNIT, PERCENT, conversion, is_plainly_unit, read_unit, units_in_name

BELOW, ABOVE = r"<<|<=?|=<|[≤⩽≦]", r">>|>=?|=>|[≥⩾≧]"
_ABOUT = r"[=~≈\u223c]|(?i:ca\.?|approx\.?|about)"
_NUMERAL = r"[-+]?\p{Sc}?[\d.,]*\d\.?(?:[eE][-+]?\d+)?"
_UNIT = r"(?:° ?[CF]|[\p{L}°%℃][^\s±()+*,;]*)"
_QUANTITY = (
    rf"^(?<value>{_NUMERAL})(?<unit>\s*{_UNIT})?"
    rf"(?:\s*\(?(?:±|\+/?-)\s*(?<error>{_NUMERAL})(?<error_unit>\s*{_UNIT})?\)?(?<last_unit>\s+{_UNIT})?)?"
    r"(?:\s*\([nN] ?= ?\d+\))?\**$"
)
_CLOCK = r"^(?<minus>-)?(?<h>\d+):(?<min>[0-5]\d)(?::(?<s>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?<half>(?i)[ap])\.?[mM]\.?)?$"
_SURELY_CLOCK = r"^-?0\d?:|:00|:.*:|[mM]\.?$"
_TIME_NAME = re.compile(
    r"(?i)time|zeit|duration|hour|clock|start|period|incubat|m:ss|h:mm|(^|[\W_])(t|rt|h|min|end)($|[\W_])"
)
_MINUTES_NAME = re.compile(r"(?i)(?<![:m])m+:ss|[\W_]min(utes?)?\W*$|^minutes")
# Fractions and percentages differ by 100. Between these ratios of their medians, a column could hold either.
_SURELY_PERCENT, _SURELY_FRACTIONS = 4, 25
_LEAST_FRACTIONS = 3
_LARGEST_FRACTION = 2  # a viability or a recovery may pass 100%


@dataclass(frozen=True, eq=False)
class Quantities:
    """Each array has an entry for each cell."""

    values: Floats  # NaN for a blank or a word
    sides: Floats  # -1 where the truth lies below the value, and 1 where above
    errors: Floats  # NaN where none is given
    units: pl.Series  # null where none is given

    @property
    def intervals(self) -> tuple[Floats, Floats]:
        return np.where(self.sides < 0, -np.inf, self.values), np.where(self.sides > 0, np.inf, self.values)

    @property
    def is_bare(self) -> Mask:
        return np.asarray(self.units.is_null().to_numpy() & np.isfinite(self.values))

    @property
    def typed_units(self) -> Counter[str]:
        found = self.units.drop_nulls()
        return Counter(dict(zip(found.unique(maintain_order=True), found.unique_counts(), strict=True)))

    def with_bare(self, numbers: Floats) -> "Quantities":
        more = read_quantities(pl.Series(numbers))
        values, sides, errors = np.hstack([[own.values, own.sides, own.errors] for own in (self, more)])
        return Quantities(values, sides, errors, pl.concat([self.units, more.units]))

    def stated_unit(self, name: str) -> str:
        """Return the unit that the column's name gives to its bare numbers, or nothing."""
        typed = self.typed_units
        for unit, is_bracketed in units_in_name(name):
            fits = any(conversion(own, unit) for own in typed)
            if fits or (is_bracketed and read_unit(unit).is_known and self.is_bare.any()):
                return unit
        return ""

    def usual_unit(self, name: str) -> str:
        """Return the unit in which the column is best read, or nothing if it shows none."""
        typed = self.typed_units
        if self.percent_over_fractions() >= _SURELY_FRACTIONS and len(self.fractions) >= _LEAST_FRACTIONS:
            return FRACTION
        # A word after a few of the numbers, as in "45 impure", is a remark.
        usual = (
            own
            for own, count in typed.most_common()
            if is_plainly_unit(own) or count > max(self.is_bare.sum(), not read_unit(own).is_known)
        )
        return self.stated_unit(name) or next(usual, "")

    @property
    def fractions(self) -> Floats:
        """The bare numbers, if all of them could be fractions. Bounds and zeros say nothing of that."""
        bare = np.abs(self.values[self.is_bare & (self.values != 0) & (self.sides == 0)])
        return np.asarray(bare if bare.max(initial=0) <= _LARGEST_FRACTION else bare[:0])

    @property
    def percentages(self) -> Floats:
        sizes = np.abs(self.values[self.units.eq_missing(PERCENT).to_numpy()])
        return np.asarray(sizes[sizes > 0])

    def percent_over_fractions(self) -> float:
        """Return the ratio of their medians, or NaN if the column lacks either."""
        percent, bare = self.percentages, self.fractions
        return float(np.median(percent)) / float(np.median(bare)) if len(percent) and len(bare) else np.nan

    def may_be_fractions(self, name: str, is_settled: bool) -> bool:
        """Say whether nothing shows if 0.4 beside 2% means 40% or 0.4%. The bare numbers' scale may be ``settled``."""
        if (ratio := self.percent_over_fractions()) >= _SURELY_FRACTIONS:
            return len(self.fractions) < (
                _LEAST_FRACTIONS if is_settled else max(len(self.percentages), _LEAST_FRACTIONS)
            )
        return ratio > _SURELY_PERCENT or (ratio >= 0 and self.stated_unit(name) != PERCENT)

    def scale(self, name: str) -> str:
        """Return the unit to remember for later cells of this column."""
        if self.typed_units:
            return self.usual_unit(name) or NO_UNIT
        return self.stated_unit(name) or (FRACTION if len(self.fractions) and self.fractions.max() <= 1 else NO_UNIT)

    def on_scale(self, unit: str, name: str) -> "Quantities":
        """Read later cells. Beside numbers of no known unit, only a percentage or the name's unit has a meaning."""
        if unit == NO_UNIT or (unit == FRACTION and self.percentages.max(initial=0) <= 1 and not len(self.fractions)):
            unit = self.stated_unit(name) or PERCENT
        return self.in_unit(unit)

    def in_unit(self, unit: str) -> "Quantities":
        """A bare number is in that unit already. A cell whose unit measures something else becomes NaN."""
        factors = {own: conversion(own, unit) or np.nan for own in self.typed_units}
        if set(factors.values()) <= {1.0}:
            return self
        factor = self.units.replace_strict(factors, default=1.0, return_dtype=pl.Float64).to_numpy()
        # Rounding keeps 0.07 µM from becoming 70.00000000000001 nM.
        with np.errstate(over="ignore"):
            values, errors = np.array([self.values, self.errors]) * factor
        values = np.where(factor == 1, values, pl.Series(values).round_sig_figs(14).to_numpy())
        return replace(self, values=values, errors=errors, sides=self.sides * ~np.isnan(values))


def read_quantities(cells: pl.Series, decimal: str = ".", unit: str = "") -> Quantities:
    """Take each cell apart. The values are in the units that they were typed in, whatever the column's ``unit``."""
    sides, errors = np.zeros(len(cells)), np.full(len(cells), np.nan)
    units = pl.Series(dtype=pl.String).clear(len(cells))
    if cells.dtype != pl.String:
        return Quantities(numerals(cells), sides, errors, units)
    values, is_odd = quick_numerals(cells, decimal)
    if is_odd.any():
        values[is_odd], sides[is_odd], errors[is_odd], typed = _parts(cells.filter(is_odd), decimal, unit)
        units = units.scatter(np.flatnonzero(is_odd), typed)
    return Quantities(values, sides, errors, units)


def _parts(cells: pl.Series, decimal: str, unit: str) -> tuple[Floats, Floats, Floats, pl.Series]:
    text = with_plain_signs(cells)
    sides = text.str.contains(f"^(?:{ABOVE})").to_numpy() * 1.0 - text.str.contains(f"^(?:{BELOW})").to_numpy()
    text = text.str.replace(rf"^(?:{BELOW}|{ABOVE}|{_ABOUT})\s*", "")
    parts = text.str.extract_groups(_QUANTITY).struct.unnest()
    typed = parts.select(pl.coalesce("unit", "last_unit", "error_unit")).to_series()
    # Letters right after a number are a unit only if they are a known one: 12b is a name.
    names = [own for own in typed.drop_nulls().unique() if own[0].isalpha() and not read_unit(own).is_known]
    values = numerals(parts["value"].set(typed.is_in(names).fill_null(False), None), decimal)
    units, errors = typed.str.replace_all(r"\s", ""), np.abs(numerals(parts["error"], decimal))
    error_units = parts["error_unit"].str.replace_all(r"\s", "")
    for line in (error_units != units).arg_true():
        is_relative = error_units[line] == PERCENT
        errors[line] *= abs(values[line]) / 100 if is_relative else conversion(error_units[line], units[line]) or np.nan
    if (is_other := np.isnan(values)).any():
        times, time_unit = _times(text.filter(is_other), cells.name, unit)
        values[is_other] = np.where(np.isnan(times), numerals(text.filter(is_other), decimal), times)
        units = units.scatter(
            np.flatnonzero(is_other), pl.Series(np.where(np.isnan(times), "", time_unit)).replace("", None)
        )
    return values, sides * ~np.isnan(values), errors, units


def _times(text: pl.Series, name: str, unit: str) -> tuple[Floats, str]:
    """Read times such as 1:30. They could be ratios, so the name, the unit or one of the cells must show a time."""
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    is_time = (
        _TIME_NAME.search(name)
        or conversion(unit, "h")
        or text.filter(parts["h"].is_not_null()).str.contains(_SURELY_CLOCK).any()
    )
    if not is_time or parts["h"].count() == 0:
        return np.full(len(text), np.nan), ""
    hours, minutes, seconds = (pl.col(own).str.replace(",", ".").cast(float, strict=False) for own in ("h", "min", "s"))
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "p"))
    total = (hours + minutes / 60 + seconds.fill_null(0) / 3_600) * (1 - 2 * pl.col("minus").is_not_null())
    if _MINUTES_NAME.search(name):
        return parts.select(pl.when(seconds.is_null()).then(total).otherwise(60 * total)).to_series().to_numpy(), "min"
    return parts.select(total).to_series().to_numpy(), "h"
