"""A batch, and how it is shown: in sentences, as a table and as a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from askwise.core.results import Insight, Outlook
from askwise.core.types import Floats, Positions, Rows, Values
from askwise.data.columns import Column
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN
from askwise.problem.problem import Problem
from askwise.report.page import Displayed, Page, Picture
from askwise.report.sentences import error_line, outlook_lines
from askwise.report.tables import annotated, result_column


@dataclass(frozen=True, eq=False)
class Batch(Displayed):
    """The rows to label next, in pick order. With several targets, predictions have a column for each."""

    rows: Positions
    prediction: Values = field(repr=False)
    uncertainty: Floats = field(repr=False)  # as in a Forecast
    gain: Floats = field(repr=False)  # the share of the pool's variance that each label removes
    method: str
    outlooks: tuple[Outlook, ...]  # one for each target that has enough labels
    notes: tuple[str, ...]
    seeks: bool = False  # whether the picks seek the best rows, and not only a better model
    spent: float | None = None  # the sum of the rows' costs, if they have any
    explain: Callable[[], Insight] | None = field(default=None, repr=False)  # works out what the pictures need
    picked: Rows = field(default=None, repr=False)  # the rows themselves; from files or a lazy frame, a polars frame

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"explain": None}

    def _page(self) -> Page:
        return batch_page(self)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def diminishing_after(self) -> int:
        """How many of the first picks bring four fifths of the batch's gain."""
        total = self.gain.cumsum()
        return int((total < 0.8 * total[-1]).sum()) + 1


def batch_lines(batch: Batch) -> list[str]:
    lines = [f"Method: {batch.method}."]
    lines += [] if batch.spent is None else [f"The {len(batch):,} rows cost {batch.spent:,.10g}."]
    if batch.seeks:
        return lines + [error_line(outlook.error) for outlook in batch.outlooks]
    for outlook in batch.outlooks:
        lines += outlook_lines(outlook, len(batch))
    if batch.gain.any() and len(batch) >= 8 and all(outlook.error.informative for outlook in batch.outlooks):
        lines.append(f"The first {batch.diminishing_after:,} of the {len(batch):,} rows bring 80% of the batch's gain.")
    return lines


def batch_table(problem: Problem, batch: Batch) -> pl.DataFrame:
    table = annotated(
        problem, batch.picked, batch.rows, {"prediction": batch.prediction, "uncertainty": batch.uncertainty}
    )
    # Marks such as "NA" go too, so that the cell is ready to type in.
    blanked = [
        pl.when(pl.Series(np.isin(batch.rows, problem.positions[own.labelled]))).then(table[own.name]).alias(own.name)
        for own in problem.observations
        if own.name in table  # a tag has no column of its own
    ]
    return table.with_columns(*blanked, result_column("gain", batch.gain, 4))


def batch_page(
    batch: Batch, table: pl.DataFrame | None = None, problem: Problem | None = None, columns: Sequence[Column] = ()
) -> Page:
    """``table`` is the batch with the user's columns, and ``problem`` holds the rows that the model was given."""
    from askwise.report import pictures

    method, *lines = batch_lines(batch)
    purpose = (
        batch.method.partition(", with")[0].replace("picks that", "They")
        if batch.seeks
        else "They teach the model the most"
    )
    page = Page(
        "The next batch",
        [
            f"Measure these {len(batch):,} rows next. {purpose}."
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
        add_insight(page, insight, batch.gain, problem, columns)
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


def add_insight(page: Page, insight: Insight, gain: Floats, problem: Problem | None, columns: Sequence[Column]) -> None:
    from askwise.report import pictures

    page.pictures["map"] = Picture(
        "Where the rows lie",
        "Rows that are alike lie close together. Large tables are sampled.",
        pictures.row_map(insight),
    )
    if gain.any():
        caption = "The model's uncertainty about the rows in question. Where it levels off, a smaller batch would do."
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
        if problem is None
        else problem.as_typed(rows).drop(check.target, strict=False).with_columns(pl.Series(ROW_COLUMN, rows + 1))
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
