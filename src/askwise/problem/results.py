"""Results that come back in a table: reading them, finding their rows, and merging them with what is known."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Positions
from askwise.data.columns import IDENTIFIER, Column
from askwise.io import cells
from askwise.io.decimals import with_plain_numbers
from askwise.io.headers import ROW_COLUMN, find_column
from askwise.io.reading import read_examples
from askwise.io.stores.store import Excerpt
from askwise.problem.opening import Spelling


@dataclass(frozen=True, eq=False)
class Returned:
    """A table of results, with its columns spelt as in the table that it is about."""

    typed: pl.DataFrame
    plain: pl.DataFrame  # with its numbers written plainly
    path: Path


def read_returned(
    source: Path | pl.DataFrame,
    table: pl.DataFrame,
    targets: Sequence[str],
    codes: Sequence[str],
    decimal: str | None,
    notes: list[str],
) -> Returned:
    """It must have a column for one of the ``targets``, if there are any."""
    path = source if isinstance(source, Path) else Path("The table")
    typed = read_examples(path, [*table.columns, ROW_COLUMN], notes) if isinstance(source, Path) else source
    typed = Spelling.like(table, path)(typed)
    if targets and not set(targets) & set(typed.columns):
        find_column(targets[0], typed.columns, str(path))
    return Returned(typed, with_plain_numbers(typed, codes, decimal), path)


def key_columns(columns: Sequence[Column]) -> list[str]:
    # Spreadsheets rewrite dates, and people add notes to the columns that are not features.
    return [
        column.name for column in columns if column.kind not in (None, "date", "embedding") or column.role == IDENTIFIER
    ]


def bound_sign(text: str | None) -> Literal["<", ">"] | None:
    """Say which kind of bound a number was typed as, if any."""
    sign = (text or "").lstrip()[:1]
    return "<" if sign in ("<", "≤") else ">" if sign in (">", "≥") else None


def result_key(text: str | None, number: float | None) -> str:
    """Return what two ways of typing one result share.

    >>> result_key("5.00", 5), result_key(">= 5", 5), result_key("High", None)
    ('5', '>5', 'high')
    """
    if number is not None and not math.isnan(number):
        return f"{bound_sign(text) or ''}{number:.9g}"  # a spreadsheet may drop the last digits
    return (text or "").casefold() if len(text or "") > 2 else text or ""


class Merge(NamedTuple):
    new: list[int]  # places among the results that were told
    replaces: bool  # whether those take the place of the held ones, or are replicates beside them


def merge(told: Sequence[str], held: Sequence[str], earlier: Sequence[str], is_correction: bool) -> Merge:
    """Merge the results told for one row and target with those that it has. Each is given as its ``result_key``.

    ``earlier`` are all that were told before, corrected ones too. Telling those again changes nothing.

    >>> merge(["7", "7", "9"], held=["7"], earlier=["7"], is_correction=False)
    Merge(new=[1, 2], replaces=False)
    """
    if is_correction and held:
        return Merge([], False) if Counter(told) == Counter(held) else Merge(list(range(len(told))), True)
    left, new = Counter(earlier), []
    for place, key in enumerate(told):
        left[key] -= 1
        new += [place] * (left[key] < 0)
    return Merge(new, False)


def fill_in(excerpt: Excerpt, returned: Returned, rows: Positions, targets: Sequence[str], notes: list[str]) -> Excerpt:
    """Write results into these rows of a table. It has one cell for a row's result, so every file is a correction."""
    typed, plain = excerpt.stored, excerpt.rows
    for name in (name for name in targets if name in returned.plain.columns):
        told, held = returned.plain[name], plain[name].gather(rows)
        # "n/a" may be a class, so it is written in, but never over a result.
        is_answered = (cells.stripped(told).fill_null("") != "") & (~cells.is_missing(told) | cells.is_missing(held))
        lines = np.flatnonzero(is_answered.to_numpy())
        notes += _corrections(told.gather(lines), held.gather(lines), excerpt.positions[rows[lines]], returned.path)
        lines = lines[np.unique(rows[lines], return_index=True)[1]]
        plain = _written(plain, rows[lines], told.gather(lines))
        typed = _written(typed, rows[lines], returned.typed[name].gather(lines))
    return Excerpt(excerpt.positions, typed, plain)


def _corrections(told: pl.Series, held: pl.Series, positions: Positions, path: Path) -> list[str]:
    by_row: dict[int, tuple[set[str], list[str]]] = {}
    for position, new, old, is_blank in zip(
        positions.tolist(), _keys(told), _keys(held), cells.is_missing(held), strict=True
    ):
        by_row.setdefault(position + 1, (set(), [] if is_blank else [old]))[0].add(new)
    if clashing := sorted(row for row, (new, _) in by_row.items() if len(new) > 1):
        raise InputError(
            f"{path} gives different values of {told.name!r} for data row {listed(clashing)} of the table. "
            "Keep one, or add the replicate to the table as a row of its own."
        )
    changed = [row for row, (new, old) in by_row.items() if merge(list(new), old, old, is_correction=True).replaces]
    return [f"{path} corrects {told.name!r} in data row {listed(changed)} of the table."] * bool(changed)


def _keys(values: pl.Series) -> list[str]:
    return list(map(result_key, cells.stripped(values), cells.numbers(values).tolist()))


def _written(table: pl.DataFrame, rows: Positions, results: pl.Series) -> pl.DataFrame:
    column = table[results.name]
    if column.dtype != results.dtype:
        column, results = column.cast(pl.String), results.cast(pl.String)
    return table.with_columns(column.clone().scatter(rows, results))
