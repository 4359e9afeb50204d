"""What a sheet shows that its bare values do not: number formats, errors and merged cells."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from askwise.io.units import is_plainly_unit

NOT_CALCULATED = "#UNCALCULATED!"
ERRORS = r"^(#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|UNCALCULATED)!|#NAME\?|Err:\d{3}|#{3,})$"
# The formats that a workbook names by number alone, and that matter here.
BUILT_IN_FORMATS = {
    2: "0.00",
    9: "0%",
    10: "0.00%",
    46: "[h]:mm:ss",
    **dict.fromkeys((18, 19, 20, 21, 45, 47), "h:mm:ss"),
}


@dataclass
class Marks:
    """Rows and columns count from 0."""

    texts: dict[tuple[int, int], str] = field(default_factory=dict)
    merges: list[tuple[int, int, int]] = field(default_factory=list)  # first row, last row and column


def formatter(code: str) -> Callable[[float], str] | None:
    """Return how to write a number in this format, if that differs from its value. No digit is ever dropped.

    >>> [formatter(code)(1.5) for code in ("0.0%", "[h]:mm", "0.00", "000", '">"0" nM"')]
    ['150%', '36:00:00', '1.50', '1.5', '>1.5 nM']
    """
    first = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', code)[0]
    plain = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]', "", first.casefold())
    if "%" in plain:
        return with_words(as_percent, re.sub(r'["\\]', "", first).replace("%", ""))
    if re.search(r"h|s|\[m", plain) and not re.search("[dy]|general", plain):
        return as_clock
    write = _padded(padding) if (padding := re.fullmatch(r"(0{2,})|0\.(0+)", plain.strip())) else as_number
    shown = (
        with_words(write, re.sub(r'["\\]', "", re.sub("(?i)general", "0", first)))
        if re.search("[0#]|general", plain)
        else write
    )
    return None if shown is as_number else shown


def with_words(write: Callable[[float], str], shown: str) -> Callable[[float], str]:
    """Keep a sign that is ``shown`` before the digits, and a unit after them."""
    found = re.fullmatch(r"\s*([<>≤≥]=?)?\s*[-\d#.,]+\s*(\S*)\s*", shown)
    sign, unit = (found[1] or "", found[2] if is_plainly_unit(found[2]) else "") if found else ("", "")
    return (lambda value: f"{sign}{write(value)} {unit}".rstrip()) if sign or unit else write


def _padded(zeros: re.Match[str]) -> Callable[[float], str]:
    form = f"0{len(zeros[1])}.0f" if zeros[1] else f".{len(zeros[2])}f"
    return lambda value: text if float(text := format(value, form)) == value else repr(value)


def as_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def as_percent(value: float) -> str:
    return f"{100 * value:.14g}%"


def as_clock(days: float) -> str:
    minutes, seconds = divmod(round(abs(days) * 86_400, 3), 60)
    return f"{'-' * (days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
