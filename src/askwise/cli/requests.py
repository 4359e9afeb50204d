"""The options about files and columns, as a request."""

from types import SimpleNamespace

from askwise.core.errors import require_choice
from askwise.data.request import Request

_DECIMAL_MARKS = {"point": ".", "comma": ","}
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
        **{name: getattr(options, name, None) or () for name in _LISTS},
    )
