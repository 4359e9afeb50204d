"""Chemical formulas: each element's share of the atoms, and what those elements are like."""

from collections.abc import Sequence

import numpy as np

from askwise.features.describers.elements import ENDING, PROPERTIES, SYMBOLS, read_formula
from askwise.features.descriptions import Description, digest


class Formulas:
    name = "formulas 1"
    width, batch, has_threads = 1, 2_000, False

    def key(self, cell: str) -> str:
        return cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        return list(map(_described, cells))


def _described(cell: str) -> Description:
    """The numbers are a share for each element, and then the summaries."""
    if (formula := read_formula(cell)) is None:
        return Description()
    written = sorted(formula.items())
    places, amounts = [SYMBOLS[symbol] for symbol, _ in written], np.array([float(amount) for _, amount in written])
    shares, present = np.zeros(len(SYMBOLS)), PROPERTIES[places]
    shares[places] = amounts / amounts.sum()
    mean = shares @ PROPERTIES
    summaries = mean, shares[places] @ np.abs(present - mean), present.min(axis=0), present.max(axis=0)
    sizes = np.log(amounts.sum()), len(places), shares @ shares
    identity = digest(" ".join(f"{symbol}{amount}" for symbol, amount in written) + "".join(ENDING.findall(cell)))
    return Description(identity, numbers=np.concatenate([shares, *summaries, sizes]))
