"""The one table of the kinds of column."""

import polars as pl

from askwise.core.errors import require_choice
from askwise.data.columns import Column
from askwise.features.kinds import (
    category,
    date,
    embedding,
    formula,
    image,
    mutations,
    number,
    sequence,
    smiles,
    tags,
    text,
)
from askwise.features.kinds.kind import Kind, Sample

# A column is of the first kind that recognises it.
KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        mutations.KIND,  # before numbers, since 78A could be a current
        number.KIND,
        date.KIND,
        image.KIND,
        embedding.KIND,
        smiles.REACTION,
        smiles.KIND,
        smiles.REAGENT,
        formula.KIND,
        sequence.KIND,
        tags.KIND,
        text.KIND,
        category.KIND,
    )
}


def recognise(sample: Sample) -> str:
    kinds = (tags.KIND, category.KIND) if sample.values.dtype.is_nested() else KINDS.values()
    return next(kind.name for kind in kinds if kind.recognise(sample))


def kind_of(column: Column) -> Kind:
    require_choice("kind of column", column.kind, KINDS)
    return KINDS[str(column.kind)]


def is_described(column: Column) -> bool:
    """Recognise a column of molecules, sequences, texts or the like."""
    return column.kind is not None and kind_of(column).describe is not None


def read_column(column: Column, values: pl.Series) -> pl.Series:
    """Return floats, category keys, text, lists or timestamps."""
    return kind_of(column).read(values, column).alias(column.name)
