"""What is wanted of each target: to learn it, or rows where it is highest, lowest, near a value or of a class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Floats, Values
from askwise.data.matching import canonical
from askwise.data.observations import Observations
from askwise.io.headers import find_column
from askwise.surrogates.scale import Scale

_FORMS = "learn, max, min, near:VALUE or class:NAME"


@dataclass(frozen=True)
class Objective:
    target: str
    kind: str  # "max", "min", "near" or "class"
    value: Any = None  # the number, or the class's place

    def merit(self, outputs: Floats, scale: Scale) -> Floats:
        """Turn rows x outputs on the model's scale into a number per row, of which more is better."""
        if self.kind == "class":
            return outputs[:, self.value]
        if self.kind == "near":
            return np.asarray(-np.abs(outputs[:, 0] - scale.forward(scale.within_domain(np.array(self.value)))))
        return outputs[:, 0] if self.kind == "max" else -outputs[:, 0]

    def describe(self, classes: Values) -> str:
        if self.kind in ("max", "min"):
            return f"the {'highest' if self.kind == 'max' else 'lowest'} {self.target}"
        return f"{self.target} near {self.value:g}" if self.kind == "near" else f"{self.target} = {classes[self.value]}"


def read_objectives(goal: Any, targets: list[Observations]) -> list[Objective]:
    """``goal`` is one for every target, a list in their order or of ``"NAME=GOAL"``, or a mapping from their names.

    A target that is to be learned, or has nothing to go on yet, gets no objective.
    """
    names = [target.name for target in targets]
    if not isinstance(goal, Mapping):
        words = list(goal) if isinstance(goal, list | tuple) else [goal]
        if all(isinstance(word, str) and "=" in word and not word.startswith("class:") for word in words):
            goal = dict(word.split("=", 1) if "=class:" in word else word.rsplit("=", 1) for word in words)
        elif len(words) in (1, len(names)):
            goal = dict(zip(names, words * (len(names) // len(words)), strict=True))
        else:
            raise InputError(f"There are {len(words)} goals for {len(names)} targets. Give one, or one for each.")
    wanted = {find_column(str(name), names, "the targets"): word for name, word in goal.items()}
    objectives = [_read_objective(wanted.get(target.name, "learn"), target) for target in targets]
    return [
        objective for objective, target in zip(objectives, targets, strict=True) if objective and target.labelled.any()
    ]


def _read_objective(word: Any, target: Observations) -> Objective | None:
    is_number = isinstance(word, int | float | np.number) and not isinstance(word, bool)
    classify = target.task == "classification"
    word = f"{'class' if classify else 'near'}:{word}" if is_number else word
    kind, _, value = (part.strip() for part in str(word).partition(":"))
    if word == "learn":
        return None
    if kind == "class" and value:
        return _class_objective(value, target)
    if kind in ("max", "min") and not value:
        if not classify:
            return Objective(target.name, kind)
        if len(target.classes) <= 2 and all(
            str(label).casefold() in ("0", "1", "0.0", "1.0", "false", "true") for label in target.classes
        ):
            return Objective(target.name, "class", int(kind == "max")) if len(target.classes) == 2 else None
    if classify and kind in ("max", "min", "near"):
        raise InputError(
            f"{target.name!r} holds classes ({listed(target.classes)}). Name the one to find with class:NAME."
        )
    if kind == "near" and np.isfinite(number := pl.Series([value]).cast(pl.Float64, strict=False).to_numpy()[0]):
        return Objective(target.name, kind, float(number))
    raise InputError(f"Unknown goal {word!r}. Choose from: {_FORMS}.")


def _class_objective(name: str, target: Observations) -> Objective | None:
    if len(np.unique(target.values[target.labelled])) < 2:
        return None  # with one class so far, the way to another is to cover the pool
    if target.task == "regression":
        raise InputError(
            f"{target.name!r} holds numbers, so it has no class {name!r}. Add --task classification if it should."
        )
    *keys, wanted = canonical(pl.Series([*map(str, target.classes), name])).to_list()
    if wanted not in keys:
        raise InputError(
            f"No row of {target.name!r} has the class {name!r} yet. Its classes are {listed(target.classes, 12)}."
        )
    return Objective(target.name, "class", keys.index(wanted))
