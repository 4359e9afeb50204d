"""Which columns of a streamed table are features and which are targets, and how the labels are read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.options import Reading
from askwise.core.progress import notify
from askwise.core.types import Floats, Mask, Task, Values
from askwise.data.columns import Column
from askwise.data.matching import canonical
from askwise.data.qualifiers import find_qualifiers
from askwise.data.targets import read_target
from askwise.features.misfits import check_features
from askwise.features.stream_featurizer import StreamFeaturizer
from askwise.io import cells
from askwise.io.decimals import with_plain_numbers
from askwise.io.reading import is_workbook
from askwise.io.records import Storable
from askwise.problem.opening import Spelling
from askwise.problem.stated import find_all, stated_roles, target_names
from askwise.stream.columns import describe_first_rows

_FEW_LABELS = 20
_SMALL_NUMBER = 30


@dataclass(eq=False)
class Layout(Storable):
    """Settled by the first rows, though a later row may vary in a column that they do not, or have a new category."""

    targets: list[str]
    roles: dict[str, str]  # the columns that the options keep from being features
    columns: list[Column]
    featurizer: StreamFeaturizer
    decimal: str | None
    non_numeric: str | None
    classes: list[str]  # marks such as NA that are classes
    task: Task | None = None
    spellings: dict[str, str] = field(default_factory=dict)
    means: dict[str, str] = field(default_factory=dict)
    confirm: bool = False
    units: dict[str, str] = field(default_factory=dict)  # of the targets, once a cell has given one

    @classmethod
    def fit(cls, head: pl.DataFrame, targets: Sequence[str], reading: Reading, has_teacher: bool, table: Path) -> Self:
        names = (target_names if has_teacher else find_all)(targets, head.columns)
        roles = stated_roles(reading, head.columns, names) | find_qualifiers(head, names).roles
        plain = with_plain_numbers(head, roles, reading.decimal, is_workbook(table))
        columns = describe_first_rows(plain, reading, roles, names, str(table.parent.resolve()))
        if not reading.confirm:
            check_features(plain, columns, np.arange(plain.height), refuse=True)
        featurizer = StreamFeaturizer.fit(plain, columns)
        return cls(names, roles, columns, featurizer, reading.decimal, reading.non_numeric, list(reading.classes))

    def with_words(self, reading: Reading) -> Self:
        """A later run may give more words a meaning, and confirm its own classes."""
        return replace(self, means={**self.means, **reading.means}, confirm=reading.confirm)

    def for_table(self, table: Path) -> Self:
        """A later table's image paths start from its own folder."""
        parser = self.featurizer.parser.in_folder(str(table.parent.resolve()))
        return replace(self, featurizer=replace(self.featurizer, parser=parser))

    @property
    def names(self) -> list[str]:
        return [*self.targets, *(column.name for column in self.columns)]

    def plain(self, frame: pl.DataFrame, source: Path) -> pl.DataFrame:
        """Spell the names as the first rows did, and write the numbers plainly."""
        spelt = Spelling(self.names, source, lambda: self.columns)(frame)
        return with_plain_numbers(spelt, self.roles, self.decimal, is_workbook(source))

    def encode(self, plain: pl.DataFrame, start: int = 0) -> tuple[Floats, Mask]:
        """Return the rows as numbers, and which cannot be read. ``start`` is the first one's place in its table."""
        points = self.featurizer.transform(plain, start + np.arange(plain.height))
        for note in points.faults().notes():
            notify(note)
        return points.X, points.unreadable

    def labels(self, plain: pl.DataFrame, stated_task: str | None) -> Values:
        """Return each row's label from the target columns, or None where it has none."""
        labels = np.full(plain.height, None)
        if not set(self.targets) <= set(plain.columns) or cells.is_missing(plain[self.targets[0]]).all():
            return labels
        options: dict[str, Any] = {
            "non_numeric": self.non_numeric,
            "means": self.means,
            "keep": self.classes,
            "confirm": self.confirm,
        }
        task, plain = self.task or stated_task, find_qualifiers(plain, self.targets).applied(plain)
        targets = [
            read_target(plain[name], name, task, from_file=True, unit=self.units.get(name, ""), **options)
            for name in self.targets
        ]
        self.units |= {target.name: target.unit for target in targets if target.unit}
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
