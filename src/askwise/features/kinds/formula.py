"""Columns of chemical formulas, such as ``Li0.5TiO3`` or ``CuSO4·5H2O``."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from askwise.core.types import Floats, Positions
from askwise.data.columns import ID_NAME, Column
from askwise.features.describers.elements import SYMBOLS, read_formula
from askwise.features.describers.formulas import Formulas
from askwise.features.descriptions import Descriptions, describe_cells
from askwise.features.features import Block, Features, typical_distance
from askwise.features.kinds.kind import Encoder, Kind, Sample, share
from askwise.features.scaling import Scaler

# As few as this, when they repeat, are the levels of a factor such as the base, and a later one may be DBU.
_FEW_FORMULAS = 24


def _are_formulas(sample: Sample) -> bool:
    cells, is_named = sample.cells, bool(re.search("formula(?!tion)|composition", sample.name))
    read = [formula for cell in cells if (formula := read_formula(cell))]
    if len(read) < (0.8 if is_named else 0.95) * len(cells) or ID_NAME.search(sample.values.name):
        return False
    are_compounds = np.mean([len(formula) > 1 for formula in read]) > 0.5
    if is_named or not are_compounds:
        return bool(are_compounds)
    if len(cells) < 8 or len(sample.distinct) <= min(_FEW_FORMULAS, len(sample.values) / 2):
        return False
    # Codes such as SN12, CoV2 or P1C3 can be read as formulas too, but have few letters, and no small ones that vary.
    elements = {symbol for formula in read for symbol in formula}
    are_varied = len({frozenset(formula) for formula in read}) >= 4 and len(elements) >= 4
    are_metals = sum(len(symbol) == 2 for symbol in elements) >= 2
    are_organic = share(re.compile(r"C\d*H\d").match, cells) > 0.5
    return are_organic or (are_metals and (are_varied or share(re.compile(r"\d\)?[A-Z]").search, cells) > 0.5))


def _describe_formulas(formulas: pl.Series, column: Column) -> Descriptions:
    return describe_cells(Formulas(), formulas)


@dataclass(frozen=True, eq=False)
class FormulaEncoder(Encoder):
    scaler: Scaler
    varying: Positions
    distances: list[float]

    @classmethod
    def fit(cls, sample: Descriptions) -> Self:
        scaler = Scaler.fit((numbers := sample.readable().get("numbers")).astype(float))
        distances = list(map(typical_distance, _parts(numbers, scaler(numbers)).values()))
        return cls(scaler, np.flatnonzero(np.ptp(numbers, axis=0) > 1e-6), distances)

    def transform(self, described: Descriptions) -> Features:
        scaled = self.scaler(numbers := described.numbers(len(self.scaler.mean)))
        pairs = zip(_parts(numbers, scaled).items(), self.distances, strict=True)
        blocks = (Block(described.name, name, values / np.float32(distance)) for (name, values), distance in pairs)
        return Features.of(scaled[:, self.varying if len(self.varying) else [-1]], tuple(blocks))


def _parts(numbers: Floats, scaled: Floats) -> dict[str, Floats]:
    """The root lets a dopant count for more than its share."""
    return {"elements": np.sqrt(numbers[:, : len(SYMBOLS)]), "properties of elements": scaled[:, len(SYMBOLS) :]}


KIND = Kind("formula", "Chemical formulas", _are_formulas, describe=_describe_formulas, fit=FormulaEncoder.fit)
