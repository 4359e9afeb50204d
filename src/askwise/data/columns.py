"""A table's schema: what became of each column."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from askwise.io.records import Storable

IDENTIFIER, COST, CONSTANT, RESULT = "identifier", "cost", "constant", "filled only where the target is"
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx|row|no|nr|barcode|serial)[\W_]*$|^unnamed|^#$)|[a-z]I[Dd]$")
# What tables give numbers to.
THINGS = (
    "sample|specimen|compound|cmpd|cpd|substance|molecule|ligand|clone|construct|strain|gene|assay|patient|subject"
    "|participant|user|customer|item|record|entry|case|observation|instance|run|trial|experiment|expt|reaction|rxn"
    "|lot|batch|vial|tube|catalog|catalogue|doc|document|paper"
)
_REGISTRY = re.compile(
    rf"(.* )?(({THINGS}|chembl|tax|file|plate|zinc|mol|product|order|pmc?|uu?|[cesgt])?id|identifier|\w*regno"
    r"|reg(istry)? ?(no|number)|cas( ?(rn|no|number))?|doi|is[bs]n|accession( no| number)?|id (no|number))|id .*"
    r"|(pubchem )?aid|pubmed|pubchem|chebi|chemspider|entrez|reaxys|(start |end |first |last )?page( start| end)?|issue"
)


@dataclass(frozen=True)
class Column(Storable):
    name: str
    kind: str | None  # None if it is not a feature
    role: str  # what became of it, in words
    decimal: str = "."
    encoder: str | None = None  # a pretrained model
    folder: str = ""  # where image paths start from
    unit: str = ""  # of its numbers; empty only if 0.3 stored the column


@dataclass(frozen=True)
class Schema:
    """How a table was read, and so how later rows are."""

    columns: list[Column]
    identifier: str | None = None  # the column that names each row
    decimal: str | None = None  # for numbers such as 1.500, in a file where nothing else settles them


def words_of(name: str) -> str:
    """
    >>> words_of("runDate"), words_of("PUBCHEM_CID"), words_of("pH")
    ('run date', 'pubchem cid', 'ph')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold()))


def is_registry(name: str) -> bool:
    """Recognise a name that says that the cells are codes, even if they repeat or most are blank."""
    return bool(_REGISTRY.fullmatch(words_of(name)))


def with_folder(columns: Iterable[Column], folder: str) -> list[Column]:
    return [replace(column, folder=folder) if column.kind == "image" else column for column in columns]
