"""From an order to a batch: its rules, the screening of a large pool, the picks, and what is expected of them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from askwise.core.errors import InputError, TooLargeError, listed
from askwise.core.results import Batch
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.data.dataset import Dataset
from askwise.features.pool import Chunk, Pool
from askwise.io.rows import take_rows
from askwise.io.stores.store import Excerpt, Origin, Store
from askwise.learner.batching import assemble
from askwise.learner.goals import Aim, read_goals
from askwise.learner.guide import Guide
from askwise.learner.insight import explain
from askwise.learner.judge import Judge
from askwise.learner.odds import feasibility_of
from askwise.learner.order import MAX_BATCH, Order
from askwise.learner.picking import PLAIN_METHODS, Picker
from askwise.learner.rules import Rules, no_candidates
from askwise.learner.screening import Judgement, Screen

if TYPE_CHECKING:
    from askwise.learner.learner import Learner


@dataclass(frozen=True, eq=False)
class Offer:
    pool: Pool
    candidates: Positions
    table: Rows = None  # the pool's rows, with any columns that the rules name
    weights: Floats | None = None  # how many rows each stands for, if the pool was screened
    typical: Chunk | None = None  # and then an even sample of all the rows


def candidates_of(examples: Dataset, pending: Mask, excluded: Mask) -> Mask:
    """Return the rows with no label; if there are none, those that lack a label for some target."""
    unavailable = pending | excluded | examples.failed
    for wanting in ~examples.labelled, np.any([~target.labelled for target in examples.targets], axis=0):
        if (wanting & ~unavailable).any() or examples.origin:
            return np.asarray(wanting & ~unavailable)
    raise InputError(
        "There are no candidates: every row is labelled, pending, failed or excluded. "
        "Add rows whose target is blank, or name a file of them with --pool."
    )


def pick_own_rows(
    learner: "Learner",
    examples: Dataset,
    offered: Mask,
    pending: Mask,
    order: Order,
    table: Rows,
    excluded: Positions | None = None,
    predictions: Floats | None = None,
) -> Batch:
    """Pick among the rows that the learner was given.

    The masks are over ``examples``. The order, ``excluded`` and ``predictions`` also cover the rest of a large store.
    """
    if (clashing := order.include[~offered[np.searchsorted(examples.positions, order.include)]]).size:
        raise InputError(
            f"Data row {listed(clashing + 1)} must be included, but is labelled, pending, failed or excluded."
        )
    # A failed row counts as asked for, so that neither its copies nor its near twins are next.
    asked = (pending | examples.failed) & ~examples.labelled
    waiting = Chunk(learner.pool, np.flatnonzero(asked & ~learner.pool.unreadable))
    if examples.origin:
        barred = np.union1d(examples.positions[~offered], order.include[:0] if excluded is None else excluded)
        return pick_stored(learner, examples.origin, barred, waiting, order, predictions)
    return pick_offered(learner, Offer(learner.pool, np.flatnonzero(offered), table), waiting, order)


def pick_rows(learner: "Learner", rows: Rows, store: Store | None, pending: Chunk, order: Order) -> Batch:
    """Pick among rows that the learner was not given. ``store`` holds them, unless they are in memory and few."""
    if store is None:
        pool = Pool(rows, learner.features)
        return pick_offered(learner, Offer(pool, np.arange(len(pool)), rows), pending, order)
    if store.is_large():
        none = np.zeros(0, dtype=np.intp)
        return pick_stored(learner, Origin(store, none), none, pending, order)
    whole = store.whole()
    batch = pick_offered(
        learner, Offer(learner.scanner(store).pool(whole), whole.positions, whole.rows), pending, order
    )
    return replace(batch, picked=whole.take(batch.rows).stored)


def pick_stored(
    learner: "Learner",
    origin: Origin,
    barred: Positions,
    pending: Chunk,
    order: Order,
    predictions: Floats | None = None,
) -> Batch:
    """Pick from a large store, less the ``barred`` rows."""
    store, scanner = origin.store, learner.scanner(origin.store)
    _require_size(n := min(order.n, len(store)))

    def pool_of(excerpt: Excerpt) -> Pool:
        return scanner.pool(excerpt, None if predictions is None else predictions[excerpt.positions])

    with learner.working():
        aims, failures = _aims(learner, order), _failures(learner, order)
        rough = learner.predictor.rough() if learner.is_informed else None
        judgement = Judgement(
            rough, failures and failures.rough(), aims if order.exploration < 1 else [], learner.has_probabilities
        )
        seen, names = np.append(learner.labelled.hashes, pending.hashes), [target.name for target in learner.targets]
        screen = Screen(judgement, scanner, names, origin, barred, replace(order, n=n), predictions, seen, learner.seed)
        kept, weights, faults = screen.scan(store, order, np.union1d(barred, order.include), predictions)

        # The sample's empty share gives the columns the types that they have in the labelled rows.
        sample = store.sample()
        included = [store.gather(order.include)] if len(order.include) else []
        kept = Excerpt.join([sample.take(np.arange(0)), kept, *included])
        typical = pool_of(sample)
        usual = Chunk(typical, np.flatnonzero(~np.isin(sample.positions, barred) & ~typical.unreadable))
        weights = np.append(weights, np.ones(len(order.include)))
        offer = Offer(pool_of(kept), np.arange(len(kept)), kept.rows, weights, usual)
        batch = pick_offered(learner, offer, pending, order.take(kept.positions, len(store)))
    picked = kept.take(batch.rows)
    return replace(batch, rows=picked.positions, picked=picked.stored, notes=(*batch.notes, *faults.notes()))


def pick_offered(learner: "Learner", offer: Offer, pending: Chunk, order: Order) -> Batch:
    pool = offer.pool
    with learner.working():
        notes = [] if pool is learner.pool else pool.faults().notes()
        picker, candidates, known = _picker(learner, offer, pending, order)
        if _failures(learner, order):
            notes.append("Measurements fail more in some places than in others, so candidates there count for less.")
        available = len(np.union1d(candidates, order.include)) if len(order.include) else len(candidates)
        _require_size(n := min(order.n, available))
        weights = np.ones(len(pool)) if offer.weights is None else offer.weights
        seen = np.concatenate([known.hashes, pending.hashes])
        picks, copies = assemble(picker, candidates, weights, seen, order.include, n, order.method)
        if len(picks.rows) == available < order.n:
            notes.append(f"Only {available:,} candidates are left, so the batch is all of them.")
        elif len(picks.rows) < n and order.spend is None:
            notes.append(f"The caps on groups leave room for only {len(picks.rows):,} rows.")
        if copies:
            notes.append(f"The last {copies:,} picks repeat other rows, since no new ones are left.")
        batch, typical = Chunk(pool, picks.rows), offer.typical or Chunk(pool, candidates)
        prediction, uncertainty, outlooks = _expectations(learner, batch, typical)
    return Batch(
        picks.rows,
        learner.by_target(prediction, len(picks.rows)),
        learner.by_target(uncertainty, len(picks.rows)),
        picks.gain,
        picker.describe(order.method),
        tuple(outlook for outlook in outlooks if outlook),
        (*learner.notes, *notes),
        picker.seeks,
        None if order.cost is None else float(picker.constraints.costs[picks.rows].sum()),
        lambda: explain(learner, typical, batch, picker.aims),
        None if offer.table is None else take_rows(offer.table, picks.rows),
    )


def _require_size(n: int) -> None:
    if n > MAX_BATCH:
        raise TooLargeError(f"A batch of {n:,} is past the limit of {MAX_BATCH:,}. Pick it in parts, as pending.")


def _aims(learner: "Learner", order: Order) -> list[Aim]:
    if learner.model_is_given and order.method in ("halves", *PLAIN_METHODS):
        raise InputError(f"The method {order.method!r} refits the model, so it needs model= and not predictions=.")
    aims = read_goals(order.goal, learner.targets)
    if aims and order.method not in ("localised", "random"):
        raise InputError(f"The method {order.method!r} is for learning. With another goal, leave the method out.")
    return aims


def _failures(learner: "Learner", order: Order) -> Guide | None:
    return None if order.method in ("random", "G", "cluster") else learner.failures


def _picker(learner: "Learner", offer: Offer, pending: Chunk, order: Order) -> tuple[Picker, Positions, Chunk]:
    """Return a picker that keeps the order's rules, the candidates that meet them, and the rows that count as known."""
    pool, aims = offer.pool, _aims(learner, order)
    if pool.unreadable[order.include].any():
        raise InputError(f"A row that must be included cannot be read. {' '.join(pool.faults().notes())}")
    rules = Rules(order, offer.table, [target.name for target in learner.targets])
    candidates = offer.candidates[(rules.met(len(pool)) & ~pool.unreadable)[offer.candidates]]
    if len(candidates) == 0:
        raise no_candidates(order)
    constraints, failures = rules.constraints(pool, candidates), _failures(learner, order)
    predictor = learner.predictor if len(learner.labelled.positions) else None
    if failures or rules.on_targets:
        constraints.feasibility[candidates] = feasibility_of(pool, candidates, failures, predictor, rules.on_targets)
    known = learner.labelled
    if pool is learner.pool and np.isin(known.positions, candidates).any():
        # These candidates have labels for only some of the targets.
        known = Chunk(pool, np.setdiff1d(known.positions, candidates, assume_unique=True))
    probabilities = pool.inputs if learner.has_probabilities else None
    picker = Picker(
        pool, predictor, known.points, [pending], learner.seed, constraints, aims, order.exploration, probabilities
    )
    return picker, candidates, known


def _expectations(learner: "Learner", batch: Chunk, typical: Chunk) -> tuple[list[Values], list[Floats], list[Any]]:
    """Return each target's predictions, uncertainties and outlook."""
    if len(learner.labelled.positions) == 0:
        return [], [], []
    forecaster = learner.forecaster
    # Predictions that were handed in have no held-out errors, and a large network's would cost a training run.
    if learner.model_is_given or not forecaster.predictor.is_judged_cheaply:
        prediction = forecaster.predictions(batch)
        return prediction, [np.full(len(batch.positions), np.nan) for _ in prediction], []
    forecasts, outlooks = (
        forecaster.forecasts(batch),
        forecaster.on_sample(typical.pool, typical.positions, Judge.outlook),
    )
    return [f.prediction for f in forecasts], [f.uncertainty for f in forecasts], outlooks
