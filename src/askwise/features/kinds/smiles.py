"""Columns of molecules, reagents and reactions, written as SMILES."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from askwise.core.importing import import_extra
from askwise.core.types import Values
from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions, describe_cells
from askwise.features.features import Block, Features, split_columns, typical_distance
from askwise.features.kinds.kind import Encoder, Extra, Kind, Sample, share
from askwise.features.reduction import Reduction
from askwise.features.scaling import Scaler

STRUCTURES = ("smiles", "reagent", "reaction")  # the kinds that have a scaffold and a drawing

_ATOM = r"\[[^\[\]\s]+\]|Br|Cl|[BCNOPSFI]|[bcnops]"
_SMILES = re.compile(rf"({_ATOM}|->|<-|[-=#$:/\\.()%*\d])+(\s+\|.*\|)?")
_ARROW = re.compile(r"(?<!-)>")  # -> is a dative bond
_CHEM = Extra("rdkit", "chem")
# A few reagents in a table of reactions need no more than a few coordinates.
_FEW_MOLECULES = 30
_MOSTLY = 2 / 3


def _is_smiles(cell: str) -> bool:
    rings = Counter(re.findall(r"%\d\d|\d", re.sub(r"\[[^\[\]]*\]|\s.*", "", cell)))
    closes = all(count % 2 == 0 for count in rings.values()) and cell.count("(") == cell.count(")")
    return bool(closes and _SMILES.fullmatch(cell) and re.search(_ATOM, cell))


def _are_smiles(sample: Sample) -> bool:
    valid = share(_is_smiles, sample.cells)
    if "smiles" in sample.name:
        return valid > 0.3
    atoms = np.mean([len(re.findall(_ATOM, cell)) for cell in sample.cells])
    return bool(valid > 0.7 and atoms >= 4 and share(re.compile(r"[Cc]").search, sample.cells) > 0.5)


def _is_reaction(cell: str) -> bool:
    sides = _ARROW.split("".join(cell.split()[:1]))
    return len(sides) == 3 and any(sides) and all(map(_is_smiles, filter(None, sides)))


def _are_reactions(sample: Sample) -> bool:
    valid = share(_is_reaction, sample.cells)
    if re.search("smiles|rxn|reaction", sample.name):
        return valid > 0.5
    return bool(valid > 0.7 and np.mean([len(re.findall(_ATOM, cell)) for cell in sample.cells]) >= 4)


def _describers(smiles: pl.Series) -> Any:
    return import_extra("askwise.features.describers.molecules", "chem", f"Column {smiles.name!r} holds SMILES")


def _describe_reagents(smiles: pl.Series, column: Column) -> Descriptions:
    return describe_cells(_describers(smiles).Molecules(), smiles)


def _describe_reactions(smiles: pl.Series, column: Column) -> Descriptions:
    return describe_cells(_describers(smiles).Reactions(), smiles)


def _describe_molecules(smiles: pl.Series, column: Column | None = None) -> Descriptions:
    """A drug's salt is described as the drug. ``salts`` holds its own identity, and is zero for any other cell."""
    describers = _describers(smiles)
    parents = describe_cells(describers.Molecules(as_parents=True), smiles)
    may_be_salt = smiles.str.contains(describers.MAY_BE_SALT.pattern).to_numpy()
    whole, others = describe_cells(describers.Molecules(), smiles.filter(may_be_salt)), parents[may_be_salt]
    salts = np.zeros_like(parents.arrays["identities"])
    salts[others.places] = whole.get("identities") * (whole.get("identities") != others.get("identities"))
    return replace(parents, arrays=parents.arrays | {"salts": salts})


def _settle(smiles: pl.Series, labels: Values | None) -> str:
    if 2 * smiles.str.contains(r"[^-]>").sum() > (smiles != "").sum():
        return REACTION.name
    # Cells that repeat are the levels of a factor, such as the base, where a salt is chosen for a reason.
    is_factor = 2 * smiles.n_unique() <= len(smiles)
    return REAGENT.name if labels is None or is_factor or _salts_may_matter(smiles, labels) else KIND.name


def _salts_may_matter(smiles: pl.Series, labels: Values) -> bool:
    """They may if most rows are salts, if a drug has two, or if a drug and its salt have different results."""
    matters = smiles.str.contains(_describers(smiles).MAY_BE_SALT.pattern).to_numpy() | (labels > 0)
    described = _describe_molecules(smiles.filter(matters))
    rows = pl.DataFrame({"drug": described.get("identities"), "salt": described.get("salts"), "y": labels[matters]})
    salt, y = pl.col("salt"), pl.col("y")
    drugs = rows.group_by("drug").agg(
        (salt.filter(salt > 0).n_unique() > 1)
        | ((salt.filter(y > 0).n_unique() > 1) & (y.filter(y > 0).n_unique() > 1))
    )
    return bool((rows["salt"] > 0).sum() > _MOSTLY * len(smiles) or drugs["salt"].any())


@dataclass(frozen=True, eq=False)
class MoleculeEncoder(Encoder):
    FINGERPRINTS: ClassVar[tuple[str, ...]] = ("atom neighbourhoods", "atom pairs", "torsions")

    scaler: Scaler
    distance: float
    is_few: bool
    reduction: Reduction  # of the descriptors of a few molecules, or of the fingerprints of many

    @classmethod
    def fit(cls, sample: Descriptions) -> Self:
        sample = sample.readable()
        scaler = Scaler.fit((numbers := sample.get("numbers")).astype(float))
        descriptors, is_few = scaler(numbers), len(np.unique(sample.places)) < _FEW_MOLECULES
        reduced = (descriptors, 8) if is_few else (sample.get("root_counts"), 16)
        return cls(scaler, typical_distance(descriptors), is_few, Reduction.to_components(*reduced))

    def transform(self, described: Descriptions) -> Features:
        descriptors, counts = self.scaler(described.numbers(len(self.scaler.mean))), described.get("root_counts")
        fingerprints = zip(self.FINGERPRINTS, split_columns(counts, len(self.FINGERPRINTS)), strict=True)
        blocks = [Block(described.name, name, values, counts=True) for name, values in fingerprints]
        blocks.append(Block(described.name, "descriptors", descriptors / np.float32(self.distance)))
        reduced = Features(
            self.reduction(descriptors if self.is_few else counts), self.reduction.sources, tuple(blocks)
        )
        return reduced if self.is_few else Features.side_by_side([Features.of(descriptors), reduced])


class ReactionEncoder(MoleculeEncoder):
    FINGERPRINTS = ("reactants", "agents", "products", "what changes")


KIND = Kind(
    "smiles",
    "Molecules (SMILES)",
    _are_smiles,
    describe=_describe_molecules,
    fit=MoleculeEncoder.fit,
    needs=_CHEM,
    settle=_settle,
)
# Molecules that keep every part. A column becomes this by ``_settle``, or because the user says so.
REAGENT = Kind(
    "reagent", "Reagents (SMILES)", lambda sample: False, describe=_describe_reagents, fit=KIND.fit, needs=_CHEM
)
REACTION = Kind(
    "reaction", "Reactions (SMILES)", _are_reactions, describe=_describe_reactions, fit=ReactionEncoder.fit, needs=_CHEM
)
