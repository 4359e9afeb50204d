"""The options of a table's stream. This imports no numerical library, since ``askwise --help`` reads it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askwise.core.errors import InputError, require_count
from askwise.core.options import Options, option


@dataclass(frozen=True, eq=False)
class Teaching(Options):
    """Where the labels come from, and where they are kept."""

    teacher: str | None = option(
        None, "A program that speaks JSON lines, or module:function. Without one, the target column answers.", "COMMAND"
    )
    timeout: float | None = option(None, "Give up on an answer after this long.", "SECONDS", float)
    labelled: Path | None = option(None, "A labelled table to learn first.", "FILE", Path)
    state: Path | None = option(None, "Keep the answers and the model here, and resume.", "FILE", Path)


@dataclass(frozen=True, eq=False)
class Streaming(Options):
    """The gate and the model. An option that is None is as the state has it, or else the default."""

    budget: float | None = option(None, "The share of rows to ask about.  [default: 0.1]", "P", float)
    tolerance: float | None = option(None, "Ask wherever the error may exceed this.", "E", float)
    max_calls: int | None = option(None, "Never ask more often than this.", "N", int)
    bounds: Any = option(None, "Ask where the criterion lies between.", "LOW,HIGH")
    warmup: int | None = option(None, "Labels before the gate decides.  [default: 10]", "N", int)
    criterion: str | None = option(None, "variance, margin, entropy and others.", "C")
    committee: int | None = option(None, "Add half-sample models on this many shards.", "N", int)
    hidden: Any = option(None, "Such as 32,16, or none for a linear model.", "WIDTHS")
    update: str | None = option(None, "uncompressed, or the paper's compressed.", "U")
    form: str | None = option(None, "How P is held: exact, node, low-rank and others.", "F")
    forgetting: float | None = option(None, "Such as 0.995, to follow a target that drifts.", "F", float)
    level: float | None = option(None, "The share that intervals should hold.  [default: 0.9]", "P", float)
    seed: int | None = option(None, "The same seed gives the same result.", "S", int)

    def __post_init__(self) -> None:
        for what, value, least in ("--max-calls", self.max_calls, 1), ("The seed", self.seed, 0):
            require_count(what, least if value is None else value, least)
        try:
            if isinstance(hidden := self.hidden, str):
                self._set(hidden=() if hidden in ("", "0", "none") else tuple(map(int, hidden.split(","))))
            if isinstance(self.bounds, str):
                self._set(bounds=tuple(float(bound) if bound.strip() else None for bound in self.bounds.split(",")))
        except ValueError as error:
            raise InputError(f"--hidden and --bounds take numbers with commas between ({error}).") from error
