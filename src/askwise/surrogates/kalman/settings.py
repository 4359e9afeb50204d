"""The estimators' parameters, checked, with the defaults that follow from the task and the network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count
from askwise.io.records import Storable
from askwise.surrogates.deep.backend import is_torch
from askwise.surrogates.kalman.forms import FORMS

# The paper's λ₁ and nu, for numbers and for classes.
_SCHEDULES = (0.9987, 0.98), (0.988, 0.9937)
# Past this size a P in blocks or of low rank learns about as well as the exact one, in a fraction of the time.
_MOST_EXACT_WEIGHTS = 4_000
_REHEARSAL_WORK = 5e9


@dataclass(frozen=True)
class KalmanSettings(Storable):
    classify: bool
    hidden: tuple[int, ...]
    compressed: bool
    form: str
    forgetting: tuple[float, float]
    prior: float | None
    noise: float | None
    standardise: bool
    is_built_in: bool
    rehearse: int | None
    memory: float  # in bytes
    seed: int
    chooses_scales: bool

    @classmethod
    def read(cls, given: Mapping[str, Any], classify: bool) -> "KalmanSettings":
        require_choice("update", given["update"], ("uncompressed", "compressed"))
        require_choice("form", given["form"], FORMS)
        hidden = tuple(np.atleast_1d(given["hidden"]).tolist())
        for width in hidden:
            require_count("The width of a hidden layer", width)
        if given["rehearse"] is not None:
            require_count("rehearse", given["rehearse"], least=0)
        for name in "prior", "noise", "memory_mb":
            if given.get(name) is not None and not 0 < given[name] < np.inf:
                raise InputError(f"{name} must be a number above zero, not {given[name]!r}.")
        compressed, forgetting = given["update"] == "compressed", given["forgetting"]
        if forgetting is None:
            forgetting = _SCHEDULES[classify] if compressed else 1.0
        first, nu, *extra = map(float, np.append(forgetting, 1.0))
        if len(extra) > 1 or not (0.5 <= first <= 1 and 0 <= nu <= 1):
            raise InputError("forgetting must be a factor λ from 0.5 to 1, or a pair (λ, nu) with nu from 0 to 1.")
        is_built_in = given["network"] is None
        if not (is_torch(given["network"]) or (is_built_in and given["device"] is None)):
            raise InputError("network= takes a torch.nn.Module, and device= needs one.")
        standardise = is_built_in if given["standardise"] is None else bool(given["standardise"])
        options = given["prior"], given.get("noise"), standardise, is_built_in, given["rehearse"]
        hidden = hidden if is_built_in else (1,)
        memory, seed = 1e6 * given["memory_mb"], given["random_state"] or 0
        require_choice("target_scale", target_scale := given.get("target_scale", "linear"), ("auto", "linear"))
        # A stated noise is a variance in the target's own units.
        chooses_scales = target_scale == "auto" and standardise and given["noise"] is None
        return cls(classify, hidden, compressed, given["form"], (first, nu), *options, memory, seed, chooses_scales)

    @property
    def in_order(self) -> bool:
        """Whether later rows count for more, so that a rehearsal must keep their order."""
        return self.compressed or self.forgetting[0] < 1

    @property
    def starts_afresh(self) -> bool:
        """Whether a rehearsal serves only to apply new scales. A network also carries on from what it had learned."""
        return self.compressed or not self.hidden

    @property
    def frees_biases(self) -> bool:
        return self.classify and not (self.hidden or self.compressed) and self.prior is None

    def form_for(self, weights: int) -> tuple[str, ...]:
        """Return the forms of P to choose from, the best first."""
        if self.form != "auto":
            return (self.form,)
        if weights <= _MOST_EXACT_WEIGHTS or self.compressed:
            return "exact", "low-rank"
        return ("low-rank",) if self.hidden else ("node", "low-rank")

    def prior_for(self, square_length: float, fits_closely: bool) -> float:
        """Return a weight's variance before any label, given the mean squared length of a row of inputs.

        For the user's own network that is the length of a Jacobian, over the variance of the targets.
        """
        if self.prior is not None or self.compressed:
            return self.prior or 1.0
        if not self.is_built_in:
            return (30 if fits_closely else 10) / max(square_length, 1e-30)
        if not self.hidden:
            return float(10 / max(square_length, 1) ** (1.33 if self.classify else 1))
        return (1.0 if fits_closely else 0.3) / max(square_length / 32, 1)

    def last_rehearsal(self, weights: int) -> int:
        """Return the number of labels after which the scales are frozen and each row is learned once."""
        if self.rehearse is not None:
            return self.rehearse
        if self.compressed or (self.classify and not self.hidden):
            return 32 if self.compressed else 256
        work = weights * (500 if self.form_for(weights) == ("low-rank",) else weights)
        return int(np.clip(_REHEARSAL_WORK / work, 128, 10_000))
