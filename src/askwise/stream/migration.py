"""Reading format version 1, which held the attributes of release 0.3.0's classes, as the records of today."""

from typing import Any

import numpy as np

from askwise.core.types import Values
from askwise.data.columns import Column
from askwise.features.ordinary import Categories
from askwise.features.parser import Parser
from askwise.features.stream_featurizer import StreamFeaturizer
from askwise.io.records import Storable
from askwise.stream.failures import FailedRegions
from askwise.stream.gate import Gate, Limits
from askwise.stream.layout import Layout
from askwise.stream.pending import Spread
from askwise.stream.snapshot import LearnedFilter, SavedRows, StreamProgress, StreamSnapshot
from askwise.stream.stream import Tally
from askwise.surrogates.kalman.built_in import BuiltIn
from askwise.surrogates.kalman.delayed import Delayed
from askwise.surrogates.kalman.filter import Filter
from askwise.surrogates.kalman.forms import BlockDiagonal, LowRank
from askwise.surrogates.kalman.recent_errors import RecentErrors
from askwise.surrogates.kalman.settings import KalmanSettings
from askwise.surrogates.kalman.target_scales import TargetScales
from askwise.surrogates.kalman.trainer import Trainer
from askwise.surrogates.kalman.units import Units
from askwise.surrogates.network.layers import Network

# The objects whose attributes are a record's fields already, and the fields that they lack.
_RECORDS: dict[str, type[Storable]] = {
    "Settings": KalmanSettings,
    **{kind.__name__: kind for kind in (BlockDiagonal, BuiltIn, Delayed, Filter, LowRank, RecentErrors, Trainer)},
    **{kind.__name__: kind for kind in (Column, Gate, Limits, Spread, Units)},
}
# Such a model goes on as it began, on its targets' own scales.
_ADDED: dict[str, dict[str, Any]] = {"Settings": {"chooses_scales": False}, "Trainer": {"scales": TargetScales()}}


def snapshot_from_version_1(tree: Any, arrays: list[Values]) -> StreamSnapshot:
    recipe, layout, stream = _read(tree, arrays)
    return StreamSnapshot(recipe, _layout(layout), stream and _progress(stream))


def rows_from_version_1(tree: Any, arrays: list[Values]) -> SavedRows:
    hashes, passage = _read(tree, arrays)
    return SavedRows.from_state({"hashes": hashes, **passage})


def _layout(old: dict[str, Any]) -> Layout:
    used = [column for column in old["columns"] if column.kind]
    categories = {name: Categories(own["_levels"], own["_has_rare"]) for name, own in old["categories"].items()}
    featurizer = StreamFeaturizer(Parser(used, False, [], len(used)), categories, {})
    kept = {name: old[name] for name in ("targets", "roles", "columns", "task", "spellings")}
    return Layout(featurizer=featurizer, **kept, **old["cells"])


def _progress(old: dict[str, Any]) -> StreamProgress:
    assessor = old["_assessor"]
    committee = assessor["committee"] or {"students": [], "dealt": 0}
    models = [student["model"] for student in (old["_student"], *committee["students"])]
    filters = [
        LearnedFilter(own["trainer_"], own.get("classes_"), own.get("output_of_class_")) if "trainer_" in own else None
        for own in models
    ]
    tally = Tally(old["_scored"], old["_missed"], old["out_of_domain"])
    return StreamProgress(old["gate"], tally, filters, committee["dealt"], assessor["label_spread"], FailedRegions())


def _read(tree: Any, arrays: list[Values]) -> Any:
    """Any object that is not among the records becomes a dict of its attributes."""
    if not isinstance(tree, dict):
        return tree
    if name := tree.get("class"):
        attributes = _read({"dict": tree["dict"]}, arrays) | _ADDED.get(name, {})
        return _RECORDS[name].from_state(attributes) if name in _RECORDS else attributes
    ((kind, content),) = tree.items()
    match kind:
        case "array":
            return arrays[content]
        case "list":
            return [_read(item, arrays) for item in content]
        case "tuple":
            return tuple(_read(item, arrays) for item in content)
        case "dict":
            return {name: _read(item, arrays) for name, item in content.items()}
        case "rows":
            return list(_read(content, arrays))
        case "objects":
            return np.array(_read(content, arrays), dtype=object)
        case "network":
            return Network.from_state(dict(zip(("sizes", "weights"), _read(content, arrays), strict=True)))
    raise ValueError(f"it holds a {kind}")
