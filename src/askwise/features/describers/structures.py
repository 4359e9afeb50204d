"""Reading SMILES with RDKit, so that two ways of writing one substance agree and two substances never do."""

import re
from functools import cache, reduce
from typing import Any

from rdkit import Chem
from rdkit.Chem import SaltRemover, rdChemReactions
from rdkit.Chem.MolStandardize import rdMolStandardize

from askwise.io.structures import canonical_smiles

_LONGEST_SMILES = 2_000
# Anything smaller, such as triethylamine or benzoate, is taken for a reagent. Aspirin has 13 atoms and 9 carbons.
_DRUG_ATOMS, _DRUG_CARBONS = 10, 6
_NON_METALS = {1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 34, 35, 53}
# Formate, succinate, citrate and besylate, which RDKit's list lacks.
_MORE_SALTS = ("[CH]([#8])=O", "OC(=O)[CH2][CH2]C(=O)O", "OC(=O)CC(O)(C(=O)O)CC(=O)O", "c1ccccc1S(=O)(=O)O")
_ALKALI = re.compile(r"\[(Li|Na|K|Rb|Cs)\]")
MAY_BE_SALT = re.compile(rf"\.|{_ALKALI.pattern}")


def read_molecule(smiles: str) -> Any:
    """Return every part, without needless charges or atom numbers, or None if it cannot be read."""
    if not _is_one_word(smiles, _LONGEST_SMILES) or (molecule := Chem.MolFromSmiles(smiles)) is None:
        return None
    try:
        if _ALKALI.search(smiles):
            molecule = _disconnector().Disconnect(molecule)
            Chem.SanitizeMol(molecule)
        # Hydroxide is not water, but a drug is the same drug at any pH.
        if ("+" in smiles or "-" in smiles) and (Chem.GetFormalCharge(molecule) == 0 or _is_drug(molecule)):
            molecule = rdMolStandardize.Uncharger().uncharge(molecule)
            Chem.SanitizeMol(molecule)
        if ":" in smiles or "|" in smiles:
            for atom in molecule.GetAtoms():
                atom.SetAtomMapNum(0)
            # Either enantiomer may be drawn for a racemate, and the fingerprints must not show which.
            return Chem.MolFromSmiles(canonical_smiles(molecule))
    except (ValueError, RuntimeError):
        return None
    return molecule


def parent_of(molecule: Any) -> Any:
    """Return the neutral drug in a salt or a hydrate. Any other substance is its own parent."""
    try:
        parts = Chem.GetMolFrags(_salt_remover().StripMol(molecule), asMols=True)
        if len(set(map(canonical_smiles, parts))) != 1 or not _is_drug(parts[0]):
            return molecule
        parent = Chem.MolFromSmiles(canonical_smiles(rdMolStandardize.Uncharger().uncharge(parts[0])))
    except (ValueError, RuntimeError):
        return molecule
    # A lasting ion, as in an ionic liquid, has no neutral parent.
    return molecule if parent is None or Chem.GetFormalCharge(parent) else parent


def largest_part(molecule: Any) -> Any:
    if len(Chem.GetMolFrags(molecule)) < 2:
        return molecule
    return max(Chem.GetMolFrags(molecule, asMols=True), key=lambda part: (part.GetNumAtoms(), Chem.MolToSmiles(part)))


def read_reaction(smiles: str) -> list[Any] | None:
    """Return the reactants, the agents and the products, each as one mixture."""
    if not _is_one_word(smiles, 3 * _LONGEST_SMILES):
        return None
    try:
        reaction = rdChemReactions.ReactionFromSmarts(smiles, useSmiles=True)
        groups = list(reaction.GetReactants()), list(reaction.GetAgents()), list(reaction.GetProducts())
        sides = [
            read_molecule(canonical_smiles(reduce(Chem.CombineMols, own))) if own else Chem.Mol() for own in groups
        ]
    except (ValueError, RuntimeError):
        return None
    return None if None in sides or not any(groups) else sides


def _is_one_word(smiles: str, longest: int) -> bool:
    """RDKit would take "I forgot" for iodine with a name."""
    return len(smiles) <= longest and smiles.isascii() and bool(re.fullmatch(r"[!-~]+(\s+\|.*\|)?", smiles))


def _is_drug(molecule: Any) -> bool:
    if any(atom.GetAtomicNum() == 6 and atom.GetFormalCharge() for atom in molecule.GetAtoms()):
        return False  # a carbanion is a reagent
    elements = [atom.GetAtomicNum() for atom in molecule.GetAtoms()]
    return len(elements) >= _DRUG_ATOMS and elements.count(6) >= _DRUG_CARBONS and set(elements) <= _NON_METALS


@cache
def _salt_remover() -> Any:
    remover: Any = SaltRemover.SaltRemover()
    remover.salts += map(Chem.MolFromSmarts, _MORE_SALTS)
    return remover


@cache
def _disconnector() -> Any:
    """Only an alkali metal's bonds are surely ionic. Those of other metals tell isomers apart."""
    disconnector, bond = rdMolStandardize.MetalDisconnector(), Chem.MolFromSmarts("[Li,Na,K,Rb,Cs]-[N,O,S,F,Cl,Br,I]")
    disconnector.SetMetalNof(bond)
    disconnector.SetMetalNon(bond)
    return disconnector
