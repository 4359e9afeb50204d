"""What is asked of RDKit to read files of molecules. This file needs the ``chem`` extra."""

import io
import re
from collections.abc import Iterable
from typing import Any

from rdkit import Chem, rdBase

_NO_STRUCTURE = Chem.MolToMolBlock(Chem.Mol())


def canonical_smiles(molecule: Any) -> str:
    """Keep the stereo groups that mark a racemate, or an enantiomer of unknown hand."""
    if not molecule.GetStereoGroups():
        return str(Chem.MolToSmiles(molecule))
    grouped, absolute = Chem.RWMol(molecule), Chem.StereoGroupType.STEREO_ABSOLUTE
    grouped.SetStereoGroups([group for group in grouped.GetStereoGroups() if group.GetGroupType() != absolute])
    return str(Chem.MolToCXSmiles(grouped, Chem.SmilesWriteParams(), Chem.CXSmilesFields.CX_ENHANCEDSTEREO))


def count_smiles(cells: Iterable[str]) -> int:
    with rdBase.BlockLogs():
        words = (found[1] for cell in cells if (found := re.fullmatch(r"([!-~]+)( \|.*\|)?", cell)))
        return sum(Chem.MolFromSmiles(word, sanitize=False) is not None for word in words)


def read_record(record: str) -> dict[str, str]:
    """Return the name, the SMILES and the fields of one record of an SDF file."""
    structure, *rest = re.split(r"(?m)^M  END.*\n?|^(?=>.*<)", record, maxsplit=1)
    with rdBase.BlockLogs():
        try:
            molecule = Chem.MolFromMolBlock(structure + "M  END\n")
            smiles = "unreadable structure" if molecule is None else canonical_smiles(molecule)
        except (ValueError, RuntimeError):
            smiles = "unreadable structure"
        return {"name": record.partition("\n")[0].strip(), "smiles": smiles, **_fields("".join(rest))}


def _fields(text: str) -> dict[str, str]:
    """The fields are read apart from the structure, so that one which RDKit rejects keeps its row and its results."""
    # The format allows a field with a number in place of a <name>, at which RDKit would stop.
    text = re.sub(r"(\A|\n\n)>[ \t]*(DT\d+)[^<\n]*(?=\n)", r"\1> <\2>", text)
    supplier = Chem.ForwardSDMolSupplier(io.BytesIO(f"{_NO_STRUCTURE}{text}\n\n$$$$\n".encode()), sanitize=False)
    supplier.SetProcessPropertyLists(False)
    holder = next(supplier, None) or Chem.Mol()
    names = (name for name in holder.GetPropNames(includePrivate=True) if not re.match("_(Name$|MolFile)", name))
    return {name: holder.GetProp(name).strip() for name in names if name.casefold() != "smiles"}
