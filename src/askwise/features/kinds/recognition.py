"""Telling from a sample of a column's cells what they are. This needs no extra, so a missing one can be named."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import polars as pl

from askwise.io.libraries import RESIDUES

MUTATION = re.compile(r"([A-Z])(\d{1,5})([A-Z*])")
MUTATION_LIST = re.compile(rf"{MUTATION.pattern}([\s:,;/+_|-]+{MUTATION.pattern})*")
WILD_TYPE = re.compile(r"(?i)wt|wild[ _-]?type|parent|none|native|-|")

_SAMPLE_CELLS = 400
_ATOM = r"\[[^\]\s]+\]|Br|Cl|[BCNOPSFI]|[bcnops]"
_SMILES = re.compile(rf"({_ATOM}|[-=#$:/\\.()%*\d])+( \|.*\|)?")
_IMAGE = re.compile(r"(?i).+\.(png|jpe?g|gif|bmp|tiff?|webp)")
_VECTOR = re.compile(r"\[\s*+[-+\d.eE]++[,\s][-+\d.eE,\s]++\]")


def recognise(values: pl.Series) -> str | None:
    """``values`` are the filled cells of a column of text."""
    distinct = values.unique(maintain_order=True)
    cells = distinct.gather_every(len(distinct) // _SAMPLE_CELLS + 1).str.strip_chars().to_list()
    name = values.name.casefold()
    tests: dict[str, Callable[[list[str], str], bool]] = {
        "image": lambda cells, _: _share(_IMAGE.fullmatch, cells) > 0.9,
        "embedding": _are_vectors,
        "mutations": _are_mutations,
        "smiles": _are_smiles,
        "sequence": _are_sequences,
        "text": lambda cells, _: len(distinct) > min(max(len(values) / 3, 24), 200) and _is_prose(cells),
    }
    return next((kind for kind, fits in tests.items() if fits(cells, name)), None)


def _share(test: Callable[[str], object], cells: list[str]) -> float:
    return sum(bool(test(cell[:20_000])) for cell in cells) / len(cells)


def _are_vectors(cells: list[str], name: str) -> bool:
    lengths = Counter(len(re.findall(r"[^\[\],\s]+", cell)) for cell in cells if _VECTOR.fullmatch(cell))
    return max(lengths.values(), default=0) > 0.9 * len(cells)


def _is_smiles(cell: str) -> bool:
    rings = Counter(re.findall(r"%\d\d|\d", re.sub(r"\[[^\]]*\]| .*", "", cell)))
    closes = all(count % 2 == 0 for count in rings.values()) and cell.count("(") == cell.count(")")
    return bool(closes and _SMILES.fullmatch(cell) and re.search(_ATOM, cell))


def _are_smiles(cells: list[str], name: str) -> bool:
    if "smiles" in name:
        return _share(_is_smiles, cells) > 0.3
    atoms = np.mean([len(re.findall(_ATOM, cell)) for cell in cells])
    return bool(_share(_is_smiles, cells) > 0.7 and atoms >= 4 and _share(re.compile(r"[Cc]").search, cells) > 0.5)


def _are_sequences(cells: list[str], name: str) -> bool:
    is_named = bool(re.search("seq|variant|peptide|protein|[dr]na|combo|aas?$", name))
    letters = re.compile(f"[{RESIDUES}X*-]+|[ACGUN-]+|[acgtun]+" + f"|[{RESIDUES.lower()}]{{12,}}" * is_named)
    lengths = [len(cell) for cell in cells]
    # Words in capitals soon use a B, J, O, U or Z.
    is_proved = len(cells) >= 12 and (np.median(lengths) >= 8 or (min(lengths) == max(lengths) >= 3))
    return bool(
        _share(letters.fullmatch, cells) > 0.95 and (is_proved or (is_named and len(cells) > 3 and min(lengths) > 1))
    )


def _are_mutations(cells: list[str], name: str) -> bool:
    changed = [cell for cell in cells if not WILD_TYPE.fullmatch(cell)]
    if not changed or _share(MUTATION_LIST.fullmatch, changed) < 0.9:
        return False
    parents = defaultdict(list)
    for parent, site, _ in MUTATION.findall(" ".join(changed)):
        parents[site].append(parent)
    # Codes such as A12B have no reason to agree on what was at each site.
    agree = np.mean([len(set(letters)) == 1 and letters[0] in RESIDUES for letters in parents.values()]) > 0.95
    return bool(agree and (re.search("mut|variant|subst", name) or max(map(len, parents.values())) > 2))


def _is_prose(cells: list[str]) -> bool:
    words = np.median([len(re.findall(r"(?<!\S)[^\W\d_]{2,}", cell)) for cell in cells])
    # Chinese, Japanese and Thai are written without spaces.
    return bool(words >= 3 or np.median([len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", cell)) for cell in cells]) >= 6)
