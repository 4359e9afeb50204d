"""Results as tables: the user's own columns as they were typed, then askwise's."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from askwise.core.results import Forecast, Passage
from askwise.core.types import Positions, Values
from askwise.io.cells import is_missing
from askwise.io.frames import as_series
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN, is_own, loose
from askwise.problem.problem import Problem


def forecast_table(typed: pl.DataFrame, rows: Positions, forecasts: list[Forecast], targets: int) -> pl.DataFrame:
    columns = []
    for forecast in forecasts:
        results = {"prediction": forecast.prediction, "uncertainty": forecast.uncertainty}
        results |= zip(("low", "high"), forecast.interval.T, strict=False)
        chances = zip(forecast.classes, forecast.probabilities.round(6).T, strict=True)
        results |= {f"probability_{label}": values for label, values in chances}
        suffix = f"_{forecast.target}" if targets > 1 else ""
        columns += [result_column(name + suffix, values) for name, values in results.items()]
    return typed.with_columns(pl.Series(ROW_COLUMN, rows + 1), *columns)


def annotated(problem: Problem, typed: pl.DataFrame, rows: Positions, results: Mapping[str, Values]) -> pl.DataFrame:
    """Add the row number and each result, which has a column per target if there are several."""
    columns = [pl.Series(ROW_COLUMN, rows + 1)]
    for name, values in results.items():
        if values.ndim == 1:
            columns.append(result_column(name, values))
        else:
            targets = zip(problem.observations, values.T, strict=True)
            columns += [result_column(f"{name}_{target.name}", part) for target, part in targets]
    return typed.with_columns(columns)


def passage_table(
    typed: pl.DataFrame, start: int, passage: Passage, targets: list[str], classify: bool, name: str = "value"
) -> pl.DataFrame:
    """Every part of a stream gets the same columns, and digits that depend on no other row."""
    count, columns = len(passage), {ROW_COLUMN: pl.Series(np.arange(len(passage)) + start + 1)}
    if classify:
        columns[name] = as_series(passage.value.astype(object), name)
        columns["uncertainty"] = pl.Series(passage.uncertainty).round(4).fill_nan(None)
    else:
        results = {name: passage.value, "uncertainty": passage.uncertainty, "low": passage.low, "high": passage.high}
        shaped = {key: np.broadcast_to(values.T, (len(targets), count)) for key, values in results.items()}
        for place, target in enumerate(targets):
            deviation = shaped["uncertainty"][place]
            step = 10 ** (np.floor(np.log10(np.where(deviation > 0, deviation, 1))) - 3)
            for key, values in shaped.items():
                rounded = pl.Series(np.round(values[place] / step) * step).round_sig_figs(14)
                # On a log scale a value may be far below its uncertainty, and is still not zero.
                rounded = rounded.zip_with(rounded != 0, pl.Series(values[place]).round_sig_figs(2))
                column = rounded.zip_with(pl.Series(deviation > 0), pl.Series(values[place])).fill_nan(None)
                columns[f"{key}_{target}" if len(targets) > 1 else key] = column
    columns |= {"source": pl.Series(passage.source), "out_of_domain": pl.Series(passage.out_of_domain)}
    return typed.with_columns(
        values.alias(OWN_PREFIX + key.removeprefix(OWN_PREFIX)) for key, values in columns.items()
    )


def with_answers(table: pl.DataFrame, targets: list[str]) -> pl.DataFrame:
    """Write the teacher's answers, and no prediction, into a streamed table's target columns."""
    filled = []
    for target in targets:
        answer = pl.col(OWN_PREFIX + "value" + (f"_{target}" if len(targets) > 1 else "")).cast(pl.String)
        name = next((name for name in table.columns if loose(name) == loose(target)), None)
        typed = pl.lit(None) if name is None else pl.col(name).cast(pl.String)
        filled.append(
            pl.when(pl.col(OWN_PREFIX + "source") == "teacher").then(answer).otherwise(typed).alias(name or target)
        )
    table = table.with_columns(filled)
    return table.select(sorted(table.columns, key=is_own))


def result_column(name: str, values: Values, digits: int = 6) -> pl.Series:
    column = as_series(values, OWN_PREFIX + name)
    if not column.dtype.is_float():
        return column
    # A large offset, as in 1,000,002.5, must not use up the digits.
    finite = column.filter(column.is_finite()).to_numpy()
    extra = max(int(np.log10(np.abs(finite).max() / np.ptp(finite))), 0) if len(np.unique(finite)) > 1 else 0
    return column.cast(pl.Float64).round_sig_figs(min(digits + extra, 15)).set(is_missing(column), None)
