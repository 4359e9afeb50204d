"""Fitting each target's guide, and the model whose predictions count."""

from dataclasses import replace
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.progress import announce_duration
from askwise.core.types import Positions, Values
from askwise.data.dataset import Dataset
from askwise.data.duplicates import join_groups, number_by_first_row
from askwise.features.pool import Chunk
from askwise.learner.deep_predictor import DeepPredictor
from askwise.learner.guide import Guide
from askwise.learner.predictors import Guided, Predictor, Refitted, on_scales
from askwise.surrogates.named import BLENDS
from askwise.surrogates.own.outputs import EstimatorFit

_LEAST_GROUPS = 16


def lessons(examples: Dataset) -> Dataset:
    """Return the labelled rows, with the targets that have any label."""
    known = [target for target in examples.targets if target.labelled.any()]
    return replace(examples, targets=known).take(np.flatnonzero(examples.labelled))


def fit_predictor(
    model: Any, examples: Dataset, labelled: Chunk, seed: int, shards: int
) -> tuple[Predictor, list[str]]:
    """Return the predictor and notes on it. Where predictions are handed in, ``model`` is None."""
    name = model if isinstance(model, str) else None
    (groups, notes), full = _groups(examples.groups, labelled.hashes), name == "blend"
    announce_duration(
        "Fitting", sum(Guide.seconds(labelled.X.shape, target.width, full) for target in examples.targets)
    )
    sources = labelled.pool.features.sources
    guides = [
        Guide(labelled.points, target, groups, examples.weights, sources, seed, full) for target in examples.targets
    ]
    examples = replace(examples, groups=groups)
    predictor: Predictor
    if model is None:
        predictor = Guided(guides, examples, seed)
    elif name in BLENDS:
        predictor = Predictor(guides, on_scales(replace(examples, X=labelled.X), guides), seed)
    elif len({target.task for target in examples.targets}) > 1:
        raise InputError("One model cannot fit both numbers and classes. Use the default model for such targets.")
    elif isinstance(model, EstimatorFit):
        predictor = DeepPredictor(model, guides, examples, seed, shards)
    else:
        predictor = Refitted(model, guides, examples, labelled, seed, shards)
    for guide, scale in zip(guides, predictor.scales, strict=True):
        if transform := scale.describe(guide.target.name):
            notes.append(f"{guide.target.name!r} is skewed, so it is modelled as {transform}.")
    return predictor, notes


def _groups(stated: Positions | None, hashes: Values) -> tuple[Positions, list[str]]:
    """Keep replicates together, and the user's groups, as long as that leaves groups to hold out."""
    alone = np.arange(len(hashes))
    stated = alone if stated is None else number_by_first_row(stated)
    joined = join_groups(stated, number_by_first_row(hashes))
    if joined.max() + 1 >= min(_LEAST_GROUPS, stated.max() + 1) and joined.any():
        return joined, []
    if not stated.any() and len(stated) > 1:
        return alone, ["All labelled rows are in one group, so the error estimate holds for that group only."]
    return stated, []
