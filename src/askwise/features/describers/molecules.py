"""Molecules, through RDKit: an identity, a scaffold, quick descriptors and three count fingerprints."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import rdkit
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
from rdkit.Chem.MolStandardize import rdMolStandardize

from askwise.features.descriptions import Description, digest

_BITS = 2**15
_LONGEST_SMILES = 2_000
_COUNTS = ("CalcExactMolWt", "CalcTPSA", "CalcLabuteASA", "CalcFractionCSP3", "CalcHallKierAlpha", "CalcNumHeteroatoms")
_GROUPS = (
    "CalcNumHBD",
    "CalcNumRotatableBonds",
    "CalcNumAromaticRings",
    "CalcNumAromaticHeterocycles",
    "CalcNumAmideBonds",
)
_LISTS = ("CalcCrippenDescriptors", "SlogP_VSA_", "SMR_VSA_", "PEOE_VSA_", "MQNs_")
# Acids and bases, whose charge in water no other descriptor shows.
_IONISED = (
    "[$([CX3,SX4,PX4](=O)[OX2H1,OX1-]),$(c1nnnn1)]",
    "[NX3;!$(N-[a,S,P,O,N]);!$(NC=[O,S,N])]",
    "[NX3]C=[NX2]",
    "[+;!$(*~[-])]",
)


class Molecules:
    name = f"molecules 1, RDKit {rdkit.__version__}"
    width, batch, has_threads = 3 * _BITS, 250, False

    def key(self, cell: str) -> str:
        return cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        with rdBase.BlockLogs():
            return [Description() if (molecule := parent(cell)) is None else _described(molecule) for cell in cells]


def parent(smiles: str) -> Any:
    """Return the molecule without counter-ions or needless charges, or None if it cannot be read."""
    # RDKit would take "I forgot" for iodine with a name.
    if len(smiles) > _LONGEST_SMILES or not smiles.isascii() or not re.fullmatch(r"\S+( \|.*\|)?", smiles):
        return None
    molecule: Any = Chem.MolFromSmiles(smiles)
    if molecule is None:
        return None
    try:
        if "." in smiles:
            molecule = rdMolStandardize.LargestFragmentChooser(preferOrganic=True).choose(molecule)
        if "+" in smiles or "-]" in smiles:
            molecule = rdMolStandardize.Uncharger().uncharge(molecule)
            Chem.SanitizeMol(molecule)
    except (ValueError, RuntimeError):
        return None
    return molecule


@cache
def _tools() -> tuple[list[Any], list[Any]]:
    generators = [
        rdFingerprintGenerator.GetMorganGenerator(radius=2, includeChirality=True, fpSize=_BITS),
        rdFingerprintGenerator.GetAtomPairGenerator(maxDistance=3, fpSize=_BITS, countSimulation=False),
        rdFingerprintGenerator.GetTopologicalTorsionGenerator(fpSize=_BITS, countSimulation=False),
    ]
    return generators, [Chem.MolFromSmarts(pattern) for pattern in _IONISED]


def _described(molecule: Any) -> Description:
    generators, patterns = _tools()
    numbers = [getattr(rdMolDescriptors, name)(molecule) for name in (*_COUNTS, *_GROUPS)]
    numbers += [value for name in _LISTS for value in getattr(rdMolDescriptors, name)(molecule)]
    numbers += [len(molecule.GetSubstructMatches(pattern)) for pattern in patterns]
    counts = {
        place * _BITS + bit: count
        for place, generator in enumerate(generators)
        for bit, count in generator.GetCountFingerprint(molecule).GetNonzeroElements().items()
    }
    scaffold = Chem.MolToSmiles(Chem.MurckoDecompose(molecule), isomericSmiles=False)
    return Description(digest(Chem.MolToSmiles(molecule)), digest(scaffold), numbers, counts)
