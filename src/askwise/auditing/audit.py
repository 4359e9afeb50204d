"""Ranking labels by how much they disagree with models that did not see them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import one_thread
from askwise.core.options import Compute, Modelling, Reading, with_options
from askwise.core.seeds import generator
from askwise.core.types import Floats, Rows, Values
from askwise.data.observations import Observations
from askwise.design.influence import influence
from askwise.features.points import Points
from askwise.model import fit_model
from askwise.pipeline import prepared_call
from askwise.problem.problem import Problem
from askwise.report.audit import Audit
from askwise.surrogates import named
from askwise.surrogates.calibration import ErrorBars
from askwise.surrogates.ensemble import Ensemble
from askwise.surrogates.halves.half_sampling import HalfSample
from askwise.surrogates.own.rows import plain_rows
from askwise.surrogates.surrogate import Fitted, Surrogate

LEAST_LABELS = 10
_SHARDS = 24
_POOL_SAMPLE_ROWS = 5_000
_MOST_SET_ASIDE = 0.1
_MOST_REFERENCE_SHARE = 0.8


@with_options(Modelling, Reading, Compute, without=["predictions", "device"])
def audit(X: Rows, y: Any, model: Any = None, task: str | None = None, seed: int = 0, **options: Any) -> Audit:
    """Rank the labelled rows, the one most worth checking again first. The arguments are those of ``fit``."""
    with prepared_call(plain_rows(X, model), y, options | {"model": model, "task": task, "seed": seed}) as (
        problem,
        surrogate,
    ):
        return audit_problem(problem, surrogate, seed)


def audit_problem(problem: Problem, surrogate: Surrogate, seed: int) -> Audit:
    """Test every label twice: the second time by models that have not seen the first time's suspects."""
    if len(problem.observations) > 1:
        raise InputError("An audit takes one target. Run it for each in turn.")
    (target,) = problem.observations
    usable = target.labelled if target.weight is None else target.labelled & (target.weight > 0)
    if usable.sum() < LEAST_LABELS:
        raise InputError(f"An audit needs at least {LEAST_LABELS} labels, and there are {usable.sum()}.")
    with one_thread():
        model, points = fit_model(problem, surrogate, seed, _SHARDS)
        rows = np.flatnonzero(usable & ~points.unreadable)
        reach = _influence(model.fitted, points[rows], points, seed)
        prediction, suspicion = _second_opinion(model.fitted, points[rows], labels := target.take(rows))
        aside = suspicion > max(_threshold(target, strict=False), float(np.quantile(suspicion, 1 - _MOST_SET_ASIDE)))
        if aside.any():
            cleaned = target.with_values(np.where(np.isin(np.arange(len(target)), rows[aside]), np.nan, target.values))
            model, points = fit_model(replace(problem, observations=[cleaned]), surrogate, seed, _SHARDS // 2)
            prediction, suspicion = _second_opinion(model.fitted, points[rows], labels)
    order = np.argsort(-suspicion, kind="stable")
    return Audit(
        problem.positions[rows[order]],
        labels.take(order).as_given(),
        prediction[order],
        suspicion[order],
        reach[order],
        int(np.sum(suspicion > _threshold(target, strict=True))),
        tuple(model.all_notes),
    )


def _threshold(target: Observations, strict: bool) -> float:
    """Return the suspicion at which a label stands out, or if not ``strict``, is set aside for the second pass."""
    if target.task == "regression":
        return 4.0 if strict else 3.2
    return 1 - (0.2 if strict else 0.5) / target.width


def _second_opinion(fitted: Fitted, points: Points, labels: Observations) -> tuple[Values, Floats]:
    """Return what models that did not see these rows predict for them, and how far each label is from that."""
    target, reference = fitted.targets[0], fitted.reference
    from_reference = partial(target.scale.from_scale, reference.targets[0].scale)
    outputs, theirs = _unseen_predictions(fitted, points), from_reference(_unseen_predictions(reference, points))
    # A label that only the user's model finds odd is more likely that model's error.
    if target.classify:
        outputs = np.sqrt((outputs + 1e-9) * (theirs + 1e-9))
        outputs /= outputs.sum(axis=1, keepdims=True)
        return target.classes[outputs.argmax(axis=1)], 1 - np.vecdot(outputs, labels.as_outputs())
    outputs += _reference_share(fitted.out_of_fold[0], from_reference(reference.out_of_fold[0]), target.labels) * (
        theirs - outputs
    )
    # A label set aside can lie outside the domain of a logarithm chosen without it.
    errors = np.abs(target.scale.forward(target.scale.within_domain(labels.as_outputs())) - outputs)[:, 0]
    bars = fitted.calibrations[0]
    assert isinstance(bars, ErrorBars)
    deviation = bars.deviation(points.X, outputs)
    # Half of the usual error everywhere keeps a quiet region from making suspects of small errors.
    scores = errors / np.sqrt(deviation**2 + np.mean(deviation**2) + 1e-12)
    # Wrong labels inflate the deviations, so the bulk sets the unit: 85% of a normal's values lie within 1.44.
    return target.scale.shown(outputs[:, 0]), scores * 1.44 / max(np.quantile(scores, 0.85), 1e-3)


def _unseen_predictions(fitted: Fitted, points: Points) -> Floats:
    """Rows that were learned from are predicted out of fold."""
    outputs = np.full((len(points), fitted.out_of_fold[0].shape[1]), np.nan)
    learned = fitted.training.points.positions[fitted.targets[0].rows]
    outputs[np.searchsorted(points.positions, learned)] = fitted.out_of_fold[0]
    if (is_new := np.isnan(outputs[:, 0])).any():
        outputs[is_new] = fitted.posterior(points[is_new]).mean[0]
    return outputs


def _reference_share(own: Floats, theirs: Floats, truth: Floats) -> float:
    """Return the share of askwise's own predictions that gives the least out-of-fold error."""
    gap = theirs - own
    return float(np.clip(np.vdot(truth - own, gap) / (np.vdot(gap, gap) + 1e-300), 0, _MOST_REFERENCE_SHARE))


def _influence(fitted: Fitted, labelled: Points, table: Points, seed: int) -> Floats:
    """Return how much the variance over the table would rise without each row, where the average is one."""
    parts = labelled, table[generator(seed, "influence").permutation(len(table))[:_POOL_SAMPLE_ROWS]]
    if isinstance(fitted.surrogate, Ensemble):
        # Stacked networks stand in for the blend, whose halves would take many times as long.
        data = replace(fitted.refit_job()[1], X=fitted.training.points.X)
        halves = HalfSample(named.network(data.targets[0].task), data, seed, _SHARDS)
        rise = influence(*(halves.covariance(points.X) for points in parts))
    else:
        rise = influence(*(fitted.half_sample(_SHARDS).covariance(fitted.inputs(points)) for points in parts))
    return np.asarray(rise / (rise.mean() or 1))
