"""What a batch's pictures are drawn from: where its rows lie, why they are there, and how the model does."""

from typing import TYPE_CHECKING

import numpy as np

from askwise.core.executor import one_thread
from askwise.core.results import Check, Insight
from askwise.core.seeds import generator
from askwise.core.types import Floats
from askwise.features.pool import Chunk
from askwise.learner.goals import Aim
from askwise.surrogates.kernels.matern import distances

if TYPE_CHECKING:
    from askwise.learner.learner import Learner

_SAMPLE_ROWS = 1_500
_SUSPECT_DEVIATIONS, _SUSPECT_CHANCE = 4.0, 0.1


def explain(learner: "Learner", candidates: Chunk, batch: Chunk, aims: list[Aim]) -> Insight:
    with one_thread():
        rng = generator(0, "insight")
        sample, picked = Chunk(candidates.pool, rng.permutation(candidates.positions)[:_SAMPLE_ROWS]), batch.positions
        known = learner.labelled.X[rng.permutation(len(learner.labelled.X))[:_SAMPLE_ROWS]]
        process = learner.predictor.guides[0].blend.process if len(known) else None
        parts = [X * (np.sqrt(process.kernel.relevance) if process else 1) for X in (known, sample.X, batch.X)]
        centre = np.vstack(parts).mean(axis=0)
        axes = np.pad(np.linalg.svd(np.vstack(parts) - centre, full_matrices=False)[2][:2], ((0, 1), (0, 0)))[:2].T
        labelled, others, chosen = ((part - centre) @ axes for part in parts)
        if not (len(known) and len(sample.positions) and len(picked)):
            reasons = ["It helps to cover the candidates."] * len(picked)
        else:
            reasons = _reasons(
                learner, batch, sample, [distances(part, parts[0]).min(axis=1) for part in (parts[2], parts[1])], aims
            )
        return Insight(labelled, others, chosen, tuple(reasons), _check(learner) if len(known) > 3 else None)


def _reasons(learner: "Learner", batch: Chunk, sample: Chunk, gaps: list[Floats], aims: list[Aim]) -> list[str]:
    def ranks(own: Floats, others: Floats) -> Floats:
        return np.minimum(np.searchsorted(np.sort(others), own) / len(others), 0.99)

    predictor = learner.predictor
    (outputs, doubts), (other_outputs, other_doubts) = (
        predictor.opinions(chunk, quick=False) for chunk in (batch, sample)
    )
    traits = {}
    for aim in aims:
        place = [guide.target.name for guide in predictor.guides].index(aim.target)
        merits = (aim.merit(own[place], predictor.scales[place]) for own in (outputs, other_outputs))
        traits[f"more promising{f' in {aim.target}' * (len(aims) > 1)} than {{:.0%}}"] = ranks(*merits)
    traits["more in doubt than {:.0%}"] = np.max(
        [ranks(*pair) for pair in zip(doubts, other_doubts, strict=True)], axis=0
    )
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


def _check(learner: "Learner") -> Check:
    """Hold the first target's labels against predictions by models that did not see them."""
    predictor, judge = learner.predictor, learner.judges[0]
    guide, scale, out_of_fold = predictor.guides[0], predictor.scales[0], predictor.out_of_fold[0][:_SAMPLE_ROWS]
    places = guide.rows[:_SAMPLE_ROWS]
    target, rows = guide.target.take(places), learner.pool.in_store(learner.labelled.positions[places])
    if guide.training.classify:
        chance = np.vecdot(judge.probabilities(out_of_fold), target.as_outputs())
        suspects = np.argsort(chance)[: np.sum(chance < _SUSPECT_CHANCE / target.width)]
        return Check(
            target.name,
            rows,
            target.as_given(),
            target.classes[out_of_fold.argmax(axis=1)],
            np.empty((len(rows), 0)),
            suspects,
        )
    deviation = judge.error_bars.labelled_deviation
    interval = scale.shown(out_of_fold + deviation[:, None] * [-1, 1] * judge.error_bars.multiplier(0.9))
    scores = np.abs(scale.forward(target.values) - out_of_fold[:, 0]) / np.sqrt(
        (deviation**2 + np.mean(deviation**2)) / 2 + 1e-12
    )
    return Check(
        target.name,
        rows,
        target.values,
        scale.shown(out_of_fold[:, 0]),
        interval,
        np.argsort(-scores)[: np.sum(scores > _SUSPECT_DEVIATIONS)],
    )
