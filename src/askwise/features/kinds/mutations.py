"""Columns of lists of mutations, such as ``A24G:L56P``."""

import re
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl

from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions
from askwise.features.kinds.kind import Kind, Sample, share
from askwise.features.kinds.variants import MUTATION, VariantEncoder, describe_variants
from askwise.io.libraries import RESIDUES

MUTATION_LIST = re.compile(rf"{MUTATION.pattern}([\s:,;/+_|-]+{MUTATION.pattern})*")
WILD_TYPE = re.compile(r"(?i)wt|wild[ _-]?type|parent|none|native|-|")


def _are_mutations(sample: Sample) -> bool:
    changed = [cell for cell in sample.cells if not WILD_TYPE.fullmatch(cell)]
    if not changed or share(MUTATION_LIST.fullmatch, changed) < 0.9:
        return False
    parents = defaultdict(list)
    for parent, site, _ in MUTATION.findall(" ".join(changed)):
        parents[site].append(parent)
    # Codes such as A12B have no reason to agree on what was at each site.
    agree = np.mean([len(set(letters)) == 1 and letters[0] in RESIDUES for letters in parents.values()]) > 0.95
    return bool(agree and (re.search("mut|variant|subst", sample.name) or max(map(len, parents.values())) > 2))


def _canonical_mutations(cell: str) -> str | None:
    if WILD_TYPE.fullmatch(cell):
        return ""
    if not MUTATION_LIST.fullmatch(cell := cell.upper()):
        return None
    changes = sorted({(int(site), old, new) for old, site, new in MUTATION.findall(cell) if old != new})
    if len({site for site, *_ in changes}) < len(changes):
        return None
    return ":".join(f"{old}{site}{new}" for site, old, new in changes)


def _describe_mutations(texts: pl.Series, column: Column) -> Descriptions:
    return describe_variants(column.name, [_canonical_mutations(text) for text in texts])


KIND = Kind(
    "mutations",
    "Mutations",
    _are_mutations,
    describe=_describe_mutations,
    fit=partial(VariantEncoder.fit, are_mutations=True),
)
