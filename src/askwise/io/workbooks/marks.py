"""What a sheet shows that its bare values do not: number formats, errors and merged cells."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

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

    >>> [formatter(code)(1.5) for code in ("0.0%", "[h]:mm", "0.00", "000")]
    ['150%', '36:00:00', '1.50', '1.5']
    """
    code = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]', "", code.casefold()).partition(";")[0]
    if "%" in code:
        return as_percent
    if re.search(r"h|s|\[m", code) and not re.search("[dy]|general", code):
        return as_clock
    if padding := re.fullmatch(r"(0{2,})|0\.(0+)", code.strip()):
        form = f"0{len(padding[1])}.0f" if padding[1] else f".{len(padding[2])}f"
        return lambda value: text if float(text := format(value, form)) == value else repr(value)
    return None


def as_percent(value: float) -> str:
    return f"{100 * value:.14g}%"


def as_clock(days: float) -> str:
    minutes, seconds = divmod(round(abs(days) * 86_400, 3), 60)
    return f"{'-' * (days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
