"""The periodic table, and chemical formulas as the amount of each element."""

import re
import unicodedata
from collections import defaultdict
from fractions import Fraction

import numpy as np

from askwise.core.types import Floats

# A line for each period, with Pauling's electronegativity where one is known.
_TABLE = """
H2.2 He
Li.98 Be1.57 B2.04 C2.55 N3.04 O3.44 F3.98 Ne
Na.93 Mg1.31 Al1.61 Si1.9 P2.19 S2.58 Cl3.16 Ar
K.82 Ca1 Sc1.36 Ti1.54 V1.63 Cr1.66 Mn1.55 Fe1.83 Co1.88 Ni1.91 Cu1.9 Zn1.65 Ga1.81 Ge2.01 As2.18 Se2.55 Br2.96 Kr3
Rb.82 Sr.95 Y1.22 Zr1.33 Nb1.6 Mo2.16 Tc1.9 Ru2.2 Rh2.28 Pd2.2 Ag1.93 Cd1.69 In1.78 Sn1.96 Sb2.05 Te2.1 I2.66 Xe2.6
Cs.79 Ba.89 La1.1 Ce1.12 Pr1.13 Nd1.14 Pm1.13 Sm1.17 Eu1.2 Gd1.2 Tb1.1 Dy1.22 Ho1.23 Er1.24 Tm1.25 Yb1.1 \
Lu1.27 Hf1.3 Ta1.5 W2.36 Re1.9 Os2.2 Ir2.2 Pt2.28 Au2.54 Hg2 Tl1.62 Pb2.33 Bi2.02 Po2 At2.2 Rn2.2
Fr.7 Ra.9 Ac1.1 Th1.3 Pa1.5 U1.38 Np1.36 Pu1.28 Am1.3 Cm1.3 Bk1.3 Cf1.3 Es1.3 Fm1.3 Md1.3 No1.3 Lr1.3
"""
_LONGEST_FORMULA = 500
_AMOUNT = r"(?:[1-9]\d?/[1-9]\d?|(?:0|[1-9]\d{0,3})?\.\d+|0|[1-9]\d{0,3}|)"
_TOKEN = re.compile(rf"\s*(?:([(\[{{])|([A-Z][a-z]?|[)\]}}])({_AMOUNT}))", re.ASCII)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
# A full stop is a decimal point, but before a letter, or in an adduct such as CuSO4.5H2O, CaSO4.0.5H2O or CH5N.2HCl.
_ADDUCT = re.compile(r"(?<![A-Za-z)\]]0)\.((?:[1-9]\d?|\d\.\d+)(?:H2O|HCl|HBr|NH3))(?=$|\.\d*[A-Z])|([·•∙⋅*]\s*[\d.]+)")
_PARTS = re.compile(r"\s*[·•∙⋅*]\s*|\s+\.\s+|\.(?=[A-Z])")
# A charge, or an unknown lack or excess of oxygen. It tells formulas apart, and adds to no element.
ENDING = re.compile(r"([-+±\u2212]\s?[δd\d]?)?$")


def _elements() -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for period, line in enumerate(_TABLE.strip().splitlines(), 1):
        entries = re.findall(r"([A-Za-z]+)([\d.]*)", line)
        length = 32 if period > 5 else len(entries)
        for place, (symbol, negativity) in enumerate(entries):
            group = place + 1 if place < min(2, length - 1) else max(19 - length + place, 3)
            inner = place - 1 if length == 32 and 2 <= place < 16 else 0
            found[symbol] = [len(found) + 1, period, group, float(negativity or 0), inner, 3 <= group <= 12]
    return found


_ELEMENTS = _elements()
SYMBOLS = {symbol: place for place, symbol in enumerate(_ELEMENTS)}
# For each element: atomic number, period, group, electronegativity, place in the f block, and whether it is of 3 to 12.
PROPERTIES: Floats = np.array(list(_ELEMENTS.values()), dtype=float)


def read_formula(text: str) -> dict[str, Fraction] | None:
    """Return the amount of each element, or None if this is no formula.

    >>> {symbol: float(amount) for symbol, amount in read_formula("Ca(OH)₂·0.5H2O").items()}
    {'Ca': 1.0, 'O': 2.5, 'H': 3.0}
    """
    if len(text) > _LONGEST_FORMULA:
        return None
    total: dict[str, Fraction] = defaultdict(Fraction)
    text = ENDING.sub("", unicodedata.normalize("NFKC", text)).strip()
    for place, part in enumerate(_PARTS.split(_ADDUCT.sub(lambda found: found[2] or f"·{found[1]}", text))):
        # Only a later part has a number in front. A cell that starts with one is more likely a code.
        times = found[0] if place and (found := re.match(_AMOUNT, part, re.ASCII)) else ""
        if not (amounts := _amounts(part.removeprefix(times))):
            return None
        _add(total, amounts, times)
    is_sound = all(amount < 1e9 for amount in total.values())
    return ({symbol: amount for symbol, amount in total.items() if amount > 1e-12} or None) if is_sound else None


def _amounts(text: str) -> dict[str, Fraction] | None:
    groups: list[tuple[str, dict[str, Fraction]]] = [("", defaultdict(Fraction))]
    end = 0
    while token := _TOKEN.match(text, end):
        (opening, symbol, times), end = token.groups(), token.end()
        if opening:
            groups.append((_CLOSING[opening], defaultdict(Fraction)))
        elif symbol in SYMBOLS or symbol == groups[-1][0]:
            inner = {symbol: Fraction(1)} if symbol in SYMBOLS else groups.pop()[1]
            _add(groups[-1][1], inner, times)
        else:
            return None
    return groups[0][1] if end == len(text) and len(groups) == 1 else None


def _add(total: dict[str, Fraction], amounts: dict[str, Fraction], times: str) -> None:
    factor = Fraction(times or 1)
    for symbol, amount in amounts.items():
        total[symbol] += factor * amount
