"""Deciding what each column of a table is: a feature of some kind, an id, a leak or a constant."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import numpy as np
import polars as pl

from askwise.core.errors import InputError, require_choice
from askwise.core.types import Mask
from askwise.data.columns import CONSTANT, ID_NAME, IDENTIFIER, RESULT, Column, is_registry, with_folder
from askwise.data.measurements import is_known_word
from askwise.features.identifiers import LEAST_ID_ROWS, are_codes, is_identifier
from askwise.features.kinds.catalogue import KINDS, is_described, read_column, recognise
from askwise.features.kinds.date import are_day_numbers
from askwise.features.kinds.embedding import are_lists_of_numbers
from askwise.features.kinds.kind import Sample
from askwise.features.kinds.number import with_unit
from askwise.io import cells
from askwise.io.decimals import decimal_marks, require_decimal_mark
from askwise.io.headers import find_column, is_own

_UNREADABLE = "lists or binary data"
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
        for place, (old, values) in enumerate(zip(columns, frame, strict=True)):
            may_be_grid = old.role != RESULT and not (ID_NAME.search(old.name) or is_registry(old.name))
            if may_be_grid and (new := described(values, trusted=True)).kind == "number":
                columns[place] = new
    nothing_else = not any(column.kind for column in columns)
    for place, (column, values) in enumerate(zip(columns, frame, strict=True)):
        if column.role == CONSTANT and labelled.all():
            # The candidates are yet to come, and may differ in it.
            columns[place] = described(values, trusted=True)
        elif own_model:
            columns[place] = _beside_own_model(column, values, nothing_else)
    return [with_unit(column, frame[column.name]) for column in hints.apply(columns)]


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
    if values.dtype in (pl.Struct, pl.Binary, pl.Object):
        return Column(name, None, _UNREADABLE)
    missing = cells.is_missing(values).to_numpy()
    if missing.all():
        return Column(name, None, "empty")
    if not trusted and _is_result(values, missing, labelled):
        return Column(name, None, RESULT)
    if are_lists_of_numbers(values):
        return Column(name, "embedding", "embedding")
    kind = recognise(sample := Sample(values.filter(~missing), mark.replace("?", ".")))
    if values.dtype.is_nested() and kind in ("number", "category"):
        return Column(name, None, _UNREADABLE)
    kind = (
        "date"
        if kind not in ("date", "embedding") and not values.dtype.is_nested() and are_day_numbers(sample)
        else kind
    )
    column = Column(name, kind, kind, require_decimal_mark(values, mark) if kind == "number" else ".")
    # Numbers typed as "1" and "1.0" are one value, so distinct values are counted after reading.
    typed = read_column(column, values)
    if not trusted and typed.n_unique() == 1 and len(values) > 1:
        return Column(name, None, CONSTANT)
    if not (trusted or is_described(column)):
        if is_identifier(values, filled := typed.filter(~missing).drop_nulls(), total):
            return Column(name, None, IDENTIFIER)
        if are_codes(values, filled):
            return Column(name, "category", "category")
    if kind in ("number", "date") and len(odd := values.filter(typed.is_null().to_numpy() & ~missing)):
        return replace(column, role=f"{kind} (text such as {odd[0]!r}, in {len(odd):,} of its rows, read as missing)")
    return column


def _is_result(values: pl.Series, missing: Mask, labelled: Mask) -> bool:
    """Recognise what was recorded with the measurement, which a candidate cannot have yet."""
    if labelled.all() or not labelled.any():
        return False
    among_labelled, among_candidates = (~missing[labelled]).mean(), (~missing[~labelled]).mean()
    # A few candidates may be half done.
    if among_candidates == 0 or (among_labelled > 0.5 and among_candidates < min(0.1 * among_labelled, 0.05)):
        return True
    waiting = values.filter(~labelled & ~missing)
    if len(waiting) < LEAST_ID_ROWS or values.dtype.is_nested():
        return False
    usual = waiting.mode().head(1)
    return bool((waiting == usual[0]).to_numpy().mean() >= 0.9 and _is_placeholder(usual, values.filter(labelled)))


def _is_placeholder(usual: pl.Series, labelled: pl.Series) -> bool:
    """Candidates may hold a word such as TBD, a code such as -1, or the 0 that a formula makes of blanks."""
    if is_known_word(usual).all() and usual[0] not in labelled:
        return True
    measured, number = cells.numbers(labelled), cells.numbers(usual)[0]
    measured = measured[np.isfinite(measured) & (measured != 0)]
    if len(np.unique(measured)) < max(len(measured) / 2, 3) or len(measured) <= 0.8 * len(labelled):
        return False
    is_code = number in (-1, -9, -99, -999, -9_999, 999, 9_999) and not measured.min() <= number <= measured.max()
    return bool(np.isnan(number) or number == 0 or is_code)
