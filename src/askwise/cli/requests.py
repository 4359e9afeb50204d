"""The options about files and columns, as a request, and those about a batch, as an order."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed, require_choice
from askwise.core.types import Mask
from askwise.data.columns import Hints
from askwise.data.matching import canonical
from askwise.data.reading import find_column
from askwise.data.request import Request
from askwise.data.study import Study
from askwise.learner.learner import MAX_BATCH
from askwise.learner.order import Condition, Order

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_USUAL_BATCH = 96
_LISTS = ("ignore", "features", "group", "classes", "pool", "results")


def read_request(options: SimpleNamespace, task: str | None) -> Request:
    if options.decimal is not None:
        require_choice("decimal mark", options.decimal, _DECIMAL_MARKS)
    return Request(
        options.table,
        options.target or (),
        id=options.id,
        task=task,
        non_numeric=options.non_numeric,
        decimal=_DECIMAL_MARKS.get(options.decimal),
        cost=getattr(options, "cost", None),
        hints=_hints(options),
        **{name: getattr(options, name, None) or () for name in _LISTS},
    )


def named_values(texts: list[str] | None, option: str) -> dict[str, str]:
    """Read an option that is given as ``NAME=VALUE``."""
    if unclear := [text for text in texts or () if "=" not in text.strip("=")]:
        raise InputError(f"Write {option} as NAME=VALUE, not {unclear[0]!r}.")
    return {name.strip(): value.strip() for name, value in (text.rsplit("=", 1) for text in texts or ())}


def _hints(options: SimpleNamespace) -> Hints:
    encoders = getattr(options, "encoder", None) or []
    encoder = encoders[0] if len(encoders) == 1 and "=" not in encoders[0] else named_values(encoders, "--encoder")
    return Hints(named_values(getattr(options, "kind", None), "--kind"), encoder, str(options.table.parent))


def read_order(options: SimpleNamespace, study: Study) -> tuple[Order, Mask]:
    """Return the order, and the rows to exclude."""
    caps = named_values(options.max_per, "--max-per")
    if not all(count.isdecimal() for count in caps.values()):
        raise InputError("Write --max-per as COLUMN=NUMBER, such as supplier=5.")
    n = options.n or (MAX_BATCH if options.spend else _USUAL_BATCH)
    rules = options.cost, options.spend, {name: int(count) for name, count in caps.items()}, options.require or ()
    included = np.flatnonzero(_named_rows(options.include, options.id, study))
    order = Order(n, options.goal or "learn", options.method, options.explore, *rules, included)
    return order, _named_rows(options.exclude, options.id, study)


def _named_rows(texts: list[str] | None, identifier: str | None, study: Study) -> Mask:
    """Each text is a condition, or a list of ids or, without an id column, of data row numbers."""
    table, rows = study.values, np.zeros(study.values.height, dtype=bool)
    for text in texts or ():
        if set(text) & set("<>="):
            condition = Condition.read(text, table.columns)
            rows |= condition.met_by(table[condition.column]) & ~study.examples.labelled & ~study.pending
            continue
        ids = (
            table[find_column(identifier, table.columns)]
            if identifier
            else pl.int_range(1, table.height + 1, eager=True)
        )
        keys, names = canonical(ids.cast(pl.String)), pl.Series(text.split(","))
        if len(unknown := names.filter(~canonical(names).is_in(keys.implode()))):
            what = f"no {identifier}" if identifier else "no data row number; for ids, add --id"
            raise InputError(f"Cannot find the row {listed(map(repr, unknown))}: that is {what}.")
        rows |= keys.is_in(canonical(names).implode()).to_numpy()
    return rows
