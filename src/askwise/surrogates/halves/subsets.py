"""Which shards each fit sees."""

from dataclasses import dataclass

import numpy as np

from askwise.core.errors import InputError, require_choice
from askwise.core.seeds import generator
from askwise.core.types import Array, Mask
from askwise.design.arrays import namespace
from askwise.design.orthogonal import SIZES, orthogonal_array

DEFAULT_SHARDS = 48


@dataclass(frozen=True, eq=False)
class Subsets:
    """``keep`` is fits x shards. Halves come as all first halves, then all second halves."""

    keep: Mask
    paired: bool

    @property
    def rank(self) -> int:
        return len(self.keep) // 2 if self.paired else len(self.keep) - 1

    def name(self, fit: int) -> str:
        if self.paired:
            side = "first" if fit < self.rank else "second"
            return f"half-sample fit {fit + 1} of {len(self.keep)} (column {fit % self.rank + 1}, {side} half)"
        return f"subsample fit {fit + 1} of {self.rank}" if fit < self.rank else "the fit on all labelled rows"

    def contrasts(self, outputs: Array) -> Array:
        """Turn fits x rows x outputs into rows x outputs x rank, whose mean square is the variance."""
        if self.paired:
            differences = (outputs[: self.rank] - outputs[self.rank :]) / 2
        else:
            kept, shards = self.keep[0].sum(), self.keep.shape[1]
            differences = (outputs[:-1] - outputs[-1]) * float(kept / (shards - kept)) ** 0.5
        # A half with no label for some target says nothing about it.
        xp = namespace(differences)
        differences[xp.isnan(differences)] = 0
        return xp.permute_dims(differences, (1, 2, 0))


def wanted_shards(shards: int | None, precision: float | None) -> int:
    if precision is not None:
        if shards is not None or not 0 < precision < 1:
            raise InputError("Give either shards, or a precision between 0 and 1 such as 0.2 for ±20%.")
        # A standard deviation with f degrees of freedom is within 1.96 / sqrt(2f) of itself 95% of the time.
        freedom = round((1.96 / precision) ** 2 / 2)
        if freedom > SIZES[-1]:
            raise InputError(f"A precision of {precision} needs {freedom:,} shards, and the limit is {SIZES[-1]:,}.")
        shards = min(size for size in SIZES if size >= freedom)
    return DEFAULT_SHARDS if shards is None else len(orthogonal_array(shards))


def fillable_shards(shards: int, groups: int) -> int:
    if groups < 2:
        raise InputError("Half-sampling needs at least two labelled rows, in at least two groups.")
    return max(size for size in SIZES if size <= min(shards, groups))


def choose_subsets(shards: int, design: str | None, retain: float, seed: int) -> Subsets:
    if not 0 < retain < 1:
        raise InputError(f"retain is the share of shards that a fit keeps, between 0 and 1, not {retain}.")
    design = design or ("orthogonal" if retain == 0.5 else "random")
    require_choice("design", design, ("orthogonal", "random"))
    if design == "orthogonal":
        if retain != 0.5:
            raise InputError('An orthogonal array gives halves. Use design="random" for another share.')
        first = orthogonal_array(shards).T > 0
    else:
        kept = np.arange(shards) < np.clip(round(retain * shards), 1, shards - 1)
        first = generator(seed, "subsets").permuted(np.tile(kept, (shards - 1, 1)), axis=1)
    paired = retain == 0.5
    return Subsets(np.vstack([first, ~first if paired else np.ones(shards, dtype=bool)]), paired)
