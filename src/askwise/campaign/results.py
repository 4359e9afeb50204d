"""From lines of results to events. Nothing is recorded twice, and nothing is half applied."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from askwise.campaign.events import file_event
from askwise.campaign.history import History
from askwise.campaign.ledger import Event
from askwise.campaign.lines import Lines, read_results
from askwise.campaign.records import Receipt, Result
from askwise.core.errors import listed
from askwise.data import measurements
from askwise.data.measurements import NOT_TESTED, WITHDRAWN, matches
from askwise.data.out_of_line import require_in_line
from askwise.io import cells
from askwise.problem.results import has_text, merge, result_key


class _Subject(NamedTuple):
    """What some of the lines are about."""

    row: int
    target: str
    round: int | None  # if it is stated
    is_correction: bool


_Told = dict[_Subject, list[Event]]


def result_events(history: History, lines: Lines) -> tuple[list[Event], Receipt]:
    """Return the events that are new, and what they amount to."""
    found = {name: read_results(history, lines, name) for name in history.settings.targets if name in lines.plain}
    told, events, receipt = _by_subject(history, lines, found), list[Event](), Receipt()
    digest, replicated, outdated, changes = _digest(told, with_bounds=True), list[int](), list[int](), list[str]()
    is_repeat = lines.is_sheet and ((digest, True) in history.files or _was_told_without_bounds(history, told))
    is_log = lines.is_sheet and _is_log(history, told)
    for (row, target, stated, is_correction), own in told.items():
        every, number = history.held.get((row, target), ()), stated or history.pending.get(row)
        held = [old for old in every if stated in (None, old.round)]
        earlier = history.told.get((row, target), ()) if lines.is_sheet else every
        if stated or (number and not is_log):  # the same value in another round is a replicate
            earlier = tuple(old for old in earlier if old.round == number)
        merged = merge(_keys(own), _keys(held), _keys(earlier), is_correction)
        new = [own[place] for place in merged.new if is_correction or not is_repeat]
        if not new and not set(_keys(own)) <= set(_keys(every)):
            outdated.append(row)
        if merged.replaces:
            events.append(Event("correction", row, stated, target))
            number = held[-1].round
            receipt.corrections += len(new)
            if new:
                changes.append(f"row {row} from {_values(held)} to {_values(new)}")
            else:
                receipt.withdrawn += len(held)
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
    events += (released := _released(history, lines, found))
    receipt.untested = len(released)
    receipt.extend(_sentences(lines.source, receipt, replicated, outdated, changes))
    return [*events, file_event(lines.source, digest)] if events and lines.is_sheet else events, receipt


def _require_in_line(history: History, events: list[Event], source: str) -> None:
    for target in (name for name in history.settings.targets if history.settings.task(name) != "classification"):
        new = [event for event in events if event.target == target and event.number is not None]
        named = [f"{event.value!r} for row {event.row}" for event in new]
        told = np.array([event.number for event in new], dtype=float)
        require_in_line(target, source, named, told, history.answers(target)["number"].to_numpy())


def _released(history: History, lines: Lines, found: Mapping[str, Mapping[int, Event]]) -> list[Event]:
    """A pending row that was not tested is a candidate again."""
    is_untested = np.zeros(lines.plain.height, dtype=bool)
    for target, results in found.items():
        words = measurements.is_untested(lines.glossary(history).translated(cells.stripped(lines.plain[target])))
        is_untested |= words & ~np.isin(np.arange(len(words)), list(results))
    is_complete = ~np.any(
        [np.zeros_like(is_untested), *(cells.is_missing(lines.plain[name]).to_numpy() for name in found)], axis=0
    )
    rows, rounds = (lines.positions + 1).tolist(), lines.rounds(history)
    freed = {
        rows[line]
        for line in np.flatnonzero(is_untested & is_complete)
        if rounds[line] in (None, history.pending.get(rows[line]))
    }
    return [Event("release", row) for row in sorted(freed & history.pending.keys())]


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


def _keys(results: Sequence[Event | Result]) -> list[str]:
    return list(map(_key, results))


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


def _by_subject(history: History, lines: Lines, found: Mapping[str, Mapping[int, Event]]) -> _Told:
    """A subject with no results is one whose results are withdrawn."""
    plain, told, rounds = lines.plain, defaultdict[_Subject, list[Event]](list), lines.rounds(history)
    corrects = lines.is_marked | lines.correction
    # In a sheet that is partly filled in, a blank withdraws nothing unless its own line is marked.
    is_blanked = (lines.is_marked if lines.is_sheet else corrects) & ~has_text(plain, list(found))
    for target, results in found.items():
        for line, event in results.items():
            row = int(lines.positions[line]) + 1
            told[_Subject(row, target, rounds[line], bool(corrects[line]))].append(event._replace(row=row))
        withdraws = is_blanked | matches(plain[target], WITHDRAWN) | (corrects & matches(plain[target], NOT_TESTED))
        for line in (line for line in np.flatnonzero(withdraws).tolist() if line not in results):
            told.setdefault(_Subject(int(lines.positions[line]) + 1, target, rounds[line], True), [])
    return told


def _is_log(history: History, told: _Told) -> bool:
    """Recognise a sheet that also holds old results, as an export does. A control's old value in it is old too."""
    return any(
        subject.row not in history.pending and set(map(_key, own)) & set(map(_key, history.told.get(subject[:2], ())))
        for subject, own in told.items()
    )
