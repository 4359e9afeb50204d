"""Naming rows: by a rule on their cells, by their ids, or by their numbers."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions, Rows
from askwise.data.matching import canonical
from askwise.data.rules.condition import Condition
from askwise.data.rules.vocabulary import Vocabulary, nearest, rows_by_id
from askwise.io import cells
from askwise.io.frames import column_names, column_of
from askwise.io.headers import find_column, loose
from askwise.io.rows import count_rows


class Names:
    """Each name is a rule, or a list of ids or, with no id column, of row numbers."""

    def __init__(self, names: Any, columns: Sequence[str], identifier: str | None) -> None:
        texts = list(map(str, [names] if isinstance(names, str | int) else names))
        self.identifier = find_column(identifier, columns) if identifier else ""
        self._columns, are_rules = columns, [_is_rule(text, columns, bool(identifier)) for text in texts]
        self.rules = [text for text, is_rule in zip(texts, are_rules, strict=True) if is_rule]
        self._lists = [text for text, is_rule in zip(texts, are_rules, strict=True) if not is_rule]
        # An id may have a comma in it, so each list is looked up whole too.
        parts = (part.strip() for text in self._lists for part in [*text.split(","), *[text] * bool(identifier)])
        self.listed = pl.Series(list(dict.fromkeys(parts)), dtype=pl.String)
        self.by_id = bool(identifier and self._lists)

    def conditions(self, vocabulary: Vocabulary) -> list[Condition]:
        return [Condition.read(text, self._columns, vocabulary) for text in self.rules]

    def resembling(self, ids: pl.Series) -> Mask:
        """Find the rows among which ``find`` will choose."""
        text = cells.stripped(ids)
        is_like = text.is_in(self.listed.implode()) | canonical(text).is_in(canonical(self.listed).implode())
        return np.asarray(is_like.fill_null(False).to_numpy())

    def find(self, table: Rows, origin: Positions | None = None) -> Mask:
        """Find the listed rows. ``origin`` has the rows' positions, if there are others."""
        named = np.zeros(count_rows(table), dtype=bool)
        if not self._lists:
            return named
        numbers = pl.Series((np.arange(len(named)) if origin is None else origin) + 1)
        ids = cells.stripped(column_of(table, self.identifier) if self.identifier else numbers)
        found, unknown = rows_by_id(ids, self.listed), list[str]()
        for text in self._lists:
            parts = [part.strip() for part in text.split(",")]
            lacking, whole = [part for part in parts if part not in found], found.get(text.strip())
            if whole and (lacking or ids[whole[0]] == text.strip()):
                parts, lacking = [text.strip()], []
            named[[place for part in parts for place in found.get(part, ())]] = True
            unknown += lacking
        if unknown:
            raise self._unknown(unknown, ids)
        return named

    def _unknown(self, names: list[str], ids: pl.Series) -> InputError:
        start = f"Cannot find the row {listed(map(repr, names))}: that is no"
        if not self.identifier:
            return InputError(f"{start} data row number; for ids, add --id.")
        hint = "".join(f" The nearest is {own!r}." for own in nearest(names[0], ids.drop_nulls().unique()))
        hint += " If it is a rule, check the column's name." * bool(set(names[0]) & set("<>="))
        return InputError(f"{start} {self.identifier}.{hint}")


def _is_rule(text: str, columns: Sequence[str], has_ids: bool) -> bool:
    """An id may look like a rule, as a SMILES with a double bond does, but it does not test a column."""
    if not re.search(r"(?i)[<>=≤≥≠]|\s(in|has)[\s(\[{]", text):
        return False
    folded = loose(text)
    names = (re.escape(name) for name in map(loose, columns) if name in folded)
    tested = r"(?<!\w)(?:{})[`\"']?\s*(?:[-+*/^)<>=≤≥≠]|!=|(?:not in|in|has)\b)|[<>≤≥]"
    return not has_ids or bool(re.search(tested.format("|".join(names) or "(?!)"), folded))


def meeting(conditions: Sequence[Condition], table: Rows) -> Mask:
    """Find the rows that surely meet any of the conditions."""
    met = (condition.verdict(table).holds for condition in conditions)
    return np.asarray(np.any([np.zeros(count_rows(table), dtype=bool), *met], axis=0))


def are_names(rows: Any) -> bool:
    """Tell rows that are named by text, as on the command line, from positions and masks."""
    return isinstance(rows, str) or (isinstance(rows, Iterable) and isinstance(next(iter(rows), None), str))


def require_positions(rows: Any, ids: pl.Series, option: str) -> None:
    """Refuse whole numbers that are also the ids of other rows than those at these positions."""
    given = np.asarray(list(rows) if isinstance(rows, set) else rows).ravel()
    if given.dtype.kind not in "iu" or not given.size or not np.isin(given, numbers := cells.numbers(ids)).all():
        return
    if not np.array_equal(np.flatnonzero(np.isin(numbers, given)), np.unique(given)):
        raise InputError(
            f"The numbers in {option} ({listed(given)}) could be positions, or ids from {ids.name!r}. "
            "Give ids as text, or the rows as a mask."
        )


def names_in(rows: Any, columns: Sequence[str], identifier: str | None) -> Names:
    return Names(rows if are_names(rows) else (), columns, identifier)


def named_rows(names: Any, table: Rows, identifier: str | None, testable: Mask | bool = True) -> Mask:
    """Rules name only the ``testable`` rows. One that holds for no row of the table at all is refused."""
    read = Names(names, column_names(table), identifier)
    rows = read.find(table)
    for condition in read.conditions(Vocabulary([table], ids=[read.identifier])):
        if not (met := condition.verdict(table).holds).any():
            raise InputError(f"No row meets the rule {condition.text!r}.")
        rows |= met & testable
    return rows
