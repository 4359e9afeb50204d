"""Learning how to encode rows, and then encoding any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Rows
from askwise.data.columns import Column, with_folder
from askwise.data.observations import Observations
from askwise.features.descriptions import Descriptions
from askwise.features.features import Block, Features, typical_distance
from askwise.features.forms import Form
from askwise.features.kinds.catalogue import kind_of
from askwise.features.kinds.kind import Encoder
from askwise.features.kinds.variants import VariantEncoder
from askwise.features.ordinary import Categories, OrdinaryEncoder, number_matrix
from askwise.features.parser import Parsed, Parser, View
from askwise.features.points import Points, Pool
from askwise.io.frames import without_columns
from askwise.io.records import Storable
from askwise.io.rows import take_rows

_SAMPLE_ROWS = 10_000
_SAMPLE_VALUES = 10_000_000
_STREAM_SAMPLE_ROWS = 2_000
# With this many distinct cells among a stream's first rows, an encoder's scales and components serve later rows too.
_ENOUGH_CELLS = 256
# A filter's cost grows with the width, and beside other features more hashed columns add mostly noise.
_HASHED_ALONE, _HASHED_BESIDE = 512, 24


@dataclass(frozen=True, eq=False)
class Encoding(Storable):
    """The encoder of the ordinary columns, if there are any, and one for each described column."""

    ordinary: OrdinaryEncoder | None
    encoders: dict[str, Encoder]
    distance: float = 1.0  # the usual one between rows, in the ordinary columns

    @classmethod
    def fit(cls, parsed: Parsed, labelled: Positions, outputs: Floats) -> Self:
        width, is_sparse = parsed.typed.shape[1], sparse.issparse(parsed.typed)
        size = _SAMPLE_ROWS if is_sparse else min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // width, 500))
        chosen = generator(0, "features").permutation(len(parsed))[:size]
        encoders = {column.name: _fit_encoder(column, parsed, chosen) for column in parsed.described}
        if len(encoders) == width:
            return cls(None, encoders)
        sample = take_rows(parsed.ordinary, np.sort(chosen))
        ordinary = OrdinaryEncoder.fit(sample, lambda: take_rows(parsed.ordinary, labelled), outputs)
        return cls(ordinary, encoders, typical_distance(ordinary.transform(sample).X) if encoders else 1.0)

    def __call__(self, parsed: Parsed) -> Features:
        parts = [encoder.transform(parsed.descriptions[name]) for name, encoder in self.encoders.items()]
        if self.ordinary is None:
            return Features.side_by_side(parts)
        own = self.ordinary.transform(parsed.ordinary)
        if not parts:
            return own
        block = Block("", "the other columns", own.X / np.float32(self.distance))
        return Features.side_by_side([replace(own, blocks=(block,)), *parts])


def _fit_encoder(column: Column, parsed: Parsed, chosen: Positions) -> Encoder:
    described, fit = parsed.descriptions[column.name], kind_of(column).fit
    if not described[chosen].get("identities").any():
        raise InputError(
            f"No cell of column {column.name!r} can be read as {column.kind}, starting with "
            f"{parsed.typed[column.name].head(1).to_list()[0]!r}. "
            "Correct them, say what the column is with --kind, or leave it out with --ignore."
        )
    assert fit is not None
    return fit(described[chosen])


@dataclass(frozen=True, eq=False)
class Featurizer:
    """Learns scales from labelled and unlabelled rows alike, and keeps none of the rows but one, as its ``form``."""

    parser: Parser
    encoding: Encoding
    form: Form
    view: View | None = None

    @classmethod
    def fit_transform(
        cls,
        rows: Rows,
        columns: list[Column],
        observations: Sequence[Observations] = (),
        view: View | None = None,
        *,
        hidden: Sequence[str] = (),
        positions: Positions | None = None,
        predictions: Floats | None = None,
    ) -> tuple[Self, Points]:
        """Read the rows once, both to learn from them and to return them as points."""
        parser, parsed = Parser.fit(view(without_columns(rows, hidden)), []) if view else Parser.fit(rows, columns)
        labelled = np.flatnonzero(np.any([own.labelled for own in observations], axis=0))
        outputs = np.hstack([np.empty((len(labelled), 0)), *(own.take(labelled).as_outputs() for own in observations)])
        form = Form(take_rows(rows, labelled[:1] if len(labelled) else np.arange(1)), columns, hidden)
        featurizer = cls(parser, Encoding.fit(parsed, labelled, outputs), form, view)
        return featurizer, Points(
            Pool(rows, parsed, parser, featurizer.encoding, partial(form.of, from_files=False), positions, predictions)
        )

    @classmethod
    def fit(cls, rows: Rows, columns: list[Column]) -> Self:
        return cls.fit_transform(rows, columns)[0]

    def in_folder(self, folder: str) -> Self:
        """Return a featurizer for which the paths of images start from this folder."""
        columns, described = (with_folder(own, folder) for own in (self.parser.columns, self.parser.described))
        return replace(self, parser=replace(self.parser, columns=columns, described=described))

    def transform(
        self,
        rows: Rows,
        positions: Positions | None = None,
        predictions: Floats | None = None,
        from_files: bool = False,
    ) -> Points:
        """Rows ``from_files`` are a polars frame, which models get in the form that they were fitted on."""
        as_inputs = partial(self.form.of, from_files=from_files)
        seen = rows if self.form.has_names and not self.view else as_inputs(rows)
        parsed = self.parser.parse(self.view(seen) if self.view else seen)
        return Points(Pool(rows, parsed, self.parser, self.encoding, as_inputs, positions, predictions))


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
        encoder, described = _fit_encoder(column, sample, np.arange(len(sample))), sample.descriptions[column.name]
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
        keys = (parsed.typed[column.name] for column in parser.columns if column.kind == "category")
        categories = {own.name: Categories.fit(own, more_to_come=True) for own in keys}
        sample = parser.parse(rows[generator(0, "features").permutation(rows.height)[:_STREAM_SAMPLE_ROWS]])
        return cls(parser, categories, {column.name: StreamEncoder.fit(column, sample) for column in parser.described})

    def transform(self, rows: pl.DataFrame, positions: Positions | None = None) -> Points:
        return Points(Pool(rows, self.parser.parse(rows), self.parser, self._encode, pl.DataFrame, positions, None))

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
