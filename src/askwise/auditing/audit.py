"""Ranking labels by how much they disagree with models that did not see them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import one_thread, using_workers
from askwise.core.results import Audit
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Rows
from askwise.data.at_hand import at_hand
from askwise.data.columns import Column
from askwise.data.dataset import Dataset
from askwise.data.targets import Target
from askwise.design.influence import influence
from askwise.features.pool import Chunk
from askwise.learner.api import read_arguments
from askwise.learner.learner import Learner
from askwise.surrogates.halves.half_sampling import HalfSample
from askwise.surrogates.named import BLENDS, named_estimator

LEAST_LABELS = 10
_SHARDS = 24
_POOL_SAMPLE_ROWS = 5_000
_MOST_SET_ASIDE = 0.1
_MOST_GUIDE_SHARE = 0.8


def audit(
    X: Rows,
    y: Any,
    model: Any = None,
    task: str | None = None,
    seed: int = 0,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    non_numeric: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> Audit:
    """Rank the labelled rows, the one most worth checking again first. The arguments are those of ``fit``."""
    with using_workers(workers, scheduler):
        model, examples = read_arguments(at_hand(X, y, {}), model, task, groups, sample_weight, fit_params, non_numeric)
        return audit_examples(examples, model, seed)


def audit_examples(examples: Dataset, model: Any, seed: int, columns: list[Column] | None = None) -> Audit:
    """Judge every label twice: the second time by models that have not seen the first time's suspects."""
    if len(examples.targets) > 1:
        raise InputError("An audit takes one target. Run it for each in turn.")
    target = examples.targets[0]
    usable = target.labelled if examples.weights is None else target.labelled & (examples.weights > 0)
    if (rows := np.flatnonzero(usable)).size < LEAST_LABELS:
        raise InputError(f"An audit needs at least {LEAST_LABELS} labels, and there are {len(rows)}.")

    with one_thread():
        first = Learner(examples, model, seed, columns=columns, shards=_SHARDS)
        usable = usable & ~first.pool.unreadable
        rows = np.flatnonzero(usable)
        _, suspicion = _second_opinion(first, examples, usable)
        aside = np.zeros(len(examples), dtype=bool)
        aside[rows] = suspicion > max(
            _threshold(target, strict=False), float(np.quantile(suspicion, 1 - _MOST_SET_ASIDE))
        )
        cleaned = replace(examples, targets=[replace(target, values=np.where(aside, np.nan, target.values))])
        second = (
            Learner(cleaned, model, seed, columns=first.columns or None, shards=_SHARDS // 2) if aside.any() else first
        )
        prediction, suspicion = _second_opinion(second, examples, usable)
        reach = _influence(first, examples, usable, model, seed)

    order = np.argsort(-suspicion, kind="stable")
    return Audit(
        examples.positions[rows[order]],
        target.take(rows[order]).as_given(),
        prediction[order],
        suspicion[order],
        reach[order],
        int(np.sum(suspicion > _threshold(target, strict=True))),
        tuple(second.notes),
    )


def _threshold(target: Target, strict: bool) -> float:
    """Return the suspicion at which a label stands out, or if not ``strict``, is set aside for the second pass."""
    if target.task == "regression":
        return 4.0 if strict else 3.2
    return 1 - (0.2 if strict else 0.5) / target.width


def _second_opinion(learner: Learner, examples: Dataset, usable: Mask) -> tuple[Any, Floats]:
    """Return what unseen models predict for the usable rows, and how far each label is from that."""
    predictor, target = learner.predictor, examples.targets[0]
    guide, scale, rows = predictor.guides[0], predictor.scales[0], np.flatnonzero(usable)
    outputs = np.full((len(examples), target.width), np.nan)
    theirs = outputs.copy()
    places = learner.labelled.positions[guide.rows]
    outputs[places], theirs[places] = predictor.out_of_fold[0], predictor.from_guides([guide.out_of_fold])[0]
    share = _guide_share(outputs[places], theirs[places], predictor.from_guides([guide.training.Y])[0])
    if (unseen := np.flatnonzero(usable & np.isnan(outputs[:, 0]))).size:
        outputs[unseen] = predictor.outputs(chunk := Chunk(learner.pool, unseen))[0]
        theirs[unseen] = predictor.from_guides([guide.assess(chunk.points)[0]])[0]
    # A label that only the user's model finds odd is more likely that model's error.
    if target.task == "classification":
        outputs = np.sqrt((outputs + 1e-9) * (theirs + 1e-9))
        outputs /= outputs.sum(axis=1, keepdims=True)
    else:
        outputs += share * (theirs - outputs)
    outputs, Y = outputs[rows], target.as_outputs()[rows]
    if target.task == "classification":
        return target.classes[outputs.argmax(axis=1)], 1 - np.vecdot(outputs, Y)
    # A label set aside can lie outside the domain of a logarithm chosen without it.
    errors = np.abs(scale.forward(scale.within_domain(Y)) - outputs)[:, 0]
    deviation = learner.judges[0].error_bars.deviation(Chunk(learner.pool, rows).X, outputs)
    # Half of the usual error everywhere keeps a quiet region from making suspects of small errors.
    scores = errors / np.sqrt(deviation**2 + np.mean(deviation**2) + 1e-12)
    # Wrong labels inflate the deviations, so the bulk sets the unit: 85% of a normal's values lie within 1.44.
    return scale.shown(outputs[:, 0]), scores * 1.44 / max(np.quantile(scores, 0.85), 1e-3)


def _guide_share(own: Floats, theirs: Floats, truth: Floats) -> float:
    """Return the share of askwise's own predictions that gives the least held-out error."""
    gap = theirs - own
    return float(np.clip(np.vdot(truth - own, gap) / (np.vdot(gap, gap) + 1e-300), 0, _MOST_GUIDE_SHARE))


def _influence(learner: Learner, examples: Dataset, usable: Mask, model: Any, seed: int) -> Floats:
    """Return how much the variance over the table would rise without each row, where the average is one."""
    predictor = learner.predictor
    if isinstance(model, str) and model in BLENDS:
        # Stacked networks stand in for the blend, whose halves would take many times as long.
        network = named_estimator("network", examples.targets[0].task)
        halves = HalfSample(network, predictor.examples, seed, _SHARDS)
    else:
        halves = predictor.half_sample(_SHARDS)
    sample = generator(seed, "influence").permutation(len(examples))[:_POOL_SAMPLE_ROWS]
    own, table = (
        halves.covariance(predictor.inputs(Chunk(learner.pool, rows))) for rows in (np.flatnonzero(usable), sample)
    )
    rise = influence(own, table)
    return np.asarray(rise / (rise.mean() or 1))
