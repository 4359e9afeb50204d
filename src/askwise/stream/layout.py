"""How the columns of a streamed table become a row of numbers, a label, and a question for the teacher."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.types import Floats, Task, Values
from askwise.data.columns import Column
from askwise.data.matching import canonical
from askwise.data.targets import read_target
from askwise.features.kinds.catalogue import is_described, read_column
from askwise.features.ordinary import Categories, number_matrix
from askwise.features.roles import Hints, describe_columns
from askwise.io import cells
from askwise.io.decimals import with_plain_numbers
from askwise.io.headers import loose
from askwise.problem.stated import find_all, stated_roles, target_names

_FEW_LABELS = 20
_SMALL_NUMBER = 30


class Layout:
    """Settled by the first rows, though a later row may vary in a column that they do not, or have a new category."""

    def __init__(self, head: pl.DataFrame, targets: Sequence[str], reading: Reading, has_teacher: bool) -> None:
        self.targets = (target_names if has_teacher else find_all)(targets, head.columns)
        self.roles = stated_roles(reading, head.columns, self.targets)
        self.task: Task | None = None
        self.spellings: dict[str, str] = {}
        self.cells = {"decimal": reading.decimal, "non_numeric": reading.non_numeric, "classes": list(reading.classes)}
        self.columns: list[Column] = []
        offered = self.plain(head).drop(*self.roles, *self.targets, strict=False)
        everything = np.ones(head.height, dtype=bool)
        self.columns = describe_columns(offered, everything, Hints(are_features=bool(reading.features)))
        self.columns = [
            Column(c.name, None, f"{c.kind}, which streams do not read") if is_described(c) else c for c in self.columns
        ]
        if not (used := [column for column in self.columns if column.kind]):
            roles = listed(f"{column.name!r} ({column.role})" for column in self.columns) or "there are none"
            raise InputError(f"No column can serve as a feature: {roles}. Name some with --features.")
        self.categories = {
            column.name: Categories.fit(read_column(column, offered[column.name]), more_to_come=True)
            for column in used
            if column.kind == "category"
        }
        self.columns += [Column(name, None, role) for name, role in self.roles.items()]

    def plain(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Spell the names as the first rows did, and write the numbers plainly."""
        known = {loose(name): name for name in (*self.targets, *(c.name for c in self.columns))}
        renamed = {name: known[loose(name)] for name in frame.columns if known.get(loose(name), name) not in frame}
        return with_plain_numbers(frame.rename(renamed), self.roles, self.cells["decimal"])  # type: ignore[arg-type]

    def rows(self, plain: pl.DataFrame) -> Floats:
        used = [column for column in self.columns if column.kind]
        if absent := [column.name for column in used if column.name not in plain.columns]:
            raise InputError(f"These rows lack columns that the stream began with: {listed(map(repr, absent))}.")
        typed = pl.DataFrame([read_column(column, plain[column.name]) for column in used])
        flags = [encoder(typed[name]) for name, encoder in self.categories.items()]
        rows = np.hstack([number_matrix(typed), *flags], dtype=float)
        return np.where(np.abs(rows) < 1e150, rows, np.nan)

    def labels(self, plain: pl.DataFrame, stated_task: str | None) -> Values:
        """Return each row's label from the target columns, or None where it has none."""
        labels = np.full(plain.height, None)
        if not set(self.targets) <= set(plain.columns) or cells.is_missing(plain[self.targets[0]]).all():
            return labels
        options: dict[str, Any] = {"non_numeric": self.cells["non_numeric"], "keep": self.cells["classes"]}
        task = self.task or stated_task
        targets = [read_target(plain[name], name, task, from_file=True, **options) for name in self.targets]
        known = np.flatnonzero(np.all([target.labelled for target in targets], axis=0))
        if len(known) and self.task is None:
            given = [target.take(known).as_given().tolist() for target in targets]
            self.settle_task(stated_task or (None if len(known) < _FEW_LABELS else targets[0].task), given[0])
        if self.task == "classification" and len(known):
            names = np.array(self.spelled(targets[0].classes.tolist()), dtype=object)
            labels[known] = names[targets[0].values[known].astype(int)]
        elif len(known):
            values = np.column_stack([target.values[known] for target in targets])
            labels[known] = np.fromiter((values if len(targets) > 1 else values[:, 0]).tolist(), dtype=object)
        return labels

    def settle_task(self, task: Any, first_labels: Sequence[Any]) -> None:
        """Without a ``task``, the first labels decide, unless they could be numbers or classes."""
        if task is None:
            is_text = any(isinstance(label, str | bool) for label in first_labels)
            is_small = all(isinstance(x, int | float) and abs(x) <= _SMALL_NUMBER and x % 1 == 0 for x in first_labels)
            if is_small and not is_text:
                raise InputError(
                    f"The first labels ({listed(first_labels)}) could be numbers or classes. "
                    "Say which with --task regression or --task classification."
                )
            task = "classification" if is_text else "regression"
        if task == "classification" and len(self.targets) > 1:
            raise InputError("A stream learns one column of classes, or several of numbers. Name one target.")
        self.task = task

    def spelled(self, classes: Sequence[Any]) -> list[str]:
        """Name each class as it was first typed, so that ``1`` and ``1.0`` stay one."""
        names = pl.Series([str(label).strip() for label in classes], dtype=pl.String)
        keys = canonical(names).zip_with(~cells.is_missing(names), names)
        return [self.spellings.setdefault(key, name) for key, name in zip(keys, names, strict=True)]


def fingerprint(question: dict[str, Any]) -> bytes:
    return hashlib.sha256(json.dumps(question, sort_keys=True).encode()).digest()
