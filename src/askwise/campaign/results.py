"""From lines of results to events. Nothing is recorded twice, and nothing is half applied."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from askwise.campaign.events import file_event
from askwise.campaign.history import History
from askwise.campaign.ledger import Event
from askwise.campaign.records import Receipt, Result
from askwise.core.errors import InputError, listed
from askwise.core.types import Positions
from askwise.data.matching import canonical
from askwise.data.targets import read_target
from askwise.io import cells
from askwise.io.headers import OWN_PREFIX
from askwise.problem.results import merge, result_key

ROUND_COLUMN, CORRECTION_COLUMN = OWN_PREFIX + "round", OWN_PREFIX + "correction"
FAILED = r"(?i)^\s*fail(ed|ure)?\s*$"

_CONTEXT_ANSWERS = 200


@dataclass(frozen=True, eq=False)
class Lines:
    """A line for each result. A row may have several."""

    positions: Positions
    typed: pl.DataFrame
    plain: pl.DataFrame
    source: str
    is_sheet: bool = True  # a sheet may come again by mistake; a single value is meant each time
    non_numeric: str | None = None
    correction: bool = False


class _Subject(NamedTuple):
    """What some of the lines are about."""

    row: int
    target: str
    round: int | None  # if it is stated
    is_correction: bool


_Told = dict[_Subject, list[Event]]


def result_events(history: History, lines: Lines) -> tuple[list[Event], Receipt]:
    """Return the events that are new, and what they amount to."""
    told, events, receipt, replicated = _read_lines(history, lines), list[Event](), Receipt(), list[int]()
    digest = _digest(told, with_bounds=True)
    is_repeat = lines.is_sheet and ((digest, True) in history.files or _was_told_without_bounds(history, told))
    for (row, target, stated, is_correction), own in () if is_repeat else told.items():
        every, number = history.held.get((row, target), ()), stated or history.pending.get(row)
        held = [old for old in every if stated in (None, old.round)]
        # The same value in another round is a replicate.
        earlier = [old for old in history.told.get((row, target), ()) if number in (None, old.round)]
        merged = merge(list(map(_key, own)), list(map(_key, held)), list(map(_key, earlier)), is_correction)
        new = [own[place] for place in merged.new]
        if merged.replaces:
            events.append(Event("correction", row, stated, target))
            number = held[-1].round
            receipt.corrections += len(new)
        elif new:
            answers = sum(event.kind == "answer" for event in new)
            is_first = bool(answers) and all(old.failed for old in every)
            receipt.new += is_first
            receipt.replicates += answers - is_first
            receipt.failures += len(new) - answers
            replicated += [row] * any(not old.failed for old in held)
        events += [event._replace(round=number) for event in new]
    receipt.known = sum(map(len, told.values())) - sum(event.kind != "correction" for event in events)
    receipt.extend(_sentences(lines.source, receipt, replicated))
    return [*events, file_event(lines.source, digest)] if events and lines.is_sheet else events, receipt


def _sentences(source: str, receipt: Receipt, replicated: list[int]) -> list[str]:
    counts = {
        "new results": receipt.new + receipt.replicates,
        "failures": receipt.failures,
        "corrections": receipt.corrections,
        "already recorded": receipt.known,
    }
    summary = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count) or "no results"
    hint = f"Row {listed(replicated)} now has a replicate. If that was a correction, tell it again with --correction."
    return [f"{source}: {summary}.", *[hint] * bool(replicated)]


def _key(result: Event | Result, with_bounds: bool = True) -> str:
    if result.failed:
        return ""
    return result_key(result.value if with_bounds or result.number is None else None, result.number)


def _digest(told: _Told, with_bounds: bool) -> str:
    """Files hold these, so the text that is hashed must not change."""
    keys = ((repr(tuple(subject)), sorted(_key(event, with_bounds) for event in own)) for subject, own in told.items())
    return hashlib.sha256(repr(sorted(keys)).encode()).hexdigest()


def _was_told_without_bounds(history: History, told: _Told) -> bool:
    """A digest of askwise 0.3 is the same for ``>5`` and ``5``, so the results themselves must be there too."""
    return (_digest(told, with_bounds=False), False) in history.files and all(
        set(map(_key, own)) <= set(map(_key, history.told.get((subject.row, subject.target), ())))
        for subject, own in told.items()
    )


def _read_lines(history: History, lines: Lines) -> _Told:
    plain, told = lines.plain, defaultdict(list)
    stated = cells.numbers(plain[ROUND_COLUMN]).tolist() if ROUND_COLUMN in plain else [None] * plain.height
    corrects = np.full(plain.height, lines.correction)
    if CORRECTION_COLUMN in plain:
        marks = canonical(plain[CORRECTION_COLUMN].cast(pl.String)).str.to_lowercase()
        corrects |= ~marks.is_in(["", "0.0", "no", "n", "false"]).to_numpy()
    for target in (name for name in history.settings.targets if name in plain):
        for line, event in _read_column(history, lines, target).items():
            row = int(lines.positions[line]) + 1
            ask = history.asks.get((row, stated[line]))
            told[_Subject(row, target, ask.round if ask else None, bool(corrects[line]))].append(
                event._replace(row=row)
            )
    return told


def _read_column(history: History, lines: Lines, target: str) -> dict[int, Event]:
    """Return the result in each line that has one."""
    text, typed = cells.stripped(lines.plain[target]), cells.stripped(lines.typed[target])
    reading, task, earlier = history.settings.reading, history.settings.tasks.get(target), history.answers(target)
    non_numeric, numbers = lines.non_numeric or reading.non_numeric, cells.numbers(text)
    has_numbers = task == "regression" or (task is None and earlier["number"].count() > 0)
    # A first value that comes alone has no others to show that "failed" is not a class.
    is_alone = not (lines.is_sheet or earlier.height or reading.classes)
    may_fail = has_numbers or (task is None and (is_alone or bool(np.isfinite(numbers).any())))
    failed = text.str.contains(FAILED).fill_null(False) & may_fail
    # Earlier answers show whether these are numbers or classes. They come last, to keep the rows' numbers.
    column = pl.concat([text.set(failed, None), earlier["plain"].tail(_CONTEXT_ANSWERS)])
    origin = None if lines.is_sheet else np.resize(lines.positions, len(column))
    read = read_target(column, target, task, non_numeric, from_file=True, keep=reading.classes, positions=origin)
    read = read.take(np.arange(len(text)))
    if read.classify and not (is_alone and task is None and non_numeric == "bounds"):
        numbers = np.where(cells.is_bound(text), np.nan, numbers)
    if read.classify and task is None and has_numbers and np.isnan(numbers[read.labelled]).any():
        raise InputError(
            f"{lines.source} has words in {target!r}, which held numbers so far. Say which it is with --task."
        )
    is_failure = read.failed | failed.to_numpy()
    found = np.flatnonzero(read.labelled | is_failure).tolist()
    return {
        line: Event(
            "failure" if is_failure[line] else "answer",
            target=target,
            value=value,
            number=None if is_failure[line] or np.isnan(numbers[line]) else float(numbers[line]),
        )
        for line, value in zip(found, typed.gather(found), strict=True)
    }
