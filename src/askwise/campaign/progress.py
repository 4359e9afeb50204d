"""A campaign's progress, judged by predictions that were recorded before their answers came."""

from typing import Any

import numpy as np
import polars as pl

from askwise.acquisition.objective import Objective, read_objectives
from askwise.campaign.ledger import Event
from askwise.campaign.record import Record
from askwise.core.types import Floats, Mask
from askwise.data.matching import canonical
from askwise.data.observations import Observations
from askwise.io.headers import ROW_COLUMN
from askwise.report.status import Status
from askwise.surrogates.scale import Scale

_BEST_ROWS = 10
_ROUND_COLUMNS = {
    "round": int,
    "asked": int,
    "answered": int,
    "labels_before": int,
    "error": float,
    "covered": float,
    "estimated_error": float,
    "hits": int,
    "best": float,
}


def status_of(record: Record) -> Status:
    """The rounds are judged on the first target that has a goal, or else on the first."""
    read = {name: record.read(name, record.answers(name)) for name in record.targets}
    objectives = read_objectives(record.settings["goal"], list(read.values()))
    objective = objectives[0] if objectives else None
    target = read[objective.target if objective else record.targets[0]]
    answers = record.answers(target.name)
    numbers = np.array([answer.round or 0 for answer in answers], dtype=int)
    merit = np.zeros(len(answers)) if objective is None else objective.merit(target.as_outputs(), Scale())
    hits = (
        np.zeros(len(answers), dtype=bool)
        if objective is None
        else _hits(objective, merit, answers, numbers, record.settings["hit"])
    )
    rounds = []
    for number, own in record.rounds.items():
        expected = {
            ask.row: ask.details["expected"].get(target.name, {}) for ask in own.asks if not ask.details.get("control")
        }
        places = [place for place in np.flatnonzero(numbers == number).tolist() if answers[place].row in expected]
        error, covered = _test(target, places, [expected[answers[place].row] for place in places])
        so_far = np.flatnonzero(numbers <= number)
        best = (
            target.values[so_far[merit[so_far].argmax()]]
            if objective and objective.kind != "class" and len(so_far)
            else None
        )
        errors = (outlook["error"] for outlook in own.details["outlooks"])
        estimate = next((e["value"] for e in errors if e["target"] == target.name and e["measure"] != "log RMSE"), None)
        found = int(hits[places].sum()) if objective else None
        rounds.append(
            (
                number,
                len(expected),
                len({answers[place].row for place in places}),
                own.details["labels"],
                error,
                covered,
                estimate,
                found,
                best,
            )
        )
    table = pl.DataFrame(rounds, _ROUND_COLUMNS, orient="row")
    labelled = record.mask(
        row for (row, _), events in record.current.items() if any(e.kind == "answer" for e in events)
    )
    states = {
        "measured": labelled,
        "pending": record.mask(record.pending) & ~labelled,
        "failed": record.failed(target.name) & ~labelled,
    }
    states["skipped"] = record.mask(record.skipped) & ~np.any(list(states.values()), axis=0)
    counts = {name: int(rows.sum()) for name, rows in states.items()}
    counts["candidates"] = record.typed.height - sum(counts.values())
    best_rows = pl.DataFrame()
    if objective:
        order = [
            place for place in np.argsort(-merit, kind="stable").tolist() if objective.kind != "class" or merit[place]
        ][: 4 * _BEST_ROWS]
        rows = np.array([answers[place].row for place in order], dtype=int)
        values = pl.Series(target.name, [answers[place].value for place in order], pl.String)
        best_rows = (
            record.typed[rows - 1]
            .with_columns(values, pl.Series(ROW_COLUMN, rows))
            .unique(ROW_COLUMN, keep="first", maintain_order=True)
            .head(_BEST_ROWS)
        )
    go_on, advice = _advice(record, table, counts, objective)
    measure = "error rate" if target.task == "classification" else "RMSE"
    return Status(
        target.name,
        measure,
        objective.describe(target.classes) if objective else None,
        counts,
        table,
        best_rows,
        int(hits.sum()),
        go_on,
        advice,
    )


def _hits(objective: Objective, merit: Floats, answers: list[Event], rounds: Any, threshold: float | None) -> Mask:
    """A hit is of the wanted class, or past the threshold, or else better than the tenth best of earlier rounds."""
    if objective.kind == "class":
        hits = merit > 0
    elif threshold is not None:
        hits = merit >= (threshold if objective.kind == "max" else -threshold)
    else:
        bars = {
            number: np.sort(merit[rounds < number])[-_BEST_ROWS:].min(initial=np.inf) for number in set(rounds.tolist())
        }
        hits = merit > [bars[number] for number in rounds.tolist()]
    places = np.flatnonzero(hits)
    first = places[np.unique([answers[place].row for place in places], return_index=True)[1]]
    return np.isin(np.arange(len(merit)), first)


def _test(target: Observations, places: list[int], expected: list[dict[str, Any]]) -> tuple[float | None, float | None]:
    """Return the error of the recorded predictions, and the share of labels within their intervals."""
    pairs = [(place, own) for place, own in zip(places, expected, strict=True) if own.get("prediction") is not None]
    if not pairs:
        return None, None
    truth, predictions = (
        target.take(np.array([place for place, _ in pairs])).as_given(),
        [own["prediction"] for _, own in pairs],
    )
    if target.task == "classification":
        first, second = (canonical(pl.Series(list(map(str, values)))) for values in (truth, predictions))
        return float((first != second).to_numpy().mean()), None
    low, high = (np.array([own.get(end) for _, own in pairs], dtype=float) for end in ("low", "high"))
    covered = None if np.isnan(low).all() else float(np.mean((low <= truth) & (truth <= high)))
    return float(np.sqrt(np.mean((np.array(predictions, dtype=float) - truth) ** 2))), covered


def _advice(
    record: Record, rounds: pl.DataFrame, counts: dict[str, int], objective: Objective | None
) -> tuple[bool, str]:
    if not counts["candidates"]:
        return False, "Stop, or add candidates: none are left."
    back = rounds.filter(2 * pl.col("answered") >= pl.col("asked"), pl.col("error").is_not_null())
    if objective and back.height >= 2 and back["answered"][-2:].sum() >= 10 and not back["hits"][-2:].sum():
        return False, "Consider stopping: the last two rounds brought no hit."
    if objective and back.height:
        return (
            True,
            f"Go on: the last two rounds brought {back['hits'][-2:].sum():,} hits."
            if back.height > 1
            else "Go on: it is too early to tell.",
        )
    outlooks = record.rounds[max(record.rounds)].details["outlooks"] if record.rounds and not objective else []
    if outlooks and all(outlook["stop"] for outlook in outlooks):
        return False, "Consider stopping: even twice the labels are expected to lower the error by less than 5%."
    return (
        True,
        "Go on: more labels are expected to lower the error." if outlooks else "Go on: it is too early to tell.",
    )
