"""What goes out of a campaign: a round's batch, and the whole table with its results."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from askwise.campaign.label_studio import write_tasks
from askwise.campaign.lines import ROUND_COLUMN
from askwise.campaign.records import Ask, Expectation, Result
from askwise.campaign.state import State
from askwise.core.errors import InputError
from askwise.data.qualifiers import Qualifiers
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN
from askwise.io.writing import check_destination, require_no_results, write_table
from askwise.problem.results import name_columns
from askwise.report.tables import result_column

_STATE_COLUMN = OWN_PREFIX + "state"


def round_table(state: State, asks: Sequence[Ask]) -> pl.DataFrame:
    targets, rows = state.settings.targets, np.array([ask.row for ask in asks], dtype=np.intp)
    columns = [*(pl.lit(None, pl.String).alias(name) for name in targets), pl.Series(ROW_COLUMN, rows)]
    columns.append(pl.Series(ROUND_COLUMN, [ask.round for ask in asks]))
    for name in "plate", "well", "control":
        if any(marks := [getattr(ask, name) or None for ask in asks]):
            columns.append(pl.Series(OWN_PREFIX + name, marks))
    # Each tag has expectations of its own.
    expected = list(asks[0].expected) if set(asks[0].expected) - set(targets) else targets
    for name in "prediction", "uncertainty":
        for target in expected:
            values = pl.Series([getattr(ask.expected.get(target, Expectation()), name) for ask in asks], strict=False)
            columns.append(
                result_column(f"{name}_{target}" if len(expected) > 1 else name, np.array(values.to_numpy()))
            )
    columns.append(result_column("gain", np.array([ask.gain for ask in asks], dtype=float), 4))
    return state.table.typed[rows - 1].with_columns(columns)


def check_batch_file(path: Path, campaign: Path, targets: Sequence[str]) -> None:
    check_destination(path, [campaign], table=not _is_tasks(path))
    if not _is_tasks(path):
        require_no_results(path, pl.DataFrame(), list(targets))
    elif any(own.exists() for own in (path, path.with_suffix(".xml"))):
        raise InputError(f"{path} or its .xml exists, and may hold annotations. Choose another name.")


def write_batch(state: State, table: pl.DataFrame, path: Path) -> None:
    if _is_tasks(path):
        write_tasks(state, table, path)
    else:
        write_table(table, path, list(state.settings.targets), name_columns(state.columns))


def _is_tasks(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def exported(state: State) -> pl.DataFrame:
    history, targets, typed, lines = state.history, state.settings.targets, state.table.typed, []
    with_units = Qualifiers.of(state.settings.columns).units
    for row in sorted({row for (row, _), results in history.held.items() if results}):
        results = {name: history.held.get((row, name), ()) for name in targets}
        for turn in range(max(map(len, results.values()))):
            own = {name: held[turn] for name, held in results.items() if turn < len(held)}
            word = "failed" if all(result.failed for result in own.values()) else "measured"
            values = [_cell(own[name], name in with_units) if name in own else None for name in targets]
            lines.append((row, next(iter(own.values())).round, word, *values))
    told = {line[0] for line in lines}
    for word, rows in ("pending", history.pending), ("skipped", dict.fromkeys(history.skipped)):
        lines += [(row, number, word, *[None] * len(targets)) for row, number in rows.items() if row not in told]
    schema = {ROW_COLUMN: pl.Int64, ROUND_COLUMN: pl.Int64, **dict.fromkeys([_STATE_COLUMN, *targets], pl.String)}
    numbered = typed.drop(targets).with_columns(pl.int_range(1, pl.len() + 1).alias(ROW_COLUMN))
    table = numbered.join(pl.DataFrame(lines, schema, orient="row"), ROW_COLUMN, "left", maintain_order="left_right")
    return table.select(*typed.columns, ROW_COLUMN, ROUND_COLUMN, pl.col(_STATE_COLUMN).fill_null("candidate"))


def _cell(result: Result, has_unit_column: bool) -> str:
    """The row's cell in a column of units may be that of another result."""
    is_bare = has_unit_column and result.unit and re.search(r"\d$", result.value or "")
    return f"{result.value} {result.unit}" if is_bare else result.value or "failed"
