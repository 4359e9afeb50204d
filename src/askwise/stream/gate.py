"""The gate: which scores are asked about, and which lie out of the domain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from askwise.core.errors import InputError, require_count
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions
from askwise.io.records import Stated, Storable

# A number, none, or a function of how many rows have been seen.
Bound: TypeAlias = float | Callable[[int], float] | None

_REFRESH_ROWS = 128
_WINDOW_LABELS = 16
# This share of a budget goes to rows at random, which finds what the model is sure of and wrong about.
_EXPLORATION = 1 / 16
_FENCE = 100
_GOLDEN, _SILVER = (5**0.5 - 1) / 2, 2**0.5 - 1


@dataclass(frozen=True)
class Limits(Storable):
    """A row is asked about only if every limit that is set agrees."""

    budget: float | None = None
    tolerance: float | None = None
    max_calls: int | None = None
    bounds: tuple[Bound, Bound] | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and not 0 < self.budget <= 1:
            raise InputError(f"The budget is a share of the rows above 0 and up to 1, such as 0.1, not {self.budget}.")
        if self.tolerance is not None and not np.all(np.greater(self.tolerance, 0)):
            raise InputError(f"The tolerance is an error above zero, not {self.tolerance}.")
        if self.max_calls is not None:
            require_count("The cap on calls", self.max_calls, least=0)
        if self.bounds is not None:
            fixed = [bound for bound in np.ravel(np.array(self.bounds, dtype=object)) if isinstance(bound, int | float)]
            if np.array(self.bounds, dtype=object).shape != (2,) or (len(fixed) == 2 and not fixed[0] < fixed[1]):
                raise InputError("The bounds are a low and a higher value. Either may be None, or a function of t.")


class Gate(Stated):
    """Scores come with their sign changed where need be, so that high ones are worth asking about.

    The recent scores are sorted only after a question and at fixed row counts. So no decision depends on
    how many rows are decided on at once, as long as that is within ``horizon``.
    """

    FIELDS = ("limits", "sign", "warmup", "seen", "asked", "last_asked", "carried", "recent", "ranked", "phase")

    def __init__(self, limits: Limits, sign: int, warmup: int, seed: int) -> None:
        self.limits, self.sign, self.warmup = limits, sign, warmup
        self.seen = self.asked = self.last_asked = 0
        self.carried = 0.0  # what earlier budgets allowed, less what the present one would have
        self.recent: Floats = np.zeros(0)
        self.ranked = self.recent
        self.phase = float(generator(seed, "gate").random())

    def change(self, limits: Limits) -> None:
        """Apply other limits to the rows that are still to come."""
        allowed = self.asked if self.limits.budget is None else self._allowed(self.seen)
        if limits.budget != self.limits.budget:
            self.carried = allowed - (limits.budget or 0) * self.seen
        self.limits = limits

    @property
    def horizon(self) -> int:
        next_power = 1 << self.seen.bit_length()
        return min(next_power - self.seen, _REFRESH_ROWS - self.seen % _REFRESH_ROWS)

    @property
    def is_spent(self) -> bool:
        return self.limits.max_calls is not None and self.asked >= self.limits.max_calls

    def outside(self, scores: Any, ordinary: float) -> Mask:
        """Say which rows would be out of the domain if they came now."""
        return self._within_bounds(scores, np.full(len(scores), self.seen + 1), ordinary)[1]

    def admits(self, failures: Positions) -> Mask:
        """Say which of the next rows may be asked about. Among n failures one row in n may, to find where they end."""
        return np.asarray((self.phase + _SILVER * (self.seen + np.arange(len(failures)))) % 1 * failures < 1)

    def decide(
        self, scores: Floats | None, ordinary: float, reach: Floats | None, askable: Mask, to_come: int | None
    ) -> tuple[bool, Mask]:
        """Pass rows up to the first that is asked about. Return whether one is, and which were out of the domain.

        There are no ``scores`` before the model has learned anything, and none below ``ordinary`` can be out of
        the domain. ``reach`` is each row's likely error.
        ``to_come`` counts these rows and all later ones, if that is known.
        """
        limits, times = self.limits, self.seen + 1 + np.arange(len(askable))
        wanted, outside = askable.copy(), np.zeros(len(askable), dtype=bool)
        is_blind, scores = scores is None, np.zeros(len(askable)) if scores is None else scores
        if self.asked < self.warmup:
            wanted &= self._can_repay(to_come)
        else:
            if not is_blind:
                within, outside = self._within_bounds(scores, times, ordinary)
                wanted &= within
            if limits.budget is not None:
                wanted &= self._within_budget(scores, times, limits.budget)
            if reach is not None and limits.tolerance is not None:
                # A model that is wrongly sure of itself would otherwise never find out.
                is_due = times - self.last_asked > 20 + self.seen // _REFRESH_ROWS * _REFRESH_ROWS / 20
                wanted &= is_due | ~np.all(reach <= limits.tolerance, axis=1)
        asks = bool(wanted.any()) and not self.is_spent
        count = int(wanted.argmax()) + 1 if asks else len(scores)
        self._record(scores[:count], asks)
        return asks, outside[:count]

    def _allowed(self, seen: Any) -> Any:
        return self.carried + (self.limits.budget or 0) * seen

    def _can_repay(self, to_come: int | None) -> bool:
        """The warm-up borrows from the budget of later rows."""
        if self.limits.budget is None or to_come is None or self.asked == 0:
            return True
        return bool(self.asked + 1 <= self._allowed(self.seen + to_come) + 1e-9)

    def _within_bounds(self, scores: Floats, times: Positions, ordinary: float) -> tuple[Mask, Mask]:
        sides: list[Any] = [-np.inf, np.inf]
        if len(self.ranked) >= 16 and ordinary < np.inf:
            middle, upper = self.ranked[[len(self.ranked) // 2, len(self.ranked) * 9 // 10]]
            sides[1] = max(middle + _FENCE * (upper - middle), ordinary)
        for side, bound in enumerate((self.limits.bounds or ())[:: self.sign]):
            if bound is not None:
                sides[side] = np.multiply([bound(int(t)) for t in times] if callable(bound) else bound, self.sign)
        low, high = sides
        # A margin of exactly zero is a tie, and no sign of a strange row.
        outside = scores >= high if self.sign > 0 else scores > high
        return (scores > low) & ~outside, outside

    def _within_budget(self, scores: Floats, times: Positions, budget: float) -> Mask:
        """Ask about the top share of scores, a share that rises and falls with the budget left unspent."""
        allowed = self._allowed(times)
        unspent, slack = allowed - self.asked - 1 + 1e-9, np.clip(0.012 * allowed, 1, 8)
        share = budget * np.exp(np.minimum(unspent / slack - 1.5, 30)) if budget < 1 else np.inf
        chance = (self.phase + _GOLDEN * times) % 1
        below, up_to = np.searchsorted(self.ranked, scores), np.searchsorted(self.ranked, scores, "right")
        above = 1 - (below + (1 - chance) * (up_to - below + 1)) / (len(self.ranked) + 1)
        return np.asarray((unspent >= 0) & ((above < share) | (chance < _EXPLORATION * budget)))

    def _record(self, scores: Floats, asks: bool) -> None:
        window = int(min(max(_WINDOW_LABELS / (self.limits.budget or 0.1), 64), 4_096))
        is_refresh = asks or len(scores) == self.horizon
        self.seen, self.asked = self.seen + len(scores), self.asked + asks
        self.last_asked = self.seen if asks else self.last_asked
        self.recent = np.concatenate([self.recent, scores])[-window:]
        if is_refresh:
            self.ranked = np.sort(self.recent)
