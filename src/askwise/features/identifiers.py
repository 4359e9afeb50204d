"""Telling columns that name or count the rows from those that describe them.

Nothing here depends on whether a whole number was written as 1 or as 1.0, since a workbook cannot show that.
"""

import re

import numpy as np
import polars as pl

from askwise.core.types import Floats
from askwise.data.columns import ID_NAME, THINGS, is_registry, words_of
from askwise.io.numerals import numerals
from askwise.io.units import read_unit, units_in_name

LEAST_ID_ROWS = 8
_MOST_CODES = 100
_NUMBERED = re.compile(rf"{THINGS}|(.* )?({THINGS}) ?(number|num|ref)|(.* )?(code|key)|ref")
_COUNTER = re.compile(rf"(.* )?({THINGS}|counter|instant|order|rank|line|seq|test|exp|obs)|number|num|[nijk]")
_SETTING = re.compile(
    r"\b([a-hl-z]\d*|temp\w*|heat|time|\w*seconds?|minutes?|hours?|days?|weeks?|months?|years?|age|duration|dos\w+"
    r"|conc\w*|ph|pressure|speed|rate|flow|power|volt\w*|current|freq\w*|wave\w+|angle|length|width|height|depth|size"
    r"|thickness|diameter|radius|distance|position|mass|weight|vol\w*|load\w*|force|amount|ratio|percent\w*|fraction"
    r"|level|setting|factor|param\w*|cycles?|steps?|epochs?|layers?|rpm|equiv\w*|number of|(n|num) \w+)\b"
)


def is_identifier(values: pl.Series, typed: pl.Series, total: int) -> bool:
    """``typed`` holds the filled cells, as they were read. If the rows are a sample, ``total`` says of how many."""
    name, distinct, filled = values.name.strip(), typed.n_unique(), len(typed)
    is_named = bool(ID_NAME.search(name)) or is_registry(name)
    if filled < len(values) / 2 and not is_registry(name):
        return False
    if typed.dtype == pl.String:
        return distinct > filled / 2 if is_named else distinct > 0.9 * filled and filled >= LEAST_ID_ROWS
    if not _are_whole(values, typed):
        return False
    if is_named:
        return distinct > min((0.5 if is_registry(name) else 0.9) * filled, _MOST_CODES)
    if filled < LEAST_ID_ROWS or distinct <= 0.9 * filled:
        return False
    if _NUMBERED.fullmatch(words_of(name)) and typed.to_numpy().min() >= 1_000:
        return True
    has_zeros = values.dtype == pl.String and values.str.contains(r"^\s*0\d").any()
    return distinct == filled and (has_zeros or _counts_rows(name, typed.to_numpy(), max(filled, total)))


def are_codes(values: pl.Series, typed: pl.Series) -> bool:
    """Recognise ids that many rows share, such as a ligand's. Their order means nothing, so they are categories."""
    return is_registry(values.name) and _are_whole(values, typed)


def _are_whole(values: pl.Series, typed: pl.Series) -> bool:
    """Recognise whole numbers that were typed with no unit."""
    if not typed.dtype.is_float() or not np.isfinite(numbers := typed.to_numpy()).all() or np.any(numbers % 1):
        return False
    return bool(np.isfinite(numerals(values)).sum() >= 0.9 * len(numbers))


def _counts_rows(name: str, numbers: Floats, total: int) -> bool:
    """Recognise row numbers, perhaps shuffled or with some rows deleted. A sweep of a setting has the same cells."""
    first, words = numbers.min(), words_of(name)
    is_from_one, is_in_order = 0 <= first <= 2 + 10 * total / len(numbers), bool(np.all(np.diff(numbers) > 0))
    if np.ptp(numbers) >= 1.2 * total or not (is_from_one or is_in_order):
        return False
    # R calls its column of row numbers X.
    if _NUMBERED.fullmatch(words) or _COUNTER.fullmatch(words) or name == "X":
        return True
    if _SETTING.search(words) or any(read_unit(unit).is_known for unit, _ in units_in_name(name)):
        return False
    return bool((is_from_one and first <= 1 + 10 * (total / len(numbers) - 1)) or first >= 1_000 or first % 100 == 1)
