"""Rows of a sheet that are not examples: units under the header, and totals or notes at the foot."""

import polars as pl

from askwise.io import cells

_TOTAL = r"(?i)^\s*(grand |sub)?(totals?|sum|mean|average|avg|median|std\.? ?dev|count)\s*:?\s*$"
_SAMPLE_ROWS = 200
_MOST_AT_ENDS = 10


def without_asides(frame: pl.DataFrame, head: bool = True, foot: bool = True) -> tuple[pl.DataFrame, list[str]]:
    """Return the examples, and a description of each row that was left out. A part of a table may lack either end."""
    if not (head or foot) or frame.height < 4 or any(dtype != pl.String for dtype in frame.dtypes):
        return frame, []
    sample = frame[max(min(_MOST_AT_ENDS, frame.height // 2 - 2), 1) : min(_SAMPLE_ROWS, frame.height - 1)]
    numeric = [values.name for values in sample if _share_of_numbers(values) > 0.8]
    first, end, left_out = 0, frame.height, []
    while head and first < min(_MOST_AT_ENDS, frame.height - 3) and _describes_columns(frame, first, sample, numeric):
        left_out.append(f"a line under the header ({_start(frame[first])})")
        first += 1
    while foot and end > max(frame.height - _MOST_AT_ENDS, first + 3) and _is_footer(frame, end - 1, numeric):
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


def _describes_columns(frame: pl.DataFrame, place: int, body: pl.DataFrame, numeric: list[str]) -> bool:
    """Units, types and descriptions put words over the columns of numbers, and a number over none."""
    row = frame[place]
    if (filled := _filled(row)).is_empty():
        return place == 0
    if place and frame.columns[0] in numeric and (tag := row[0, 0] or "")[:5] == (frame[place - 1, 0] or "")[:5]:
        # One of a series such as RESULT_UNIT and RESULT_ATTR_CONC, which may give a number.
        return len(tag) > 5 and not cells.is_number(pl.Series([tag])).any()
    words = _filled(row[numeric]) if numeric else pl.Series([], dtype=pl.String)
    if words.is_empty() or _share_of_numbers(filled) > 0:
        return False
    # An example has such words only where a result goes, and fills the columns that every example fills.
    required = [values.name for values in body if not cells.is_missing(values).any()]
    in_required = sum(name in numeric or cells.is_missing(row[name]).all() for name in required)
    return in_required > len(required) / 2 or (len(words) >= 2 and any(name in numeric for name in required))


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
