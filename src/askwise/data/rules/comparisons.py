"""Building terms and comparisons from their parsed parts, with both sides on one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

from askwise.core.errors import InputError
from askwise.data.rules.arithmetic import CONVERTED_DIGITS, Absolute, Calculation, Cell, Number, Term
from askwise.data.rules.logic import Comparison, Joined, Not, Test
from askwise.data.rules.vocabulary import Units
from askwise.io.units import PERCENT, conversion, units_in_name

_ALONE = "A date, or a number with a unit, can only be compared with a column."


class Day(Number):
    """A date, counted from 1970."""


@dataclass(frozen=True)
class Quantity(Number):
    unit: str

    @classmethod
    def of(cls, number: Number, unit: str) -> Self:
        return cls(number.value, unit.replace(" ", ""))


def read_day(text: str) -> Day:
    try:
        return Day((date.fromisoformat(text.strip("\"'")) - date(1970, 1, 1)).days)
    except ValueError:
        raise InputError(f"{text} is no date. Write the year, the month and the day, as in 2024-12-31.") from None


def signed(sign: str, term: Term) -> Term:
    if isinstance(term, Number) and not isinstance(term, Day):
        return replace(term, value=-term.value) if sign == "-" else term
    return calculation(Number(0.0), sign, term)


def absolute(term: Term) -> Term:
    if isinstance(term, Day | Quantity):
        raise InputError(_ALONE)
    return Absolute(term)


def calculation(*parts: Any) -> Term:
    """The parts are terms with signs between them."""
    if len(parts) > 1 and any(isinstance(part, Day | Quantity) for part in parts):
        raise InputError(_ALONE)
    term: Term = parts[0] if len(parts) == 1 else Calculation(parts[::2], parts[1::2])
    return term


def joined(word: str, tests: Sequence[Test]) -> Test:
    return tests[0] if len(tests) == 1 else Joined(word, tuple(tests))


def chain(units_of: Callable[[str], Units], *parts: Any) -> Test:
    """Read ``a < b < c`` as ``a < b and b < c``."""
    return joined("and", [_comparison(units_of, *parts[start : start + 3]) for start in range(0, len(parts) - 1, 2)])


def _comparison(units_of: Callable[[str], Units], left: Term, sign: str, right: Term) -> Test:
    if not left.columns and not right.columns:
        raise InputError("Each test needs a column. Put a name that looks like a number in `back quotes`.")
    if isinstance(left, Day | Quantity):
        right, left = _with_limit(right, left, units_of)
    elif isinstance(right, Day | Quantity):
        left, right = _with_limit(left, right, units_of)
    elif (
        isinstance(left, Cell) and isinstance(right, Cell) and right.unit and (by := conversion(right.unit, left.unit))
    ):
        right = right if by == 1 else calculation(right, "*", Number(by))
    elif unclear := sorted(name for name in left.columns | right.columns if units_of(name).is_unclear):
        unit = units_of(unclear[0]).usual
        raise InputError(
            f"The cells of {unclear[0]!r} differ in their units. Give the limit a unit, as in 5 {unit}, "
            f"or end the column's name in ({unit})."
        )
    if sign in ("=", "==", "!=", "≠"):
        return Comparison(left, "=", right) if sign[0] == "=" else Not(Comparison(left, "=", right))
    order = "<" if sign in ("<", ">") else "<="
    return Comparison(left, order, right) if sign[0] in "<≤" else Comparison(right, order, left)


def _with_limit(cell: Term, limit: Day | Quantity, units_of: Callable[[str], Units]) -> tuple[Term, Term]:
    if not isinstance(cell, Cell):
        raise InputError(_ALONE)
    if isinstance(limit, Day):
        return replace(cell, as_day=True), Number(limit.value)
    units = [cell.unit] if cell.unit else [own for own, _ in units_in_name(cell.name)]
    # Beside numbers that all lie within 1, 5% could be 5 or 0.05.
    units += [PERCENT] * (not cell.unit and not units_of(cell.name).may_be_fractions)
    if (factor := next(filter(None, (conversion(limit.unit, own) for own in units)), None)) is None:
        raise InputError(f"Nothing shows that {cell.name!r} is in {limit.unit!r}. Give a bare number, as in its cells.")
    return cell, Number(float(f"{limit.value * factor:.{CONVERTED_DIGITS}g}"))
