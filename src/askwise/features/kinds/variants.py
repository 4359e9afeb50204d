"""Protein and DNA sequences, and lists of mutations, as changes from a parent."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Positions, Values
from askwise.features.descriptions import Descriptions, digest
from askwise.features.features import Block, Features, typical_distance
from askwise.features.kinds.kind import Encoder
from askwise.features.reduction import Reduction
from askwise.features.scaling import Scaler
from askwise.io.libraries import RESIDUES
from askwise.io.records import Storable

# As described: ? is a parent's letter that was not given, * a stop and - a deletion.
MUTATION = re.compile(r"([A-Z?])(\d{1,5})([A-Z*-])")
_FEW_SITE_COLUMNS = 96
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


@dataclass(frozen=True, eq=False)
class Variants(Storable):
    """The parent is the commonest letter at each site, or the one that mutations name there. Lengths may differ."""

    are_mutations: bool
    is_dna: bool
    has_runs: bool
    sites: int
    parent: Values

    @classmethod
    def fit(cls, sample: list[str], are_mutations: bool) -> Self:
        texts = [text for text in sample if text]
        letters = Counter(re.sub(r"[^A-Z]", "", "".join(texts[:2_000])))
        is_dna = sum(letters[base] for base in "ACGTUN") > 0.99 * letters.total()
        if are_mutations:
            named = {int(site): old for old, site, _ in MUTATION.findall(" ".join(texts)) if old != "?"}
            parent = "".join(named.get(site, "?") for site in range(max(named, default=-1) + 1))
            return cls(True, is_dna, False, 100_000, _codes(parent))
        lengths = [len(text) for text in texts] or [0]
        has_runs = max(lengths) > 8 or min(lengths) < max(lengths)
        variants = cls(False, is_dna, has_runs, min(max(lengths), _MOST_ALIGNED), np.zeros(0, dtype=np.uint8))
        columns = variants._padded(texts[:2_000] or [""]).T
        return replace(variants, parent=np.array([np.bincount(column).argmax() for column in columns], dtype=np.uint8))

    @property
    def parent_letters(self) -> dict[int, str]:
        return {site: chr(ord("A") + code) for site, code in enumerate(self.parent.tolist()) if code < _LETTERS - 1}

    def describe(self, texts: list[str]) -> dict[str, Any]:
        """Return sparse changes by letter and by property, each site's beside the next's, and counts of short runs."""
        properties = _properties(self.is_dna)
        rows, sites, old, new = self._changes(texts)
        width = properties.shape[1]
        changes = (
            (properties[new] - properties[old]).ravel(),
            (rows.repeat(width), (width * sites[:, None] + np.arange(width)).ravel()),
        )
        swaps = (
            np.repeat(np.array([1, -1], np.float32), len(rows)),
            (np.tile(rows, 2), np.concatenate([_LETTERS * sites + new, _LETTERS * sites + old])),
        )
        found = {
            "letters": sparse.csr_array(swaps, (len(texts), _LETTERS * max(self.sites, 1))),
            "properties": sparse.csr_array(changes, (len(texts), width * max(self.sites, 1))),
        }
        totals = [np.bincount(rows, part, len(texts)) for part in (None, sites, *(properties[new] - properties[old]).T)]
        found["totals"] = np.column_stack([*totals, [0 if self.are_mutations else len(text) for text in texts]])
        if self.has_runs:
            found["runs"] = self._runs(texts)
        return found

    def _letters(self, text: str) -> Values:
        return _codes(text.replace("U", "T") if self.is_dna else text)

    def _padded(self, texts: list[str]) -> Values:
        joined = "".join(text[: self.sites].ljust(self.sites, "-") for text in texts)
        return self._letters(joined).reshape(len(texts), self.sites)

    def _changes(self, texts: list[str]) -> tuple[Values, Values, Values, Values]:
        """Return each change's row, site, old letter and new letter."""
        if not self.are_mutations:
            letters = self._padded(texts)
            rows, sites = np.nonzero(letters != self.parent)
            return rows, sites, self.parent[sites], letters[rows, sites]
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
        for length in range(1, 7 if self.is_dna else 4):
            code = code[: max(len(letters) - length + 1, 0)] * (_LETTERS + 1) + letters[length - 1 :] + 1
            whole = rows[: len(code)] == rows[length - 1 :]
            places.append((rows[: len(code)][whole], code[whole] % (_RUN_BITS - 5)))
        row, place = map(np.concatenate, zip(*places, strict=True))
        return sparse.csr_array((np.ones(len(row), np.float32), (row, place)), (len(texts), _RUN_BITS)).sqrt()


def describe_variants(name: str, texts: list[str | None]) -> Descriptions:
    """``texts`` have one way of writing each variant, and None where a cell cannot be read."""
    identities = np.array([0 if text is None else digest(text) for text in texts], dtype=np.uint64)
    return Descriptions.by_row(
        name, identities=identities, texts=np.array([text or "" for text in texts], dtype=object)
    )


@dataclass(frozen=True, eq=False)
class VariantEncoder(Encoder):
    variants: Variants
    distances: dict[str, float]
    scaler: Scaler
    varying: Positions  # the properties of sites that are features by themselves, if they are few
    reduction: Reduction | None

    @classmethod
    def fit(cls, sample: Descriptions, are_mutations: bool) -> Self:
        texts = sample.get("texts").tolist()
        found = (variants := Variants.fit(texts, are_mutations)).describe(texts)
        varying = np.unique(found["properties"].indices)
        is_few = 0 < len(varying) <= _FEW_SITE_COLUMNS
        return cls(
            variants,
            {name: typical_distance(found[name]) for name in ("letters", "properties")},
            Scaler.fit(found["totals"].astype(float)),
            varying if is_few else varying[:0],
            None if is_few and "runs" not in found else Reduction.to_components(_wide(found), 48),
        )

    def transform(self, described: Descriptions) -> Features:
        found, name = self.variants.describe(described.get("texts").tolist()), described.name
        blocks = [Block(name, own, found[own] / np.float32(distance)) for own, distance in self.distances.items()]
        blocks += [Block(name, "runs of letters", found["runs"], counts=True)] if "runs" in found else []
        X = np.hstack([self.scaler(found["totals"]), found["properties"][:, self.varying].toarray()], dtype=np.float32)
        parts = [Features.of(X, tuple(blocks))]
        parts += [Features(self.reduction(_wide(found)), self.reduction.sources)] if self.reduction else []
        return Features.side_by_side(parts)


def _wide(found: dict[str, Any]) -> Any:
    return sparse.hstack([found[name] for name in ("properties", "runs") if name in found], format="csr")
