"""Columns whose cells are sets of tags: lists of strings, or text such as ``a|b``, ``a; b`` or ``['a', 'b']``."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.types import Positions
from askwise.data.columns import ID_NAME, Column
from askwise.data.duplicates import number_by_first_row
from askwise.features.descriptions import Descriptions, digest
from askwise.features.features import Block, Features
from askwise.features.kinds.kind import Encoder, Kind, Sample
from askwise.features.reduction import Reduction
from askwise.io import cells

_QUOTED = r"""'[^']*'|"[^"]*\""""
_LIST = rf"^\[(\s*({_QUOTED}),?)*\s*\]$"  # as Python and JSON write one
_JOINT = "\x1f"  # a real list's tags may hold any other sign
_BITS = 2**18
_FLAGS, _COMPONENTS = 48, 16
_LONGEST_TAG_WORDS = 4


def _as_lists(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():
        return values.cast(pl.List(pl.String))
    text = cells.stripped(values)
    quoted = text.str.extract_all(_QUOTED).list.eval(pl.element().str.slice(1).str.head(-1))
    return pl.select(
        pl.when(text.str.contains(_LIST)).then(quoted).otherwise(text.str.extract_all("[^|;]+"))
    ).to_series()


def _are_tags(sample: Sample) -> bool:
    if isinstance(kind := sample.values.dtype, pl.List | pl.Array):
        return kind.inner in (pl.String, pl.Categorical, pl.Enum)
    if kind != pl.String or ID_NAME.search(sample.values.name):
        return False
    lists = [[tag.strip().casefold() for tag in own] for own in _as_lists(pl.Series(sample.cells).unique()).to_list()]
    if np.mean([len(own) > 1 for own in lists]) < 0.1:
        return False
    counts = Counter(tag for own in lists for tag in set(own))
    # Tags are short, have letters and come again, unlike clauses, numbers and the parts of sp|P69905|HBA_HUMAN.
    shared = (tag for tag, count in counts.items() if count > 1 and len(tag.split()) <= _LONGEST_TAG_WORDS)
    if sum(counts[tag] for tag in shared if re.search(r"[^\W\d]", tag)) < 0.7 * counts.total():
        return False
    # In a code such as plate1|A01, each place has its own words, and no two rows agree.
    has_places = len(set(map(len, lists))) == 1 and len({pair for own in lists for pair in enumerate(own)}) == len(
        counts
    )
    return not (has_places and len(sample.distinct) > 0.9 * len(sample.values))


def _read_tags(values: pl.Series, column: Column) -> pl.Series:
    """Return each cell's tags in order, as one text."""
    lists = _as_lists(values)
    tags = cells.category_keys(_flat(lists))
    rows = pl.DataFrame({"row": np.repeat(np.arange(len(lists)), lists.list.len().fill_null(0)), "tag": tags})
    joined = rows.filter(tags != "").group_by("row").agg(pl.col("tag").unique().sort().str.join(_JOINT))
    return pl.repeat("", len(lists), eager=True).scatter(joined["row"], joined["tag"])


def _flat(lists: pl.Series) -> pl.Series:
    return lists.filter(lists.list.len() > 0).explode()


def _describe_tags(texts: pl.Series, column: Column) -> Descriptions:
    """A cell with no tags has the empty one, so that two such cells are alike."""
    distinct = texts.unique(maintain_order=True)
    tags = (lists := distinct.str.split(_JOINT)).explode()
    bits = tags.replace_strict({tag: (digest(tag) >> 1) % _BITS for tag in tags.unique()}, return_dtype=pl.Int32)
    rows = np.repeat(np.arange(len(distinct)), lists.list.len().to_numpy())
    flags = sparse.csr_array((np.ones(len(rows), np.float32), (rows, bits.to_numpy())), (len(distinct), _BITS))
    places = number_by_first_row(texts.hash().to_numpy())
    identities = np.array(list(map(digest, distinct)), dtype=np.uint64)
    return Descriptions(column.name, places, {"identities": identities, "flags": flags})


@dataclass(frozen=True, eq=False)
class TagEncoder(Encoder):
    common: Positions  # the tags that are features by themselves
    reduction: Reduction | None  # of all the tags, if there are more

    @classmethod
    def fit(cls, sample: Descriptions) -> Self:
        used, counts = np.unique((flags := sample.get("flags")).indices, return_counts=True)
        reduction = Reduction.to_components(flags, _COMPONENTS) if len(used) > _FLAGS else None
        return cls(used[np.argsort(-counts, kind="stable")[:_FLAGS]], reduction)

    def transform(self, described: Descriptions) -> Features:
        flags = described.get("flags")
        parts = [Features.of(flags[:, self.common].toarray(), (Block(described.name, "tags", flags, counts=True),))]
        parts += [Features(self.reduction(flags), self.reduction.sources)] if self.reduction else []
        return Features.side_by_side(parts)


KIND = Kind("tags", "Tags", _are_tags, _read_tags, _describe_tags, TagEncoder.fit)
