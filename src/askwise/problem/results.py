"""Results that come back in a table: reading them, finding their rows, and merging them with what is known."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.types import Mask, Positions
from askwise.data.columns import CONSTANT, IDENTIFIER, Column
from askwise.data.matching import Matcher
from askwise.data.measurements import WITHDRAWN, Glossary, is_untested, matches
from askwise.data.out_of_line import require_in_line
from askwise.data.qualifiers import Qualifiers, find_qualifiers
from askwise.io import cells
from askwise.io.decimals import with_plain_numbers
from askwise.io.headers import ROW_COLUMN, Sheets, find_column, is_own, similar_name
from askwise.io.quantities import ABOVE, BELOW
from askwise.io.reading import SHEET_COLUMN, is_workbook, read_examples
from askwise.io.stores.store import Excerpt
from askwise.problem.opening import Spelling


@dataclass(frozen=True, eq=False)
class Returned:
    """A table of results, with its columns spelt as in the table that it is about."""

    typed: pl.DataFrame
    plain: pl.DataFrame  # with its numbers written plainly
    path: Path

    def as_results(self, table: pl.DataFrame, targets: Sequence[str]) -> "Returned":
        """Check that it has a target, and no other under a slightly different name."""
        if not set(targets) & set(self.typed.columns):
            find_column(targets[0], self.typed.columns, str(self.path))
        unknown = [name for name in self.typed.columns if name not in table and not is_own(name)]
        for target in (name for name in targets if name not in self.typed):
            if near := similar_name(target, unknown):
                raise InputError(
                    f"{self.path} has no column {target!r}, but has {near!r}. Rename it, or add an empty column "
                    f"{target!r}."
                )
        # The names of its own sheets say nothing of the table's rows.
        if (
            SHEET_COLUMN in table
            and SHEET_COLUMN in self.typed
            and not set(self.typed[SHEET_COLUMN]) & set(table[SHEET_COLUMN])
        ):
            return Returned(self.typed.drop(SHEET_COLUMN), self.plain.drop(SHEET_COLUMN), self.path)
        return self


def read_returned(
    source: Path | pl.DataFrame,
    table: pl.DataFrame,
    targets: Sequence[str],
    codes: Sequence[str],
    qualifiers: Qualifiers,
    decimal: str | None,
    sheets: Sheets,
    notes: list[str],
) -> Returned:
    """A column of signs or units, the table's or the file's own, is written into its target's cells."""
    path = source if isinstance(source, Path) else Path("The table")
    typed = (
        read_examples(path, [*table.columns, ROW_COLUMN], notes, sheets, targets)
        if isinstance(source, Path)
        else source
    )
    typed = Spelling.like(table, path)(typed)
    qualifiers = qualifiers.beside(find_qualifiers(typed, targets), typed.columns)
    plain = with_plain_numbers(typed, codes, decimal, is_workbook(path))
    return Returned(qualifiers.applied(typed), qualifiers.applied(plain), path)


def has_text(results: pl.DataFrame, targets: Sequence[str]) -> Mask:
    """Find the lines in which anything was typed for one of the targets."""
    filled = [(cells.stripped(results[name]).fill_null("") != "").to_numpy() for name in targets if name in results]
    return np.asarray(np.any([np.zeros(results.height, dtype=bool), *filled], axis=0))


def are_untested(results: pl.DataFrame, targets: Sequence[str], glossary: Glossary) -> Mask:
    """Find the lines that say that a run was not made, and await no result."""
    columns = [glossary.translated(cells.stripped(results[name])) for name in targets if name in results]
    return np.asarray(
        np.any([np.zeros(results.height, dtype=bool), *map(is_untested, columns)], axis=0)
        & ~np.any(list(map(cells.is_missing, columns)), axis=0)
    )


def key_columns(columns: Sequence[Column]) -> list[str]:
    """Return the columns that say which row a line is about. A constant is one, since a file may show another value."""
    # Spreadsheets rewrite dates, and people add notes to the other columns.
    return [c.name for c in columns if c.kind not in (None, "date", "embedding") or c.role in (IDENTIFIER, CONSTANT)]


def name_columns(columns: Sequence[Column]) -> list[str]:
    """Return the columns whose cells are names, even where they look like numbers."""
    return [column.name for column in columns if column.role in (IDENTIFIER, "group")]


def bound_sign(text: str | None) -> Literal["<", ">"] | None:
    """Say which kind of bound a number was typed as, if any."""
    return "<" if re.match(rf"\s*({BELOW})", text or "") else ">" if re.match(rf"\s*({ABOVE})", text or "") else None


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

    ``earlier`` are all that were told before, corrected ones too. Only a correction can bring one of those back.

    >>> merge(["7", "7", "9"], held=["7"], earlier=["7"], is_correction=False)
    Merge(new=[1, 2], replaces=False)
    """
    if is_correction:
        return Merge([], False) if Counter(told) == Counter(held) else Merge(list(range(len(told))), bool(held))
    left, new = Counter(earlier), []
    for place, key in enumerate(told):
        left[key] -= 1
        new += [place] * (left[key] < 0)
    return Merge(new, False)


def fill_in(
    excerpt: Excerpt, returned: Returned, matcher: Matcher, targets: Sequence[str], reading: Reading, notes: list[str]
) -> tuple[Excerpt, Positions]:
    """Write results into a table, and say which rows were run or are running.

    A table has one cell for a row's result, so every file is a correction.
    """
    typed, plain, glossary = excerpt.stored, excerpt.rows, Glossary(means=reading.means)
    rows = matcher.positions(returned.plain, returned.path, reading.confirm)
    is_filled = has_text(returned.plain, targets)
    if edits := {line: own for line, own in matcher.differences(returned.plain, rows).items() if is_filled[line]}:
        if not reading.as_run:
            raise matcher.disagreement(returned.plain, rows, edits, returned.path)
        notes.append(f"{len(edits):,} rows take their cells from {returned.path}, as they were really run.")
    changes = {name: [line for line, names in edits.items() if name in names] for name in matcher.settings}
    for name in (name for name in targets if name in returned.plain.columns):
        told, held = cells.stripped(returned.plain[name]), cells.stripped(plain[name].gather(rows))
        # "n/a" may be a class, so it is written in, but never over a result.
        is_mark = (cells.is_missing(told).to_numpy() | is_untested(glossary.translated(told))) & ~matches(
            told, WITHDRAWN
        )
        lines = np.flatnonzero((told.fill_null("") != "").to_numpy() & (~is_mark | cells.is_missing(held).to_numpy()))
        notes += _corrections(told.gather(lines), held.gather(lines), excerpt.positions[rows[lines]], returned.path)
        changes[name] = lines[np.unique(rows[lines], return_index=True)[1]].tolist()
        if not reading.confirm:
            _require_in_line(plain[name], returned, changes[name])
    for name, own in ((name, own) for name, own in changes.items() if own):
        plain = written(plain, rows[own], returned.plain[name].gather(own))
        typed = written(typed, rows[own], returned.typed[name].gather(own))
    return Excerpt(excerpt.positions, typed, plain), excerpt.positions[
        rows[~are_untested(returned.plain, targets, glossary)]
    ]


def _require_in_line(held: pl.Series, returned: Returned, lines: list[int]) -> None:
    told, typed = (cells.stripped(own[held.name].gather(lines)) for own in (returned.plain, returned.typed))
    numbers = cells.numbers(pl.concat([told, cells.stripped(held.drop_nulls())]))
    named = [f"{cell!r} in data row {line + 1}" for cell, line in zip(typed, lines, strict=True)]
    require_in_line(held.name, str(returned.path), named, numbers[: len(lines)], numbers[len(lines) :])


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


def written(table: pl.DataFrame, rows: Positions, results: pl.Series) -> pl.DataFrame:
    column = table[results.name]
    if column.dtype != results.dtype:
        column, results = cells.stripped(column), cells.stripped(results)
    return table.with_columns(column.clone().scatter(rows, results))
