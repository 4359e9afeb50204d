"""Finding the rows of the table that the rows of a results file are about."""

from pathlib import Path

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions
from askwise.io import cells
from askwise.io.headers import ROW_COLUMN
from askwise.io.numerals import numerals


def match_rows(
    table: pl.DataFrame,
    results: pl.DataFrame,
    keys: list[str],
    path: Path,
    by_id: bool,
    awaited: Mask | None = None,
    origin: Positions | None = None,
) -> Positions:
    """Trust a row number only if the ``keys`` there agree, and otherwise look the keys up.

    The table may have been sorted or extended since the batch was written. Among copies, ``awaited`` rows come first.
    ``origin`` has the rows' own positions, if the table holds only some of the user's.
    """
    origin = np.arange(table.height) if origin is None else origin
    positions = numbered_rows(table, results, keys, origin)
    lost = np.flatnonzero(positions < 0)
    if len(lost) == 0:
        return positions
    shared = [key for key in keys if key in results.columns]
    if not shared:
        raise InputError(f"{path} has no {ROW_COLUMN} or other column that says which rows it is about. Use --id.")

    exact, reformatted = (_lookup(table.select(shared), results[lost].select(shared), loose) for loose in (False, True))
    taken, unknown = set(positions.tolist()), []
    for row, exact_matches, loose_matches in zip(lost.tolist(), exact, reformatted, strict=True):
        matches = exact_matches or loose_matches
        if awaited is not None and awaited[matches].any():
            matches = [match for match in matches if awaited[match]]
        described = ", ".join(f"{key}={results[key][row]!r}" for key in shared[:3])
        if not matches:
            unknown.append(f"data row {row + 1} ({_difference(table, results[row], shared, origin) or described})")
        elif len(matches) > 1 and (by_id or table[matches].select(keys).n_unique() > 1):
            raise InputError(
                f"Data row {row + 1} of {path} ({described}) matches data rows "
                f"{listed(origin[matches] + 1)} of the table. Keep {ROW_COLUMN}, or use a unique --id."
            )
        else:
            positions[row] = next((match for match in matches if match not in taken), matches[0])
            taken.add(int(positions[row]))
    if unknown:
        remedy = "Correct the ids" if by_id else "If cells were edited, name a column to match on with --id"
        raise InputError(
            f"{path} has rows that are not in the table: {listed(unknown)}. {remedy}; nothing was applied."
        )
    return positions


def numbered_rows(table: pl.DataFrame, results: pl.DataFrame, keys: list[str], origin: Positions) -> Positions:
    """Return the position that each row's number gives, or -1 where that cannot be right."""
    if ROW_COLUMN not in results.columns:
        return np.full(results.height, -1)
    numbers = cells.numbers(results[ROW_COLUMN])
    positions = np.minimum(np.searchsorted(origin, numbers - 1), len(origin) - 1)
    valid = origin[positions] == numbers - 1
    for key in keys:
        if key in results.columns:
            valid &= agree(table[key].gather(positions), results[key], rounding=1e-4)
    return np.where(valid, positions, -1)


def _difference(table: pl.DataFrame, result: pl.DataFrame, keys: list[str], origin: Positions) -> str | None:
    """Say how one result differs from the row that its number points at."""
    position = int(numbered_rows(table, result, [], origin)[0])
    for key in keys if position >= 0 else []:
        if not agree(table[key][position : position + 1], result[key], rounding=1e-4).all():
            return f"{key} is {result[key][0]!r}, and {table[key][position]!r} in the table"
    return None


def agree(first: pl.Series, second: pl.Series, rounding: float) -> Mask:
    """Compare cells as a spreadsheet may have rewritten them."""
    a, b = cells.numbers(first), cells.numbers(second)
    fractional = np.isfinite(a) & (np.round(a) != a)
    return np.asarray((canonical(first) == canonical(second)).to_numpy() | (fractional & np.isclose(a, b, rounding, 0)))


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
