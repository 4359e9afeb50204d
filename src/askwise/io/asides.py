"""Rows of a sheet that are not examples: descriptions under the header, headings, totals, and notes at the foot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.io import cells
from askwise.io.headers import loose
from askwise.io.units import is_plainly_unit

_TOTAL = r"(?i)^\s*(grand |sub)?(totals?|sum|mean|average|avg|median|std\.? ?dev|standard deviation|count)\s*:?\s*$"
_SENTENCE = r"^\W|\S+ \S+ \S+|: "
_SAMPLE_ROWS = 200
_MOST_AT_ENDS = 10


@dataclass(frozen=True)
class _Body:
    """What a table's examples are like."""

    numeric: list[str]
    required: list[str]  # the columns that nearly every example fills
    forms: dict[str, set[str]]  # of the cells in the other columns

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        margin = max(min(_MOST_AT_ENDS, frame.height // 4), 1)
        sample = frame[margin : min(_SAMPLE_ROWS, frame.height - margin)]
        numeric = [values.name for values in sample if _share_of_numbers(values) > 0.8]
        required = [values.name for values in sample if cells.is_missing(values).to_numpy().mean() < 0.1]
        return cls(
            numeric, required, {own.name: set(_forms(own).drop_nulls()) for own in sample if own.name not in numeric}
        )

    def resembles(self, row: pl.DataFrame) -> bool:
        """Recognise a row with a category, or a form of id, that the examples have."""
        return any(_forms(row[name])[0] in forms for name, forms in self.forms.items())

    def blanks(self, row: pl.DataFrame) -> list[str]:
        return [name for name in self.required if cells.is_missing(row[name]).all()]


def without_asides(
    frame: pl.DataFrame, head: bool = True, foot: bool = True, targets: Sequence[str] = ()
) -> tuple[pl.DataFrame, list[str]]:
    """Return the examples, and a description of each row that was left out. A part of a table may lack either end."""
    if not (head or foot) or frame.height < 4 or any(dtype != pl.String for dtype in frame.dtypes):
        return frame, []
    body, first, end, left_out = _Body.of(frame), 0, frame.height, []
    while head and first < min(_MOST_AT_ENDS, frame.height - 3) and _describes_columns(frame, first, body):
        left_out.append(f"a line under the header ({_start(frame[first])})")
        first += 1
    while foot and end > max(frame.height - _MOST_AT_ENDS, first + 3) and _is_footer(frame, end - 1, body):
        end -= 1
        left_out.append(f"a line at the foot ({_start(frame[end])})")
    frame = _with_units(frame[first:end], frame[:first], targets)
    if head and foot and (is_between := _are_between_sections(frame, body)).any():
        left_out.append(f"headings or totals ({listed(map(repr, frame[:, 0].filter(is_between)), 3)})")
        frame = frame.filter(~is_between)
    return frame, left_out


def _forms(values: pl.Series) -> pl.Series:
    return values.set(cells.is_missing(values), None).str.strip_chars().str.replace_all(r"\d+", "0")


def _with_units(frame: pl.DataFrame, above: pl.DataFrame, targets: Sequence[str]) -> pl.DataFrame:
    """Results in one file may be in another unit than those in the next."""
    for name in (name for name in frame.columns if loose(name) in map(loose, targets)):
        words = (word.strip(" ()[]") for word in above[name].drop_nulls())
        if unit := next(filter(is_plainly_unit, words), None):
            is_bare = pl.Series(cells.is_number(frame[name])) & frame[name].str.contains(r"\d\s*$")
            frame = frame.with_columns((frame[name] + f" {unit}").zip_with(is_bare.fill_null(False), frame[name]))
    return frame


def _share_of_numbers(values: pl.Series) -> float:
    filled = values.filter(~cells.is_missing(values))
    return float(cells.is_number(filled).mean()) if len(filled) else 0.0


def _filled(row: pl.DataFrame) -> pl.Series:
    values = pl.Series(row.row(0) if row.width else [], dtype=pl.String)
    return values.filter(~cells.is_missing(values))


def _start(row: pl.DataFrame) -> str:
    return ", ".join(map(repr, _filled(row).head(3)))


def _describes_columns(frame: pl.DataFrame, place: int, body: _Body) -> bool:
    """Units, types and descriptions put words over the columns of numbers, and a number over none."""
    row = frame[place]
    if (filled := _filled(row)).is_empty():
        return place == 0
    if place and frame.columns[0] in body.numeric and (tag := row[0, 0] or "")[:5] == (frame[place - 1, 0] or "")[:5]:
        # One of a series such as RESULT_UNIT and RESULT_ATTR_CONC, which may give a number.
        return len(tag) > 5 and not cells.is_number(pl.Series([tag])).any()
    if (
        (words := _filled(row.select(pl.selectors.by_name(body.numeric)))).is_empty()
        or _share_of_numbers(filled) > 0
        or body.resembles(row)
    ):
        return False
    # An example has such words only where a result goes, and fills the columns that every example fills.
    worded = set(body.required) & set(body.numeric)
    return len({*worded, *body.blanks(row)}) > len(body.required) / 2 or (len(words) >= 2 and bool(worded))


def _is_footer(frame: pl.DataFrame, place: int, body: _Body) -> bool:
    row, label = frame[place], frame.columns[0]
    first, filled = row[0, 0], _filled(row)
    words = filled.filter(~cells.is_number(filled))
    if first is None or (frame[label] == first).sum() > 1 or len(words) != 1 or body.resembles(row):
        return False
    # Where rows have numbers, or ids of one form, a word stands out.
    stands_out = words[0] == first and (label in body.numeric or len(body.forms[label]) == 1)
    if words.str.contains(_TOTAL).all():
        return stands_out or len(filled) > 1
    if len(filled) > 1:
        # In any language, a statistic leaves most settings blank.
        return stands_out and len(body.blanks(row)) >= max((len(body.required) - 1) / 2, 2)
    # A name with nothing beside it may be a row that has yet to be filled in, as may a text among texts.
    is_remark = (
        words.str.contains(_SENTENCE).any()
        and frame[label].head(_SAMPLE_ROWS).str.contains(_SENTENCE).to_numpy().astype(bool).mean() < 0.5
    )
    return frame.width > 2 and bool(label in body.numeric or is_remark)


def _are_between_sections(frame: pl.DataFrame, body: _Body) -> pl.Series:
    """A heading stands alone in its row and is unlike its column. A total leaves most settings blank."""
    label, *others = frame.columns
    if len(settings := [name for name in body.required if name != label]) < 2:
        return pl.Series(np.zeros(frame.height, dtype=bool))
    is_wordy = pl.nth(0).str.contains(_SENTENCE)
    is_heading = pl.all_horizontal(pl.selectors.by_name(others).is_null()) & is_wordy & (is_wordy.mean() < 0.5)
    is_total = pl.nth(0).str.contains(_TOTAL) & (pl.mean_horizontal(pl.selectors.by_name(settings).is_null()) >= 0.5)
    return frame.select((is_heading | is_total).fill_null(False)).to_series()
