"""Looking up the values that a rule names, which tells ``NaOH,KOH`` from ``1,4-dioxane`` and finds typing errors."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Rows
from askwise.data.matching import find_ids
from askwise.data.observations import Observations
from askwise.data.rules.arithmetic import as_text
from askwise.data.rules.logic import Among, tags_in, value_keys
from askwise.io import cells
from askwise.io.frames import as_series, column_names, column_of
from askwise.io.quantities import read_quantities
from askwise.io.stores.store import Piece, Store
from askwise.io.units import FRACTION, conversion, read_unit, units_in_name

QUOTED = r""""[^"]*"|'[^']*'"""
_SEPARATOR = r"\||,|(?<=\s)or(?=\s)"
_ITEM = re.compile(rf"(?:\s*({QUOTED})\s*|(.*?))({_SEPARATOR}|\Z)", re.DOTALL | re.IGNORECASE)
_MOST_PIECES = 12  # of one value, as in 2,2,6,6-tetramethylpiperidine
_COMPARED = 200
_SAMPLE_ROWS, _NUMERIC_SHARE = 20_000, 0.7


class UnknownValueError(InputError):
    """A rule names a value that no row has."""


class Units(NamedTuple):
    usual: str = ""
    is_unclear: bool = False  # the cells differ in their units, and the column's name gives none
    may_be_fractions: bool = False
    are_numbers: bool = False  # as opposed to words, or to classes such as <18


class _Item(NamedTuple):
    text: str
    is_quoted: bool
    separator: str  # the one after it


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The rows against which a rule is read. The ``store`` is searched only for what the ``tables`` lack."""

    tables: Sequence[Rows] = ()
    store: Store | None = None
    ids: Collection[str] = ()  # the columns that name rows
    decimal: str | None = None
    targets: Mapping[str, Observations] = field(default_factory=dict)

    def among(self, name: str, text: str, by_tags: bool = False) -> Among:
        items = _items(text)
        parts = list(map(as_text, self._cells(name)))
        if (target := self.targets.get(name)) is not None:
            # Until a second class has been seen, nobody knows what the others are called.
            parts = [as_text(as_series(target.classes, name))] * (len(target.classes) > 1)
        if not parts:
            return Among(name, tuple(item.text.strip() for item in items), by_tags=by_tags)
        held, are_ids, unit = pl.concat(parts), name in self.ids, self.units(name).usual
        known, store = _distinct(held, are_ids), None if name in self.targets else self.store
        runs = pl.Series([text, *(run for start in range(len(items)) for run in _runs(items, start))])
        found = _found(known, runs, are_ids, unit)
        values, lacking = _values(name, text, items, found)
        # An unsampled row may have the very id that a sampled one only resembles.
        if store is not None and (lacking or (are_ids and any(found[run] != run for run in found))):
            known = pl.concat([known, _searched(store, name, are_ids, partial(_resembling, runs, unit))]).unique(
                maintain_order=True
            )
            values, lacking = _values(name, text, items, _found(known, runs, are_ids, unit))
        if lacking:
            more = known.clear() if store is None else _searched(store, name, are_ids, partial(nearest, lacking))
            hint = "".join(f" The nearest is {own!r}." for own in nearest(lacking, pl.concat([known, more])))
            raise UnknownValueError(f"No row has the {name!r} {lacking!r}.{hint}")
        blanks = known.filter(cells.category_keys(known) == "")
        is_flag = by_tags or len(known) - len(blanks) <= 1 or 2 * held.is_in(blanks.implode()).sum() >= len(held)
        return Among(name, tuple(values), unit, are_ids, bool(len(blanks)) and is_flag and "" not in values, by_tags)

    def units(self, name: str) -> Units:
        named = next((own for own, bracketed in units_in_name(name) if bracketed and read_unit(own).is_known), "")
        if (target := self.targets.get(name)) is not None:
            is_small = target.labelled.any() and not (np.abs(target.values) > 1).any()
            return Units(target.unit or named, False, bool(is_small))
        parts = [as_text(own.gather_every(len(own) // _SAMPLE_ROWS + 1)) for own in self._cells(name)]
        text = pl.concat([pl.Series(name, dtype=pl.String), *parts])
        read = read_quantities(text := text.filter(~cells.is_missing(text)), cells.decimal_mark(text))
        if np.isfinite(read.values).sum() < _NUMERIC_SHARE * len(text) or name in self.ids:
            return Units()
        usual = read.usual_unit(name) or named
        is_mixed = any(conversion(own, usual) not in (1, None) for own in read.typed_units)
        is_unclear = is_mixed and usual != FRACTION and not read.stated_unit(name)
        is_small = bool(len(text)) and not (np.abs(read.values) > 1).any()
        return Units(usual, is_unclear, is_small, bool((np.isfinite(read.values) & (read.sides == 0)).any()))

    def _cells(self, name: str) -> list[pl.Series]:
        return [column_of(rows, name) for rows in self.tables if name in column_names(rows)]


def _distinct(text: pl.Series, are_ids: bool) -> pl.Series:
    """Return the cells' values, and the tags within them."""
    found = text.unique(maintain_order=True)
    return found if are_ids else pl.concat([found, tags_in(found)[1]]).unique(maintain_order=True)


def _items(text: str) -> list[_Item]:
    items = []
    for match in _ITEM.finditer(text):
        items.append(_Item(match[1][1:-1] if match[1] else match[2], bool(match[1]), match[3]))
        if not match[3]:
            break
    return items


def _runs(items: list[_Item], start: int) -> list[str]:
    """Return the value that starts here, read as one item, as two, and so on. A bar or a quotation mark ends it."""
    runs, text = [items[start].text.strip()], items[start].text
    for last, item in zip(items[start : start + _MOST_PIECES], items[start + 1 : start + _MOST_PIECES], strict=False):
        if last.separator == "|" or last.is_quoted or item.is_quoted:
            break
        runs.append((text := text + last.separator + item.text).strip())
    return runs


def _found(known: pl.Series, runs: pl.Series, are_ids: bool, unit: str) -> dict[str, str]:
    """Return the runs that some row has, each with the value that stands for it."""
    if are_ids:
        return {"": ""} | {run: known[places[0]] for run, places in rows_by_id(known, runs).items()}
    keys, wanted = value_keys(known, unit), value_keys(runs, unit)
    found = zip(runs, wanted, wanted.is_in(keys.implode()), strict=True)
    return {run: run if key else "" for run, key, is_known in found if is_known or not run}


def _values(name: str, text: str, items: list[_Item], found: dict[str, str]) -> tuple[list[str], str | None]:
    """Return the values, the longest that fits each time, or else the first that no row has."""
    values, start = list[str](), 0
    while start < len(items):
        runs = _runs(items, start)
        if not (count := max((place + 1 for place, run in enumerate(runs) if run in found), default=0)):
            # What is lacking reaches to the next item that is a value, so 1,4-dioxan is named whole.
            count = next((at for at in range(1, len(runs)) if items[start + at].text.strip() in found), len(runs))
            return ([found[text]], None) if text in found else ([], runs[count - 1])
        if count > 1 and all(item.text.strip() in found for item in items[start : start + count]):
            raise InputError(
                f"{runs[count - 1]!r} could be one value of {name!r}, or a list. "
                "Put one value in quotation marks, and write a list as a|b."
            )
        if not runs[count - 1] and not items[start].is_quoted and "," in items[start - 1].separator:
            raise InputError(f'A comma in {text!r} has no value after it. Remove it, or write a blank as "".')
        values.append(found[runs[count - 1]])
        start += count
    return values, None


def _resembling(runs: pl.Series, unit: str, known: pl.Series) -> pl.Series:
    return known.filter(value_keys(known, unit).is_in(value_keys(runs, unit).implode()))


def rows_by_id(ids: pl.Series, wanted: pl.Series) -> dict[str, list[int]]:
    """Leave out what no id is, and what several ids merely resemble."""
    found = zip(wanted, find_ids(ids, wanted), strict=True)
    return {name: places for name, places in found if len(places) == 1 or len({ids[at] for at in places}) == 1}


def nearest(wanted: str, known: pl.Series) -> pl.Series:
    """Return the one value that is most like this, if there is any."""
    known, word = known.filter(known != ""), wanted.casefold()[:_COMPARED]
    numbers = cells.numbers(pl.concat([known, pl.Series([wanted])]))
    if np.isfinite(numbers[-1]) and np.isfinite(numbers[:-1]).any():
        return known.gather([int(np.nanargmin(np.abs(numbers[:-1] - numbers[-1])))])
    # Counting shared pairs of letters is quick, and leaves few values to compare in full.
    pairs = {word[place : place + 2] for place in range(min(len(word), 40))}
    shared = pl.sum_horizontal(
        0, *(pl.col("lower").str.count_matches(pair, literal=True).clip(0, word.count(pair)) for pair in pairs)
    )
    frame = pl.DataFrame({"value": known, "lower": known.str.to_lowercase().str.head(_COMPARED)})
    best = frame.top_k(_COMPARED, by=[shared + 1 / pl.col("lower").str.len_chars().add(1), "value"]).rows()
    ranked = sorted(best, key=lambda own: (-SequenceMatcher(None, word, own[1]).ratio(), own[0] != own[1], own[0]))
    return pl.Series([value for value, _ in ranked[:1]], dtype=pl.String)


def _searched(store: Store, name: str, are_ids: bool, keep: Callable[[pl.Series], pl.Series]) -> pl.Series:
    return pl.concat(store.map(partial(_in_piece, name, are_ids, keep), f"Looking through {name}"))


def _in_piece(name: str, are_ids: bool, keep: Callable[[pl.Series], pl.Series], job: tuple[Piece, None]) -> pl.Series:
    return keep(_distinct(as_text(column_of(job[0].load().rows, name)), are_ids))
