"""What a campaign tells its callers: rounds, asks, results, and what a table brought. Rows are numbered from 1."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from askwise.core.options import BatchRequest
from askwise.core.results import Outlook


@dataclass(frozen=True)
class Expectation:
    """What the model expected of one target when the row was picked. Classes have no interval."""

    prediction: Any = None
    uncertainty: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Ask:
    """One row of a batch. A control has no expectations, gain or reason."""

    row: int
    round: int
    expected: Mapping[str, Expectation] = field(default_factory=dict)
    gain: float | None = None
    why: str | None = None
    control: bool = False
    plate: int | None = None  # from 1 in each round
    well: str | None = None


@dataclass(frozen=True)
class RoundModel:
    """The model that picked a round. Its name is only a description, and is never imported."""

    name: str
    seed: int
    members: Mapping[str, Mapping[str, float]]  # for each target, the weight of each family
    version: str  # of askwise


@dataclass(frozen=True, eq=False)
class Round:
    """``request``, ``plate`` and ``model`` are None where they were not recorded, as by askwise 0.3."""

    number: int
    time: datetime
    asks: tuple[Ask, ...] = field(repr=False)
    labels: int  # how many the model had
    method: str
    outlooks: tuple[Outlook, ...] = field(repr=False)
    by_run: bool
    request: BatchRequest | None
    plate: int | None  # how many wells a plate had, if wells were dealt
    model: RoundModel | None


@dataclass(frozen=True)
class Result:
    """One value or failure, of one row and target."""

    row: int
    target: str
    value: str | None  # as it was typed; None where a teacher failed
    number: float | None  # for a bound, its finite end
    bound: Literal["<", ">"] | None
    failed: bool
    round: int | None  # None if the row had not been asked for
    time: datetime
    event: int  # its place in the file's history
    corrected: bool = False  # whether a correction has replaced it, or it was withdrawn
    error: float | None = None  # its error bar
    unit: str | None = None  # of the number, if a cell has ever given one


@dataclass(eq=False, repr=False)
class Receipt(list[str]):
    """What ``tell`` or ``add`` did: a list of sentences, with the counts behind them.

    Each value in the table counts under one of ``new``, ``replicates``, ``corrections``, ``failures`` and ``known``.
    """

    new: int = 0
    replicates: int = 0
    corrections: int = 0
    failures: int = 0
    known: int = 0  # told before, so they changed nothing
    withdrawn: int = 0  # results that no longer hold
    untested: int = 0  # pending rows that are candidates again
    as_run: int = 0  # lines that were run with other settings than those asked for
    skipped: int = 0  # rows whose annotations were all cancelled
    added: int = 0  # new rows
    passed_over: int = 0  # rows that the campaign had already
