"""A stream and its layout as JSON and plain arrays. Reading builds only the classes listed here, and runs no code.

The attributes of these classes are the stored format: renaming one needs a migration in ``state.py``.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from askwise.core.results import Passage
from askwise.core.types import Values
from askwise.data.columns import Column
from askwise.features.ordinary import Categories
from askwise.stream.assessor import Assessor
from askwise.stream.committee import Committee
from askwise.stream.gate import Gate, Limits
from askwise.stream.layout import Layout
from askwise.stream.pending import Pending, Spread
from askwise.stream.rows import RowReader
from askwise.stream.stream import Stream
from askwise.stream.students import Student
from askwise.surrogates.kalman.built_in import BuiltIn
from askwise.surrogates.kalman.delayed import Delayed
from askwise.surrogates.kalman.estimators import KalmanClassifier, KalmanRegressor
from askwise.surrogates.kalman.filter import Filter
from askwise.surrogates.kalman.forms import BlockDiagonal, LowRank
from askwise.surrogates.kalman.recent_errors import RecentErrors
from askwise.surrogates.kalman.settings import Settings
from askwise.surrogates.kalman.trainer import Trainer
from askwise.surrogates.kalman.units import Units
from askwise.surrogates.network.layers import Network

_MODEL = BlockDiagonal, BuiltIn, Delayed, Filter, LowRank, RecentErrors, Settings, Trainer, Units
_STREAM = Assessor, Committee, Gate, Limits, Passage, Pending, RowReader, Spread, Stream, Student
_CLASSES = {
    kind.__name__: kind for kind in (*_MODEL, *_STREAM, KalmanClassifier, KalmanRegressor, Categories, Column, Layout)
}


def take_apart(value: Any, arrays: list[Values]) -> Any:
    """Return JSON in which each array is its place in ``arrays``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": take_apart(value.tolist(), arrays)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list) and len(value) > 8 and _are_alike(value):
        return {"rows": take_apart(np.array(value), arrays)}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [take_apart(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": {name: take_apart(item, arrays) for name, item in value.items()}}
    if isinstance(value, Network):
        return {"network": take_apart((value.sizes, value.weights), arrays)}
    attributes = dict(vars(value))
    if isinstance(value, Delayed | LowRank):
        attributes["U"] = value.U[:, : value.count]
    return {"class": _CLASSES[type(value).__name__].__name__, **take_apart(attributes, arrays)}


def put_together(tree: Any, arrays: list[Values]) -> Any:
    if not isinstance(tree, dict):
        return tree
    if "class" in tree:
        value: object = object.__new__(_CLASSES[tree["class"]])
        restore = value.__setstate__ if isinstance(value, Delayed) else vars(value).update
        attributes = put_together({"dict": tree["dict"]}, arrays)
        if isinstance(value, Categories):
            attributes = {name.lstrip("_"): own for name, own in attributes.items() if name != "width"}
        restore(attributes)
        return value
    ((kind, content),) = tree.items()
    if kind == "array":
        return arrays[content]
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(put_together(item, arrays) for item in content)
    if kind == "dict":
        return {name: put_together(item, arrays) for name, item in content.items()}
    parts = put_together(content, arrays)
    if kind == "network":
        sizes, weights = parts
        if weights.size < max(map(math.prod, pairwise(sizes))):
            raise ValueError("a network has too few weights")
        network = Network(sizes, len(weights), weights.dtype)
        network.weights[:] = weights
        return network
    return {"rows": list, "objects": lambda items: np.array(items, dtype=object)}[kind](parts)  # type: ignore[operator]


def _are_alike(items: list[Any]) -> bool:
    first = items[0]
    return all(
        isinstance(item, np.ndarray) and (item.shape, item.dtype) == (first.shape, first.dtype) for item in items
    )
