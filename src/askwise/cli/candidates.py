"""``askwise candidates``."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polars as pl

from askwise.cli.console import print_data, say
from askwise.core.errors import InputError
from askwise.core.options import named_values
from askwise.data.spaces import Space, count_in_words
from askwise.io.reading import read_table
from askwise.io.writing import as_text, check_destination, write_table

# Up to this size, --count also applies the rules.
_COUNTED_ROWS = 200_000


def make_candidates(options: SimpleNamespace, require: Sequence[str] = ()) -> None:
    if options.output:
        check_destination(options.output, [])
    factors = {"alphabet": options.alphabet, "max_mutations": options.max_mutations, **_factors(options)}
    space = Space(_parent(options.parent), require=require, **factors)
    size = (
        "There is no grid, since not every setting has a step."
        if space.size == math.inf
        else f"There are {count_in_words(space.size)} candidates in all{', before the rules' * space.has_rules}."
    )
    say(size)
    if options.count and not (space.has_rules and space.size <= _COUNTED_ROWS):
        return None
    table, notes = space.table(options.sample, options.seed)
    say(*notes)
    if options.count:
        return None
    if clash := [name for name in options.target or () if name in table.columns]:
        raise InputError(f"The target {clash[0]!r} is also a setting. Give it another name.")
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in dict.fromkeys(options.target or ()))
    if not options.output:
        return print_data(as_text(table))
    if options.output.exists() and not options.target:
        raise InputError(f"{options.output} exists and may hold results. Choose another name, or delete it.")
    write_table(table, options.output, options.target or ())
    return say(f"Wrote {table.height:,} rows to {options.output}.")


def _parent(text: str | None) -> str | None:
    # Unlike pathlib, this does not fail on a sequence that is too long for a file's name.
    if text is None or not os.path.isfile(text):  # noqa: PTH113
        return text
    table = read_table(Path(text), ["sequence"])
    if table.height != 1 or "sequence" not in table.columns:
        raise InputError(f"{text} must be a FASTA file with one sequence.")
    return str(table["sequence"][0])


def _factors(options: SimpleNamespace) -> dict[str, Any]:
    mixtures = named_values([text if "=" in text else f"{text}=1" for text in options.mixture or ()], "--mixture")
    try:
        spans = [list(map(int, span.split("-"))) for span in options.sites.split(",")] if options.sites else []
        totals = {
            tuple(map(str.strip, names.split(","))): tuple(map(float, total.split(":", 1)))
            for names, total in mixtures.items()
        }
    except ValueError as error:
        raise InputError(f"Write --sites as 39-41,54 and --mixture as a,b,c=100:5 ({error}).") from error
    return {
        "sites": [site for span in spans for site in range(span[0], min(span[-1], 10**6) + 1)] if spans else None,
        "ranges": {name: ends.split(":") for name, ends in named_values(options.range, "--range").items()},
        "choices": {
            name: list(map(str.strip, values.split(","))) for name, values in _first_split(options.choice).items()
        },
        "mixtures": totals,
    }


def _first_split(texts: list[str] | None) -> dict[str, str]:
    """The values may hold an equals sign, as SMILES do."""
    named_values(texts, "--choice")
    return dict(text.split("=", 1) for text in texts or ())
