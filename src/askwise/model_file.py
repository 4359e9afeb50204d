"""Saved models. A file has two parts, and reading either runs no code from it.

``data`` holds the settings and the labelled rows. It is the versioned format, which every later release must read.
``fit`` holds the fitted arrays. If they no longer give the predictions that they gave, the model is fitted again.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.progress import notify
from askwise.core.results import ErrorEstimate
from askwise.core.types import Floats, Rows, Values
from askwise.core.version import VERSION
from askwise.data.columns import Column
from askwise.data.dataset import FitParams
from askwise.data.observations import Observations
from askwise.features.featurizer import Featurizer
from askwise.features.forms import Form
from askwise.features.kinds.catalogue import read_column
from askwise.features.parser import are_strings, as_lone_column
from askwise.io.archive import is_archive, read_archive, write_archive
from askwise.io.containers import pack_rows, unpack_rows, without_spare_levels
from askwise.io.database import require_known_version
from askwise.io.frames import as_frame, as_values, without_columns
from askwise.io.records import from_tree, to_tree
from askwise.io.rows import take_rows
from askwise.io.writing import check_destination
from askwise.model import Model, fit_model, labelled_data
from askwise.problem.problem import Problem
from askwise.surrogates.catalogue import name_of, on_features, surrogate_for
from askwise.surrogates.surrogate import FitSettings, Surrogate, Training

FORMAT_VERSION = 1
# Raise this when old fitted arrays would still predict as they did, but no longer mean the same.
FIT_VERSION = 1

_COLUMN_FIELDS = ("name", "kind", "role", "decimal", "encoder")
_TARGET_FIELDS = ("name", "task", "lower", "upper", "failed", "classes", "weight", "group", "block")
_PROBE_ROWS = 32
# In standard deviations or probabilities. Another machine's rounding can move a row across a tree's split.
_PROBE_TOLERANCE = 0.02
_NOT_AS_WRITTEN = (LookupError, TypeError, ValueError, AttributeError)


def check_model_destination(path: Path) -> None:
    check_destination(path, [], table=False)
    if path.exists() and path.stat().st_size and not is_archive(path):
        raise InputError(f"{path} exists and is not a saved model, so it would be lost. Choose another name.")


def save_model(model: Model, errors: list[ErrorEstimate], path: Path) -> None:
    model.require_labels()
    check_model_destination(path)
    featurizer, fitted, arrays = model.featurizer.in_folder(""), model.fitted, list[Values]()
    surrogate, settings = fitted.surrogate, fitted.training.settings
    data = {
        "model": name_of(surrogate),
        "own_model": None
        if name_of(surrogate)
        else {"name": surrogate.name, "on_features": surrogate.reads == "features"},
        "seed": settings.seed,
        "columns": [{name: getattr(column, name) for name in _COLUMN_FIELDS} for column in _plain_roles(model.columns)],
        "id": model.schema.identifier,
        "decimal": model.schema.decimal,
        "hidden": list(featurizer.form.hidden),
        "rows": pack_rows(_needed_rows(model)),
        "targets": [{name: getattr(target, name) for name in _TARGET_FIELDS} for target in model.observations],
        "row_params": {name: pack_rows(values) for name, values in model.params.by_row.items()},
        "fixed_params": list(model.params.fixed),
    }
    fit = {
        "parser": replace(featurizer.parser, columns=_plain_roles(featurizer.parser.columns)),
        "encoding": featurizer.encoding,
        "features": model.points.features,
        "observations": fitted.training.observations,
        "surrogate": fitted.state(),
        "probe": fitted.posterior(fitted.training.points[:_PROBE_ROWS]).mean,
        "errors": list(map(asdict, errors)),
        "notes": model.notes,
    }
    header = {"version": FORMAT_VERSION, "fit_version": FIT_VERSION, "askwise": VERSION}
    write_archive(header | {"data": to_tree(data, arrays), "fit": to_tree(fit, arrays)}, arrays, path)


def _plain_roles(columns: list[Column]) -> list[Column]:
    """A feature's role may quote a cell of a candidate."""
    return [replace(column, role=column.kind or column.role) for column in columns]


def _needed_rows(model: Model) -> Rows:
    """Leave out the columns that the model does not read, which may be private."""
    rows, columns = model.points.rows, model.featurizer.parser.columns
    if model.fitted.surrogate.reads != "features":
        categories = [column.name for column in columns if column.kind == "category"]
        return without_spare_levels(without_columns(rows, model.featurizer.form.hidden), categories)
    if (frame := as_frame(rows)) is None:
        return (
            rows
            if sparse.issparse(rows)
            else as_lone_column(rows).to_series().to_list()
            if are_strings(rows)
            else as_values(rows)
        )
    paths = (read_column(column, frame[column.name]) for column in columns if column.folder)
    return frame[[column.name for column in columns]].with_columns(paths)


def load_model(
    path: Path, own_model: Any = None, fit_params: Mapping[str, Any] | None = None, device: Any = None
) -> tuple[Model, list[ErrorEstimate]]:
    """Return the model, and the estimates of its errors."""
    try:
        header, arrays = read_archive(path)
        require_known_version(path, header["version"], FORMAT_VERSION)
        data = from_tree(header["data"], arrays)
        problem, seed = _problem(data, fit_params or {}, path), data["seed"]
        surrogate = _surrogate(data, own_model, device, path)
    except InputError:
        raise
    except _NOT_AS_WRITTEN as error:
        raise InputError(f"{path} is not a saved model, or is damaged ({error}).") from error
    with suppress(*_NOT_AS_WRITTEN):
        if header["fit_version"] == FIT_VERSION:
            fit = from_tree(header["fit"], arrays)
            if _predicts_as_saved(model := _restored(problem, surrogate, seed, fit), problem, fit["probe"]):
                return model, [ErrorEstimate(**error) for error in fit["errors"]]
    cause = (
        "the model given does not predict as the saved one did"
        if data["own_model"]
        else "askwise or its libraries have changed"
    )
    notify(
        note := f"The model in {path} was fitted again on its {problem.labelled.sum():,} labelled rows, since {cause}."
    )
    model, points = fit_model(problem, surrogate, seed)
    return replace(model, notes=[note, *model.notes]), model.errors(points[:0])


def _problem(data: dict[str, Any], fit_params: Mapping[str, Any], path: Path) -> Problem:
    if absent := [name for name in data["fixed_params"] if name not in fit_params]:
        raise InputError(f"The model in {path} was fitted with fit_params ({listed(absent)}). Pass those again.")
    by_row = {name: unpack_rows(values) for name, values in data["row_params"].items()}
    params = FitParams(by_row, {name: value for name, value in fit_params.items() if name not in by_row})
    targets, columns = [Observations(**own) for own in data["targets"]], [Column(**own) for own in data["columns"]]
    return Problem(
        unpack_rows(data["rows"]),
        targets,
        columns,
        data["hidden"],
        params,
        identifier=data["id"],
        decimal=data["decimal"],
    )


def _surrogate(data: dict[str, Any], own_model: Any, device: Any, path: Path) -> Surrogate:
    if (saved := data["own_model"]) is None:
        if own_model is not None:
            raise InputError(f"{path} holds askwise's own model, so it takes no other.")
        return surrogate_for(str(data["model"]), device)
    if own_model is None:
        raise InputError(
            f"{path} was fitted with a model of your own ({saved['name']}), and a file holds no code. "
            "Pass that model again, with model= in Python or --model module:object."
        )
    surrogate = surrogate_for(own_model, device)
    return on_features(surrogate) if saved["on_features"] else surrogate


def _restored(problem: Problem, surrogate: Surrogate, seed: int, fit: dict[str, Any]) -> Model:
    surrogate, view = surrogate.prepared(
        partial(labelled_data, problem.rows, problem.observations, problem.params), seed
    )
    form = Form(take_rows(problem.rows, np.arange(1)), problem.columns, problem.hidden)
    featurizer = Featurizer(fit["parser"], fit["encoding"], form, view)
    points = featurizer.transform(problem.rows).encoded_as(fit["features"])
    data = labelled_data(points, problem.observations, problem.params)
    fitted = surrogate.restore(
        fit["surrogate"], Training(data.X, fit["observations"], FitSettings(seed, params=data.params))
    )
    return Model(featurizer, fitted, points, problem.observations, problem.params, problem.schema, fit["notes"])


def _predicts_as_saved(model: Model, problem: Problem, saved: list[Floats]) -> bool:
    """Encode some labelled rows afresh. Images that are no longer where they were cannot take part."""
    points = model.featurizer.transform(take_rows(problem.rows, np.flatnonzero(problem.labelled)[:_PROBE_ROWS]))
    gaps = np.abs(np.hstack(model.fitted.posterior(points).mean) - np.hstack(saved))
    return bool(np.all(gaps[~points.unreadable] <= _PROBE_TOLERANCE))
