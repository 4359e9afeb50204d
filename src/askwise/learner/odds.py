"""The chance that a candidate is of use: that its measurement succeeds, and meets what is required of the targets."""

import numpy as np
from scipy.special import ndtr

from askwise.core.errors import InputError
from askwise.core.types import Floats, Positions
from askwise.data.conditions import Condition
from askwise.data.duplicates import number_by_first_row
from askwise.data.targets import Target
from askwise.features.pool import Chunk, Pool
from askwise.io.frames import as_series
from askwise.learner.guide import Guide
from askwise.learner.judge import Judge
from askwise.learner.predictors import Predictor

_LEAST_OF_EACH = 3
_FLOOR = 1e-3


def failure_guide(pool: Pool, succeeded: Positions, failed: Positions, seed: int) -> Guide | None:
    """Return a model of where measurements fail, if the features tell."""
    if min(len(succeeded), len(failed)) < _LEAST_OF_EACH:
        return None
    tried = Chunk(pool, np.append(failed, succeeded))
    values = np.repeat([0.0, 1.0], [len(failed), len(succeeded)])
    target = Target("success", "classification", values, np.zeros(len(values), dtype=bool), np.arange(2))
    guide = Guide(
        tried.points, target, number_by_first_row(tried.hashes), None, pool.features.sources, seed, full=False
    )
    return guide if Judge(guide, guide.scale, guide.out_of_fold).error().informative else None


def feasibility_of(
    pool: Pool, rows: Positions, failures: Guide | None, predictor: Predictor | None, conditions: list[Condition]
) -> Floats:
    parts = []
    for chunk in pool.chunks(rows):
        feasibility = np.ones(len(chunk.positions)) if failures is None else failures.assess(chunk.points)[0][:, 1]
        if predictor and conditions:
            for place, outputs in enumerate(predictor.outputs(chunk)):
                for condition in (c for c in conditions if c.column == predictor.guides[place].target.name):
                    feasibility = feasibility * _chance(condition, predictor, place, outputs)
        parts.append(feasibility)
    return np.asarray(np.maximum(np.concatenate(parts), _FLOOR))


def _chance(condition: Condition, predictor: Predictor, place: int, outputs: Floats) -> Floats:
    target, scale = predictor.guides[place].target, predictor.scales[place]
    if target.task == "classification":
        return np.asarray(outputs @ condition.met_by(as_series(target.classes, "classes")))
    if condition.sign[0] not in "<>":
        raise InputError(f"{target.name!r} is measured, so require it to be above or below a number.")
    lead = outputs[:, 0] - scale.forward(scale.within_domain(np.array(condition.number)))
    return np.asarray(ndtr((lead if condition.sign[0] == ">" else -lead) / predictor.typical_error(place)))
