"""Deciding what each column of a table is: a feature of some kind, an id, a leak or a constant."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import numpy as np
import polars as pl

from askwise.core.errors import InputError, require_choice
from askwise.core.types import Mask
from askwise.data.columns import ID_NAME, IDENTIFIER, Column, with_folder
from askwise.features.kinds.catalogue import KINDS, is_described, read_column, recognise
from askwise.features.kinds.embedding import are_lists_of_numbers
from askwise.features.kinds.kind import Sample
from askwise.io import cells
from askwise.io.decimals import decimal_marks, require_decimal_mark
from askwise.io.headers import find_column, is_own

_CONSTANT, _UNREADABLE = "constant", "lists or binary data"
_LEAST_ID_ROWS = 8
_TEXT_LENGTH = 16


@dataclass(frozen=True)
class Hints:
    """What the user said of the columns."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    encoder: str | Mapping[str, str] | None = None  # for text, or for named columns
    folder: str = ""  # where image paths start from
    decimal: str | None = None
    are_features: bool = False  # the columns were named as features, so none is taken for an id

    def apply(self, columns: list[Column]) -> list[Column]:
        names = [column.name for column in columns]
        kinds = {find_column(name, names, "the features"): kind for name, kind in self.kinds.items()}
        for kind in kinds.values():
            require_choice("kind of column", kind, KINDS)
        columns = [Column(c.name, kinds[c.name], kinds[c.name], c.decimal) if c.name in kinds else c for c in columns]
        if isinstance(self.encoder, str):
            kind = "text" if any(column.kind == "text" for column in columns) else "image"
            encoders = {column.name: self.encoder for column in columns if column.kind == kind}
        else:
            encoders = {find_column(name, names, "the features"): model for name, model in (self.encoder or {}).items()}
        if self.encoder and (
            not encoders or any(c.kind not in ("text", "image") for c in columns if c.name in encoders)
        ):
            raise InputError("An encoder is for a column of text or of image paths. Name one with --kind COLUMN=text.")
        return with_folder((replace(column, encoder=encoders.get(column.name)) for column in columns), self.folder)


def describe_columns(
    frame: pl.DataFrame, labelled: Mask, hints: Hints | None = None, total: int = 0, own_model: bool = False
) -> list[Column]:
    """Give each column a role. If the frame is a sample, ``total`` says of how many rows.

    With ``own_model``, the user's model reads the columns for itself, so askwise makes do with what it can read.
    """
    hints = hints or Hints()
    marks = decimal_marks(frame, hints.decimal)

    def described(values: pl.Series, trusted: bool) -> Column:
        return _describe(values, labelled, marks.get(values.name, "."), trusted, total)

    columns = [described(values, hints.are_features) for values in frame]
    if not any(column.kind for column in columns):
        # A lone column that counts 1, 2, 3 is a grid of settings.
        again = (described(values, trusted=True) for values in frame)
        columns = [
            new if new.kind == "number" and not ID_NAME.search(new.name) else old
            for old, new in zip(columns, again, strict=True)
        ]
    nothing_else = not any(column.kind for column in columns)
    for place, (column, values) in enumerate(zip(columns, frame, strict=True)):
        if column.role == _CONSTANT and labelled.all():
            # The candidates are yet to come, and may differ in it.
            columns[place] = described(values, trusted=True)
        elif own_model:
            columns[place] = _beside_own_model(column, values, nothing_else)
    return hints.apply(columns)


def _beside_own_model(column: Column, values: pl.Series, nothing_else: bool) -> Column:
    if column.role == IDENTIFIER and values.dtype == pl.String:
        is_long = values.str.len_chars().fill_null(0).to_numpy().mean() >= _TEXT_LENGTH
        if nothing_else or (is_long and not ID_NAME.search(column.name)):
            return Column(column.name, "text", "text")
    elif column.kind and (needs := KINDS[column.kind].needs) and find_spec(needs.library) is None:
        return Column(column.name, "text", f"text (askwise[{needs.extra}] would read it as {column.kind})")
    return column


def _describe(values: pl.Series, labelled: Mask, mark: str, trusted: bool, total: int) -> Column:
    name = values.name
    if is_own(name):
        return Column(name, None, "written by askwise")
    if are_lists_of_numbers(values):
        return Column(name, "embedding", "embedding")
    if values.dtype in (pl.Struct, pl.Binary, pl.Object):
        return Column(name, None, _UNREADABLE)
    missing = cells.is_missing(values).to_numpy()
    if missing.all():
        return Column(name, None, "empty")
    if not trusted and _is_result(missing, labelled):
        return Column(name, None, "filled only where the target is")
    kind = recognise(Sample(values.filter(~missing), mark.replace("?", ".")))
    if values.dtype.is_nested() and kind in ("number", "category"):
        return Column(name, None, _UNREADABLE)
    column = Column(name, kind, kind, require_decimal_mark(values, mark) if kind == "number" else ".")
    # Numbers typed as "1" and "1.0" are one value, so distinct values are counted after reading.
    typed = read_column(column, values)
    if not trusted and typed.n_unique() == 1 and len(values) > 1:
        return Column(name, None, _CONSTANT)
    if not (trusted or is_described(column)) and _is_identifier(values, typed.filter(~missing).drop_nulls(), total):
        return Column(name, None, IDENTIFIER)
    if kind == "number" and len(odd := values.filter(typed.is_null().to_numpy() & ~missing)):
        return replace(column, role=f"number (text such as {odd[0]!r}, in {len(odd):,} of its rows, read as missing)")
    return column


def _is_result(missing: Mask, labelled: Mask) -> bool:
    """Recognise what was recorded with the measurement, which a candidate cannot have yet."""
    if labelled.all() or not labelled.any():
        return False
    among_labelled, among_candidates = (~missing[labelled]).mean(), (~missing[~labelled]).mean()
    return bool(among_candidates == 0 or (among_labelled > 0.8 and among_candidates < 0.05))


def _is_identifier(values: pl.Series, typed: pl.Series, total: int) -> bool:
    """``typed`` holds the filled cells, as they were read."""
    named_so, distinct, filled = bool(ID_NAME.search(values.name.strip())), typed.n_unique(), len(typed)
    if filled < len(values) / 2:
        return False
    if typed.dtype == pl.String:
        return distinct > filled / 2 if named_so else distinct > 0.9 * filled and filled >= _LEAST_ID_ROWS
    numbers = typed.to_numpy()
    if not typed.dtype.is_float() or not np.isfinite(numbers).all() or np.any(numbers % 1):
        return False
    if named_so:
        return distinct > min(0.9 * filled, 100)
    if distinct < filled or filled < _LEAST_ID_ROWS or _has_points(values):
        return False
    # Row numbers, perhaps shuffled or with a few rows deleted; or codes such as 007.
    lowest = 2 + 10 * total / filled
    counts_rows = np.ptp(numbers) < 1.2 * max(filled, total) and (
        numbers.min() <= lowest or np.all(np.diff(numbers) > 0)
    )
    return bool(counts_rows or (values.dtype == pl.String and values.str.contains(r"^\s*0\d").any()))


def _has_points(values: pl.Series) -> bool:
    """Recognise floats, and text such as 3.0 that was written from them."""
    return values.dtype.is_float() or (values.dtype == pl.String and values.str.contains(r"\d\.\d").all())
