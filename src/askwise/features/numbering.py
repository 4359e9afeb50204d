"""Holding mutations to one parent, since a slip in their numbering would credit each effect to the wrong site."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Positions, Rows
from askwise.data.columns import CONSTANT, Column
from askwise.features.kinds.kind import Encoder
from askwise.features.kinds.variants import MUTATION, VariantEncoder
from askwise.features.parser import Parsed, Parser
from askwise.io import cells
from askwise.io.frames import as_frame

_PARENT_NAME = re.compile(r"(?i)parent|wild|(?<![a-z])wt(?![a-z])")
_PROTEIN_NAME = re.compile(rf"{_PARENT_NAME.pattern}|protein|gene(?!r)|enzyme|pdb|uniprot|chain|domain")
_SEQUENCE = r"^\s*[A-Za-z*]{6,}\s*$"
# A column of sequences is taken for the parent if this share of the mutations fits it, when moved by a site or two.
_FITTING_SHARE, _LEAST_SITES, _SHIFTS = 0.8, 3, range(-2, 3)


def require_one_numbering(
    parsed: Parsed,
    columns: Sequence[Column],
    positions: Positions | None,
    encoders: Mapping[str, Encoder] | None = None,
    rows: Rows = None,
) -> None:
    """The first ``rows`` may hold the parent's sequence. Later ones must agree with the fitted ``encoders``."""
    for name in (column.name for column in parsed.described if column.kind == "mutations"):
        changes = _changes(parsed, name, positions)
        if proteins := [column.name for column in columns if _names_proteins(column)]:
            changes = changes.with_columns(protein=parsed.typed.select(proteins).hash_rows().gather(changes["place"]))
        elif isinstance(encoder := (encoders or {}).get(name), VariantEncoder):
            fitted = pl.col("site").replace_strict(
                encoder.variants.parent_letters, default=None, return_dtype=pl.String
            )
            _require(changes.with_columns(parent=fitted), name, "the rows that the model was fitted on")
        frame = None if rows is None else as_frame(rows)
        offered = (own.name for own in columns if own.kind in ("sequence", "category") or own.role == CONSTANT)
        for values in (frame[own] for own in offered if frame is not None and frame.schema.get(own) == pl.String):
            if values.head(100).str.contains(_SEQUENCE).any():
                _require_sequence(changes, name, values)
        # Where two letters are as common, the earlier row is believed.
        counted = changes.with_columns(count=pl.len().over("protein", "site", "old"))
        commonest = pl.col("old").get(pl.col("count").arg_max()).over("protein", "site")
        _require(counted.with_columns(parent=commonest), name, "other rows")


def require_one_parent(rows: pl.DataFrame, columns: Sequence[Column]) -> None:
    """Check rows that are about to be stored, as a model that is fitted on them will."""
    if mutations := [column for column in columns if column.kind == "mutations"]:
        parser = Parser([*mutations, *filter(_names_proteins, columns)], False, mutations)
        require_one_numbering(parser.parse(rows), columns, None, rows=rows)


def _names_proteins(column: Column) -> bool:
    """Recognise the column that says which parent a row has, in a table of several."""
    pattern = {"category": _PROTEIN_NAME, "sequence": _PARENT_NAME}.get(str(column.kind))
    return bool(pattern and pattern.search(column.name))


def _changes(parsed: Parsed, name: str, positions: Positions | None) -> pl.DataFrame:
    """Return a line for each mutation that names the parent's letter."""
    texts, places = pl.Series(parsed.descriptions[name].get("texts").tolist(), dtype=pl.String), np.arange(len(parsed))
    rows = pl.DataFrame({"place": places, "row": 1 + (places if positions is None else positions), "change": texts})
    change = pl.col("change")
    old, site, new = (change.str.extract(MUTATION.pattern, group) for group in (1, 2, 3))
    return (
        rows.with_columns(change.str.split(":"))
        .explode("change")
        .with_columns(old=old, site=site.cast(pl.Int64), new=new, protein=0)
        .filter(pl.col("old") != "?")
    )


def _require_sequence(changes: pl.DataFrame, name: str, sequences: pl.Series) -> None:
    """A sequence is the parent's or the variant's own, so it has a mutation's old letter or its new one."""
    changes = changes.with_columns(sequence=cells.stripped(sequences).str.to_uppercase().gather(changes["place"]))

    def letters(shift: int) -> pl.Expr:
        start = pl.col("site") - 1 + shift
        letter = pl.when(start >= 0).then(pl.col("sequence").str.slice(start, 1))
        return pl.when(letter == pl.col("new")).then("old").when(letter != "").then(letter)

    shares = (changes.select((letters(shift) == pl.col("old")).fill_null(False).mean()).item() for shift in _SHIFTS)
    if changes["site"].n_unique() >= _LEAST_SITES and max(shares) >= _FITTING_SHARE:
        _require(changes.with_columns(parent=letters(0)), name, f"column {sequences.name!r}")


def _require(changes: pl.DataFrame, name: str, source: str) -> None:
    if (wrong := changes.filter(pl.col("old") != pl.col("parent"))).is_empty():
        return
    row, change, site, parent = wrong.select("row", "change", "site", "parent").row(0)
    others = f" {count:,} more rows disagree too." if (count := wrong["row"].n_unique() - 1) else ""
    raise InputError(
        f"Data row {row} has the mutation {change} in {name!r}, but site {site} is {parent} in {source}.{others} "
        "Number every mutation from the same first residue. For several parents, add a column named 'protein'."
    )
