"""Every option, declared once. The Python calls and the command line both take theirs from here.

This imports no numerical library, since ``askwise --help`` reads it.
"""

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from functools import wraps
from typing import Any, Self, TypeVar

from askwise.core.errors import InputError, require_choice, require_count

Function = TypeVar("Function", bound=Callable[..., Any])

DEFAULT_EXPLORE = 0.3
USUAL_BATCH, MAX_BATCH = 96, 50_000
# The options of reading that a campaign takes only when it starts.
FIXED_AT_NEW = ("id", "ignore", "features", "group", "kinds", "encoder")
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


def option(default: Any, help: str, metavar: str | None = None, typed_as: Any = str, flag: str | None = None) -> Any:
    """An option without a ``metavar`` is for Python alone. ``typed_as`` is its type on the command line."""
    return field(default=default, metadata={"help": help, "metavar": metavar, "type": typed_as, "flag": flag})


def _names(help: str, metavar: str = "COLS", flag: str | None = None) -> Any:
    return option((), help, metavar, list[str], flag)


@dataclass(frozen=True, eq=False)
class Options:
    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Take this kind's options from among others. None stands for the default."""
        return cls(**{own.name: given[own.name] for own in fields(cls) if given.get(own.name) is not None})

    def _set(self, **values: Any) -> None:
        vars(self).update(values)


@dataclass(frozen=True, eq=False)
class Reading(Options):
    """How a table is read."""

    id: str | None = option(None, "The column that names each row.", "COL")
    ignore: Sequence[str] = _names("Columns to leave out, with commas between.")
    features: Sequence[str] = _names("Use only these columns.")
    group: Sequence[str] = _names("Rows that agree in these columns are never split between a fit and its test.")
    kinds: Mapping[str, str] | str = _names(
        "What a column holds: number, category, date, smiles, reagent, reaction, formula, sequence, mutations, tags, "
        "text, image or embedding.",
        "COL=KIND",
        "--kind",
    )
    encoder: Mapping[str, str] | str = _names("A pretrained model for text or images, or auto.", "[COL=]MODEL")
    task: str | None = option(None, "regression, classification or tags, where it is unclear.", "T")
    means: Mapping[str, str] = _names(
        "What a word in a target means: a number, a bound, failed, untested or a class.", "WORD=VALUE"
    )
    non_numeric: str | None = option(
        None, "Take all of a target's other cells one way: bounds, failures or unmeasured.", "HOW"
    )
    classes: Sequence[str] = _names(
        "Declares a class, even one such as NA. With two or more, no other is taken.", "NAME", "--class"
    )
    confirm: bool = option(False, "Take values and names that look like slips as they were typed.", "", bool)
    as_run: bool = option(False, "Where results disagree with their rows, they show what was really run.", "", bool)
    sheet: Sequence[str] = _names("The sheets of a workbook to read, or all.", "NAMES")
    decimal: str | None = option(None, "point or comma, where 1,234 could be read both ways.", "MARK")

    def __post_init__(self) -> None:
        self._set(
            **{name: _as_list(getattr(self, name)) for name in ("ignore", "features", "group", "classes", "sheet")}
        )
        self._set(means=_read_meanings(self.means))
        if not isinstance(self.kinds, Mapping | str):
            self._set(kinds=named_values(self.kinds, "--kind"))
        if not isinstance(given := self.encoder, Mapping | str):
            self._set(encoder=given[0] if len(given) == 1 and "=" not in given[0] else named_values(given, "--encoder"))
        if self.decimal is not None:
            require_choice("decimal mark", self.decimal, _DECIMAL_MARKS)
            self._set(decimal=_DECIMAL_MARKS[self.decimal])


@dataclass(frozen=True, eq=False)
class Modelling(Options):
    """Which model is fitted, and how."""

    model: Any = option("blend", "blend, linear, forest, boosting, gp, network, or module:object for your own.", "NAME")
    seed: int = option(0, "The same seed gives the same result.", "S", int)
    groups: Any = option(None, "A group for each row. Rows of one group are never split between a fit and its test.")
    sample_weight: Any = option(None, "A weight for each row.")
    fit_params: Mapping[str, Any] | None = option(
        None, "Passed to the model's fit. Entries with one value per row follow their rows."
    )
    device: Any = option(None, "Where a torch network, and the selection, should run, such as 'cuda'.")
    predictions: Any = option(None, "In place of a model, its predictions or class probabilities for every row.")

    def __post_init__(self) -> None:
        require_count("The seed", self.seed, least=0)


@dataclass(frozen=True, eq=False)
class BatchRequest(Options):
    """What a batch is for, and the rules that it must keep."""

    n: int | None = option(None, f"How many rows to pick.  [default: {USUAL_BATCH}]", "N", int, "-n")
    goal: Any = option(
        "learn", "learn, max, min, near:VALUE or class:NAME, or one for each target.", "[COL=]G", list[str]
    )
    explore: float = option(
        DEFAULT_EXPLORE, "With a goal, from 0 for the best predictions to 1 for learning.", "X", float
    )
    method: str = option("localised", "localised, halves, kalman, I, G, cluster, margin or random.", "M")
    cost: Any = option(None, "The column with each row's cost.", "COL")
    spend: float | None = option(None, "The most that the batch may cost.", "TOTAL", float)
    max_per: Any = _names("At most K rows of each group, or of each scaffold.", "COL=K")
    require: Sequence[str] = _names("A rule on columns or targets, such as 'logP<5 and base!=NaOH,KOH'.", "RULE")
    include: Any = _names("Rows that must be in the batch: ids, row numbers or a rule.", "ROWS")
    exclude: Any = _names("The same for rows that must not be.", "ROWS")
    pending: Any = option((), "Positions, or a mask, of rows whose labels are on their way.")

    def __post_init__(self) -> None:
        require_count("The batch size n", self.size)
        if not 0 <= self.explore <= 1:
            raise InputError(f"explore runs from 0, for the best predictions, to 1, for learning; not {self.explore}.")
        if self.spend is not None and (self.cost is None or not 0 < self.spend < math.inf):
            raise InputError("A total to spend must be above zero, and needs a cost for each row (--cost).")
        self._set(require=_as_list(self.require), max_per=_read_caps(self.max_per))

    @property
    def size(self) -> int:
        """Without ``n``, a total to spend decides how many rows there are."""
        return self.n if self.n is not None else MAX_BATCH if self.spend else USUAL_BATCH


@dataclass(frozen=True, eq=False)
class Compute(Options):
    """Where the work runs. No result depends on it."""

    workers: int | None = option(None, "How many cores to use.  [default: all]", "N", int)
    scheduler: Any = option(None, "Run fits and scans on this Dask cluster.", "ADDRESS")


def _as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def named_values(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """Read an option that is given as ``NAME=VALUE``."""
    if unclear := [text for text in texts or () if "=" not in text.strip("=")]:
        raise InputError(f"Write {option} as NAME=VALUE, not {unclear[0]!r}.")
    return {name.strip(): value.strip() for name, value in (text.rsplit("=", 1) for text in texts or ())}


def _read_meanings(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(word): "untested" if value is None else str(value) for word, value in given.items()}
    # The value may be a bound such as <=1.
    pairs = [re.fullmatch(r"(.+?)\s*=\s*(\S.*)", text) for text in _as_list(given)]
    if not all(pairs):
        raise InputError("Write --means as WORD=VALUE, such as 'trace=<1'.")
    return {pair[1]: pair[2] for pair in pairs if pair}


def _read_caps(given: Any) -> list[tuple[Any, int]]:
    """Return pairs of a column's name, or a group for each row, and the most rows that one group may have."""
    caps: list[Any] = list(given.items()) if isinstance(given, Mapping) else _as_list(given)
    if caps and isinstance(caps[0], str):
        typed = named_values(caps, "--max-per")
        if not all(count.isdecimal() for count in typed.values()):
            raise InputError("Write --max-per as COLUMN=NUMBER, such as supplier=5.")
        caps = [(name, int(count)) for name, count in typed.items()]
    for _, most in caps:
        require_count("The most rows of a group", most)
    return caps


def declared(kinds: Iterable[type[Options]], without: Collection[str] = ()) -> list["Field[Any]"]:
    return [own for kind in kinds for own in fields(kind) if own.name not in without]


def with_options(*kinds: type[Options], without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Let a function's ``**options`` take just these options, and show them in its signature and its docstring."""

    def decorate(function: Function) -> Function:
        *own, _ = (signature := inspect.signature(function)).parameters.values()
        added = declared(kinds, {*without, *signature.parameters})
        keywords = [
            inspect.Parameter(o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default, annotation=o.type)
            for o in added
        ]
        signature = signature.replace(parameters=[*own, *keywords])

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            if unknown := [name for name in options if name not in signature.parameters]:
                raise TypeError(f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}")
            return function(*arguments, **options)

        lines = "\n".join(f"{o.name}: {o.metadata['help']}" for o in added)
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{textwrap.indent(lines, '    ')}\n"
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked  # type: ignore[return-value]

    return decorate
