"""From lines of results to events. Nothing is recorded twice, and nothing is half applied."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from askwise.campaign.events import file_event
from askwise.campaign.history import History
from askwise.campaign.ledger import Event
from askwise.campaign.lines import Lines, read_results
from askwise.campaign.records import Receipt, Result
from askwise.core.errors import listed
from askwise.data.matching import canonical
from askwise.data.measurements import NOT_TESTED, WITHDRAWN, matches
from askwise.data.out_of_line import require_in_line
from askwise.io.headers import OWN_PREFIX
from askwise.io.numerals import numerals
from askwise.problem.results import are_untested, has_text, merge, result_key

ROUND_COLUMN, CORRECTION_COLUMN = OWN_PREFIX + "round", OWN_PREFIX + "correction"


class _Subject(NamedTuple):
    """What some of the lines are about."""

    row: int
    target: str
    round: int | None  # if it is stated
    is_correction: bool


_Told = dict[_Subject, list[Event]]


def result_events(history: History, lines: Lines) -> tuple[list[Event], Receipt]:
    """Return the events that are new, and what they amount to."""
    told, events, receipt = _read_lines(history, lines), list[Event](), Receipt()
    digest, replicated, outdated, changes = _digest(told, with_bounds=True), list[int](), list[int](), list[str]()
    is_repeat = lines.is_sheet and ((digest, True) in history.files or _was_told_without_bounds(history, told))
    for (row, target, stated, is_correction), own in told.items():
        every, number = history.held.get((row, target), ()), stated or history.pending.get(row)
        held = [old for old in every if stated in (None, old.round)]
        # The same value in another round is a replicate.
        earlier = history.told.get((row, target), ()) if lines.is_sheet else every
        keys = [
            list(map(_key, results)) for results in (own, held, [old for old in earlier if number in (None, old.round)])
        ]
        merged = merge(keys[0], keys[1], keys[2], is_correction)
        new = [own[place] for place in merged.new if is_correction or not is_repeat]
        outdated += [row] * (not new and not set(keys[0]) <= set(map(_key, every)))
        if merged.replaces:
            events.append(Event("correction", row, stated, target))
            number = held[-1].round
            receipt.corrections += len(new)
            receipt.withdrawn += len(held) * (not new)
            changes += [f"row {row} from {_values(held)} to {_values(new)}"] * bool(new)
        elif new:
            answers = sum(event.kind == "answer" for event in new)
            is_first = bool(answers) and all(old.failed for old in every)
            receipt.new += is_first
            receipt.replicates += answers - is_first
            receipt.failures += len(new) - answers
            replicated += [row] * any(not old.failed for old in held)
        events += [event._replace(round=number) for event in new]
    if not lines.reading.confirm:
        _require_in_line(history, events, lines.source)
    receipt.known = sum(map(len, told.values())) - sum(event.kind != "correction" for event in events)
    events += (released := _released(history, lines))
    receipt.untested = len(released)
    receipt.extend(_sentences(lines.source, receipt, replicated, outdated, changes))
    return [*events, file_event(lines.source, digest)] if events and lines.is_sheet else events, receipt


def _require_in_line(history: History, events: list[Event], source: str) -> None:
    for target in (name for name in history.settings.targets if history.settings.tasks.get(name) != "classification"):
        new = [event for event in events if event.target == target and event.number is not None]
        named = [f"{event.value!r} for row {event.row}" for event in new]
        told = np.array([event.number for event in new], dtype=float)
        require_in_line(target, source, named, told, history.answers(target)["number"].to_numpy())


def _released(history: History, lines: Lines) -> list[Event]:
    """A pending row that was not tested is a candidate again."""
    is_untested = are_untested(lines.plain, history.settings.targets, lines.glossary(history))
    asked = zip((lines.positions[is_untested] + 1).tolist(), np.array(_rounds(lines))[is_untested], strict=True)
    rows = {row for row, round in asked if row in history.pending and not abs(round - history.pending[row]) > 0}
    return [Event("release", row) for row in sorted(rows)]


def _rounds(lines: Lines) -> list[float]:
    """Return the round that each line states, or NaN."""
    return list(numerals(lines.plain[ROUND_COLUMN])) if ROUND_COLUMN in lines.plain else [np.nan] * lines.plain.height


def _sentences(
    source: str, receipt: Receipt, replicated: list[int], outdated: list[int], changes: list[str]
) -> list[str]:
    counts = {
        "new results": receipt.new + receipt.replicates,
        "failures": receipt.failures,
        "corrections": receipt.corrections,
        "withdrawn": receipt.withdrawn,
        "already recorded": receipt.known,
        "not tested, and so candidates again": receipt.untested,
    }
    summary = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count) or "no results"
    hints: dict[str, Sequence[object]] = {
        "Corrected {}.": changes,
        "Row {} now has a replicate. If that was a correction, tell it again with --correction.": replicated,
        "The value for row {} was corrected or withdrawn later. To bring it back, tell it with --correction.": outdated,
    }
    return [f"{source}: {summary}.", *(hint.format(listed(rows)) for hint, rows in hints.items() if rows)]


def _values(results: Sequence[Event | Result]) -> str:
    return " and ".join(own.value or "failed" for own in results)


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
    """A subject with no results is one whose results are withdrawn."""
    plain, told, rounds = lines.plain, defaultdict[_Subject, list[Event]](list), _rounds(lines)
    targets, is_marked = (
        [name for name in history.settings.targets if name in plain],
        np.zeros(plain.height, dtype=bool),
    )
    if CORRECTION_COLUMN in plain:
        marks = canonical(plain[CORRECTION_COLUMN].cast(pl.String)).str.to_lowercase()
        is_marked = ~marks.is_in(["", "0.0", "no", "n", "false"]).to_numpy()
    corrects = is_marked | lines.correction
    # In a sheet that is partly filled in, a blank withdraws nothing unless its own line is marked.
    is_blanked = (is_marked if lines.is_sheet else corrects) & ~has_text(plain, targets)

    def subject(line: int, target: str, is_correction: bool) -> _Subject:
        ask = history.asks.get((row := int(lines.positions[line]) + 1, rounds[line]))  # type: ignore[arg-type]
        return _Subject(row, target, ask.round if ask else None, is_correction)

    for target in targets:
        for line, event in read_results(history, lines, target).items():
            told[own := subject(line, target, bool(corrects[line]))].append(event._replace(row=own.row))
        text = plain[target]
        for line in np.flatnonzero(
            is_blanked | matches(text, WITHDRAWN) | (corrects & matches(text, NOT_TESTED))
        ).tolist():
            told.setdefault(subject(line, target, True), [])
    return told
