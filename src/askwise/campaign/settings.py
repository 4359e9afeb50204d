"""A campaign's settings, and the names under which its file holds them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from askwise.core.options import Reading
from askwise.data.classes import TAGS, declared_classes
from askwise.data.columns import Column
from askwise.problem.stated import code_columns

_READING = ("id", "group", "classes", "non_numeric", "means", "decimal")
_COLUMN = ("name", "kind", "role", "decimal", "encoder", "folder", "unit")
_PLAIN = ("name", "tasks", "goal", "hit", "cost", "model", "seed")


@dataclass(frozen=True, eq=False)
class Settings:
    """What ``Campaign.new`` fixed. Only the tasks, the classes and what words mean can change later."""

    name: str  # tells this campaign from any other
    targets: tuple[str, ...]
    tasks: Mapping[str, str]  # of the targets for which it is settled
    columns: tuple[Column, ...]
    reading: Reading  # id, group, classes, non_numeric, means and decimal; the other options have become ``columns``
    goal: Any
    hit: float | None
    cost: str | None
    controls: tuple[int, ...]  # row numbers
    model: str  # one of askwise's own, so that opening a file never imports code
    seed: int

    @property
    def codes(self) -> list[str]:
        """The columns whose cells must stay as they were typed."""
        return code_columns({column.name: column.role for column in self.columns if not column.kind})

    def task(self, target: str) -> str | None:
        """Tags are classes, of which a row may have several."""
        task = self.tasks.get(target) or ("classification" if declared_classes(self.reading.classes) else None)
        return "classification" if task == TAGS else task

    def stored(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in (*_PLAIN, "targets", "controls")},
            **{name: getattr(self.reading, name) for name in _READING},
            "columns": [{name: getattr(column, name) for name in _COLUMN} for column in self.columns],
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            targets=tuple(stored["targets"]),
            columns=tuple(
                Column(**{name: column[name] for name in _COLUMN if name in column}) for column in stored["columns"]
            ),
            reading=Reading.of({name: stored.get(name) for name in _READING}),
            controls=tuple(stored["controls"]),
            **{name: stored[name] for name in _PLAIN},
        )
