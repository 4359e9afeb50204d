"""The marks of an OpenDocument sheet."""

import re
import zipfile
from xml.etree import ElementTree

from askwise.io.workbooks.marks import ERRORS, NOT_CALCULATED, Marks, as_clock, as_number, as_percent, with_words

_DURATION = re.compile(r"(-)?P(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


def read_marks(book: zipfile.ZipFile, sheet: str) -> Marks:
    tables = ElementTree.fromstring(book.read("content.xml")).iterfind(".//{*}table")
    marks, row = Marks(), 0
    for line in next(own for own in tables if _attributes(own).get("name") == sheet).iterfind(".//{*}table-row"):
        column, height = 0, int(_attributes(line).get("number-rows-repeated", 1))
        for cell in line:
            about = _attributes(cell)
            width = int(about.get("number-columns-repeated", 1))
            if text := _text(about, "".join(cell.itertext()).strip()):
                marks.texts |= {
                    (row + down, column + across): text for down in range(height) for across in range(width)
                }
            if (span := int(about.get("number-rows-spanned", 1))) > 1:
                marks.merges += [(row, row + span - 1, column + across) for across in range(width)]
            column += width
        row += height
    return marks


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}


def _text(about: dict[str, str], shown: str) -> str | None:
    if about.get("value-type") == "percentage" and "value" in about:
        return as_percent(float(about["value"]))
    if (
        about.get("value-type") == "float"
        and "value" in about
        and (write := with_words(as_number, shown)) is not as_number
    ):
        return write(float(about["value"]))
    if time := _DURATION.fullmatch(about.get("time-value", "")):
        days = sum(
            float(part or 0) / size for part, size in zip(time.groups()[1:], (1, 24, 1_440, 86_400), strict=True)
        )
        return as_clock(-days if time[1] else days)
    if "formula" in about and "value-type" not in about and not any("value" in name for name in about):
        return NOT_CALCULATED
    return shown if re.match(ERRORS, shown) else None
