"""Columns of molecules, written as SMILES."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from askwise.core.importing import import_extra
from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions, describe_cells
from askwise.features.features import Block, Features, split_columns, typical_distance
from askwise.features.kinds.kind import Encoder, Extra, Kind, Sample, share
from askwise.features.reduction import Reduction
from askwise.features.scaling import Scaler

_ATOM = r"\[[^\]\s]+\]|Br|Cl|[BCNOPSFI]|[bcnops]"
_SMILES = re.compile(rf"({_ATOM}|[-=#$:/\\.()%*\d])+( \|.*\|)?")
_FINGERPRINTS = ("atom neighbourhoods", "atom pairs", "torsions")
# A few reagents in a table of reactions need no more than a few coordinates.
_FEW_MOLECULES = 30


def _is_smiles(cell: str) -> bool:
    rings = Counter(re.findall(r"%\d\d|\d", re.sub(r"\[[^\]]*\]| .*", "", cell)))
    closes = all(count % 2 == 0 for count in rings.values()) and cell.count("(") == cell.count(")")
    return bool(closes and _SMILES.fullmatch(cell) and re.search(_ATOM, cell))


def _are_smiles(sample: Sample) -> bool:
    valid = share(_is_smiles, sample.cells)
    if "smiles" in sample.name:
        return valid > 0.3
    atoms = np.mean([len(re.findall(_ATOM, cell)) for cell in sample.cells])
    return bool(valid > 0.7 and atoms >= 4 and share(re.compile(r"[Cc]").search, sample.cells) > 0.5)


def _describe_molecules(smiles: pl.Series, column: Column) -> Descriptions:
    molecules = import_extra("askwise.features.describers.molecules", "chem", f"Column {column.name!r} holds SMILES")
    return describe_cells(molecules.Molecules(), smiles)


@dataclass(frozen=True, eq=False)
class MoleculeEncoder(Encoder):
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
        fingerprints = zip(_FINGERPRINTS, split_columns(counts, len(_FINGERPRINTS)), strict=True)
        blocks = [Block(described.name, name, values, counts=True) for name, values in fingerprints]
        blocks.append(Block(described.name, "descriptors", descriptors / np.float32(self.distance)))
        reduced = Features(
            self.reduction(descriptors if self.is_few else counts), self.reduction.sources, tuple(blocks)
        )
        return reduced if self.is_few else Features.side_by_side([Features.of(descriptors), reduced])


KIND = Kind(
    "smiles",
    "Molecules (SMILES)",
    _are_smiles,
    describe=_describe_molecules,
    fit=MoleculeEncoder.fit,
    needs=Extra("rdkit", "chem"),
)
