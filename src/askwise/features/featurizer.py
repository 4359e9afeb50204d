"""Learning how to encode rows, and then encoding any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Rows
from askwise.data.columns import Column
from askwise.data.duplicates import row_hashes
from askwise.data.observations import Observations
from askwise.features.features import Block, Features, typical_distance
from askwise.features.forms import Form
from askwise.features.kinds.catalogue import kind_of
from askwise.features.kinds.kind import Encoder
from askwise.features.numbering import require_one_numbering
from askwise.features.ordinary import OrdinaryEncoder
from askwise.features.parser import Parsed, Parser, View
from askwise.features.points import Points, Pool
from askwise.io.frames import without_columns
from askwise.io.records import Storable
from askwise.io.rows import count_rows, take_rows

_SAMPLE_ROWS = 10_000
_SAMPLE_VALUES = 10_000_000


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
        encoders = {column.name: fit_encoder(column, parsed, chosen) for column in parsed.described}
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


def fit_encoder(column: Column, parsed: Parsed, chosen: Positions) -> Encoder:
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
        labelled = np.flatnonzero(np.any([own.labelled for own in observations], axis=0))
        outputs = np.hstack([np.empty((len(labelled), 0)), *(own.take(labelled).as_outputs() for own in observations)])
        labels = np.zeros(count_rows(rows), dtype=np.uint64)
        labels[labelled] = row_hashes(outputs) | np.uint64(1)
        seen, known = (view(without_columns(rows, hidden)), []) if view else (rows, columns)
        parser, parsed = Parser.fit(seen, known, labels)
        require_one_numbering(parsed, known, positions, rows=rows)
        form = Form(take_rows(rows, labelled[:1] if len(labelled) else np.arange(1)), columns, hidden)
        featurizer = cls(parser, Encoding.fit(parsed, labelled, outputs), form, view)
        as_inputs = partial(form.of, from_files=False)
        return featurizer, Points(Pool(rows, parsed, parser, featurizer.encoding, as_inputs, positions, predictions))

    @classmethod
    def fit(cls, rows: Rows, columns: list[Column]) -> Self:
        return cls.fit_transform(rows, columns)[0]

    def in_folder(self, folder: str) -> Self:
        return replace(self, parser=self.parser.in_folder(folder))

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
        parser = self.parser.with_points() if from_files else self.parser
        parsed = parser.parse(self.view(seen) if self.view else seen)
        require_one_numbering(parsed, parser.columns, positions, self.encoding.encoders)
        return Points(Pool(rows, parsed, self.parser, self.encoding, as_inputs, positions, predictions))
