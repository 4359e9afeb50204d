"""Molecules and reactions, through RDKit: an identity, a scaffold, quick descriptors and count fingerprints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import rdkit
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

from askwise.features.describers.structures import MAY_BE_SALT, largest_part, parent_of, read_molecule, read_reaction
from askwise.features.descriptions import Description, digest
from askwise.io.structures import canonical_smiles

_BITS = 2**15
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


@dataclass(frozen=True)
class Molecules:
    as_parents: bool = False  # whether a drug's salt counts as the drug

    name = f"molecules 2, RDKit {rdkit.__version__}"
    width, batch, has_threads = 3 * _BITS, 250, False

    def key(self, cell: str) -> str:
        return f"parent\0{cell}" if self._strips(cell) else cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        with rdBase.BlockLogs():
            return list(map(self._described, cells))

    def _strips(self, cell: str) -> bool:
        return self.as_parents and bool(MAY_BE_SALT.search(cell))

    def _described(self, cell: str) -> Description:
        if (molecule := read_molecule(cell)) is None:
            return Description()
        molecule = parent_of(molecule) if self._strips(cell) else molecule
        fingerprints = [_neighbourhoods(molecule), *(_counts(own, molecule) for own in _tools()[0][1:])]
        identity = digest(canonical_smiles(molecule))
        return Description(identity, _scaffold(molecule), _descriptors(molecule), _side_by_side(fingerprints))


class Reactions:
    name = f"reactions 1, RDKit {rdkit.__version__}"
    width, batch, has_threads = 4 * _BITS, 100, False

    def key(self, cell: str) -> str:
        return cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        with rdBase.BlockLogs():
            return [self._described(sides) if (sides := read_reaction(cell)) else Description() for cell in cells]

    @staticmethod
    def _described(sides: list[Any]) -> Description:
        reactants, agents, products = map(_neighbourhoods, sides)
        lost = Counter({bit ^ 1: count for bit, count in (reactants - products).items()})
        change = products - reactants + lost
        # Two reactions that have no agents are alike in that.
        counts = _side_by_side([own or Counter([0]) for own in (reactants, agents, products, change)])
        before, beside, after = (np.array(_descriptors(side)) for side in sides)
        identity = digest(">".join(map(canonical_smiles, sides)))
        return Description(identity, _scaffold(sides[2]), np.concatenate([after, after - before, beside]), counts)


@cache
def _tools() -> tuple[list[Any], list[Any]]:
    generators = [
        rdFingerprintGenerator.GetMorganGenerator(radius=2, includeChirality=True, fpSize=_BITS),
        rdFingerprintGenerator.GetAtomPairGenerator(maxDistance=3, fpSize=_BITS, countSimulation=False),
        rdFingerprintGenerator.GetTopologicalTorsionGenerator(fpSize=_BITS, countSimulation=False),
    ]
    return generators, [Chem.MolFromSmarts(pattern) for pattern in _IONISED]


def _descriptors(molecule: Any) -> list[float]:
    numbers = [getattr(rdMolDescriptors, name)(molecule) for name in (*_COUNTS, *_GROUPS)]
    numbers += [value for name in _LISTS for value in getattr(rdMolDescriptors, name)(molecule)]
    return numbers + [len(molecule.GetSubstructMatches(pattern)) for pattern in _tools()[1]]


def _counts(generator: Any, molecule: Any) -> Counter[int]:
    return Counter(generator.GetCountFingerprint(molecule).GetNonzeroElements())


def _neighbourhoods(molecule: Any) -> Counter[int]:
    """RDKit's fingerprint does not tell a racemate from an enantiomer, so each stereo group adds a count."""
    counts = _counts(_tools()[0][0], molecule)
    counts.update(int(group.GetGroupType()) for group in molecule.GetStereoGroups())
    return counts


def _side_by_side(fingerprints: list[Counter[int]]) -> dict[int, int]:
    return {place * _BITS + bit: count for place, own in enumerate(fingerprints) for bit, count in own.items()}


def _scaffold(molecule: Any) -> int:
    return digest(Chem.MolToSmiles(Chem.MurckoDecompose(largest_part(molecule)), isomericSmiles=False))
