"""Rows together with everything that must follow them into a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Floats, Mask, Positions, Rows
from askwise.data.duplicates import read_groups
from askwise.data.targets import Target, read_targets, unequal_lengths
from askwise.io.rows import count_rows, take_entries, take_rows
from askwise.io.stores.store import Origin

# Validation data stays whole, even if it happens to be as long as the table.
_VALIDATION_WORDS = ("eval", "valid", "_val", "callbacks")


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Rows
    targets: list[Target]
    groups: Positions | None
    weights: Floats | None
    row_params: dict[str, Any]  # fit parameters with one entry per row
    fixed_params: dict[str, Any]
    origin: Origin | None = None  # set if these are only some of the rows

    def __len__(self) -> int:
        return len(self.targets[0].values)

    @property
    def positions(self) -> Positions:
        """Where each row is among all that the user gave."""
        return np.arange(len(self)) if self.origin is None else self.origin.positions

    @property
    def failed(self) -> Mask:
        return np.asarray(np.any([target.failed for target in self.targets], axis=0))

    @property
    def labelled(self) -> Mask:
        """Which rows have a label for at least one target."""
        return np.asarray(np.any([target.labelled for target in self.targets], axis=0))

    @property
    def outputs(self) -> Floats:
        return np.hstack([target.as_outputs() for target in self.targets])

    def without_labels(self, rows: Mask) -> "Dataset":
        return replace(self, targets=[replace(t, values=np.where(rows, np.nan, t.values)) for t in self.targets])

    def take(self, rows: Positions) -> "Dataset":
        return Dataset(
            take_rows(self.X, rows),
            [target.take(rows) for target in self.targets],
            None if self.groups is None else self.groups[rows],
            None if self.weights is None else self.weights[rows],
            {name: take_rows(values, rows) for name, values in self.row_params.items()},
            self.fixed_params,
        )


def gather(
    X: Rows,
    y: Any,
    task: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    non_numeric: str | None = None,
    origin: Origin | None = None,
) -> Dataset:
    """Check what the user passed, and line it up by position.

    With an ``origin``, ``X`` and ``y`` are its rows, and the other arguments have an entry for each row of its store.
    """
    count, positions = count_rows(X), None if origin is None else origin.positions
    total = count if origin is None else len(origin.store)

    def at_hand(values: Any, name: str) -> Any:
        return values if positions is None or values is None else take_entries(values, positions, total, name)

    groups, sample_weight = at_hand(groups, "groups"), at_hand(sample_weight, "sample_weight")
    if count == 0:
        raise InputError("X has no rows.")
    targets = read_targets(np.full(count, np.nan) if y is None else y, task, non_numeric, positions)
    if not targets or len(targets[0].values) != count:
        raise unequal_lengths(count, len(targets[0].values) if targets else 0)
    params = dict(fit_params or {})
    by_row = {
        name: at_hand(params.pop(name), name) for name in list(params) if _follows_rows(name, params[name], total)
    }
    weights = None if sample_weight is None else _read_weights(sample_weight, targets)
    return Dataset(X, targets, None if groups is None else read_groups(groups, count), weights, by_row, params, origin)


def _follows_rows(name: str, value: Any, count: int) -> bool:
    if any(word in name for word in _VALIDATION_WORDS) or isinstance(value, str | Mapping):
        return False
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list) else ())
    return tuple(shape[:1]) == (count,)


def _read_weights(sample_weight: Any, targets: list[Target]) -> Floats:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != targets[0].values.shape:
        raise InputError(f"sample_weight must have one number for each of the {len(targets[0].values):,} rows.")
    for target in targets:
        used = weights[target.labelled]
        if len(used) and not (np.isfinite(used).all() and used.min() >= 0 and used.any()):
            raise InputError("The weights of labelled rows must be finite, not negative, and not all zero.")
    return weights
