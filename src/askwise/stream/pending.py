"""Questions that await their answers, and the near-duplicates that they hold back."""

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Mask, Rows
from askwise.io.records import Stated

# As a share of the usual distance between two rows.
_NEAR = 0.03
_FEW_ROWS = 8


def flat_rows(rows: Rows) -> Floats:
    values = rows.toarray() if sparse.issparse(rows) else rows.reshape(len(rows), -1)
    return np.asarray(np.nan_to_num(values.astype(float), copy=False))


class Spread(Stated):
    """The running mean and variance of each column."""

    FIELDS = ("count", "mean", "variance")

    def __init__(self) -> None:
        self.count, self.mean, self.variance = 0, np.zeros(1), np.zeros(1)

    def add(self, values: Floats) -> None:
        self.count += len(values)
        share, shift = len(values) / self.count, values.mean(axis=0) - self.mean
        self.mean = self.mean + share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * values.var(axis=0)


class Pending:
    """Each question is kept with what the model expected, so that its answer can be scored."""

    def __init__(self) -> None:
        self.rows: Floats = np.zeros((0, 0))
        self.expected: list[object] = []
        self.spread = Spread()

    def __len__(self) -> int:
        return len(self.rows)

    def notice(self, rows: Rows) -> None:
        """Learn how far apart rows usually are."""
        self.spread.add(flat_rows(rows))

    def add(self, row: Rows, expected: object) -> None:
        self.rows = np.vstack([self.rows, flat_rows(row)]) if len(self) else flat_rows(row)
        self.expected.append(expected)

    def remove(self, row: Rows) -> tuple[bool, object]:
        """Return whether this row was pending, and if so what was expected."""
        if not len(self) or not len(matches := np.flatnonzero(np.all(self.rows == flat_rows(row), axis=1))):
            return False, None
        self.rows = np.delete(self.rows, matches[0], axis=0)
        return True, self.expected.pop(matches[0])

    def holds(self, rows: Rows) -> Mask:
        if len(self) == 0:
            return np.zeros(rows.shape[0], dtype=bool)
        spread = self.spread
        # The first few rows may all be near-duplicates, and then their spread says nothing.
        variance = spread.variance + (spread.count < _FEW_ROWS) * np.mean(spread.mean**2) / 100
        weights = (variance > 0) / np.maximum(variance, 1e-300)
        limit = 2 * _NEAR**2 * np.count_nonzero(variance)
        return np.array([((self.rows - row) ** 2 @ weights).min() <= limit for row in flat_rows(rows)])
