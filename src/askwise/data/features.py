"""Whatever the user has as rows, as a narrow matrix of float32 features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions, Rows
from askwise.data.columns import Column, for_python
from askwise.data.encoding import Numbers, Table, hashed_text
from askwise.data.frames import as_frame, as_series, as_values
from askwise.data.reduction import MAX_WIDTH, Reduction
from askwise.data.rows import count_rows, take_rows

_SAMPLE_ROWS = 10_000
_VIEWED_ROWS = 2_000
_SAMPLE_VALUES = 10_000_000
_TEXT_DIMENSIONS = 2**16


class Features:
    """Learns the encoding from labelled and unlabelled rows alike, then applies it to any rows.

    ``outputs`` (labelled rows x outputs) serve only to keep the telling columns of a very wide matrix.
    ``columns`` settles the roles of a frame's columns, which are otherwise worked out here.
    ``view`` first turns the rows into others, such as a network's embeddings.
    """

    def __init__(
        self,
        rows: Rows,
        labelled: Mask,
        outputs: Floats,
        columns: list[Column] | None,
        own_model: bool,
        view: Callable[[Rows], Rows] | None = None,
    ) -> None:
        self._view: Callable[[Rows], Rows] | None = None
        if view is not None:
            rows, labelled = _sampled(rows, labelled)
            rows = view(rows)
        frame = as_frame(rows)
        self.columns = columns or ([] if frame is None else for_python(frame, labelled, own_model))
        self._used = [column for column in self.columns if column.kind]
        if frame is not None and not self._used:
            roles = listed(f"{column.name!r} ({column.role})" for column in self.columns) or "there are none"
            raise InputError(f"No column can serve as a feature: {roles}. Add columns that describe each row.")
        self._width: int | None = None
        self._is_text = frame is None and not sparse.issparse(rows) and as_values(rows).dtype.kind not in "biuf"
        rows = rows if frame is None else frame
        width = self.plain(take_rows(rows, np.arange(1))).shape[1]
        self._width = width

        size = _SAMPLE_ROWS if sparse.issparse(rows) else min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // width, 500))
        chosen = np.sort(generator(0, "features").permutation(count_rows(rows))[:size])
        sample = self.plain(take_rows(rows, chosen))
        self._steps: list[Callable[[Any], Any]] = []
        if not sparse.issparse(sample):
            texts = [column.name for column in self._used if column.kind == "text"]
            encoder = Table(sample, texts) if isinstance(sample, pl.DataFrame) else Numbers(sample)
            self._steps.append(encoder)
            self.sources: Positions = encoder.sources
        if sparse.issparse(sample) or len(self.sources) > MAX_WIDTH:
            labelled_rows = take_rows(rows, np.flatnonzero(labelled))
            reduction = Reduction(self.encode(sample), self(labelled_rows) if labelled.any() else None, outputs)
            self._steps.append(reduction)
            self.sources = reduction.sources
        self._view = view

    def __call__(self, rows: Rows) -> Floats:
        return self.encode(self.plain(rows))

    def encode(self, plain: Any) -> Floats:
        for step in self._steps:
            plain = step(plain)
        return plain  # type: ignore[no-any-return]

    def plain(self, rows: Rows) -> Any:
        """Return the feature columns, unscaled: a typed polars frame, a matrix or a sparse matrix."""
        rows = rows if self._view is None else self._view(rows)
        frame = as_frame(rows)
        if self._used:
            absent = [column.name for column in self._used if frame is None or column.name not in frame.columns]
            if frame is None or absent:
                raise InputError(f"These rows lack columns that the model was fitted on: {listed(map(repr, absent))}.")
            return pl.DataFrame([column.read(frame[column.name]) for column in self._used])
        if self._is_text:
            return hashed_text(as_series(np.fromiter(rows, dtype=object), "text"), _TEXT_DIMENSIONS)
        matrix = _as_matrix(rows if frame is None else frame.cast(pl.Float64, strict=False).to_numpy())
        if self._width not in (None, matrix.shape[1]) or matrix.shape[1] == 0:
            raise InputError(
                f"These rows have {matrix.shape[1]:,} columns, and the model needs {self._width or 'some'}."
            )
        return matrix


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
