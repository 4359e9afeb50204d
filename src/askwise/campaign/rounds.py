"""A round: picking its rows, recording what is expected of them, and the batch table that follows from that record."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.ledger import Event
from askwise.campaign.record import Record
from askwise.campaign.results import ROUND_COLUMN
from askwise.core.errors import InputError, listed
from askwise.core.options import BatchRequest
from askwise.core.seeds import child_seed, generator
from askwise.data.conditions import named_rows
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN
from askwise.pipeline import fit_and_pick
from askwise.report.batch import Batch
from askwise.report.tables import result_column
from askwise.surrogates.surrogate import Surrogate

PLATES = {6: 2, 12: 3, 24: 4, 48: 6, 96: 8, 384: 16, 1_536: 32}  # how many rows of wells each has


def round_seed(record: Record) -> int:
    """The first round has the campaign's own seed, and so the batch that ``askwise.pick`` would give."""
    seed: int = record.settings["seed"]
    return child_seed(seed, "round", len(record.rounds)) if record.rounds else seed


def plan_round(
    record: Record,
    surrogate: Surrogate,
    request: BatchRequest,
    include: Any,
    exclude: Any,
    plate: int | None,
    by_run: bool,
) -> tuple[list[Event], Batch]:
    problem, controls, number = record.problem, record.settings["controls"], len(record.rounds) + 1
    if request.size <= len(controls):
        raise InputError(f"A batch of {request.size} has no room beside the {len(controls)} controls.")
    if plate is not None and plate not in PLATES:
        raise InputError(f"A plate has {listed(PLATES, 9)} wells, not {plate}.")
    is_free, repeated = ~problem.labelled & ~problem.mask(problem.pending), np.array(controls, dtype=np.intp) - 1
    included, excluded = (
        np.flatnonzero(named_rows(rows, problem.rows, record.settings["id"], is_free)) for rows in (include, exclude)
    )
    problem = replace(
        problem,
        included=included,
        excluded=np.union1d(problem.excluded, excluded),
        pending=np.union1d(problem.pending, repeated),
    )
    model, points, batch = fit_and_pick(
        problem, surrogate, round_seed(record), replace(request, n=request.size - len(controls))
    )
    rows = [*(batch.rows + 1).tolist(), *controls]
    assert batch.explain is not None
    picks = zip(batch.gain.tolist(), batch.explain().reasons, strict=True)
    details: list[dict[str, Any]] = [{"expected": {}, "gain": gain, "why": why} for gain, why in picks]
    details += [{"expected": {}, "control": True} for _ in controls]
    if model.fitted.targets:
        for forecast in model.forecasts(points[batch.rows]):
            columns = {
                "prediction": forecast.prediction,
                "uncertainty": forecast.uncertainty,
                **dict(zip(("low", "high"), forecast.interval.T, strict=False)),
            }
            for own, *values in zip(details, *(part.tolist() for part in columns.values()), strict=False):
                own["expected"][forecast.target] = {
                    name: value for name, value in zip(columns, values, strict=True) if value == value
                }
    for own, well in zip(details, _wells(len(rows), plate, record.settings["seed"] + number), strict=False):
        own |= well
    outlooks = [{**asdict(outlook), "stop": outlook.stop} for outlook in batch.outlooks]
    about = {
        "labels": len(model.fitted.training.points),
        "method": batch.method,
        "outlooks": outlooks,
        "by_run": by_run,
    }
    asks = [Event("ask", row, number, details=own) for row, own in zip(rows, details, strict=True)]
    return [Event("round", round=number, details=about), *asks], batch


def _wells(count: int, size: int | None, seed: int) -> list[dict[str, Any]]:
    """Wells are dealt at random, so that a drift across the plate does not follow the order of the picks."""
    if size is None:
        return []
    letters = [*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF"][: PLATES[size]]
    names = [f"{letter}{column + 1:02}" for letter in letters for column in range(size // len(letters))]
    return [
        {"plate": place // size + 1, "well": names[place % size]}
        for place in generator(seed, "wells").permutation(count).tolist()
    ]


def round_table(record: Record, asks: list[Event]) -> pl.DataFrame:
    rows = np.array([ask.row for ask in asks], dtype=np.intp)
    columns = [*(pl.lit(None, pl.String).alias(name) for name in record.targets), pl.Series(ROW_COLUMN, rows)]
    columns.append(pl.Series(ROUND_COLUMN, [ask.round for ask in asks]))
    for name in ("plate", "well", "control"):
        if any(name in ask.details for ask in asks):
            columns.append(pl.Series(OWN_PREFIX + name, [ask.details.get(name) for ask in asks]))
    for name in "prediction", "uncertainty":
        for target in record.targets:
            values = np.array(
                pl.Series([ask.details["expected"].get(target, {}).get(name) for ask in asks], strict=False).to_numpy()
            )
            columns.append(result_column(f"{name}_{target}" if len(record.targets) > 1 else name, values))
    columns.append(result_column("gain", np.array([ask.details.get("gain", np.nan) for ask in asks]), 4))
    return record.typed[rows - 1].with_columns(columns)
