"""The columns that the options name, and the roles that those give them."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from askwise.core.errors import InputError
from askwise.core.options import Reading
from askwise.core.types import Rows
from askwise.data.columns import COST, IDENTIFIER
from askwise.io.frames import column_of
from askwise.io.headers import find_column, loose


def find_all(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Resolve names, each of which may be a list with commas unless a column is called just that."""
    return list(dict.fromkeys(find_column(part, columns) for part in _parts(names, columns)))


def target_names(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Resolve the names of targets that need not be columns yet."""
    known = set(map(loose, columns))
    return [find_column(part, columns) if loose(part) in known else part.strip() for part in _parts(names, columns)]


def _parts(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    known = set(map(loose, columns)) if names else ()
    return [part for name in names for part in ([name] if loose(name) in known else name.split(","))]


def stated_roles(reading: Reading, columns: Sequence[str], targets: Sequence[str], cost: Any = None) -> dict[str, str]:
    """Return the columns that the options keep from being features, each with the reason."""
    features = find_all(reading.features, columns)
    roles = {name: "not in --features" for name in columns if features and name not in [*features, *targets]}
    roles |= dict.fromkeys(find_all(reading.ignore, columns), "ignored")
    # One column that names groups is a kind of id. Several, such as a recipe's ingredients, stay features.
    grouping = find_all(reading.group, columns)
    for option, role in (reading.id, IDENTIFIER), (grouping[0] if len(grouping) == 1 else None, "group"), (cost, COST):
        if isinstance(option, str) and (name := find_column(option, columns)) not in features:
            roles[name] = role
    # To say what the id column holds is to ask for it as a feature.
    if reading.id and not isinstance(reading.kinds, str) and loose(reading.id) in map(loose, reading.kinds):
        roles.pop(find_column(reading.id, columns), None)
    if clash := [name for name in targets if name in roles or name in features]:
        raise InputError(f"The target {clash[0]!r} cannot also be a feature, an id, a group or ignored.")
    return roles


def stated_groups(rows: Rows, names: Sequence[str]) -> Any:
    """Return what names each row's group, or None."""
    parts = [column_of(rows, name) for name in names]
    return pl.DataFrame(parts) if len(parts) > 1 else next(iter(parts), None)


def code_columns(roles: Mapping[str, str]) -> list[str]:
    """Return the columns whose cells may be codes, such as 1,2, and so must stay as they are."""
    return [name for name, role in roles.items() if role != COST]
