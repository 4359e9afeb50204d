"""Labelled rows as an estimator takes them, with everything that must follow them into a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from askwise.core.types import Floats, Mask, Positions, Rows
from askwise.data.observations import Observations, any_labelled
from askwise.io.rows import take_rows

# Validation data stays whole, even if it happens to be as long as the table.
_VALIDATION_WORDS = ("eval", "valid", "_val", "callbacks")


@dataclass(frozen=True, eq=False)
class FitParams:
    """Keyword arguments for the ``fit`` of a user's model."""

    by_row: dict[str, Any] = field(default_factory=dict)  # those with one entry per row
    fixed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, params: Mapping[str, Any] | None, count: int) -> Self:
        by_row = {name: value for name, value in (params or {}).items() if _follows_rows(name, value, count)}
        return cls(by_row, {name: value for name, value in (params or {}).items() if name not in by_row})

    def __bool__(self) -> bool:
        return bool(self.by_row or self.fixed)

    def take(self, rows: Positions) -> Self:
        return replace(self, by_row={name: take_rows(values, rows) for name, values in self.by_row.items()})


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Rows
    targets: list[Observations]
    params: FitParams = field(default_factory=FitParams)

    def __len__(self) -> int:
        return len(self.targets[0])

    @property
    def groups(self) -> Positions | None:
        return self.targets[0].group

    @property
    def weights(self) -> Floats | None:
        """Error bars are a target's own, so they count only where it is fitted alone."""
        return self.targets[0].trust if len(self.targets) == 1 else self.targets[0].weight

    @property
    def labelled(self) -> Mask:
        return any_labelled(self.targets)

    @property
    def outputs(self) -> Floats:
        return np.hstack([target.as_outputs() for target in self.targets])

    def take(self, rows: Positions) -> "Dataset":
        return Dataset(take_rows(self.X, rows), [target.take(rows) for target in self.targets], self.params.take(rows))


def _follows_rows(name: str, value: Any, count: int) -> bool:
    if any(word in name for word in _VALIDATION_WORDS) or isinstance(value, str | Mapping):
        return False
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list) else ())
    return tuple(shape[:1]) == (count,)
