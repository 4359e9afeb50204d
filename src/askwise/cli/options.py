"""The options of the command line alone, and how a declared group of options becomes a command's."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer import Argument, Option

from askwise.core.options import Options, declared, option

Table = Annotated[
    Path,
    Argument(metavar="TABLE", help="A CSV, TSV, Excel, Parquet, SDF, SMILES or FASTA file, with one example a row."),
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Give up on an answer after this long.")]


@dataclass(frozen=True, eq=False)
class Inputs(Options):
    target: Sequence[str] = option(
        (), "The column to predict; blank where unmeasured. May be repeated.", "COL", list[str], "--target -t"
    )
    results: Sequence[Path] = option(
        (), "Filled-in batch files. Their blanks count as pending; later files correct earlier.", "FILES", list[Path]
    )
    pool: Sequence[Path] = option(
        (), "Further candidates, of any size: files, a folder of Parquet, or a pattern in quotes.", "FILES", list[Path]
    )


@dataclass(frozen=True, eq=False)
class Outputs(Options):
    output: Path | None = option(
        None, "Write to a .csv, .tsv, .xlsx or .parquet file, not the screen.", "OUT", Path, "--output -o"
    )
    report: Path | None = option(None, "Also write a web page that opens offline.", "PAGE.html", Path)
    json: bool = option(False, "Print one JSON object, for scripts.", "", bool)


@dataclass(frozen=True)
class Without:
    """Annotates a group of options with those of them that a command lacks."""

    names: str


def command(app: typer.Typer) -> Callable[[Callable[..., None]], None]:
    """Add a command in which each parameter that is a group of ``Options`` stands for all of that group's."""

    def add(function: Callable[..., None]) -> None:
        signature, groups, parameters = inspect.signature(function), {}, []
        for name, parameter in signature.parameters.items():
            kind, *notes = get_args(parameter.annotation) or [parameter.annotation]
            if not (isinstance(kind, type) and issubclass(kind, Options)):
                parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
                continue
            options = [
                own
                for own in declared([kind], notes[0].names.split() if notes else ())
                if own.metadata["metavar"] is not None
            ]
            groups[name] = kind, [own.name for own in options]
            parameters += map(_as_parameter, options)

        def run(**given: Any) -> None:
            grouped = {name: kind.of({own: given.pop(own) for own in names}) for name, (kind, names) in groups.items()}
            function(**given, **grouped)

        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__, help=function.__doc__)(run)

    return add


def flags_of(declaration: "Field[Any]") -> list[str]:
    return str(declaration.metadata["flag"] or "--" + declaration.name.replace("_", "-")).split()


def _as_parameter(declaration: "Field[Any]") -> inspect.Parameter:
    name, about, default = declaration.name, declaration.metadata, declaration.default
    shown = "" if default is None or default is False or default == () else f"  [default: {default}]"
    details = Option(*flags_of(declaration), metavar=about["metavar"] or None, help=about["help"] + shown)
    annotation = Annotated[(about["type"] | None, details)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
