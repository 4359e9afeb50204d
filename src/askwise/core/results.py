"""What selections and picks return."""

from dataclasses import dataclass, field

from askwise.core.types import Array, Floats, Positions


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows in pick order, and what each does to the total variance of the rows that count."""

    rows: Positions
    gain: Floats
    own_gain: Floats  # the part of the gain that falls on the picked row itself
    variance_before: float
    variance_left: Floats  # after each pick
    H: Array = field(repr=False)  # carries these picks over to new candidates

    @property
    def others_gain(self) -> Floats:
        return self.gain - self.own_gain

    def __len__(self) -> int:
        return len(self.rows)
