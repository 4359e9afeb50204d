"""A numeric target as a lab writes it: numbers, bounds, units, error bars, failures and rows not yet tested."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed, require_choice
from askwise.core.types import Floats, Mask, Positions
from askwise.data.observations import Observations
from askwise.data.scales import common_unit
from askwise.io import cells
from askwise.io.cells import cells_named
from askwise.io.decimals import require_decimal_mark
from askwise.io.headers import loose
from askwise.io.quantities import Quantities, read_quantities
from askwise.io.units import FRACTION, PERCENT
from askwise.io.workbooks.marks import ERRORS

NON_NUMERIC = ("bounds", "failures", "unmeasured")
FAILED = r"(?i)^\s*(fail(s|ed|ure)?|err(or)?|invalid|crash(ed)?)[.!]?\s*$"
NOT_TESTED = r"(?i)^\s*(n\. ?[tm]\.?|n/t|not[ _-](yet )?(tested|measured|run|done)|un(tested|measured))\s*$"
# The next three may be classes, so they count only among numbers.
WITHDRAWN = r"(?i)^\s*withdrawn\s*$"
_NOT_DETERMINED = r"(?i)^\s*(nt|n[./]? ?d\.?|not[ _-](determined|available))\s*$"
_AWAITED = r"(?i)^\s*(pending|running|tb[adc]|to ?do|-{2,}|[.•])\s*$"
_NO_PRODUCT = r"(?i)^\s*no (reaction|rxn|product|conversion)\.?\s*$"
# A run with no product has a yield of 0, but no time, selectivity or barrier.
_AMOUNT_OF_PRODUCT = re.compile(r"(?i)yield|conv|product|\barea|\brate\b|^\W*(y|result|response|outcome)\W*$")


@dataclass(frozen=True, eq=False)
class Glossary:
    """What the user said of the words in a target."""

    non_numeric: str | None = None
    means: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.non_numeric is not None:
            require_choice("way to take non-numeric cells", self.non_numeric, NON_NUMERIC)

    def calls_failed(self, series: pl.Series) -> Mask:
        """Find the cells whose word the user has said to mean a failure. Among classes, no other does."""
        words = [loose(word) for word, meaning in self.means.items() if re.match(FAILED, meaning)]
        named = [own for own in cells.stripped(series).drop_nulls().unique() if loose(own) in words]
        return cells.stripped(series).is_in(named).fill_null(False).to_numpy()

    def translated(self, series: pl.Series) -> pl.Series:
        """Write each word's meaning in its place."""
        if series.dtype != pl.String:
            return series
        if self.means:
            means = {loose(word): meaning for word, meaning in self.means.items()}
            series = series.replace(
                {own: means[loose(own)] for own in series.drop_nulls().unique() if loose(own) in means}
            )
        if self.non_numeric is None and _AMOUNT_OF_PRODUCT.search(series.name):
            series = series.str.replace(_NO_PRODUCT, "0")
        return series


def matches(series: pl.Series, pattern: str) -> Mask:
    is_text = series.dtype == pl.String
    return series.str.contains(pattern).fill_null(False).to_numpy() if is_text else np.zeros(len(series), dtype=bool)


def is_untested(series: pl.Series) -> Mask:
    """Find the cells that say that a row was not measured, and is not about to be."""
    return matches(series, NOT_TESTED) | matches(series, _NOT_DETERMINED) | matches(series, WITHDRAWN)


def is_known_word(series: pl.Series) -> Mask:
    return matches(series, FAILED) | is_untested(series) | matches(series, _AWAITED)


def read_measurements(
    typed: pl.Series, glossary: Glossary, positions: Positions | None, earlier: Floats | None = None, unit: str = ""
) -> Observations:
    """Read the cells on the scale of any ``earlier`` results, whose ``unit`` may be known."""
    series, how = glossary.translated(typed), glossary.non_numeric
    decimal = require_decimal_mark(series, cells.decimal_evidence(series) or ".")
    given = read_quantities(series, decimal, unit)
    read = given.in_unit(unit := common_unit(typed, given, positions, earlier, unit))
    is_number = np.isfinite(read.values) & ~matches(series, r"^\s*\([^\p{Sc}]*\)\s*$")
    is_word = ~is_number & ~cells.is_missing(series).to_numpy()
    failed = is_word & matches(series, FAILED)
    untested = (
        is_word & ~failed & (is_known_word(series) if how is None else matches(series, f"{NOT_TESTED}|{WITHDRAWN}"))
    )
    if how is None and (unknown := is_word & ~untested & ~failed).any():
        raise _unreadable(typed, unknown, given, unit, positions)
    if how is not None:
        is_number &= (read.sides == 0) | (how == "bounds")
        is_other = ~is_number & ~cells.is_missing(series).to_numpy() & ~untested
        untested, failed = untested | (is_other & (how == "unmeasured")), is_other & (how != "unmeasured")
    lower, upper = (np.where(is_number, end, np.nan) for end in read.intervals)
    target = Observations(typed.name, "regression", lower, upper, failed, np.empty(0), unit=unit)
    has_error = is_number & np.isfinite(read.errors)
    counts = {
        "as bounds": is_number & (read.sides != 0),
        "as failures": failed,
        "as not tested": untested,
        "as 0": is_number & matches(typed, _NO_PRODUCT) & (read.values == 0),
        "with an error bar": has_error,
        f"converted to {'fractions' if unit == FRACTION else unit}": is_number & (read.values != given.values),
    }
    return replace(target, error=read.errors if has_error.any() else None, notes=_notes(typed, counts, unit))


def _unreadable(
    typed: pl.Series, unknown: Mask, given: Quantities, unit: str, positions: Positions | None
) -> InputError:
    first = int(np.argmax(unknown))
    word = str(typed[first]).strip()
    if re.match(ERRORS, word):
        remedy = f"Put the formula right and save the workbook again, or add --means '{word}=untested'."
    elif word.startswith("(") and np.isfinite(given.values[first]):
        remedy = "Brackets may or may not make a number negative, so write it without them."
    elif np.isfinite(given.values[first]) and unit and unit != FRACTION:
        remedy = f"The other results are in {unit}, so write these in {unit} too."
    else:
        remedy = (
            f"Say what such a cell means with --means '{word[:40]}=VALUE' (means= in Python), where VALUE is a number, "
            "a bound such as <1, failed or untested; or take all such cells one way with --non-numeric. "
            "If the values are classes, add --task classification."
        )
    return InputError(
        f"The target {typed.name!r} is not a number everywhere: {cells_named(typed, unknown, positions)}. {remedy}"
    )


def _notes(typed: pl.Series, counts: Mapping[str, Mask], unit: str) -> tuple[str, ...]:
    parts = [
        f"{rows.sum():,} {how} (such as {str(typed[int(np.argmax(rows))]).strip()!r})"
        for how, rows in counts.items()
        if rows.any()
    ]
    notes = [] if unit in ("", FRACTION, PERCENT) else [f"The numbers for {typed.name!r} are in {unit}."]
    if parts:
        notes.append(f"Cells of {typed.name!r} were read as follows: {listed(parts, 9)}.")
    return tuple(notes)
