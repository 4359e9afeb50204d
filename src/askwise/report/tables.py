"""Results as tables: the user's own columns as they were typed, then askwise's."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from askwise.core.results import Audit, Batch, Forecast, Simulation
from askwise.core.types import Positions, Values
from askwise.data.cells import is_missing
from askwise.data.columns import OWN_PREFIX, ROW_COLUMN
from askwise.data.frames import as_series
from askwise.data.study import Study


def batch_table(study: Study, batch: Batch) -> pl.DataFrame:
    table = annotated(study, batch.rows, {"prediction": batch.prediction, "uncertainty": batch.uncertainty})
    # Marks such as "NA" go too, so that the cell is ready to type in.
    blanked = [
        pl.when(pl.Series(target.labelled[batch.rows])).then(table[target.name]).alias(target.name)
        for target in study.examples.targets
    ]
    return table.with_columns(*blanked, _column("gain", batch.gain, 4))


def audit_table(study: Study, audit: Audit) -> pl.DataFrame:
    table = annotated(study, audit.rows, {"prediction": audit.prediction})
    return table.with_columns(_column("suspicion", audit.suspicion, 4), _column("influence", audit.influence, 4))


def forecast_table(study: Study, forecasts: list[Forecast]) -> pl.DataFrame:
    columns = []
    for forecast in forecasts:
        results = {"prediction": forecast.prediction, "uncertainty": forecast.uncertainty}
        results |= zip(("low", "high"), forecast.interval.T, strict=False)
        chances = zip(forecast.classes, forecast.probabilities.round(6).T, strict=True)
        results |= {f"probability_{label}": values for label, values in chances}
        suffix = f"_{forecast.target}" if len(study.examples.targets) > 1 else ""
        columns += [_column(name + suffix, values) for name, values in results.items()]
    return annotated(study, np.arange(study.as_typed.height), {}).with_columns(columns)


def annotated(study: Study, rows: Positions, results: Mapping[str, Values]) -> pl.DataFrame:
    """Add the row number and each result, which has a column per target if there are several."""
    columns = [pl.Series(ROW_COLUMN, rows + 1)]
    for name, values in results.items():
        if values.ndim == 1:
            columns.append(_column(name, values))
        else:
            targets = zip(study.examples.targets, values.T, strict=True)
            columns += [_column(f"{name}_{target.name}", part) for target, part in targets]
    return study.as_typed[rows].with_columns(columns)


def simulation_table(simulation: Simulation) -> pl.DataFrame:
    parts = []
    for method, errors in simulation.errors.items():
        replays, rounds = np.indices(errors.shape).reshape(2, -1)
        columns = {"replay": replays + 1, "labels": simulation.labels[rounds], "error": errors.ravel()}
        if simulation.macro_f1:
            columns["macro_f1"] = simulation.macro_f1[method].ravel()
        parts.append(pl.DataFrame({"method": [method] * errors.size, **columns}))
    return pl.concat(parts).with_columns(pl.col(pl.Float64).round_sig_figs(6))


def _column(name: str, values: Values, digits: int = 6) -> pl.Series:
    column = as_series(values, OWN_PREFIX + name)
    if not column.dtype.is_float():
        return column
    # A large offset, as in 1,000,002.5, must not use up the digits.
    finite = column.filter(column.is_finite()).to_numpy()
    extra = max(int(np.log10(np.abs(finite).max() / np.ptp(finite))), 0) if len(np.unique(finite)) > 1 else 0
    return column.cast(pl.Float64).round_sig_figs(min(digits + extra, 15)).set(is_missing(column), None)
