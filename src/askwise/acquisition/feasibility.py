"""The chance that a candidate is of use: that its measurement succeeds, and meets what is required of the targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.types import Floats, Mask
from askwise.data.duplicates import number_by_first_row
from askwise.data.observations import Observations
from askwise.data.rules.arithmetic import Cell, Number
from askwise.data.rules.condition import Condition
from askwise.data.rules.logic import Among, Comparison, Joined, Leaf, Verdict, conjuncts, decide, leaves
from askwise.features.points import Points
from askwise.io.frames import as_series
from askwise.surrogates.outlook import estimate_error
from askwise.surrogates.posterior import Posterior
from askwise.surrogates.reference import REFERENCE
from askwise.surrogates.surrogate import FitSettings, Fitted

_LEAST_OF_EACH = 3
_FLOOR = 1e-3
_MOST_OUTCOMES = 5_000


def fit_failures(points: Points, failed: Mask, seed: int) -> Fitted | None:
    """Return a model of where measurements fail, if the features tell."""
    if min(failed.sum(), (~failed).sum()) < _LEAST_OF_EACH:
        return None
    order = np.argsort(~failed, kind="stable")
    target = Observations.exact("success", "classification", 1.0 - failed[order], np.arange(2))
    target = replace(target, group=number_by_first_row(points.hashes[order]))
    fitted = REFERENCE.fit(points[order], [target], FitSettings(seed))
    return fitted if estimate_error(fitted, 0).informative else None


@dataclass(frozen=True, eq=False)
class Feasibility:
    failures: Fitted | None = None
    conditions: Sequence[Condition] = ()  # as ``on_targets`` gives them

    def light(self) -> Self:
        return replace(self, failures=self.failures and self.failures.light())

    def of(self, points: Points, fitted: Fitted) -> Floats:
        if not (self.failures or self.conditions):
            return np.ones(len(points))
        return np.asarray(
            np.maximum(np.concatenate([self._of_chunk(chunk, fitted) for chunk in points.chunks()]), _FLOOR)
        )

    def _of_chunk(self, points: Points, fitted: Fitted) -> Floats:
        chance = np.ones(len(points)) if self.failures is None else self.failures.posterior(points).mean[0][:, 1]
        if self.conditions and fitted.targets:
            posterior = fitted.posterior(points)
            for condition in self.conditions:
                places = [place for place, own in enumerate(fitted.targets) if own.name in condition.targets]
                chance = chance * chance_of(condition, posterior, *places)
        return chance


def on_targets(conditions: Sequence[Condition], targets: Sequence[Observations]) -> list[Condition]:
    """Regroup what is asked of the targets into conditions that share none, so that their chances multiply."""
    numeric, groups = {own.name for own in targets if own.labelled.any() and not own.classify}, list[Condition]()
    for condition in (own for own in conditions if own.targets):
        for leaf in leaves(condition.test):
            if (named := leaf.columns & condition.targets) and not _has_a_chance(leaf, bool(named & numeric)):
                raise InputError(
                    f"Cannot use {condition}. {min(named)!r} is measured, so require it to be above or below a "
                    "number, or of a class, with no arithmetic."
                )
        for test in conjuncts(condition.test):
            if names := replace(condition, test=test).columns & condition.targets:
                linked, groups = (
                    [own for own in groups if own.targets & names],
                    [own for own in groups if not own.targets & names],
                )
                joint = Joined("and", (test, *(part for own in linked for part in conjuncts(own.test))))
                groups.append(replace(condition, test=joint, targets=names.union(*(own.targets for own in linked))))
    return groups


def _has_a_chance(leaf: Leaf, is_numeric: bool) -> bool:
    if not isinstance(leaf, Comparison):
        return isinstance(leaf, Among) and not is_numeric
    kinds = {type(leaf.left), type(leaf.right)}
    return kinds == {Cell, Number} and leaf.sign != "="


def chance_of(condition: Condition, posterior: Posterior, *places: int) -> Floats:
    """Add up the chances of the outcomes that meet the condition. The targets at ``places`` count as independent."""
    outcomes = {posterior.targets[place].name: _outcomes(condition, posterior, place) for place in places}
    if math.prod(len(values) for values, _ in outcomes.values()) > _MOST_OUTCOMES:
        raise InputError(f"{condition} ties too many targets together. Split it into rules of their own.")
    count, rows = len(posterior.points), cache(lambda: posterior.points.rows)

    @cache
    def verdict(leaf: Leaf) -> Verdict:
        if leaf.columns <= outcomes.keys():
            return leaf.verdict(lambda name: outcomes[name][0])
        return replace(condition, test=leaf).verdict(rows())

    def judge(chosen: dict[str, int], leaf: Leaf) -> Verdict:
        at = chosen.get(min(leaf.columns))
        return verdict(leaf) if at is None else Verdict(*(own[at : at + 1] for own in verdict(leaf)))

    total = np.zeros(count)
    for combination in product(*(range(len(values)) for values, _ in outcomes.values())):
        chosen = dict(zip(outcomes, combination, strict=True))
        if (holds := decide(condition.test, partial(judge, chosen)).holds).any():
            total += holds * math.prod(outcomes[name][1][:, at] for name, at in chosen.items())
    return total


def _outcomes(condition: Condition, posterior: Posterior, place: int) -> tuple[pl.Series, Floats]:
    """Return a value for each class, or for each stretch between the condition's limits, and rows x their chances."""
    if (target := posterior.targets[place]).classify:
        return as_series(target.classes, target.name), posterior.probabilities(place)
    tests = (own for own in leaves(condition.test) if isinstance(own, Comparison) and target.name in own.columns)
    limits = np.unique([side.value for own in tests for side in (own.left, own.right) if isinstance(side, Number)])
    limits = limits[np.isfinite(limits)]
    below = [np.zeros(len(posterior.points)), *(posterior.chance_below(place, limit) for limit in limits)]
    values = np.append(np.nextafter(limits[:1], -np.inf) if len(limits) else 0.0, np.nextafter(limits, np.inf))
    return pl.Series(values), np.diff(np.column_stack(below), append=1.0)
