"""Picking a round: its rows, what is expected of them, and their wells."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from askwise.campaign.history import History
from askwise.campaign.records import Ask, Expectation, Round, RoundModel
from askwise.campaign.state import State
from askwise.core.errors import InputError, listed
from askwise.core.options import BatchRequest
from askwise.core.results import Forecast
from askwise.core.seeds import child_seed, generator
from askwise.core.version import VERSION
from askwise.pipeline import fit_and_pick
from askwise.problem.leaks import leak_notes
from askwise.problem.named_rows import with_included_and_excluded
from askwise.problem.problem import Problem
from askwise.report.batch import Batch
from askwise.surrogates.catalogue import name_of
from askwise.surrogates.surrogate import Surrogate

PLATES = {6: 2, 12: 3, 24: 4, 48: 6, 96: 8, 384: 16, 1_536: 32}  # how many rows of wells each has


def round_seed(history: History) -> int:
    """The first round has the campaign's own seed, and so the batch that ``askwise.pick`` would give."""
    seed = history.settings.seed
    return child_seed(seed, "round", len(history.rounds)) if history.rounds else seed


def as_names(rows: Any) -> list[str]:
    """Return rows as they were named, in a form that can be stored and read twice."""
    return [] if rows is None else list(map(str, [rows] if np.isscalar(rows) else rows))


def plan_round(
    state: State, surrogate: Surrogate, request: BatchRequest, plate: int | None, by_run: bool
) -> tuple[Round, Batch]:
    controls, number, seed = state.settings.controls, len(state.history.rounds) + 1, round_seed(state.history)
    if request.size <= len(controls):
        raise InputError(f"A batch of {request.size} has no room beside the {len(controls)} controls.")
    if plate is not None and plate not in PLATES:
        raise InputError(f"A plate has {listed(PLATES, 9)} wells, not {plate}.")
    picks = replace(request, n=request.size - len(controls))
    model, points, batch = fit_and_pick(_ruled(state, request), surrogate, seed, picks)
    batch = replace(batch, notes=(*leak_notes(state.problem), *batch.notes))
    forecasts = model.forecasts(points[batch.rows]) if model.fitted.targets else []
    expected = {forecast.target: _expectations(forecast) for forecast in forecasts}
    assert batch.explain is not None
    picked = zip((batch.rows + 1).tolist(), batch.gain.tolist(), batch.explain().reasons, strict=True)
    asks = [
        Ask(row, number, {target: own[place] for target, own in expected.items()}, gain, why)
        for place, (row, gain, why) in enumerate(picked)
    ]
    asks += [Ask(row, number, control=True) for row in controls]
    return Round(
        number,
        datetime.now(UTC),
        tuple(asks if plate is None else _on_wells(asks, plate, state.settings.seed + number)),
        len(model.fitted.training.points),
        batch.method,
        batch.outlooks,
        by_run,
        request,
        plate,
        RoundModel(name_of(surrogate) or surrogate.name, seed, model.fitted.members, VERSION),
    ), batch


def _ruled(state: State, request: BatchRequest) -> Problem:
    """Controls count as pending, since their labels are on their way."""
    problem = with_included_and_excluded(state.problem, request, state.table.plain, len(state.table))
    return replace(problem, pending=np.union1d(problem.pending, np.array(state.settings.controls, dtype=np.intp) - 1))


def _expectations(forecast: Forecast) -> list[Expectation]:
    columns = (own.tolist() for own in (forecast.prediction, forecast.uncertainty, *forecast.interval.T))
    return [Expectation(*(own if own == own else None for own in line)) for line in zip(*columns, strict=True)]


def _on_wells(asks: list[Ask], size: int, seed: int) -> list[Ask]:
    """Wells are dealt at random, so that a drift across the plate does not follow the order of the picks."""
    letters = [*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF"][: PLATES[size]]
    names = [f"{letter}{column + 1:02}" for letter in letters for column in range(size // len(letters))]
    places = generator(seed, "wells").permutation(len(asks)).tolist()
    return [
        replace(ask, plate=place // size + 1, well=names[place % size]) for ask, place in zip(asks, places, strict=True)
    ]
