"""A campaign at one moment: its history with its table, and the problem that they pose."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from askwise.campaign.history import History
from askwise.campaign.ledger import Part
from askwise.campaign.settings import Settings
from askwise.core.types import Mask, Positions
from askwise.data.classes import TAGS, as_tags, read_tags
from askwise.data.columns import CONSTANT, COST, Column
from askwise.data.duplicates import read_groups
from askwise.data.matching import Matcher, canonical
from askwise.features.kinds.number import with_unit
from askwise.features.roles import Hints, describe_columns
from askwise.io.decimals import usual_decimal_mark
from askwise.io.headers import find_column
from askwise.io.rows import join_rows
from askwise.problem.problem import Problem
from askwise.problem.results import key_columns
from askwise.problem.stated import stated_groups


@dataclass(frozen=True, eq=False)
class Table:
    """The rows, with their target columns blank. Rows are numbered from 1, and positions from 0."""

    identifier: str | None
    parts: tuple[Part, ...] = ()

    @cached_property
    def typed(self) -> pl.DataFrame:
        return pl.DataFrame(join_rows([part.typed for part in self.parts]))

    @cached_property
    def plain(self) -> pl.DataFrame:
        return pl.DataFrame(join_rows([part.plain for part in self.parts]))

    @cached_property
    def ids(self) -> pl.Series:
        """The id column, in which ``007`` and ``7`` agree."""
        return canonical(self.plain[self.identifier or ""])

    def __len__(self) -> int:
        return self.typed.height

    def mask(self, rows: Collection[int] | pl.Series) -> Mask:
        mask = np.zeros(len(self), dtype=bool)
        mask[(rows.to_numpy() if isinstance(rows, pl.Series) else np.fromiter(rows, np.intp)) - 1] = True
        return mask


@dataclass(frozen=True, eq=False)
class State:
    history: History
    table: Table

    @property
    def settings(self) -> Settings:
        return self.history.settings

    @cached_property
    def columns(self) -> list[Column]:
        """The roles that ``new`` gave, except that a constant becomes a feature once new rows differ in it."""
        plain, columns = self.table.plain, self.settings.columns
        names = [c.name for c in columns if c.role == CONSTANT] if len(self.table.parts) > 1 else []
        varied = [name for name in names if canonical(plain[name].drop_nulls().unique()).n_unique() > 1]
        found = describe_columns(plain.select(varied), np.ones(plain.height, dtype=bool), Hints(are_features=True))
        first = self.table.parts[0].plain
        return [next((own for own in found if own.name == c.name), with_unit(c, first[c.name])) for c in columns]

    @cached_property
    def matcher(self) -> Matcher:
        table, keys = self.table, key_columns(self.columns)
        return Matcher(
            table.plain, keys, table.identifier, np.arange(len(table)), True, table.mask(self.history.pending)
        )

    def with_cost(self, cost: Any) -> "State":
        """Return the state in which a column that is only now named as the cost is no feature."""
        if not isinstance(cost, str) or cost == self.settings.cost:
            return self
        name = find_column(cost, self.table.plain.columns)
        columns = tuple(Column(name, None, COST) if own.name == name else own for own in self.settings.columns)
        return State(replace(self.history, settings=replace(self.settings, columns=columns)), self.table)

    def answered(self, target: str) -> Mask:
        return self.table.mask(self.history.answers(target)["row"])

    def failed(self, target: str) -> Mask:
        return self.table.mask(self.history.frames[target]["row"]) & ~self.answered(target)

    @cached_property
    def problem(self) -> Problem:
        """The table's rows, and then a copy of a row for each replicate.

        Each plate of each round is a block, from 1. Results that no round asked for are block 0, and no result is -1.
        """
        history, count = self.history, len(self.table)
        places, copied = self._places()
        typed, plain = (pl.concat([own, own[copied]]) for own in (self.table.typed, self.table.plain))
        groups = stated_groups(plain, self.settings.reading.group)
        group, targets = None if groups is None else read_groups(groups, plain.height), []
        for name, positions in places.items():
            own, failed = history.observations(name), np.pad(self.failed(name), (0, len(copied)))
            values = history.answers(name)["value"].alias(name)
            tags = as_tags(values) if self.settings.tasks.get(name) == TAGS and len(values) else None
            block = np.full(plain.height, -1)
            block[positions] = own.block
            for part in [own] if tags is None else read_tags(tags):
                targets.append(
                    replace(part.placed(positions, plain.height), failed=failed, group=group, block=block, notes=())
                )
        return Problem(
            plain,
            targets,
            self.columns,
            pending=np.flatnonzero(self.table.mask(history.pending)),
            excluded=np.append(np.flatnonzero(self.table.mask(history.skipped)), count + np.arange(len(copied))),
            identifier=self.table.identifier,
            decimal=usual_decimal_mark(typed, self.settings.codes, self.settings.reading.decimal),
            typed=typed,
            is_text=True,
        )

    def _places(self) -> tuple[dict[str, Positions], Positions]:
        """Return the positions of each target's answers, and of the rows that are copied for replicates."""
        places, copies = {}, dict[tuple[int, int], int]()
        for name in self.settings.targets:
            rows, turns = self.history.answers(name).select("row", turn=pl.int_range(pl.len()).over("row"))
            places[name] = rows.to_numpy() - 1
            for line in (turns > 0).arg_true():
                places[name][line] = copies.setdefault((rows[line], turns[line]), len(self.table) + len(copies))
        return places, np.array([row - 1 for row, _ in copies], dtype=np.intp)
