"""The paper's criteria: how much a row is worth asking about."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from askwise.core.errors import InputError, require_choice
from askwise.core.types import Floats
from askwise.stream.students import Opinion, Student


def variance(opinion: Opinion) -> Floats:
    return np.asarray(opinion.variances.sum(axis=1))


def deviation(opinion: Opinion) -> Floats:
    return np.asarray(np.sqrt(opinion.variances).sum(axis=1))


def entropy(opinion: Opinion) -> Floats:
    return np.asarray(entr(opinion.outputs).sum(axis=1))


def margin(opinion: Opinion) -> Floats:
    ordered = np.sort(opinion.outputs, axis=1)
    return np.asarray(ordered[:, -1] - ordered[:, -2:-1].sum(axis=1))


def log_margin(opinion: Opinion) -> Floats:
    """The margin between the logarithms, which does not favour rows that look like every class."""
    logs = np.log(np.sort(opinion.outputs, axis=1)[:, -2:] + 1e-300)
    return np.asarray(logs[:, -1] - logs[:, 0])


def doubt_times_novelty(opinion: Opinion) -> Floats:
    """Spreads the questions along the boundaries, and finds classes that the model does not know of."""
    # Among many columns, the rows that are far from all others are merely odd.
    power = 0.7 * min(32 / opinion.rows[0].size, 1) ** 2
    return np.asarray((1.03 - margin(opinion)) * (opinion.novelty**power if power > 0.02 else 1))


def clarity(opinion: Opinion) -> Floats:
    classes = opinion.outputs.shape[1]
    return np.asarray((classes * opinion.outputs.max(axis=1) - 1) / max(classes - 1, 1))


@dataclass(frozen=True)
class Criterion:
    score: Callable[[Opinion], Floats]
    sign: int  # 1 if high scores are worth asking about, and -1 if low ones are
    needs_classes: bool = True
    needs_filter: bool = False


CRITERIA = {
    "variance": Criterion(variance, 1, needs_classes=False, needs_filter=True),
    "deviation": Criterion(deviation, 1, needs_classes=False, needs_filter=True),
    "entropy": Criterion(entropy, 1),
    "margin": Criterion(margin, -1),
    "log-margin": Criterion(log_margin, -1),
    "clarity": Criterion(clarity, -1),
    "margin-times-deviation": Criterion(lambda opinion: margin(opinion) * deviation(opinion), -1, needs_filter=True),
    "margin-over-deviation": Criterion(lambda opinion: margin(opinion) / deviation(opinion), -1, needs_filter=True),
    "margin-and-entropy": Criterion(lambda opinion: margin(opinion) ** 2 + (entropy(opinion) + 1e-100) ** -2, -1),
    "doubt-times-novelty": Criterion(doubt_times_novelty, 1, needs_filter=True),
    # Every row ties, so a committee alone decides, or else chance.
    "none": Criterion(lambda opinion: np.zeros(len(opinion.outputs)), 1, needs_classes=False),
}


def default_criterion(student: Student) -> str:
    if not student.has_filter:
        return "margin" if student.classify else "none"
    if not student.classify:
        return "variance"
    # A linear model's boundaries are settled by any rows on them, however close together.
    return "log-margin" if not np.size(student.model.hidden) and len(student.classes) else "doubt-times-novelty"


def find_criterion(name: str | Callable[[Opinion], Floats], student: Student) -> Criterion:
    if callable(name):
        return Criterion(name, 1)
    require_choice("criterion", name, CRITERIA)
    criterion = CRITERIA[name]
    if criterion.needs_classes and not student.classify:
        raise InputError(f"The criterion {name!r} needs classes. For numbers, use 'variance' or 'deviation'.")
    if criterion.needs_filter and not student.has_filter:
        raise InputError(f"The criterion {name!r} needs the P of a Kalman estimator. Use another, or a committee.")
    return criterion
