"""What is known of one target, row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from askwise.core.types import Floats, Mask, Positions, Task, Values
from askwise.io.records import Storable

# A good model's error, as a share of the labels' standard deviation.
_MODEL_ERROR = 0.2


@dataclass(frozen=True, eq=False)
class Observations(Storable):
    """A label lies between ``lower`` and ``upper``, which are equal for a measurement and NaN where there is none.

    A bound such as ``>100`` has an infinite end. A class is its place in ``classes``.
    """

    name: str
    task: Task
    lower: Floats
    upper: Floats
    failed: Mask  # tried without a result, so neither a label nor a candidate
    classes: Values
    weight: Floats | None = None
    group: Positions | None = None  # rows of one group are never split between a fit and its test
    block: Positions | None = None  # rows of one block were measured together, in one round and on one plate
    notes: tuple[str, ...] = ()
    error: Floats | None = None  # the error bar that came with a label, or NaN
    unit: str = ""  # if the cells gave one

    @classmethod
    def exact(cls, name: str, task: Task, values: Floats, classes: Values | None = None) -> Self:
        return cls(
            name, task, values, values, np.zeros(len(values), dtype=bool), np.empty(0) if classes is None else classes
        )

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def values(self) -> Floats:
        """Each label as one number: for a bound, its finite end."""
        return np.where(np.isinf(self.lower), self.upper, self.lower)

    @property
    def labelled(self) -> Mask:
        return ~np.isnan(self.lower)

    @property
    def classify(self) -> bool:
        return self.task == "classification"

    @property
    def width(self) -> int:
        """How many numbers a model gives for this target: one, or a probability per class."""
        return max(len(self.classes), 1) if self.classify else 1

    @property
    def trust(self) -> Floats | None:
        """Return ``weight``, times what a label's error bar leaves of it. A typical error bar leaves all."""
        if self.error is None or not (has_error := self.labelled & (self.error > 0)).any():
            return self.weight
        values, errors = self.values, self.error
        if values[self.labelled].min() > 0 and np.ptp(np.log(values[self.labelled])) > np.log(100):
            values, errors = np.log(values), errors / values
        # No model is exact, so error bars that are small beside the labels' spread all count alike.
        floor, usual = (_MODEL_ERROR * np.nanstd(values)) ** 2, np.median(errors[has_error]) ** 2
        trust = np.where(np.isnan(errors), 1, (usual + floor) / (np.maximum(errors**2, usual / 4) + floor))
        return trust if self.weight is None else trust * self.weight

    def take(self, rows: Positions) -> Self:
        by_row = {
            name: getattr(self, name) for name in ("lower", "upper", "failed", "weight", "group", "block", "error")
        }
        return replace(self, **{name: values[rows] for name, values in by_row.items() if values is not None})

    def placed(self, positions: Positions, count: int) -> Self:
        """Put the labels at these positions among ``count`` rows, of which the others have none."""
        lower, upper, error = np.full((3, count), np.nan)
        lower[positions], upper[positions], error[positions] = self.lower, self.upper, self.error
        return replace(self, lower=lower, upper=upper, error=None if self.error is None else error)

    def with_values(self, values: Floats) -> Self:
        """Put other numbers in the labels' places. A bound stays a bound, unless it becomes NaN."""
        lower, upper = (np.where(np.isinf(end) & ~np.isnan(values), end, values) for end in (self.lower, self.upper))
        return replace(self, lower=lower, upper=upper)

    def as_given(self) -> Values:
        """Return the labels as a model expects them. Every row must have one."""
        return self.classes[self.values.astype(int)] if self.classify else self.values

    def as_outputs(self) -> Floats:
        """Return rows x width: what a perfect model would give, and NaN where there is no label."""
        column = self.values[:, None]
        return np.where(np.isnan(column), np.nan, column == np.arange(self.width)) if self.classify else column


def output_slices(targets: list[Observations]) -> list[slice]:
    """Return where each target lies among a model's outputs."""
    ends = np.cumsum([target.width for target in targets])
    return [slice(end - target.width, end) for target, end in zip(targets, ends, strict=True)]


def any_labelled(targets: Sequence[Observations]) -> Mask:
    """Find the rows that have a label for at least one target."""
    return np.asarray(np.any([target.labelled for target in targets], axis=0))


def any_failed(targets: Sequence[Observations]) -> Mask:
    return np.asarray(np.any([target.failed for target in targets], axis=0))
