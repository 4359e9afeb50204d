"""The options of a campaign's closed loop. This imports no numerical library, since ``askwise --help`` reads it."""

from dataclasses import dataclass

from askwise.core.errors import InputError, require_count
from askwise.core.options import Options, option


@dataclass(frozen=True, eq=False)
class RunRequest(Options):
    """When a run stops, and how many questions it puts at a time."""

    budget: int | None = option(None, "Stop after this many calls, over all the campaign's runs.", "N", int)
    error: float | None = option(None, "Stop once the error on new rows is this low.", "E", float)
    hits: int | None = option(None, "Stop at this many hits.", "N", int)
    n: int | None = option(None, "The batch size.  [default: grows]", "N", int, "-n")
    workers: int = option(1, "How many teachers work at once.", "N", int)

    def __post_init__(self) -> None:
        if self.budget is None and self.error is None and self.hits is None:
            raise InputError("Say when to stop, with --budget, --error or --hits.")
        for name, count in ("The budget", self.budget), ("hits", self.hits), ("The batch size n", self.n):
            if count is not None:
                require_count(name, count)
