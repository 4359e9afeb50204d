"""What the page of each kind of result holds."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from askwise.core.results import Audit, Batch, Insight, Simulation, Status
from askwise.core.types import Floats
from askwise.data.columns import Column
from askwise.data.study import Study
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN
from askwise.report import pictures, sentences
from askwise.report.curves import learning_curves
from askwise.report.page import Page, Picture
from askwise.report.tables import result_column


def batch_page(
    batch: Batch, table: pl.DataFrame | None = None, study: Study | None = None, columns: Sequence[Column] = ()
) -> Page:
    """``table`` is the batch with the user's columns, and ``study`` holds the rows that the model was given."""
    method, *lines = sentences.batch_lines(batch)
    aim = (
        batch.method.partition(", with")[0].replace("picks that", "They")
        if batch.seeks
        else "They teach the model the most"
    )
    page = Page(
        "The next batch",
        [
            f"Measure these {len(batch):,} rows next. {aim}."
            if batch.gain.any()
            else f"Measure these {len(batch):,} rows next.",
            *lines,
        ],
        details=[method, *batch.notes],
    )
    if table is None:
        results = {"prediction": batch.prediction, "uncertainty": batch.uncertainty}
        parts = [
            (f"{name} {at}" if values.ndim > 1 else name, own)
            for name, values in results.items()
            for at, own in enumerate(np.atleast_2d(values.T))
        ]
        table = pl.DataFrame([pl.Series("position", batch.rows), *(result_column(*part, 4) for part in parts)])
    insight = batch.explain() if batch.explain else None
    if batch.outlooks:
        caption = "A forecast, from how the error has fallen so far."
        page.pictures["learning_curve"] = Picture(
            "What more labels should buy", caption, pictures.expected_curve(batch.outlooks[0], len(batch))
        )
    add_batch(page, "The batch", table, insight.reasons if insight else (), columns)
    if insight:
        add_insight(page, insight, batch.gain, study, columns)
    return page


def add_batch(page: Page, title: str, table: pl.DataFrame, reasons: Sequence[str], columns: Sequence[Column]) -> None:
    table = table.with_columns((pl.selectors.starts_with(OWN_PREFIX) & pl.selectors.float()).round_sig_figs(4))
    table = table.with_columns(pl.Series(OWN_PREFIX + "why", reasons)) if reasons else table
    page.add_table(
        title,
        "In the order picked, each row given those above it.",
        table.drop(OWN_PREFIX + "gain", strict=False),
        columns,
    )


def add_insight(page: Page, insight: Insight, gain: Floats, study: Study | None, columns: Sequence[Column]) -> None:
    page.pictures["map"] = Picture(
        "Where the rows lie",
        "Rows that are alike lie close together. Large tables are sampled.",
        pictures.row_map(insight),
    )
    if gain.any():
        caption = "The model's doubt about the rows in question. Where it levels off, a smaller batch would do."
        page.pictures["variance_left"] = Picture("What each pick removes", caption, pictures.variance_left(gain))
    if (check := insight.check) is None:
        return
    caption = (
        "Bars are 90% intervals, and suspect labels are ringed."
        if check.interval.size
        else "Counts of rows; the diagonal is right."
    )
    page.pictures["predicted"] = Picture(
        "Predicted against measured", caption, pictures.predicted_against_measured(check)
    )
    if len(check.suspects) == 0:
        page.details.insert(0, f"No label of {check.target} looks suspect.")
        return
    rows = check.rows[check.suspects]
    names = (
        pl.DataFrame({"position": rows})
        if study is None
        else study.typed_at(rows).drop(check.target, strict=False).with_columns(pl.Series(ROW_COLUMN, rows + 1))
    )
    results = (
        result_column("measured", check.measured[check.suspects]),
        result_column("predicted", check.predicted[check.suspects], 4),
    )
    page.add_table(
        "Suspect labels",
        "These disagree most with a model that did not see them. Check them again.",
        names.with_columns(results),
        columns,
    )


def simulation_page(simulation: Simulation) -> Page:
    lines = sentences.simulation_lines(simulation)
    figures = 2 + len(simulation.errors)
    page = Page(f"Labels saved on {simulation.target}", [*simulation.notes, *lines[figures:]], details=lines[:figures])
    caption = "Error on rows that were held out, with one standard error over the replays."
    page.pictures["learning_curve"] = Picture("Learning curves", caption, learning_curves(simulation))
    return page


def audit_page(audit: Audit) -> Page:
    page = Page("Labels to check again", sentences.audit_lines(audit), details=list(audit.notes))
    results = {
        "label": audit.label,
        "prediction": audit.prediction,
        "suspicion": audit.suspicion,
        "influence": audit.influence,
    }
    table = pl.DataFrame(
        [pl.Series("position", audit.rows), *(result_column(name, values, 4) for name, values in results.items())]
    )
    page.add_table("The most suspect first", "", table.head(max(audit.suspects, 10)))
    return page


def status_page(status: Status, name: str = "Campaign", columns: Sequence[Column] = ()) -> Page:
    page = Page(name, [status.advice, *sentences.status_lines(status)])
    if status.aim and status.rounds.height:
        page.pictures["hits"] = Picture(
            "Hits in each round", f"The campaign seeks {status.aim}.", pictures.round_hits(status)
        )
    if status.rounds["error"].count():
        caption = "Picked rows were predicted before their answers came. They are harder than the rest."
        page.pictures["learning_curve"] = Picture("Error in each round", caption, pictures.round_errors(status))
    if status.best.height:
        page.add_table("The best rows so far", "", status.best, columns)
    if status.rounds.height:
        rounds = status.rounds.with_columns(pl.col(pl.Float64).round_sig_figs(3)).rename(lambda name: OWN_PREFIX + name)
        page.add_table("Rounds", "Covered is the share of answers within their 90% intervals.", rounds)
    return page
