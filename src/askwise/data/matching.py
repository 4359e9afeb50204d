"""Finding the rows of the table that the rows of a results file are about."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions
from askwise.io import cells
from askwise.io.headers import ROW_COLUMN
from askwise.io.numerals import numerals
from askwise.io.quantities import read_quantities
from askwise.io.units import PERCENT, conversion

_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Matcher:
    """Finds each line's row by its id, its number or its cells, and checks that those agree."""

    table: pl.DataFrame
    settings: Sequence[str]  # the columns that say what is run
    identifier: str | None
    origin: Positions  # the rows' own positions, since the table may hold only some of the user's
    is_fixed: bool = False  # whether rows keep their numbers, as in a campaign; a table may have been sorted since
    awaited: Mask | None = None  # among copies, these rows come first

    def positions(self, results: pl.DataFrame, path: Path, confirm: bool = False) -> Positions:
        """Return the row that each line is about. Its cells may have been edited: see ``differences``."""
        settings = [name for name in self.settings if name in results and name != self.identifier]
        keys = [self.identifier] if self.identifier and self.identifier in results else settings
        numbered = numbered_rows(self.table, results, [], self.origin)
        if not keys:
            return self._by_number_alone(numbered, results, path, confirm)
        positions = numbered_rows(self.table, results, keys, self.origin)
        if len(lost := np.flatnonzero(positions < 0)) == 0:
            return positions
        taken = set(positions.tolist())
        for line, matches in zip(lost.tolist(), _found(self.table[keys], results[lost][keys]), strict=True):
            if len(matches := self._narrowed(matches, results[line], settings, keys, f"Data row {line + 1} of {path}")):
                positions[line] = next((match for match in matches if match not in taken), matches[0])
                taken.add(int(positions[line]))
        # Cells that were rounded point at their numbered row only if no row has them exactly.
        positions = np.where(
            positions < 0, numbered_rows(self.table, results, keys, self.origin, keys is settings), positions
        )
        if keys is settings:
            is_edited = (positions < 0) | self._were_edited(results, settings, numbered, positions)
            positions = np.where(is_edited & (numbered >= 0), numbered, positions)
        if len(unknown := np.flatnonzero(positions < 0)):
            named = listed(
                (f"data row {line + 1} ({_described(results[int(line)], keys)})" for line in unknown[:5]),
                total=len(unknown),
            )
            remedy = (
                "If cells were edited, name a column to match on with --id" if keys is settings else "Correct the ids"
            )
            raise InputError(f"{path} has rows that are not in the table: {named}. {remedy}; nothing was applied.")
        if not settings and len(clashing := np.flatnonzero((numbered >= 0) & (numbered != positions))):
            raise InputError(
                f"In data row {listed(clashing + 1)} of {path}, {self.identifier} and {ROW_COLUMN} name different "
                "rows. Undo any sorting of one column alone, or delete the column that is wrong; nothing was applied."
            )
        return positions

    def differences(self, results: pl.DataFrame, positions: Positions) -> dict[int, list[str]]:
        """Return, for each line that has any, the columns in which it disagrees with its row."""
        found = defaultdict[int, list[str]](list)
        for name in (name for name in self.settings if name in results and name != self.identifier):
            held, told = self.table[name].gather(positions), results[name]
            for line in np.flatnonzero(~agree(held, told) & ~cells.is_missing(told).to_numpy()).tolist():
                found[line].append(name)
        return dict(sorted(found.items()))

    def disagreement(
        self, results: pl.DataFrame, positions: Positions, differences: Mapping[int, list[str]], path: Path
    ) -> InputError:
        lines = (
            f"data row {line + 1} ({names[0]} is {results[names[0]][line]!r}, and "
            f"{self.table[names[0]][int(positions[line])]!r} in the table)"
            for line, names in islice(differences.items(), 3)
        )
        return InputError(
            f"{path} disagrees with the table in {listed(lines, 3, len(differences))}. Check that it is the right "
            "file, and that no column was sorted alone. If its cells are what was really run, add --as-run "
            "(as_run=True in Python); if they are only notes, delete that column. Nothing was applied."
        )

    def _by_number_alone(self, numbered: Positions, results: pl.DataFrame, path: Path, confirm: bool) -> Positions:
        if results.height and ROW_COLUMN not in results:
            raise InputError(f"{path} has no {ROW_COLUMN} or other column that says which rows it is about. Use --id.")
        if (numbered < 0).any():
            raise InputError(
                f"The {ROW_COLUMN} in data row {listed(np.flatnonzero(numbered < 0) + 1)} of {path} is no row of the "
                "table."
            )
        if results.height and not (self.is_fixed or confirm):
            raise InputError(
                f"{path} names its rows only by {ROW_COLUMN}, which points at other rows once the table is sorted. "
                "Keep the id or the other columns of the batch, or add --confirm if the table's order has not changed."
            )
        return numbered

    def _narrowed(
        self, matches: list[int], line: pl.DataFrame, settings: list[str], keys: list[str], place: str
    ) -> list[int]:
        """Several rows may remain only if they are copies of each other."""
        if len(matches) > 1 and keys is not settings and settings:
            differing = self.differences(line[[0] * len(matches)], np.array(matches))
            matches = [match for own, match in enumerate(matches) if own not in differing] or matches
        if len(matches) > 1 and self.awaited is not None and self.awaited[matches].any():
            matches = [match for match in matches if self.awaited[match]]
        if len(matches) > 1 and (keys is not settings or self.table[matches].select(self.settings).n_unique() > 1):
            raise InputError(
                f"{place} ({_described(line, keys)}) matches data rows {listed(self.origin[matches] + 1)} of the "
                f"table. Keep {ROW_COLUMN}, or use a unique --id."
            )
        return matches

    def _were_edited(self, results: pl.DataFrame, settings: list[str], numbered: Positions, found: Positions) -> bool:
        """Tell edited cells, which on a grid match some other row, from a table whose rows have moved."""
        if self.is_fixed or (numbered < 0).any():
            return self.is_fixed
        moves = (self.origin[found] - self.origin[numbered])[(found != numbered) & (found >= 0)]
        differing = {name for names in self.differences(results, numbered).values() for name in names}
        varied = [name for name in settings if results[name].n_unique() > 1]
        return len(differing) == 1 and len(varied) > 1 and not (len(moves) > 1 and np.ptp(moves) == 0)


def _described(line: pl.DataFrame, keys: Sequence[str]) -> str:
    return ", ".join(f"{key}={line[key][0]!r}" for key in keys[:3])


def numbered_rows(
    table: pl.DataFrame, results: pl.DataFrame, keys: Sequence[str], origin: Positions, rounded: bool = False
) -> Positions:
    """Return the position that each row's number gives, or -1 where that cannot be right."""
    if ROW_COLUMN not in results.columns:
        return np.full(results.height, -1)
    numbers = numerals(results[ROW_COLUMN])
    positions = np.minimum(np.searchsorted(origin, numbers - 1), len(origin) - 1)
    valid = origin[positions] == numbers - 1
    for key in keys:
        if key in results.columns:
            valid &= agree(table[key].gather(positions), results[key], rounded)
    return np.where(valid, positions, -1)


def agree(held: pl.Series, told: pl.Series, rounded: bool = True) -> Mask:
    """Compare cells as a spreadsheet may have rewritten them: rounded, as percentages, or with other line ends."""
    first, second = (canonical(own).str.replace_all(r"\s+", " ") for own in (held, told))
    if (is_same := (first == second).to_numpy()).all():
        return is_same
    a, b = (read_quantities(cells.stripped(own)) for own in (held, told))
    units = zip(b.units.fill_null(a.units), a.units.fill_null(b.units), strict=True)
    values = b.values * [conversion(own, to) or np.nan if own else 1 for own, to in units]
    is_percent = b.units.eq_missing(PERCENT).to_numpy() & a.is_bare
    # Whole numbers are not rounded. Very long ones are codes, which a float cannot tell apart.
    is_close, is_share = (np.isclose(own, a.values, 1e-13, 0) for own in (values, values / 100))
    if rounded:
        is_near = np.isclose(values, a.values, _ROUNDING, 0) & (np.round(a.values) != a.values)
        is_close |= is_near & np.any(
            [np.isclose(np.round(a.values, digits), values, 1e-13, 0) for digits in range(16)], axis=0
        )
    return np.asarray(
        is_same | ((is_close | (is_share & is_percent)) & (a.sides == b.sides) & (np.abs(a.values) < 1e13))
    )


def canonical(values: pl.Series) -> pl.Series:
    """Make ``007`` and ``7``, or ``TRUE`` and ``true``, the same."""
    numbers = pl.Series(numerals(cells.stripped(values)))
    # Beyond 2**53 a float no longer tells neighbouring ids apart.
    is_number = numbers.is_finite() & (numbers.abs() < 2**53)
    return (
        numbers.round_sig_figs(15).cast(pl.String).zip_with(is_number, cells.category_keys(values)).alias(values.name)
    )


def find_ids(ids: pl.Series, wanted: pl.Series) -> list[list[int]]:
    """Return the positions of each wanted id. An id is text, so ``7`` finds ``007`` only if there is no ``7``."""
    return _found(ids.to_frame(), wanted.to_frame())


def _found(table: pl.DataFrame, wanted: pl.DataFrame) -> list[list[int]]:
    found = _lookup(table, wanted, loose=False)
    if absent := [place for place, rows in enumerate(found) if not rows]:
        for place, rows in zip(absent, _lookup(table, wanted[absent], loose=True), strict=True):
            found[place] = rows
    return found


def resembling(wanted: pl.DataFrame, table: pl.DataFrame) -> Mask:
    """Find the rows of which every cell is among those of ``wanted`` in that column."""
    rows = np.arange(table.height)
    for values in wanted:
        rows = rows[canonical(table[values.name].gather(rows)).is_in(canonical(values).implode()).to_numpy()]
    return np.isin(np.arange(table.height), rows)


def _lookup(table: pl.DataFrame, wanted: pl.DataFrame, loose: bool) -> list[list[int]]:
    def keys(frame: pl.DataFrame) -> pl.Series:
        parts = [canonical(values) if loose else cells.stripped(values).fill_null("") for values in frame]
        return pl.select(pl.concat_str(parts, separator="\x1f")).to_series()

    known, asked = keys(table), keys(wanted)
    matches: dict[str, list[int]] = {}
    for position in known.is_in(asked.implode()).arg_true():
        matches.setdefault(known[position], []).append(position)
    return [matches.get(key, []) for key in asked]
