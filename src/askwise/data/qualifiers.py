"""Columns that complete a target's cells, as databases export them: one of signs such as ``>``, and one of units."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from askwise.core.types import Rows
from askwise.data.columns import Column
from askwise.io import cells
from askwise.io.frames import as_frame
from askwise.io.quantities import ABOVE, BELOW, read_quantities
from askwise.io.rows import count_rows, take_rows
from askwise.io.units import is_plainly_unit

_SIGN = rf"^({BELOW}|{ABOVE}|==|[=~≈])$"
_EQUAL = ["=", "==", "~", "≈"]
_SIGN_NAME = re.compile(r"(?i)relation|qualif|operator|modifier|prefix|censor")
_UNIT_NAME = re.compile(r"(?i)(^|[\W_])(units?|uom)$")
_ROLE = re.compile(r"the (sign|unit) of (.*)", re.DOTALL)
_SAMPLE_ROWS = 20_000


class Qualifiers(NamedTuple):
    signs: dict[str, str]  # for each target that has one, the column
    units: dict[str, str]

    @property
    def roles(self) -> dict[str, str]:
        named = (("sign", self.signs), ("unit", self.units))
        return {name: f"the {what} of {target}" for what, columns in named for target, name in columns.items()}

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Qualifiers":
        """Return those that gave these columns their ``roles``."""
        found = [(role, column.name) for column in columns if (role := _ROLE.fullmatch(column.role))]
        return cls(*({role[2]: name for role, name in found if role[1] == what} for what in ("sign", "unit")))

    def beside(self, others: "Qualifiers", present: Collection[str]) -> "Qualifiers":
        """Prefer these to the ``others``, where their columns are present."""
        return Qualifiers(
            *(
                more | {target: name for target, name in own.items() if name in present}
                for own, more in zip(self, others, strict=True)
            )
        )

    def without(self, names: Collection[str]) -> "Qualifiers":
        return Qualifiers(*({target: name for target, name in own.items() if name not in names} for own in self))

    def applied(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Write each sign and unit into the target's cell, unless that has its own."""
        for target in (name for name in {*self.signs, *self.units} if name in frame):
            text = cells.stripped(frame[target])
            read, is_number = read_quantities(text.str.replace_all(",", "")), pl.Series(cells.is_number(text))
            if self.signs.get(target, "") in frame:
                signs = _unquoted(frame[self.signs[target]])
                # A word in a sign's place goes along too, so that it is asked about.
                says_more = ~cells.is_missing(signs) & ~signs.is_in(_EQUAL) & is_number & pl.Series(read.sides == 0)
                text = (signs.str.replace(r"(\w)$", "${1} ") + text).zip_with(says_more.fill_null(False), text)
            if self.units.get(target, "") in frame:
                units = cells.stripped(frame[self.units[target]])
                text = (text + " " + units).zip_with(~cells.is_missing(units) & is_number & read.units.is_null(), text)
            frame = frame.with_columns(text.alias(target))
        return frame


def find_qualifiers(rows: Rows, targets: Sequence[str]) -> Qualifiers:
    if not targets or (frame := as_frame(take_rows(rows, np.arange(min(count_rows(rows), _SAMPLE_ROWS))))) is None:
        return Qualifiers({}, {})
    signs = [own.name for own in frame if own.name not in targets and _holds_signs(own)]
    units = [own.name for own in frame if _UNIT_NAME.search(own.name.strip()) and _holds_units(own)]
    if not (signs or units):
        return Qualifiers({}, {})
    owners = [own.name for own in frame if own.name in targets or _holds_numbers(own)]
    pairs = (
        {_owner(name, frame.columns, owners, side): name for name in names if name not in owners}
        for names, side in ((signs, 1), (units, -1))
    )
    return Qualifiers(*({owner: name for owner, name in own.items() if owner and owner in targets} for own in pairs))


def _unquoted(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.strip_chars(" '\"")


def _holds_signs(values: pl.Series) -> bool:
    if values.dtype not in (pl.String, pl.Null):
        return False
    first = _unquoted(values.drop_nulls())
    filled = first.filter(~cells.is_missing(first))
    return bool(filled.str.contains(_SIGN).to_numpy().mean() > 0.7 if len(filled) else _SIGN_NAME.search(values.name))


def _holds_units(values: pl.Series) -> bool:
    """A column called "unit" may as well name a reactor or a ward."""
    filled = cells.stripped(values.filter(~cells.is_missing(values)))
    known = [own for own in filled.unique() if is_plainly_unit(own) or own == "M"]
    return filled.is_empty() or bool(filled.is_in(known).to_numpy().mean() > 0.5)


def _holds_numbers(values: pl.Series) -> bool:
    first = values.drop_nulls()
    return values.dtype.is_numeric() or bool(
        values.dtype == pl.String and len(first) and cells.is_number(first).mean() > 0.5
    )


def _owner(name: str, columns: list[str], owners: list[str], side: int) -> str | None:
    """Return the column whose name shares most words with this one's, or else the one next to it."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", text.casefold()))

    def closeness(owner: str) -> tuple[int, int, int]:
        step = columns.index(owner) - columns.index(name)
        return len(words(name) & words(owner)), -abs(step), step * side

    shared, distance, _ = closeness(best := max(owners, key=closeness)) if owners else (0, 0, 0)
    is_bare = len(words(name)) <= 1 or bool(_SIGN_NAME.search(name))
    return best if shared or (distance == -1 and (side > 0 or is_bare)) else None
