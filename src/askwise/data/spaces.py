"""Tables of candidates for users who have none: variants of a sequence, and grids or samples of settings."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any, Protocol

import numpy as np
import polars as pl

from askwise.core.errors import InputError, TooLargeError, listed, require_count
from askwise.core.progress import notify
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Values
from askwise.data.rules.condition import Condition, allowed, removal_notes
from askwise.data.rules.vocabulary import Vocabulary
from askwise.io.libraries import RESIDUES

MAX_ROWS = 5_000_000
_MAX_CELLS = 500_000_000
# Where rules leave few rows, a sample is looked for among this many.
_SIFTED_ROWS = 2**18 - 1
_LIMITED_PART = re.compile(r"([^:=<>]+?)\s*:\s*(\d*\.?\d+)?\s*:\s*(\d*\.?\d+)?")


class Factor(Protocol):
    size: float  # how many settings it has, which is infinite without a step
    dimensions: int  # how many uniform numbers make one
    width: int  # roughly, the characters of one

    def every(self) -> pl.DataFrame: ...

    def at(self, uniform: Floats) -> pl.DataFrame: ...


class Choice:
    dimensions, width = 1, 8

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self._values = pl.Series(name, list(dict.fromkeys(values)), strict=False).to_frame()
        self.size: float = self._values.height
        if not self.size:
            raise InputError(f"The choice {name!r} has no values.")

    def every(self) -> pl.DataFrame:
        return self._values

    def at(self, uniform: Floats) -> pl.DataFrame:
        return self._values[(uniform[:, 0] * self.size).astype(int)]


class Range:
    """The step is a number, a factor such as ``"x10"``, ``"log"`` for any value on that scale, or None."""

    dimensions, width = 1, 8

    def __init__(self, name: str, low: float, high: float, step: float | str | None = None) -> None:
        self._name, self._is_log = name, isinstance(step, str) and step.startswith(("x", "log"))
        try:
            warp = math.log if self._is_log else float
            self._low, self._span = warp(float(low)), warp(float(high)) - warp(float(low))
            self._step = None if step in (None, "log") else warp(float(str(step).removeprefix("x")))
        except ValueError:
            self._span = math.nan
        if not (0 < self._span < math.inf and (self._step is None or 0 < self._step < math.inf)):
            raise InputError(
                f"The range {name!r} needs a low, a higher value and any step above zero; for a factor, all above zero."
            )
        self.size = math.inf if self._step is None else math.floor(self._span / self._step + 1e-9) + 1

    def every(self) -> pl.DataFrame:
        return self.at((np.arange(self.size)[:, None] + 0.5) / self.size)

    def at(self, uniform: Floats) -> pl.DataFrame:
        offsets = uniform[:, 0] * self._span if self._step is None else np.floor(uniform[:, 0] * self.size) * self._step
        values = pl.Series(
            self._name,
            np.exp(self._low + offsets)
            if self._is_log
            else np.round(self._low + offsets, 12 - int(math.log10(self._span))),
        )
        digits = 4 if self._is_log else 5 + max(int(math.log10(abs(self._low) / self._span + 1)), 0)
        values = values.round_sig_figs(digits if self._step is None else 12)
        return (
            values.cast(pl.Int64) if self._step and (values % 1 == 0).all() and self._span < 1e15 else values
        ).to_frame()


class Mixture:
    """A part is a name, or ``name:low:high``, whose limits become one of the ``rules``."""

    def __init__(self, parts: Sequence[str], total: float = 1.0, step: float | None = None) -> None:
        names, self.rules = [], list[str]()
        for part in parts:
            if limited := _LIMITED_PART.fullmatch(part):
                self.rules.append(f"{limited[2] or 0}<=`{limited[1]}`<={limited[3] or total}")
            # One colon may belong to a name, as in C18:1.
            elif re.search(r"[=<>]|:.*[-:]|:\s|[^\d]:[\d.]+$", part):
                raise InputError(f"Cannot read the part {part!r}. Write a mixture as oil:10:40,water,salt=100:5.")
            names.append(limited[1] if limited else part)
        self._names, self._total, self.dimensions, self.width = list(names), total, len(names) - 1, 8 * len(names)
        # Without a step the parts still have a last digit, so that they add up as written.
        self._units = round(total / step) if step and step > 0 else 10_000
        if (
            len(names) < 2
            or not 0 < total < math.inf
            or (step is not None and not math.isclose(self._units * step, total))
        ):
            raise InputError(
                f"The mixture of {listed(names)} needs two or more parts, a total above zero, and a step dividing it, "
                "as in oil:10:40,water,salt=100:5."
            )
        self.size = math.inf if step is None else math.comb(self._units + self.dimensions, self.dimensions)

    def every(self) -> pl.DataFrame:
        cuts = np.array(list(combinations(range(self._units + self.dimensions), self.dimensions)))
        return self._parts(cuts - np.arange(self.dimensions))

    def at(self, uniform: Floats) -> pl.DataFrame:
        return self._parts((np.sort(uniform, axis=1) * (self._units + 1)).astype(int))

    def _parts(self, cuts: Values) -> pl.DataFrame:
        parts = np.diff(cuts, prepend=0, append=self._units) * self._total / self._units
        return pl.DataFrame(parts, self._names, orient="row").select(pl.all().round_sig_figs(12))


class Mutants:
    def __init__(self, parent: str, sites: Sequence[int] | None, alphabet: str | None, most: int | None) -> None:
        self._parent = parent = "".join(parent.split()).upper()
        self._sites = np.unique(np.arange(1, len(parent) + 1) if sites is None else list(sites)) - 1
        usual = "ACGT" if set(parent) <= set("ACGT") else "ACGU" if set(parent) <= set("ACGU") else RESIDUES
        letters = sorted(set((alphabet or usual).upper()))
        if not (parent + "".join(letters)).isalpha() or not (parent + "".join(letters)).isascii():
            raise InputError(
                "The parent must be a sequence of letters, or a FASTA file that exists; and the alphabet, letters."
            )
        if not len(self._sites) or self._sites[0] < 0 or self._sites[-1] >= len(parent):
            raise InputError(f"The sites must lie from 1 to {len(parent):,}, the parent's length.")
        self._others = [[letter for letter in letters if letter != parent[site]] for site in self._sites]
        self._most = min(len(self._sites), most or (1 if sites is None else len(self._sites)))
        # How many variants there are with 0, 1, 2... changes.
        self._counts = [1] + [0] * self._most
        for others in self._others:
            self._counts = [
                own + fewer * len(others) for own, fewer in zip(self._counts, [0, *self._counts], strict=False)
            ]
        self.size: float = sum(self._counts)
        self.dimensions, self.width = 1 + 2 * self._most, len(parent) + 8 * self._most

    def every(self) -> pl.DataFrame:
        places = (some for count in range(self._most + 1) for some in combinations(range(len(self._sites)), count))
        return self._table(
            [(some, letters) for some in places for letters in product(*(self._others[at] for at in some))]
        )

    def at(self, uniform: Floats) -> pl.DataFrame:
        shares = np.cumsum([count / self.size for count in self._counts])
        variants = []
        for first, *rest in uniform.tolist():
            free = [place for place, others in enumerate(self._others) if others]
            count = min(int(np.searchsorted(shares, first, "right")), len(free), self._most)
            some = sorted(free.pop(int(number * len(free))) for number in rest[:count])
            letters = [
                self._others[at][int(number * len(self._others[at]))]
                for at, number in zip(some, rest[self._most :], strict=False)
            ]
            variants.append((some, letters))
        return self._table(variants)

    def _table(self, variants: Sequence[tuple[Sequence[int], Sequence[str]]]) -> pl.DataFrame:
        names, sequences, sites = [], [], self._sites.tolist()
        for places, letters in variants:
            sequence = list(self._parent)
            for place, letter in zip(places, letters, strict=True):
                sequence[sites[place]] = letter
            names.append(
                ":".join(f"{self._parent[sites[at]]}{sites[at] + 1}{sequence[sites[at]]}" for at in places) or "WT"
            )
            sequences.append("".join(sequence))
        return pl.DataFrame({"variant": names, "sequence": sequences})


class Space:
    """Every combination of some factors that the rules allow. The ``size`` is that before the rules."""

    def __init__(
        self,
        parent: str | None = None,
        sites: Sequence[int] | None = None,
        alphabet: str | None = None,
        max_mutations: int | None = None,
        ranges: Mapping[str, Sequence[Any]] | None = None,
        choices: Mapping[str, Sequence[Any]] | None = None,
        mixtures: Mapping[tuple[str, ...], Any] | None = None,
        require: str | Sequence[str] = (),
    ) -> None:
        self._factors: list[Factor] = [] if parent is None else [Mutants(parent, sites, alphabet, max_mutations)]
        if unclear := [name for name, ends in (ranges or {}).items() if len(ends) not in (2, 3)]:
            raise InputError(f"The range {unclear[0]!r} needs a low and a high value, and may have a step.")
        self._factors += [Range(name, *ends) for name, ends in (ranges or {}).items()]
        self._factors += [Choice(name, values) for name, values in (choices or {}).items()]
        mixed = [Mixture(names, *np.ravel(total).tolist()) for names, total in (mixtures or {}).items()]
        self._factors += mixed
        self._limits = [rule for mixture in mixed for rule in mixture.rules]
        self._require = [require] if isinstance(require, str) else list(require)
        if not self._factors or (parent is None and (sites or alphabet or max_mutations)):
            raise InputError("Give a --parent sequence, or at least one --range, --choice or --mixture.")
        names = [name for factor in self._factors for name in factor.at(np.zeros((1, factor.dimensions))).columns]
        if len(set(names)) < len(names):
            raise InputError(f"Each column needs a name of its own, and these are {listed(names, 20)}.")
        sizes = [factor.size for factor in self._factors]
        self.size = math.inf if math.inf in sizes else math.prod(sizes)

    @property
    def has_rules(self) -> bool:
        return bool(self._limits or self._require)

    def table(self, sample: int | None = None, seed: int = 0) -> tuple[pl.DataFrame, list[str]]:
        """Return the rows, and sentences on what each rule removed."""
        require_count("sample", 1 if sample is None else sample)
        if self.size == math.inf and sample is None:
            raise InputError(
                "A range or a mixture has no step, so there is no grid. Give it one, or ask for a --sample."
            )
        rows = int(min(self.size, sample or self.size))
        most = min(MAX_ROWS, _MAX_CELLS // sum(factor.width for factor in self._factors))
        if rows > most:
            raise TooLargeError(
                f"That makes {count_in_words(rows)} rows, and the limit here is {most:,}. Ask for a --sample."
            )
        if not self.has_rules:
            return self._rows(rows, most, seed), []
        drawn = self._rows(int(min(self.size, max(8 * rows, _SIFTED_ROWS), most)), most, seed)
        read = partial(Condition.read, columns=drawn.columns, vocabulary=Vocabulary([drawn]))
        conditions = [*(replace(read(own), option="The limit") for own in self._limits), *map(read, self._require)]
        is_allowed, removed = allowed(conditions, drawn, np.ones(drawn.height, dtype=bool))
        notes = [f"The rules allow {is_allowed.sum():,} of {drawn.height:,} rows.", *removal_notes(conditions, removed)]
        if not is_allowed.any():
            raise InputError(" ".join(notes))
        if self.size > min(2 * drawn.height, most):
            # The first points of a Sobol sequence are the most even.
            return drawn.filter(is_allowed).head(rows), notes
        return drawn[np.sort(generator(seed, "rules").permutation(np.flatnonzero(is_allowed))[:rows])], notes

    def _rows(self, rows: int, most: int, seed: int) -> pl.DataFrame:
        if self.size > min(2 * rows, most):
            return self._sampled(rows, seed)
        places: Positions = (
            np.arange(rows)
            if rows == self.size
            else np.sort(generator(seed, "space").permutation(int(self.size))[:rows])
        )
        indices = np.unravel_index(places, [int(factor.size) for factor in self._factors])
        return pl.DataFrame(
            [column for factor, own in zip(self._factors, indices, strict=True) for column in factor.every()[own]]
        )

    def _sampled(self, rows: int, seed: int) -> pl.DataFrame:
        from scipy.stats import qmc

        ends = np.cumsum([factor.dimensions for factor in self._factors])
        sobol, table = qmc.Sobol(ends[-1], seed=generator(seed, "space")), pl.DataFrame()
        for _ in range(8):
            parts = np.split(sobol.random(2 ** math.ceil(math.log2(rows + 1))), ends[:-1], axis=1)
            more = pl.DataFrame(
                [column for factor, own in zip(self._factors, parts, strict=True) for column in factor.at(own)]
            )
            if (table := pl.concat([table, more], how="diagonal_relaxed").unique(maintain_order=True)).height >= rows:
                break
        return table.head(rows)


def count_in_words(count: float) -> str:
    return f"{count:,}" if count < 10**15 else f"about 10^{math.floor(math.log10(count))}"


def candidates(*, sample: int | None = None, seed: int = 0, **factors: Any) -> pl.DataFrame:
    """Return every combination of the factors, or a space-filling ``sample`` of them.

    Args:
        parent: A sequence to vary at ``sites`` (from 1) over ``alphabet``, with up to ``max_mutations`` changes.
        ranges: For each name, ``(low, high)`` or ``(low, high, step)``. A step may be ``"x10"`` or ``"log"``.
        choices: For each name, its values.
        mixtures: For each tuple of names, their total or ``(total, step)``. ``"oil:10:40"`` limits a part.
        require: Rules that every row must meet, such as ``"not (solvent = water and heat > 80)"``.

    >>> candidates(ranges={"heat": (20, 80, 20)}, mixtures={("oil", "water"): (100, 50)}).shape
    (12, 3)
    """
    table, notes = Space(**factors).table(sample, seed)
    for note in notes:
        notify(note)
    return table
