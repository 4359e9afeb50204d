"""What every search provides."""

from dataclasses import dataclass
from typing import Protocol

from askwise.acquisition.acquisition import Acquisition
from askwise.core.errors import TooLargeError
from askwise.core.options import MAX_BATCH
from askwise.core.types import Floats, Rows, Values
from askwise.features.points import Points
from askwise.search.rules import Rules


@dataclass(frozen=True, eq=False)
class Proposal:
    points: Points  # in pick order
    gain: Floats
    typical: Points  # the candidates, or an even sample of them
    spent: float | None
    notes: list[str]
    removed: Values  # for each condition, how many candidates it removed, and how many of those it left open
    stored: Rows = None  # the picked rows, if they come from a store


class Search(Protocol):
    def propose(self, acquisition: Acquisition, rules: Rules, n: int) -> Proposal:
        """Return ``n`` rows, or all that the rules leave."""


def require_batch_size(n: int) -> None:
    if n > MAX_BATCH:
        raise TooLargeError(f"A batch of {n:,} is past the limit of {MAX_BATCH:,}. Pick it in parts, as pending.")
