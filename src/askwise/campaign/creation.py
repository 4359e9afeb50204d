"""Starting a campaign: reading its table, fixing its settings, and writing its file."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from askwise.acquisition.objective import read_objectives
from askwise.campaign.cache import Cache
from askwise.campaign.ledger import Part, transaction
from askwise.campaign.new_rows import store_rows
from askwise.campaign.settings import Settings
from askwise.campaign.sheets import frame_or_path
from askwise.core.errors import InputError, require_choice
from askwise.core.options import BatchRequest, Modelling, Reading
from askwise.core.progress import notify
from askwise.data.classes import TAGS
from askwise.data.conditions import named_rows
from askwise.features.numbering import require_one_parent
from askwise.io.headers import find_column
from askwise.io.writing import check_destination
from askwise.problem.loader import load_problem
from askwise.problem.opening import Files
from askwise.problem.problem import Problem
from askwise.problem.stated import find_all
from askwise.surrogates.catalogue import SURROGATES

_LABELS_THAT_SETTLE_A_TASK = 20


def create_campaign(
    path: Path,
    table: Any,
    targets: Sequence[str],
    reading: Reading,
    modelling: Modelling,
    request: BatchRequest,
    hit: float | None,
    controls: Any,
) -> None:
    require_choice("model", modelling.model, SURROGATES)
    if not targets:
        raise InputError("Name the column to predict with --target.")
    if hit is not None and not (isinstance(hit, Real) and math.isfinite(hit)):
        raise InputError(f"The value that makes a hit must be a number, not {hit!r}.")
    if not isinstance(request.cost, str | None):
        raise InputError("A campaign's cost must be the name of a column.")
    source = frame_or_path(table)
    file, frame = (source, None) if isinstance(source, Path) else (Path("table"), source)
    check_destination(path, [file], table=False)
    problem = load_problem(
        Files(file, targets, frame=frame, for_campaign=True, may_lack_targets=True), None, reading, modelling, request
    )
    if not any(column.kind for column in problem.columns):
        raise InputError("No column can serve as a feature. Add columns that describe each row.")
    require_one_parent(problem.rows, problem.columns)
    read_objectives(request.goal, problem.observations)
    targets = find_all(targets, names := problem.typed.columns)
    reading = replace(reading, id=reading.id and find_column(reading.id, names), group=find_all(reading.group, names))
    settings = Settings(
        name=uuid.uuid4().hex,
        targets=tuple(targets),
        tasks={name: task for name in targets if (task := reading.task or _evident_task(problem, name))},
        columns=tuple(problem.columns),
        reading=reading,
        goal=request.goal,
        hit=hit,
        cost=request.cost,
        controls=tuple((np.flatnonzero(named_rows(controls, problem.rows, reading.id)) + 1).tolist()),
        model=modelling.model,
        seed=modelling.seed,
    )
    with transaction(path, creates=True) as ledger:
        ledger.set(settings.stored())
        store_rows(ledger, Cache(path).history(ledger), Part(problem.typed, problem.rows), 0, file.name, reading)
    for note in (*problem.notes, *(note for own in problem.observations for note in own.notes)):
        notify(note)


def _evident_task(problem: Problem, target: str) -> str | None:
    own = next((own for own in problem.observations if own.name == target), None)
    if own is None:  # each of its tags has become a target
        return TAGS
    return own.task if own.labelled.sum() >= _LABELS_THAT_SETTLE_A_TASK else None
