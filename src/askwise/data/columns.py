"""Deciding what each column of a table is, and turning the useful ones into plain typed columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from askwise.core.errors import InputError, require_choice
from askwise.core.types import Mask
from askwise.features.kinds.recognition import recognise
from askwise.io import cells
from askwise.io.decimals import decimal_marks, require_decimal_mark
from askwise.io.headers import find_column, is_own

IDENTIFIER = "identifier"
RICH_KINDS = ("smiles", "sequence", "mutations", "text", "image", "embedding")
KINDS = ("number", "category", "date", *RICH_KINDS)

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx|row|no|nr|barcode|serial)[\W_]*$|^unnamed|^#$)|[a-z]I[Dd]$")
_ASIDE_NAME = re.compile(r"(?i)(^|[\W_])(names?|iupac|notes?|remarks?|synonyms?)$")
_LIBRARIES = {"smiles": ("rdkit", "chem"), "image": ("transformers", "embed")}
_CONSTANT = "constant"
_LEAST_ID_ROWS = 8
_TEXT_LENGTH = 16
_NUMERIC_SHARE = 0.7
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Column:
    name: str
    kind: str | None  # None if it is not a feature
    role: str  # what became of it, in words
    decimal: str = "."
    encoder: str | None = None  # a pretrained model
    folder: str = ""  # where image paths start from

    def read(self, values: pl.Series) -> pl.Series:
        """Return floats, category keys, text, lists or timestamps."""
        if self.kind == "number":
            return pl.Series(self.name, cells.numbers(values, self.decimal)).fill_nan(None)
        if self.kind == "category":
            return cells.category_keys(values)
        if self.kind == "embedding":
            if not values.dtype.is_nested():
                values = values.cast(pl.String).str.extract_all(r"[^\[\](),;\s]+")
            return values.cast(pl.List(pl.Float32), strict=False)
        if self.kind in RICH_KINDS:
            text = cells.stripped(values).fill_null("")
            return (
                pl.Series(self.name, [str(Path(self.folder, path)) for path in text], pl.String)
                if self.kind == "image"
                else text
            )
        moments = cells.dates(values)
        if moments is None and not cells.is_missing(values).all():
            raise InputError(f"Column {self.name!r} held dates in the labelled table, but not here.")
        return values.clear(len(values)).cast(pl.Datetime("us")) if moments is None else moments


@dataclass(frozen=True)
class Hints:
    """What the user said of the kinds of columns."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    encoder: str | Mapping[str, str] | None = None  # for text, or for named columns
    folder: str = ""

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
        return [
            replace(column, encoder=encoders.get(column.name), folder=self.folder * (column.kind == "image"))
            for column in columns
        ]


def describe_columns(frame: pl.DataFrame, labelled: Mask, trusted: bool = False, total: int = 0) -> list[Column]:
    """Give each column a role. ``trusted`` columns were named as features, so none is taken for an id.

    If the frame is a sample, ``total`` says of how many rows.
    """
    marks = decimal_marks(frame)
    columns = [_describe(values, labelled, marks.get(values.name, "."), trusted, total) for values in frame]
    if not trusted and not any(column.kind for column in columns):
        # A lone column that counts 1, 2, 3 is a grid of settings.
        again = describe_columns(frame, labelled, trusted=True)
        return [
            new if new.kind == "number" and not _ID_NAME.search(new.name) else old
            for old, new in zip(columns, again, strict=True)
        ]
    return columns


def for_python(frame: pl.DataFrame, labelled: Mask, own_model: bool, hints: Hints, total: int = 0) -> list[Column]:
    """Describe a frame whose rows may not be all, and which the user's own model may read for itself."""
    columns = describe_columns(frame, labelled, total=total)
    nothing_else = not any(column.kind for column in columns)
    for place, (column, values) in enumerate(zip(columns, frame, strict=True)):
        if column.role == _CONSTANT and labelled.all():
            # The candidates are yet to come, and may differ in it.
            columns[place] = _describe(values, labelled, ".", trusted=True)
        elif own_model and column.role == IDENTIFIER and values.dtype == pl.String:
            is_long = values.str.len_chars().fill_null(0).to_numpy().mean() >= _TEXT_LENGTH
            if nothing_else or (is_long and not _ID_NAME.search(column.name)):
                columns[place] = Column(column.name, "text", "text")
        elif own_model and (library := _LIBRARIES.get(column.kind or "")) and find_spec(library[0]) is None:
            columns[place] = Column(column.name, "text", f"text (askwise[{library[1]}] would read it as {column.kind})")
    return hints.apply(columns)


def _describe(values: pl.Series, labelled: Mask, mark: str, trusted: bool, total: int = 0) -> Column:
    name = values.name
    if is_own(name):
        return Column(name, None, "written by askwise")
    if isinstance(values.dtype, pl.List | pl.Array) and values.dtype.inner.is_numeric() and _is_regular(values):
        return Column(name, "embedding", "embedding")
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
        return Column(name, None, "lists or binary data")
    missing = cells.is_missing(values).to_numpy()
    if missing.all():
        return Column(name, None, "empty")
    if not trusted and _is_result(missing, labelled):
        return Column(name, None, "filled only where the target is")

    column = _typed(values, missing, mark)
    # Numbers typed as "1" and "1.0" are one value, so distinct values are counted after reading.
    typed = column.read(values)
    if not trusted and typed.n_unique() == 1 and len(values) > 1:
        return Column(name, None, _CONSTANT)
    if (
        column.kind not in RICH_KINDS
        and not trusted
        and _is_identifier(values, typed.filter(~missing).drop_nulls(), total)
    ):
        return Column(name, None, IDENTIFIER)
    return column


def _is_regular(lists: pl.Series) -> bool:
    lengths = (lists.list if lists.dtype == pl.List else lists.arr).len().drop_nulls().to_numpy()
    return bool(len(lengths) and np.bincount(lengths).max() > 0.9 * len(lengths))


def _is_result(missing: Mask, labelled: Mask) -> bool:
    """Recognise what was recorded with the measurement, which a candidate cannot have yet."""
    if labelled.all() or not labelled.any():
        return False
    among_labelled, among_candidates = (~missing[labelled]).mean(), (~missing[~labelled]).mean()
    return bool(among_candidates == 0 or (among_labelled > 0.8 and among_candidates < 0.05))


def _typed(values: pl.Series, missing: Mask, mark: str) -> Column:
    name = values.name
    if values.dtype in (pl.Date, pl.Datetime):
        return Column(name, "date", "date")
    if values.dtype != pl.String:
        return Column(name, "number", "number")
    filled = values.filter(~missing)
    sample = filled.gather_every(len(filled) // _SAMPLE_ROWS + 1)
    decimal = mark.replace("?", ".")
    if np.mean(~np.isnan(cells.numbers(sample, decimal))) >= _NUMERIC_SHARE:
        odd = filled.filter(np.isnan(cells.numbers(filled, decimal)))
        role = (
            f"number (text such as {odd[0]!r}, in {len(odd):,} of its rows, read as missing)" if len(odd) else "number"
        )
        return Column(name, "number", role, require_decimal_mark(values, mark))
    if cells.dates(values) is not None:
        return Column(name, "date", "date")
    kind = recognise(filled)
    # Names and notes are not worth reading unless the user says so.
    kind = (
        "category" if kind is None or (kind == "text" and (_ID_NAME.search(name) or _ASIDE_NAME.search(name))) else kind
    )
    return Column(name, kind, kind)


def _is_identifier(values: pl.Series, typed: pl.Series, total: int) -> bool:
    """``typed`` holds the filled cells, as they were read."""
    named_so, distinct, filled = bool(_ID_NAME.search(values.name.strip())), typed.n_unique(), len(typed)
    if filled < len(values) / 2:
        return False
    if typed.dtype == pl.String:
        return distinct > filled / 2 if named_so else distinct > 0.9 * filled and filled >= _LEAST_ID_ROWS
    numbers = typed.to_numpy()
    if not typed.dtype.is_float() or not np.isfinite(numbers).all() or np.any(numbers % 1):
        return False
    if named_so:
        return distinct > min(0.9 * filled, 100)
    if distinct < filled or filled < _LEAST_ID_ROWS or values.dtype.is_float():
        return False
    # Row numbers, perhaps shuffled or with a few rows deleted; or codes such as 007.
    lowest = 2 + 10 * total / filled
    counts_rows = np.ptp(numbers) < 1.2 * max(filled, total) and (
        numbers.min() <= lowest or np.all(np.diff(numbers) > 0)
    )
    return bool(counts_rows or (values.dtype == pl.String and values.str.contains(r"^\s*0\d").any()))
