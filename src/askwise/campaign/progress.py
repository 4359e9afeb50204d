"""A campaign's progress, measured on predictions that were recorded before their answers came."""

import numpy as np
import polars as pl

from askwise.acquisition.objective import Objective, read_objectives
from askwise.campaign.history import History
from askwise.campaign.records import Round
from askwise.campaign.state import State
from askwise.core.types import Floats, Mask, Positions
from askwise.data.matching import canonical
from askwise.data.observations import Observations
from askwise.io.headers import ROW_COLUMN
from askwise.report.status import Status
from askwise.surrogates.scale import Scale

_BEST_ROWS = 10
_ROUND_COLUMNS = {
    **dict.fromkeys(["round", "asked", "answered", "labels_before"], int),
    **dict.fromkeys(["error", "covered", "estimated_error"], float),
    "hits": int,
    "best": float,
}


def status_of(state: State) -> Status:
    """The rounds are measured on the first target that has a goal, or else on the first."""
    history, settings = state.history, state.settings
    read = {name: history.observations(name) for name in settings.targets}
    objective = next(iter(read_objectives(settings.goal, list(read.values()))), None)
    target = read[objective.target if objective else settings.targets[0]]
    answers, counts = history.answers(target.name), _counts(state, target.name)
    columns, best, hit_count = _tests(history, target, answers), pl.DataFrame(), 0
    if objective:
        merit = objective.merit(target.as_outputs(), Scale())
        leaders = _leaders(merit, answers["round"].to_numpy(), len(history.rounds))
        hits = _hits(objective, merit, answers, leaders, settings.hit)
        best, hit_count = _best_rows(state, objective, merit, answers), int(hits.sum())
        columns["hits"] = _sums(history, answers, hits & answers["picked"].to_numpy()).astype(int).tolist()
        if objective.kind != "class":
            columns["best"] = [float(target.values[own[0]]) if len(own) else None for own in leaders[1:]]
    blank = [None] * len(history.rounds)
    rounds = pl.DataFrame({name: columns.get(name, blank) for name in _ROUND_COLUMNS}, _ROUND_COLUMNS)
    return Status(
        target.name,
        "error rate" if target.classify else "RMSE",
        objective.describe(target.classes) if objective else None,
        counts,
        rounds,
        best,
        hit_count,
        *_advice(history, rounds, counts, objective),
    )


def _counts(state: State, target: str) -> dict[str, int]:
    measured = np.any([state.answered(name) for name in state.settings.targets], axis=0)
    pending, failed = state.table.mask(state.history.pending) & ~measured, state.failed(target) & ~measured
    skipped = state.table.mask(state.history.skipped) & ~(measured | pending | failed)
    masks = {"measured": measured, "pending": pending, "failed": failed, "skipped": skipped}
    counts = {name: int(np.count_nonzero(rows)) for name, rows in masks.items()}
    return counts | {"candidates": len(state.table) - sum(counts.values())}


def _sums(history: History, answers: pl.DataFrame, values: Floats | Mask) -> Floats:
    """Add up a value for each answer, round by round."""
    return np.bincount(answers["round"].to_numpy(), values, len(history.rounds) + 1)[1:].astype(float)


def _tests(history: History, target: Observations, answers: pl.DataFrame) -> dict[str, list[float | None]]:
    """Return each round's counts, the error of its predictions, and the share of its labels within their intervals."""

    def means(values: Floats | Mask, counted: Mask) -> list[float | None]:
        totals, counts = (_sums(history, answers, own).tolist() for own in (np.where(counted, values, 0), counted))
        return [total / count if count else None for total, count in zip(totals, counts, strict=True)]

    predictions, rounds = answers["prediction"], history.rounds.values()
    is_first = (answers["row"] * (len(rounds) + 1) + answers["round"]).is_first_distinct()
    columns: dict[str, list[float | None]] = {
        "round": [own.number for own in rounds],
        "asked": [len(own.asks) - len(history.settings.controls) for own in rounds],
        "answered": _sums(history, answers, (is_first & answers["picked"]).to_numpy()).astype(int).tolist(),
        "labels_before": [own.labels for own in rounds],
        "estimated_error": [_estimated_error(own, target.name) for own in rounds],
    }
    if target.classify:
        # There are few names, and each is made canonical once.
        classes = pl.Series("prediction", map(str, target.classes), pl.String)
        keys = canonical(names := pl.concat([classes, predictions.drop_nulls()]).unique(maintain_order=True))
        truth = keys.gather(target.values.astype(int))
        guesses = predictions.replace_strict(names, keys, default=None, return_dtype=pl.String)
        return columns | {"error": means(truth.ne_missing(guesses).to_numpy(), guesses.is_not_null().to_numpy())}
    misses = predictions.cast(pl.Float64, strict=False).to_numpy() - target.values
    low, high = answers["low"].to_numpy(), answers["high"].to_numpy()
    return columns | {
        "error": [own and own**0.5 for own in means(misses**2, ~np.isnan(misses))],
        "covered": means((low <= target.values) & (target.values <= high), ~np.isnan(low)),
    }


def _estimated_error(round: Round, target: str) -> float | None:
    errors = (outlook.error for outlook in round.outlooks)
    return next((error.value for error in errors if error.target == target and error.measure != "log RMSE"), None)


def _leaders(merit: Floats, rounds: Positions, count: int) -> list[Positions]:
    """Return the places of the ten best answers, best first: before any round, and then up to the end of each."""
    order, leaders = np.argsort(rounds, kind="stable"), [np.zeros(0, dtype=np.intp)]
    for own in np.split(order, np.searchsorted(rounds[order], np.arange(1, count + 1))):
        places = np.append(leaders[-1], own)
        leaders.append(places[np.lexsort((places, -merit[places]))[:_BEST_ROWS]])
    return leaders[1:]


def _hits(
    objective: Objective, merit: Floats, answers: pl.DataFrame, leaders: list[Positions], threshold: float | None
) -> Mask:
    """A hit is of the wanted class, or past the threshold, or else better than the tenth best of earlier rounds."""
    if objective.kind == "class":
        hits = merit > 0
    elif threshold is not None:
        hits = merit >= (threshold if objective.kind == "max" else -threshold)
    else:
        bars = np.array([np.inf, *(merit[own[-1]] if len(own) else np.inf for own in leaders)])
        hits = merit > bars[answers["round"].to_numpy()]
    hits[hits] = answers["row"].filter(hits).is_first_distinct().to_numpy()
    return hits


def _best_rows(state: State, objective: Objective, merit: Floats, answers: pl.DataFrame) -> pl.DataFrame:
    order = np.argsort(-merit, kind="stable")[: 4 * _BEST_ROWS]
    best = answers[order[merit[order] > 0] if objective.kind == "class" else order]
    best = best.filter(best["row"].is_first_distinct()).head(_BEST_ROWS)
    rows: pl.DataFrame = state.table.typed[best["row"].to_numpy() - 1]
    return rows.with_columns(best["value"].alias(objective.target), best["row"].alias(ROW_COLUMN))


def _advice(
    history: History, rounds: pl.DataFrame, counts: dict[str, int], objective: Objective | None
) -> tuple[bool, str]:
    if not counts["candidates"]:
        return False, "Stop, or add candidates: none are left."
    last = rounds.filter(2 * pl.col("answered") >= pl.col("asked"), pl.col("error").is_not_null()).tail(2)
    if objective and last.height == 2:
        if last["answered"].sum() >= 10 and not last["hits"].sum():
            return False, "Consider stopping: the last two rounds brought no hit."
        return True, f"Go on: the last two rounds brought {last['hits'].sum():,} hits."
    if objective or not history.rounds or not (outlooks := history.rounds[len(history.rounds)].outlooks):
        return True, "Go on: it is too early to tell."
    if all(outlook.stop for outlook in outlooks):
        return False, "Consider stopping: even twice the labels are expected to lower the error by less than 5%."
    return True, "Go on: more labels are expected to lower the error."
