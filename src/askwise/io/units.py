"""Units, as far as is needed to put a column on one scale: prefixes, times, and percentages."""

import re
from functools import lru_cache
from typing import NamedTuple

PERCENT = "%"
# The unit of a column that holds 0.43 for 43%.
FRACTION = "fraction"
# Of a column whose numbers were all bare.
NO_UNIT = "none"

_PREFIXES = dict(zip("fpnµumcdkMG", (-15, -12, -9, -6, -6, -3, -2, -1, 3, 6, 9), strict=True))
_TAKE_PREFIXES = "M mol g L m s Pa bar Hz V A W J eV cal Da N U IU Ω S".split()  # noqa: SIM905
_SPELLINGS: dict[tuple[str, float], str] = {
    ("s", 1): "sec second",
    ("s", 60): "min minute",
    ("s", 3_600): "h hr hour",
    ("s", 86_400): "d day",
    ("s", 604_800): "wk week",
    ("°C", 1): "°c ℃ ºc degc c",
    (PERCENT, 1): "% percent pct",
    (PERCENT, 100): FRACTION,
    ("M", 1e-3): "millimolar",
    ("M", 1e-6): "micromolar",
    ("M", 1e-9): "nanomolar",
    ("equiv", 1): "eq equiv",
    **{(name, 1): name for name in ("°f", "°", "ppm", "ppb", "rpm", "psi", "atm", "mol%", "wt%", "x")},
}
_OTHERS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}


class Unit(NamedTuple):
    base: str
    size: float  # in the base
    is_known: bool = True


@lru_cache(1_024)
def read_unit(text: str) -> Unit:
    """
    >>> read_unit("ug/ml") == read_unit("mg.L-1"), read_unit("stars")
    (True, Unit(base='star', size=1, is_known=False))
    """
    top, _, bottom = re.sub(r"[.·](\w+?)(\^?-1|⁻¹)$", r"/\1", text).partition("/")
    if not bottom:
        return _simple_unit(top)
    over, under = _simple_unit(top), _simple_unit(bottom)
    base = f"{over.base}/{under.base}".replace("mol/L", "M")
    return Unit(base, _rounded(over.size / under.size), over.is_known)


def _simple_unit(text: str) -> Unit:
    symbol = re.sub(r"^(.?)l$", r"\1L", text.replace("\u03bc", "µ"))
    word = re.sub(r"(?<=\w\w)s$", "", text.casefold().rstrip("."))
    if symbol in (*_TAKE_PREFIXES, "K"):
        return Unit(symbol, 1)
    if symbol[:1] in _PREFIXES and symbol[1:] in _TAKE_PREFIXES:
        return Unit(symbol[1:], 10.0 ** _PREFIXES[symbol[0]])
    if word in _OTHERS and (len(word) > 1 or text in "hdCx%°℃"):
        return Unit(*_OTHERS[word])
    return Unit(word, 1, False)


def is_plainly_unit(text: str) -> bool:
    """A lone capital, as in 8S, may as well be a slip."""
    return read_unit(text).is_known and not (len(text) == 1 and text.isupper())


def conversion(unit: str, to: str) -> float | None:
    """Return the factor from one unit to another, or None if they measure different things."""
    given, wanted = read_unit(unit), read_unit(to)
    if given.base == wanted.base:
        ratio = given.size / wanted.size
        return _rounded(ratio) if ratio >= 1 else 1 / _rounded(1 / ratio)
    return 1.0 if unit.casefold() == to.casefold() else None


def _rounded(factor: float) -> float:
    return float(f"{factor:.12g}")


def units_in_name(name: str) -> list[tuple[str, bool]]:
    """Return what may be the unit in a column's name, the likeliest first, and whether it is in brackets.

    >>> units_in_name("IC50 (nM) mean")
    [('nM', True), ('mean', False), ('IC50', False)]
    """
    bracketed = [
        part for inside in re.findall(r"[(\[]([^()\[\]]*)[)\]]", name) for part in re.split(r"[,;\s]+", inside)
    ]
    *words, last = re.split(r"[\s_-]+|(?<=\w\w\w)/", name.strip())
    others = [last] * bool(words or len(last) > 1) + [word for word in reversed(words) if len(word) > 1]
    found = [(part, True) for part in bracketed if part] + [(word, False) for word in others if "(" not in word]
    # A name in one case, such as ic50_nm, may mean a concentration.
    return [*((own[0].lower() + "M", False) for own, _ in found if re.fullmatch("[pnuµ]m|[PNU]M", own)), *found]
