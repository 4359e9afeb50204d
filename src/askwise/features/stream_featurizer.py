"""Encoding rows that keep coming, by what the first of them show."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions
from askwise.features.features import Features
from askwise.features.featurizer import fit_encoder
from askwise.features.kinds.kind import Encoder
from askwise.features.kinds.variants import VariantEncoder
from askwise.features.numbering import require_one_numbering
from askwise.features.ordinary import Categories, number_matrix
from askwise.features.parser import Parsed, Parser
from askwise.features.points import Points, Pool
from askwise.io.records import Storable

_STREAM_SAMPLE_ROWS = 2_000
# With this many distinct cells among a stream's first rows, an encoder's scales and components serve later rows too.
_ENOUGH_CELLS = 256
# A filter's cost grows with the width, and beside other features more hashed columns add mostly noise.
_HASHED_ALONE, _HASHED_BESIDE = 512, 24


@dataclass(frozen=True, eq=False)
class StreamEncoder(Storable):
    """Encodes one described column of a stream, at a width that a Kalman filter can afford.

    Scales and principal components from a few first cells would blur the later ones. Such a column gets its
    descriptions' own numbers in their place, and hashed columns keep apart what the first cells did not show.
    """

    encoder: Encoder
    numbers: int  # how many describe each cell, beside any counts
    had_enough: bool

    @classmethod
    def fit(cls, column: Column, sample: Parsed) -> Self:
        encoder, described = fit_encoder(column, sample, np.arange(len(sample))), sample.descriptions[column.name]
        numbers = described.get("numbers").shape[1] if "numbers" in described.arrays else 0
        had_enough = len(np.unique(described.get("identities"))) >= _ENOUGH_CELLS
        if isinstance(encoder, VariantEncoder) and not (had_enough or encoder.variants.are_mutations):
            # Later sequences may be longer than any so far, and only runs of letters show their ends.
            encoder = replace(encoder, variants=replace(encoder.variants, has_runs=True))
        return cls(encoder, numbers, had_enough)

    def __call__(self, described: Descriptions) -> list[Floats]:
        features = self.encoder.transform(described)
        if self.had_enough:
            parts, blocks = [features.X], () if self.numbers else features.blocks
        elif self.numbers:
            # The arcsinh leaves an embedding nearly as it is, and brings a molecule's mass within reach.
            numbers = np.arcsinh(np.nan_to_num(described.numbers(self.numbers)))
            parts, blocks = [_hashed(numbers, _HASHED_ALONE)], features.blocks
        else:
            parts, blocks = [], features.blocks
        wide = [block.values for block in blocks if sparse.issparse(block.values)]
        width = _HASHED_BESIDE if parts else _HASHED_ALONE
        return parts + [_hashed(values, width // len(wide)) for values in wide]


@dataclass(frozen=True, eq=False)
class StreamFeaturizer(Storable):
    """Gives rows of one width, whatever comes after the first. Numbers stay unscaled, for the model to scale."""

    parser: Parser
    categories: dict[str, Categories]
    encoders: dict[str, StreamEncoder]

    @classmethod
    def fit(cls, rows: pl.DataFrame, columns: list[Column]) -> Self:
        parser, parsed = Parser.fit(rows, columns)
        require_one_numbering(parsed, columns, None, rows=rows)
        keys = parsed.ordinary.select(pl.selectors.string())
        categories = {own.name: Categories.fit(own, more_to_come=True) for own in keys}
        sample = parser.parse(rows[generator(0, "features").permutation(rows.height)[:_STREAM_SAMPLE_ROWS]])
        return cls(parser, categories, {column.name: StreamEncoder.fit(column, sample) for column in parser.described})

    def transform(self, rows: pl.DataFrame, positions: Positions | None = None) -> Points:
        parsed, encoders = self.parser.parse(rows), {name: own.encoder for name, own in self.encoders.items()}
        require_one_numbering(parsed, self.parser.columns, positions, encoders)
        return Points(Pool(rows, parsed, self.parser, self._encode, pl.DataFrame, positions, None))

    def _encode(self, parsed: Parsed) -> Features:
        parts = [number_matrix(ordinary)] if (ordinary := parsed.ordinary).width else []
        parts += [encoder(ordinary[name]) for name, encoder in self.categories.items()]
        parts += [part for name, encoder in self.encoders.items() for part in encoder(parsed.descriptions[name])]
        X = np.hstack(parts, dtype=float)
        return Features.of(np.where(np.abs(X) < 1e150, X, np.nan))


def _hashed(values: Any, width: int) -> Floats:
    """Add each column, with a sign, to one of ``width``, which keeps distances on average. No seed plays a part."""
    if values.shape[1] <= width:
        return np.asarray(values.toarray() if sparse.issparse(values) else values)
    entries = sparse.coo_array(values)
    mixed = (entries.col.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = ((mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(33)).astype(np.intp)
    signed = entries.data * (1.0 - 2 * (mixed & 1))
    return np.asarray(
        sparse.coo_array((signed, (entries.row, (mixed >> 1) % width)), (entries.shape[0], width)).toarray()
    )
