"""The loop that hides a table's labels and reveals them batch by batch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from askwise.core.seeds import child_seed, generator
from askwise.core.types import Positions, Rows, Values
from askwise.io.rows import take_rows

MAX_TEST_ROWS = 4_000
MAX_POOL_ROWS = 5_000


class Player(Protocol):
    """A fitted model together with its way of choosing rows."""

    def predict(self, rows: Rows, /) -> Values: ...

    def choose(self, n: int, /) -> Positions:
        """Return places among the candidates."""


@dataclass(frozen=True)
class Known:
    """All that a contender is shown: the labels of the ``labelled`` rows, and no others."""

    X: Rows
    labelled: Positions
    labels: Values
    candidates: Positions
    seed: int


Contender: TypeAlias = Callable[[Known], Player]


@dataclass(frozen=True)
class Split:
    test: Positions
    pool: Positions  # shuffled, so that any first part is a random sample


@dataclass(frozen=True)
class Round:
    labelled: Positions
    player: Any
    predictions: Values  # on the test rows


def split_rows(groups: Positions, seed: int, max_pool: int = MAX_POOL_ROWS) -> Split:
    """Hold out a quarter of the rows. No group has rows on both sides."""
    rng = generator(seed, "split")
    rank = rng.permutation(groups.max() + 1)[groups]
    order = np.argsort(rank, kind="stable")
    wanted = min(len(groups) // 4, MAX_TEST_ROWS)
    held_out = rank[order] <= rank[order[wanted - 1]]
    return Split(order[held_out][:MAX_TEST_ROWS], rng.permutation(order[~held_out])[:max_pool])


def replay(
    contender: Contender, X: Rows, y: Values, split: Split, *, start: int, n: int, rounds: int, seed: int
) -> Iterator[Round]:
    """Fit on ``start`` random labels, then on each of ``rounds`` chosen batches more."""
    labelled, candidates = split.pool[:start], split.pool[start:]
    test_rows = take_rows(X, split.test)
    for step in range(rounds + 1):
        player = contender(Known(X, labelled, y[labelled], candidates, child_seed(seed, "round", step)))
        yield Round(labelled, player, player.predict(test_rows))
        if step < rounds:
            chosen = player.choose(n)
            labelled = np.concatenate([labelled, candidates[chosen]])
            candidates = np.delete(candidates, chosen)


def error_of(predictions: Values, truth: Values, classify: bool) -> float:
    """Return the RMSE, or the error rate with half an error added so that its logarithm is finite."""
    if classify:
        return float((np.sum(predictions != truth) + 0.5) / len(truth))
    return float(np.sqrt(np.mean((predictions - truth) ** 2)))


def macro_f1(predictions: Values, truth: Values) -> float:
    """Return the mean F1 score of the classes, in which a rare class counts as much as a common one."""
    from sklearn.metrics import f1_score

    return float(f1_score(truth, predictions, average="macro"))
