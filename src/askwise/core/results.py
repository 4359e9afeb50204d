"""The results that are plain numbers. Those that also show themselves as a page are in ``report/``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from askwise.core.types import Array, Floats, Mask, Positions, Values

_LABELS_BEFORE_STOPPING = 100


@dataclass(frozen=True, eq=False)
class Check:
    """Labelled rows beside predictions by models that did not see them."""

    target: str
    rows: Positions
    measured: Values
    predicted: Values
    interval: Floats  # as in a Forecast
    suspects: Positions  # places in these arrays, the most suspect first


@dataclass(frozen=True, eq=False)
class Insight:
    """The first three are rows x 2: places on a map."""

    labelled: Floats
    candidates: Floats
    picked: Floats
    reasons: tuple[str, ...]  # why each picked row is there
    check: Check | None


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


@dataclass(frozen=True, eq=False)
class Forecast:
    """One target's predictions. A numeric target has no probabilities, and classes have no interval."""

    target: str
    prediction: Values
    uncertainty: Floats  # a standard deviation, or the chance that the class is wrong
    interval: Floats  # rows x (low, high)
    probabilities: Floats  # rows x classes
    classes: Values

    @staticmethod
    def join(parts: Sequence["Forecast"]) -> "Forecast":
        by_row = ((part.prediction, part.uncertainty, part.interval, part.probabilities) for part in parts)
        prediction, uncertainty, interval, probabilities = map(np.concatenate, zip(*by_row, strict=True))
        return Forecast(parts[0].target, prediction, uncertainty, interval, probabilities, parts[0].classes)


@dataclass(frozen=True)
class ErrorEstimate:
    """How wrong the model is expected to be on rows that it has not seen."""

    target: str
    measure: str  # "RMSE", "log RMSE" (of natural logarithms) or "error rate"
    value: float
    baseline: float  # the error of always giving the average, or the commonest class
    informative: bool  # whether out-of-fold labels show that the features tell anything about the target
    reweighted: bool  # whether the estimate was carried over from the labelled rows to unlabelled ones


@dataclass(frozen=True)
class Outlook:
    """What more labels are expected to buy, along a power law fitted to the labels so far."""

    error: ErrorEstimate
    labels: int
    exponent: float

    def expected_error(self, more_labels: int) -> float:
        return float(self.error.value * (1 + more_labels / self.labels) ** -self.exponent)

    def labels_for(self, reduction: float) -> float:
        """Return how many more labels would lower the error by this share, or infinity."""
        growth = -math.log1p(-reduction) / self.exponent if self.exponent > 0 else math.inf
        return self.labels * math.expm1(growth) if growth < 20 else math.inf

    @property
    def stop(self) -> bool:
        """Whether doubling the labels is expected to lower the error by less than a twentieth."""
        return self.labels >= _LABELS_BEFORE_STOPPING and self.labels_for(0.05) > self.labels


@dataclass(frozen=True, eq=False)
class Passage:
    """Rows that went through a stream. With several outputs, the first four arrays have a column for each."""

    value: Values = field(repr=False)  # the teacher's label where there is one, and else the model's
    uncertainty: Floats = field(repr=False)  # as in a Forecast, and zero for the teacher's
    low: Floats = field(repr=False)  # NaN for classes
    high: Floats = field(repr=False)
    source: Values  # "model", "teacher", "given" with the row, or "failed" where the teacher had no label
    out_of_domain: Mask = field(repr=False)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def asked(self) -> Mask:
        return np.asarray(np.isin(self.source, ("teacher", "failed")))

    @staticmethod
    def unknown(count: int) -> "Passage":
        """Return rows that came before the model knew anything."""
        nothing = np.full(count, np.nan)
        return Passage(nothing, nothing, nothing, nothing, np.full(count, "model"), np.zeros(count, dtype=bool))

    @staticmethod
    def exact(labels: Values, is_class: bool, source: str) -> "Passage":
        count = len(labels)
        bound = np.full(count, np.nan) if is_class else labels
        return Passage(
            labels, np.zeros(labels.shape), bound, bound, np.full(count, source), np.zeros(count, dtype=bool)
        )

    def take(self, rows: Positions | slice) -> "Passage":
        return Passage(*(values[rows] for values in vars(self).values()))

    def ending_in(self, label: Values | None, is_class: bool) -> "Passage":
        """Return this passage with the teacher's answer, an array of one label, for its last row."""
        if label is None:
            return replace(self, source=np.append(self.source[:-1], "failed"))
        exact = Passage.exact(label, is_class, "teacher")
        return Passage.join([self.take(slice(-1)), exact]) if len(self) > 1 else exact

    @staticmethod
    def join(parts: Sequence["Passage"]) -> "Passage":
        if len(parts) == 1:
            return parts[0]
        columns = []
        for arrays in zip(*(vars(part).values() for part in parts), strict=True):
            # Before the first label nobody knows how many outputs there are.
            if (width := max(array.shape[1:] for array in arrays)) != ():
                arrays = tuple(np.broadcast_to(array.T, (*width, len(array))).T for array in arrays)
            is_mixed = len({array.dtype.kind in "UO" for array in arrays}) > 1
            columns.append(np.concatenate(arrays, dtype=object if is_mixed else None))
        return Passage(*columns)
