"""Rows of a sheet that are not examples: units under the header, and totals or notes at the foot."""

import polars as pl

from askwise.io import cells

_TOTAL = r"(?i)^\s*(grand |sub)?(totals?|sum|mean|average|avg|median|std\.? ?dev|count)\s*:?\s*$"
_SAMPLE_ROWS = 200
_MOST_AT_FOOT = 10


def without_asides(frame: pl.DataFrame, head: bool = True, foot: bool = True) -> tuple[pl.DataFrame, list[str]]:
    """Return the examples, and a description of each row that was left out. A part of a table may lack either end."""
    if not (head or foot) or frame.height < 4 or any(dtype != pl.String for dtype in frame.dtypes):
        return frame, []
    sample = frame[1 : min(_SAMPLE_ROWS, frame.height - 1)]
    numeric = [values.name for values in sample if _share_of_numbers(values) > 0.8]
    first, end, left_out = 0, frame.height, []
    if head and _is_units(frame[0], numeric):
        first, left_out = 1, [f"the units under the header ({_start(frame[0])})"]
    while foot and end > max(frame.height - _MOST_AT_FOOT, 3) and _is_footer(frame, end - 1, numeric):
        end -= 1
        left_out.append(f"a line at the foot ({_start(frame[end])})")
    return frame[first:end], left_out


def _share_of_numbers(values: pl.Series) -> float:
    filled = values.filter(~cells.is_missing(values))
    return float(cells.is_number(filled).mean()) if len(filled) else 0.0


def _filled(row: pl.DataFrame) -> pl.Series:
    values = pl.Series(row.row(0), dtype=pl.String)
    return values.filter(~cells.is_missing(values))


def _start(row: pl.DataFrame) -> str:
    return ", ".join(map(repr, _filled(row).head(3)))


def _is_units(row: pl.DataFrame, numeric: list[str]) -> bool:
    """Units put words over the columns of numbers, and a number over none."""
    words = _filled(row[numeric]) if numeric else pl.Series([], dtype=pl.String)
    filled = _filled(row)
    return filled.is_empty() or (len(words) >= max(2, len(numeric) / 2) and _share_of_numbers(filled) == 0)


def _is_footer(frame: pl.DataFrame, place: int, numeric: list[str]) -> bool:
    first, filled = frame[place, 0], _filled(frame[place])
    if first is None or (frame[:, 0] == first).sum() > 1:
        return False
    words = filled.filter(~cells.is_number(filled))
    if len(words) == 1 and words.str.contains(_TOTAL).all() and (frame.columns[0] in numeric or len(filled) > 1):
        return True
    # A name with nothing beside it may be a row that has yet to be filled in. A sentence is not.
    is_remark = frame.columns[0] in numeric or words.str.contains(r"^\W|\S+ \S+ \S+|: ").any()
    return frame.width > 2 and len(filled) == len(words) == 1 and is_remark
