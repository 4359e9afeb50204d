"""``askwise predict``: with a model that is fitted now, or with one from a file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import polars as pl

from askwise.cli.console import say
from askwise.cli.job import Job, model_lines
from askwise.cli.options import Inputs, flags_of
from askwise.core.errors import InputError, listed, require_level
from askwise.core.options import BatchRequest, Modelling, Reading, declared
from askwise.features.misfits import check_categories, new_categories, unread_cells
from askwise.features.points import Points
from askwise.io.database import stored_kind
from askwise.io.writing import check_destination
from askwise.model import Model, fit_model
from askwise.model_file import load_model
from askwise.problem.loader import load_problem
from askwise.problem.problem import Problem
from askwise.problem.stated import target_names
from askwise.report.sentences import error_line
from askwise.report.tables import forecast_table
from askwise.surrogates.catalogue import DEFAULT_MODEL, import_model

# From "id" on, they are about the labels or name the rows, so they change no prediction, and scripts pass them along.
_WITH_STATE = (
    "target",
    "pool",
    "decimal",
    "sheet",
    "confirm",
    "model",
    "id",
    "task",
    "means",
    "non_numeric",
    "classes",
    "seed",
)


def fit_and_predict(job: Job, level: float) -> None:
    with job.running():
        if not job.inputs.target:
            raise InputError("Name the column to predict with --target, or a saved model with --state.")
        require_level(level)
        problem, surrogate = job.read()
        model, points = fit_model(problem, surrogate, job.modelling.seed)
        _predict(job, model, problem, points, level, points[~problem.labelled], problem)


def predict_from(state: Path, job: Job, level: float) -> None:
    given = vars(job.inputs) | vars(job.reading) | vars(job.modelling)
    options = declared([Inputs, Reading, Modelling], without=_WITH_STATE)
    if stated := [flags_of(own)[0] for own in options if given[own.name] and given[own.name] != own.default]:
        raise InputError(f"With --state the model is already fitted, so {listed(stated, 9)} cannot apply.")
    if (kind := stored_kind(state)) == "stream":
        from askwise.cli.stream import predict_from_state

        return predict_from_state(state, job, level)
    with job.running():
        if job.outputs.output:
            check_destination(job.outputs.output, [state])
        named = None if job.modelling.model == DEFAULT_MODEL else job.modelling.model
        if kind == "campaign":
            from askwise.campaign.campaign import Campaign

            model = Campaign(state, named).fitted_model()
        else:
            model, _ = load_model(state, import_model(named))
        model.require_labels()
        _require_targets(job.inputs.target, [target.name for target in model.observations], state)
        files, reading = replace(job.files, targets=()), Reading(decimal=job.reading.decimal, sheet=job.reading.sheet)
        problem = load_problem(files, None, reading, Modelling(), BatchRequest(), schema=model.schema)
        model = replace(model, featurizer=model.featurizer.in_folder(str(job.table.resolve().parent)))
        points = model.featurizer.transform(problem.rows, problem.store_positions, from_files=True)
        columns = model.featurizer.parser.columns
        if not job.reading.confirm:
            check_categories(problem.rows, columns, problem.positions, refuse=True, earlier=model.points.typed)
        misfits = [*unread_cells(points, columns), *new_categories(points, model.points, columns)]
        say(*problem.notes, *points.faults().notes(), *misfits)
        return _predict(job, model, problem, points, level, points, model)


def _require_targets(named: Sequence[str], known: list[str], state: Path) -> None:
    if unknown := [name for name in target_names(named, known) if name not in known]:
        raise InputError(f"{state} predicts {listed(known)}, not {listed(unknown)}.")


def _predict(
    job: Job, model: Model, problem: Problem, points: Points, level: float, unseen: Points, source: Problem | Model
) -> None:
    """The error is estimated on the ``unseen`` rows."""
    forecaster, targets = model.forecaster(level), len(model.observations)
    table: pl.DataFrame | Iterator[pl.DataFrame]
    if problem.store is None:
        table = forecast_table(problem.typed, problem.positions, forecaster(points), targets)
    else:
        table = (
            forecast_table(problem.as_typed(piece.positions, piece.stored), piece.positions, forecasts, targets)
            for piece, forecasts in model.scan(problem.store, forecaster, with_rows=True)
        )
    errors = model.errors(model.sample(unseen))
    lines = [*model_lines(model), *(error_line(error, of_new_rows=source is model) for error in errors)]
    job.deliver(table, source, model.all_notes, lines, {"errors": list(map(asdict, errors))})
