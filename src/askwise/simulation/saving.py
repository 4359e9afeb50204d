"""How many labels one learning curve saves over another."""

import numpy as np

from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions
from askwise.report.simulation import Saving

_RESAMPLES = 500


def typical_curve(errors: Floats) -> Floats:
    """Return the geometric mean over seeds."""
    return np.asarray(np.exp(np.log(np.maximum(errors, 1e-300)).mean(axis=0)))


def labels_saved(labels: Positions, errors: Floats, other_errors: Floats) -> float:
    """Return the other curve's labels over this one's, to reach the best error that both reach.

    >>> labels_saved(np.array([10, 20, 40]), np.array([[4.0, 2.0, 1.0]]), np.array([[4.0, 3.0, 2.0]]))
    2.0
    """
    own, other = (np.minimum.accumulate(np.log(typical_curve(runs))) for runs in (errors, other_errors))
    goal = max(own[-1], other[-1])

    def needed(curve: Floats) -> float:
        reached = int(np.argmax(curve <= goal))
        steps = [reached, max(reached - 1, 0)]
        return float(np.interp(goal, curve[steps], labels[steps]))

    return needed(other) / needed(own)


def saving_with_interval(labels: Positions, errors: Floats, random_errors: Floats) -> Saving:
    """Resample the seeds in pairs, since both curves of a seed share their split and their start."""
    ratio, seeds = labels_saved(labels, errors, random_errors), len(errors)
    if seeds < 2:
        return Saving(ratio, 0.0, np.inf)
    # Drawing one seed fewer than there are keeps the bootstrap from being too narrow.
    draws = generator(0, "bootstrap").integers(seeds, size=(_RESAMPLES, seeds - 1))
    low, high = np.quantile([labels_saved(labels, errors[draw], random_errors[draw]) for draw in draws], [0.05, 0.95])
    return Saving(ratio, min(float(low), ratio), max(float(high), ratio))
