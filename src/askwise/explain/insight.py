"""What a batch's pictures are drawn from: where its rows lie, why they are there, and how the model does."""

from collections.abc import Sequence

import numpy as np

from askwise.acquisition.objective import Objective
from askwise.core.executor import one_thread
from askwise.core.results import Check, Insight
from askwise.core.seeds import generator
from askwise.core.types import Floats
from askwise.features.points import Points
from askwise.surrogates.calibration import TemperatureScaling
from askwise.surrogates.kernels.matern import distances
from askwise.surrogates.posterior import Posterior
from askwise.surrogates.surrogate import Fitted

_SAMPLE_ROWS = 1_500
_SUSPECT_DEVIATIONS, _SUSPECT_CHANCE = 4.0, 0.1


def explain(fitted: Fitted, candidates: Points, batch: Points, objectives: Sequence[Objective]) -> Insight:
    with one_thread():
        rng, known = generator(0, "insight"), fitted.training.points.X
        sample = candidates[rng.permutation(len(candidates))[:_SAMPLE_ROWS]]
        known = known[rng.permutation(len(known))[:_SAMPLE_ROWS]]
        kernel = fitted.targets[0].kernel if fitted.targets else None
        parts = [X * (np.sqrt(kernel.relevance) if kernel else 1) for X in (known, sample.X, batch.X)]
        centre = np.vstack(parts).mean(axis=0)
        axes = np.pad(np.linalg.svd(np.vstack(parts) - centre, full_matrices=False)[2][:2], ((0, 1), (0, 0)))[:2].T
        labelled, others, chosen = ((part - centre) @ axes for part in parts)
        if not (len(known) and len(sample) and len(batch)):
            reasons = ["It helps to cover the candidates."] * len(batch)
        else:
            gaps = [distances(part, parts[0]).min(axis=1) for part in (parts[2], parts[1])]
            reasons = _reasons(fitted.posterior(batch), fitted.posterior(sample), gaps, objectives)
        return Insight(labelled, others, chosen, tuple(reasons), _check(fitted) if len(known) > 3 else None)


def _reasons(batch: Posterior, sample: Posterior, gaps: list[Floats], objectives: Sequence[Objective]) -> list[str]:
    def ranks(own: Floats, others: Floats) -> Floats:
        return np.minimum(np.searchsorted(np.sort(others), own) / len(others), 0.99)

    traits = {}
    for objective in objectives:
        place = [target.name for target in batch.targets].index(objective.target)
        merits = (objective.merit(own.mean[place], own.targets[place].scale) for own in (batch, sample))
        traits[f"more promising{f' in {objective.target}' * (len(objectives) > 1)} than {{:.0%}}"] = ranks(*merits)
    traits["more uncertain than {:.0%}"] = np.max(list(map(ranks, batch.spread, sample.spread)), axis=0)
    traits["further from the measured rows than {:.0%}"] = ranks(*gaps)
    reasons = []
    for shares in zip(*traits.values(), strict=True):
        found = [
            words.replace("{:.0%}", f"{share:.0%}") for words, share in zip(traits, shares, strict=True) if share >= 0.7
        ]
        reasons.append(
            f"It is {' and '.join(found)} of the candidates."
            if found
            else "It is like many rows that no other pick speaks for."
        )
    return reasons


def _check(fitted: Fitted) -> Check:
    """Hold the first target's labels against predictions by models that did not see them."""
    fit, calibration, out_of_fold = fitted.targets[0], fitted.calibrations[0], fitted.out_of_fold[0][:_SAMPLE_ROWS]
    target = fitted.training.observations[0].take(places := fit.rows[:_SAMPLE_ROWS])
    rows, scale = fitted.training.points.positions[places], fit.scale
    if isinstance(calibration, TemperatureScaling):
        chance = np.vecdot(calibration(out_of_fold), target.as_outputs())
        suspects = np.argsort(chance)[: np.sum(chance < _SUSPECT_CHANCE / target.width)]
        predicted = target.classes[out_of_fold.argmax(axis=1)]
        return Check(target.name, rows, target.as_given(), predicted, np.empty((len(rows), 0)), suspects)
    deviation = calibration.labelled_deviation
    interval = scale.shown(out_of_fold + deviation[:, None] * [-1, 1] * calibration.multiplier(0.9))
    usual = np.sqrt((deviation**2 + np.mean(deviation**2)) / 2 + 1e-12)
    scores = np.abs(scale.forward(target.values) - out_of_fold[:, 0]) / usual
    suspects = np.argsort(-scores)[: np.sum(scores > _SUSPECT_DEVIATIONS)]
    return Check(target.name, rows, target.values, scale.shown(out_of_fold[:, 0]), interval, suspects)
