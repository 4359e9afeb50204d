"""The one path to a batch, which Python, the command line, campaigns and simulations all take.

prepare -> fit_model -> pick_batch
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from askwise.acquisition.catalogue import find_method, serving
from askwise.acquisition.feasibility import Feasibility, on_targets
from askwise.acquisition.objective import read_objectives
from askwise.core.errors import InputError
from askwise.core.executor import one_thread, using_workers
from askwise.core.options import BatchRequest, Compute, Modelling, Reading
from askwise.core.results import Outlook
from askwise.core.types import Floats, Rows, Values
from askwise.data.rules.condition import allowed
from askwise.explain.insight import explain
from askwise.features.points import Points
from askwise.model import Model, fit_model
from askwise.problem.leaks import leak_notes
from askwise.problem.loader import load_problem
from askwise.problem.opening import Files
from askwise.problem.predictions import with_predictions
from askwise.problem.problem import Problem
from askwise.report.batch import Batch
from askwise.search.large_pool import LargePoolSearch
from askwise.search.request import read_rules, rule_notes, with_candidates_left
from askwise.search.rules import Rules
from askwise.search.search import Proposal, Search
from askwise.search.table import TableSearch
from askwise.surrogates.catalogue import DEFAULT_MODEL, name_of, on_features, surrogate_for
from askwise.surrogates.given import GivenPredictions
from askwise.surrogates.surrogate import Surrogate

_LEAST_TYPICAL_ROWS = 200
_UNLIKELY = 0.02
_FAILURES_NOTE = "Measurements fail more in some places than in others, so candidates there count for less."


def prepare(
    X: Rows | Files, y: Any, reading: Reading, modelling: Modelling, request: BatchRequest | None = None
) -> tuple[Problem, Surrogate]:
    """Read the rows, and find the surrogate that is to learn from them."""
    surrogate, given = surrogate_for(modelling.model, modelling.device), modelling.predictions
    if modelling.fit_params and name_of(surrogate):
        raise InputError("fit_params are for a model of your own; askwise's take none.")
    if given is not None and modelling.model != DEFAULT_MODEL:
        raise InputError("Give either model= or predictions=, not both.")
    if given is not None and reading.task is None and np.ndim(y) <= 1 and np.shape(given)[1:] > (1,):
        reading = replace(reading, task="classification")
    problem = load_problem(X, y, reading, modelling, request or BatchRequest(), surrogate.reads, surrogate.task)
    problem = replace(problem, notes=[*problem.notes, *leak_notes(problem)])
    if given is not None:
        problem = with_predictions(problem, given)
        return problem, GivenPredictions([target.classify for target in problem.observations] == [True])
    return problem, on_features(surrogate) if problem.is_text else surrogate


@contextmanager
def prepared_call(
    X: Rows, y: Any, options: Mapping[str, Any], request: BatchRequest | None = None
) -> Iterator[tuple[Problem, Surrogate]]:
    """``prepare`` for a call from Python, whose workers and scheduler hold inside the block."""
    compute = Compute.of(options)
    with using_workers(compute.workers, compute.scheduler):
        yield prepare(X, y, Reading.of(options), Modelling.of(options), request)


class Picked(NamedTuple):
    model: Model
    points: Points  # all the problem's rows
    batch: Batch


def fit_and_pick(problem: Problem, surrogate: Surrogate, seed: int, request: BatchRequest) -> Picked:
    # A mistake should not wait for the fit.
    find_method(request.method, read_objectives(request.goal, problem.observations))
    rules = read_rules(request, problem, problem.observations)
    on_targets(rules.conditions, problem.observations)
    with one_thread():
        model, points = fit_model(problem, surrogate, seed)
        return Picked(model, points, _pick_by(rules, model, problem, points, request))


def pick_batch(
    model: Model, problem: Problem, points: Points, request: BatchRequest, pending: Sequence[Points] = ()
) -> Batch:
    """``points`` are the problem's rows, and ``pending`` any others whose labels are on their way."""
    rules = read_rules(request, problem, model.observations, model.points.rows)
    return _pick_by(rules, model, problem, points, request, pending)


def _pick_by(
    rules: Rules, model: Model, problem: Problem, points: Points, request: BatchRequest, pending: Sequence[Points] = ()
) -> Batch:
    objectives, problem = read_objectives(request.goal, model.observations), with_candidates_left(problem, rules)
    method, conditions = find_method(request.method, objectives), on_targets(rules.conditions, model.observations)
    fitted, seeks = model.fitted, bool(objectives) and request.explore < 1
    feasibility = Feasibility(model.failures if method.weighs_constraints else None, conditions)
    # A candidate that has labels for only some of the targets is not yet known.
    labelled = fitted.training.points
    labelled = labelled[~np.isin(labelled.positions, problem.positions[problem.candidates & problem.labelled])]
    waiting = points[problem.mask(problem.pending) & ~(problem.labelled | problem.failed | points.unreadable)]
    # A failed row counts as asked for, so that neither its copies nor its near twins are next.
    asked = [model.failed, waiting, *pending]
    acquisition = serving(method, fitted, seeks)(fitted, labelled, asked, objectives, request.explore, feasibility)
    proposal = _search(model, problem, points, rules).propose(acquisition, rules, request.size)

    picked, failing = proposal.points, [_FAILURES_NOTE] if feasibility.failures else []
    weighed = [own.name for own in fitted.targets] if method.weighs_constraints else None
    ruled = rule_notes(problem, rules, proposal.removed, weighed)
    if conditions and (doubtful := int(np.sum(Feasibility(None, conditions).of(picked, fitted) < _UNLIKELY))):
        ruled = [
            *ruled,
            f"{doubtful:,} of the picks will almost surely break a rule on a target. Ask for fewer rows, or add "
            "candidates.",
        ]
    prediction, uncertainty, outlooks = _expectations(model, proposal)
    return Batch(
        picked.positions,
        model.as_columns(prediction, len(picked)),
        model.as_columns(uncertainty, len(picked)),
        proposal.gain,
        acquisition.description,
        tuple(outlooks),
        (*model.all_notes, *failing, *ruled, *proposal.notes),
        seeks,
        proposal.spent,
        partial(explain, fitted, proposal.typical, picked, objectives),
        problem.as_typed(picked.positions, proposal.stored),
    )


def _search(model: Model, problem: Problem, points: Points, rules: Rules) -> Search:
    if (store := problem.store) is None:
        return TableSearch(points, problem.candidates)
    is_sample = problem.mask(store.sample_positions)
    is_typical = is_sample & problem.candidates & ~points.unreadable
    if (is_allowed := allowed(rules.conditions, problem.rows, is_typical)[0]).sum() >= _LEAST_TYPICAL_ROWS:
        is_typical = is_allowed
    barred = np.union1d(problem.positions[~problem.candidates], problem.excluded)
    typical = points[is_typical if is_typical.any() else is_sample]
    return LargePoolSearch(store, model.featurizer, typical, barred, problem.shuns, problem.predictions)


def _expectations(model: Model, proposal: Proposal) -> tuple[list[Values], list[Floats], list[Outlook]]:
    """Return each target's predictions and uncertainties for the batch, and the outlooks."""
    if not (model.fitted.targets and model.fitted.knows_its_error):
        predictions = model.predictions(proposal.points) if model.fitted.targets else []
        return predictions, [np.full(len(own), np.nan) for own in predictions], []
    forecasts, errors = model.forecasts(proposal.points), model.errors(model.sample(proposal.typical))
    return [own.prediction for own in forecasts], [own.uncertainty for own in forecasts], model.outlooks(errors)
