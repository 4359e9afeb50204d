"""Reading numbers and categories out of cells as people type them."""

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.core.types import Floats, Mask, Positions
from askwise.io.numerals import numerals
from askwise.io.quantities import Quantities, read_quantities

MISSING_MARKS = ("", "na", "n/a", "n.a.", "nan", "null", "none", "#n/a", "<na>", "nat", "-", "–", "—", "?")  # noqa: RUF001


def stripped(cells: pl.Series) -> pl.Series:
    """Return the cells as text. A list of tags is written as in ``a|b``."""
    if cells.dtype == pl.List(pl.String):
        return cells.list.join("|").replace("", "none")
    return cells.cast(pl.String).str.strip_chars()


def is_missing(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.is_nan().fill_null(True)
    if cells.dtype != pl.String:
        return cells.is_null()
    return stripped(cells).str.to_lowercase().is_in(MISSING_MARKS).fill_null(True)


def quantities(cells: pl.Series, decimal: str = ".", unit: str = "") -> Quantities:
    """Read a column on one scale: the ``unit``, or else the one that its name or most of its cells give."""
    typed = read_quantities(cells, decimal, unit)
    if not typed.typed_units:
        return typed
    return typed.on_scale(unit, cells.name) if unit else typed.in_unit(typed.usual_unit(cells.name))


def numbers(cells: pl.Series, decimal: str = ".", unit: str = "") -> Floats:
    """Return NaN where a cell is no number. A bound gives its number.

    >>> numbers(pl.Series([" 12 nM", ">3 µM", "8 ± 2 nM", "failed"]))
    array([  12., 3000.,    8.,   nan])
    """
    return numerals(cells) if cells.dtype != pl.String else quantities(cells, decimal, unit).values


def intervals(cells: pl.Series, decimal: str = ".", unit: str = "") -> tuple[Floats, Floats]:
    """Return the ends between which each cell's value lies: equal for a number, and NaN for a word."""
    return quantities(cells, decimal, unit).intervals


def is_number(cells: pl.Series) -> Mask:
    """Find the cells that give a number under either decimal mark, in whatever unit."""
    found = ~np.isnan(read_quantities(cells).values)
    if not found.all():
        found[~found] = ~np.isnan(read_quantities(cells.filter(~found), ",").values)
    return found


def decimal_mark(cells: pl.Series) -> str:
    """Return a point, unless the cells prove a comma."""
    return "," if decimal_evidence(cells) == "," else "."


def decimal_evidence(cells: pl.Series) -> str | None:
    """Return the decimal mark that a column proves, "?" if it reads two ways, or None if it has no say."""
    if cells.dtype != pl.String:
        return None
    marked = cells.filter(cells.str.contains(r"[.,]\d"))
    if marked.cast(pl.Float64, strict=False).null_count() == 0:
        # The quick and usual case: plain numbers prove the point, unless all could be thousands.
        return None if marked.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}([eE].*)?$").all() else "."
    marked = marked.gather_every(len(marked) // 5_000 + 1)
    as_point, as_comma = (int((~np.isnan(read_quantities(marked, mark).values)).sum()) for mark in ".,")
    if 2 * max(as_point, as_comma) <= len(marked):
        return None
    if as_point != as_comma:
        return "." if as_point > as_comma else ","
    return "?" if marked.str.contains(",").any() else None


def category_keys(cells: pl.Series) -> pl.Series:
    """Return text in which ``Ideal``, ``ideal `` and ``IDEAL`` agree, and a missing cell is empty.

    Case is kept where it may carry meaning: in one or two letters (``Co``, ``CO``) and beside other signs.
    """
    text = stripped(cells).str.normalize("NFKC")
    lower = text.str.to_lowercase()
    is_words = text.str.contains(r"^\p{L}[\p{L} _-]{2,}$").fill_null(False)
    # "None" is a common answer, as in "solvent: None", and is not the same as no answer.
    missing = is_missing(text) & (lower != "none").fill_null(True)
    return lower.zip_with(is_words, text).set(missing, "")


def cells_named(series: pl.Series, rows: Mask, positions: Positions | None) -> str:
    """Name some cells for a message. ``positions`` are the rows' own, if there are others."""
    places = np.flatnonzero(rows)
    numbers = (places if positions is None else positions[places])[:5] + 1
    named = (f"{cell!r} in data row {row:,}" for cell, row in zip(series.gather(places[:5]), numbers, strict=True))
    return listed(named, total=len(places))
