"""Reading a request's rules against a problem, and saying what each of them did."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from askwise.core.errors import InputError, listed
from askwise.core.options import BatchRequest
from askwise.core.types import Rows, Values
from askwise.data.conditions import names_in
from askwise.data.observations import Observations
from askwise.data.rules.condition import Condition, allowed, removal_notes
from askwise.io.frames import column_names
from askwise.io.rows import take_rows
from askwise.problem.problem import Problem
from askwise.search.rules import Rules


def read_rules(request: BatchRequest, problem: Problem, targets: list[Observations], *learned: Rows) -> Rules:
    """A rule may also name a value that only the rows which the model ``learned`` from have."""
    by_name = {own.name: own for own in targets}
    columns = list(dict.fromkeys([*column_names(problem.rows), *by_name]))
    vocabulary = replace(problem.vocabulary, tables=[problem.rows, *learned], targets=by_name)
    required = [Condition.read(text, columns, vocabulary) for text in request.require]
    barring = [own.excluding() for own in names_in(request.exclude, columns, problem.identifier).conditions(vocabulary)]
    if problem.store is None and not problem.candidates.any():
        raise InputError(
            "There are no candidates: every row is labelled, pending, failed or excluded. "
            "Add rows whose target is blank, or name a file of them with --pool."
        )
    rules = Rules([*required, *barring], request.cost, request.spend, request.max_per, problem.included)
    if len(problem.included):
        is_free = allowed(barring, problem.rows, with_candidates_left(problem, rules).candidates)[0]
        if (clashing := problem.positions[problem.mask(problem.included) & ~is_free]).size:
            raise InputError(
                f"Data row {listed(clashing + 1)} must be included, but is labelled, pending, failed or excluded."
            )
    return rules


def with_candidates_left(problem: Problem, rules: Rules) -> Problem:
    """If the rules bar every row that has no label, turn to the rows that lack some of several."""
    if len(problem.observations) == 1 or allowed(rules.conditions, problem.rows, problem.candidates)[0].any():
        return problem
    rest = replace(problem, excluded=np.union1d(problem.excluded, problem.positions[problem.candidates]))
    return rest if rest.candidates.any() else problem


def rule_notes(problem: Problem, rules: Rules, removed: Values, weighed: Collection[str] | None) -> list[str]:
    """``weighed`` are the targets whose predictions count, or None if the method heeds none."""
    notes = [*problem.batch_notes, *removal_notes(rules.conditions, removed)]
    included = np.flatnonzero(problem.mask(rules.included))
    for condition in rules.conditions:
        if len(included) and (breaking := included[~condition.verdict(take_rows(problem.rows, included)).holds]).size:
            notes.append(f"Data row {listed(problem.positions[breaking] + 1)} is included despite {condition}.")
        if not condition.targets:
            continue
        if weighed is None:
            notes.append(f"This method uses no predictions, so {condition} cannot act on a target.")
        elif unknown := sorted(condition.targets.difference(weighed)):
            notes.append(f"{condition} cannot act on {listed(map(repr, unknown))} until that has labels.")
        else:
            notes.append(f"Each row counts by its chance of passing {condition}.")
    return notes
