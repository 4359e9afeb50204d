"""Protein and DNA sequences, and lists of mutations, as changes from a parent."""

import re
from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.types import Floats, Values
from askwise.features.descriptions import digest
from askwise.features.kinds.recognition import MUTATION, MUTATION_LIST, WILD_TYPE
from askwise.io.libraries import RESIDUES

LONGEST_SEQUENCE = 100_000
_MOST_ALIGNED = 5_000
_LETTERS = 27  # A to Z, and one for a gap or a stop
# For ACDEFGHIKLMNPQRSTVWY: Kyte and Doolittle's hydropathy, volume in cubic ångströms, and helix propensity.
_MEASURED = [
    [1.8, 2.5, -3.5, -3.5, 2.8, -0.4, -3.2, 4.5, -3.9, 3.8, 1.9, -3.5, -1.6, -3.5, -4.5, -0.8, -0.7, 4.2, -0.9, -1.3],
    [89, 109, 111, 138, 190, 60, 153, 167, 169, 167, 163, 114, 113, 144, 173, 89, 116, 140, 228, 194],
    [0, 0.68, 0.69, 0.4, 0.54, 1, 0.61, 0.41, 0.26, 0.21, 0.24, 0.65, 3.16, 0.39, 0.21, 0.5, 0.66, 0.61, 0.49, 0.53],
]
_RUN_BITS = 2**18


def _properties(is_dna: bool) -> Floats:
    """Return letters x properties."""
    if is_dna:
        letters, table = "ACGT", np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], dtype=float)
    else:
        charge, aromatic, branched = (
            [(r in plus) - (r in minus) for r in RESIDUES] for plus, minus in (("KR", "DE"), ("FWYH", ""), ("VIT", ""))
        )
        letters, table = RESIDUES, np.array([*_MEASURED, charge, aromatic, branched], dtype=float)
        table = (
            (table - table.mean(axis=1, keepdims=True))
            / table.std(axis=1, keepdims=True)
            * [[1], [1], [0.6], [0.7], [0.5], [0.5]]
        )
    properties = np.zeros((_LETTERS, len(table)), dtype=np.float32)
    properties[_codes(letters)] = table.T
    return properties


def _codes(text: str) -> Values:
    return np.asarray(np.minimum(np.frombuffer(text.encode(), np.uint8) - np.uint8(ord("A")), _LETTERS - 1))


class Variants:
    """The parent is the commonest letter at each site, or is named in each mutation. Lengths may differ."""

    def __init__(self, sample: pl.Series, are_mutations: bool) -> None:
        self._are_mutations = are_mutations
        texts = [text for text in self.canonical(sample) if text]
        letters = Counter(re.sub(r"[^A-Z]", "", "".join(texts[:2_000])))
        self._is_dna = sum(letters[base] for base in "ACGTUN") > 0.99 * letters.total()
        self.kind = "DNA" if self._is_dna else "protein"
        self._properties = _properties(self._is_dna)
        lengths = [len(text) for text in texts] or [0]
        self._has_runs = not are_mutations and (max(lengths) > 8 or min(lengths) < max(lengths))
        self._sites = 100_000 if are_mutations else min(max(lengths), _MOST_ALIGNED)
        if not are_mutations:
            columns = self._padded(texts[:2_000] or [""]).T
            self._parent = np.array([np.bincount(column).argmax() for column in columns], dtype=np.uint8)

    def canonical(self, cells: pl.Series) -> list[str | None]:
        """Return one way of writing each, or None where a cell cannot be read."""
        if self._are_mutations:
            return [_canonical_mutations(cell) for cell in cells]
        text = cells.str.to_uppercase().str.replace_all(r"\s", "")
        is_readable = text.str.contains(r"^[A-Z*.-]+$") & (text.str.len_bytes() <= LONGEST_SEQUENCE)
        return text.set(~is_readable, None).to_list()

    def identities(self, cells: pl.Series) -> Values:
        return np.array([0 if text is None else digest(text) for text in self.canonical(cells)], dtype=np.uint64)

    def describe(self, cells: pl.Series) -> dict[str, Any]:
        """Return sparse changes by letter and by property, each site's beside the next's, and counts of short runs."""
        texts = [text or "" for text in self.canonical(cells)]
        rows, sites, old, new = self._changes(texts)
        width = self._properties.shape[1]
        changes = (
            (self._properties[new] - self._properties[old]).ravel(),
            (rows.repeat(width), (width * sites[:, None] + np.arange(width)).ravel()),
        )
        swaps = (
            np.repeat(np.array([1, -1], np.float32), len(rows)),
            (np.tile(rows, 2), np.concatenate([_LETTERS * sites + new, _LETTERS * sites + old])),
        )
        found = {
            "letters": sparse.csr_array(swaps, (len(texts), _LETTERS * max(self._sites, 1))),
            "properties": sparse.csr_array(changes, (len(texts), width * max(self._sites, 1))),
        }
        totals = [
            np.bincount(rows, part, len(texts))
            for part in (None, sites, *(self._properties[new] - self._properties[old]).T)
        ]
        found["totals"] = np.column_stack([*totals, [0 if self._are_mutations else len(text) for text in texts]])
        if self._has_runs:
            found["runs"] = self._runs(texts)
        return found

    def _letters(self, text: str) -> Values:
        return _codes(text.replace("U", "T") if self._is_dna else text)

    def _padded(self, texts: list[str]) -> Values:
        joined = "".join(text[: self._sites].ljust(self._sites, "-") for text in texts)
        return self._letters(joined).reshape(len(texts), self._sites)

    def _changes(self, texts: list[str]) -> tuple[Values, Values, Values, Values]:
        """Return each change's row, site, old letter and new letter."""
        if not self._are_mutations:
            letters = self._padded(texts)
            rows, sites = np.nonzero(letters != self._parent)
            return rows, sites, self._parent[sites], letters[rows, sites]
        found = [(row, *change) for row, text in enumerate(texts) for change in MUTATION.findall(text)]
        owners, old, numbers, new = zip(*found, strict=True) if found else [()] * 4
        return (
            np.array(owners, dtype=int),
            np.array(numbers, dtype=int),
            self._letters("".join(old)),
            self._letters("".join(new)),
        )

    def _runs(self, texts: list[str]) -> Any:
        letters, rows = (
            self._letters("".join(texts)).astype(np.int64),
            np.repeat(np.arange(len(texts)), [len(text) for text in texts]),
        )
        code, places = np.zeros_like(letters), []
        for length in range(1, 7 if self._is_dna else 4):
            code = code[: max(len(letters) - length + 1, 0)] * (_LETTERS + 1) + letters[length - 1 :] + 1
            whole = rows[: len(code)] == rows[length - 1 :]
            places.append((rows[: len(code)][whole], code[whole] % (_RUN_BITS - 5)))
        row, place = map(np.concatenate, zip(*places, strict=True))
        return sparse.csr_array((np.ones(len(row), np.float32), (row, place)), (len(texts), _RUN_BITS)).sqrt()


def _canonical_mutations(cell: str) -> str | None:
    if WILD_TYPE.fullmatch(cell):
        return ""
    if not MUTATION_LIST.fullmatch(cell := cell.upper()):
        return None
    changes = sorted({(int(site), old, new) for old, site, new in MUTATION.findall(cell) if old != new})
    if len({site for site, *_ in changes}) < len(changes):
        return None
    return ":".join(f"{old}{site}{new}" for site, old, new in changes)
