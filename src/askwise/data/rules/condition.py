"""A rule as it was typed, and what it makes of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Mask, Rows, Values
from askwise.data.rules.logic import Among, Leaf, Not, Test, Verdict, decide, leaves
from askwise.data.rules.vocabulary import Vocabulary
from askwise.io.frames import column_of
from askwise.io.rows import count_rows

_SHOWN = 120


@dataclass(frozen=True)
class Condition:
    """Such as ``logP < 5`` or ``not (solvent = water and heat > 80)``."""

    test: Test
    text: str
    option: str = "--require"
    targets: frozenset[str] = frozenset()  # the columns that it names and that have yet to be measured

    @classmethod
    def read(cls, text: str, columns: Sequence[str], vocabulary: Vocabulary | None = None) -> Self:
        from askwise.data.rules.grammar import parse_rule

        if not isinstance(text, str):
            raise InputError(f"A rule must be text, such as 'logP<5', and not a {type(text).__name__}.")
        vocabulary = vocabulary or Vocabulary()
        try:
            text.encode()
            read = cls(parse_rule(text.strip(), columns, vocabulary), text.strip())
        except (InputError, UnicodeEncodeError) as error:
            raise InputError(f"Cannot use the rule {_shortened(text)!r}. {error}") from None
        return replace(read, targets=read.columns.intersection(vocabulary.targets))

    def __str__(self) -> str:
        return f"{self.option} {_shortened(self.text)!r}"

    @property
    def columns(self) -> frozenset[str]:
        return frozenset[str]().union(*(leaf.columns for leaf in leaves(self.test)))

    def excluding(self) -> Self:
        """Return the requirement that this surely does not hold."""
        return replace(self, test=Not(self.test), option="--exclude")

    def verdict(self, rows: Rows) -> Verdict:
        """A test of a target has the benefit of the doubt, so the rule holds wherever some result could meet it."""
        column = cache(partial(column_of, rows))

        def judge(leaf: Leaf) -> Verdict:
            return (
                Verdict(*np.ones((2, count_rows(rows)), dtype=bool))
                if leaf.columns & self.targets
                else leaf.verdict(column)
            )

        return decide(self.test, judge)


def allowed(conditions: Sequence[Condition], rows: Rows, offered: Mask) -> tuple[Mask, Values]:
    """Return the offered rows that surely meet every condition, and conditions x (rows removed, of those left open)."""
    kept, counts = offered.copy(), np.zeros((len(conditions), 2), dtype=np.int64)
    for place, condition in enumerate(conditions):
        holds, fails = condition.verdict(rows)
        counts[place] = np.sum(offered & ~holds), np.sum(offered & ~holds & ~fails)
        kept &= holds
    return kept, counts


def removal_notes(conditions: Sequence[Condition], counts: Values) -> list[str]:
    notes = []
    for condition, (removed, undecided) in zip(conditions, counts.tolist(), strict=True):
        if condition.columns != condition.targets:
            why = f", {undecided:,} of them because a blank, a bound or a word leaves it open" * bool(undecided)
            notes.append(f"{condition} removed {removed:,} {'row' if removed == 1 else 'rows'}{why}.")
        flags = {own.column for own in leaves(condition.test) if isinstance(own, Among) and own.blank_is_none}
        notes += [f"For that rule, a blank in {name!r} means none." for name in sorted(flags)]
    return notes


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."
