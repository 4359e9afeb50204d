"""Numbers as people type them: with thousands marks, either decimal mark, currency signs and powers of ten."""

import numpy as np
import polars as pl

from askwise.core.types import Floats, Mask

_NUMERAL = {
    ".": r"^[+-]?(([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$",
    ",": r"^[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)([eE][+-]?\d+)?$",
}
# As typed on East Asian keyboards, and as set in print.
_SIGNS = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-<>=%"} | {"\u2212": "-"}
_RAISED = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True))
_POWER_OF_TEN = r"(\d)\s*[x\u00d7·*]\s*10(?:\^\(?([+-]?\d+)\)?|([+-]\d+|[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+))"


def with_plain_signs(text: pl.Series) -> pl.Series:
    """Leave only ASCII digits and signs in a number.

    >>> with_plain_signs(pl.Series([" 1 200 x 10⁻³ M"])).item()
    '1200e-3 M'
    """
    text = (
        text.str.replace_many(_SIGNS)
        .str.replace(r"^\s*'?\s*\u2013(\d)", "-${1}")
        .str.replace_all(r"^\s*'?|\s+$", "")
        .str.replace_all(r"(\d)[\s'\u2019](\d{3})", "${1}${2}")
        .str.replace_all(r"(\d)[\s'\u2019](\d{3})", "${1}${2}")
    )
    has_power = text.str.contains(_POWER_OF_TEN).fill_null(False)
    if not has_power.any():
        return text
    return text.str.replace_all(_POWER_OF_TEN, "${1}e${2}${3}").str.replace_many(_RAISED).zip_with(has_power, text)


def numerals(cells: pl.Series, decimal: str = ".") -> Floats:
    """Return NaN where a cell holds anything but a number, with or without a currency or percent sign."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64, strict=False).to_numpy()
    values, is_odd = quick_numerals(cells, decimal)
    if is_odd.any():
        values[is_odd] = _typed_numerals(cells.filter(is_odd), decimal)
    return values


def quick_numerals(text: pl.Series, decimal: str) -> tuple[Floats, Mask]:
    """Read the cells that a program would have written, and find the others that hold a digit."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal != ".":
        plain = plain.set(text.str.contains(".", literal=True).fill_null(False), None)
    is_odd = (plain.is_null() & text.is_not_null()).to_numpy().copy()
    if is_odd.any():
        is_odd[is_odd] = text.filter(is_odd).str.contains(r"\d|(?i)^\s*[+-]?inf").to_numpy()
    return plain.to_numpy().copy(), is_odd


def _typed_numerals(cells: pl.Series, decimal: str) -> Floats:
    text = (
        with_plain_signs(cells)
        .str.replace_all(r"\s*[\p{Sc}%]\s*", "")
        .str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-${1}${2}")
    )
    valid = text.str.contains(_NUMERAL[decimal] + r"|^[+-]?(?i:inf|infinity)$").fill_null(False)
    text = text.str.replace_all("," if decimal == "." else ".", "", literal=True).str.replace(",", ".")
    return np.where(valid.to_numpy(), text.cast(pl.Float64, strict=False).to_numpy(), np.nan)


def is_numeral(cells: pl.Series) -> Mask:
    """Find the cells that are bare numbers under either decimal mark."""
    return np.asarray(~np.isnan(numerals(cells)) | ~np.isnan(numerals(cells, ",")))
