"""The files that a command is to read, and what the user said about their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from askwise.core.errors import InputError
from askwise.data.columns import IDENTIFIER, Hints
from askwise.io.headers import find_column, loose

COST = "cost"


@dataclass(frozen=True)
class Request:
    table: Path
    targets: Sequence[str]
    id: str | None = None
    ignore: Sequence[str] = ()
    features: Sequence[str] = ()
    group: Sequence[str] = ()
    task: str | None = None
    non_numeric: str | None = None
    classes: Sequence[str] = ()
    decimal: str | None = None
    pool: Sequence[Path] = ()
    results: Sequence[Path] = ()
    cost: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    hints: Hints = field(default_factory=Hints)

    @property
    def files(self) -> list[Path]:
        return [self.table, *self.pool, *self.results]


def find_all(names: Sequence[str], table: pl.DataFrame) -> list[str]:
    """Resolve names, each of which may be a list with commas unless a column is called just that."""
    known = set(map(loose, table.columns))
    parts = [part for name in names for part in ([name] if loose(name) in known else name.split(","))]
    return list(dict.fromkeys(find_column(part, table.columns) for part in parts))


def target_names(names: Sequence[str], table: pl.DataFrame) -> list[str]:
    """Resolve the names of targets that need not be columns yet."""
    known = set(map(loose, table.columns))
    parts = [part.strip() for name in names for part in ([name] if loose(name) in known else name.split(","))]
    return [find_column(part, table.columns) if loose(part) in known else part for part in parts]


def stated_roles(request: Request, table: pl.DataFrame, targets: list[str]) -> dict[str, str]:
    """Return the columns that the options keep from being features, each with the reason."""
    features = find_all(request.features, table)
    roles = {name: "not in --features" for name in table.columns if features and name not in features + targets}
    roles |= dict.fromkeys(find_all(request.ignore, table), "ignored")
    # One column that names groups is a kind of id. Several, such as a recipe's ingredients, stay features.
    grouping = find_all(request.group, table)
    for option, role in (
        (request.id, IDENTIFIER),
        (grouping[0] if len(grouping) == 1 else None, "group"),
        (request.cost, COST),
    ):
        if option and (name := find_column(option, table.columns)) not in features:
            roles[name] = role
    if clash := [name for name in targets if name in roles or name in features]:
        raise InputError(f"The target {clash[0]!r} cannot also be a feature, an id, a group or ignored.")
    return roles
