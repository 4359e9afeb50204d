"""The one table of the methods, and the acquisition that serves a request."""

from collections.abc import Sequence

from askwise.acquisition.acquisition import Acquisition
from askwise.acquisition.coverage import Coverage
from askwise.acquisition.margin import Margin
from askwise.acquisition.objective import Objective
from askwise.acquisition.plain_designs import ClusterDesign, GOptimalDesign, HalfSampleDesign, KalmanDesign
from askwise.acquisition.random import Random
from askwise.acquisition.upper_bound import UpperBound
from askwise.acquisition.variance_reduction import HalvesVarianceReduction, VarianceReduction
from askwise.core.errors import InputError, require_choice
from askwise.surrogates.surrogate import Fitted

METHODS: dict[str, type[Acquisition]] = {
    "localised": VarianceReduction,
    "halves": HalvesVarianceReduction,
    "kalman": KalmanDesign,
    "I": HalfSampleDesign,
    "G": GOptimalDesign,
    "cluster": ClusterDesign,
    "margin": Margin,
    "random": Random,
}


def find_method(name: str, objectives: Sequence[Objective] = ()) -> type[Acquisition]:
    require_choice("method", name, METHODS)
    if objectives and not (METHODS[name].takes_objectives or METHODS[name] is VarianceReduction):
        raise InputError(f"The method {name!r} is for learning. With another goal, leave the method out.")
    return METHODS[name]


def serving(method: type[Acquisition], fitted: Fitted, seeks: bool) -> type[Acquisition]:
    """Until the labels say enough, all methods but random picks cover the pool. The default seeks by upper bound."""
    if method is Random:
        return method
    return Coverage if not fitted.is_informed else UpperBound if seeks and method is VarianceReduction else method
