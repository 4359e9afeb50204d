"""Columns whose cells are lists of numbers."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from askwise.core.types import Floats
from askwise.data.columns import Column
from askwise.data.duplicates import row_hashes
from askwise.features.descriptions import Descriptions
from askwise.features.features import Block, Features, typical_distance
from askwise.features.kinds.kind import Encoder, Kind, Sample
from askwise.features.reduction import Reduction

_VECTOR = re.compile(r"\[\s*+[-+\d.eE]++[,\s][-+\d.eE,\s]++\]")
_COMPONENTS = 64


def are_lists_of_numbers(values: pl.Series) -> bool:
    """Recognise a column whose type is a list of numbers, mostly of one length."""
    if not (isinstance(values.dtype, pl.List | pl.Array) and values.dtype.inner.is_numeric()):
        return False
    lengths = (values.list if values.dtype == pl.List else values.arr).len().drop_nulls().to_numpy()
    return bool(len(lengths) and np.bincount(lengths).max() > 0.9 * len(lengths))


def _are_vectors(sample: Sample) -> bool:
    lengths = Counter(len(re.findall(r"[^\[\],\s]+", cell)) for cell in sample.cells if _VECTOR.fullmatch(cell))
    return max(lengths.values(), default=0) > 0.9 * len(sample.cells)


def _read_lists(values: pl.Series, column: Column) -> pl.Series:
    if not values.dtype.is_nested():
        values = values.cast(pl.String).str.extract_all(r"[^\[\](),;\s]+")
    return values.cast(pl.List(pl.Float32), strict=False)


def _describe_lists(lists: pl.Series, column: Column) -> Descriptions:
    """A list of another length than most have cannot be read."""
    lengths = lists.list.len().fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0], minlength=2).argmax()) or 1
    values = np.full((len(lists), width), np.nan, dtype=np.float32)
    values[lengths == width] = lists.filter(lengths == width).list.to_array(width).to_numpy()
    identities = np.where(np.isfinite(values).all(axis=1), row_hashes(values) | np.uint64(1), np.uint64(0))
    return Descriptions.by_row(column.name, identities=identities, numbers=values)


@dataclass(frozen=True, eq=False)
class VectorEncoder(Encoder):
    mean: Floats
    distance: float
    reduction: Reduction

    @classmethod
    def fit(cls, sample: Descriptions) -> Self:
        values = sample.readable().get("numbers")
        return cls(values.mean(axis=0), typical_distance(values), Reduction.to_components(values, _COMPONENTS))

    def transform(self, described: Descriptions) -> Features:
        values = np.nan_to_num(described.numbers(len(self.mean)), posinf=0, neginf=0)
        block = Block(described.name, "embedding", ((values - self.mean) / self.distance).astype(np.float32))
        return Features(self.reduction(values), self.reduction.sources, (block,))


KIND = Kind("embedding", "Embeddings", _are_vectors, _read_lists, _describe_lists, VectorEncoder.fit)
