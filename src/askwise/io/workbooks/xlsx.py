"""The marks of an .xlsx sheet. They are searched for, since parsing every cell in Python is many times slower."""

import html
import posixpath
import re
import zipfile
from collections.abc import Callable
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol

from askwise.io.workbooks.marks import BUILT_IN_FORMATS, NOT_CALCULATED, Marks, formatter

_VALUE = re.compile(r"<v(?: [^>]*)?>([^<]+)</v>")
_ATTRIBUTE = re.compile(r'\b([rst])="([^"]*)"')


def read_marks(book: zipfile.ZipFile, sheet: str) -> Marks:
    about = ElementTree.fromstring(book.read("xl/workbook.xml"))
    xml, formats, marks = book.read(_part(book, about, sheet)).decode(errors="replace"), _formats(book), Marks()
    if prefix := re.search(r"<(\w+:)worksheet\b", xml[:2_000]):
        xml = xml.replace(f"<{prefix[1]}", "<").replace(f"</{prefix[1]}", "</")
    # A program that cannot calculate stores nothing or 0 for a formula, and asks for it to be worked out on opening.
    is_stale = any(own.get("fullCalcOnLoad") in ("1", "true") for own in about.iterfind("{*}calcPr"))
    wanted = rf'(?=[^>]*(?:\bt="e"|\bs="(?:{"|".join(formats)})"|>\s*<f\b))'
    for cell in re.finditer(rf"<c {wanted}([^>]*)(?<!/)>(.*?)</c>", xml, re.DOTALL):
        attributes, found = dict(_ATTRIBUTE.findall(cell[1])), _VALUE.search(cell[2])
        kind, value, text = attributes.get("t", "n"), found[1] if found else "", None
        if kind == "n" and "<f" in cell[2] and (not value or (is_stale and value == "0")):
            text = NOT_CALCULATED
        elif kind == "e":
            text = html.unescape(value)
        elif kind == "n" and value and (write := formats.get(attributes.get("s", "0"))):
            text = write(float(value))
        if text and "r" in attributes:
            marks.texts[xl_cell_to_rowcol(attributes["r"])] = text
    for start, end in re.findall(r'<mergeCell [^>]*?ref="([A-Z]+\d+):([A-Z]+\d+)"', xml):
        (first, column), (last, _) = map(xl_cell_to_rowcol, (start, end))
        marks.merges.append((first, last, column))
    return marks


def _part(book: zipfile.ZipFile, about: ElementTree.Element, sheet: str) -> str:
    (entry,) = (own.attrib for own in about.iterfind(".//{*}sheet") if own.get("name") == sheet)
    links = {
        own.get("Id"): own.get("Target", "") for own in ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    }
    return posixpath.join("/xl", next(links[value] for name, value in entry.items() if name.endswith("}id")))[1:]


def _formats(book: zipfile.ZipFile) -> dict[str, Callable[[float], str]]:
    """Return the styles, by their numbers, that change how a number reads."""
    if "xl/styles.xml" not in book.namelist():
        return {}
    styles = ElementTree.fromstring(book.read("xl/styles.xml"))
    codes = BUILT_IN_FORMATS | {
        int(own.get("numFmtId", 0)): own.get("formatCode", "") for own in styles.iterfind("{*}numFmts/*")
    }
    writers = (formatter(codes.get(int(own.get("numFmtId", 0)), "")) for own in styles.iterfind("{*}cellXfs/*"))
    return {str(place): write for place, write in enumerate(writers) if write}
