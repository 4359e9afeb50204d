"""Stored records: a tree of JSON values, arrays and tables. Reading one runs no code from it."""

import io
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.types import Values

_KINDS: dict[str, type["Storable"]] = {}


class Storable:
    """Is stored as its class's name and its ``state()``, which for a dataclass is its fields."""

    def __init_subclass__(cls) -> None:
        if _KINDS.get(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"Another stored record is named {cls.__name__}.")
        _KINDS[cls.__name__] = cls

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


class Stated(Storable):
    """For a class that changes as it learns: stores just the public attributes that ``FIELDS`` names."""

    FIELDS: ClassVar[tuple[str, ...]]

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.FIELDS}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        restored = cls.__new__(cls)
        for name in cls.FIELDS:
            setattr(restored, name, state[name])
        return restored


def to_tree(value: Any, arrays: list[Values]) -> Any:
    """Return JSON in which each array is its place in ``arrays``.

    >>> to_tree({"mean": np.zeros(3), "shape": (1, 3)}, [])
    {'dict': {'mean': {'array': 0}, 'shape': {'tuple': [1, 3]}}}
    """
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [to_tree(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": to_tree(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {name: to_tree(item, arrays) for name, item in value.items()}}
    if isinstance(value, Storable):
        return {"record": [type(value).__name__, to_tree(value.state(), arrays)]}
    if isinstance(value, pl.DataFrame):
        value.write_parquet(buffer := io.BytesIO())
        return {"table": to_tree(np.frombuffer(buffer.getvalue(), np.uint8), arrays)}
    if sparse.issparse(value):
        value = value.tocsr()
        return {"sparse": to_tree([(value.data, value.indices, value.indptr), value.shape], arrays)}
    if not isinstance(value, np.ndarray):
        raise InputError(f"A {type(value).__name__} cannot be stored. Use numbers, text or arrays of them.")
    if value.dtype == object:
        return {"objects": to_tree(value.tolist(), arrays)}
    arrays.append(value)
    return {"array": len(arrays) - 1}


def from_tree(tree: Any, arrays: Sequence[Values]) -> Any:
    """Raise a ``LookupError``, ``TypeError`` or ``ValueError`` for a tree that this release did not write."""
    if isinstance(tree, list):
        return [from_tree(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "array":
        return arrays[content]
    if kind == "dict":
        return {name: from_tree(item, arrays) for name, item in content.items()}
    return _READERS[kind](from_tree(content, arrays))


def _sparse_matrix(parts: list[Any]) -> Any:
    matrix = sparse.csr_array(*parts)
    matrix.check_format()  # SciPy's products trust the indices
    return matrix


def _table(data: Values) -> pl.DataFrame:
    try:
        return pl.read_parquet(data.tobytes())
    except pl.exceptions.PolarsError as error:
        raise ValueError(error) from error


_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "record": lambda parts: _KINDS[parts[0]].from_state(parts[1]),
    "table": _table,
    "sparse": _sparse_matrix,
    "objects": lambda items: np.array(items, dtype=object),
}
