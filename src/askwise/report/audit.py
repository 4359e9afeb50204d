"""An audit, and how it is shown."""

from dataclasses import dataclass, field

import polars as pl

from askwise.core.types import Floats, Positions, Values
from askwise.problem.problem import Problem
from askwise.report.page import Displayed, Page
from askwise.report.tables import annotated, result_column


@dataclass(frozen=True, eq=False)
class Audit(Displayed):
    """Labelled rows, the most suspect first."""

    rows: Positions
    label: Values = field(repr=False)
    prediction: Values = field(repr=False)  # by models that did not see the row
    suspicion: Floats = field(repr=False)  # in standard deviations, or one less the label's probability
    influence: Floats = field(repr=False)  # the rise in variance without the row, where the average is one
    suspects: int  # how many of the first rows stand out
    notes: tuple[str, ...]

    def _page(self) -> Page:
        return audit_page(self)

    def __len__(self) -> int:
        return len(self.rows)


def audit_lines(audit: Audit) -> list[str]:
    if audit.suspects:
        return [f"{audit.suspects:,} of {len(audit):,} labels stand out. They come first in the list."]
    return [f"None of the {len(audit):,} labels stands out. The list starts with the least expected."]


def audit_table(problem: Problem, audit: Audit) -> pl.DataFrame:
    table = annotated(problem, problem.as_typed(audit.rows), audit.rows, {"prediction": audit.prediction})
    return table.with_columns(
        result_column("suspicion", audit.suspicion, 4), result_column("influence", audit.influence, 4)
    )


def audit_page(audit: Audit) -> Page:
    page = Page("Labels to check again", audit_lines(audit), details=list(audit.notes))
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
