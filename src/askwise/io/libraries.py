"""Files of molecules and of sequences, as tables of text."""

import csv
import re
from typing import Any

import polars as pl

from askwise.core.errors import InputError
from askwise.core.importing import import_extra

RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
FASTA_SUFFIXES = (".fasta", ".fa", ".faa", ".fna", ".fas")
LIBRARY_SUFFIXES = (".smi", ".smiles", ".sdf", ".sd", *FASTA_SUFFIXES)

_FIRST_LINES = 50
_DELIMITERS = "\t,; "
_SMILES_NAME = re.compile(r"(?i)\D{0,40}smiles\D{0,40}|structure")
_EXTENSION = re.compile(r"(?<![ \t])[ \t]++(\|[^|\t]++\|)(?![^\s,;\"])")  # of CXSMILES, which has commas of its own
# [key=any words], or key=value with any unit of concentration. A comma between digits is part of the value.
_FASTA_FIELD = re.compile(
    r"\[\s*+([^\[\]=]++)=([^\[\]]*+)\]"
    r"|(?<![^\s|;,\]])([^\s|;,=\[\]]++)(?: = |=)((?:[^\s|;,]|(?<=\d),(?=\d[^\s|;,=]*+(?!=)))*+(?: [fpnuµμm]?M\b(?!=))?)"
)
_UNIPROT_KEYS = ("OS", "OX", "GN", "PE", "SV")


def read_library(text: str, suffix: str, source: str) -> pl.DataFrame:
    """Return ``name``, then ``smiles`` or ``sequence``, then whatever else the file says of each."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if suffix in FASTA_SUFFIXES:
        rows = _sequences(text, source)
    else:
        rows = _structures(text, source) if suffix.startswith(".sd") else _smiles(text, source)
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([pl.Series(name, [row.get(name) or None for row in rows], pl.String) for name in names])


def _rdkit(source: str) -> Any:
    return import_extra("askwise.io.structures", "chem", f"{source} holds molecules")


def _filled_lines(text: str) -> list[str]:
    return [line.strip(" ") for line in re.findall(r"[^\r\n]+", text) if line.lstrip()[:1] not in ("", "#")]


def smiles_header(start: str, source: str) -> str:
    """Return the line of names of a SMILES file. For a file that has none, make one."""
    lines = _filled_lines(start)[:_FIRST_LINES]
    if not lines or _is_header(lines[0]):
        return "".join(f"{line}\n" for line in lines[:1])
    count_smiles, tables = (
        _rdkit(source).count_smiles,
        {own: [_split(line, own) for line in lines] for own in _DELIMITERS},
    )

    def merit(delimiter: str, place: int) -> tuple[int, bool]:
        rows = tables[delimiter]
        return count_smiles(row[place] for row in rows if place < len(row)), any(delimiter in line for line in lines)

    places = ((own, place) for own, rows in tables.items() for place in range(min(max(map(len, rows)), _FIRST_LINES)))
    delimiter, place = max(places, key=lambda pair: merit(*pair))
    rows, width = tables[delimiter], max(map(len, tables[delimiter]))
    # Words after a space are all the name, unless each line has as many and ends in a number.
    if delimiter == " " and not all(len(row) == width and re.fullmatch(r"[-+<>]?[\d.eE-]+", row[-1]) for row in rows):
        width = place + 1
    names = [f"column_{number + 1}" for number in range(max(width, 2))]
    names[place], names[0 if place else 1] = "smiles", "name"
    return delimiter.join(names) + "\n"


def _names(header: str) -> tuple[list[str], str]:
    delimiter = next((own for own in "\t,;" if own in header), " ")
    return _split(header, delimiter), delimiter


def _is_header(line: str) -> bool:
    return any(map(_SMILES_NAME.fullmatch, _names(line)[0]))


def _split(line: str, delimiter: str, width: int = 0) -> list[str]:
    """Whatever is past the last of ``width`` cells stays in it."""
    if width and delimiter in "\t ":
        # A header and its rows may differ in whether they use tabs.
        delimiter = "\t" if line.count("\t") >= (1 if delimiter == "\t" else width - 1) else " "
    extension = _EXTENSION.search(line) if "|" in line else None
    if extension and not (extension[0][0] == "\t" and line.count("\t") < width):
        before, after = line[: extension.start()], line[extension.end() :]
        return [cell.replace("\0", f" {extension[1]}") for cell in _cells(f"{before}\0{after}", delimiter, width)]
    return _cells(line, delimiter, width)


def _cells(line: str, delimiter: str, width: int) -> list[str]:
    if delimiter == " ":
        return line.split(None, width - 1)
    is_quoted = '"' in line and delimiter != "\t" and len(line) < csv.field_size_limit()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if is_quoted else line.split(delimiter)
    if 0 < width < len(cells):
        cells[width - 1 :] = [delimiter.join(cells[width - 1 :])]
    return [cell.strip() for cell in cells]


def _smiles(text: str, source: str) -> list[dict[str, str]]:
    if not (lines := _filled_lines(text)):
        return []
    header = lines.pop(0) if _is_header(lines[0]) else smiles_header("\n".join(lines[:_FIRST_LINES]), source)[:-1]
    given, delimiter = _names(header)
    names = [name if name and name not in given[:at] else f"column_{at + 1}" for at, name in enumerate(given)]
    if "smiles" not in names:
        names[next(at for at, name in enumerate(given) if _SMILES_NAME.fullmatch(name))] = "smiles"
    names += ["name"] * (len(names) == 1 and any(len(_split(line, " ")) > 1 for line in lines[:_FIRST_LINES]))
    order = sorted(range(len(names)), key=lambda at: {"name": 0, "smiles": 1}.get(names[at], 2))
    rows = (_split(line, delimiter, len(names)) for line in lines)
    return [{names[at]: row[at] if at < len(row) else "" for at in order} for row in rows]


def _sequences(text: str, source: str) -> list[dict[str, str]]:
    before, *records = re.split(r"(?m)^>", re.sub(r"(?m)^;.*", "", text))
    if before.strip():
        raise InputError(f"{source} is not FASTA: its first line does not start with >.")
    rows = []
    for record in records:
        header, _, letters = record.partition("\n")
        fields = {(a or c).strip(): (b or d).strip() for a, b, c, d in _FASTA_FIELD.findall(header)}
        # UniProt's keys describe the entry, and are no measurements.
        unwanted = ("sequence", *(_UNIPROT_KEYS if "OS" in fields else ()))
        rows.append(
            {"name": "".join(header.split()[:1]), "sequence": "".join(letters.split()).removesuffix("*")}
            | {key: value for key, value in fields.items() if key not in unwanted}
        )
    return rows


def _structures(text: str, source: str) -> list[dict[str, str]]:
    return list(map(_rdkit(source).read_record, filter(str.strip, re.split(r"(?m)^\$\$\$\$.*\n?", text))))
