"""From whatever the user has as rows to typed columns or a matrix, with the descriptions of molecules and the like."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.types import Positions, Rows, Values
from askwise.data.columns import Column, with_folder
from askwise.features.descriptions import Descriptions
from askwise.features.kinds.catalogue import is_described, kind_of, read_column
from askwise.features.reduction import MAX_WIDTH
from askwise.io import cells
from askwise.io.frames import as_frame, as_values, is_absent
from askwise.io.records import Storable
from askwise.io.rows import count_rows, take_rows

_TEXT_DIMENSIONS = 2**16
# Many blanks beside other columns mean "none", as of an additive, and are no mistake.
_OPTIONAL_SHARE = 0.02
# The name of the column that a plain list of strings stands for.
LONE_COLUMN = "X"

# Turns rows into others by which they are better compared, such as a network's embeddings.
View: TypeAlias = Callable[[Rows], Rows]


@dataclass(eq=False)
class Parsed:
    typed: Any  # the feature columns, unscaled: a polars frame, a matrix or a sparse matrix
    described: list[Column]
    _descriptions: dict[str, Descriptions] | None = None

    def __len__(self) -> int:
        return count_rows(self.typed)

    @property
    def ordinary(self) -> Any:
        return self.typed.drop(column.name for column in self.described) if self.described else self.typed

    @property
    def descriptions(self) -> dict[str, Descriptions]:
        """They are worked out when first needed, and for all the rows at once, which is fastest."""
        if self._descriptions is None:
            describers = ((column, kind_of(column).describe) for column in self.described)
            self._descriptions = {c.name: describe(self.typed[c.name], c) for c, describe in describers if describe}
        return self._descriptions

    def take(self, rows: Positions, compact: bool = False) -> "Parsed":
        taken = {name: own[rows].compact() if compact else own[rows] for name, own in self.descriptions.items()}
        return Parsed(take_rows(self.typed, rows), self.described, taken)


@dataclass(frozen=True, eq=False)
class Parser(Storable):
    """Holds later rows to the columns, or the width, of the first."""

    columns: list[Column]  # those that are features; none for a matrix
    is_text: bool  # a list of strings of no known kind
    described: list[Column]  # those of them that hold molecules, texts or the like
    width: int | None = None
    optional: list[str] = field(default_factory=list)  # described columns in which a blank is no fault

    @classmethod
    def fit(cls, rows: Rows, columns: list[Column], labels: Values | None = None) -> tuple[Self, Parsed]:
        """``labels`` are as ``Kind.settle`` takes them."""
        used, frame = [column for column in columns if column.kind], as_frame(rows)
        if frame is not None and not used:
            roles = listed(f"{column.name!r} ({column.role})" for column in columns) or "there are none"
            raise InputError(f"No column can serve as a feature: {roles}. Add columns that describe each row.")
        parser = cls(used, frame is None and are_strings(rows), [])
        typed = parser.parse(rows if frame is None else frame).typed
        used = [_settled(column, typed[column.name], labels) for column in used]
        parser = replace(parser, columns=used, described=list(filter(is_described, used)))
        parsed = Parsed(typed, parser.described)
        # As with ordinary columns, their contents decide their order. The most varied comes first.
        parser.described.sort(
            key=lambda own: (-(texts := parsed.typed[own.name]).n_unique(), str(texts[:50].to_list()))
        )
        blanks = {c.name: cells.is_missing(parsed.typed[c.name]).to_numpy().mean() for c in parsed.described}
        optional = [name for name, blank in blanks.items() if blank > _OPTIONAL_SHARE and len(used) > 1]
        return replace(parser, width=parsed.typed.shape[1], optional=optional), parsed

    def in_folder(self, folder: str) -> Self:
        """Return a parser for which the paths of images start from this folder."""
        return replace(self, columns=with_folder(self.columns, folder), described=with_folder(self.described, folder))

    def with_points(self) -> Self:
        """Return a parser for rows from files, whose numbers have been written with decimal points."""
        return replace(self, columns=[replace(own, decimal=".") if own.decimal != "." else own for own in self.columns])

    def parse(self, rows: Rows) -> Parsed:
        return Parsed(self._frame(rows) if self.columns else self._matrix(rows), self.described)

    def identities(self, parsed: Parsed) -> dict[str, Values]:
        """For each described column, a number per row that is zero where its cell cannot be read."""
        found = {name: own.get("identities") for name, own in parsed.descriptions.items()}
        return found | {name: found[name] + cells.is_missing(parsed.typed[name]).to_numpy() for name in self.optional}

    def _frame(self, rows: Rows) -> pl.DataFrame:
        frame = as_frame(rows)
        if frame is None and len(self.columns) == 1 and are_strings(rows):
            frame = as_lone_column(rows).rename({LONE_COLUMN: self.columns[0].name})
        absent = [column.name for column in self.columns if frame is None or column.name not in frame.columns]
        if frame is None or absent:
            raise InputError(f"These rows lack columns that the model was fitted on: {listed(map(repr, absent))}.")
        return pl.DataFrame([read_column(column, frame[column.name]) for column in self.columns])

    def _matrix(self, rows: Rows) -> Any:
        if self.is_text:
            return _hashed_text(as_lone_column(rows).to_series(), _TEXT_DIMENSIONS)
        frame = as_frame(rows)
        matrix = _as_matrix(rows if frame is None else frame.cast(pl.Float64, strict=False).to_numpy())
        if self.width not in (None, matrix.shape[1]) or matrix.shape[1] == 0:
            raise InputError(
                f"These rows have {matrix.shape[1]:,} columns, and the model needs {self.width or 'some'}."
            )
        return matrix


def _settled(column: Column, values: pl.Series, labels: Values | None) -> Column:
    settle = kind_of(column).settle
    return replace(column, kind=settle(values, labels)) if settle else column


def are_strings(rows: Rows) -> bool:
    return not sparse.issparse(rows) and as_values(rows).dtype.kind not in "biuf"


def as_lone_column(rows: Rows) -> pl.DataFrame:
    return pl.DataFrame({LONE_COLUMN: [None if is_absent(row) else str(row) for row in rows]}, {LONE_COLUMN: pl.String})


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


def _hashed_text(text: pl.Series, width: int) -> Any:
    """Return a sparse matrix of counts of short runs of characters, with rows of length one."""
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), n_features=width, lowercase=False)
    return sparse.csr_array(hasher.transform(text.fill_null("")) if len(text) else (0, width), dtype=np.float32)
