"""Turning typed columns, or a matrix, into scaled numbers."""

import zlib
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.types import Floats, Positions
from askwise.features.scaling import Scaler

_ONE_HOT_LEVELS = 24
_SIGNATURE_BITS = 8
_MISSING_SHARE = 0.01


class Numbers:
    """A matrix of numbers, with a flag beside each column that is often missing."""

    def __init__(self, matrix: Floats) -> None:
        self._flagged = np.flatnonzero(np.isnan(matrix).mean(axis=0) >= _MISSING_SHARE)
        self._scaler = Scaler(matrix)
        self.sources: Positions = np.arange(matrix.shape[1] + len(self._flagged))

    def __call__(self, matrix: Floats) -> Floats:
        return np.hstack([self._scaler(matrix), np.isnan(matrix[:, self._flagged])], dtype=np.float32)


class Categories:
    """One flag for each common category. The rare ones are told apart by a few hashed signs."""

    def __init__(self, keys: pl.Series, more_to_come: bool = False) -> None:
        counts = keys.alias("key").value_counts().sort("count", "key", descending=[True, False])
        self._has_rare = more_to_come or counts.height > _ONE_HOT_LEVELS + _SIGNATURE_BITS
        self._levels: list[str] = counts["key"].head(_ONE_HOT_LEVELS if self._has_rare else counts.height).to_list()
        if more_to_come:
            self._levels.sort()  # so that the order does not depend on how many rows have come
        self.width = len(self._levels) + _SIGNATURE_BITS * self._has_rare

    def __call__(self, keys: pl.Series) -> Floats:
        count = len(self._levels)
        codes = keys.replace_strict(self._levels, range(count), default=count, return_dtype=pl.Int32).to_numpy()
        encoded = np.eye(count + 1, self.width, dtype=np.float32)[codes]
        rare = codes == count
        encoded[rare] = 0
        if self._has_rare:
            hashes = np.array([zlib.crc32(key.encode()) for key in keys.filter(rare)], dtype=np.int64)
            nibbles = hashes[:, None] >> 4 * np.arange(_SIGNATURE_BITS) & 15
            encoded[rare, count:] = (nibbles - 7.5) / (4.6 * _SIGNATURE_BITS**0.5)
        return np.asarray(encoded)


def hashed_text(text: pl.Series, width: int) -> Any:
    """Return a sparse matrix of counts of short runs of characters, with rows of length one."""
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), n_features=width, lowercase=False)
    return sparse.csr_array(hasher.transform(text.fill_null("")) if len(text) else (0, width), dtype=np.float32)


def _date_parts(moments: pl.Series) -> list[Floats]:
    """Return the time itself, the weekday, and the place in the year and in the day."""
    days = moments.dt.epoch("s").cast(pl.Float64).to_numpy() / 86_400
    year = 2 * np.pi * days / 365.2425
    return [days, (np.floor(days) + 3) % 7, np.sin(year), np.cos(year), days % 1]


class Table:
    """Every column of a frame of floats, category keys and timestamps."""

    def __init__(self, typed: pl.DataFrame) -> None:
        self._categories = {keys.name: Categories(keys) for keys in typed if keys.dtype == pl.String}
        self._numbers = Numbers(number_matrix(typed))
        widths = [1] * len(self._numbers.sources) + [encoder.width for encoder in self._categories.values()]
        # The flags of one category share a source, and with it a length scale.
        self.sources: Positions = np.repeat(np.arange(len(widths)), widths)

    def __call__(self, typed: pl.DataFrame) -> Floats:
        flags = [encoder(typed[name]) for name, encoder in self._categories.items()]
        return np.hstack([self._numbers(number_matrix(typed)), *flags])


def number_matrix(typed: pl.DataFrame) -> Floats:
    """Return the columns of floats and of timestamps, unscaled."""
    parts: list[Floats] = []
    for values in typed:
        if values.dtype != pl.String:
            parts += [values.to_numpy()] if values.dtype.is_float() else _date_parts(values)
    return np.array(parts).reshape(len(parts), typed.height).T
