"""Files of molecules and of sequences, as tables of text."""

import io
import re
from typing import Any

import polars as pl

from askwise.core.errors import InputError
from askwise.core.importing import import_extra

RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
FASTA_SUFFIXES = (".fasta", ".fa", ".faa", ".fna", ".fas")
LIBRARY_SUFFIXES = (".smi", ".smiles", ".sdf", ".sd", *FASTA_SUFFIXES)


def read_library(text: str, suffix: str, source: str) -> pl.DataFrame:
    """Return ``name``, then ``smiles`` or ``sequence``, then whatever else the file says of each."""
    if suffix in FASTA_SUFFIXES:
        rows = _sequences(text, source)
    else:
        rows = _structures(text, source) if suffix.startswith(".sd") else _smiles(text)
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([pl.Series(name, [row.get(name) or None for row in rows], pl.String) for name in names])


def _filled_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]


def smiles_header(start: str) -> str:
    """Return the line of names of a SMILES file, or nothing if it has none."""
    return "".join(f"{line}\n" for line in _filled_lines(start)[:1] if "smiles" in line.casefold().split()[0])


def _smiles(text: str) -> list[dict[str, str]]:
    lines = _filled_lines(text)
    if smiles_header("".join(lines[:1])):
        header = lines.pop(0)
        names = ["smiles", *header.split("\t" if "\t" in header else None)[1:]]
        cells = [line.split("\t") if "\t" in line else line.split(None, len(names) - 1) for line in lines]
        return [dict(zip(names, row, strict=False)) for row in cells]
    found = (re.match(r"(\S+(?: \|[^|]*\|)?)\s*(.*)", line) for line in lines)
    return [{"name": match[2], "smiles": match[1]} for match in found if match]


def _sequences(text: str, source: str) -> list[dict[str, str]]:
    before, *records = re.split(r"^>", re.sub(r"(?m)^;.*", "", text.replace("\r", "\n")), flags=re.MULTILINE)
    if before.strip():
        raise InputError(f"{source} is not FASTA: its first line does not start with >.")
    rows = []
    for record in records:
        header, _, letters = record.partition("\n")
        # UniProt's own two-letter keys describe the entry, and are no measurements.
        fields = {
            key: value for key, value in re.findall(r"(\w+)=([^\s|;]+)", header) if not re.fullmatch("[A-Z]{2}", key)
        }
        rows.append(
            {"name": "".join(header.split()[:1]), "sequence": "".join(letters.split()).removesuffix("*"), **fields}
        )
    return rows


def _structures(text: str, source: str) -> list[dict[str, str]]:
    chem: Any = import_extra("rdkit.Chem", "chem", f"{source} holds molecules")
    rows = []
    with chem.rdBase.BlockLogs():
        for record in filter(
            str.strip, re.split(r"(?m)^\$\$\$\$[^\n]*\n?", "\n".join(io.StringIO(text, None).read().splitlines()))
        ):
            # The fields are read here, so that a structure which RDKit rejects keeps its row and its results.
            molecule, fields = (
                chem.MolFromMolBlock(record),
                re.findall(r"(?m)^>[^<\n]*<([^>\n]+)>[^\n]*\n((?:[^\n]+\n?)*)", record),
            )
            smiles = "unreadable structure" if molecule is None else chem.MolToSmiles(molecule)
            own = {name: value.strip() for name, value in fields if name.casefold() != "smiles"}
            rows.append({"name": record.partition("\n")[0].strip(), "smiles": smiles, **own})
    return rows
