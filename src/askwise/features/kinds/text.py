"""Columns of free text, described by their words or by a pretrained model."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.importing import import_extra
from askwise.core.types import Floats
from askwise.data.columns import ID_NAME, Column
from askwise.features.descriptions import Descriptions, describe_cells
from askwise.features.features import Block, Features, split_columns
from askwise.features.kinds.embedding import VectorEncoder
from askwise.features.kinds.kind import Encoder, Kind, Sample
from askwise.features.reduction import Reduction

_ASIDE_NAME = re.compile(r"(?i)(^|[\W_])(names?|iupac|notes?|remarks?|synonyms?)$")
_PROSE_NAME = re.compile(r"(^|[\W_])(title|abstract|text|summary|headline)$")
_COMPONENTS = 64
_VOCABULARIES = ("words", "runs of letters")


def _is_prose(sample: Sample) -> bool:
    # Names and notes are not worth reading unless the user says so.
    if sample.values.dtype != pl.String or ID_NAME.search(sample.values.name) or _ASIDE_NAME.search(sample.name):
        return False
    words = np.median([len(re.findall(r"(?<!\S)[^\W\d_]{2,}", cell)) for cell in sample.cells])
    # Chinese, Japanese and Thai are written without spaces.
    signs = np.median([len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", cell)) for cell in sample.cells])
    length, distinct, count = max(words, signs / 2), len(sample.distinct), len(sample.values)
    # A few phrases that come again and again are categories. In a small table, prose shows by never repeating.
    is_varied = distinct > min(max(count / 3, 24), 200) or (distinct > 0.8 * count and (count >= 8 or length >= 8))
    return bool(is_varied and length >= (2 if _PROSE_NAME.search(sample.name) else 3))


def _describe_texts(texts: pl.Series, column: Column) -> Descriptions:
    if column.encoder is None:
        from askwise.features.describers.words import Words

        return describe_cells(Words(), texts)
    need = f"Column {column.name!r} holds text for an encoder"
    models = import_extra("askwise.features.describers.pretrained", "embed", need)
    return describe_cells(models.Sentences(column.encoder), texts)


@dataclass(frozen=True, eq=False)
class WordEncoder(Encoder):
    rarity: Floats
    reduction: Reduction

    @classmethod
    def fit(cls, sample: Descriptions) -> Self:
        counts = sample.get("root_counts")
        rarity = np.log((2 + len(sample)) / (1 + np.bincount(counts.indices, minlength=counts.shape[1])))
        weighted = _weighted(sample, rarity := rarity.astype(np.float32))
        return cls(rarity, Reduction.to_components(sparse.hstack(weighted, format="csr"), _COMPONENTS))

    def transform(self, described: Descriptions) -> Features:
        parts = _weighted(described, self.rarity)
        blocks = (Block(described.name, *pair, counts=True) for pair in zip(_VOCABULARIES, parts, strict=True))
        return Features(self.reduction(sparse.hstack(parts, format="csr")), self.reduction.sources, tuple(blocks))


def _weighted(described: Descriptions, rarity: Floats) -> list[Any]:
    counts = described.get("root_counts")
    counts.data *= rarity[counts.indices]
    parts = split_columns(counts, len(_VOCABULARIES))
    for part in parts:
        part.data /= np.repeat(np.sqrt((part * part).sum(axis=1)), np.diff(part.indptr))
    return parts


def _fit_encoder(sample: Descriptions) -> Encoder:
    return VectorEncoder.fit(sample) if sample.get("numbers").size else WordEncoder.fit(sample)


KIND = Kind("text", "Text", _is_prose, describe=_describe_texts, fit=_fit_encoder)
