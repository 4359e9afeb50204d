"""The one table of the kinds of column."""

import polars as pl

from askwise.core.errors import require_choice
from askwise.data.columns import Column
from askwise.features.kinds import category, date, embedding, image, mutations, number, sequence, smiles, text
from askwise.features.kinds.kind import Kind, Sample

# A column is of the first kind that recognises it.
KINDS: dict[str, Kind] = {
    module.KIND.name: module.KIND
    for module in (
        number,
        date,
        image,
        embedding,
        mutations,
        smiles,
        sequence,
        text,
        category,
    )
}


def recognise(sample: Sample) -> str:
    return next(name for name, kind in KINDS.items() if kind.recognise(sample))


def kind_of(column: Column) -> Kind:
    require_choice("kind of column", column.kind, KINDS)
    return KINDS[str(column.kind)]


def is_described(column: Column) -> bool:
    """Recognise a column of molecules, sequences, texts or the like."""
    return column.kind is not None and kind_of(column).describe is not None


def read_column(column: Column, values: pl.Series) -> pl.Series:
    """Return floats, category keys, text, lists or timestamps."""
    return kind_of(column).read(values, column).alias(column.name)
