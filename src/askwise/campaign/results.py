"""From a file of results to events. Nothing is recorded twice, and nothing is half applied."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.ledger import Event
from askwise.campaign.record import Record
from askwise.core.errors import InputError, listed
from askwise.core.types import Positions
from askwise.data.matching import canonical
from askwise.data.targets import read_target
from askwise.io import cells
from askwise.io.headers import OWN_PREFIX

ROUND_COLUMN, CORRECTION_COLUMN = OWN_PREFIX + "round", OWN_PREFIX + "correction"


@dataclass(frozen=True, eq=False)
class Results:
    """A line for each result. A row may have several."""

    positions: Positions
    typed: pl.DataFrame
    plain: pl.DataFrame
    source: str
    non_numeric: str | None = None
    correction: bool = False


def result_events(record: Record, results: Results) -> tuple[list[Event], list[str]]:
    """Return the events that are new, and sentences about them."""
    stated = np.full(results.plain.height, np.nan)
    if ROUND_COLUMN in results.plain:
        stated = cells.numbers(results.plain[ROUND_COLUMN])
    marks = canonical(
        results.plain.get_column(CORRECTION_COLUMN, default=pl.Series([""] * len(stated))).cast(pl.String)
    )
    corrects = (~marks.str.to_lowercase().is_in(["", "0.0", "no", "n", "false"])).to_numpy() | results.correction
    asked = (
        {(ask.row, ask.round) for own in record.rounds.values() for ask in own.asks}
        if np.isfinite(stated).any()
        else ()
    )
    groups: dict[tuple[int, str, int | None, bool], list[Event]] = defaultdict(list)
    for target in (name for name in record.targets if name in results.plain):
        for line, event in _read_column(record, results, target):
            row = int(results.positions[line]) + 1
            number = int(stated[line]) if (row, stated[line]) in asked else None
            groups[row, target, number, bool(corrects[line])].append(event._replace(row=row))
    digest = hashlib.sha256(
        repr(sorted((repr(key), sorted(map(_key, own))) for key, own in groups.items())).encode()
    ).hexdigest()
    events: list[Event] = []
    counts: Counter[str] = Counter(known=sum(map(len, groups.values())))
    replicated = []
    for (row, target, number, is_correction), lines in groups.items() if digest not in record.files else ():
        current = [old for old in record.current.get((row, target), ()) if number in (None, old.round)]
        if is_correction and Counter(map(_key, lines)) == Counter(map(_key, current)):
            continue
        if is_correction and current:
            events.append(Event("correction", row, number, target))
            number, counts["corrected"] = current[-1].round, counts["corrected"] + len(lines)
        else:
            lines = _unknown(record, lines, number)
            replicated += [row] * bool(lines and any(old.kind == "answer" for old in current))
            counts.update(line.kind for line in lines)
            number = number or record.pending.get(row)
        counts["known"] -= len(lines)
        events += [line._replace(round=number) for line in lines]
    words = {"answer": "new results", "failure": "failures", "corrected": "corrections", "known": "already recorded"}
    notes = [
        f"{results.source}: "
        + (", ".join(f"{counts[name]:,} {word}" for name, word in words.items() if counts[name]) or "no results")
        + "."
    ]
    if replicated:
        notes.append(
            f"Row {listed(replicated)} now has a replicate. If that was a correction, tell it again with --correction."
        )
    return [*events, Event("file", value=digest, details={"name": results.source})] if events else [], notes


def _key(event: Event) -> str:
    """Return what two ways of typing one result share."""
    if event.kind == "failure":
        return ""
    if event.number is not None:
        return f"{event.number:.9g}"  # a spreadsheet may drop the last digits
    return (event.value or "").casefold() if len(event.value or "") > 2 else event.value or ""


def _unknown(record: Record, lines: list[Event], number: int | None) -> list[Event]:
    """Leave out as many of each value as were told before, in the stated or awaited round if there is one."""
    row, number = lines[0].row, number or record.pending.get(lines[0].row)
    known = Counter(_key(old) for old in record.history.get((row, lines[0].target), ()) if number in (None, old.round))
    new = []
    for line in lines:
        known[_key(line)] -= 1
        new += [line] * (known[_key(line)] < 0)
    return new


def _read_column(record: Record, results: Results, target: str) -> list[tuple[int, Event]]:
    text, typed = cells.stripped(results.plain[target]), cells.stripped(results.typed[target])
    task, earlier = record.settings["tasks"].get(target), record.answers(target)
    has_numbers = task == "regression" or (task is None and any(answer.number is not None for answer in earlier))
    failed = text.str.contains("(?i)^fail(ed|ure)?$").fill_null(False) & (
        has_numbers or (task is None and bool(np.isfinite(cells.numbers(text)).any()))
    )
    options: dict[str, Any] = {
        "non_numeric": results.non_numeric or record.settings["non_numeric"],
        "from_file": True,
    }
    # Earlier answers show whether these are numbers or classes. They come last, to keep the rows' numbers.
    context = [
        answer.value if answer.number is None else repr(answer.number).removesuffix(".0") for answer in earlier[-200:]
    ]
    column = pl.concat([text.set(failed, None), pl.Series(context, dtype=pl.String)])
    read = read_target(column, target, task, keep=record.settings["classes"], **options)
    read = replace(read.take(np.arange(len(text))), failed=read.failed[: len(text)] | failed.to_numpy())
    numbers = np.where(cells.is_bound(text) & (read.task == "classification"), np.nan, cells.numbers(text))
    if read.task == "classification" and task is None and has_numbers and np.isnan(numbers[read.labelled]).any():
        raise InputError(
            f"{results.source} has words in {target!r}, which held numbers so far. Say which it is with --task."
        )
    lines = np.flatnonzero(read.labelled | read.failed).tolist()
    return [
        (
            line,
            Event("failure", target=target, value=value)
            if read.failed[line]
            else Event(
                "answer", target=target, value=value, number=None if np.isnan(numbers[line]) else float(numbers[line])
            ),
        )
        for line, value in zip(lines, typed.gather(lines), strict=True)
    ]
