"""Columns of protein, DNA or RNA sequences."""

import re
from functools import partial

import numpy as np
import polars as pl

from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions
from askwise.features.kinds.kind import Kind, Sample, share
from askwise.features.kinds.variants import VariantEncoder, describe_variants
from askwise.io.libraries import RESIDUES

LONGEST_SEQUENCE = 100_000


def _are_sequences(sample: Sample) -> bool:
    cells, name = sample.cells, sample.name
    is_named = bool(re.search("seq|variant|peptide|protein|[dr]na|combo|aas?$", name))
    letters = re.compile(f"[{RESIDUES}X*-]+|[ACGUN-]+|[acgtun]+" + f"|(?i:[{RESIDUES}]{{12,}})" * is_named)
    lengths = [len(cell) for cell in cells]
    # Words in capitals soon use a B, J, O, U or Z.
    is_proved = len(cells) >= 12 and (np.median(lengths) >= 8 or (min(lengths) == max(lengths) >= 3))
    return bool(
        share(letters.fullmatch, cells) > 0.95 and (is_proved or (is_named and len(cells) > 3 and min(lengths) > 1))
    )


def _describe_sequences(sequences: pl.Series, column: Column) -> Descriptions:
    text = sequences.str.to_uppercase().str.replace_all(r"\s", "")
    is_readable = text.str.contains(r"^[A-Z*.-]+$") & (text.str.len_bytes() <= LONGEST_SEQUENCE)
    return describe_variants(column.name, text.set(~is_readable, None).to_list())


KIND = Kind(
    "sequence",
    "Sequences",
    _are_sequences,
    describe=_describe_sequences,
    fit=partial(VariantEncoder.fit, are_mutations=False),
)
