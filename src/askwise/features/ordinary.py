"""Turning ordinary columns, or a matrix, into a narrow matrix of scaled numbers."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.data.duplicates import number_by_first_row, turns
from askwise.features.features import Features
from askwise.features.reduction import MAX_WIDTH, Reduction, telling_columns
from askwise.features.scaling import Scaler
from askwise.io.records import Storable

_ONE_HOT_LEVELS = 24
_SIGNATURE_BITS = 8
_MISSING_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Categories(Storable):
    """One flag for each common category. The rare ones are told apart by a few hashed signs."""

    levels: list[str]
    has_rare: bool

    @classmethod
    def fit(cls, keys: pl.Series, more_to_come: bool = False) -> Self:
        counts = keys.alias("key").value_counts().sort("count", "key", descending=[True, False])
        has_rare = more_to_come or counts.height > _ONE_HOT_LEVELS + _SIGNATURE_BITS
        levels = counts["key"].head(_ONE_HOT_LEVELS if has_rare else counts.height).to_list()
        # Sorted, the order does not depend on how many rows have come.
        return cls(sorted(levels) if more_to_come else levels, has_rare)

    @property
    def width(self) -> int:
        return len(self.levels) + _SIGNATURE_BITS * self.has_rare

    def __call__(self, keys: pl.Series) -> Floats:
        count = len(self.levels)
        codes = keys.replace_strict(self.levels, range(count), default=count, return_dtype=pl.Int32).to_numpy()
        encoded = np.eye(count + 1, self.width, dtype=np.float32)[codes]
        rare = codes == count
        encoded[rare] = 0
        if self.has_rare:
            hashes = np.array([zlib.crc32(key.encode()) for key in keys.filter(rare)], dtype=np.int64)
            nibbles = hashes[:, None] >> 4 * np.arange(_SIGNATURE_BITS) & 15
            encoded[rare, count:] = (nibbles - 7.5) / (4.6 * _SIGNATURE_BITS**0.5)
        return np.asarray(encoded)


def _date_parts(moments: pl.Series) -> list[Floats]:
    """Return the time itself, the weekday, and the place in the year and in the day."""
    days = moments.dt.epoch("s").cast(pl.Float64).to_numpy() / 86_400
    year = 2 * np.pi * days / 365.2425
    return [days, (np.floor(days) + 3) % 7, np.sin(year), np.cos(year), days % 1]


def number_matrix(typed: pl.DataFrame) -> Floats:
    """Return the columns of floats and of timestamps, unscaled."""
    parts: list[Floats] = []
    for values in typed:
        if values.dtype != pl.String:
            parts += [values.to_numpy()] if values.dtype.is_float() else _date_parts(values)
    return np.array(parts).reshape(len(parts), typed.height).T


@dataclass(frozen=True, eq=False)
class Standardiser(Storable):
    """Scales the numbers, puts a flag beside each column that is often missing, and encodes the categories."""

    scaler: Scaler
    flagged: Positions
    categories: dict[str, Categories]

    @classmethod
    def fit(cls, sample: Any) -> Self:
        is_frame = isinstance(sample, pl.DataFrame)
        matrix, texts = (number_matrix(sample), sample.select(pl.selectors.string())) if is_frame else (sample, ())
        flagged = np.flatnonzero(np.isnan(matrix).mean(axis=0) >= _MISSING_SHARE)
        return cls(Scaler.fit(matrix), flagged, {keys.name: Categories.fit(keys) for keys in texts})

    @property
    def sources(self) -> Positions:
        widths = [1] * (len(self.scaler.mean) + len(self.flagged)) + [own.width for own in self.categories.values()]
        return np.repeat(np.arange(len(widths)), widths)

    def __call__(self, typed: Any) -> Floats:
        matrix = number_matrix(typed) if isinstance(typed, pl.DataFrame) else typed
        flags = (encoder(typed[name]) for name, encoder in self.categories.items())
        return np.hstack([self.scaler(matrix), np.isnan(matrix[:, self.flagged]), *flags], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class OrdinaryEncoder(Storable):
    """Takes a frame of floats, timestamps and category keys, a matrix, or a sparse matrix."""

    standardiser: Standardiser | None  # a sparse matrix stays as it is
    order: Positions
    sources: Positions
    reduction: Reduction | None = None

    @classmethod
    def fit(cls, sample: Any, labelled: Callable[[], Any], outputs: Floats) -> Self:
        """The ``labelled`` rows and their ``outputs`` serve only to keep the telling columns of a very wide matrix."""
        standardiser = None if sparse.issparse(sample) else Standardiser.fit(sample)
        sources = standardiser.sources if standardiser else np.arange(sample.shape[1])
        order = _order_by_content(wide := standardiser(sample) if standardiser else sample, sources)
        encoder = cls(standardiser, order, number_by_first_row(sources[order]))
        if standardiser and len(order) <= MAX_WIDTH:
            return encoder
        telling = telling_columns(encoder._wide(labelled()) if len(outputs) else None, outputs)
        reduction = Reduction.fit(_reordered(wide, order), telling)
        return replace(encoder, sources=reduction.sources, reduction=reduction)

    def transform(self, typed: Any) -> Features:
        wide = self._wide(typed)
        return Features(self.reduction(wide) if self.reduction else wide, self.sources)

    def _wide(self, typed: Any) -> Any:
        return _reordered(self.standardiser(typed) if self.standardiser else typed, self.order)


def _order_by_content(matrix: Any, sources: Positions) -> Positions:
    """Order the columns by their values alone, and keep those of one source together.

    Seeded models draw by a column's place, so this is what makes a batch independent of the columns' order and names.
    """
    # Whole weights on float32 values give sums that no order of addition changes.
    weights = generator(0, "columns").integers(1, 1_024, matrix.shape[0]).astype(float)
    keys = np.bincount(sources, (weights @ matrix) * (1 + turns(sources)))
    return np.lexsort((sources, keys[sources]))


def _reordered(matrix: Any, order: Positions) -> Any:
    return matrix[:, order].sorted_indices() if sparse.issparse(matrix) else matrix.take(order, axis=1)
