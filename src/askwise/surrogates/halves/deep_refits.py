"""A network's halves: trained from scratch, trained on from the full fit, or linearised."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import chunks, map_jobs
from askwise.core.seeds import child_seed
from askwise.core.types import Array, Positions, Rows
from askwise.data.dataset import Dataset
from askwise.design.arrays import namespace
from askwise.io.rows import take_rows
from askwise.surrogates.deep.estimator import Deep
from askwise.surrogates.halves.linearised import Linearised, can_linearise
from askwise.surrogates.halves.subsets import Subsets
from askwise.surrogates.own.fit import labels_for_network
from askwise.surrogates.own.outputs import blaming
from askwise.surrogates.own.random_state import own_random_state

MOST_HELD_BYTES = 2**27
_STACKED_FITS = 48


def kind_of_halves(full: Deep, data: Dataset) -> str:
    if full.halves not in ("auto", "linearised") or (full.halves == "auto" and not full.is_large(len(data))):
        return "cold" if full.halves == "auto" else full.halves
    if can_linearise(full, data.X, hasattr(full, "classes_")):
        return "linearised"
    if full.halves == "linearised":
        raise InputError("Linearised halves need a dense layer that is not frozen. Use halves='warm' or 'cold'.")
    return "warm"


def refit_network(full: Deep, kind: str, data: Dataset, shards: Positions, subsets: Subsets, seed: int) -> Any:
    y = labels_for_network(data)
    goal = full.goal(y, data.weights)
    if kind == "linearised":
        with blaming("the linearised halves"):
            return Linearised(full, data.X, goal, shards, subsets.keep, seed)
    warm, shares, fits = kind == "warm", subsets.keep[:, shards], StoredFits(full)
    start = full.backend.copy() if warm else full.first_backend.copy()
    if not warm and full.was_trained_:
        with own_random_state(child_seed(seed, "reset")):
            start.reset()
    schedule = full.schedule(int(shares[0].sum()), warm)
    for part in chunks(len(shares), _STACKED_FITS) if full.train is None and len(shares) > 1 else ():
        with (
            blaming("the stacked half-sample fits"),
            own_random_state(own_seed := child_seed(seed, "stack", part.start)),
        ):
            states = start.train_stacked(data.X, goal, shares[part], schedule, own_seed)
        if states is None:
            break
        for state in states:
            fits.add(state)

    def train(fit: int) -> list[Any]:
        rows, half = np.flatnonzero(shares[fit]), full.with_backend(start.copy())
        half.seed = child_seed(seed, "half", fit)
        with blaming(subsets.name(fit)), own_random_state(half.seed):
            half.learn(take_rows(data.X, rows), y[rows], None if data.weights is None else data.weights[rows], warm)
        return half.backend.state()

    rest = range(len(fits), len(shares))
    for state in map_jobs(train, rest, len(rest), "Half-sample fits", portable=full.device is None, has_threads=True):
        fits.add(state)
    return fits


class StoredFits:
    """The fits' weights, which past a limit wait in a temporary folder. One network serves them in turn."""

    def __init__(self, full: Deep) -> None:
        self._network, self._held = full.with_backend(full.backend.copy()), 0
        self._states: list[list[Any] | Path] = []
        self._folder: Path | None = None

    def __len__(self) -> int:
        return len(self._states)

    def add(self, state: list[Any]) -> None:
        self._held += sum(values.nbytes for values in state)
        if self._held <= MOST_HELD_BYTES:
            self._states.append(state)
            return
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="askwise-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        np.savez(path := self._folder / f"{len(self)}.npz", *state)
        self._states.append(path)

    def __call__(self, rows: Rows) -> Array:
        outputs: list[Array] = []
        for state in self._states:
            if isinstance(state, Path):
                with np.load(state) as file:
                    state = list(file.values())
            with blaming(f"half-sample fit {len(outputs) + 1} of {len(self)}"):
                self._network.backend.load(state)
                outputs.append(self._network.outputs(rows))
                if not bool(namespace(outputs[-1]).all(namespace(outputs[-1]).isfinite(outputs[-1]))):
                    raise ValueError("it predicted NaN or infinity")
        return namespace(outputs[0]).stack(outputs)
