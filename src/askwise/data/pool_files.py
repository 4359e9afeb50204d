"""A command's table and its pool files as one store, and which of a large one's rows must be at hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions
from askwise.data.columns import Column, describe_columns
from askwise.data.conditions import Names
from askwise.data.matching import numbered_rows, resembling
from askwise.data.request import Request
from askwise.data.targets import SIGNS, may_be_result
from askwise.io import cells
from askwise.io.decimals import proven_decimal_mark, with_plain_numbers
from askwise.io.headers import ROW_COLUMN, loose, without_own
from askwise.io.reading import is_library
from askwise.io.stores.opening import file_sources
from askwise.io.stores.sources import Held
from askwise.io.stores.store import Excerpt, Store


class Spelling:
    """Names another file's columns as the table does."""

    def __init__(self, table: pl.DataFrame, path: Path) -> None:
        self._names = {loose(name): name for name in [*table.columns, ROW_COLUMN]}
        self._kinds: dict[str, str] = {}
        if is_library(path):
            self._kinds = {c.kind: c.name for c in reversed(_roles(table)) if c.kind in ("smiles", "sequence")}

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        spelling, known = self._names | self._kinds, set(self._names.values())
        renamed = {name: spelling.get(loose(name), name) for name in frame.columns if name not in known}
        return frame.rename({old: new for old, new in renamed.items() if new not in frame.columns})


def _roles(table: pl.DataFrame) -> list[Column]:
    return describe_columns(table, np.ones(table.height, dtype=bool))


def open_pools(request: Request, table: pl.DataFrame, features: list[str], codes: list[str], notes: list[str]) -> Store:
    """The store's rows have every column of any file, with the numbers of all but the ``codes`` written plainly."""
    pools = file_sources(
        request.pool, [*table.columns, ROW_COLUMN], notes, lambda path: partial(_spelt, Spelling(table, path))
    )
    for path, pool in zip(request.pool, pools, strict=True):
        absent = set(features) - set(pool.first_rows.columns)
        if lacking := [
            c.name for c in (_roles(table.select(features)) if absent else []) if c.kind and c.name in absent
        ]:
            raise InputError(
                f"{path} lacks the table's columns {listed(map(repr, lacking))}. "
                "Add them, or leave them out with --ignore."
            )
    store = Store([Held(table), *pools])
    columns = list(dict.fromkeys(name for source in store.sources for name in source.first_rows.columns))
    return store.adapted(
        lambda first: partial(
            _values, columns, codes, request.decimal or proven_decimal_mark(first.drop(codes, strict=False))
        )
    )


def _spelt(spelling: Spelling, frame: pl.DataFrame) -> pl.DataFrame:
    return without_own(spelling(frame))


def _values(columns: list[str], codes: list[str], decimal: str | None, frame: pl.DataFrame) -> pl.DataFrame:
    frame, present = with_plain_numbers(frame, codes, decimal), set(frame.columns)
    return frame.with_columns(pl.lit(None).alias(name) for name in columns if name not in present)


@dataclass(frozen=True, eq=False)
class _Wanted:
    targets: list[str]
    marks: list[str]
    include: Names
    exclude: Names

    def __call__(self, frame: pl.DataFrame) -> Mask:
        masks = [self.include.meeting(frame), *(may_be_result(frame[name], self.marks) for name in self.targets)]
        masks += [names.in_list(frame[names.identifier]) for names in (self.include, self.exclude) if names.by_id]
        return np.asarray(np.any(masks, axis=0))


def needed_rows(
    store: Store,
    request: Request,
    table: pl.DataFrame,
    targets: list[str],
    results: Sequence[pl.DataFrame],
    keys_of: Callable[[pl.DataFrame], list[str]],
) -> Excerpt:
    """Return a sample, and every row that has a result, is in a results file, or is named in the request."""
    columns = store.adapters[0](table.clear()).columns
    include, exclude = (Names(names, columns, request.id) for names in (request.include, request.exclude))
    # Among numbers, a dash is a blank. Elsewhere it may be a class.
    are_numbers = all(np.isfinite(cells.numbers(table[name].head(10_000))).sum() > 2 for name in targets)
    wanted = _Wanted(targets, [*request.classes, *(() if are_numbers else SIGNS)], include, exclude)

    numbers = [names.listed for names in (include, exclude) if not names.identifier]
    numbers += [frame[ROW_COLUMN] for frame in results if ROW_COLUMN in frame.columns]
    positions = [_positions(values, len(store)) for values in numbers]
    in_pool = any(name in source.first_rows.columns for source in store.sources[1:] for name in targets)
    must_look = in_pool or include.conditions or include.by_id or exclude.by_id
    if not must_look:
        positions.append(np.flatnonzero(wanted(table)))
    found = store.with_sample(np.concatenate([np.zeros(0, dtype=np.intp), *positions]), wanted if must_look else None)

    # The files may have been sorted or added to since a batch was written.
    keys = keys_of(found.rows) if results else []
    for frame in results:
        lost = frame.filter(numbered_rows(found.rows, frame, keys, found.positions) < 0)
        if lost.height and (shared := [key for key in keys if key in frame.columns]):
            found = Excerpt.join([found, store.gather(found.positions[:0], partial(resembling, lost.select(shared)))])
            found = found.take(np.unique(found.positions, return_index=True)[1])
    return found


def _positions(numbers: pl.Series, count: int) -> Positions:
    values = cells.numbers(numbers)
    return values[(values >= 1) & (values <= count)].astype(np.intp) - 1


@dataclass(frozen=True, eq=False)
class Shunned:
    """Finds the rows that meet a condition of ``--exclude``, and the pool's rows whose id is in the table."""

    exclude: Names
    table_ids: pl.Series | None

    def __call__(self, excerpt: Excerpt) -> Mask:
        return np.asarray(
            self.exclude.meeting(excerpt.rows) | repeats_table(excerpt.rows, excerpt.positions, self.table_ids)
        )


def repeats_table(rows: pl.DataFrame, positions: Positions, table_ids: pl.Series | None) -> Mask:
    if table_ids is None or positions.max(initial=0) < len(table_ids):
        return np.zeros(len(positions), dtype=bool)
    is_known = cells.stripped(rows[table_ids.name]).is_in(cells.stripped(table_ids).implode()).fill_null(False)
    return np.asarray(is_known.to_numpy() & (positions >= len(table_ids)))
