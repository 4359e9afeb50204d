"""What labels tell the filter: which combinations of a network's outputs they measure, and how."""

from dataclasses import dataclass

import numpy as np

from askwise.core.types import Floats, Positions
from askwise.design.arrays import softmax
from askwise.surrogates.kalman.filter import Evidence, measured, positive

# Gaussian noise of this variance gives nearly the softmax's own odds.
_CLASS_NOISE = 2.9
_WRONG_LABELS = 0.03
_MOST_RIVALS = 3
# A class whose score is this far below the closest rival's has no say.
_OUT_OF_REACH = 6.0


@dataclass(frozen=True, eq=False)
class Measurements:
    rows: Positions
    directions: Floats  # measurements x outputs
    evidence: Evidence


def compressed(outputs: Floats, labels: Floats, classify: bool, forgetting: float) -> Measurements:
    """The paper's update for one row: the outputs' errors, each with its sign, averaged into one number."""
    predicted = softmax(outputs) if classify else outputs
    errors = (labels == np.arange(outputs.shape[1]) if classify else labels) - predicted
    signs = np.where(errors >= 0, 1.0, -1.0) / outputs.shape[1]
    directions = through_softmax(signs, predicted) if classify else signs
    return Measurements(np.zeros(1, dtype=np.intp), directions, measured(np.abs(errors).mean(axis=1), forgetting))


def through_softmax(directions: Floats, probabilities: Floats) -> Floats:
    """Carry directions among the probabilities back to the scores."""
    return np.asarray(probabilities * (directions - np.vecdot(directions, probabilities)[:, None]))


def numbers(errors: Floats, noise: Floats) -> Measurements:
    """Each output is measured, with the noise variance of its column."""
    rows, outputs = np.divmod(np.arange(errors.size), errors.shape[1])
    return Measurements(rows, np.eye(errors.shape[1])[outputs], measured(errors.ravel(), noise[outputs]))


def classes(scores: Floats, labels: Positions) -> Measurements:
    """The label's score is above that of each close rival."""
    every_row = np.arange(len(scores))
    leads = scores[every_row, labels][:, None] - scores
    leads[every_row, labels] = np.inf
    rivals = np.argsort(leads, axis=1, kind="stable")[:, : min(_MOST_RIVALS, scores.shape[1] - 1)]
    leads = leads[every_row[:, None], rivals]
    rows, ranks = np.nonzero(leads < np.maximum(leads[:, :1], 0) + _OUT_OF_REACH)
    each = np.arange(scores.shape[1])
    directions = 1.0 * (labels[rows, None] == each) - (rivals[rows, ranks, None] == each)
    return Measurements(rows, directions, positive(leads[rows, ranks], _CLASS_NOISE, _WRONG_LABELS))
