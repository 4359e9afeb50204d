"""Where a stream's teacher fails, so that the budget is not spent there and the model is not trusted there."""

from typing import Any

import numpy as np

from askwise.core.types import Floats, Positions, Rows
from askwise.io.records import Stated
from askwise.stream.pending import flat_rows

# These bound the time that a tree takes after each question, and the size of the state.
_MOST_ROWS = 256
_MOST_COLUMNS = 512
# Failures that lie together count as a region once chance would hardly have put so many there.
# At 1e-3, a teacher that failed at random had 6% of the rows marked.
_SIGNIFICANCE = 1e-5
_LEAST_FAILURES = 4
_LARGEST = 1e30  # a tree computes in single precision


class FailedRegions(Stated):
    """A decision tree divides the rows that were tried. A region is a leaf with many failures and no label."""

    FIELDS = ("labelled", "failed")
    _tree: Any = None

    def __init__(self) -> None:
        self.labelled: Floats = np.zeros((0, 0), np.float32)
        self.failed = self.labelled

    def add_labelled(self, rows: Rows) -> None:
        self.labelled, self._tree = _thinned(self.labelled, rows), None

    def add_failed(self, row: Rows) -> None:
        self.failed, self._tree = _thinned(self.failed, row), None

    def forget_failures(self) -> None:
        self.failed, self._tree = self.failed[:0], None

    def failures_around(self, rows: Rows) -> Positions:
        """Return how many failures each row's region holds, or zero for a row in none."""
        if len(self.failed) < _LEAST_FAILURES or not len(self.labelled):
            return np.zeros(rows.shape[0], dtype=np.intp)
        if self._tree is None:
            from sklearn.tree import DecisionTreeClassifier

            has_failed = np.repeat([False, True], [len(self.labelled), len(self.failed)])
            tree = DecisionTreeClassifier(criterion="entropy", random_state=0)
            self._tree = tree.fit(np.vstack([self.labelled, self.failed]), has_failed)
        leaves, nodes = self._tree.apply(_points(rows)), self._tree.tree_
        counts = np.where(nodes.value[leaves, 0, 0] == 0, nodes.n_node_samples[leaves], 0)
        share = len(self.failed) / (len(self.failed) + len(self.labelled))
        is_region = (counts >= _LEAST_FAILURES) & (counts * np.log(min(share, 0.5)) < np.log(_SIGNIFICANCE))
        return np.where(is_region, counts, 0)


def _points(rows: Rows) -> Floats:
    rows = rows if rows.ndim == 2 else rows.reshape(len(rows), -1)
    step = -(-rows.shape[1] // _MOST_COLUMNS)
    return np.asarray(np.clip(flat_rows(rows[:, ::step]), -_LARGEST, _LARGEST), dtype=np.float32)


def _thinned(kept: Floats, rows: Rows) -> Floats:
    """Dropping every other row, and not the oldest, keeps a trace of where a sweep has been."""
    points = _points(rows[:: -(-rows.shape[0] // _MOST_ROWS)])
    kept = np.vstack([kept, points]) if len(kept) else points
    return kept if len(kept) <= _MOST_ROWS else kept[::2]
