"""Lines of results, and what each of their cells says, given what the campaign knows already."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from askwise.campaign.events import answer_details
from askwise.campaign.history import History
from askwise.campaign.ledger import Event
from askwise.core.options import Reading
from askwise.core.types import Mask, Positions
from askwise.data.classes import NO_TAG, TAGS, as_tags, read_classes, require_known_classes, require_known_tags
from askwise.data.matching import canonical
from askwise.data.measurements import FAILED, Glossary, matches, read_measurements
from askwise.data.targets import are_numbers, read_target
from askwise.io import cells
from askwise.io.headers import OWN_PREFIX
from askwise.io.numerals import numerals

ROUND_COLUMN, CORRECTION_COLUMN = OWN_PREFIX + "round", OWN_PREFIX + "correction"
_CONTEXT_ANSWERS = 200


@dataclass(frozen=True, eq=False)
class Lines:
    """A line for each result. A row may have several."""

    positions: Positions
    typed: pl.DataFrame
    plain: pl.DataFrame
    source: str
    is_sheet: bool = True  # a sheet may come again by mistake; a single value is meant each time
    reading: Reading = field(default_factory=Reading)  # what was said of these lines alone
    correction: bool = False

    def glossary(self, history: History) -> Glossary:
        usual = history.settings.reading
        return Glossary(self.reading.non_numeric or usual.non_numeric, {**usual.means, **self.reading.means})

    def rounds(self, history: History) -> list[int | None]:
        """Return the round that each line states, if its row was asked for in that round."""
        stated = (
            numerals(self.plain[ROUND_COLUMN]).tolist() if ROUND_COLUMN in self.plain else [None] * self.plain.height
        )
        asks = map(history.asks.get, zip((self.positions + 1).tolist(), stated, strict=True))
        return [ask.round if ask else None for ask in asks]

    @cached_property
    def is_marked(self) -> Mask:
        """Find the lines that are marked as corrections."""
        if CORRECTION_COLUMN not in self.plain:
            return np.zeros(self.plain.height, dtype=bool)
        marks = canonical(self.plain[CORRECTION_COLUMN]).str.to_lowercase()
        return ~marks.is_in(["", "0.0", "no", "n", "false"]).to_numpy()

    @property
    def origin(self) -> Positions | None:
        """The positions by which messages name the lines."""
        return None if self.is_sheet else self.positions


def read_results(history: History, lines: Lines, target: str) -> dict[int, Event]:
    """Return the result in each line that has one."""
    text, earlier = cells.stripped(lines.plain[target]), history.answers(target)
    task = history.settings.task(target)
    has_numbers = earlier["number"].count() > earlier["bound"].count() and not earlier["number"].has_nulls()
    context = pl.concat([lines.glossary(history).translated(text), earlier["value"].tail(_CONTEXT_ANSWERS)])
    if task == "regression" or (task is None and (has_numbers or are_numbers(context, from_file=True))):
        return _numbers(history, lines, text, task)
    return _classes(history, lines, text, may_fail=has_numbers)


def _numbers(history: History, lines: Lines, text: pl.Series, task: str | None) -> dict[int, Event]:
    target, typed = text.name, cells.stripped(lines.typed[text.name])
    earlier = history.answers(target)["number"].drop_nulls().to_numpy()
    read = read_measurements(text, lines.glossary(history), lines.origin, earlier, history.unit(target))
    if task is None and not (np.isinf([read.lower, read.upper]).any() or history.answers(target)["bound"].count()):
        read_target(np.append(read.values, earlier), target)  # asks now whether a few whole numbers are classes
    errors = np.full(len(read), np.nan) if read.error is None else read.error
    events = {line: Event("failure", target=target, value=typed[line]) for line in np.flatnonzero(read.failed).tolist()}
    for line in np.flatnonzero(read.labelled).tolist():
        details = answer_details(read.lower[line], read.upper[line], float(errors[line]), read.unit)
        events[line] = Event(
            "answer", target=target, value=typed[line], number=float(read.values[line]), details=details
        )
    return dict(sorted(events.items()))


def _classes(history: History, lines: Lines, text: pl.Series, may_fail: bool) -> dict[int, Event]:
    """Classes that are all numbers ``may_fail``, since a word cannot be one of them."""
    target, stated, glossary = text.name, history.settings.reading.classes, lines.glossary(history)
    names = glossary.translated(text) if glossary.means else text
    earlier = history.answers(target)["value"].unique(maintain_order=True).to_list()
    failed = (matches(names, FAILED) & may_fail) | glossary.calls_failed(text)
    are_tags = history.settings.tasks.get(target) == TAGS
    kept = [*stated, *earlier, *((NO_TAG, NO_TAG.title()) if are_tags else ())]
    read = read_classes(names, names.to_numpy(), cells.is_missing(names).to_numpy() | failed, True, kept)
    labels = names.set(pl.Series(~read.labelled), None)
    if are_tags:
        known = as_tags(pl.Series(earlier, dtype=pl.String)).explode().drop_nulls().unique().to_list()
        require_known_tags(as_tags(labels), lines.origin, stated, lines.reading.confirm, known)
    else:
        require_known_classes(labels, lines.origin, stated, lines.reading.confirm, earlier)
    typed, numbers = cells.stripped(lines.typed[target]).zip_with(names.eq_missing(text), names), numerals(names)
    return {
        line: Event(
            "failure" if failed[line] else "answer",
            target=target,
            value=typed[line],
            number=float(numbers[line]) if np.isfinite(numbers[line]) else None,
        )
        for line in np.flatnonzero(read.labelled | failed).tolist()
    }
