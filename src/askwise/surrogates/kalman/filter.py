"""The extended Kalman filter. It sees only weights, Jacobians, and how a label relates to the outputs."""

from collections.abc import Callable
from math import erfc, exp, pi, sqrt
from typing import TypeAlias

import numpy as np

from askwise.core.types import Array, Floats
from askwise.design.arrays import like, namespace, on_host
from askwise.io.records import Stated
from askwise.surrogates.kalman.forms import Form

# From the covariance S of some outputs to (step, W): they move by S step, and S falls by S W'W S.
Evidence: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


class Filter(Stated):
    """``P`` is ``prior`` times the form. Each step forgets by λ, and then λ moves to ``λ nu + 1 - nu``."""

    FIELDS = ("form", "prior", "forgetting", "nu")

    def __init__(self, form: Form, prior: float = 1.0, forgetting: float = 1.0, nu: float = 1.0) -> None:
        self.form, self.prior, self.forgetting, self.nu = form, prior, forgetting, nu

    def step(self, weights: Array, jacobian: Array, evidence: Evidence, rows: int = 1) -> Floats:
        """Update ``weights`` in place from measurements x weights, and return the measurements' variance before."""
        gain = self.form.times(jacobian)
        S = on_host(jacobian @ gain.mT).astype(float)
        S = (S + S.T) * (self.prior / 2)
        variance: Floats = S.diagonal().copy()
        # No label can be more exact than the arithmetic, or rounding would turn P negative.
        xp = namespace(jacobian)
        rounding = 16 * self.prior * float(xp.finfo(gain.dtype).eps) * on_host(xp.linalg.vecdot(jacobian, jacobian))
        S[np.diag_indices(len(S))] = np.abs(variance) + rounding
        step, whitening = evidence(S)
        changes = like(np.vstack([step * self.prior, whitening * self.prior**0.5]), gain) @ gain
        weights += changes[0]
        if len(whitening):
            self.form.subtract(changes[1:])
        for _ in range(rows if self.forgetting < 1 else 0):
            self.form.inflate(1 / self.forgetting)
            self.forgetting = self.forgetting * self.nu + 1 - self.nu
        return variance

    def variance(self, jacobian: Array) -> Floats:
        """Return ``h P h'`` for each row h."""
        products = namespace(jacobian).linalg.vecdot(self.form.times(jacobian), jacobian)
        return self.prior * np.abs(on_host(products), dtype=float)


def measured(errors: Floats, noise: Floats | float) -> Evidence:
    """The outputs were off by ``errors``, as measured with this noise variance."""

    def evidence(S: Floats) -> tuple[Floats, Floats]:
        total = S + np.eye(len(S)) * noise
        whitening = total**-0.5 if len(S) == 1 else np.linalg.inv(np.linalg.cholesky(total))
        return whitening @ errors @ whitening, whitening

    return evidence


def positive(leads: Floats, noise: float, flips: float) -> Evidence:
    """Each output, now at ``leads``, is positive once noise is added, unless its label is one of the ``flips``.

    The posterior after each is replaced by the Gaussian with the same mean and variance.
    """

    def evidence(S: Floats) -> tuple[Floats, Floats]:
        step, whitening = np.zeros(len(S)), np.zeros_like(S)
        for place, column in enumerate(S):
            direction = -(whitening[:place] @ column) @ whitening[:place]
            direction[place] += 1
            spread = sqrt(abs(direction @ column) + noise)
            z = max((leads[place] + step @ column) / spread, -30.0)
            pull = exp(-z * z / 2) / sqrt(2 * pi) / (flips + erfc(-z / sqrt(2)) / 2)
            step += direction * (pull / spread)
            whitening[place] = direction * (sqrt(max(pull * (pull + z), 0.0)) / spread)
        return step, whitening[np.vecdot(whitening @ S, whitening) > 1e-3]

    return evidence
