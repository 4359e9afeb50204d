"""Rounds and results as the file's events, and back. Every name that an event's details hold is written here."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from askwise.campaign.ledger import Entry, Event
from askwise.campaign.records import Ask, Expectation, Result, Round, RoundModel
from askwise.core.options import BatchRequest
from askwise.core.results import ErrorEstimate, Outlook
from askwise.io.units import PERCENT
from askwise.problem.results import bound_sign

# Stands for costs or groups that were given row by row, which may be millions.
PER_ROW = "(a value for each row)"

_ASK = ("gain", "why", "control", "plate", "well")
_EXPECTATION = ("prediction", "uncertainty", "low", "high")
_ERROR = ("target", "measure", "value", "baseline", "informative", "reweighted")
_MODEL = ("name", "seed", "members", "version")
_REQUEST = ("n", "goal", "explore", "method", "cost", "spend", "max_per", "require", "include", "exclude")


def round_events(round: Round) -> list[Event]:
    about = {
        **_fields(round, ("labels", "method", "by_run", "plate")),
        "outlooks": [
            {"error": _fields(own.error, _ERROR), **_fields(own, ("labels", "exponent", "stop"))}
            for own in round.outlooks
        ],
        "request": round.request and _stored_request(round.request),
        "model": round.model and _fields(round.model, _MODEL),
    }
    return [Event("round", round=round.number, details=about), *map(_ask_event, round.asks)]


def read_round(entry: Entry, asks: Sequence[Ask]) -> Round:
    about = entry.event.details
    request, model = about.get("request"), about.get("model")
    return Round(
        entry.event.round or 0,
        datetime.fromisoformat(entry.time),
        tuple(asks),
        about["labels"],
        about["method"],
        tuple(
            Outlook(ErrorEstimate(**_known(own["error"], _ERROR)), own["labels"], own["exponent"])
            for own in about["outlooks"]
        ),
        about["by_run"],
        request and BatchRequest.of(request | {"max_per": list(map(tuple, request["max_per"]))}),
        about.get("plate"),
        model and RoundModel(**_known(model, _MODEL)),
    )


def read_ask(event: Event) -> Ask:
    expected = {target: Expectation(**_known(own, _EXPECTATION)) for target, own in event.details["expected"].items()}
    return Ask(event.row or 0, event.round or 0, expected, **_known(event.details, _ASK))


def read_result(entry: Entry) -> Result:
    kind, row, round, target, value, number, details = entry.event
    about, time = details or {}, datetime.fromisoformat(entry.time)
    bound = None if number is None else about.get("bound") or bound_sign(value)
    unit = about.get("unit") or (PERCENT if number is not None and PERCENT in (value or "") else None)
    failed, error = kind == "failure", about.get("error")
    return Result(row or 0, target or "", value, number, bound, failed, round, time, entry.number, False, error, unit)


def answer_details(lower: float, upper: float, error: float, unit: str) -> dict[str, Any] | None:
    bound = "<" if lower == -math.inf else ">" if upper == math.inf else None
    return _stated({"bound": bound, "error": None if math.isnan(error) else error, "unit": unit or None}) or None


def as_run_event(row: int, round: int | None, as_run: int) -> Event:
    """Record that another row was run in place of this one."""
    return Event("release", row, round, details={"as_run": as_run})


def row_as_run(event: Event) -> int | None:
    return (event.details or {}).get("as_run")


def file_event(name: str, digest: str | None = None) -> Event:
    """Record that a table was read. The ``digest`` of its results tells bounds from numbers, as 0.3's did not."""
    return Event("file", value=digest, details={"name": name, "bounds": True})


def digest_has_bounds(event: Event) -> bool:
    return "bounds" in event.details


def _ask_event(ask: Ask) -> Event:
    expected = {target: _stated(_fields(own, _EXPECTATION)) for target, own in ask.expected.items()}
    about = _stated(_fields(ask, _ASK) | {"control": ask.control or None})
    return Event("ask", ask.row, ask.round, details={"expected": expected, **about})


def _stored_request(request: BatchRequest) -> dict[str, Any]:
    def named(column: Any) -> str | None:
        return column if column is None or isinstance(column, str) else PER_ROW

    caps = [(named(groups), most) for groups, most in request.max_per]
    return _fields(request, _REQUEST) | {"cost": named(request.cost), "max_per": caps}


def _fields(record: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _stated(details: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in details.items() if value is not None}


def _known(details: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: details[name] for name in names if name in details}
