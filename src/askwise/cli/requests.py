"""The options about files and columns, as a request, and those about a batch, as an order."""

from types import SimpleNamespace

from askwise.core.errors import InputError, require_choice
from askwise.core.types import Mask
from askwise.data.columns import Hints
from askwise.data.conditions import named_rows
from askwise.data.request import Request
from askwise.data.study import Study
from askwise.io.stores.opening import find_files
from askwise.learner.order import MAX_BATCH, Order

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_USUAL_BATCH = 96
_LISTS = ("ignore", "features", "group", "classes", "include", "exclude")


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
        pool=find_files(getattr(options, "pool", None) or ()),
        results=find_files(getattr(options, "results", None) or ()),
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


def batch_size(options: SimpleNamespace) -> int:
    return int(options.n or (MAX_BATCH if options.spend else _USUAL_BATCH))


def read_caps(options: SimpleNamespace) -> dict[str, int]:
    caps = named_values(options.max_per, "--max-per")
    if not all(count.isdecimal() for count in caps.values()):
        raise InputError("Write --max-per as COLUMN=NUMBER, such as supplier=5.")
    return {name: int(count) for name, count in caps.items()}


def read_order(options: SimpleNamespace, study: Study) -> tuple[Order, Mask]:
    """Return the order, and the rows to exclude."""
    is_free, positions = ~study.examples.labelled & ~study.pending, study.examples.positions
    included, excluded = (
        named_rows(rows or (), study.values, options.id, is_free, positions)
        for rows in (options.include, options.exclude)
    )
    rules = options.cost, options.spend, read_caps(options), options.require or (), positions[included]
    return Order(batch_size(options), options.goal or "learn", options.method, options.explore, *rules), excluded
