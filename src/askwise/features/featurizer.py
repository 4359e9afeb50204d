"""Whatever the user has as rows, as points: a narrow matrix of float32 features, and blocks for the wider kinds."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.columns import RICH_KINDS, Column, Hints, for_python
from askwise.features.encoding import Numbers, Table, hashed_text
from askwise.features.forms import Form
from askwise.features.kinds.encoders import Encoder, make_encoder, typical_distance
from askwise.features.points import Block, Points
from askwise.features.reduction import MAX_WIDTH, Reduction
from askwise.io.cells import is_missing
from askwise.io.frames import as_frame, as_values, is_absent
from askwise.io.rows import count_rows, take_rows

_SAMPLE_ROWS = 10_000
_VIEWED_ROWS = 2_000
_SAMPLE_VALUES = 10_000_000
_TEXT_DIMENSIONS = 2**16
# The name of the column that a plain list of strings stands for.
LONE_COLUMN = "X"


def columns_of(rows: Rows, labelled: Mask, own_model: bool, hints: Hints, total: int = 0) -> list[Column]:
    """Describe a frame's columns, or a list of strings of a known kind; other rows have none."""
    if (frame := as_frame(rows)) is not None:
        return for_python(frame, labelled, own_model, hints, total)
    if _are_strings(rows) and any(isinstance(row, str) for row in rows):
        (column,) = for_python(_as_lone_column(rows), labelled, own_model, hints)
        return [column] if column.kind in RICH_KINDS else []
    return []


class Featurizer:
    """Learns the encoding from labelled and unlabelled rows alike, then applies it to any rows.

    ``outputs`` (labelled rows x outputs) serve only to keep the telling columns of a very wide matrix.
    ``view`` first turns the rows into others, such as a network's embeddings.
    """

    def __init__(
        self,
        rows: Rows,
        labelled: Mask,
        outputs: Floats,
        columns: list[Column],
        view: Callable[[Rows], Rows] | None = None,
    ) -> None:
        self._view: Callable[[Rows], Rows] | None = None
        self._form, self._converts = Form(rows, [column.kind for column in columns]), False
        if view is not None:
            rows, labelled = _sampled(rows, labelled)
            rows, columns = view(rows), []
        frame, self.columns = as_frame(rows), columns
        self._used = [column for column in self.columns if column.kind]
        if frame is not None and not self._used:
            roles = listed(f"{column.name!r} ({column.role})" for column in self.columns) or "there are none"
            raise InputError(f"No column can serve as a feature: {roles}. Add columns that describe each row.")
        self._width: int | None = None
        self._is_text = frame is None and _are_strings(rows)
        rows = rows if frame is None else frame
        self._width = width = self.plain(take_rows(rows, np.arange(1))).shape[1]

        size = _SAMPLE_ROWS if sparse.issparse(rows) else min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // width, 500))
        chosen = generator(0, "features").permutation(count_rows(rows))[:size]
        self.encoders: dict[str, Encoder] = {}
        self._optional: list[str] = []
        if rich := [column for column in self._used if column.kind in RICH_KINDS]:
            everything = self.plain(rows)
            self.encoders = {
                c.name: make_encoder(c, everything[c.name], everything[c.name].gather(chosen)) for c in rich
            }
            if len(self._used) > 1:
                # Many blanks beside other columns mean "none", as of an additive, and are no mistake.
                self._optional = [c.name for c in rich if is_missing(everything[c.name]).to_numpy().mean() > 0.02]
        self._steps: list[Callable[[Any], Any]] = []
        self.sources: Positions = np.zeros(0, dtype=np.intp)
        if len(rich) < width:
            self._learn_ordinary(
                self.plain(take_rows(rows, np.sort(chosen))), take_rows(rows, np.flatnonzero(labelled)), outputs
            )
        for encoder in self.encoders.values():
            self.sources = np.append(self.sources, self.sources.max(initial=-1) + 1 + encoder.sources)
        self._view = view

    def _learn_ordinary(self, sample: Any, labelled_rows: Rows, outputs: Floats) -> None:
        if not sparse.issparse(sample):
            encoder = Table(sample.drop(self.encoders)) if isinstance(sample, pl.DataFrame) else Numbers(sample)
            self._steps.append(encoder)
            self.sources = encoder.sources
        if sparse.issparse(sample) or len(self.sources) > MAX_WIDTH:
            known = self._ordinary(self.plain(labelled_rows)) if count_rows(labelled_rows) else None
            reduction = Reduction(self._ordinary(sample), known, outputs)
            self._steps.append(reduction)
            self.sources = reduction.sources
        self._distance = typical_distance(self._ordinary(sample)) if self.encoders else 1.0

    def encode(self, plain: Any) -> Points:
        if not self.encoders:
            return Points(self._ordinary(plain))
        parts = [encoder(plain[name]) for name, encoder in self.encoders.items()]
        if self._steps:
            X = self._ordinary(plain)
            parts.insert(0, Points(X, (Block("", "the other columns", X / np.float32(self._distance)),)))
        return Points(np.hstack([part.X for part in parts]), tuple(block for part in parts for block in part.blocks))

    def for_files(self) -> "Featurizer":
        """Return features that take the frames read from files, whatever form the model's rows had."""
        features = copy.copy(self)
        features._converts = True
        return features

    def as_inputs(self, rows: Rows) -> Rows:
        return self._form.of(rows) if self._converts else rows

    @contextmanager
    def briefly(self, uses_cache: bool) -> Iterator[None]:
        """Keep no description of the molecules, texts or images that are met inside the block."""
        with ExitStack() as stack:
            for described in filter(None, (encoder.described for encoder in self.encoders.values())):
                stack.enter_context(described.briefly(uses_cache))
            yield

    def identities(self, plain: Any) -> dict[str, Values]:
        """For each column of a wider kind, a number per row that is zero where its cell cannot be read."""
        found = {name: encoder.identities(plain[name]) for name, encoder in self.encoders.items()}
        return found | {name: found[name] + is_missing(plain[name]).to_numpy() for name in self._optional}

    def plain(self, rows: Rows) -> Any:
        """Return the feature columns, unscaled: a typed polars frame, a matrix or a sparse matrix."""
        rows = rows if self._form.has_names and self._view is None else self.as_inputs(rows)
        rows = rows if self._view is None else self._view(rows)
        frame = as_frame(rows)
        if self._used:
            if frame is None and len(self._used) == 1 and _are_strings(rows):
                frame = _as_lone_column(rows).rename({LONE_COLUMN: self._used[0].name})
            absent = [column.name for column in self._used if frame is None or column.name not in frame.columns]
            if frame is None or absent:
                raise InputError(f"These rows lack columns that the model was fitted on: {listed(map(repr, absent))}.")
            return pl.DataFrame([column.read(frame[column.name]) for column in self._used])
        if self._is_text:
            return hashed_text(_as_lone_column(rows).to_series(), _TEXT_DIMENSIONS)
        matrix = _as_matrix(rows if frame is None else frame.cast(pl.Float64, strict=False).to_numpy())
        if self._width not in (None, matrix.shape[1]) or matrix.shape[1] == 0:
            raise InputError(
                f"These rows have {matrix.shape[1]:,} columns, and the model needs {self._width or 'some'}."
            )
        return matrix

    def _ordinary(self, plain: Any) -> Floats:
        plain = plain.drop(self.encoders) if self.encoders else plain
        for step in self._steps:
            plain = step(plain)
        return plain  # type: ignore[no-any-return]


def _are_strings(rows: Rows) -> bool:
    return not sparse.issparse(rows) and as_values(rows).dtype.kind not in "biuf"


def _as_lone_column(rows: Rows) -> pl.DataFrame:
    return pl.DataFrame({LONE_COLUMN: [None if is_absent(row) else str(row) for row in rows]}, {LONE_COLUMN: pl.String})


def _sampled(rows: Rows, labelled: Mask) -> tuple[Rows, Mask]:
    """Keep the labelled rows, and enough of the others to learn scales from."""
    kept = labelled | (generator(0, "view").random(len(labelled)) * len(labelled) < _VIEWED_ROWS)
    return take_rows(rows, np.flatnonzero(kept)), labelled[kept]


def _as_matrix(rows: Rows) -> Any:
    if sparse.issparse(rows):
        matrix = sparse.csr_array(rows, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        np.nan_to_num(matrix.data, copy=False, posinf=0, neginf=0)
        return matrix if matrix.shape[1] > MAX_WIDTH else matrix.toarray()
    values = as_values(rows)
    if values.dtype.kind not in "biuf":
        raise InputError("These rows must hold only numbers, as did those that the model was fitted on.")
    return values.reshape(len(values), int(np.prod(values.shape[1:])))
