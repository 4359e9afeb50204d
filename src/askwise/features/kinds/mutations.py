"""Columns of lists of mutations, such as ``A24G:L56P``, ``p.Ala24Gly``, or ``24G`` and ``G24`` for a new letter."""

import re
from collections import defaultdict
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from askwise.data.columns import ID_NAME, Column
from askwise.features.descriptions import Descriptions
from askwise.features.kinds.kind import Kind, Sample
from askwise.features.kinds.variants import VariantEncoder, describe_variants
from askwise.io.libraries import RESIDUES

_WILD_TYPE = re.compile(r"(?i)wt|wild[ _-]?type|parent|none|native|-|(p\.)?\(?=\)?|")
_NAMES = "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR TER DEL"
_LETTER_OF = dict(zip(_NAMES.split(), RESIDUES + "*-", strict=True))
_LETTER = "|".join([*_LETTER_OF, "[A-Z]"])
_CHANGE = re.compile(rf"({_LETTER}|)([0-9]{{1,5}})({_LETTER}|[*=]|)")
_SEPARATORS = re.compile(r"(?:P\.|[\s:,;/+_|()\[\]-])+")
# The short forms look like wells, seats and codes, but so many letters with no B, J, O, U or Z are residues.
_TELLING_LETTERS = 12

Change: TypeAlias = tuple[int, str, str]  # a site, the parent's letter or ?, and the new letter


def _changes(cell: str) -> list[Change] | None:
    changes = []
    for word in filter(None, _SEPARATORS.split(cell.upper())):
        if not (found := _CHANGE.fullmatch(word)):
            return None
        first, site, last = (_LETTER_OF.get(part, part) for part in found.groups())
        old, new = (first, first if last == "=" else last) if first and last else ("?", first or last)
        if new in ("", "="):
            return None
        changes.append((int(site), old, new))
    return changes or None


def _are_mutations(sample: Sample) -> bool:
    some = sample.values.gather_every(len(sample.values) // 1_000 + 1)
    if some.dtype != pl.String or not some.str.contains(r"^\D*[A-Za-z]\d|\d[A-Za-z]\b|\d\*").any():
        return False
    changed = [cell for cell in sample.cells if not _WILD_TYPE.fullmatch(cell)]
    read = [changes for cell in changed if (changes := _changes(cell))]
    if not read or len(read) < 0.9 * len(changed):
        return False
    changes = [change for own in read for change in own]
    whole = [change for change in changes if change[1] != "?"]
    is_sure = bool(re.search("mut(ant|ation|s?(?![a-z]))", sample.name))
    is_named = is_sure or bool(re.search("mut|variant|subst(?!rate|ance)", sample.name))
    if 2 * len(whole) > len(changes):
        return _share_a_parent(whole, is_named, is_sure)
    if ID_NAME.search(sample.values.name) or any(re.search(r"(?<!\d)0\d", cell) for cell in changed):
        return False
    letters, sites = {new for *_, new in changes}, {site for site, *_ in changes}
    is_scan = len(letters) >= _TELLING_LETTERS and len(set(changes)) >= 1.5 * len(sites)
    is_told = is_sure or (is_named and len(letters) > 3)
    return letters <= {*RESIDUES, "*", "-"} and (is_scan or is_told)


def _share_a_parent(changes: list[Change], is_named: bool, is_sure: bool) -> bool:
    """Codes such as A12B have no reason to agree on what was at each site. A slip in numbering gives a site two."""
    parents = defaultdict(list)
    for site, old, _ in changes:
        parents[site].append(old)
    if np.mean([set(letters) <= set(RESIDUES) for letters in parents.values()]) <= 0.95:
        return False
    counts, repeats = np.array([[len(set(letters)), len(letters)] for letters in parents.values()]).T
    if is_named:
        return bool(is_sure or np.mean(counts <= 2) > 0.95)
    has_slip = np.mean(counts <= 2) > 0.95 and repeats.mean() > 3 and len({new for *_, new in changes}) > 3
    return bool((np.mean(counts == 1) > 0.95 and repeats.max() > 2) or has_slip)


def _canonical_mutations(cell: str) -> str | None:
    if _WILD_TYPE.fullmatch(cell):
        return ""
    if (found := _changes(cell)) is None:
        return None
    changes = sorted({(site, old, new) for site, old, new in found if old != new})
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
