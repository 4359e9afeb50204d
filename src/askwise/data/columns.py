"""A table's schema: what became of each column."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from askwise.io.records import Storable

IDENTIFIER, COST = "identifier", "cost"
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx|row|no|nr|barcode|serial)[\W_]*$|^unnamed|^#$)|[a-z]I[Dd]$")


@dataclass(frozen=True)
class Column(Storable):
    name: str
    kind: str | None  # None if it is not a feature
    role: str  # what became of it, in words
    decimal: str = "."
    encoder: str | None = None  # a pretrained model
    folder: str = ""  # where image paths start from


@dataclass(frozen=True)
class Schema:
    """How a table was read, and so how later rows are."""

    columns: list[Column]
    identifier: str | None = None  # the column that names each row
    decimal: str | None = None  # for numbers such as 1.500, in a file where nothing else settles them


def with_folder(columns: Iterable[Column], folder: str) -> list[Column]:
    return [replace(column, folder=folder) if column.kind == "image" else column for column in columns]
