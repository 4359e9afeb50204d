"""Telling which mark a table uses for decimals, and writing its numbers plainly."""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Floats
from askwise.io import cells
from askwise.io.headers import is_own
from askwise.io.quantities import read_quantities

_SAMPLE_ROWS = 2_000


def decimal_marks(frame: pl.DataFrame, stated: str | None = None) -> dict[str, str]:
    """Return each column's decimal mark: its own cells decide, then ``stated``, then the other columns.

    "?" stands for a column such as ``1,234`` when nothing settles it.
    """
    evidence = {values.name: cells.decimal_evidence(values) for values in frame if not is_own(values.name)}
    usual = stated or _agreed(evidence.values())
    return {name: mark if mark in (".", ",") else usual or mark or "." for name, mark in evidence.items()}


def proven_decimal_mark(frame: pl.DataFrame) -> str | None:
    """Return the mark on which the columns that prove one agree."""
    return _agreed(cells.decimal_evidence(values) for values in frame if not is_own(values.name))


def usual_decimal_mark(frame: pl.DataFrame, codes: Collection[str], stated: str | None) -> str | None:
    """Return the mark to expect of later files. A table with points does not show how its owner reads ``1,250``."""
    first = frame.head(_SAMPLE_ROWS).drop(codes, strict=False).select(pl.selectors.string())
    has_commas = any(values.str.contains(",", literal=True).any() for values in first)
    return stated or ("," if has_commas and proven_decimal_mark(first) == "," else None)


def _agreed(evidence: Iterable[str | None]) -> str | None:
    proven = set(evidence) - {None, "?"}
    return proven.pop() if len(proven) == 1 else None


def require_decimal_mark(values: pl.Series, mark: str) -> str:
    if mark == "?":
        example = values.filter(values.str.contains(r",\d"))[0]
        raise InputError(
            f"In column {values.name!r}, the comma in {example!r} could mark decimals or thousands. "
            "Say which with --decimal comma or --decimal point."
        )
    return mark


def with_decimal_points(frame: pl.DataFrame, stated: str | None) -> pl.DataFrame:
    """Rewrite numbers without thousands marks or decimal commas, so that files from anywhere can be joined."""
    rewritten, text = [], (values for values in frame if values.dtype == pl.String)
    if stated != "," and not any(values.str.contains(r",|\.\d{3}\.").any() for values in text):
        return frame
    for name, mark in decimal_marks(frame, stated).items():
        values = frame[name]
        if values.dtype == pl.String and (require_decimal_mark(values, mark) == "," or values.str.contains(",").any()):
            numbers = read_quantities(values, mark).values
            if mark != stated:
                _require_in_line(values, numbers, mark)
            thousands = r"\.(\d)" if mark == "," else r",(\d)"
            plain = values.str.replace_all(thousands, "${1}").str.replace_all(r",(\d|$)", ".${1}")
            rewritten.append(plain.zip_with(pl.Series(~np.isnan(numbers)), values))
    return frame.with_columns(rewritten)


def _require_in_line(values: pl.Series, numbers: Floats, mark: str) -> None:
    """Refuse ``1,893`` among numbers near 2, where someone has typed the other decimal mark."""
    has_thousands = values.str.contains(rf"^\D*[1-9]\d?\d?[{',' if mark == '.' else '.'}]\d{{3}}\D*$")
    is_doubtful = has_thousands.fill_null(False).to_numpy() & np.isfinite(numbers)
    others = np.abs(numbers[~is_doubtful & np.isfinite(numbers)])
    if is_doubtful.any() and len(others) >= 3 and np.abs(numbers[is_doubtful]).min() > 100 * others.max() > 0:
        row = int(np.argmax(is_doubtful))
        raise InputError(
            f"In column {values.name!r}, {values[row]!r} in data row {row + 1:,} reads as {numbers[row]:.0f}, which is "
            "far above its other numbers. Write it with their decimal mark, or without a mark for thousands."
        )


def with_plain_numbers(
    frame: pl.DataFrame, roles: Collection[str], decimal: str | None, has_points: bool = False
) -> pl.DataFrame:
    """Rewrite the numbers of every column but those with stated roles, which may be codes.

    A workbook's numbers are exact and ``has_points``, so only its text with a comma is in doubt.
    """
    numeric = [values for values in frame if values.name not in roles]
    if not has_points:
        return frame.with_columns(with_decimal_points(pl.DataFrame(numeric), decimal))
    typed = [own.set(~own.str.contains(",").fill_null(False), None) for own in numeric if own.dtype == pl.String]
    return frame.with_columns(
        own.fill_null(frame[own.name]) for own in with_decimal_points(pl.DataFrame(typed), decimal)
    )
